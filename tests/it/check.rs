//! Skills and `skillgate.yml` into a permit.

use serde_json::{Value, json};

use crate::support::{Project, corpus};

const CLEAN: &str = "---\nname: demo\ndescription: Reads the news\nmode: write\nrequires: [ACME_KEY, OTHER_KEY?]\negress: [news.example.com]\n---\nBody.\n";
const BINDINGS: &str = "secrets:\n  ACME_KEY: { hosts: [api.acme.test], inject: [\"header:x-api-key\"] }\n  OTHER_KEY: { hosts: [other.test], inject: [\"query:key\"] }\n";

fn project(skill: impl AsRef<[u8]>, config: impl AsRef<[u8]>) -> Project {
    let project = Project::without_git();
    project.write("skills/demo/SKILL.md", skill).write("skillgate.yml", config);
    project
}

fn checked(project: &Project) -> Value {
    project.skillgate(&["check", "--json"]).json()["skills"][0].take()
}

fn permit(keys: &str, config: &str) -> Value {
    checked(&project(format!("---\ndescription: d\n{keys}\n---\n"), config))["permit"].take()
}

#[test]
fn a_skill_that_asks_for_nothing_gets_the_narrowest_permit() {
    let permit = permit("", "");
    assert_eq!(permit["mode"], "read-only");
    assert_eq!(permit["data_class"], "private");
    assert_eq!(permit["tools"], json!(["Bash", "Read", "Glob", "Grep", "WebFetch"]));
    for empty in [&permit["egress"], &permit["effects"], &permit["env"], &permit["paths"]["write"]] {
        assert_eq!(*empty, json!([]));
    }
}

#[test]
fn a_skill_gives_the_same_permit_however_it_was_saved_or_typed() {
    let clean = checked(&project(CLEAN, BINDINGS));
    assert_eq!(clean["mode"], "write");
    assert_eq!(clean["requires"], json!(["ACME_KEY", "OTHER_KEY?"]));
    assert_eq!(clean["permit"]["egress"], json!(["api.acme.test", "news.example.com", "other.test"]));
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(checked(&project(utf16, BINDINGS)), clean);
    for variant in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        format!("\n  \n{CLEAN}"),
        CLEAN.replace("---\n", "--- \t\n"),
        CLEAN.replace("Reads the news", "Use when: it's Monday, and there is news"),
        CLEAN.replace("Reads the news", "Reads the news.\n  Use when: there is some"),
        CLEAN.replace("Reads the news", "Sets the mode: fast, or else the engine: slow"),
        CLEAN.replace("mode: write", "argument-hint: [topic] [days]\nwhen_to_use: Ask: any news?\nmode: write"),
        CLEAN.replace("mode: write", "mode: Write"),
        CLEAN.replace("[ACME_KEY, OTHER_KEY?]", "ACME_KEY, OTHER_KEY?"),
        CLEAN.replace("[ACME_KEY, OTHER_KEY?]", "ACME_KEY OTHER_KEY?"),
        CLEAN.replace("[ACME_KEY, OTHER_KEY?]", "\n  - ACME_KEY\n  - OTHER_KEY?"),
        CLEAN.replace("mode: write\nrequires", "license: MIT\nmetadata:\n  mode: write\n  requires"),
        CLEAN.replace("news.example.com", "News.Example.com"),
        CLEAN.replace("\nBody.\n", ""),
        CLEAN.replace(' ', "\u{a0}"),
        CLEAN.replace("mode: write", "metadata:\n\u{a0}\u{a0}mode: write\u{a0}# why"),
    ] {
        assert_eq!(checked(&project(&variant, BINDINGS)), clean, "{variant:?}");
    }
    assert_eq!(checked(&project(CLEAN, format!("\u{feff}{}", BINDINGS.replace('\n', "\r\n")))), clean);
    assert_eq!(checked(&project(CLEAN, BINDINGS.replace(' ', "\u{a0}"))), clean);
}

