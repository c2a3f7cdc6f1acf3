//! `skillgate init`, and the workflow that it writes.

use serde_json::{Value, json};

use crate::action::{act, lint, vendor_action};
use crate::support::Project;

const ACTION: &str = "octo/skillgate@0123456789abcdef0123456789abcdef01234567";
const FILE: &str = ".github/workflows/skillgate.yml";

fn varied() -> Project {
    let project = Project::new();
    project.script("report", "schedule: 0 8 * * *", "true").script("stats", "schedule: 0 8 * * MON", "true");
    project.skill("digest", "requires: ACME_KEY?\nattest: true", "Go.").skill("triage", "requires: GH_TOKEN", "Go.");
    project.script("tidy", "mode: write\nschedule: 0 3 * * *", "true").config(
        r#"
notify: false
secrets:
  ACME_KEY: { hosts: [api.acme.test], inject: ["header:x-api-key"] }
skills:
  digest: { model: openai/gpt-5, env: [TOPIC], data-class: confidential, limits: { timeout: 90s } }
  tidy: { deliver: pull-request, enabled: false, on: [fork] }
  triage:
    model: anthropic/claude-sonnet-5
    on: [issues, issues.labeled, pull_request_target, push, repository_dispatch.deploy]
    permissions: { actions: read }
    effects: [{ request: "POST api.github.com/repos/octo/demo/issues", kind: update }]
"#,
    );
    project
}

fn workflow(project: &Project) -> Value {
    yaml_serde::from_str(&project.read(FILE)).unwrap()
}

#[test]
fn each_job_gets_only_its_skills_permissions_and_secrets() {
    let project = varied();
    project.skillgate(&["init", "--action", ACTION]).exits(0);
    let workflow = workflow(&project);
    let jobs = &workflow["jobs"];
    let groups: Value = yaml_serde::from_str(jobs["due"]["steps"][1]["with"]["jobs"].as_str().unwrap()).unwrap();
    assert_eq!(
        groups,
        json!({ "run-1": ["digest"], "run-2": ["report", "stats"], "run-3": ["tidy"], "run-4": ["triage"] })
    );
    let of_each =
        |part: &dyn Fn(&Value) -> Value| json!(["run-1", "run-2", "run-3", "run-4"].map(|id| part(&jobs[id])));
    assert_eq!(
        of_each(&|job| job["permissions"].clone()),
        json!([
            { "contents": "read", "id-token": "write", "attestations": "write" },
            { "contents": "write" },
            { "contents": "write", "pull-requests": "write" },
            { "contents": "read", "actions": "read", "issues": "write", "pull-requests": "read" },
        ])
    );
    let is_runners = |name: &str| name.starts_with("FLEET_") || name.starts_with("LANGFUSE_");
    let own = |job: &Value| {
        let names = job["steps"][1]["env"].as_object().unwrap().keys().filter(|name| !is_runners(name));
        json!(names.collect::<std::collections::BTreeSet<_>>())
    };
    assert_eq!(
        of_each(&own),
        json!([["ACME_KEY", "OPENAI_API_KEY", "TOPIC"], [], [], ["ANTHROPIC_API_KEY", "GH_TOKEN"]])
    );
    assert_eq!(jobs["run-1"]["steps"][1]["env"]["TOPIC"], "${{ vars.TOPIC }}");
    assert_eq!(jobs["run-2"]["steps"][1]["env"]["FLEET_TOKEN"], "${{ secrets.FLEET_TOKEN }}");
    assert_eq!(jobs["run-2"]["steps"][1]["env"]["LANGFUSE_SECRET_KEY"], "${{ secrets.LANGFUSE_SECRET_KEY }}");
    assert_eq!(of_each(&|job| job["steps"][2].is_object().into()), json!([false, true, true, true]), "uploads");
    assert_eq!(
        of_each(&|job| job["steps"][0]["with"]["persist-credentials"].clone()),
        json!([false, false, false, false])
    );
    assert_eq!((&workflow["permissions"], &jobs["due"]["permissions"]), (&json!({}), &json!({ "contents": "read" })));

    let mut on = workflow["on"].clone();
    on.as_object_mut().unwrap().remove("workflow_dispatch").unwrap();
    let expected = json!({
        "schedule": [{ "cron": "3 8,10,12 * * *" }],
        "issues": { "types": ["labeled", "opened"] },
        "pull_request_target": { "types": ["opened", "reopened", "synchronize"] },
        "push": null,
        "repository_dispatch": { "types": ["deploy"] },
    });
    assert_eq!(on, expected);
}

fn with_claude_code() -> Project {
    let project = Project::new();
    project.skill("ask", "engine: claude-code", "Go.").script("plain", "", "true");
    project.config("chains: { daily: { schedule: 0 8 * * *, steps: [{ skill: ask }] } }");
    project
}

#[test]
fn a_job_installs_claude_code_if_it_needs_it() {
    let project = with_claude_code();
    project.skillgate(&["init", "--action", ACTION]).exits(0);
    let jobs = &workflow(&project)["jobs"];
    let installs = |id: &str| jobs[id]["steps"][0]["run"].as_str().is_some_and(|run| run.contains("claude-code@"));
    assert_eq!(["due", "run-1", "run-2", "run-3"].map(installs), [false, true, false, true]);
}

