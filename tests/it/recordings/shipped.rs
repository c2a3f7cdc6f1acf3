//! The recordings of the skills in skills/. To give a new agent skill one, add a row to `SHIPPED`, and run
//! `SKILLGATE_RECORD=NAME cargo test --test it recordings::shipped`, which writes skills/NAME/recordings/example.json.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::shipped::{LOG_HOST, github, osv};
use crate::support::model::{Model, Turn, bash, say};
use crate::support::{Project, Received, Reply, Server};

const FILE: &str = "recordings/example.json";

struct Shipped {
    skill: &'static str,
    /// Its `--var`.
    var: &'static str,
    /// The name and the JSON of the event that starts it.
    event: Option<(&'static str, &'static str)>,
    /// The secrets that are set. Each gets a made-up value.
    secrets: &'static [&'static str],
    /// The hosts that `serve` stands in for.
    hosts: &'static [&'static str],
    serve: fn(&Received) -> Reply,
    /// The model's replies. It is given the text of SKILL.md.
    turns: fn(&str) -> Vec<Turn>,
}

const SHIPPED: &[Shipped] = &[
    Shipped {
        skill: "release-digest",
        var: "example/widgets example/gadgets",
        event: None,
        secrets: &["GITHUB_TOKEN"],
        hosts: &["api.github.com"],
        serve: |request| {
            let release = |tag: &str, age: i64, notes: &str| {
                json!({
                    "tag_name": tag, "draft": false, "prerelease": false, "published_at": days_ago(age), "body": notes,
                    "html_url": format!("https://github.com/example/widgets/releases/tag/{tag}"),
                })
            };
            let notes = "Security: a crafted archive could write outside its folder. `Widget::open` is removed; use \
            `Widget::load`. Loading is twice as fast.";
            match request.path() {
                "/repos/example/widgets/releases" => {
                    Reply::json(200, &json!([release("v2.0.0", 2, notes), release("v1.9.0", 40, "Adds themes.")]))
                }
                _ => Reply::json(200, &json!([])),
            }
        },
        turns: |skill| {
            let link = "[v2.0.0](https://github.com/example/widgets/releases/tag/v2.0.0)";
            let digest = format!(
                "## Act on these\n\n- example/widgets {link} stops a crafted archive from writing outside its folder: \
             upgrade.\n- It removes `Widget::open`: call `Widget::load`.\n\n## Worth knowing\n\n- example/widgets \
             {link} loads twice as fast.\n\nNo release: example/gadgets."
            );
            vec![bash(&block(skill, 0)), say(&digest)]
        },
    },
    Shipped {
        skill: "issue-triage",
        var: "",
        event: Some(("issues", r#"{"issue": {"number": 7}}"#)),
        secrets: &["GITHUB_TOKEN"],
        hosts: &["api.github.com"],
        serve: github,
        turns: |skill| {
            let choose = "echo bug > /tmp/labels; echo 'Automated triage: this looks like #3.' > /tmp/comment.md";
            let report = "Labelled #7 `bug`, since it reports a crash. Commented that it looks like #3.";
            vec![bash(&block(skill, 0)), bash(choose), bash(&block(skill, 1)), bash(&block(skill, 2)), say(report)]
        },
    },
    Shipped {
        skill: "pull-request-review",
        var: "",
        event: Some(("pull_request_review", r#"{"pull_request": {"number": 8}}"#)),
        secrets: &["GITHUB_TOKEN"],
        hosts: &["api.github.com"],
        serve: github,
        turns: |skill| {
            let fault = json!({ "path": "mean.py", "line": 1, "body": "An empty list divides by zero." });
            let review = json!({ "body": "Automated review. One fault.", "comments": [fault] });
            let report =
                "One fault: `mean.py:1` divides by zero for an empty list. https://github.com/octo/demo/pull/8";
            let write = format!("echo '{review}' > /tmp/review.json");
            vec![bash(&block(skill, 0)), bash(&write), bash(&block(skill, 1)), say(report)]
        },
    },
    Shipped {
        skill: "explain-failed-ci",
        var: "",
        event: None,
        secrets: &["GITHUB_TOKEN"],
        hosts: &["api.github.com", LOG_HOST],
        serve: github,
        turns: |skill| {
            let report = "The job `test` fails at `pytest` with `ZeroDivisionError`. The log does not show where.";
            vec![bash(&block(skill, 0)), say(report)]
        },
    },
    Shipped {
        skill: "dependency-report",
        var: "",
        event: None,
        secrets: &[],
        hosts: &["api.osv.dev"],
        serve: osv,
        turns: |skill| {
            // A replay sees the files of whatever repository it runs in, so the list is made here.
            let list = r"printf 'npm\t@a/pad\t2.0.0\ncrates.io\ttime\t0.3.41\n' > /tmp/packages";
            let report = "## Upgrade now\n\n- `@a/pad` 2.0.0, fixed in 2.0.1: `npm install @a/pad@2.0.1`.\n\n2 packages checked.";
            vec![bash(list), bash(&block(skill, 1)), say(report)]
        },
    },
];

fn days_ago(days: i64) -> String {
    (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days)).strftime("%FT09:00:00Z").to_string()
}

/// One of the skill's own `bash` blocks, so that the recording tests it.
fn block(skill: &str, index: usize) -> String {
    let code = skill.split("```bash\n").nth(index + 1).unwrap().split("```").next().unwrap().trim_end();
    let indent = &code[..code.len() - code.trim_start().len()];
    code.lines().map(|line| line.strip_prefix(indent).unwrap_or(line)).collect::<Vec<_>>().join("\n")
}

fn skills() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("skills")
}

/// A repository with the shipped skills, and their config if there is one.
fn copy() -> Project {
    let project = Project::new();
    let config = Some(skills().with_file_name("skillgate.yml")).filter(|config| config.exists());
    assert!(project.program("cp").arg("-r").arg(skills()).args(config).arg(".").status().unwrap().success());
    project
}

#[test]
fn each_row_makes_a_recording_that_replays() {
    for Shipped { skill, var, event, secrets, hosts, serve, turns } in SHIPPED {
        let (mut project, server) = (copy(), Server::start(*serve));
        let config = std::fs::read_to_string(project.path("skillgate.yml")).unwrap_or_default();
        project.config(&format!("{config}\nhosts:\n{}", server.hosts(hosts)));
        project.set("GITHUB_REPOSITORY", "octo/demo");
        if let Some((name, payload)) = event {
            let file = project.beside("event.json");
            std::fs::write(&file, payload).unwrap();
            project.set("GITHUB_EVENT_NAME", name).set("GITHUB_EVENT_PATH", file.display());
        }
        for name in *secrets {
            project.set(name, format!("made-up-{}-4c1d7e", name.len()));
        }
        let turns = turns(&project.read(format!("skills/{skill}/SKILL.md")));
        let _model = Model::script(&mut project, turns);
        let file = format!("skills/{skill}/{FILE}");
        project.skillgate(&["run", skill, "--var", var, "--recording", &file, "--scripted-model"]).exits(0);
        assert_eq!(project.refusals(), [""; 0], "{skill}");
        project.skillgate(&["replay", &file]).exits(0);
        if std::env::var("SKILLGATE_RECORD").is_ok_and(|wanted| wanted == *skill) {
            let kept = skills().join(skill).join(FILE);
            std::fs::create_dir_all(kept.parent().unwrap()).unwrap();
            std::fs::write(kept, project.read(&file)).unwrap();
        }
    }
}

#[test]
fn every_shipped_agent_skill_has_a_scripted_recording_that_replays_with_no_key() {
    let project = copy();
    let report = project.skillgate(&["replay", "--json"]).exits(0).json();
    let names = skills().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let text = |name: &String| std::fs::read_to_string(skills().join(name).join("SKILL.md"));
    for name in names.filter(|name| text(name).is_ok_and(|text| !text.contains("engine: script"))) {
        let is_its = |one: &&Value| one["skill"] == name.as_str() && one["scripted"] == true;
        assert!(report["recordings"].as_array().unwrap().iter().any(|one| is_its(&one)), "{name} has no recording");
    }
}
