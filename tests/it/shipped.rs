//! The skills in `skills/`, under this repository's own `skillgate.yml`, with the commands in their own text.

use std::path::Path;

use serde_json::{Value, json};

use crate::skills::{own_block, shipped};
use crate::support::model::{Model, Turn, bash, say};
use crate::support::{Ended, Project, Received, Reply, Server, tool};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const LOG_HOST: &str = "productionresultssa7.blob.core.windows.net";

/// In a repository on GitHub, after `event`.
fn configured(name: &str, web: &Server, event: Option<(&str, Value)>) -> Project {
    let mut project = shipped(name);
    let config = std::fs::read_to_string(Path::new(ROOT).join("skillgate.yml")).unwrap();
    let hosts = web.hosts(&["api.github.com", "github.com", "api.osv.dev", "hooks.slack.com", LOG_HOST]);
    project.config(&format!("{config}hosts:\n{hosts}"));
    project.set("GITHUB_TOKEN", "made-up-token-93be1d").set("GITHUB_REPOSITORY", "octo/demo");
    if let Some((kind, payload)) = event {
        let file = project.beside("event.json");
        std::fs::write(&file, payload.to_string()).unwrap();
        project.set("GITHUB_EVENT_NAME", kind).set("GITHUB_EVENT_PATH", file.display());
    }
    project
}

fn posts(web: &Server) -> Vec<(String, Value)> {
    let posts = web.received().into_iter().filter(|request| request.method == "POST");
    posts.map(|request| (request.path().to_owned(), request.json())).collect()
}

pub fn github(request: &Received) -> Reply {
    let body = match request.path().trim_start_matches("/repos/octo/demo") {
        _ if request.method == "POST" => {
            return Reply::json(201, &json!({ "html_url": "https://github.com/octo/demo/pull/8" }));
        }
        "" => json!({ "id": 1, "full_name": "octo/demo", "default_branch": "main" }),
        "/issues/7" | "/issues/3" => {
            json!({ "number": 7, "title": "Crash on start", "state": "open", "labels": [], "body": null })
        }
        "/labels" => json!([{ "name": "bug", "description": "Something is wrong" }]),
        "/issues" => {
            json!([{ "number": 3, "state": "open", "title": "It crashes" }, { "number": 4, "title": "A fix", "pull_request": {} }])
        }
        "/pulls/8" => {
            json!({ "number": 8, "title": "Add a mean", "state": "open", "draft": false, "head": { "sha": "c0ffee" } })
        }
        "/pulls/8/reviews" => json!([]),
        "/pulls/8/files" => {
            json!([{ "status": "added", "filename": "mean.py", "patch": "@@ -0,0 +1 @@\n+mean = sum(xs) / len(xs)" }])
        }
        "/actions/runs" | "/actions/workflows/2/runs" => {
            json!({ "workflow_runs": [{ "id": 55, "conclusion": "failure", "head_branch": "main", "head_sha": "c0ffee00" }] })
        }
        "/actions/runs/55" => json!({ "name": "CI", "workflow_id": 2, "conclusion": "failure" }),
        "/actions/runs/55/jobs" => json!({ "jobs": [
            { "id": 1, "name": "lint", "conclusion": "success" },
            { "id": 9, "name": "test", "conclusion": "failure", "steps": [{ "name": "pytest", "conclusion": "failure" }] },
        ] }),
        "/actions/jobs/9/logs" => {
            return Reply::new(302, "").header("location", format!("https://{LOG_HOST}/log?sig=1"));
        }
        "/log" => {
            return Reply::ok(
                "2030-01-01T00:00:00.1Z \x1b[31mZeroDivisionError\x1b[0m\n2030-01-01T00:00:00.2Z ##[error]exit 1\nclean-up\n",
            );
        }
        _ => return Reply::new(404, ""),
    };
    Reply::json(200, &body)
}

fn triage(project: &Project) -> Vec<Turn> {
    let block = |words| own_block(project, "issue-triage", words);
    let choose = bash("echo bug > /tmp/labels; echo 'Automated triage: this looks like #3.' > /tmp/comment.md");
    vec![
        block("latest issues"),
        choose,
        block("/labels\""),
        block("/comments"),
        say("Labelled `bug`: a likely duplicate of #3."),
    ]
}

#[test]
fn issue_triage_labels_and_answers_the_issue_that_started_it_and_no_other() {
    let web = Server::start(github);
    let mut project = configured("issue-triage", &web, Some(("issues", json!({ "issue": { "number": 7 } }))));
    let turns = triage(&project);
    let model = Model::script(&mut project, turns.clone());
    project.run("issue-triage").exits(0).never_says("refused");
    let read = &model.results()[0];
    assert!(
        read.contains("bug: Something is wrong") && read.contains("#3 open It crashes") && !read.contains("A fix"),
        "{read}"
    );
    let sent = [
        ("/repos/octo/demo/issues/7/labels".to_owned(), json!({ "labels": ["bug"] })),
        ("/repos/octo/demo/issues/7/comments".to_owned(), json!({ "body": "Automated triage: this looks like #3.\n" })),
    ];
    assert_eq!(posts(&web), sent);

    let _model = Model::script(&mut project, turns);
    project.skillgate(&["run", "issue-triage", "--var", "3"]).exits(0);
    assert_eq!((project.refusals(), posts(&web)), (vec!["github.not-the-trigger".to_owned(); 2], sent.to_vec()));
}

