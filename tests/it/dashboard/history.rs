//! The history, which `runs` and the dashboard must agree on.

use serde_json::{Value, json};

use super::{Dashboard, Gate, latest_id};
use crate::support::Project;

fn listed(project: &Project, options: &[&str]) -> Vec<String> {
    let report = project.skillgate(&[&["runs", "--json"], options].concat()).exits(0).json();
    let words = |run: &Value| ["skill", "status", "origin"].map(|key| run[key].as_str().unwrap()).join(" ");
    report["runs"].as_array().unwrap().iter().map(words).collect()
}

#[test]
fn runs_are_listed_newest_first_and_can_be_filtered() {
    let project = Project::new();
    project.skillgate(&["runs"]).exits(0).prints("").says("no runs yet");
    project.script("a", "", "true").script("b", "", "false");
    project.run("a").exits(0);
    project.run("b").exits(1);
    project.skillgate(&["run", "a", "--dry-run"]).exits(0);
    assert_eq!(listed(&project, &[]), ["a ok local", "b failed local", "a ok local"]);
    assert_eq!(listed(&project, &["b"]), ["b failed local"]);
    assert_eq!(listed(&project, &["--status", "ok"]), ["a ok local", "a ok local"]);
    project
        .skillgate(&["runs", "-n", "1"])
        .says(&latest_id(&project))
        .says("dry run")
        .says("older")
        .never_says("failed");
    Dashboard::start(&project).get("/runs?status=failed").shows(">b</a>").lacks(">a</a>");

    std::fs::remove_dir_all(project.path(".skillgate/runs")).unwrap();
    assert_eq!(listed(&project, &[]), ["b failed local", "a ok local"]);
}

#[test]
fn runs_in_actions_come_from_the_state_branch() {
    let project = Project::new();
    project.script("a", "", "true").script("b", "", "true").commit();
    project.git(&["init", "-q", "--bare", "../origin.git"]);
    project.git(&["remote", "add", "origin", project.beside("origin.git").to_str().unwrap()]);
    project.command(&["run", "a"]).env("GITHUB_ACTIONS", "true").env("GITHUB_RUN_ID", "4711").finish().exits(0);
    let id = latest_id(&project);
    assert_eq!(listed(&project, &[]), ["a ok local"]);
    std::fs::remove_dir_all(project.path(".skillgate")).unwrap();
    project.run("b").exits(0);
    assert_eq!(listed(&project, &[]), ["b ok local", "a ok branch"]);
    assert_eq!(listed(&project, &["--local"]), ["b ok local"]);
    assert_eq!(listed(&project, &["--branch"]), ["a ok branch"]);
    let dashboard = Dashboard::start(&project);
    dashboard.settled("/runs").shows(&id).shows(">b</a>");
    dashboard.get(&format!("/runs/{id}")).shows("Only a summary").shows("gh run view 4711");

    std::fs::remove_dir_all(project.beside("origin.git")).unwrap();
    project.skillgate(&["runs"]).exits(0).says(&latest_id(&project)).says("runs are missing from the state branch");
}

#[test]
fn a_damaged_or_newer_record_is_listed_as_such() {
    let project = Project::new();
    project.script("a", "", "true").run("a").exits(0);
    let dashboard = Dashboard::start(&project);
    let (mut record, id) = (project.record(), latest_id(&project));
    record["new_field"] = json!([1]);
    record["permit"]["new_power"] = json!(true);
    project.write(".skillgate/runs/1-grown/run.json", record.to_string());
    project.write(".skillgate/runs/1-grown/audit.jsonl", "{\"event\":\"new_kind\",\"what\":\"<x>\"}\n{torn");
    record["schema"] = "skillgate.run/2".into();
    project.write(".skillgate/runs/0-newer/run.json", record.to_string());
    project.write(".skillgate/runs/0-bare/output.md", "");
    project.write(format!(".skillgate/runs/{id}/run.json"), "{\"schema\":");
    project.write(".skillgate/state/runs/2020-01-01.jsonl", "torn\n");
    assert_eq!(listed(&project, &[]), [" unreadable local", "a ok local", "a unreadable local", " unreadable local"]);
    project.skillgate(&["runs"]).says("is damaged").says("upgrade skillgate").says("2020-01-01.jsonl");
    project.skillgate(&["runs", "--status", "ok"]).says("left out (3)");
    dashboard.get("/runs?status=ok").shows("cannot be read: 3");
    dashboard.get(&format!("/runs/{id}")).is(200).shows("is damaged");
    dashboard.get("/runs/0-newer").is(200).shows("upgrade skillgate");
    dashboard.get("/runs/1-grown").shows("new_power").shows("new kind").shows("&lt;x&gt;").shows("cannot be read");
}

#[test]
fn a_run_under_way_is_told_from_one_that_was_killed() {
    let project = Project::new();
    let gate = Gate::new(&project);
    let mut run = project.command(&["run", "slow"]).spawn();
    gate.wait_for_the_run();
    assert_eq!(listed(&project, &[]), ["slow running local"]);
    let dashboard = Dashboard::start(&project);
    dashboard.get("/runs").shows("badge live");
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(listed(&project, &[]), ["slow killed local"]);
    dashboard.get("/runs").lacks("badge live");
    dashboard.get(&format!("/runs/{}", latest_id(&project))).shows("It was killed").shows("gate.test/first");
}

#[test]
fn pages_of_runs_keep_the_filter_and_miss_none() {
    let project = Project::new();
    project.script("a", "", "true").run("a").exits(0);
    let mut record = project.record();
    record["cost_usd"] = 0.25.into();
    for number in 0..59 {
        project.write(format!(".skillgate/runs/0-{number:02}/run.json"), record.to_string());
    }
    let dashboard = Dashboard::start(&project);
    let first =
        dashboard.get("/runs?skill=a").shows("skill=a&amp;status=&amp;from=&amp;page=2").shows("$14.75 in 30 days");
    first.shows("/runs/0-10").lacks("/runs/0-09");
    dashboard.get("/runs?skill=a&page=2").shows("/runs/0-09").shows("/runs/0-00").lacks("/runs/0-10").lacks("Older");
    dashboard.get("/runs?skill=b").shows("No run matches");
    dashboard.get("/runs?status=fine").is(422).shows("unknown status");
}
