//! Signed grants, with the real ssh-keygen.

mod bounds;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::support::model::{Model, call};
use crate::support::{Ended, Project, Reply, Server};

const SIGNATURE: &str = "-----BEGIN SSH SIGNATURE-----";

/// Makes the key `../NAME`, and gives the lines of config that trust it.
pub fn signer(project: &Project, name: &str, kind: &[&str]) -> String {
    let mut keygen = project.program("ssh-keygen");
    keygen.args(["-q", "-N", "", "-C", "issuer", "-f"]).arg(project.beside(name)).args(kind);
    Ended::from(keygen.output().unwrap()).exits(0);
    format!("grants:\n  signers: [\"{}\"]\n", project.read(format!("../{name}.pub")).trim())
}

/// Writes `../SKILL.grant`.
#[track_caller]
pub fn issue(project: &Project, skill: &str, flags: &[&str]) {
    project.skillgate(&[&["grant", "issue", skill, "--key", "../key", "-o", ".."], flags].concat()).exits(0);
}

/// A project that trusts `../key`.
pub fn trusting(config: &str) -> Project {
    let project = Project::new();
    project.config(&format!("{config}\n{}", signer(&project, "key", &["-t", "ed25519"])));
    project
}

fn run(project: &Project) -> Ended {
    project.skillgate(&["run", "job", "--grant", "../job.grant"])
}

fn bash(project: &Project, script: &str) -> Ended {
    project.program("bash").args(["-c", script]).output().unwrap().into()
}

/// Changes the grant's text, and signs it again with ssh-keygen alone.
pub fn sign_again(project: &Project, namespace: &str, change: impl Fn(&str) -> String) {
    project.write("../text", change(project.read("../job.grant").split(SIGNATURE).next().unwrap()));
    let sign = format!("cd .. && {{ cat text; ssh-keygen -Y sign -n {namespace} -f key <text; }} >job.grant");
    bash(project, &sign).exits(0);
}

fn chmod(path: &Path, mode: u32) {
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn each_kind_of_key_signs_a_grant_that_a_run_and_the_documented_command_accept_with_any_line_ending() {
    let page = include_str!("../../../docs/grants.md");
    let command = page.split("```").find(|block| block.contains("ssh-keygen -Y verify -")).unwrap();
    let command = format!("cd ..\n{}", command.trim_start_matches("bash").replace("digest.grant", "job.grant"));
    for kind in ["-t ed25519", "-t ecdsa -b 256", "-t ecdsa -b 384", "-t ecdsa -b 521", "-t rsa -b 2048"] {
        let project = Project::new();
        project.config(&signer(&project, "key", &kind.split(' ').collect::<Vec<_>>())).script("job", "", "echo ran");
        project.write("../allowed_signers", format!("issuer {}", project.read("../key.pub")));
        issue(&project, "job", &[]);
        let text = project.read("../job.grant");
        for saved in [text.clone(), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))] {
            project.write("../job.grant", saved);
            run(&project).exits(0).prints("ran\n");
            bash(&project, &command).exits(0).says(project.record()["grant"]["signer"].as_str().unwrap());
        }
        project.write("../job.grant", text.replace("read-only", "write"));
        run(&project).exits(3).says("grant.bad-signature");
        bash(&project, &command).exits(255);
    }
}

#[test]
fn a_change_to_any_line_of_a_grant_is_refused() {
    let project = trusting("skills: { job: { effects: [{ request: POST a.test/x, kind: pay }], upload: [a.test] } }");
    project.script("job", "mode: write\negress: a.test\nrequires: GITHUB_TOKEN?", "echo ran");
    issue(&project, "job", &["--allow", "pay"]);
    run(&project).exits(0);
    let text = project.read("../job.grant");
    let lines: Vec<_> = text.lines().collect();
    for index in 0..lines.iter().position(|line| *line == SIGNATURE).unwrap() {
        let (mut changed, line) = (lines.clone(), format!("{}0", lines[index]));
        changed[index] = &line;
        project.write("../job.grant", changed.join("\n"));
        run(&project).exits(3).says("grant.bad-signature");
    }
    project.write("../job.grant", format!("{text}skill: other\n"));
    run(&project).exits(3).says("grant.bad-signature");
    project.write("../job.grant", text.split(SIGNATURE).next().unwrap());
    run(&project).exits(3).says("grant.unsigned");
    assert_eq!(project.record()["findings"][0]["rule"], "grant.unsigned");
}

