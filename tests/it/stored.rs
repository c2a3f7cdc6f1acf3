//! What an earlier release stored opens, whole. `tests/stored/VERSION` has that release's own bytes: never edit them.

use serde_json::{Value, json};

use crate::dashboard::Dashboard;
use crate::support::{Ended, Project};

const SLOT: &str = "2027-01-02T08:00:00Z";
const DIGEST: &str = "20270102T153125797Z-e6c45568";
const INVOICE: &str = "20270102T153126097Z-ac8491ea";
const REFUND: &str = "20270102T153126502Z-907ddfaa";

/// A repository in which `digest` was recorded, `invoice` paid for its slot, and the outcome of `refund` is unknown.
fn released() -> Project {
    let (mut project, stored) = (Project::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/0.1.0/."));
    Ended::from(project.program("cp").args(["-r", "--no-preserve=mode", stored, "."]).output().unwrap()).exits(0);
    // Under their real names, git and editors would act on these.
    project.write(".skillgate/.gitignore", "*\n");
    for (kept, real) in [
        ("runs", ".skillgate/runs"),
        ("state", ".skillgate/state"),
        ("instructions.md", "CLAUDE.md"),
        ("mcp.json", ".mcp.json"),
    ] {
        std::fs::rename(project.path(kept), project.path(real)).unwrap();
    }
    project.set("ACME_KEY", "made-up-acme-key-51c2");
    project
}

/// The stored grants have expired, so a run needs a config without their signer.
fn without_grants(project: &Project) {
    project.config(project.read("skillgate.yml").split_once("grants:").unwrap().0);
    std::fs::remove_file(project.path("skillgate.lock")).unwrap();
}

fn stored(project: &Project, path: &str) -> Value {
    serde_json::from_str(&project.read(format!(".skillgate/{path}"))).unwrap()
}

/// Today's value may have more fields than the stored one, and must lose none.
#[track_caller]
fn assert_keeps(today: &Value, stored: &Value) {
    match (today, stored) {
        (Value::Object(today), Value::Object(stored)) => {
            stored.iter().for_each(|(key, value)| assert_keeps(today.get(key).expect(key), value))
        }
        (Value::Array(today), Value::Array(stored)) if today.len() == stored.len() => {
            today.iter().zip(stored).for_each(|(today, stored)| assert_keeps(today, stored))
        }
        _ => assert_eq!(today, stored),
    }
}

#[test]
fn the_config_gives_the_permits_that_it_gave() {
    let project = released();
    for (skill, run) in [("digest", DIGEST), ("invoice", INVOICE), ("refund", REFUND)] {
        let mut permit = stored(&project, &format!("runs/{run}/run.json"))["permit"].take();
        // That part was the grant's.
        permit["paths"].as_object_mut().unwrap().remove("range").unwrap();
        assert_keeps(&project.skillgate(&["check", skill, "--json"]).exits(0).json()["skills"][0]["permit"], &permit);
    }
}

#[test]
fn the_lock_approves_what_it_approved_and_no_more() {
    let project = released();
    assert_eq!(project.skillgate(&["lock", "--check", "--json"]).exits(0).json()["changes"], json!([]));
    project.config(&project.read("skillgate.yml").replace("var: open", "var: open, egress: [other.test]"));
    project
        .write("CLAUDE.md", "Be long.")
        .write(".mcp.json", project.read(".mcp.json").replace("NOTES_KEY}", "OTHER}"));
    let drifted = project.skillgate(&["lock", "--check"]).exits(1);
    drifted.says("digest: now also reads other.test").says("CLAUDE.md").says("MCP server notes");
}

#[test]
fn each_record_agrees_with_its_audit_log_and_is_shown_in_full() {
    let project = released();
    let dashboard = Dashboard::start(&project);
    for (run, facts) in [
        (DIGEST, ["Two invoices are open.", "broker.host-not-allowed", "/v1/invoices"]),
        (INVOICE, ["paid.txt", "/v1/payments", "header:x-api-key"]),
        (REFUND, ["effect.unknown", "/v1/refunds", "21934e1216c2"]),
    ] {
        let input = json!({ "run_dir": format!(".skillgate/runs/{run}") }).to_string();
        project.skillgate(&["verify", "run-record@1", "--input", &input]).exits(0);
        let page = dashboard.settled(&format!("/runs/{run}")).body;
        facts.iter().for_each(|fact| assert!(page.contains(fact), "{run} lacks {fact}"));
    }
}

#[test]
fn the_history_is_the_same_from_the_records_and_from_the_summaries() {
    let project = released();
    let expected = json!([
        { "id": REFUND, "skill": "refund", "status": "undecidable", "reason": "effect.unknown", "effects": 1 },
        { "id": INVOICE, "skill": "invoice", "status": "ok", "changes": 1, "effects": 1, "millis": 296 },
        { "id": DIGEST, "skill": "digest", "status": "ok", "tokens": 220, "cost_usd": 0.0006, "refusals": 1 },
    ]);
    let history = || project.skillgate(&["runs", "--local", "--json"]).exits(0).json();
    assert_keeps(&history(), &json!({ "runs": expected, "findings": [] }));
    std::fs::remove_dir_all(project.path(".skillgate/runs")).unwrap();
    assert_keeps(&history(), &json!({ "runs": expected, "findings": [] }));
}

#[test]
fn a_served_slot_stays_served() {
    let project = released();
    let due = |now| project.skillgate(&["due", "--now", now]).exits(0).json()["include"].take();
    assert_eq!(due("2027-01-02T09:00:00Z"), json!([]));
    assert_eq!(due("2027-01-03T09:00:00Z"), json!([{ "skill": "invoice", "slot": "2027-01-03T08:00:00Z" }]));
    without_grants(&project);
    project.skillgate(&["run", "invoice", "--slot", SLOT]).exits(3).says("schedule.slot-taken");
}

#[test]
fn a_receipt_is_kept_and_an_intent_without_one_holds_its_skill_until_it_is_settled() {
    let project = released();
    let intents = ["invoice", "refund"].map(|skill| stored(&project, &format!("state/effects/{skill}.json")));
    let intents = intents.map(|mut file| file["intents"][0].take());
    assert_keeps(&project.skillgate(&["effects", "--all", "--json"]).exits(0).json()["effects"], &json!(intents));
    without_grants(&project);
    project.run("refund").exits(4).says("effect.unsettled");
    project.skillgate(&["effects", "settle", "21934e1216c2", "--sent"]).exits(0);
    assert_eq!(project.skillgate(&["effects", "--json"]).exits(0).json()["effects"], json!([]));
}

#[test]
fn a_later_skill_sees_its_fellows_standing_and_output() {
    let project = released();
    without_grants(&project);
    let script = "cat output/.chains/digest.md; grep -c '\"consecutive_failures\": *1' memory/cron-state.json";
    project.script("health", "", script).run("health").exits(0).prints("Two invoices are open.\n1\n");
}

#[test]
fn a_grant_keeps_its_signature_its_terms_and_its_revocation() {
    let project = released();
    for (skill, run) in [("digest", DIGEST), ("invoice", INVOICE), ("refund", REFUND)] {
        let file = format!("grants/{skill}.grant");
        let shown = project.skillgate(&["grant", "show", &file, "--json"]).json();
        let terms = project.read(&file);
        assert_keeps(&shown["grant"], &yaml_serde::from_str(terms.split_once("-----BEGIN").unwrap().0).unwrap());
        assert_eq!(shown["signer"], stored(&project, &format!("runs/{run}/run.json"))["grant"]["signer"]);
        let has_expired =
            shown["grant"]["expires"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap() <= jiff::Timestamp::now();
        let ending = if skill == "refund" { Some("grant.revoked") } else { has_expired.then_some("grant.expired") };
        assert_eq!(shown["findings"][0]["rule"].as_str(), ending);
    }
}

#[test]
fn the_recording_replays_the_same() {
    let replayed = released().skillgate(&["replay", "skills/digest/recordings/open.json"]).exits(0);
    replayed.prints("Two invoices are open.\n").says("turn 2").says("GET api.acme.test/v1/invoices: 200");
}
