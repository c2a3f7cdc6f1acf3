//! What each page says.

use super::{Dashboard, Gate, latest_id};
use crate::support::Project;
use crate::support::model::{Model, bash, say};

#[test]
fn an_empty_repository_says_how_to_begin() {
    let project = Project::without_git();
    let dashboard = Dashboard::start(&project);
    dashboard.settled("/").shows("skillgate new NAME").lacks("missing");
    dashboard.get("/runs").shows("No runs yet");
    dashboard.settled("/scan").shows("No findings");
}

#[test]
fn a_skill_shows_its_permit_next_slot_and_health() {
    let project = Project::new();
    project.script("s", "egress: api.open.test\nschedule: \"0 8 1 1 *\"", "test -z \"$var\"");
    let dashboard = Dashboard::start(&project);
    dashboard.get("/").shows("<dd>api.open.test</dd>").shows("-01-01T08:00:00Z").shows("no runs yet");
    project.run("s").exits(0);
    dashboard.get("/").shows("healthy");
    for health in ["failing", "failing", "backing off"] {
        project.skillgate(&["run", "s", "--var", "x"]).exits(1);
        dashboard.get("/").shows(health);
    }
    project.skill("broken", "mode: everything", "");
    dashboard.get("/").shows("does not load").shows("api.open.test");
    project.config("skils: {}");
    dashboard.get("/").is(200).shows("unknown key");
}

#[test]
fn a_dry_run_shows_its_tools_refusals_effects_and_diff_and_changes_nothing() {
    let mut project = Project::new();
    let turns =
        [bash("echo new > note.txt"), bash("printenv"), bash("curl -s https://pay.test/v1 -d amount=5"), say("*Paid*")];
    let model = Model::script(&mut project, turns);
    let entry = "effects: [{ request: \"POST pay.test/v1\", kind: pay, max-per-run: 1 }]";
    project.config(&format!("skills:\n  s:\n    {entry}\nhosts:\n{}", model.server.hosts(&["pay.test"])));
    project.skill("s", "mode: write", "Pay.").write("note.txt", "old\n").commit();
    let dashboard = Dashboard::start(&project);
    let started = dashboard.post("/dry-run", "skill=s&var=a+b").is(303);
    let page = dashboard.settled(started.header("location").unwrap()).shows("<em>Paid</em>").shows("<b>Bash</b>");
    let page = page.shows("<b>refused</b>").shows("<b>effect</b>").shows("amount=5").shows("A dry run attests nothing");
    page.shows("<span class=\"removed\">-old").shows("<span class=\"added\">+new").lacks("Only shown: the change");
    let record = project.record();
    assert_eq!([&record["interface"], &record["var"], &record["status"]], ["dashboard", "a b", "ok"]);
    assert_eq!(record["dry_run"], true);
    assert_eq!(project.read("note.txt"), "old\n");
    assert!(model.server.received().iter().all(|request| request.path() != "/v1"));
}

#[test]
fn a_dry_run_that_cannot_begin_says_why() {
    let project = Project::new();
    project.skill("s", "mode: everything", "");
    Dashboard::start(&project).post("/dry-run", "skill=s").is(422).shows("everything");
}

#[test]
fn a_dry_run_ends_with_the_dashboard_and_leaves_its_record() {
    let project = Project::new();
    let gate = Gate::new(&project);
    let dashboard = Dashboard::start(&project);
    dashboard.post("/dry-run", "skill=slow").is(303);
    gate.wait_for_the_run();
    dashboard.terminate().exits(0);
    assert_eq!(project.record()["findings"][0]["rule"], "run.cancelled");
}

#[test]
fn a_bundle_or_an_output_is_not_taken_on_trust() {
    let project = Project::new();
    project.script("s", "", "echo hi").run("s").exits(0);
    let (dashboard, id) = (Dashboard::start(&project), latest_id(&project));
    dashboard.get(&format!("/runs/{id}")).shows("not attested").lacks("has changed since");
    let mut record = project.record();
    record["trigger"]["job"] = serde_json::json!({ "repository": "octo/demo" });
    for (file, text) in [("attestation.sigstore.json", "{}"), ("output.md", "other"), ("run.json", &record.to_string())]
    {
        project.write(format!(".skillgate/runs/{id}/{file}"), text);
    }
    dashboard.get(&format!("/runs/{id}")).shows("not verified").shows("has changed since");
}

#[test]
fn the_scan_page_has_the_commands_findings() {
    let project = Project::new();
    project.script("s", "requires: GITHUB_TOKEN", "echo $GITHUB_TOKEN");
    let report = project.skillgate(&["security", "scan", "--json"]).json();
    let rule = report["findings"][0]["rule"].as_str().unwrap();
    Dashboard::start(&project).settled("/scan").shows(rule).shows("skills/s/SKILL.md:");
}

#[test]
fn a_dry_run_is_under_the_dashboards_grant() {
    let project = crate::grants::trusting("");
    project.script("job", "", "echo ran");
    crate::grants::issue(&project, "job", &[]);
    for (flags, status) in [(&[][..], "blocked"), (&["--grant", ".."], "ok")] {
        let dashboard = Dashboard::with(&project, flags);
        let started = dashboard.post("/dry-run", "skill=job").is(303);
        let page = dashboard.settled(started.header("location").unwrap());
        assert_eq!(project.record()["status"], status);
        assert_eq!(page.body.contains("needs a signed grant"), status == "blocked");
    }
}
