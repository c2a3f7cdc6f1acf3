//! What every run leaves behind.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Project, wait_until};

pub fn sha256(text: &str) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes()))
}

#[test]
fn the_record_names_the_bytes_that_went_in_and_came_out() {
    let project = Project::new();
    project.script("hello", "", "echo \"hello $var\"").config("version: 1\n").write("CLAUDE.md", "Be brief.").commit();
    let record = project.skillgate(&["run", "hello", "--var", "there", "--json"]).exits(0).json();
    assert_eq!(record, project.record());
    assert_eq!((&record["schema"], &record["status"]), (&json!("skillgate.run/1"), &json!("ok")));
    assert_eq!((&record["profile"], &record["interface"]), (&json!("workspace"), &json!("cli")));
    assert_eq!(project.read(record["output"]["path"].as_str().unwrap()), "hello there\n");
    for file in [&record["output"], &record["skill"], &record["config"], &record["instructions"][0]] {
        assert_eq!(file["sha256"], sha256(&project.read(file["path"].as_str().unwrap())));
    }
    assert_eq!(record["commit"], project.git(&["rev-parse", "HEAD"]).trim());
    assert_eq!(record["processes"][0]["code"], 0);
    assert_eq!(record["permit"]["mode"], "read-only");
}

#[test]
fn each_audit_line_is_chained_to_the_last_and_the_record_holds_the_end() {
    let project = Project::new();
    project.script("hello", "", "echo hello").run("hello").exits(0).prints("hello\n");
    let (log, mut previous) = (project.run_file("audit.jsonl"), Value::Null);
    for line in log.lines() {
        assert_eq!(serde_json::from_str::<Value>(line).unwrap()["previous"], previous);
        previous = sha256(line).into();
    }
    assert_eq!(project.record()["audit"], json!({ "events": log.lines().count(), "sha256": previous }));
    assert_eq!(project.audit("finished")[0]["status"], "ok");
}

#[test]
fn only_the_owner_can_read_a_run_and_git_does_not_see_it() {
    let project = Project::new();
    project.script("hello", "", "echo hello").commit().run("hello").exits(0);
    let folder = project.run_dirs().remove(0);
    for (name, mode) in [(".", 0o700), ("run.json", 0o600), ("output.md", 0o600), ("audit.jsonl", 0o600)] {
        assert_eq!(folder.join(name).metadata().unwrap().permissions().mode() & 0o777, mode, "{name}");
    }
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_record_is_never_written_through_a_link() {
    let project = Project::new();
    std::os::unix::fs::symlink(project.beside("home"), project.path(".skillgate")).unwrap();
    project.script("hello", "", "echo hello").run("hello").exits(3).says("is a link");
    assert_eq!(project.beside("home").read_dir().unwrap().count(), 0);
}

#[test]
fn a_missing_or_empty_secret_blocks_the_run_unless_it_is_optional() {
    let mut project = Project::new();
    project.script("needs", "requires: GITHUB_TOKEN", "echo ran").script(
        "likes",
        "requires: GITHUB_TOKEN?",
        "echo ran",
    );
    project.set("GITHUB_TOKEN", "").run("needs").exits(3).prints("").says("GITHUB_TOKEN is required");
    assert_eq!((&project.record()["status"], &project.record()["processes"]), (&json!("blocked"), &json!([])));
    project.run("likes").exits(0).prints("ran\n");
    project.set("GITHUB_TOKEN", "made-up-token-1234").run("needs").exits(0).prints("ran\n");
}

#[test]
fn a_failed_run_keeps_its_output_and_real_status() {
    let project = Project::new();
    project.script("fails", "", "echo partial; exit 7").run("fails").exits(1).prints("partial\n");
    assert_eq!((&project.record()["status"], &project.record()["processes"][0]["code"]), (&json!("failed"), &json!(7)));
    assert_eq!(project.run_file("output.md"), "partial\n");
}

#[test]
fn a_killed_run_leaves_its_start_record() {
    let project = Project::new();
    let mut runner = project.script("slow", "", "sleep 600").command(&["run", "slow"]).spawn();
    wait_until("the start record", || {
        project.run_dirs().first().is_some_and(|folder| folder.join("run.json").exists())
    });
    runner.kill().unwrap();
    runner.wait().unwrap();
    assert_eq!((&project.record()["status"], &project.record()["finished_at"]), (&json!("undecidable"), &Value::Null));
}

#[test]
fn a_secret_in_the_var_a_setting_or_the_event_reaches_neither_sandbox_nor_record() {
    let key = "made-up-token-5f2c81";
    let mut project = Project::new();
    let event = project.beside("event.json");
    std::fs::write(&event, format!("{{\"body\": \"see {key}\"}}")).unwrap();
    project
        .set("GITHUB_TOKEN", key)
        .set("REMOTE", format!("https://{key}@x.test"))
        .set("GITHUB_EVENT_PATH", event.display());
    // Reversed, so that the redactor in front of the output would not catch it.
    project.script(
        "tell",
        "",
        "{ echo \"$var $REMOTE\"; cat \"$GITHUB_EVENT_PATH\"; } | perl -lne 'print scalar reverse'",
    );
    let ended =
        project.config("skills: { tell: { env: [REMOTE] } }").skillgate(&["run", "tell", "--var", key]).exits(0);
    let seen: String = ended.stdout.chars().rev().collect();
    assert_eq!(seen.matches("[redacted:GITHUB_TOKEN]").count(), 3, "{seen}");
    project.assert_never_stored(key);
}

#[test]
fn what_a_skill_prints_cannot_command_actions_yet_is_stored_as_it_is() {
    let printed = "::set-output name=a::b\n  ::error::x\nsee ##[warning]y\n";
    let project = Project::new();
    project.write("text", printed).script("loud", "", "cat text; cat text >&2").run("loud").exits(0).prints(printed);
    let ended = project
        .command(&["run", "loud", "--dry-run"])
        .env("GITHUB_ACTIONS", "true")
        .finish()
        .exits(0)
        .never_says("##[");
    assert!(
        ended.stdout.lines().chain(ended.stderr.lines()).all(|line| !line.trim_start().starts_with("::")),
        "{ended}"
    );
    assert_eq!(project.run_file("output.md"), printed);
}
