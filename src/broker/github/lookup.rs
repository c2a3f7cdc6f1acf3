//! The runner's own questions to GitHub. They leave as any read does, with the token of the request that prompts them.

use bytes::Bytes;
use hyper::Method;
use hyper::header::{self, HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::deed::{Subject, Target};
use super::place::Owner;
use crate::broker::canonical::{self, Canonical};
use crate::broker::classify::Class;
use crate::broker::{Broker, Caller, Miss, coding, exchange, inject, placeholder};
use crate::config::Repo;
use crate::finding::Finding;

const MAX_REPLY: usize = 1 << 20;
const NODE: &str = "query SkillgateTarget($id: ID!) { node(id: $id) { ... on Repository { nameWithOwner } \
    ... on Issue { number repository { nameWithOwner } } ...Pull ... on PullRequestReview { pullRequest { ...Pull } } \
    ... on PullRequestReviewThread { pullRequest { ...Pull } } ... on PullRequestReviewComment { pullRequest { ...Pull } } } } \
    fragment Pull on PullRequest { number repository { nameWithOwner } }";

pub struct Lookup<'a> {
    broker: &'a Broker,
    caller: Caller,
    /// The name of the secret that the request signs in with.
    pub token: Option<&'a str>,
}

#[derive(Clone)]
pub struct Facts {
    pub name: Repo,
    pub default_branch: String,
    /// The same for a repository and all its forks.
    pub network: u64,
}

impl<'a> Lookup<'a> {
    pub fn new(broker: &'a Broker, request: &Canonical, caller: Caller) -> Self {
        let credential = request.headers.get(header::AUTHORIZATION);
        let credential = credential.map(|value| inject::basic(value).unwrap_or_else(|| value.as_bytes().to_vec()));
        let (credential, secrets) = (credential.unwrap_or_default(), &broker.0.scope.permit.secrets);
        let found = placeholder::find(&credential, |name| secrets.contains_key(name));
        Self { broker, caller, token: found.last().and_then(|found| Some(&**secrets.get_key_value(found.name)?.0)) }
    }

    pub async fn target(&self, subject: &Subject) -> Result<Target, Miss> {
        let ids = match subject {
            Subject::Known(target) => return Ok(target.clone()),
            Subject::Nodes(ids) => ids,
        };
        let mut targets = Vec::new();
        for id in ids {
            let question = json!({ "query": NODE, "variables": { "id": id } });
            let reply = self.ask("graphql", Some(question), "a mutation's target").await?;
            let node = &reply["data"]["node"];
            let node = node.get("pullRequest").unwrap_or(node);
            let name = node.get("repository").unwrap_or(node)["nameWithOwner"].as_str();
            targets
                .push(name.and_then(|name| Some(Target { repo: name.parse().ok()?, number: node["number"].as_u64() })));
        }
        targets.dedup();
        match &targets[..] {
            [Some(target)] => Ok(target.clone()),
            _ => Err(unknown("a mutation's target", "its ids are not of one issue, pull request or repository")),
        }
    }

    pub async fn repository(&self, owner: &Owner) -> Result<Facts, Miss> {
        let (path, what) = match owner {
            Owner::Named(repo) => (format!("repos/{repo}"), repo.to_string()),
            Owner::Numbered(id) if id.parse::<u64>().is_ok() => {
                (format!("repositories/{id}"), "a repository".to_owned())
            }
            _ => return Err(unknown("a repository", "the path does not name one")),
        };
        if let Some(facts) = self.broker.0.github.repositories().get(&path) {
            return Ok(facts.clone());
        }
        let reply = self.ask(&path, None, &what).await?;
        let read = || {
            Some(Facts {
                name: reply["full_name"].as_str()?.parse().ok()?,
                default_branch: reply["default_branch"].as_str()?.to_owned(),
                network: if reply["fork"] == true { &reply["source"]["id"] } else { &reply["id"] }.as_u64()?,
            })
        };
        let facts = read().ok_or_else(|| unknown(&what, "GitHub's reply does not describe it"))?;
        self.broker.0.github.repositories().insert(path, facts.clone());
        Ok(facts)
    }

    async fn ask(&self, path: &str, question: Option<Value>, what: &str) -> Result<Value, Miss> {
        let permit = &self.broker.0.scope.permit;
        let base = permit.github.api.as_str().trim_end_matches('/');
        // On a server of one's own, GraphQL lies beside /api/v3.
        let base = base.strip_suffix("/v3").filter(|_| question.is_some()).unwrap_or(base);
        let url = canonical::url(&format!("{base}/{path}"))?;
        exchange::admit(&url, permit)?;
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let credential = self.token.and_then(|name| format!("Bearer {{{name}}}").parse().ok());
        headers.extend(credential.map(|value| (header::AUTHORIZATION, value)));
        let method = if question.is_some() { Method::POST } else { Method::GET };
        let body = question.map_or(Bytes::new(), |question| question.to_string().into());
        let request = Canonical { method, url: url.clone(), headers, body };
        let reply = exchange::carry(self.broker, request, url, Class::Read, self.caller, None).await?;
        if !reply.status().is_success() {
            return Err(unknown(what, &format!("GitHub answers {}", reply.status())));
        }
        let body = coding::collect(reply.into_body(), MAX_REPLY).await.ok().flatten();
        body.and_then(|body| serde_json::from_slice(&body).ok()).ok_or_else(|| unknown(what, "the reply is not JSON"))
    }
}

pub fn unknown(what: &str, why: &str) -> Miss {
    let finding = Finding::high("github.unknown-target", format!("cannot look up {what}: {why}"));
    finding.fix("check that it exists under that name today, and that the token can read it").into()
}