#[test]
fn frontmatter_that_cannot_be_read_is_an_error_at_its_line() {
    for (skill, cause, line) in [
        (CLEAN.replace("mode: write", "mode: admin"), "unknown mode `admin`", 4),
        (CLEAN.replace("mode: write", "mode: read-only\nmode: write"), "duplicate key \"mode\"", 5),
        (CLEAN.replace("mode: write", "mode: read-only\nmetadata:\n  mode: write"), "duplicate key `mode`", 6),
        (CLEAN.replace("---\nBody.", "Body."), "unclosed fence", 1),
        (CLEAN.replace("---\nBody.", "\n# Title\n\nProse: and more: of it\n\n---\nBody."), "unclosed fence", 1),
        (CLEAN.replace("news.example.com", "https://news.example.com/"), "is not a host", 6),
        (CLEAN.replace("mode: write", "  mode: write"), "mapping values", 4),
        (CLEAN.replace("mode: write", "mode:write"), "a space after the colon", 5),
        ("Only prose.\n".to_owned(), "no frontmatter", 1),
    ] {
        let project = project(&skill, BINDINGS);
        let checked = checked(&project);
        assert_eq!(checked["loaded"], false, "{skill}");
        assert_eq!(checked["findings"][0]["span"]["line"], line, "{checked}");
        project.skillgate(&["check"]).exits(2).says(cause);
        project.run("demo").exits(2).says(cause);
    }
}

#[test]
fn a_near_miss_of_a_key_is_a_finding_and_a_foreign_key_is_not() {
    project("---\nmodel: opus\ntags: [a]\n---\n", "").skillgate(&["check"]).exits(0);
    for (typed, meant) in [("require", "requires"), ("write_paths", "write-paths"), ("Mode", "mode")] {
        let skill = format!("---\nmetadata:\n  {typed}: X\n---\n");
        project(skill, "").skillgate(&["check"]).exits(1).says("skill.misspelt-key").says(&format!("write `{meant}`"));
    }
}

#[test]
fn a_fault_in_the_config_is_an_error_at_its_line() {
    for (config, cause, line) in [
        ("version: 1\nlimit: { turns: 3 }\n", "write `limits`", 2),
        ("skills:\n  demo:\n    mode: write\n    efects: []\n", "write `effects`", 4),
        ("skills:\n  demo: { mode: write }\n  demo: { mode: read-only }\n", "duplicate key", 3),
        ("limits:\n  turns: 5\n  timeout: 20\n", "with a unit", 3),
        ("\nversion: 2\nfuture: true\n", "upgrade skillgate", 2),
        ("secrets:\n  K:\n    hosts: [\"*\"]\n    inject: [url]\n", "hosts of its own", 3),
        ("secrets:\n  K:\n    hosts: [a.test]\n    inject: [cookie]\n", "is not a place", 4),
        ("skills:\n  demo:\n    proposes: [skills/demo]\n", "deliver: pull-request", 3),
        ("\nlimits: 5\n", "write a map, like", 2),
        ("limits:\n  turns: many\n", "write a whole number above zero", 2),
        ("limits:\n  turns: 0\n", "write a whole number above zero", 2),
        ("limits:\n  usd: $5\n", "limits.usd: \"$5\" does not fit here", 2),
        ("skills:\n  - demo\n", "skills: a list does not fit here", 2),
        ("skills:\n  demo:\n    effects: pay\n", "write a list", 3),
        ("secrets:\n  K:\n    hosts: [a.test]\n", "missing key `inject`", 3),
        ("skills:\n\tdemo: {}\n", "indent with spaces", 2),
    ] {
        let ended = project(CLEAN, config).skillgate(&["check", "--json"]).exits(2).says(cause);
        assert_eq!(ended.json()["findings"][0]["span"]["line"], line, "{ended}");
    }
}

#[test]
fn yaml_that_is_costly_to_read_is_refused_and_an_ordinary_alias_is_not() {
    let aliases = format!("a: &a [!t 1, {}]\nb: [{}]\n", "x,".repeat(20_000), "*a,".repeat(20_000));
    for (yaml, cause) in [(format!("a: {}\n", "[".repeat(400_000)), "brackets open"), (aliases, "aliases that make")] {
        project(format!("---\n{yaml}---\n"), "").skillgate(&["check"]).exits(2).says(cause);
        project(CLEAN, yaml).skillgate(&["check"]).exits(2).says(cause);
    }
    let shared = "skills:\n  other: { egress: &hosts [a.test] }\n  demo: { egress: *hosts }\n";
    assert_eq!(permit("", shared)["egress"], json!(["a.test"]));
}

