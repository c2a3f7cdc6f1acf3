//! Files that people write, and those that skillgate stores.

use std::fs::File;
use std::os::unix::fs::symlink;

use super::{MIB, capped, ends, numbered, padded, with_job};
use crate::grants::{issue, sign_again, trusting};
use crate::support::{Ended, Project};

const SKILL: &str = "skills/job/SKILL.md";

/// A billion values, in ten lines.
fn laughs() -> String {
    let level = |level: usize| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(10));
    format!("l0: &l0 ha\n{}", (1..10).map(level).collect::<String>())
}

/// YAML that is short, and costly to read whole.
fn costly_yaml() -> [String; 5] {
    [
        laughs(),
        format!("a: &a {}\nb: [{}]\n", "x".repeat(50_000), "*a,".repeat(20_000)),
        format!("a: {}\n", "[".repeat(100_000)),
        format!("a: {}\n", "[\"]\",".repeat(20_000)),
        format!("a:\n {}b\n", "- ".repeat(200)),
    ]
}

#[test]
fn a_file_is_read_up_to_its_limit_and_no_pipe_or_device_is_waited_for() {
    let files = [
        (SKILL, "---\nname: job\n---\n", 1, "check"),
        ("skillgate.yml", "version: 1\n", 1, "check"),
        ("aeon.yml", "skills: {}\n", 1, "init"),
        (".mcp.json", "{}", 1, "mcp inventory"),
        ("skillgate.lock", "", 64, "security scan"),
    ];
    for (path, text, limit, command) in files {
        let (project, status) = (with_job(), if command == "security scan" { 1 } else { 2 });
        let (file, too_large) = (project.path(path), format!("{path} is over the limit of {limit} MiB"));
        for length in [limit * MIB + 1, 1 << 40] {
            File::create(&file).unwrap().set_len(length as u64).unwrap();
            ends(&project, command).exits(status).says(&too_large);
        }
        std::fs::remove_file(&file).unwrap();
        assert!(project.program("mkfifo").arg(project.beside("pipe")).status().unwrap().success());
        for endless in [project.beside("pipe"), "/dev/zero".into()] {
            symlink(endless, &file).unwrap();
            match path {
                ".mcp.json" => ends(&project, command).exits(0).says("No MCP server"),
                _ => ends(&project, command).exits(status).says("not an ordinary file"),
            };
            std::fs::remove_file(&file).unwrap();
        }
        if text.is_empty() {
            ends(&project, "lock").exits(0);
            project.write(path, padded(&project.read(path), 2 * MIB));
        } else {
            project.write(path, padded(text, MIB));
        }
        ends(&project, command).exits(0);
    }
}

#[test]
fn yaml_may_nest_and_repeat_but_not_without_bound_wherever_it_is_read() {
    let modest = format!("a: &a [b]\nc: [{}]\nd: {}{}\n", "*a,".repeat(1000), "[".repeat(120), "]".repeat(120));
    let workflow = ".github/workflows/ci.yml";
    for (yaml, is_costly) in costly_yaml().into_iter().map(|yaml| (yaml, true)).chain([(modest, false)]) {
        let judge = |ended: Ended, status| match is_costly {
            true => ended.exits(status).says(if yaml.starts_with("a: [") { "close each [" } else { "fewer aliases" }),
            false => ended.exits(0),
        };
        judge(ends(Project::new().skill("job", &yaml, "Go."), "check"), 2);
        judge(ends(with_job().write("aeon.yml", &yaml), "init"), 2);
        judge(ends(with_job().write(workflow, format!("{yaml}# skillgate\n")), "security scan --fail-on high"), 1);
        if is_costly {
            judge(ends(with_job().config(&yaml), "check"), 2);
        }
    }
}

#[test]
fn a_grant_is_bounded_before_its_signer_is_trusted_and_may_come_through_a_pipe() {
    let project = trusting("");
    issue(project.script("job", "", "echo done"), "job", &[]);
    let piped = format!("'{}' grant show <(cat ../job.grant)", env!("CARGO_BIN_EXE_skillgate"));
    Ended::from(project.program("bash").args(["-c", &piped]).output().unwrap()).exits(0);
    ends(&project, "grant show /dev/zero").exits(2).says("not an ordinary file");
    capped(&project, &["grant", "show", "/dev/stdin"]).input(vec![b'#'; 2 * MIB]).exits(2).says("limit of 1 MiB");
    for yaml in costly_yaml() {
        sign_again(&project, "grant@skillgate", |_| format!("version: 1\n{yaml}"));
        ends(&project, "grant show ../job.grant").exits(3).says("file.too-complex");
    }
}