#[test]
fn a_good_signature_is_not_enough_for_another_purpose_version_or_shape() {
    let project = trusting("");
    project.script("job", "", "echo ran");
    for (namespace, from, to, says) in [
        ("grant@skillgate", "", "", "ran"),
        ("git", "", "", "grant.bad-signature"),
        ("grant@skillgate", "version: 1", "version: 2", "grant.version"),
        ("grant@skillgate", "skill: job", "skill: job\ncommand: id", "grant.invalid"),
        ("grant@skillgate", "skill: job\n", "", "grant.invalid"),
        ("grant@skillgate", "expires: 2", "expires: 1", "grant.expired"),
    ] {
        issue(&project, "job", &[]);
        sign_again(&project, namespace, |text| text.replace(from, to));
        run(&project).exits(if says == "ran" { 0 } else { 3 }).says(says);
    }
}

#[test]
fn signers_make_every_run_need_a_grant_of_theirs() {
    let project = Project::new();
    project.script("job", "", "echo ran");
    let [trusted, other] = ["key", "other"].map(|name| signer(&project, name, &["-t", "ed25519"]));
    issue(&project, "job", &[]);
    project.run("job").exits(0);
    assert!(project.record()["grant"].is_null());
    run(&project).exits(3).says("grant.untrusted-signer").says("grants.signers");
    project.config(&other);
    run(&project).exits(3).says("grant.untrusted-signer");

    project.config(&trusted);
    project.run("job").exits(3).says("grant.missing");
    project.skillgate(&["run", "job", "--dry-run"]).exits(3);
    project.exec("job", "true").exits(125).says("grant.missing");
    project.skillgate(&["exec", "job", "--grant", "..", "--", "echo", "in"]).exits(0).prints("in\n");
    let shown = project.skillgate(&["grant", "show", "../job.grant", "--json"]).exits(0).json();
    assert_eq!(project.record()["grant"]["id"], shown["grant"]["id"]);
}

#[test]
fn a_grant_is_for_one_actor_project_machine_and_skill() {
    let project = trusting("");
    project.script("job", "", "echo ran").script("other", "", "echo ran");
    for what in ["actor", "project", "machine"] {
        issue(&project, "job", &[&format!("--{what}=elsewhere")]);
        run(&project).exits(3).says(&format!("grant.wrong-{what}"));
        issue(&project, "job", &[&format!("--{what}=*")]);
        run(&project).exits(0);
    }
    project.skillgate(&["run", "other", "--grant", "../job.grant"]).exits(3).says("grant.wrong-skill");
}

#[test]
fn the_action_takes_a_grant_and_looks_for_its_revocation_on_the_state_branch() {
    let mut project = trusting("");
    project.script("job", "", "echo ran").commit();
    project.git(&["clone", "-q", "--bare", ".", "../origin.git"]);
    project.git(&["remote", "add", "origin", project.beside("origin.git").to_str().unwrap()]);
    issue(&project, "job", &["--actor=github:Octo", "--project=github:o/r", "--machine=github-hosted"]);
    let [outputs, summary] = ["outputs", "summary"].map(|name| project.beside(name));
    project.set("GITHUB_OUTPUT", outputs.display()).set("GITHUB_STEP_SUMMARY", summary.display());
    project.set("SKILLGATE_INPUT_SKILL", "job").set("SKILLGATE_INPUT_GRANT", "..");
    project.set("GITHUB_REPOSITORY", "o/r").set("RUNNER_ENVIRONMENT", "github-hosted");
    let action = |actor| project.command(&["action"]).env("GITHUB_ACTIONS", "true").env("GITHUB_ACTOR", actor).finish();
    action("octo").exits(0).says("ran");
    action("stranger").exits(3).says("grant.wrong-actor");
    project.skillgate(&["grant", "revoke", "../job.grant", "--branch"]).exits(0);
    action("octo").exits(3).says("grant.revoked");
}

#[test]
fn a_revoked_grant_starts_no_run_and_others_still_do() {
    let project = trusting("");
    project.script("job", "", "echo ran");
    issue(&project, "job", &[]);
    let shown = project.skillgate(&["grant", "show", "../job.grant", "--json"]).exits(0).json();
    project.skillgate(&["grant", "revoke", shown["grant"]["id"].as_str().unwrap()]).exits(0);
    run(&project).exits(3).says("grant.revoked").never_says("ran\n");
    project.skillgate(&["grant", "show", "../job.grant"]).exits(3).says("grant.revoked").says("skill        job");
    issue(&project, "job", &[]);
    run(&project).exits(0);
}

