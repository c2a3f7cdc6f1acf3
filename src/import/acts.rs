//! What a skill's commands would change outside. The broker's own classifier judges each request. Pure.

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method};
use url::Url;

use super::gaps::{Gap, Weight};
use super::hosts::is_client;
use super::text::{self, Command, pattern};
use crate::broker::classify::{Outgoing, classify, is_standard_read};
use crate::config::{EffectKind, EffectRule, EffectTarget, GitHubAction, GitHubRule};
use crate::finding::Lack;
use crate::pattern::HostRoute;
use crate::permit::Permit;
use crate::shell::UNKNOWN;

const DATA: [&str; 7] = ["-d", "--data", "--data-raw", "--data-binary", "--json", "-F", "--form"];
const FIELDS: [&str; 5] = ["-f", "-F", "--field", "--raw-field", "--input"];
const METHOD: [&str; 3] = ["-X", "--request", "--method"];
const API: &str = "https://api.github.com";
/// A gap in an address. It is a valid name and a valid number, so that a route with it is still recognised.
const GAP: &str = "7070707";

pub struct Acts<'a> {
    permit: &'a Permit,
    pub effects: Vec<EffectRule>,
    pub gaps: Vec<Gap>,
}

impl<'a> Acts<'a> {
    /// `permit` lists no effects.
    pub fn of(body: &str, commands: &[Command], permit: &'a Permit) -> Self {
        let mut acts = Self { permit, effects: Vec::new(), gaps: Vec::new() };
        for command in commands {
            match command.program() {
                "gh" => acts.gh(command),
                "git" => acts.git(command),
                _ if is_client(command) => acts.curl(command),
                _ => {}
            }
        }
        for found in pattern!(r"\b(POST|PUT|PATCH|DELETE)`? (?:to )?`?(https://[^\s`)]+)").captures_iter(body) {
            if !text::is_denied(text::lead(body, found.get_match().start())) {
                acts.request(&found[1], &found[2], "", Weight::Lacks);
            }
        }
        // An irreversible effect closes those that are listed before it.
        acts.effects.sort_by_key(|effect| effect.kind.is_irreversible());
        acts
    }

    fn curl(&mut self, command: &Command) {
        let data = command.values(&DATA).next().filter(|_| !command.has(&["-G", "--get"]));
        let method = command.values(&METHOD).next().unwrap_or(if data.is_some() { "POST" } else { "GET" });
        if let Some(url) = command.words.iter().find(|word| word.starts_with("https://")) {
            self.request(method, url, data.unwrap_or_default(), Weight::Lacks);
        }
    }

    fn git(&mut self, command: &Command) {
        let ["push", targets @ ..] = &command.operands(&["-C", "-c"])[..] else { return };
        if targets.iter().any(|target| matches!(target.rsplit(':').next(), Some("main" | "master"))) {
            self.default_branch(&command.shown(5));
        } else if command.in_block || !targets.is_empty() {
            self.named(GitHubAction::Push);
        }
    }

    fn default_branch(&mut self, command: &str) {
        let what = format!("`{command}` pushes to a default branch, and a push makes only new branches");
        self.gaps.push(Gap::new(Weight::Lacks, "github.default-branch", what));
    }

    fn gh(&mut self, command: &Command) {
        use GitHubAction::{Approve, Close, Comment, Dispatch, Label, Merge, OpenIssue, OpenPr, Push, Review};
        let valued = [&METHOD[..], &FIELDS, &["-H", "--header", "--jq", "-q", "-R", "--repo"]].concat();
        let [group, verb, ..] = command.operands(&valued)[..] else { return };
        let in_repository = |path: &str| format!("{API}/repos/{GAP}/{GAP}/{path}");
        match (group, verb) {
            ("api", "graphql") => {
                let query = command.values(&FIELDS).find_map(|field| field.strip_prefix("query="));
                self.graphql(query.unwrap_or_default());
            }
            ("api", path) => {
                let method =
                    command.values(&METHOD).next().unwrap_or(if command.has(&FIELDS) { "POST" } else { "GET" });
                // One variable often stands for both the owner and the name.
                let whole =
                    pattern!(r"^/?repos/(__unknown__|\$\{?\w*REPO\}?)(/[a-z]|$)").replace(path, "repos/OWNER/REPO$2");
                let path = whole.replacen("repos/owner/repo", "repos/OWNER/REPO", 1);
                self.request(method, &format!("{API}/{}", path.trim_start_matches('/')), "", Weight::Lacks);
            }
            ("pr", "create") => {
                self.named(Push);
                self.named(OpenPr);
            }
            ("issue", "create") => self.named(OpenIssue),
            ("pr" | "issue", "comment") => self.named(Comment),
            ("pr" | "issue", "close") => self.named(Close),
            ("pr", "review") => self.named(if command.has(&["--approve", "-a"]) { Approve } else { Review }),
            ("pr", "merge") => self.named(Merge),
            ("pr", "edit") if command.has(&["--title", "--body", "--body-file"]) => {
                self.graphql("mutation { updatePullRequest }")
            }
            ("workflow", "run") => self.named(Dispatch),
            ("label", "create") => self.named(Label),
            ("release", "create") => self.request("POST", &in_repository("releases"), "", Weight::Lacks),
            ("repo", "fork") => self.request("POST", &in_repository("forks"), "", Weight::Lacks),
            ("repo", "create") if command.has(&["--push"]) => self.default_branch("gh repo create --push"),
            _ => {}
        }
        if matches!(group, "pr" | "issue") {
            let labels =
                command.has(&["--add-label", "--remove-label"]) || verb == "create" && command.has(&["--label"]);
            labels.then(|| self.named(Label));
            (verb == "close" && command.has(&["--comment", "-c"])).then(|| self.named(Comment));
            if command.has(&["--delete-branch"]) {
                self.request("DELETE", &in_repository("git/refs/heads/BRANCH"), "", Weight::Differs);
            }
        }
    }

