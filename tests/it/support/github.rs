//! A GitHub on loopback: as much of REST and GraphQL as gh asks for, and git by the real `git http-backend`.
//!
//! A repository's id is `R:owner/name`, and an issue's `I:owner/name#1`. Numbers below 100 are issues, and the others
//! are pull requests (`P:…`). `fork/NAME` is a fork of `HERE`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Ended, Project, Received, Reply, Server};

pub const TOKEN: &str = "made-up-github-token-7c41e9";
pub const CLONE_TOKEN: &str = "AAMADEUPCLONETOKEN42";
/// "This repository".
pub const HERE: &str = "acme/app";
/// GitHub turns down every mutation of this pull request.
pub const LOCKED: u64 = 405;
const HOSTS: [&str; 4] = ["api.github.com", "github.com", "raw.githubusercontent.com", "codeload.github.com"];

pub struct GitHub {
    pub server: Server,
    root: PathBuf,
}

impl GitHub {
    /// Also gives the project its GITHUB_TOKEN, and an `origin` that names `HERE`.
    pub fn start(project: &mut Project) -> Self {
        let root = project.beside("github");
        let served = root.clone();
        project.set("GITHUB_TOKEN", TOKEN);
        project.git(&["remote", "add", "origin", &format!("https://github.com/{HERE}.git")]);
        Self { server: Server::start(move |request| answer(&served, request)), root }
    }

    /// Lines for the config's `hosts:`.
    pub fn hosts(&self) -> String {
        self.server.hosts(&HOSTS)
    }

    /// Puts the real gh on the project's `PATH`.
    pub fn install_gh(project: &mut Project) {
        project.set("PATH", format!("{}:/usr/bin:/bin", super::tool("gh/bin/gh").parent().unwrap().display()));
    }

    /// Makes the project's `HEAD` a branch of the repository `name`.
    pub fn publish(&self, project: &Project, name: &str, branch: &str) {
        let bare = self.root.join(format!("{name}.git"));
        project.git(&["init", "-q", "--bare", "-b", "main", bare.to_str().unwrap()]);
        project.git(&["push", "-q", bare.to_str().unwrap(), &format!("+HEAD:refs/heads/{branch}")]);
    }

    /// Runs git in the repository `name`, and gives what it prints, trimmed.
    #[track_caller]
    pub fn git(&self, name: &str, arguments: &[&str]) -> String {
        let output = git().arg("-C").arg(self.root.join(format!("{name}.git"))).args(arguments).output().unwrap();
        Ended::from(output).exits(0).stdout.trim().to_owned()
    }

    /// What has arrived that is no read: `METHOD /path` for REST and git, and a mutation's root field.
    pub fn changes(&self) -> Vec<String> {
        let change = |request: Received| match request.path() {
            path if path.ends_with("/graphql") => mutation(request.json()["query"].as_str()?).map(str::to_owned),
            path if path.ends_with("/git-upload-pack") || request.body == b"0000" => None,
            path => (!matches!(&*request.method, "GET" | "HEAD")).then(|| format!("{} {path}", request.method)),
        };
        self.server.received().into_iter().filter_map(change).collect()
    }
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
    git
}

fn answer(root: &Path, request: &Received) -> Reply {
    let host = request.header("host").unwrap_or_default();
    let credential = request.header("authorization").and_then(|value| value.split_once(' '));
    let is_signed_in = match credential {
        Some(("Basic", pair)) => BASE64_STANDARD.decode(pair).unwrap().ends_with(format!(":{TOKEN}").as_bytes()),
        Some((_, token)) => token == TOKEN,
        None => false,
    };
    let api_path = request.path().strip_prefix("/api/v3").or(host.starts_with("api.").then(|| request.path()));
    match api_path {
        _ if host.starts_with("raw.") || host.starts_with("codeload.") => Reply::ok("a file's content\n"),
        _ if !is_signed_in => Reply::json(401, &json!({ "message": "Bad credentials" })),
        _ if request.path().ends_with("/graphql") => Reply::json(200, &graphql(&request.json())),
        Some(path) => rest(request, &path.split('/').skip(1).collect::<Vec<_>>()),
        None => backend(root, request),
    }
}