#[test]
fn files_that_others_can_write_are_refused_and_under_a_grant_their_folders_too() {
    let project = trusting("");
    project.script("job", "", "echo ran").write("CLAUDE.md", "Be brief.\n");
    issue(&project, "job", &[]);
    let paths = ["../job.grant", "skillgate.yml", "CLAUDE.md", "skills/job/SKILL.md", "skills", ".", ".."];
    for path in paths.map(|path| project.path(path)) {
        chmod(&path, 0o757);
        run(&project).exits(3).says("grant.writable").says("chmod go-w");
        chmod(&path, 0o755);
        run(&project).exits(0);
    }
    project.config("").write(".mcp.json", "{}").skillgate(&["lock"]).exits(0);
    chmod(&project.root(), 0o777);
    for path in ["skillgate.yml", "skillgate.lock", ".mcp.json"] {
        chmod(&project.path(path), 0o646);
        project.run("job").exits(3).says("grant.writable").says(path);
        chmod(&project.path(path), 0o644);
        project.run("job").exits(0);
    }
}

#[test]
fn a_security_keys_signature_is_judged_as_ssh_keygen_judges_it() {
    use aws_lc_rs::digest::{SHA256, SHA512, digest};
    use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
    use base64::prelude::{BASE64_STANDARD, Engine};

    const KIND: &[u8] = b"sk-ssh-ed25519@openssh.com";
    let wire = |parts: &[&[u8]]| -> Vec<u8> {
        parts.iter().flat_map(|part| [&(part.len() as u32).to_be_bytes(), *part].concat()).collect()
    };
    let (project, pair) = (trusting(""), Ed25519KeyPair::generate().unwrap());
    project.script("job", "", "echo ran");
    issue(&project, "job", &[]);
    let key = wire(&[KIND, pair.public_key().as_ref(), b"ssh:"]);
    project.config(&format!("grants: {{ signers: [sk-ssh-ed25519@openssh.com {}] }}", BASE64_STANDARD.encode(&key)));
    let text = project.read("../job.grant").split(SIGNATURE).next().unwrap().to_owned();
    let head = wire(&[b"grant@skillgate", b"", b"sha512"]);
    let message = [&b"SSHSIG"[..], &head, &wire(&[digest(&SHA512, text.as_bytes()).as_ref()])].concat();
    let signed = [digest(&SHA256, b"ssh:").as_ref(), &[1, 0, 0, 0, 7], digest(&SHA256, &message).as_ref()].concat();
    for (counter, is_good) in [(7, true), (8, false)] {
        let signature = [wire(&[KIND, pair.sign(&signed).as_ref()]), vec![1, 0, 0, 0, counter]].concat();
        let blob =
            BASE64_STANDARD.encode([&b"SSHSIG\0\0\0\x01"[..], &wire(&[&key]), &head, &wire(&[&signature])].concat());
        let lines: Vec<_> = blob.as_bytes().chunks(70).map(|line| str::from_utf8(line).unwrap()).collect();
        let armoured = format!("{SIGNATURE}\n{}\n-----END SSH SIGNATURE-----\n", lines.join("\n"));
        project.write("../job.grant", format!("{text}{armoured}")).write("../text", &text).write("../sig", armoured);
        let theirs = bash(&project, "ssh-keygen -Y check-novalidate -n grant@skillgate -s ../sig <../text");
        assert_eq!([theirs.code == Some(0), run(&project).code == Some(0)], [is_good; 2], "{theirs}");
    }
}

#[test]
fn a_refused_run_leaves_a_record_that_permits_nothing_and_tells_no_service() {
    let fleet = Server::start(|_| Reply::json(200, &json!({ "allow": true })));
    let mut project = trusting("");
    project.set("FLEET_ENDPOINT", fleet.url()).set("FLEET_TOKEN", "made-up-fleet-token-77c1");
    project.script("job", "mode: write\negress: a.test", "echo ran");
    let refused = |rule: &str| {
        let record = project.skillgate(&["run", "job", "--grant", "..", "--json"]).exits(3).json();
        assert_eq!(record, project.record());
        assert_eq!([&record["status"], &record["findings"][0]["rule"]], ["blocked", rule]);
        assert_eq!([&record["permit"]["tools"], &record["permit"]["egress"]], [&json!([]); 2]);
        let input = json!({ "run_dir": record["run_dir"] }).to_string();
        project.skillgate(&["verify", "run-record@1", "--input", &input]).exits(0);
    };
    refused("grant.missing");
    issue(&project, "job", &["--actor=another"]);
    refused("grant.wrong-actor");
    issue(&project, "job", &[]);
    project.skillgate(&["grant", "revoke", "../job.grant"]).exits(0);
    refused("grant.revoked");
    assert_eq!((project.run_dirs().len(), fleet.received().len()), (3, 0));
    project.skillgate(&["runs"]).exits(0).says("blocked");
}

