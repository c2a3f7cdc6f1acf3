//! Aeon's own skills, unmodified, after `init` and approval. A scripted model issues the commands in their text.

use serde_json::{Value, json};

use super::{approve, config, init, texts};
use crate::support::github::{GitHub, HERE, TOKEN};
use crate::support::model::{Model, Turn, bash, call, say};
use crate::support::{Project, Received, Reply, Server, corpus};

const WATCHED: &str = "acme/lib";
const WEB: [&str; 6] =
    ["hooks.slack.com", "api.x.ai", "api.vercel.com", "api.resend.com", "news.ycombinator.com", "glim.sh"];

struct Moved {
    project: Project,
    skill: &'static str,
    github: GitHub,
    web: Server,
}

impl Moved {
    fn new(skill: &'static str, prepare: impl FnOnce(&mut Project), web: fn(&Received) -> Reply) -> Self {
        let (mut project, web) = (Project::new(), Server::start(web));
        let github = GitHub::start(&mut project);
        GitHub::install_gh(&mut project);
        // The operator's own login, with which the runner pushes what it delivers.
        project.git(&["config", "http.extraHeader", &format!("Authorization: token {TOKEN}")]);
        project.write("README.md", "A library.\n").commit();
        github.publish(&project, WATCHED, "main");
        project.aeon_skill(skill).write("aeon.yml", std::fs::read(corpus("aeon/aeon.yml")).unwrap());
        project.write("memory/MEMORY.md", "# Memory\n").write("memory/logs/2020-01-01.md", "");
        project.write("memory/watched-repos.md", format!("- {WATCHED}\n"));
        project.set("SLACK_WEBHOOK_URL", "https://hooks.slack.com/services/T0/B0/made-up-hook-4471");
        prepare(&mut project);
        init(&project);
        approve(&project);
        project
            .config(&format!("{}hosts:\n{}{}", project.read("skillgate.yml"), github.hosts(), web.hosts(&WEB)))
            .commit();
        github.publish(&project, HERE, "main");
        Self { project, skill, github, web }
    }