fn rest(request: &Received, path: &[&str]) -> Reply {
    let workflow = json!({ "id": 7, "name": "CI", "path": ".github/workflows/ci.yml", "state": "active" });
    let body = match (&*request.method, path) {
        ("GET", ["repos", _, "missing", ..]) => return Reply::json(404, &json!({ "message": "Not Found" })),
        ("GET", ["repositories", "1"]) => described(HERE),
        ("GET", ["repos", owner, name]) => described(&format!("{owner}/{name}")),
        ("GET", [.., "actions", "workflows", _]) => workflow,
        ("GET", [.., "actions", "workflows"]) => json!({ "total_count": 1, "workflows": [workflow] }),
        ("GET", [.., "pulls", _]) if request.header("accept").is_some_and(|it| it.contains("diff")) => {
            return Reply::ok("diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-a\n+b\n");
        }
        ("GET", [.., "issues" | "pulls" | "comments" | "reviews" | "files" | "commits" | "labels"]) => json!([]),
        ("GET", ["user"]) => json!({ "login": "bot" }),
        ("POST", [.., "dispatches"]) => return Reply::new(204, ""),
        ("POST", _) => return Reply::json(201, &json!({ "id": 1 })),
        _ => json!({}),
    };
    Reply::json(200, &body)
}

fn described(name: &str) -> Value {
    let id = if name == HERE { 1 } else { 2 + name.bytes().map(u64::from).sum::<u64>() };
    let is_fork = name.starts_with("fork/");
    json!({
        "id": id, "full_name": name, "default_branch": "main", "temp_clone_token": CLONE_TOKEN,
        "fork": is_fork, "source": is_fork.then(|| json!({ "id": 1 })),
    })
}

fn mutation(query: &str) -> Option<&str> {
    let root = query.trim_start().strip_prefix("mutation")?.split_once('{')?.1.split('(').next()?;
    root.rsplit(':').next().map(str::trim)
}

fn graphql(body: &Value) -> Value {
    let (query, variables) = (body["query"].as_str().unwrap(), &body["variables"]);
    if let Some(field) = mutation(query) {
        if body.to_string().contains(&format!("#{LOCKED}")) {
            return json!({ "data": { field: null }, "errors": [{ "type": "UNPROCESSABLE", "message": "not mergeable" }] });
        }
        let made = json!({ "id": format!("P:{HERE}#101"), "url": format!("https://github.com/{HERE}/pull/101") });
        let payload = match field {
            "createPullRequest" => json!({ "pullRequest": made }),
            "createIssue" => json!({ "issue": { "url": format!("https://github.com/{HERE}/issues/9") } }),
            "addComment" => json!({ "commentEdge": { "node": { "url": "https://github.com/comment/1" } } }),
            _ => json!({}),
        };
        return json!({ "data": { field: payload } });
    }
    if query.contains("SkillgateTarget") {
        let id = variables["id"].as_str().unwrap();
        let node = match id.split([':', '#']).collect::<Vec<_>>()[..] {
            ["R", name] => json!({ "nameWithOwner": name }),
            [kind, name, number] => {
                let issue =
                    json!({ "number": number.parse::<u64>().unwrap(), "repository": { "nameWithOwner": name } });
                if kind == "Review" { json!({ "pullRequest": issue }) } else { issue }
            }
            _ => Value::Null,
        };
        return json!({ "data": { "node": node } });
    }
    if query.contains("__type(") {
        return json!({ "data": {} });
    }
    if !query.contains("repository(") {
        return json!({ "data": { "viewer": { "login": "bot" } } });
    }
    let repository = repository(query, variables);
    if query.contains("repo_000") {
        return json!({ "data": { "viewer": { "login": "bot" }, "repo_000": repository } });
    }
    json!({ "data": { "repository": repository } })
}