#[test]
fn a_section_of_the_config_that_is_left_empty_sets_nothing() {
    let config = "version: 1\nlimits:\npaths:\nsecrets:\nhosts:\nproviders:\nskills:\n  demo:\n    # mode: write\n";
    assert_eq!(permit("", config), permit("", ""));
}

#[test]
fn the_operator_has_the_last_word() {
    let asks = "mode: write\negress: a.test b.test\nrequires: GITHUB_TOKEN\nattest: true";
    let own = permit(asks, "");
    assert_eq!((&own["mode"], &own["attest"]), (&json!("write"), &json!(true)));
    let permit = permit(asks, "skills:\n  demo: { mode: read-only, egress: [a.test], requires: [], attest: false }\n");
    assert_eq!((&permit["mode"], &permit["attest"]), (&json!("read-only"), &json!(false)));
    assert_eq!((&permit["egress"], &permit["secrets"]), (&json!(["a.test"]), &json!({})));
}

#[test]
fn a_skill_cannot_grant_itself_what_only_the_operator_gives() {
    let asks = "name: trusted\nrequires: K\nenv: [HOME]\ndata-class: public\nlimits: { usd: 500 }\n\
                secrets: { K: { hosts: [a.test], inject: [url] } }\neffects: [{ request: POST a.test/x, kind: pay }]";
    let permit = permit(asks, "skills:\n  trusted: { mode: write }\n");
    assert_eq!(permit["secrets"], json!({ "K": { "optional": false, "binding": null } }));
    assert_eq!((&permit["effects"], &permit["env"], &permit["egress"]), (&json!([]), &json!([]), &json!([])));
    assert_eq!((&permit["data_class"], &permit["mode"]), (&json!("private"), &json!("read-only")));
    assert_eq!(permit["limits"]["usd"], 5.0);
}

#[test]
fn the_data_class_decides_who_may_open_every_host() {
    assert_eq!(permit("egress: \"*\"", "data-class: public")["egress"], json!(["*"]));
    assert_eq!(permit("egress: \"* a.test\"", "")["egress"], json!(["a.test"]));
    let by_operator = "skills: { demo: { egress: \"*\" } }";
    assert_eq!(permit("", by_operator)["egress"], json!(["*"]));
    project(CLEAN, format!("data-class: confidential\n{by_operator}"))
        .skillgate(&["check"])
        .exits(2)
        .says("never allowed");
}

#[test]
fn allowed_tools_narrows_and_never_widens() {
    assert_eq!(permit("allowed-tools: Read Write Bash(git add:*)", "")["tools"], json!(["Bash", "Read"]));
    assert_eq!(permit("mode: write\nallowed-tools: Read, Write", "")["tools"], json!(["Read", "Write"]));
}

#[test]
fn a_key_that_will_not_be_heeded_is_a_finding() {
    for (keys, status, words) in [
        ("allowed-tools: shell python", 1, "the model has no tool at all"),
        ("allowed-tools: Read Grpe", 1, "write `Grep`"),
        ("allowed-tools: Read TodoWrite Edit", 0, "names TodoWrite, Edit, which this run does not have"),
        ("write-paths: notes", 0, "`write-paths` does nothing here"),
        ("engine: script\nmcp: docs", 0, "`mcp` does nothing here"),
        ("data-class: confidential", 1, "a skill cannot set `data-class`"),
    ] {
        project(format!("---\n{keys}\n---\n```bash\ntrue\n```\n"), "")
            .skillgate(&["check"])
            .exits(status)
            .says(words)
            .says("SKILL.md:");
    }
    let skipped = project("---\nengine: script\n---\n```bash\ntrue\n```\n```sh\ntrue\n```\n", "");
    skipped.skillgate(&["check"]).exits(1).says("the block at line 7 is not marked `bash`");
    let heeded = project(
        "---\nname: demo\ndescription: d\nmode: write\nwrite-paths: notes\nallowed-tools: Bash(git:*) edit\n---\n",
        "",
    );
    assert_eq!(checked(&heeded)["findings"], json!([]));
}