#[test]
fn an_agent_is_offered_and_can_call_only_the_granted_tools() {
    let mut project = trusting("");
    project.skill("job", "mode: write", "Write a note.");
    for (tools, writes) in [("Read,Grep", false), ("Read,Write", true)] {
        issue(&project, "job", &["--tools", tools]);
        let write = call("Write", json!({ "file_path": "note", "content": "x" }));
        let model = Model::script(&mut project, [write, call("Bash", json!({ "command": "touch other" }))]);
        run(&project).exits(0);
        let offered = model.server.received()[0].json()["tools"].clone();
        let names: Vec<_> = offered.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
        assert_eq!(names.join(","), tools);
        assert_eq!([project.path("note").exists(), project.path("other").exists()], [writes, false]);
    }
}

#[test]
fn the_log_and_the_fellows_files_are_within_the_file_range() {
    let project = trusting("");
    project.write("memory/logs/.gitkeep", "").script("job", "", "cat memory/cron-state.json >&2 && echo seen || true");
    let entries = || bash(&project, "cat memory/logs/*.md").stdout.matches("## job").count();
    for (flags, output, logged) in [(&["--read", "docs"][..], "", 0), (&["--write"], "seen\n", 0), (&[], "seen\n", 1)] {
        issue(&project, "job", flags);
        run(&project).exits(0).prints(output);
        assert_eq!(entries(), logged, "{flags:?}");
    }
}

#[test]
fn each_step_of_a_chain_needs_its_own_grant_before_the_first_starts() {
    let project = trusting("chains: { both: { steps: [{ skill: job }, { skill: last }] } }");
    project.script("job", "", "echo ran").script("last", "mode: write", "touch file || true");
    let chain = |grant| project.skillgate(&["run", "both", "--json", "--grant", grant]);
    issue(&project, "job", &[]);
    for (grant, rule) in [("..", "grant.missing"), ("../job.grant", "grant.wrong-skill")] {
        let record = chain(grant).exits(3).json();
        assert!(project.read(format!("{}/chain.json", record["run_dir"].as_str().unwrap())).contains(rule));
        assert!(project.run_dirs().is_empty());
    }
    for (mode, writes) in [("read-only", false), ("write", true)] {
        issue(&project, "last", &["--mode", mode]);
        chain("..").exits(0);
        assert_eq!(project.path("file").exists(), writes);
    }
    project.skillgate(&["grant", "revoke", "../last.grant"]).exits(0);
    assert_eq!(chain("..").exits(3).json()["steps"][1]["record"]["findings"][0]["rule"], "grant.revoked");
}

#[test]
fn init_passes_the_grants_folder_only_where_there_are_signers() {
    let project = trusting("");
    project.script("job", "schedule: 0 8 * * *", "true");
    let passes_grants = || {
        project.skillgate(&["init", "--action", &format!("o/skillgate@{}", "a".repeat(40))]).exits(0);
        let workflow: serde_json::Value =
            yaml_serde::from_str(&project.read(".github/workflows/skillgate.yml")).unwrap();
        let steps = workflow["jobs"].as_object().unwrap().values().flat_map(|job| job["steps"].as_array().unwrap());
        let runs = steps.filter(|step| step["with"]["skill"].is_string() && step["with"]["command"] != "due");
        runs.map(|step| step["with"]["grant"] == ".github/grants").collect::<Vec<_>>()
    };
    assert_eq!(passes_grants(), [true]);
    project.config("");
    assert_eq!(passes_grants(), [false]);
}

#[test]
fn issuing_makes_its_folder_and_replaces_only_an_earlier_grant() {
    let project = trusting("");
    project.script("job", "", "echo ran").script("other", "", "echo ran");
    let issue = |skill, to| project.skillgate(&["grant", "issue", skill, "--key", "../key", "-o", to]);
    for skill in ["job", "other"] {
        issue(skill, ".github/grants/").exits(0);
        project.skillgate(&["run", skill, "--grant", ".github/grants"]).exits(0);
    }
    (0..2).for_each(|_| drop(issue("job", "plain").exits(0)));
    for file in ["../key", "skillgate.yml", "plain"] {
        let before = project.read(file);
        issue("other", file).exits(2).says("grant.would-replace");
        assert_eq!(project.read(file), before);
    }
    project.skillgate(&["grant", "revoke", "deadbeef"]).exits(2).says("32 hex digits");
}