/// Some of gh's decoders refuse a field that they did not ask for.
fn repository(query: &str, variables: &Value) -> Value {
    let text = |names: &[&str]| names.iter().find_map(|name| variables[name].as_str());
    let full = text(&["owner"]).zip(text(&["repo", "name"])).map_or(HERE.to_owned(), |(a, b)| format!("{a}/{b}"));
    let (owner, name) = full.split_once('/').unwrap();
    let number = ["number", "pr_number"].iter().find_map(|name| variables[name].as_u64()).unwrap_or(100);
    let item = |number: u64| {
        let (letter, kind, path) = if number < 100 { ("I", "Issue", "issues") } else { ("P", "PullRequest", "pull") };
        json!({
            "__typename": kind, "id": format!("{letter}:{full}#{number}"), "number": number, "title": "A title",
            "state": "OPEN", "url": format!("https://github.com/{full}/{path}/{number}"), "body": "",
            "headRefName": "topic", "baseRefName": "main", "mergeStateStatus": "CLEAN",
            "headRepositoryOwner": { "login": owner }, "labels": { "nodes": [] },
        })
    };
    let page = |nodes: Value| json!({ "nodes": nodes, "pageInfo": { "hasNextPage": false } });
    if query.contains("issueOrPullRequest(") {
        json!({ "hasIssuesEnabled": true, "issue": item(number) })
    } else if query.contains("ProjectItems") {
        json!({})
    } else if query.contains("pullRequest(") {
        json!({ "pullRequest": item(number) })
    } else if query.contains("pullRequests(") {
        json!({ "pullRequests": page(if query.contains("ForBranch") { json!([]) } else { json!([item(100)]) }) })
    } else if query.contains("issues(") {
        json!({ "hasIssuesEnabled": true, "issues": page(json!([item(1)])) })
    } else if query.contains("labels(") {
        json!({ "labels": page(json!([{ "id": "L:bug", "name": "bug" }])) })
    } else {
        json!({
            "id": format!("R:{full}"), "name": name, "owner": { "login": owner }, "hasIssuesEnabled": true,
            "viewerPermission": "WRITE", "defaultBranchRef": { "name": "main" },
        })
    }
}

/// The answer of git's own server, for the bare repositories in `root`.
pub fn backend(root: &Path, request: &Received) -> Reply {
    let mut git = git();
    git.arg("http-backend").env("GIT_PROJECT_ROOT", root);
    git.envs([("GIT_HTTP_EXPORT_ALL", "1"), ("REMOTE_USER", "bot"), ("REQUEST_METHOD", &request.method)]);
    git.env("PATH_INFO", request.path()).env("QUERY_STRING", request.target.split_once('?').unwrap_or_default().1);
    let headers = [
        ("CONTENT_TYPE", "content-type"),
        ("GIT_PROTOCOL", "git-protocol"),
        ("HTTP_CONTENT_ENCODING", "content-encoding"),
    ];
    git.envs(headers.into_iter().filter_map(|(name, header)| Some((name, request.header(header)?))));
    let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdin, body) = (child.stdin.take().unwrap(), request.body.clone());
    std::thread::spawn(move || stdin.write_all(&body));
    let output = child.wait_with_output().unwrap().stdout;
    let end = memchr::memmem::find(&output, b"\r\n\r\n").unwrap();
    let headers: Vec<_> =
        str::from_utf8(&output[..end]).unwrap().lines().filter_map(|it| it.split_once(": ")).collect();
    let status = headers.iter().find(|(name, _)| *name == "Status").map_or(200, |(_, it)| it[..3].parse().unwrap());
    headers.iter().fold(Reply::new(status, &output[end + 4..]), |reply, (name, value)| reply.header(name, value))
}