#[test]
fn an_actions_input_and_event_are_bounded() {
    let mut project = with_job();
    for name in ["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"] {
        project.set(name, project.beside(name).display());
    }
    let due = |jobs: &str| {
        capped(&project, &["action"]).env("SKILLGATE_INPUT_COMMAND", "due").env("SKILLGATE_INPUT_JOBS", jobs).finish()
    };
    due("read: [job]").exits(0);
    costly_yaml().iter().for_each(|yaml| _ = due(yaml).exits(2).says("file.too-complex"));

    let event = project.beside("event");
    project.set("GITHUB_EVENT_PATH", event.display()).write(&event, padded("{}", 2 * MIB));
    ends(&project, "run job").exits(0);
    File::create(&event).unwrap().set_len(32 * MIB as u64 + 1).unwrap();
    ends(&project, "run job").exits(1).says("GITHUB_EVENT_PATH").says("limit of 32 MiB");
}

#[test]
fn aliases_cost_nothing_where_yaml_is_only_probed() {
    let keys = format!("b: &b {}\n\n# Heading\n{}", "x".repeat(500_000), "*b : 1\n".repeat(70_000));
    ends(Project::new().skill("job", &format!("when_to_use: a: b\n{keys}"), "Go."), "check").exits(2);
    ends(with_job().config(&format!("a: !!int a\n{keys}")), "check").exits(2).says("config.invalid");
}

#[test]
fn thousands_of_faults_in_one_file_are_reported_by_the_first_fifty() {
    let count = |project: &Project, status, rule: &str| {
        ends(project, "check --json").exits(status).stdout.matches(&format!("\"rule\":\"{rule}\"")).count()
    };
    let letter = |number: u32| char::from_u32(0x4e00 + number).unwrap();
    let slip = |number: u32| format!("{}{}quires: a\n", letter(number / 200), letter(number % 200));
    let slips: String = (0..20_000).map(slip).collect();
    assert_eq!(count(Project::new().skill("job", &slips, "Go."), 1, "skill.misspelt-key"), 50);
    let secrets = format!("secrets: {{{}}}", numbered(8000, "K#: {hosts: [], inject: []},"));
    assert_eq!(count(with_job().config(&secrets), 2, "config.invalid"), 50);
    let chains = format!("chains:\n{}", numbered(10_000, "  c#: {steps: []}\n"));
    assert_eq!(count(with_job().config(&chains), 2, "chain.invalid"), 50);
    let entries = format!("skills:\n{}", numbered(15_000, "  s#: {}\n"));
    assert_eq!(count(with_job().config(&entries), 1, "config.unknown-skill"), 50);
    ends(with_job().write("aeon.yml", entries), "init").exits(0);
    ends(Project::new().skill("job", &numbered(60_000, "k#: v\n"), "Go."), "check").exits(0);
}

#[test]
fn a_list_has_up_to_ten_thousand_items_in_either_form() {
    for (open, close) in [("[", "]"), ("", "")] {
        let with = |count| {
            let list = format!("requires: {open}{}{close}", numbered(count, "KEY_#,"));
            ends(Project::new().skill("job", &list, "Go."), "check --json")
        };
        with(10_000).exits(0).says("KEY_9999");
        with(10_001).exits(2).says("limit of 10000 items");
    }
}

#[test]
fn many_globs_all_hold_and_one_is_bounded() {
    let project = with_job();
    project.write("a/x399y/zb", "").write("a/open", "");
    let hide = |globs: String| {
        ends(project.config(&format!("paths: {{ confidential: [{globs}] }}")), "exec job -- find a -type f")
    };
    // Together they are more than one regular expression may be.
    hide(numbered(400, &format!("'**/x#y/{{?b,{}}}',", "*q".repeat(300)))).exits(0).prints("a/open\n");
    hide(format!("'{}'", "a*".repeat(2048))).exits(0);
    hide(format!("'{}'", "a*".repeat(400_000))).exits(125).says("limit of 4096 bytes");
    hide(format!("'{}b{}'", "{z,".repeat(32), "}".repeat(32))).exits(0);
    hide(format!("'{}b{}'", "{z,".repeat(33), "}".repeat(33))).exits(125).says("32 braces");
}

