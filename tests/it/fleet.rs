//! Fleet Watcher, against a loopback stand-in.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::model::Model;
use crate::support::{Project, Reply, Server, wait_until};

const TOKEN: &str = "made-up-fleet-token-51c8";

type Answer = fn() -> Reply;

fn allow() -> Reply {
    Reply::json(200, &json!({ "allow": true, "reason": "fine", "auditRef": "audit-7", "ref": "r" }))
}

fn recorded() -> Reply {
    Reply::json(201, &json!({ "eventId": "event-9", "chainsDetected": [] }))
}

fn watched(pre: Answer, post: Answer) -> (Project, Server) {
    let fleet = Server::start(move |request| if request.path().ends_with("/preflight") { pre() } else { post() });
    let mut project = Project::new();
    project.set("FLEET_ENDPOINT", fleet.url()).set("FLEET_TOKEN", TOKEN).script("job", "", "echo worked");
    (project, fleet)
}

/// The one postflight, which came last.
#[track_caller]
fn ending(fleet: &Server) -> Value {
    let received = fleet.received();
    assert_eq!(received.iter().position(|request| request.path().ends_with("/postflight")), Some(received.len() - 1));
    received.last().unwrap().json()
}

#[track_caller]
fn assert_ending(fleet: &Server, status: &str, audit: &str) {
    let ending = ending(fleet);
    assert_eq!((&ending["status"], &ending["auditRef"]), (&json!(status), &json!(audit)), "{ending}");
}

#[test]
fn an_allowed_run_is_announced_and_reported_in_the_protocol() {
    let (mut project, fleet) = watched(allow, recorded);
    project.config(&format!("hosts:\n{}", fleet.hosts(&["fleet.test"])));
    project.set("FLEET_ENDPOINT", "https://fleet.test/base/\n").set("GITHUB_ACTIONS", "true");
    project.set("GITHUB_REPOSITORY", "o/r").set("GITHUB_RUN_ID", "42").set("GITHUB_RUN_ATTEMPT", "2");
    project.skillgate(&["run", "job", "--var", "rust"]).exits(0).says("worked").says("event-9");

    let id = project.record()["id"].as_str().unwrap().to_owned();
    let facts =
        json!({ "runId": "42", "attempt": "2", "runUrl": "https://github.com/o/r/actions/runs/42", "dryRun": false });
    let [pre, post] = &fleet.received()[..] else { panic!("two calls") };
    for (request, path) in [(pre, "/base/api/aeon/preflight"), (post, "/base/api/aeon/postflight")] {
        assert_eq!((request.tls, request.method.as_str(), request.path()), (true, "POST", path));
        assert_eq!(request.header("authorization"), Some(format!("Bearer {TOKEN}").as_str()));
    }
    let (source, op) = ("github-actions:o/r", |phase| format!("42-2-job-{id}-{phase}"));
    assert_eq!(
        pre.json(),
        json!({ "skill": "job", "target": "rust", "source": source, "clientOpId": op("pre"), "context": facts })
    );
    assert_eq!(
        post.json(),
        json!({
            "skill": "job", "status": "ok", "source": source, "summary": "the run ended well",
            "clientOpId": op("post"), "auditRef": "audit-7", "metadata": facts,
        })
    );
    let kept: Value = serde_json::from_str(&project.run_file("fleet.json")).unwrap();
    assert_eq!(kept["postflight"], json!({ "status": 201, "body": { "eventId": "event-9", "chainsDetected": [] } }));
}

#[test]
fn a_block_stops_the_run_before_the_model_and_is_reported() {
    let block = || Reply::json(200, &json!({ "allow": false, "reason": "red line", "auditRef": "audit-8" }));
    for (pre, code, status, audit) in [(block as Answer, 3, "blocked", "audit-8"), (allow, 0, "ok", "audit-7")] {
        let (mut project, fleet) = watched(pre, recorded);
        let model = Model::script(&mut project, []);
        let ended = project.skill("think", "", "Think.").run("think").exits(code);
        assert_eq!(ended.stderr.contains("red line"), code == 3);
        assert_eq!(model.server.received().is_empty(), code == 3);
        assert_ending(&fleet, status, audit);
    }
}