    fn graphql(&mut self, query: &str) {
        let body = serde_json::json!({ "query": query }).to_string();
        self.request("POST", &format!("{API}/graphql"), &body, Weight::Lacks);
    }

    /// `weight` is that of a refusal which no config lifts.
    fn request(&mut self, method: &str, url: &str, data: &str, weight: Weight) {
        let (start, path) = url.split_at(url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at));
        let path = path.split(['?', '#']).next().unwrap_or(path).split('/').map(|segment| {
            let is_gap = pattern!(r"__unknown__|[$<…]|^\{[a-z]|^[A-Z_]+$").is_match(segment);
            if is_gap { GAP } else { segment }
        });
        let url = format!("{}{}", start.replace(UNKNOWN, GAP), path.collect::<Vec<_>>().join("/"));
        let (Ok(method), Ok(url)) = (method.parse::<Method>(), url.parse::<Url>()) else { return };
        if url.path() == format!("/{GAP}") {
            return;
        }
        // A body is a template, or in a file. What matters of it is the operation.
        let body = match pattern!(r#"jsonrpc[\s\S]*?method\W+(\w+)"#).captures(data) {
            Some(found) => serde_json::json!({ "jsonrpc": "2.0", "method": &found[1] }).to_string(),
            None if url.path().contains("graphql") && !data.contains("mutation") => r#"{"query": "{ a }"}"#.to_owned(),
            None => data.to_owned(),
        };
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let request = Outgoing { method: &method, url: &url, headers: &headers, body: body.as_bytes() };
        match crate::broker::github::foresee(&request, self.permit) {
            Err(refusal) => {
                let what = format!("`{}`: {}", request.route().replace(GAP, "*"), refusal.message);
                self.gaps.push(Gap::new(weight, &refusal.rule, what));
            }
            Ok(actions) if !actions.is_empty() => actions.into_iter().for_each(|action| self.named(action)),
            Ok(_) => {
                for lack in classify(&request, self.permit).err().into_iter().flat_map(|refusal| refusal.lacks) {
                    let Lack::Effect { entry } = lack else { continue };
                    let route = entry["request"].as_str().and_then(|route| route.replace(GAP, "*").parse().ok());
                    route.into_iter().for_each(|route| self.unnamed(route));
                }
            }
        }
    }

    fn named(&mut self, action: GitHubAction) {
        use GitHubAction::{Comment, Label, Merge, Review};
        let max_per_run = match action {
            Comment | Label | Review => 20,
            Merge => 3,
            _ => 5,
        };
        let target = EffectTarget::GitHub(GitHubRule { action, repos: Vec::new(), only_trigger: false });
        self.add(EffectRule { target, kind: action.kind(), max_per_run });
    }

    /// In doubt it is irreversible, which holds it to the stricter rules.
    fn unnamed(&mut self, request: HostRoute) {
        let (route, on_github) = (&request.route, request.host.matches_name("api.github.com"));
        if route.operation.as_deref().is_some_and(is_standard_read) {
            let what = format!("if {} is a node, list `{route}` in its `read-routes`", request.host);
            return self.gaps.push(Gap::new(Weight::SetUp, "import.unknown-node", what));
        }
        let kind = match &*route.method {
            "DELETE" => EffectKind::Delete,
            "PUT" | "PATCH" => EffectKind::Update,
            _ if on_github && pattern!(r"/(forks|graphql)$").is_match(&route.path) => EffectKind::Update,
            _ if route.path.contains("deploy") => EffectKind::Deploy,
            _ if pattern!(r"transfer|pay|charge|order").is_match(&route.path) => EffectKind::Pay,
            _ => EffectKind::Send,
        };
        let max_per_run = if kind.is_irreversible() { 1 } else { 5 };
        self.add(EffectRule { target: EffectTarget::Request(request), kind, max_per_run });
    }

    fn add(&mut self, effect: EffectRule) {
        if !self.effects.contains(&effect) {
            self.effects.push(effect);
        }
    }
}