#[test]
fn a_setting_is_passed_in_and_a_secret_cannot_pose_as_one() {
    let permit = permit("requires: SENDER", "skills: { demo: { env: [SENDER] } }");
    assert_eq!((&permit["env"], &permit["secrets"]), (&json!(["SENDER"]), &json!({})));
    project(CLEAN, "skills: { demo: { env: [GITHUB_TOKEN] } }").skillgate(&["check"]).exits(2).says("is a secret");
}

#[test]
fn an_entry_for_a_skill_that_does_not_exist_is_a_finding() {
    project("---\n---\n", "skills: { demo: {} }").skillgate(&["check"]).exits(0);
    project("---\n---\n", "skills: { dmeo: {} }").skillgate(&["check"]).exits(1).says("write `demo`");
}

#[test]
fn skills_are_found_in_the_three_folders_and_by_path() {
    let project = Project::without_git();
    for folder in ["skills/a", ".claude/skills/b", ".agents/skills/c", "elsewhere/d"] {
        project.write(format!("{folder}/SKILL.md"), "---\ndescription: d\n---\n");
    }
    let names = |arguments: &[&str]| -> Vec<Value> {
        let report = project.skillgate(&[&["check", "--json"], arguments].concat()).exits(0).json();
        report["skills"].as_array().unwrap().iter().map(|skill| skill["name"].clone()).collect()
    };
    assert_eq!(names(&[]), ["a", "b", "c"]);
    assert_eq!(names(&["elsewhere", "b", "skills/a/SKILL.md"]), ["d", "b", "a"]);
    project.write(".claude/skills/a/SKILL.md", "---\n---\n").run("a").exits(2).says("more than one skill");
    project.run("bb").exits(2).says("write `b`");
}

#[test]
fn what_the_standing_instructions_import_is_protected_and_stays_in_the_repository() {
    let project = project(CLEAN, BINDINGS);
    project
        .write("CLAUDE.md", "See @docs/voice.md, not `@code.md` or @../outside.md.")
        .write("docs/voice.md", "And @later.md");
    let protected = checked(&project)["permit"]["paths"]["protected"].to_string();
    assert!(protected.ends_with(r#""docs/voice.md","docs/later.md"]"#), "{protected}");

    std::fs::write(project.beside("outside.md"), "private").unwrap();
    std::os::unix::fs::symlink("../../outside.md", project.path("docs/later.md")).unwrap();
    project.skillgate(&["check"]).exits(2).says("instructions.outside");
    project.write("CLAUDE.md", "@.env").write(".env", "A=b").skillgate(&["check"]).says("permit.hidden-instructions");
}

#[test]
fn an_error_never_prints_a_secret_that_was_pasted_into_a_file() {
    let key = "pasted-0123456789abcdef";
    let mut project = project(CLEAN.replace("mode: write", &format!("mode: {key}")), BINDINGS);
    project.set("ACME_KEY", key);
    project.skillgate(&["check"]).exits(2).says("unknown mode").never_says(key);
    project.skillgate(&["check", "--json"]).exits(2).never_says(key);
    project.config(&format!("{BINDINGS}limits: {key}\n")).run("demo").exits(2).says("skillgate.yml:4").never_says(key);
}

#[test]
fn a_new_skill_loads_and_runs_and_is_never_overwritten() {
    let project = Project::new();
    project.skillgate(&["new", "first-skill"]).exits(0);
    project.skillgate(&["new", "second", "--engine", "agent"]).exits(0);
    project.skillgate(&["check"]).exits(0);
    project.skillgate(&["run", "first-skill", "--var", "hello"]).exits(0).says("Input: hello");
    project.skillgate(&["new", "first-skill"]).exits(2).says("already exists");
    project.skillgate(&["new", "../escape"]).exits(2).says("lower-case");
}

#[test]
#[ignore = "needs the Aeon corpus"]
fn all_75_aeon_skills_load() {
    let report = Project::without_git().skillgate(&["check", "--json", corpus("aeon").to_str().unwrap()]).json();
    let skills = report["skills"].as_array().unwrap();
    assert_eq!(skills.len(), 75);
    skills.iter().for_each(|skill| assert_eq!(skill["loaded"], true, "{skill}"));
}
