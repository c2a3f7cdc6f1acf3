//! The JSON Schema of `skillgate.yml`, as another validator reads it, beside skillgate's own verdicts.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Ended, Project, corpus, tool};

const EVERY_KEY: &str = include_str!("every-key.yml");

fn schema() -> Value {
    Project::without_git().skillgate(&["schema"]).exits(0).json()
}

fn parsed(yaml: &str) -> Value {
    yaml_serde::from_str(yaml).unwrap()
}

/// Why the validator refuses each document.
fn objections(documents: &[Value]) -> Vec<Option<String>> {
    let project = Project::without_git();
    project.write("given.json", json!({ "schema": schema(), "documents": documents }).to_string());
    let mut python = project.program(tool("jsonschema/bin/python"));
    python.args(["-c", include_str!("validate.py")]).stdin(std::fs::File::open(project.path("given.json")).unwrap());
    serde_json::from_value(Ended::from(python.output().unwrap()).exits(0).json()).unwrap()
}

/// Why skillgate refuses it.
fn refusal(project: &Project, yaml: &str) -> Option<String> {
    let report = project.config(yaml).skillgate(&["check", "--json"]).json();
    (report["status"] == "invalid").then(|| report["findings"][0]["message"].as_str().unwrap().to_owned())
}

/// Each value in `value`, with its JSON pointer.
fn walk<'a>(value: &'a Value, at: String, found: &mut Vec<(String, &'a Value)>) {
    match value {
        Value::Object(keys) => {
            keys.iter().for_each(|(key, value)| walk(value, format!("{at}/{}", key.replace('/', "~1")), found));
        }
        Value::Array(items) => items.iter().enumerate().for_each(|(n, item)| walk(item, format!("{at}/{n}"), found)),
        _ => {}
    }
    found.push((at, value));
}

fn places(value: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    walk(value, String::new(), &mut found);
    found
}

#[test]
fn every_key_is_described_and_is_in_the_config_that_the_schema_is_tested_with() {
    let (schema, example) = (schema(), parsed(EVERY_KEY));
    assert_eq!(refusal(&Project::without_git(), EVERY_KEY), None);
    let tested: BTreeSet<_> = places(&example).into_iter().map(|(at, _)| at).collect();
    let closed = places(&schema).into_iter().filter(|(_, part)| part["additionalProperties"] == false);
    // A map with patterns for its keys lists only suggestions.
    let structs = closed.filter(|(_, part)| part.get("patternProperties").is_none());
    let keys: Vec<_> = structs.flat_map(|(_, part)| part["properties"].as_object().unwrap()).collect();
    assert!(keys.len() > 100);
    for (key, part) in keys {
        assert!(part["description"].is_string(), "`{key}` needs a doc comment");
        assert!(tested.iter().any(|at| at.ends_with(&format!("/{key}"))), "add `{key}` to every-key.yml");
    }
    assert_eq!(schema["properties"]["data-class"]["anyOf"][0]["enum"], json!(["public", "private", "confidential"]));
}

#[test]
#[ignore = "needs jsonschema and the corpus"]
fn it_accepts_this_repositorys_config_and_those_that_init_writes() {
    let (plain, imported) = (Project::new(), Project::new());
    plain.skillgate(&["init"]).exits(0);
    for skill in corpus("aeon/skills").read_dir().unwrap() {
        imported.aeon_skill(skill.unwrap().file_name().to_str().unwrap());
    }
    imported.write("aeon.yml", std::fs::read(corpus("aeon/aeon.yml")).unwrap()).skillgate(&["init"]);
    let (written, drafted) = (plain.read("skillgate.yml"), imported.read("skillgate.yml"));
    let approved = drafted.replace("  #? ", "  ");
    assert!(parsed(&approved) != parsed(&drafted) && parsed(&drafted)["skills"].as_object().unwrap().len() > 50);
    let documents = [include_str!("../../../skillgate.yml"), EVERY_KEY, "", &written, &drafted, &approved];
    assert_eq!(objections(&documents.map(parsed)), vec![None; documents.len()]);
}