#[test]
fn an_artifact_is_not_named_after_a_skill_whose_name_github_would_refuse() {
    for (skill, artifact) in [("digest", "${{ matrix.skill }}"), ("ops:digest", "run-1-${{ strategy.job-index }}")] {
        let project = Project::new();
        project.script(skill, "", "true").skillgate(&["init", "--action", "./"]).exits(0);
        let name = &workflow(&project)["jobs"]["run-1"]["steps"][2]["with"]["name"];
        assert_eq!(*name, format!("{artifact}-${{{{ github.run_attempt }}}}"));
    }
}

#[test]
fn this_repositorys_workflow_is_what_init_writes() {
    let (project, source) = (Project::new(), std::path::Path::new(env!("CARGO_MANIFEST_DIR")));
    let mut copy = project.program("cp");
    copy.current_dir(source).args(["-r", "skills", "skillgate.yml", "CLAUDE.md"]).arg(project.root());
    assert!(copy.status().unwrap().success());
    project.skillgate(&["init", "--action", "./"]).exits(0);
    assert!(project.read(FILE) == project.read(source.join(FILE)), "run `cargo run -- init`, and commit {FILE}");
}

#[test]
fn running_it_again_follows_the_skills_and_loses_no_edit() {
    let project = Project::new();
    project.script("first", "", "true").skillgate(&["init", "--action", ACTION]).exits(0);
    project.skillgate(&["check"]).exits(0);
    project.config("version: 1 # mine\n").write(FILE, project.read(FILE).replace('\n', "\r\n"));
    let report = project.skillgate(&["init", "--json"]).exits(0).json();
    assert_eq!([&report["config"], &report["workflow"], &report["action"]], ["unchanged", "unchanged", ACTION]);

    project.script("second", "", "true").skillgate(&["init"]).exits(0);
    assert_eq!(workflow(&project)["on"]["workflow_dispatch"]["inputs"]["skill"]["options"], json!(["first", "second"]));

    let edited = project.read(FILE).replace("ubuntu-latest", "self-hosted");
    project.write(FILE, &edited).skillgate(&["init"]).exits(3).says("--force");
    assert_eq!(project.read(FILE), edited);
    project.skillgate(&["init", "--force"]).exits(0);
    assert_eq!(workflow(&project)["jobs"]["due"]["runs-on"], "ubuntu-latest");
    assert_eq!(project.read("skillgate.yml"), "version: 1 # mine\n");
}

#[test]
fn without_an_action_it_pins_this_builds_or_says_what_to_pass() {
    let project = Project::new();
    let ended = project.skillgate(&["init"]).exits(0);
    assert!(project.read("skillgate.yml").contains("version: 1"));
    match option_env!("SKILLGATE_ACTION") {
        Some(action) => assert!(project.read(FILE).contains(action)),
        None => assert!(ended.stderr.contains("--action OWNER/REPO@COMMIT") && !project.path(FILE).exists()),
    }
}

#[test]
fn what_cannot_go_into_a_workflow_is_refused_with_its_remedy() {
    let project = Project::new();
    project.skillgate(&["init", "--action", "octo/skillgate@v1"]).exits(2).says("all 40 digits");
    project.script("good", "", "true").script("late", "schedule: 0 25 * * *", "true").script(
        "${{ secrets.A }}",
        "",
        "true",
    );
    project.skillgate(&["init", "--action", ACTION]).exits(1).says("schedule.invalid").says("as an expression");
    assert_eq!(workflow(&project)["on"]["workflow_dispatch"]["inputs"]["skill"]["options"], json!(["good"]));
    project.config("skills: { good: { on: [issue] } }").skillgate(&["init"]).exits(2).says("unknown event `issue`");
    project.config("skills: { good: { on: [issues.open] } }").skillgate(&["init"]).exits(2).says("issues.opened");
}

#[test]
#[ignore = "needs actionlint and zizmor"]
fn the_generated_workflow_passes_actionlint_and_zizmor() {
    for project in [varied(), with_claude_code(), Project::new()] {
        project.skillgate(&["init", "--action", ACTION]).exits(0);
        lint(&project, &project.root(), &[".github"]);
    }
}

#[test]
#[ignore = "needs act"]
fn under_act_the_generated_workflow_runs_an_owed_skill_once_and_a_dispatched_one() {
    let project = Project::new();
    let origin = project.beside("origin.git").display().to_string();
    project.git(&["init", "-q", "--bare", &origin]);
    project.git(&["remote", "add", "origin", &origin]);
    vendor_action(&project);
    project.config("catch-up: 366d").script("asked", "", "echo \"asked for $var\"");
    project
        .script("yearly", "schedule: 0 0 1 1 *", "echo \"once a\" year")
        .skillgate(&["init", "--action", "./action"])
        .exits(0);
    let with_binary = format!("uses: ./action\n        with:\n          binary: {:?}", env!("CARGO_BIN_EXE_skillgate"));
    let text = project.read(FILE).replace("uses: ./action\n        with:", &with_binary);
    // Both skills have a job, which ends in an upload. act would have to fetch that action.
    let jobs = text.split("\n\n").map(|part| part.split("      - if: always()").next().unwrap());
    project.write(FILE, jobs.collect::<Vec<_>>().join("\n\n")).commit();

    act(&project, &["schedule"]).exits(0).says("once a year").never_says("asked for");
    act(&project, &["schedule"]).exits(0).says("Due: nothing").never_says("once a year");
    act(&project, &["workflow_dispatch", "--input", "skill=asked", "--input", "var=rust"])
        .exits(0)
        .says("asked for rust");
}
