//! Real skills, unmodified: the ones that ship here, and Aeon's.

use std::path::Path;

use serde_json::json;

use crate::support::model::{Model, Turn, bash, call, say};
use crate::support::{Project, Reply, Server};

pub fn shipped(name: &str) -> Project {
    let project = Project::new();
    for path in ["CLAUDE.md".to_owned(), format!("skills/{name}/SKILL.md")] {
        project.write(&path, std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(&path)).unwrap());
    }
    project
}

/// A call of the first `bash` block in the skill's own text that holds `words`.
pub fn own_block(project: &Project, skill: &str, words: &str) -> Turn {
    let text = project.read(format!("skills/{skill}/SKILL.md"));
    let mut blocks = text.split("```bash\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    bash(blocks.find(|block| block.contains(words)).unwrap())
}

#[test]
fn the_shipped_skills_have_no_findings() {
    let report =
        Project::without_git().skillgate(&["-C", env!("CARGO_MANIFEST_DIR"), "check", "--json"]).exits(0).json();
    let skills = report["skills"].as_array().unwrap();
    assert!(skills.len() >= 2);
    skills.iter().for_each(|skill| assert_eq!(skill["findings"], json!([]), "{}", skill["name"]));
}

#[test]
fn the_shipped_skills_and_their_recordings_pass_the_scan() {
    let (project, source) = (Project::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let shipped = ["skills", "skillgate.yml", "CLAUDE.md", ".github"].map(|path| source.join(path));
    assert!(project.program("cp").arg("-r").args(shipped).arg(".").status().unwrap().success());
    project.skillgate(&["security", "scan", "--fail-on", "high"]).exits(0).says("0 high");
}

#[test]
fn repo_report_describes_a_folder_with_no_key_and_no_network() {
    let project = shipped("repo-report");
    project
        .write("app/README.md", "hi\n")
        .write("app/a|b.rs", "// TODO: split `this`\n")
        .write("app/big.rs", [b'x'; 2048]);
    let ended = project.skillgate(&["run", "repo-report", "--var", "app"]).exits(0);
    let ended = ended.says("3 files, 2.1KiB.").says("| `.rs` | 2 | 2.1KiB |").says("- `big.rs`, 2.0KiB");
    ended.says("## Open notes: 1\n\n- `a/b.rs:1:// TODO: split 'this'`").says("- [x] README\n- [ ] LICENSE");
    project.skillgate(&["run", "repo-report", "--var", "missing"]).exits(1);
}

#[test]
fn release_digest_uses_a_token_that_its_model_never_sees() {
    let token = "made-up-token-93be1d";
    let github = Server::start(|request| {
        let release =
            |tag, date| json!({ "tag_name": tag, "published_at": date, "body": request.header("authorization") });
        Reply::json(200, &json!([release("v2.0", "2999-01-01T00:00:00Z"), release("v0.1", "2001-01-01T00:00:00Z")]))
    });
    let mut project = shipped("release-digest");
    let turns = [own_block(&project, "release-digest", "secretcurl"), say("One release.")];
    let model = Model::script(&mut project, turns);
    project.set("GITHUB_TOKEN", token).config(&format!("hosts:\n{}", github.hosts(&["api.github.com"])));
    project.skillgate(&["run", "release-digest", "--var", "octo/demo"]).exits(0).says("One release.");
    assert_eq!(github.received()[0].header("authorization"), Some(format!("Bearer {token}").as_str()));
    assert!(model.results()[0].contains("v2.0") && !model.results()[0].contains("v0.1"), "{:?}", model.results());
    assert!(!model.context().contains(token));
    project.assert_never_stored(token);
}

#[test]
#[ignore = "needs the Aeon corpus"]
fn aeons_github_trending_fetches_its_data() {
    let web = Server::start(|request| match request.path() {
        "/trending" => Reply::ok("<html><body><article><h2>octo / rising</h2></article></body></html>")
            .header("content-type", "text/html"),
        _ => Reply::json(200, &json!([{ "id": "octo/model" }])),
    });
    let mut project = Project::new();
    project.aeon_skill("github-trending");
    let page = call(
        "WebFetch",
        json!({ "url": "https://github.com/trending?since=daily", "prompt": "List the repositories" }),
    );
    let turns = [page, own_block(&project, "github-trending", "huggingface.co/api/models")];
    let model = Model::script(&mut project, turns);
    let hosts = web.hosts(&["github.com", "huggingface.co"]);
    project.config(&format!("hosts:\n{hosts}skills:\n  github-trending: {{ egress: [github.com, huggingface.co] }}\n"));
    project.run("github-trending").exits(0);
    assert_eq!(project.refusals(), [""; 0]);
    assert!(model.results()[0].contains("octo / rising"), "{:?}", model.results());
    let paths: Vec<_> = web.received().iter().map(|request| request.path().to_owned()).collect();
    assert_eq!(paths, ["/trending", "/api/models", "/api/datasets", "/api/spaces"]);
}

#[test]
#[ignore = "needs the Aeon corpus"]
fn aeons_token_movers_fetches_its_data_with_and_without_its_key() {
    for key in ["", "made-up-gecko-key-41"] {
        let web = Server::start(|_| Reply::json(200, &json!([{ "id": "bitcoin" }])));
        let mut project = Project::new();
        project.aeon_skill("token-movers");
        let turns = [
            own_block(&project, "token-movers", "coins/markets"),
            own_block(&project, "token-movers", "api.dexscreener.com"),
        ];
        let model = Model::script(&mut project, turns);
        let hosts = web.hosts(&["api.coingecko.com", "api.dexscreener.com"]);
        project.config(&format!(
            "hosts:\n{hosts}skills:\n  token-movers: {{ mode: read-only, egress: [api.dexscreener.com] }}\n"
        ));
        project.set("COINGECKO_API_KEY", key).run("token-movers").exits(0);
        assert_eq!(project.refusals(), [""; 0]);
        assert_eq!(model.results().iter().map(|result| result.matches("bitcoin").count()).collect::<Vec<_>>(), [2, 1]);
        let keys: Vec<_> =
            web.received().iter().map(|request| request.header("x-cg-demo-api-key").unwrap_or("").to_owned()).collect();
        assert_eq!(keys, [key, key, ""]);
    }
}
