//! The day's log, and what skills see of their fellows.

use serde_json::{Value, json};

use crate::support::{Ended, Project};

fn with_memory(config: &str) -> Project {
    let project = Project::new();
    project.config(config).write("memory/logs/.gitkeep", "").script("note", "", "echo \"saw ${var}\"");
    project
}

/// Every day's log, so that midnight spoils no test.
fn logs(project: &Project) -> String {
    Ended::from(project.program("sh").args(["-c", "cat memory/logs/*.md"]).output().unwrap()).stdout
}

pub fn publish(project: &Project) {
    project.commit().git(&["clone", "-q", "--bare", ".", "../origin"]);
    project.git(&["remote", "add", "origin", &project.beside("origin").display().to_string()]);
}

pub fn in_actions(project: &mut Project) {
    publish(project);
    for (name, value) in [("ACTIONS", "true"), ("REPOSITORY", "o/r"), ("RUN_ID", "7"), ("RUN_ATTEMPT", "1")] {
        project.set(&format!("GITHUB_{name}"), value);
    }
    project.set("GITHUB_EVENT_NAME", "workflow_dispatch");
    with_event(project, &json!({ "repository": { "private": true } }));
}

fn with_event(project: &mut Project, event: &Value) {
    let file = project.beside("event.json");
    std::fs::write(&file, event.to_string()).unwrap();
    project.set("GITHUB_EVENT_PATH", file.display());
}

#[test]
fn an_output_stays_off_a_state_branch_that_a_lower_class_can_read() {
    for (private, config, kept) in [
        (json!(true), "", true),
        (json!(false), "", false),
        (json!(null), "", false),
        (json!(false), "data-class: public", true),
        (json!(true), "skills: { open: { data-class: public } }", false),
        (json!(true), "data-class: confidential", false),
    ] {
        let mut project = with_memory(&format!("memory: {{ log: false }}\n{config}"));
        in_actions(&mut project);
        with_event(&mut project, &json!({ "repository": { "private": private } }));
        let ended = project.skillgate(&["run", "note", "--var", "payroll"]).exits(0);
        let branch = project.git(&["-C", "../origin", "log", "-p", "skillgate-state"]);
        let seen = (branch.contains("payroll"), ended.stderr.contains("memory.not-shared"));
        assert_eq!(seen, (kept, !kept), "{private} {config}\n{ended}");
    }
}

#[test]
fn a_read_only_run_is_logged_only_where_there_is_a_log_or_the_operator_asks() {
    let project = Project::new();
    project.script("note", "", "echo seen").run("note").exits(0);
    assert!(!project.path("memory").exists());
    project.config("memory: { log: true }").skillgate(&["run", "note", "--dry-run"]).exits(0).says("+seen");
    assert!(!project.path("memory").exists());
    project.run("note").exits(0);
    let began = project.record()["started_at"].as_str().unwrap()[..19].to_owned();
    let entry = format!("\n## note (read-only)\nRan {began}Z UTC.\n\nseen\n");
    assert_eq!(project.read(format!("memory/logs/{}.md", &began[..10])), entry);
    assert_eq!(project.record()["permit"]["memory"]["log"], "output");

    project.config("").run("note").exits(0);
    project.config("skills: { note: { memory: { log: false } } }").run("note").exits(0);
    project.config("").script("note", "", "echo seen; false").run("note").exits(1);
    assert_eq!(logs(&project).matches("seen").count(), 2);
    project.exec("note", "echo x >> memory/logs/x.md").exits(1).says("Read-only");
}

#[test]
fn many_runs_at_once_all_land_in_the_working_tree_or_on_origin() {
    for deliver in ["apply", "commit"] {
        let project = with_memory(&format!("skills: {{ note: {{ deliver: {deliver} }} }}"));
        publish(&project);
        let runs: Vec<_> = (0..6).map(|n| project.command(&["run", "note", "--var", &n.to_string()]).spawn()).collect();
        runs.into_iter().for_each(|run| drop(Ended::from(run).exits(0).never_says("not-logged")));
        let log = match deliver {
            "apply" => logs(&project),
            _ => project.git(&["-C", "../origin", "grep", "-h", "", "main", "--", "memory/logs"]),
        };
        assert!((0..6).all(|n| log.matches(&format!("saw {n}\n")).count() == 1), "{log}");
    }
}

#[test]
fn an_output_stays_out_of_a_log_that_a_lower_class_reads() {
    for (config, shown) in [
        ("", true),
        ("skills: { open: { data-class: public } }", false),
        ("skills: { open: { data-class: public } }\npaths: { private: [memory] }", true),
        ("skills: { note: { data-class: confidential } }", false),
        ("skills: { note: { data-class: confidential } }\npaths: { confidential: [memory] }", true),
    ] {
        let project = with_memory(config);
        project.run("note").exits(0);
        assert!(logs(&project).contains("## note (read-only)"), "{config}");
        assert_eq!(logs(&project).contains("saw"), shown, "{config}");
    }
}

#[test]
fn a_skill_sees_its_fellows_of_no_higher_class_on_a_laptop_and_in_actions() {
    for actions in [false, true] {
        let mut project = with_memory("memory: { log: false }\nskills: { vault: { data-class: confidential } }");
        project.script("vault", "", "echo customers").script("flaky", "", "echo \"try ${var}\"; test \"${var}\" = 1");
        project.script("watch", "", "cat memory/cron-state.json; cat output/.chains/* >&2");
        if actions {
            in_actions(&mut project);
        }
        project.run("vault").exits(0);
        project.skillgate(&["run", "flaky", "--var", "1"]).exits(0);
        project.skillgate(&["run", "flaky", "--var", "2"]).exits(1);
        let state: Value =
            project.run("watch").exits(0).says("try 1").never_says("try 2").never_says("customers").json();
        assert_eq!(state.as_object().unwrap().keys().collect::<Vec<_>>(), ["flaky"]);
        let fields = ["last_status", "total_runs", "total_failures", "consecutive_failures", "success_rate"];
        assert_eq!(json!(fields.map(|field| &state["flaky"][field])), json!(["failed", 2, 1, 1, 0.5]));

        // What ran as confidential stays so when its class is lowered.
        project.config("memory: { log: false }").run("watch").exits(0).never_says("vault").never_says("customers");
        let seen = project.config("data-class: confidential\nmemory: { log: false }").run("watch").says("\"vault\"");
        assert_eq!(seen.stderr.contains("customers"), !actions);
    }
}

#[test]
fn the_fellows_files_are_read_only_and_no_part_of_the_change() {
    let project = with_memory("");
    let script = "grep -c total_runs memory/cron-state.json; cat output/.chains/note.md
        if echo x > memory/cron-state.json || rm output/.chains/note.md; then exit 9; fi
        echo own > output/.chains/edit.md; git add -A; git status -s";
    project.write("memory/cron-state.json", "stale").script("edit", "mode: write", script).commit();
    project.run("note").exits(0);
    project.run("edit").exits(0).prints("1\nsaw \nA  output/.chains/edit.md\n");
    assert_eq!(project.record()["changes"].as_array().unwrap().len(), 1);
    assert_eq!(project.read("memory/cron-state.json"), "stale");
    project.exec("note", "ls -A output/.chains").exits(0).prints("edit.md\n");
}