#[test]
fn anything_but_a_plain_yes_blocks() {
    let replies: [Answer; 8] = [
        || Reply::json(201, &json!({ "allow": true })),
        || Reply::json(500, &json!({ "allow": true })),
        || Reply::new(307, "").header("location", "/elsewhere"),
        || Reply::ok(r#"{"allow":"true"}"#),
        || Reply::ok(r#"{"allow":false,"allow":true}"#),
        || Reply::ok("[true]"),
        || Reply::ok("{}"),
        || Reply::json(200, &json!({ "allow": true, "reason": "x".repeat(300_000) })),
    ];
    for reply in replies {
        let (project, fleet) = watched(reply, recorded);
        project.run("job").exits(3).says("fleet.no-decision").never_says("worked");
        assert_eq!(fleet.received().len(), 2);
        assert_ending(&fleet, "blocked", "");
    }
}

#[test]
fn one_variable_alone_is_an_error_and_both_empty_is_off() {
    let (project, fleet) = watched(allow, recorded);
    let run = || project.command(&["run", "job"]);
    run().env("FLEET_TOKEN", "").finish().exits(2).says("fleet.half-set");
    run().env("FLEET_ENDPOINT", "").finish().exits(2).says("fleet.half-set");
    run().env("FLEET_ENDPOINT", "fleet.test").finish().exits(2).says("fleet.bad-endpoint");
    run().env("FLEET_ENDPOINT", "").env("FLEET_TOKEN", "").finish().exits(0).prints("worked\n");
    assert!(fleet.received().is_empty());
}

#[test]
fn a_failure_a_timeout_and_an_earlier_block_are_each_reported() {
    let (project, fleet) = watched(allow, recorded);
    project.script("job", "", "exit 7").run("job").exits(1);
    assert_ending(&fleet, "error", "audit-7");

    let (project, fleet) = watched(allow, recorded);
    project.config("limits: { timeout: 5s }").script("job", "", "sleep 600").run("job").exits(1).says("limit.timeout");
    assert_ending(&fleet, "error", "audit-7");

    let (project, fleet) = watched(allow, recorded);
    project.script("job", "requires: XAI_API_KEY", "true").run("job").exits(3).says("secret.missing");
    assert_ending(&fleet, "blocked", "");
}

#[test]
fn a_cancelled_run_is_reported() {
    for signal in [Signal::INT, Signal::TERM] {
        let (mut project, fleet) = watched(allow, recorded);
        let model = Server::start(|_| Reply::Hang);
        project.set("ANTHROPIC_API_KEY", "made-up-key").set("ANTHROPIC_BASE_URL", model.url());
        let child = project.skill("think", "", "Think.").command(&["run", "think"]).spawn();
        wait_until("the model is asked", || !model.received().is_empty());
        kill_process(Pid::from_child(&child), signal).unwrap();
        crate::support::Ended::from(child).exits(1).says("run.cancelled");
        assert_ending(&fleet, "error", "audit-7");
    }
}

#[test]
fn postflight_warns_but_never_changes_the_status() {
    let cases: [(Answer, &str); 2] = [
        (|| Reply::json(201, &json!({ "eventId": 1, "chainsDetected": [{ "id": "a" }, "b"] })), "2 taint chain"),
        (|| Reply::new(201, "[]"), "fleet.unconfirmed"),
    ];
    for (post, warning) in cases {
        let (project, _fleet) = watched(allow, post);
        project.run("job").exits(0).prints("worked\n").says(warning);
        assert_eq!(project.record()["status"], "ok");
    }
}

#[test]
fn no_secret_is_sent_or_kept_and_the_reply_stays_text() {
    let rude = || {
        let reason = format!("no\n::error::forged \u{1b}[2J ##[group] {TOKEN}");
        Reply::json(200, &json!({ "allow": false, "reason": reason }))
    };
    let (mut project, fleet) = watched(rude, || Reply::new(401, TOKEN));
    project.set("GITHUB_ACTIONS", "true").set("XAI_API_KEY", "made-up-other-key");
    let ended = project.skillgate(&["run", "job", "--var", "use made-up-other-key"]).exits(3).says("forged");
    ended.never_says(TOKEN).never_says("\n::error::forged").never_says("\u{1b}").never_says("##[");
    assert_eq!(fleet.received()[0].json()["target"], "use [redacted:XAI_API_KEY]");
    assert!(!ending(&fleet).to_string().contains(TOKEN));
    project.assert_never_stored(TOKEN);
}

#[test]
fn a_confidential_run_discloses_neither_its_var_nor_its_reason() {
    for (class, disclosed) in [("private", true), ("confidential", false)] {
        let (project, fleet) = watched(|| Reply::ok(r#"{"allow":false,"reason":"merger"}"#), recorded);
        project.config(&format!("data-class: {class}")).skillgate(&["run", "job", "--var", "merger"]).exits(3);
        let told: Vec<_> = fleet.received().iter().map(|request| request.text().contains("merger")).collect();
        assert_eq!(told, [disclosed; 2]);
    }
}