#[test]
fn pull_request_review_posts_one_review_that_approves_nothing() {
    let web = Server::start(github);
    let event = json!({ "pull_request": { "number": 8 } });
    let mut project = configured("pull-request-review", &web, Some(("pull_request_review", event)));
    let comments = json!([{ "path": "mean.py", "line": 1, "body": "An empty list divides by zero." }]);
    let review = json!({ "body": "Automated review. One fault.", "comments": comments, "event": "APPROVE" });
    let block = |words| own_block(&project, "pull-request-review", words);
    let turns = [
        block("== patch"),
        bash(&format!("echo '{review}' > /tmp/review.json")),
        block("COMMENT"),
        say("One fault, in mean.py."),
    ];
    let model = Model::script(&mut project, turns);
    project.run("pull-request-review").exits(0).never_says("refused");
    assert!(model.results()[0].contains("=== added mean.py\n@@ -0,0 +1 @@"), "{:?}", model.results());
    let sent = json!({ "body": review["body"], "comments": comments, "commit_id": "c0ffee", "event": "COMMENT" });
    assert_eq!(posts(&web), [("/repos/octo/demo/pulls/8/reviews".to_owned(), sent)]);
}

#[test]
fn explain_failed_ci_follows_a_log_to_its_store_without_the_token() {
    let web = Server::start(github);
    let mut project = configured("explain-failed-ci", &web, None);
    let turns = [own_block(&project, "explain-failed-ci", "failed jobs"), say("A test divides by zero.")];
    let model = Model::script(&mut project, turns);
    project.run("explain-failed-ci").exits(0).never_says("refused");
    let read = &model.results()[0];
    assert!(
        read.contains("test, at: pytest") && read.contains("\nZeroDivisionError\n") && !read.contains("clean-up"),
        "{read}"
    );
    let log = web.received().pop().unwrap();
    assert_eq!((log.path(), log.header("authorization")), ("/log", None));
}

pub fn osv(request: &Received) -> Reply {
    if request.method == "GET" {
        let ranges = json!([{ "events": [{ "introduced": "0" }, { "fixed": "2.0.1" }] }]);
        return Reply::json(
            200,
            &json!({ "id": "GHSA-1", "affected": [{ "package": { "name": "@a/pad" }, "ranges": ranges }] }),
        );
    }
    let hit = |query: &Value| {
        if query["package"]["name"] == "@a/pad" { json!({ "vulns": [{ "id": "GHSA-1" }] }) } else { json!({}) }
    };
    Reply::json(
        200,
        &json!({ "results": request.json()["queries"].as_array().unwrap().iter().map(hit).collect::<Vec<_>>() }),
    )
}

#[test]
fn dependency_report_asks_about_each_locked_package_and_reads_its_advisories() {
    let web = Server::start(osv);
    let mut project = configured("dependency-report", &web, None);
    project
        .write("Cargo.lock", "version = 4\n\n[[package]]\nname = \"time\"\nversion = \"0.1.45\"\n")
        .write("go.sum", "");
    project.write("api/requirements.txt", "# pinned\r\nFlask[async]==2.0.0 ; python_version > '3'\r\nloose>=1\r\n");
    project.write(
        "package-lock.json",
        json!({ "packages": { "": {}, "node_modules/@a/pad": { "version": "2.0.0" } } }).to_string(),
    );
    let block = |words| own_block(&project, "dependency-report", words);
    let turns = [block("Cargo.lock"), block("querybatch"), say("Upgrade @a/pad to 2.0.1.")];
    let model = Model::script(&mut project, turns);
    project.run("dependency-report").exits(0).never_says("refused");
    let query = |system, name, version| json!({ "package": { "ecosystem": system, "name": name }, "version": version });
    let queries =
        [query("PyPI", "Flask", "2.0.0"), query("crates.io", "time", "0.1.45"), query("npm", "@a/pad", "2.0.0")];
    let asked = posts(&web)[0].1["queries"].as_array().unwrap().clone();
    assert!(asked.len() == 3 && queries.iter().all(|query| asked.contains(query)), "{asked:?}");
    let results = model.results();
    assert!(
        results[0].contains("Not checked:\n./go.sum") && results[1].contains(r#""fixed":["2.0.1"]"#),
        "{results:?}"
    );
}

#[test]
fn uptime_check_notifies_and_fails_only_when_a_url_is_down() {
    let web = Server::start(|request| Reply::new(if request.path() == "/broken" { 503 } else { 200 }, "ok"));
    let mut project = configured("uptime-check", &web, None);
    project.set("SLACK_WEBHOOK_URL", "https://hooks.slack.com/services/T0/B0/made-up-hook-4471");
    project.run("uptime-check").exits(0).says("| `https://github.com` | up | 200 |");
    assert_eq!(posts(&web), []);
    let ended = project.skillgate(&["run", "uptime-check", "--var", "https://github.com/ https://github.com/broken"]);
    ended.exits(1).says("| `https://github.com/broken` | down | 503 |");
    let [(_, message)] = &posts(&web)[..] else { panic!("{:?}", posts(&web)) };
    assert!(message.to_string().contains("1 of 2 URLs are down"), "{message}");
}

#[test]
#[ignore = "needs the specification's validator"]
fn the_shipped_skills_and_new_ones_are_valid_by_the_specification() {
    let project = Project::new();
    for engine in ["script", "agent"] {
        project.skillgate(&["new", engine, "--engine", engine]).exits(0);
    }
    let validate = |folder: &Path| {
        Ended::from(project.program(tool("agentskills/bin/agentskills")).arg("validate").arg(folder).output().unwrap())
    };
    for folder in [Path::new(ROOT).join("skills"), project.path("skills")] {
        folder.read_dir().unwrap().for_each(|skill| drop(validate(&skill.unwrap().path()).exits(0)));
    }
    project.skill("top-level", "mode: write", "Go.");
    validate(&project.path("skills/top-level")).exits(1);
}
