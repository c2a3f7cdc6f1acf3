//! The built-in catalog, and which values count as secrets.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::support::{self, Project, Reply, Server};

fn catalog() -> Value {
    serde_json::from_str(include_str!("../../src/secret/catalog.json")).unwrap()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap())
}

#[test]
fn each_entry_sends_its_example_and_reaches_no_other_host() {
    let (catalog, server, mut project) = (catalog(), Server::start(|_| Reply::ok("fine")), Project::new());
    let entries = catalog["secrets"].as_object().unwrap();
    assert!(entries.len() >= 40);
    let value = |name: &str| format!("made-up-{}-7c1", name.to_lowercase());
    let mut hosts = BTreeSet::from(["other.test"]);
    let mut script = String::new();
    for (name, entry) in entries {
        assert!(!entry["source"].as_str().unwrap().is_empty(), "{name}");
        hosts.extend(texts(&entry["hosts"]));
        project.set(name, value(name));
        let example = entry["example"].as_str().unwrap();
        let host = example.split("https://").nth(1).unwrap().split('/').next().unwrap();
        script += &format!("secretcurl -fsS {example} || exit 1\n");
        script += &format!("secretcurl -fs {} && exit 2\n", example.replace(host, "other.test"));
    }
    let names: Vec<_> = entries.keys().map(String::as_str).collect();
    project.config(&format!("hosts:\n{}", server.hosts(&Vec::from_iter(hosts))));
    project.script("all", &format!("egress: other.test\nrequires: {}", names.join(" ")), "true");
    project.exec("all", &format!("{script}true")).exits(0);

    assert_eq!(server.received().len(), names.len());
    for (name, request) in names.iter().zip(server.received()) {
        let (sent, basic) = (format!("{} {:?}", request.target, request.headers), format!("api:{}", value(name)));
        assert!(sent.contains(&value(name)) || sent.contains(&STANDARD.encode(basic)), "{name}: {sent}");
    }
}

#[test]
fn the_only_wildcard_is_one_whose_names_all_belong_to_the_vendor() {
    let catalog = catalog();
    let bound = catalog["secrets"].as_object().unwrap().values().map(|entry| &entry["hosts"]);
    let hosts = bound.chain(catalog["presets"].as_object().unwrap().values()).flat_map(texts);
    assert_eq!(hosts.filter(|host| host.contains('*')).collect::<Vec<_>>(), ["*.g.alchemy.com"]);
}

#[test]
#[ignore = "needs the Aeon corpus"]
fn every_key_that_aeon_requires_is_in_the_catalog() {
    let skills = support::corpus("aeon/skills");
    let report = Project::new().skillgate(&["check", "--json", skills.to_str().unwrap()]).json();
    let required = report["skills"].as_array().unwrap().iter().flat_map(|skill| texts(&skill["requires"]));
    let required: BTreeSet<_> = required.map(|name| name.trim_end_matches('?')).collect();
    assert!(required.len() > 20);
    let catalog = catalog();
    let unbound: Vec<_> = required.into_iter().filter(|name| catalog["secrets"].get(name).is_none()).collect();
    let signing_key = "HOOK_DEPLOYER_PRIVATE_KEY";
    assert_eq!(unbound, ["BASE_RPC_URL", signing_key, "RESEND_FROM", "RESEND_REPLY_TO", "TASKMARKET_WORKER_ADDRESS"]);
    assert!(texts(&catalog["unbound"]).any(|name| name == signing_key));
}

#[test]
fn no_skill_may_require_a_secret_of_the_runner() {
    let project = Project::new();
    for name in texts(&catalog()["runner"]) {
        project.config(&format!("secrets:\n  {name}: {{ hosts: [api.test], inject: [\"header:authorization\"] }}"));
        project.script("grab", &format!("requires: {name}?"), "true").run("grab").exits(2).says("permit.runner-secret");
    }
    project.script("grab", "requires: XAI_API_KEY?", "true").skillgate(&["check"]).exits(0);
}

#[test]
fn a_short_secret_is_redacted_or_blocks_the_run_but_a_stand_in_shreds_nothing() {
    let mut project = Project::new();
    project.set("OPENAI_API_KEY", "ollama").set("XAI_API_KEY", "x").set("ACME_KEY", "plum");
    project.script("say", "requires: ACME_KEY", "echo ollama x pl''um");
    project.run("say").exits(0).prints("ollama x [redacted:ACME_KEY]\n");
    project.set("ACME_KEY", "abc").run("say").exits(3).says("secret.too-short");
    project.config("skills:\n  say: { env: [ACME_KEY] }").run("say").exits(0).prints("ollama x plum\n");
}

#[test]
fn a_secret_that_is_a_word_of_the_record_or_part_of_a_digest_leaves_the_record_whole() {
    let mut project = Project::new();
    project.script("say", "requires: GITHUB_TOKEN", "echo \"$var\"").commit();
    project.set("GITHUB_TOKEN", "made-up-key-31415").run("say").exits(0);
    let plain = project.record();
    let (digest, year) = (&plain["skill"]["sha256"].as_str().unwrap()[8..12], &plain["id"].as_str().unwrap()[..4]);
    let words = "secret token github private slack processes event status code";
    for secret in words.split(' ').chain([digest, year]) {
        project.set("GITHUB_TOKEN", secret);
        let printed = project.skillgate(&["run", "say", "--json", "--var", secret]).exits(0).json();
        assert_eq!(printed, project.record(), "{secret}");
        assert_eq!(printed["var"], "[redacted:GITHUB_TOKEN]", "{secret}");
        assert_eq!(project.read(printed["output"]["path"].as_str().unwrap()), "[redacted:GITHUB_TOKEN]\n");
        for field in ["schema", "status", "profile", "skill", "commit", "processes"] {
            assert_eq!(printed[field], plain[field], "{secret}");
        }
        assert_eq!(project.audit("finished").len(), 1, "{secret}");
    }
    for secret in ["header", "skillgate", "workspace", "read", "exit"] {
        project.set("GITHUB_TOKEN", secret).run("say").exits(3).says("the value of GITHUB_TOKEN is a word");
        assert_eq!(project.record()["findings"][0]["rule"], "secret.keyword");
    }
}

#[test]
fn a_secret_that_was_pasted_into_a_flag_stays_out_of_the_records_permit() {
    let (mut project, key) = (Project::new(), "pastedintothewrongplace");
    project.set("GITHUB_TOKEN", key).script("say", "", "true");
    project.skillgate(&["run", "say", "--json", "--model", &format!("openai/{key}")]).exits(0).never_says(key);
    assert_eq!(project.record()["permit"]["model"], "openai/redacted");
    project.assert_never_stored(key);
}