#[test]
fn instructions_are_bounded_in_size_files_and_mentions() {
    let project = with_job();
    let check = |text: String| ends(project.write("CLAUDE.md", text), "check");
    check(padded("Be brief.", MIB)).exits(0);
    check(padded("Be brief.", MIB + 1)).exits(2).says("CLAUDE.md is over the limit of 1 MiB");
    check(numbered(9999, "@name# ")).exits(0);
    check(numbered(100_000, "@n# ")).exits(2).says("instructions.too-many");
    (0..64).for_each(|number| _ = project.write(format!("{number}.md"), "More."));
    check(numbered(63, "@#.md ")).exits(0);
    check(numbered(64, "@#.md ")).exits(2).says("over 64 files");
    project.script("job", "mode: write", "touch made").write("CLAUDE.md", format!("@{}a", "a?".repeat(400_000)));
    ends(&project, "run job").exits(0);
}

#[test]
fn an_aeon_file_that_was_pasted_from_a_web_page_gives_the_same_config() {
    let config = |space: &str| {
        let project = with_job();
        let steps = "[{ skill: job }, { skill: other, consume: [job] }]";
        let aeon = format!("model: claude-sonnet-5\nchains:\n  both:\n    steps: {steps}\n").replace(": ", space);
        project.script("other", "", "true").write("aeon.yml", aeon).skillgate(&["init"]).exits(0);
        project.read("skillgate.yml")
    };
    let plain = config(": ");
    assert!(plain.contains("consume") && plain == config(":\u{a0}"), "{plain}");
}

#[test]
fn json_and_toml_that_nest_without_end_are_refused() {
    let deep = "[".repeat(500_000);
    ends(with_job().write(".mcp.json", &deep), "mcp inventory").exits(2).says("mcp.invalid");
    ends(with_job().write(".codex/config.toml", format!("a = {deep}")), "mcp inventory").exits(2).says("mcp.invalid");
    let lock = format!("{{\"version\":1,\"settings\":{deep}");
    ends(with_job().write("skillgate.lock", lock), "run job").exits(3).says("lock.invalid");
    let recording = format!("{{\"schema\":\"skillgate.recording/1\",\"a\":{deep}{}}}", "]".repeat(500_000));
    ends(with_job().write("deep.json", recording), "replay deep.json").exits(2).says("recording.invalid");
    let with = |count| {
        let servers = numbered(count, "[mcp_servers.s#]\ncommand = 'a'\n");
        ends(with_job().write(".codex/config.toml", servers), "mcp inventory")
    };
    with(1000).exits(0);
    with(1001).exits(2).says("over 1000 servers");
}

#[test]
fn a_recording_a_bundle_a_scanned_file_and_a_state_document_are_bounded() {
    let project = with_job();
    let grow = |path: &str, limit: usize| {
        let file = File::options().append(true).create(true).open(project.path(path)).unwrap();
        file.set_len((limit * MIB + 1) as u64).unwrap();
    };
    ends(&project, "run job --recording ../run.json").exits(0);
    ends(&project, "replay ../run.json").exits(0);
    grow("../run.json", 64);
    ends(&project, "replay ../run.json").exits(2).says("limit of 64 MiB");

    grow("../b", 16);
    ends(&project, &format!("attestation verify {SKILL} --repo o/r --bundle ../b --trusted-root ../b"))
        .exits(2)
        .says("limit of 16 MiB");

    ends(project.write("skills/job/notes", padded("Notes.", 2 * MIB)), "security scan").exits(0);
    grow("skills/job/notes", 64);
    ends(&project, "security scan").exits(1).says("limit of 64 MiB");

    ends(&project, "effects").exits(0);
    project.write(".skillgate/state/effects/job.json", "");
    grow(".skillgate/state/effects/job.json", 256);
    ends(&project, "effects").exits(1).says("limit of 256 MiB");
}