#[test]
#[ignore = "needs jsonschema"]
fn it_takes_each_spelling_that_skillgate_takes_and_refuses_a_slip_of_it() {
    let pairs = [
        ("data-class: ' PUBLIC '", "data-class: publik"),
        ("skills: { a: { mode: Read_Only } }", "skills: { a: { mode: readonly } }"),
        ("scoring: 'Yes'", "scoring: maybe"),
        ("notify: 'off'", "notify: slack"),
        ("notify: { channels: 'slack, Email' }", "notify: { channels: 'slack, pigeon' }"),
        ("catch-up: 1h 30m", "catch-up: '90'"),
        ("catch-up: 2 Hours", "catch-up: 90"),
        ("catch-up: PT20M", "catch-up: soon"),
        ("limits: { memory: 1.5 gb, usd: 0.5 }", "limits: { memory: 4 gigs }"),
        ("model: openrouter/meta/llama", "model: claude-sonnet-5"),
        ("skills: { a: { requires: 'A_KEY, B_KEY? C' } }", "skills: { a: { requires: 'A_KEY sk-123' } }"),
        (
            "skills: { a: { egress: '* *.x.com NPM [::1]:8080 bücher.example' } }",
            "skills: { a: { egress: 'https://x.com' } }",
        ),
        ("skills: { a: { write-paths: '*.{md,txt} ./docs/' } }", r"skills: { a: { write-paths: ['docs\a'] } }"),
        ("skills: { a: { on: push repository_dispatch.go } }", "skills: { a: { on: issues.created } }"),
        ("skills: { a: { var: 5 } }", "skills: { a: { var: [5] } }"),
        ("skills: { a: { permissions: { Id_Token: Write } } }", "skills: { a: { permissions: { token: write } } }"),
        ("hosts: { 'x.com:8443': { read-routes: [post /graphql Search] } }", "hosts: { x.com/v1: {} }"),
        ("hosts: { x.com: { connect-to: '[::1]:1' } }", "hosts: { x.com: { connect-to: 'localhost:1' } }"),
        (
            "secrets: { _k: { hosts: [x.com], inject: [URL, 'Query: key', 'path:/v2/{}/a', 'body:token'] } }",
            "secrets: { _k: { hosts: [x.com], inject: ['path:/v2'] } }",
        ),
        (
            "skills: { a: { effects: [{ request: 'put https://*.x.com:444/a/**', kind: Update }] } }",
            "skills: { a: { effects: [{ request: 'PUT x.com/a?b', kind: update }] } }",
        ),
        (
            "skills: { a: { effects: [{ github: merge, kind: publish, repos: 'a/b.git c/*' }] } }",
            "skills: { a: { effects: [{ github: merge, mcp: a/b }] } }",
        ),
        (
            "skills: { a: { effects: [{ mcp: a/b, kind: pay }] } }",
            "skills: { a: { effects: [{ mcp: a/b, kind: pay, repos: a/b }] } }",
        ),
    ];
    let (project, configs) = (Project::without_git(), pairs.map(<[_; 2]>::from).concat());
    let objections = objections(&configs.iter().map(|yaml| parsed(yaml)).collect::<Vec<_>>());
    for (number, (yaml, objection)) in configs.iter().zip(objections).enumerate() {
        let (refusal, is_slip) = (refusal(&project, yaml), number % 2 == 1);
        assert!(refusal.is_some() == is_slip && objection.is_some() == is_slip, "{yaml}: {refusal:?}, {objection:?}");
    }
}

/// The example, with one value replaced, one key added or one key removed, and only the top-level key that holds it.
fn mutants(example: &Value) -> Vec<(String, Value)> {
    let probes = [json!(null), json!(true), json!(-1), json!(0), json!(1.5), json!("!?"), json!([]), json!({})];
    let mut mutants = vec![("an unknown key".to_owned(), json!({ "unknown": 1 }))];
    for (at, value) in places(example).into_iter().filter(|(at, _)| !at.is_empty()) {
        let top = at.split('/').nth(1).unwrap();
        // YAML has no way to leave an item empty between brackets.
        let is_item = at.ends_with(|c: char| c.is_ascii_digit());
        let mut others: Vec<_> = probes.iter().filter(|probe| !(is_item && probe.is_null())).cloned().collect();
        if let Value::Object(keys) = value {
            others.push(keys.clone().into_iter().chain([("un known".to_owned(), json!({}))]).collect());
            others.extend(keys.keys().map(|gone| keys.clone().into_iter().filter(|(key, _)| key != gone).collect()));
        }
        for other in others {
            let mut mutant = json!({ top: example[top] });
            let label = format!("{at} = {other}");
            *mutant.pointer_mut(&at).unwrap() = other;
            mutants.push((label, mutant));
        }
    }
    mutants
}

#[test]
#[ignore = "needs jsonschema"]
fn it_agrees_with_skillgate_on_each_wrong_type_unknown_key_and_missing_key() {
    /// Refusals that rest on what other keys say.
    const BEYOND_SHAPE: [&str; 4] =
        ["which no earlier step runs", "either `skill` or `parallel`", "a chain has 1 to", "by pull request only"];
    let (project, example) = (Project::without_git(), parsed(EVERY_KEY));
    let (labels, documents): (Vec<_>, Vec<_>) = mutants(&example).into_iter().unzip();
    let mut differences = Vec::new();
    for ((label, document), objection) in labels.iter().zip(&documents).zip(objections(&documents)) {
        let refusal = refusal(&project, &format!("{document:#}").replace(": null", ": "));
        match (&refusal, &objection) {
            (None, None) | (Some(_), Some(_)) => {}
            (Some(refusal), None) if BEYOND_SHAPE.iter().any(|words| refusal.contains(words)) => {}
            // skillgate reads any scalar as the text that was typed. The schema asks for quotes.
            (None, Some(_)) if is_scalar_for_text(&example, label) => {}
            _ => differences.push(format!("{label}: skillgate {refusal:?}, schema {objection:?}")),
        }
    }
    assert!(documents.len() > 1000 && differences.is_empty(), "{}", differences.join("\n"));
}

fn is_scalar_for_text(example: &Value, label: &str) -> bool {
    let Some((at, probe)) = label.split_once(" = ") else { return false };
    example.pointer(at).unwrap().is_string() && ["null", "true", "-1", "0", "1.5"].contains(&probe)
}
