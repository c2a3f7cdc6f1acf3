//! `skillgate lock`, and what it does to a run.

use serde_json::{Value, json};

use crate::scan::{made_up, token};
use crate::support::Project;

const SERVER: &str = r#"{"mcpServers": {"notes": {"command": "./notes", "env": {"KEY": "${NOTES_KEY}"}}}}"#;
const WORKFLOW: &str = ".github/workflows/skillgate.yml";

fn locked() -> Project {
    let project = Project::new();
    project.script("digest", "egress: [a.test]", "echo ran").script("other", "", "echo other");
    project.write("skills/digest/scripts/sum.sh", "echo 1\necho 2\n").write(".mcp.json", SERVER);
    project.write("CLAUDE.md", "Be brief.\n@style.md\n").write("style.md", "Plain.\n").write(WORKFLOW, "name: a\n");
    project.config("version: 1\n").skillgate(&["lock"]).exits(0).says("digest: is new (mode read-only");
    project
}

fn edit_lock(project: &Project, edit: impl FnOnce(&mut Value)) {
    let mut lock: Value = serde_json::from_str(&project.read("skillgate.lock")).unwrap();
    edit(&mut lock);
    project.write("skillgate.lock", lock.to_string());
}

#[test]
fn the_same_state_gives_the_same_lock_in_any_folder() {
    let (one, two) = (locked(), locked());
    let text = one.read("skillgate.lock");
    assert!(text.starts_with("{\n  \"version\": 1,\n"));
    assert_eq!(text, two.read("skillgate.lock"));
    one.skillgate(&["lock"]).exits(0).prints("").says("up to date");
    assert_eq!(text, one.read("skillgate.lock"));
}

#[test]
fn a_change_is_told_in_words_and_blocks_the_run_until_it_is_approved() {
    let project = locked();
    project.run("digest").exits(0).prints("ran\n");
    project.config("skills: { digest: { egress: [a.test, example.com] } }");
    project.skillgate(&["lock", "--check"]).exits(1).prints("digest: now also reads example.com\n");
    project.run("digest").exits(3).prints("").says("digest: now also reads example.com");
    assert_eq!(project.record()["status"], "blocked");
    project.run("other").exits(0);
    project.skillgate(&["run", "digest", "--dry-run"]).exits(0).prints("ran\n").says("now also reads example.com");
    project.skillgate(&["lock"]).exits(0).prints("digest: now also reads example.com\n");
    project.run("digest").exits(0).never_says("lock.drift");
}

