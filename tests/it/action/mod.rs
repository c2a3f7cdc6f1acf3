//! The action's step, first as a runner would call it, and then under act.

mod download;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{self, Ended, Project, Reply, Server};

const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
const BINARY: &str = env!("CARGO_BIN_EXE_skillgate");
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Someone else's program, with no network but its own loopback.
pub fn offline(project: &Project, tool: &str) -> Command {
    let mut command = project.program("bwrap");
    command.args(["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]);
    // A build gets the downloaded crates where they always are, and nothing else of Cargo's home.
    let (home, registry) = (cargo_home(), cargo_home().join("registry"));
    if registry.exists() {
        command.arg("--tmpfs").arg(&home).arg("--bind").args([&registry, &registry]);
    }
    command.arg(support::tool(&format!("{tool}/bin/{tool}")));
    command
}

fn cargo_home() -> PathBuf {
    std::env::var_os("CARGO_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), Into::into)
}

/// A checkout in a job, whose `origin` is a bare repository beside it.
fn job(event: &str, payload: &Value) -> Project {
    let mut project = Project::new();
    let origin = project.beside("origin.git").display().to_string();
    project.git(&["init", "-q", "--bare", &origin]);
    project.git(&["remote", "add", "origin", &origin]);
    for (name, file) in
        [("GITHUB_OUTPUT", "outputs"), ("GITHUB_STEP_SUMMARY", "summary"), ("GITHUB_EVENT_PATH", "event")]
    {
        project.set(name, project.beside(file).display());
    }
    project.write(project.beside("event"), payload.to_string());
    project.set("RUNNER_TEMP", project.beside("tmp").display()).set("GITHUB_ACTIONS", "true");
    project.set("GITHUB_REPOSITORY", "octo/demo").set("GITHUB_RUN_ID", "7").set("GITHUB_EVENT_NAME", event);
    project.set("SKILLGATE_INPUT_BINARY", BINARY);
    project
}

fn step(project: &Project, inputs: &[(&str, &str)]) -> Ended {
    project.write(project.beside("outputs"), "").write(project.beside("summary"), "");
    let mut step = project.program(Path::new(SOURCE).join("scripts/action"));
    step.envs(inputs.iter().map(|(name, value)| (format!("SKILLGATE_INPUT_{name}"), value)));
    step.output().unwrap().into()
}

fn outputs(project: &Project) -> BTreeMap<String, String> {
    let text = project.read(project.beside("outputs"));
    text.lines().map(|line| line.split_once('=').unwrap()).map(|(name, value)| (name.into(), value.into())).collect()
}

/// The lines that a runner would obey.
fn commands(ended: &Ended) -> Vec<&str> {
    let lines = [&ended.stdout, &ended.stderr].into_iter().flat_map(|text| text.split(['\n', '\r']));
    lines.filter(|line| line.trim_start().starts_with("::") || line.contains("##[")).collect()
}

#[test]
fn a_step_gives_outputs_and_a_summary() {
    let project = job("push", &json!({}));
    project.script("note", "mode: write", "echo \"got $var\"; echo text > note.md").commit();
    step(&project, &[("SKILL", "note"), ("VAR", "$(touch pwned); `id`"), ("DRY_RUN", "true")]).exits(0);
    let outputs = outputs(&project);
    assert_eq!(outputs.keys().collect::<Vec<_>>(), ["output-file", "run-dir", "shown-dir", "status"]);
    assert_eq!((&*outputs["status"], Path::new(&outputs["run-dir"])), ("ok", &*project.run_dirs()[0]));
    assert_eq!(project.read(&outputs["output-file"]), "got $(touch pwned); `id`\n");
    assert_eq!(project.record()["interface"], "action");
    assert!(!project.path("note.md").exists() && !project.path("pwned").exists());
    let summary = project.read(project.beside("summary"));
    for part in ["## skillgate: ok (dry run)", "no model was called", "<pre>\ngot $(touch", "added note.md"] {
        assert!(summary.contains(part), "{summary}");
    }
}

#[test]
fn effects_and_refusals_are_in_the_summary() {
    let (project, server) = (job("push", &json!({})), Server::start(|_| Reply::ok("")));
    let effects = "skills: { ping: { effects: [{ request: POST api.acme.test/ping, kind: update }] } }";
    project.config(&format!("{effects}\nhosts:\n{}", server.hosts(&["api.acme.test"])));
    project.script("ping", "", "curl -sd x https://api.acme.test/ping; curl -sd x https://api.acme.test/other || true");
    step(project.commit(), &[("SKILL", "ping")]).exits(0).says("::warning title=");
    let summary = project.read(project.beside("summary"));
    assert!(summary.contains("update POST api.acme.test/ping: sent") && summary.contains("Refusals (1)"), "{summary}");
}

#[test]
fn nothing_that_a_skill_prints_becomes_a_command_an_output_or_markup() {
    let project = job("push", &json!({}));
    let text =
        "::set-output name=status::x\n  ::add-mask::ok\r::error::x\na ##[error]x\n</pre>\n\n```\n<img src=x>\n# Title";
    project.write("text", text).script("loud", "", "cat text >&2; cat text; exit 4").commit();
    let ended = step(&project, &[("SKILL", "loud")]).exits(1);
    let commands = commands(&ended);
    assert!(commands.iter().all(|line| line.contains(" title=")), "{ended}");
    assert_eq!(commands.iter().filter(|line| line.starts_with("::error title=script.")).count(), 1, "{ended}");
    assert_eq!(outputs(&project)["status"], "failed");
    assert_eq!(project.run_file("output.md"), text);

    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, pulldown_cmark::Parser::new(&project.read(project.beside("summary"))));
    let mut tags = html.split('<').skip(1).map(|tag| tag.trim_start_matches('/').split('>').next().unwrap());
    assert!(html.contains("&lt;img src=x&gt;") && tags.all(|tag| ["h2", "h3", "pre"].contains(&tag)), "{html}");
}

#[test]
fn a_confidential_run_shows_nothing_of_its_data_in_the_log_or_the_summary() {
    let project = job("push", &json!({}));
    let script =
        "n=$(cat name); echo $n; echo $n >&2; echo x > $n.md; curl -so /dev/null https://$n.test/ || true; exit $var";
    project.write("name", "payee4711").script("pay", "mode: write", script);
    project.script("keyless", "requires: EXA_API_KEY", "true");
    for class in ["private", "confidential"] {
        project.config(&format!(
            "skills: {{ pay: {{ data-class: {class} }}, keyless: {{ data-class: {class} }} }}\n\
             chains: {{ all: {{ steps: [{{ skill: pay }}] }} }}"
        ));
        project.commit();
        for (skill, code) in [("pay", 1), ("skills/pay", 0), ("all", 1)] {
            let ended = step(&project, &[("SKILL", skill), ("VAR", &code.to_string())]).exits(code);
            let summary = project.read(project.beside("summary"));
            for shown in [&ended.stdout, &ended.stderr, &summary] {
                assert_eq!(shown.contains("payee4711"), class == "private", "{skill}: {shown}");
            }
            assert!(summary.contains("Refusals (1)"), "{summary}");
            assert_eq!(project.read(&outputs(&project)["output-file"]), "payee4711\n");
            let _ = std::fs::remove_file(project.path("payee4711.md"));
        }
        step(&project, &[("SKILL", "keyless")]).exits(3).says("EXA_API_KEY is required");
    }
    assert!(!crate::schedule::on_origin(&project, &["log", "-p", "skillgate-state"]).contains("payee4711"));
}

#[test]
fn a_public_log_shows_what_a_secret_could_fetch_only_if_its_class_is_public() {
    for (is_private, config, keys, is_shown) in [
        (false, "", "requires: EXA_API_KEY", false),
        (false, "data-class: public\n", "requires: EXA_API_KEY", true),
        (false, "", "requires: XAI_API_KEY?", true),
        (true, "", "requires: EXA_API_KEY", true),
        (false, "hosts: { wiki.test: { allow-private-address: true } }\n", "egress: wiki.test", false),
        (false, "", "egress: wiki.test", true),
    ] {
        let mut project = job("push", &json!({ "repository": { "private": is_private } }));
        project.set("EXA_API_KEY", "made-up-key-5c1e7a90").script("mail", keys, "echo letter$((4700 + 11))");
        project.config(&format!("{config}chains: {{ all: {{ steps: [{{ skill: mail }}] }} }}")).commit();
        for skill in ["mail", "all"] {
            let ended = step(&project, &[("SKILL", skill)]).exits(0);
            for shown in [ended.stdout + &ended.stderr, project.read(project.beside("summary"))] {
                assert_eq!(shown.contains("letter4711"), is_shown, "{config}{keys}: {shown}");
                assert_eq!(shown.contains("action.withheld"), !is_shown, "{config}{keys}: {shown}");
            }
            let outputs = outputs(&project);
            assert_eq!(outputs.get("shown-dir"), is_shown.then(|| &outputs["run-dir"]));
            assert_eq!(project.read(&outputs["output-file"]), "letter4711\n");
        }
    }
}

#[test]
fn a_long_output_leaves_the_summary_under_githubs_limit() {
    let project = job("push", &json!({}));
    project.script("long", "", "head -c 400000 /dev/zero | tr '\\0' '&'").commit();
    step(&project, &[("SKILL", "long")]).exits(0);
    let summary = project.read(project.beside("summary"));
    assert!(summary.len() < 1 << 20 && summary.contains("cut short"));
}

#[test]
fn a_step_that_cannot_start_still_has_a_status_and_an_annotation() {
    let project = job("push", &json!({}));
    project.script("hello", "", "echo hello").commit();
    step(&project, &[]).exits(2).says("::error title=action.input::the input `skill` is missing");
    step(&project, &[("SKILL", "hello"), ("DRY_RUN", "ture")]).exits(2).says("`dry-run` is wrong");
    assert_eq!(commands(&step(&project, &[("SKILL", "x\n::add-mask::y")]).exits(2)).len(), 1);
    project.config("version: 1\nmodle: a/b\n");
    step(&project, &[("SKILL", "hello")]).exits(2).says("::error title=config.invalid,file=skillgate.yml,line=2::");
    assert_eq!(outputs(&project)["status"], "invalid");
    step(&project, &[("SKILL", "hello"), ("BINARY", "missing")]).exits(3).says("not an executable file");
    assert_eq!(outputs(&project)["status"], "blocked");
}

#[test]
fn due_fills_each_jobs_matrix_and_a_slot_that_is_taken_fails_no_job() {
    let project = job("schedule", &json!({}));
    project.config("catch-up: 366d").script("idle", "", "echo idle");
    project.script("yearly", "schedule: 0 0 1 1 *", "echo ran").script("new", "schedule: 0 0 1 1 *", "true").commit();
    let due = [("COMMAND", "due"), ("JOBS", "run-1: [idle]\nrun-2: [yearly]")];
    step(&project, &due).exits(0).says("::warning title=action.no-job-for-skill::`new` should run");
    let jobs: Value = serde_json::from_str(&outputs(&project)["jobs"]).unwrap();
    let slot = jobs["run-2"]["include"][0]["slot"].as_str().unwrap();
    assert_eq!(
        jobs,
        json!({ "run-1": { "include": [] }, "run-2": { "include": [{ "skill": "yearly", "slot": slot }] } })
    );

    step(&project, &[("SKILL", "yearly"), ("SLOT", slot)]).exits(0).says("ran\n");
    let mut project = project;
    project.set("GITHUB_RUN_ID", "8");
    step(&project, &[("SKILL", "yearly"), ("SLOT", slot)]).exits(0).never_says("ran\n").never_says("::error");
    assert_eq!(outputs(&project)["status"], "skipped");
    step(&project, &due).exits(0).says("Due: new\n");
}

#[test]
fn due_picks_the_skills_that_ask_for_the_event_or_the_one_that_was_dispatched() {
    let project = job("issues", &json!({ "action": "labeled" }));
    project.config(
        "skills:\n  a: { on: [issues] }\n  b: { on: [push, issues.labeled] }\n  c: { on: issues.labeled, enabled: false }",
    );
    step(&project, &[("COMMAND", "due")]).exits(0);
    assert_eq!(outputs(&project)["matrix"], r#"{"include":[{"skill":"b","slot":null}]}"#);
    step(&project, &[("COMMAND", "due"), ("SKILL", "c")]).exits(0).says("Due: c\n");
}

/// The base has a skill that reads `data`. The head, which is checked out, changes the skill, the config and the data.
fn pull_request(event: &str, head: Value) -> Project {
    let mut project = job(event, &json!({}));
    project.write("data", "base data").script(
        "review",
        "",
        "echo \"base skill, $(cat data), $(cat \"$SKILL_DIR/note\")\"",
    );
    project.write("skills/review/note", "base note").commit();
    let base = project.git(&["rev-parse", "HEAD"]).trim().to_owned();
    project.git(&["push", "-q", "origin", "main"]);
    project.write("data", "head data").write("skills/review/note", "head note").script("review", "", "echo head skill");
    project.config("skills: { review: { mode: write } }").commit();
    let payload = json!({
        "pull_request": { "head": { "repo": head }, "base": { "sha": base } },
        "workflow_run": { "head_repository": head },
        "issue": { "pull_request": {} },
    });
    project.write(project.beside("event"), payload.to_string());
    let merge = project.git(&["rev-parse", "HEAD"]);
    project.set("GITHUB_SHA", if event == "pull_request" { merge.trim() } else { &base });
    project
}

#[test]
fn on_a_forks_pull_request_policy_and_skills_come_from_the_base() {
    let fork = json!({ "full_name": "stranger/demo" });
    let events =
        ["pull_request", "pull_request_target", "workflow_run", "issue_comment"].map(|event| (event, fork.clone()));
    for (event, head) in events.into_iter().chain([("pull_request", Value::Null)]) {
        let project = pull_request(event, head);
        step(&project, &[("SKILL", "review")]).exits(0).says("base skill, head data, base note");
        project.run("review").exits(0).prints("base skill, head data, base note\n");
        assert_eq!(project.record()["permit"]["mode"], "read-only");
        project.run(&project.path("skills/review").display().to_string()).exits(3).says("fork.foreign-skill");
        assert_eq!(project.git(&["status", "--porcelain"]), "");
    }
    pull_request("pull_request", json!({ "full_name": "Octo/demo" })).run("review").exits(0).prints("head skill\n");
}

#[test]
fn a_base_that_the_checkout_lacks_is_fetched_or_the_run_is_blocked() {
    let project = pull_request("pull_request", json!({ "full_name": "stranger/demo" }));
    std::fs::remove_dir_all(project.path(".git")).unwrap();
    project.git(&["init", "-q", "-b", "main"]);
    project.commit().run("review").exits(3).says("fork.no-base").never_says("head skill");
    project.git(&["remote", "add", "origin", &project.beside("origin.git").display().to_string()]);
    project.run("review").exits(0).says("base skill, head data");
    project.write(project.beside("event"), "{}").run("review").exits(3).says("names no base commit");
}

/// Copies the action's files into the repository, at `./action`.
pub fn vendor_action(project: &Project) {
    std::fs::create_dir(project.path("action")).unwrap();
    let files = Path::new(SOURCE).read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let files = files.filter(|name| name != "target" && name != ".git");
    let mut copy = project.program("cp");
    assert!(copy.current_dir(SOURCE).arg("-a").args(files).arg(project.path("action")).status().unwrap().success());
}

pub fn act(project: &Project, arguments: &[&str]) -> Ended {
    let mut act = offline(project, "act");
    act.args(["-P", "ubuntu-latest=-self-hosted", "--action-offline-mode", "--no-cache-server"]);
    act.args(["--container-daemon-socket", "-", "-s", "GITHUB_TOKEN=made-up-job-token"]).args(arguments);
    act.output().unwrap().into()
}

fn under_act(project: &Project, inputs: &str) {
    vendor_action(project);
    let workflow = format!(
        r#"on: push
jobs:
  run:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - id: skill
        uses: ./action
        with: {{ skill: hello, var: "a'b\"$(id)", {inputs} }}
      - run: echo "ended $STATUS with $(head -1 "$FILE")"
        env:
          STATUS: ${{{{ steps.skill.outputs.status }}}}
          FILE: ${{{{ steps.skill.outputs.output-file }}}}
"#
    );
    project.script("hello", "", "echo \"hello $var\"; echo '::set-output name=status::forged'");
    project.write(".github/workflows/test.yml", workflow).commit();
    act(project, &["push"]).exits(0).says("ended ok with hello a'b\"$(id)");
}

#[test]
#[ignore = "needs act"]
fn act_runs_the_action_with_a_binary() {
    under_act(&Project::new(), &format!("binary: {BINARY:?}"));
}

/// A release build. `SKILLGATE_TEST_BUILD_DIR` names a Cargo build folder to reuse; the default is kept with the tools.
#[test]
#[ignore = "needs act, and many minutes"]
fn act_builds_the_action_from_source() {
    let mut project = Project::new();
    let kept = || support::tool("act").join("build").display().to_string();
    project.set("CARGO_BUILD_BUILD_DIR", std::env::var("SKILLGATE_TEST_BUILD_DIR").unwrap_or_else(|_| kept()));
    let toolchain = Path::new(env!("CARGO")).parent().unwrap();
    project
        .set("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", toolchain.display()))
        .set("CARGO_NET_OFFLINE", "true");
    project.set("CARGO_HOME", cargo_home().display());
    under_act(&project, "version: ''");
}

#[test]
#[ignore = "needs actionlint and zizmor"]
fn our_own_workflows_pass_actionlint_and_zizmor() {
    lint(&Project::new(), Path::new(SOURCE), &[".github", "action.yml"]);
}

pub fn lint(project: &Project, folder: &Path, paths: &[&str]) {
    let workflows = folder.join(".github/workflows").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut actionlint = offline(project, "actionlint");
    actionlint.current_dir(folder).arg("-shellcheck").arg(support::tool("linters/bin/shellcheck")).args(workflows);
    Ended::from(actionlint.output().unwrap()).exits(0);
    let zizmor =
        offline(project, "zizmor").current_dir(folder).args(["--offline", "--strict-collection"]).args(paths).output();
    Ended::from(zizmor.unwrap()).exits(0).says("No findings to report");
}