    /// The first block or span of code in the skill's text that holds `words`, with its gaps filled.
    #[track_caller]
    fn own(&self, words: &str, gaps: &[(&str, &str)]) -> String {
        let text = self.project.read(format!("skills/{}/SKILL.md", self.skill));
        let blocks = text.split("```bash\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let spans = text.lines().flat_map(|line| line.split('`').skip(1).step_by(2));
        let code = blocks.chain(spans).find(|code| code.contains(words)).expect(words);
        gaps.iter().fold(code.to_owned(), |code, (gap, value)| code.replace(gap, value))
    }

    /// Ends as the skills do, with a notification. Gives the tools' results, none of which is an error.
    #[track_caller]
    fn run(&mut self, var: &str, turns: impl IntoIterator<Item = Turn>) -> Vec<String> {
        let ending = [bash("echo 'All **done**.' > /tmp/note.md; ./notify -f /tmp/note.md"), say("The result.")];
        let model = Model::script(&mut self.project, turns.into_iter().chain(ending));
        let ended = self.project.skillgate(&["run", self.skill, "--var", var]).exits(0);
        assert_eq!(self.project.refusals(), [""; 0], "{ended}");
        assert!(self.project.audit("tool_result").iter().all(|result| result["ok"] == true), "{:#?}", model.results());
        assert!(self.sent("hooks.slack.com")[0].text().contains("done"));
        model.results()
    }

    fn sent(&self, host: &str) -> Vec<Received> {
        self.web.received().into_iter().filter(|request| request.header("host") == Some(host)).collect()
    }

    /// What the skill has changed on GitHub, which is all but the runner's delivery.
    fn changes(&self) -> Vec<String> {
        let mut changes = self.github.changes();
        assert_eq!(changes.pop(), Some(format!("POST /{HERE}.git/git-receive-pack")));
        changes
    }

    /// What the run has delivered.
    fn committed(&self, path: &str) -> String {
        self.github.git(HERE, &["show", "--format=", "main", "--", path])
    }
}

fn log(skill: &str) -> Turn {
    bash(&format!("echo '### {skill}' >> memory/logs/$today.md"))
}

#[test]
#[ignore = "needs the Aeon corpus"]
fn at_least_65_of_the_75_lack_nothing_and_the_draft_loads_before_and_after_approval() {
    let project = Project::new();
    for skill in corpus("aeon/skills").read_dir().unwrap() {
        project.aeon_skill(skill.unwrap().file_name().to_str().unwrap());
    }
    project.write("aeon.yml", std::fs::read(corpus("aeon/aeon.yml")).unwrap());
    let skills = init(&project)["import"]["skills"].as_array().unwrap().clone();
    let lacks = |skill: &&Value| texts(&skill["gaps"], "weight").contains(&"lacks".to_owned());
    let lacking: Vec<_> = skills.iter().filter(lacks).map(|skill| skill["name"].as_str().unwrap()).collect();
    assert!(skills.len() == 75 && lacking.len() <= 10, "{lacking:?}");
    let guide = include_str!("../../../docs/aeon.md");
    lacking.iter().for_each(|name| assert!(guide.contains(&format!("`{name}`")), "the guide leaves out {name}"));

    let drafted = config(&project);
    for (name, entry) in drafted["skills"].as_object().unwrap() {
        assert_eq!(entry["effects"], Value::Null, "{name}");
        let hosts = entry["egress"].as_array().cloned().unwrap_or_default();
        for cited in ["*", "example.com", "rival.com", "acme.com", "karpathy.ai", "basescan.org", "keepachangelog.com"]
        {
            assert!(!hosts.contains(&json!(cited)), "{name} may read {cited}");
        }
    }
    let settings = drafted["skills"]["send-email"]["env"].as_array().unwrap();
    assert!(settings.contains(&json!("DISCLOSURE_EMAIL_PAUSED")), "its kill switch is lost: {settings:?}");
    for _ in ["drafted", "approved"] {
        let checked = project.skillgate(&["check", "--json"]).json();
        assert_eq!(checked["skills"].as_array().unwrap().iter().filter(|skill| skill["loaded"] == true).count(), 75);
        approve(&project);
        init(&project);
    }
}

#[test]
#[ignore = "needs the Aeon corpus and gh"]
fn heartbeat_reads_the_fleets_state_and_github_and_publishes_its_page() {
    let prepare = |project: &mut Project| {
        project.set("RESEND_API_KEY", "made-up-resend-key-31").set("BRIEF_RECIPIENTS", "ops@acme.test");
        project.script("broken", "", "false");
    };
    let mut moved = Moved::new("heartbeat", prepare, |_| Reply::ok("{}"));
    moved.project.run("broken").exits(1);
    let mail =
        r#"./secretcurl -fsS -H 'Authorization: Bearer {RESEND_API_KEY}' --json "{\"to\": [\"$BRIEF_RECIPIENTS\"]}""#;
    let turns = [
        bash(&format!("jq -r .broken.last_status {}", moved.own("memory/cron-state.json", &[]))),
        bash(&moved.own("gh pr list --state", &[])),
        bash(&moved.own("gh issue list", &[])),
        call("Write", json!({ "file_path": "docs/status.md", "content": "# Agent Status\n" })),
        log("heartbeat"),
        bash(&format!("{mail} {}", moved.own("api.resend.com", &[]))),
    ];
    let results = moved.run("", turns);
    assert!(
        results[0].contains("failed") && results[1].contains("A title") && results[2].contains("A title"),
        "{results:?}"
    );
    assert!(moved.committed("docs/status.md").contains("+# Agent Status"));
    assert_eq!(moved.sent("api.resend.com")[0].json(), json!({ "to": ["ops@acme.test"] }));
    assert_eq!(moved.changes(), [""; 0]);
}

#[test]
#[ignore = "needs the Aeon corpus and gh"]
fn digest_searches_x_and_reads_an_aggregator() {
    let prepare = |project: &mut Project| _ = project.set("XAI_API_KEY", "made-up-xai-key-77b0");
    let mut moved = Moved::new("digest", prepare, |_| Reply::ok("A story."));
    let turns = [
        bash(&moved.own("api.x.ai", &[])),
        call("WebFetch", json!({ "url": moved.own("news.ycombinator.com", &[]), "prompt": "List the stories" })),
        bash(&moved.own("FEED_URL", &[("FEED_URL", "https://news.ycombinator.com/rss")])),
        log("digest"),
    ];
    let results = moved.run("rust", turns);
    assert!(
        results[0].contains("xai http=200") && results[1..3].iter().all(|it| it.contains("A story.")),
        "{results:?}"
    );
    assert_eq!(moved.sent("api.x.ai")[0].header("authorization"), Some("Bearer made-up-xai-key-77b0"));
    assert!(moved.committed("memory/logs").contains("+### digest"));
}

#[test]
#[ignore = "needs the Aeon corpus and gh"]
fn pr_review_reviews_a_watched_repositorys_pull_request() {
    let mut moved = Moved::new("pr-review", |_| {}, |_| Reply::ok("ok"));
    let gaps = [("owner/repo", WATCHED), ("LINE_NUMBER", "1"), ("NUMBER", "100"), ("$HEAD_SHA", "c0ffee")];
    let commands =
        ["gh pr list -R", "/reviews --jq", "gh pr view NUMBER", "gh pr diff", "commit_id=", "gh pr review NUMBER"];
    let turns = commands.map(|words| bash(&moved.own(words, &gaps)));
    let results = moved.run("", turns.into_iter().chain([log("pr-review")]));
    assert!(results[3].contains("+++ b/a.txt"), "{results:?}");
    assert_eq!(moved.changes(), ["POST /repos/acme/lib/pulls/100/comments", "addPullRequestReview"]);
}

#[test]
#[ignore = "needs the Aeon corpus and gh"]
fn feature_clones_a_watched_repository_pushes_a_branch_and_opens_a_pull_request() {
    let prepare = |project: &mut Project| {
        project.set("GH_GLOBAL", TOKEN).set("GITHUB_TOKEN", "made-up-job-token-that-github-rejects");
    };
    let mut moved = Moved::new("feature", prepare, |_| Reply::ok("ok"));
    let gaps = [("owner/repo", WATCHED), ("${repo-name}", "lib"), ("<short-feature-name>", "greet")];
    let inside = |words| bash(&format!("cd /tmp/feature-build-lib\n{}", moved.own(words, &gaps)));
    let turns = [
        bash(&moved.own("gh repo clone owner/repo", &gaps)),
        inside("git log --oneline"),
        call("Write", json!({ "file_path": "/tmp/feature-build-lib/greet.py", "content": "print('hi')\n" })),
        inside("git checkout -b feat/"),
        inside("gh pr create -R"),
        bash("echo '### feature' >> /workspace/memory/logs/$today.md; cd /workspace"),
    ];
    moved.run("", turns);
    assert_eq!(moved.changes(), ["POST /acme/lib.git/git-receive-pack", "createPullRequest"]);
    assert_eq!(moved.github.git(WATCHED, &["show", "feat/greet:greet.py"]), "print('hi')");
}

#[test]
#[ignore = "needs the Aeon corpus and gh"]
fn deploy_prototype_deploys_once_and_records_where() {
    let prepare = |project: &mut Project| _ = project.set("VERCEL_TOKEN", "made-up-vercel-token-52");
    let mut moved = Moved::new("deploy-prototype", prepare, |_| Reply::json(200, &json!({ "url": "demo.vercel.app" })));
    let turns = [
        call(
            "Write",
            json!({ "file_path": ".pending-deploy/payload.json", "content": r#"{"name":"aeon-prototype-demo"}"# }),
        ),
        bash(&moved.own("api.vercel.com", &[])),
        bash(&moved.own("gh repo create", &[("<slug>", "demo")])),
        bash(
            "mkdir -p output/articles; jq -r .url .pending-deploy/deploy-resp.json > output/articles/prototype-$today.md",
        ),
    ];
    assert!(moved.run("a demo", turns)[1].contains("http=200"));
    let [deployment] = &moved.sent("api.vercel.com")[..] else { panic!("not one deployment") };
    assert_eq!(deployment.header("authorization"), Some("Bearer made-up-vercel-token-52"));
    let effect = &moved.project.record()["effects"][0];
    assert_eq!([&effect["kind"], &effect["outcome"]], ["deploy", "sent"]);
    assert!(moved.committed("output/articles").contains("+demo.vercel.app"));
}

#[test]
#[ignore = "needs the Aeon corpus and gh"]
fn glim_mcp_calls_its_servers_tool_and_the_runner_logs_its_output() {
    let prepare = |project: &mut Project| {
        let glim = json!({ "type": "http", "url": "https://glim.sh/mcp", "headers": { "Authorization": "Bearer ${MCP_GLIM_TOKEN}" } });
        project
            .set("MCP_GLIM_TOKEN", "made-up-glim-token-64")
            .write(".mcp.json", json!({ "mcpServers": { "glim": glim } }).to_string());
    };
    let mut moved = Moved::new("glim-mcp", prepare, |request| {
        if request.method != "POST" {
            return Reply::new(405, "");
        }
        let asked = request.json();
        let result = match asked["method"].as_str() {
            None => return Reply::ok("ok"),
            Some("initialize") => json!({
                "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "glim", "version": "1" },
            }),
            Some("tools/list") => json!({ "tools": [{ "name": "web_search", "inputSchema": { "type": "object" } }] }),
            Some("tools/call") => json!({ "content": [{ "type": "text", "text": "Three results." }] }),
            Some(_) if asked["id"].is_null() => return Reply::new(202, ""),
            Some(_) => {
                let error = json!({ "code": -32601, "message": "no such method" });
                return Reply::json(200, &json!({ "jsonrpc": "2.0", "id": asked["id"], "error": error }));
            }
        };
        Reply::json(200, &json!({ "jsonrpc": "2.0", "id": asked["id"], "result": result }))
    });
    let search = call(&moved.own("mcp__glim__", &[("*", "web_search")]), json!({ "query": "rust" }));
    assert!(moved.run("rust", [search])[0].contains("Three results."));
    assert_eq!(moved.sent("glim.sh")[0].header("authorization"), Some("Bearer made-up-glim-token-64"));
    assert!(moved.committed("memory/logs").contains("The result."));
}