#[test]
fn drift_in_anything_that_a_run_uses_blocks_it() {
    let provider = "providers: { local: { api: openai, url: 'http://127.0.0.1:1/v1' } }";
    let effect = "skills: { digest: { effects: [{ request: 'POST a.test/pay', kind: pay }] } }";
    for (path, text, words) in [
        ("skills/digest/scripts/sum.sh", "echo 3\n", "digest: scripts/sum.sh has changed"),
        ("skills/digest/.hidden", "", "digest: now also has .hidden"),
        ("style.md", "Ornate.\n", "instructions: style.md has changed"),
        ("skillgate.yml", "skills: { digest: { mode: write } }", "`mode` is now write, and was read-only"),
        ("skillgate.yml", "skills: { digest: { requires: XAI_API_KEY? } }", "now also uses the secret `XAI_API_KEY`"),
        ("skillgate.yml", "skills: { digest: { var: other } }", "digest: now also has `var` (other)"),
        ("skillgate.yml", "limits: { usd: 50 }", "`limits.usd` is now 50"),
        ("skillgate.yml", "hosts: { a.test: { allow-private-address: true } }", "`hosts` now also has `a.test`"),
        ("skillgate.yml", effect, "POST a.test/pay"),
        ("skillgate.yml", provider, "skillgate.yml: now also has `providers`"),
        (".mcp.json", &SERVER.replace("./notes", "./other"), "notes: is now stdio ./other, and was stdio ./notes"),
        (".mcp.json", &SERVER.replace("NOTES_KEY", "GH_TOKEN"), "is now also given GH_TOKEN"),
        (".cursor/mcp.json", SERVER, "lock.unapproved-integration"),
        (".mcp.json", "{", "mcp.invalid"),
        ("skillgate.lock", "<<<<<<< HEAD\n", "lock.invalid"),
        ("skillgate.lock", r#"{"version": 2, "more": 1}"#, "has version 2"),
    ] {
        locked().write(path, text).run("digest").exits(3).prints("").says(words);
    }
}

#[test]
fn what_a_run_does_not_use_does_not_block_it() {
    let project = locked();
    project.script("other", "mode: write", "echo changed").script("new", "", "echo new");
    project.config("secrets: { B_KEY: { hosts: [b.test], inject: ['header:x'] } }\nskills: { other: { var: x } }");
    project.write(".mcp.json", "{}").write(WORKFLOW, "name: b\n").write("skills/digest/.env", "A=b");
    project.write("skills/digest/recordings/a.json", r#"{"schema": "skillgate.recording/1"}"#);
    project.run("digest").exits(0).prints("ran\n");
    project.run("new").exits(3).says("new: is new");
    project
        .skillgate(&["lock", "--check"])
        .exits(1)
        .says("MCP server notes: is gone")
        .says("skillgate.yml has changed");
    let job = format!("o/r/{WORKFLOW}@refs/heads/main");
    project.command(&["run", "digest"]).env("GITHUB_WORKFLOW_REF", job).finish().exits(3).says("workflow: .github");
}

#[test]
fn line_endings_alone_are_not_drift() {
    let project = locked();
    let skill = ["skills/digest/SKILL.md", "skills/digest/scripts/sum.sh"];
    for path in skill.into_iter().chain(["CLAUDE.md", "style.md", "skillgate.yml", "skillgate.lock", WORKFLOW]) {
        project.write(path, project.read(path).replace('\n', "\r\n"));
    }
    project.skillgate(&["lock", "--check"]).exits(0).prints("");
    project.run("digest").exits(0);
}

#[test]
fn a_file_behind_a_link_is_locked_too() {
    let project = locked();
    project.write("shared/notes.md", "one");
    std::os::unix::fs::symlink("../../shared", project.path("skills/digest/shared")).unwrap();
    std::os::unix::fs::symlink(".", project.path("shared/loop")).unwrap();
    project.skillgate(&["lock"]).exits(0);
    project.write("shared/notes.md", "two").run("digest").exits(3).says("shared/notes.md has changed");
}

#[test]
fn a_skill_outside_the_usual_folders_is_approved_by_its_path() {
    let project = locked();
    project.write("tools/own/SKILL.md", project.read("skills/other/SKILL.md").replace("other", "own"));
    project.run("tools/own").exits(3).says("skillgate lock tools/own/SKILL.md");
    project.skillgate(&["lock", "tools/own"]).exits(0);
    project.skillgate(&["lock"]).exits(0).prints("");
    project.run("./tools/own/SKILL.md").exits(0);
}

#[test]
fn a_field_that_the_locks_release_lacked_is_drift_only_if_it_allows_something() {
    let project = locked();
    let without = |holder: &str, field: &str| {
        edit_lock(&project, |lock| {
            let permit = &mut lock["skills"]["skills/digest/SKILL.md"]["permit"];
            permit.pointer_mut(holder).unwrap().as_object_mut().unwrap().remove(field).unwrap();
        });
    };
    [("", "effects"), ("", "attest"), ("/limits", "tmp"), ("/paths", "share")].iter().for_each(|(a, b)| without(a, b));
    edit_lock(&project, |lock| lock["skills"]["skills/digest/SKILL.md"]["permit"]["retired"] = json!([]));
    project.run("digest").exits(0);
    without("", "egress");
    project.run("digest").exits(3).says("now also has `egress` ([a.test])");
}

#[test]
fn a_flag_cannot_go_beyond_the_lock() {
    let project = locked();
    project.config("model: anthropic/one").skillgate(&["lock"]).exits(0);
    project.skillgate(&["run", "digest", "--engine", "script"]).exits(0).never_says("lock.choice");
    project.skillgate(&["run", "digest", "--engine", "agent"]).exits(3).says("--engine chooses agent");
    project.skillgate(&["run", "digest", "--model", "anthropic/two"]).exits(0).says("--model chooses anthropic/two");
    project.skillgate(&["run", "digest", "--model", "openai/one"]).exits(3).says("lock.choice");
}

#[test]
fn a_waiver_does_not_unblock_a_run() {
    let project = locked();
    project.config("waivers: [{ rule: lock.drift, path: skills, reason: Soon. }]").run("digest").exits(0);
    project.script("digest", "egress: [a.test]", "echo changed");
    project.skillgate(&["security", "scan"]).exits(0).says("1 waived");
    project.run("digest").exits(3);
}

#[test]
fn a_secret_in_configuration_blocks_a_run_without_a_lock_and_is_not_shown() {
    let (shaped, plain) = (token(), made_up(12));
    for (path, text, value) in [
        ("skillgate.yml", format!("skills: {{ a: {{ var: {shaped} }} }}"), &shaped),
        ("skillgate.yml", format!("secrets: {{ ACME_KEY: {plain} }}"), &plain),
        (".mcp.json", SERVER.replace("\"KEY\": \"${NOTES_KEY}", &format!("\"API_KEY\": \"{plain}")), &plain),
    ] {
        let project = Project::new();
        project.script("a", "", "echo ran").write(".mcp.json", SERVER).run("a").exits(0);
        project.write(path, text);
        for arguments in [&["run", "a", "--json"][..], &["run", "a", "--dry-run"], &["lock"]] {
            project.skillgate(arguments).exits(3).says("secret.stored").never_says(value);
        }
        assert_eq!((project.run_dirs().len(), &project.record()["findings"][0]["rule"]), (3, &json!("secret.stored")));
        project.assert_never_stored(value);
    }
    for more in ["secrets: { ACME_KEY: VALUE }", "skills: { a: { var: 'token=VALUE' } }"] {
        let project = Project::new();
        let config = format!("chains: {{ c: {{ steps: [{{ skill: a }}] }} }}\n{}", more.replace("VALUE", &plain));
        project.script("a", "", "echo ran").config(&config).run("c").exits(3).says("secret.stored").never_says(&plain);
    }
    let project = Project::new();
    project.script("a", "", "echo ran").config(&format!("# {plain}")).run("a").exits(0);
    project.command(&["run", "a"]).env("XAI_API_KEY", &plain).finish().exits(3).says("the value of XAI_API_KEY");
}

#[test]
fn a_skill_that_does_not_load_is_left_out_and_the_rest_are_approved() {
    let project = locked();
    project.skill("broken", "mode: sometimes", "").script("digest", "", "echo new");
    project.skillgate(&["lock"]).exits(2).says("not approved").says("digest: no longer reads a.test");
    project.run("digest").exits(0);
    Project::new().skillgate(&["lock", "--check"]).exits(1).says("lock.missing");
}

#[test]
fn a_change_to_what_a_skill_may_do_with_an_mcp_server_is_drift() {
    let project = locked();
    project.skill("ask", "", "Ask.");
    for (config, words) in [
        ("skills: { ask: { mcp: notes } }", "ask: `mcp` now also has `notes`"),
        (
            "skills: { ask: { mcp: notes } }\nmcp: { notes: { reads: [get] } }",
            "ask: `mcp.notes.reads` now also has get",
        ),
        ("mcp: { notes: { reads: [get] } }", "ask: `mcp` no longer has `notes`"),
    ] {
        project.skillgate(&["lock"]).exits(0);
        project.config(config).run("ask").exits(3).says("lock.drift");
        assert!(project.record()["reason"].as_str().unwrap().contains(words), "{}", project.record()["reason"]);
    }
}
