//! The named effects among REST's routes. Pure.

use hyper::Method;
use serde_json::{Map, Value};

use super::deed::{Ask, Shape, Subject, Target};
use super::place::Place;
use crate::broker::classify::Outgoing;
use crate::config::GitHubAction::{self, Comment, Dispatch, Label, Merge, OpenIssue, OpenPr, Review};

const INLINE: &[&str] = &[
    "body",
    "commit_id",
    "path",
    "position",
    "side",
    "line",
    "start_line",
    "start_side",
    "in_reply_to",
    "subject_type",
];

/// Empty where the route has no name.
pub fn ask(request: &Outgoing<'_>, place: &Place) -> Ask {
    let mut ask = Ask::default();
    let Some((repo, (shape, number))) = place.repo().zip(route(request.method, &place.exact())) else {
        // However it is spelt, a merge must not pass for something that can be taken back.
        if matches!(place.loose()[..], ["pulls", _, last, ..] if last.starts_with("merge")) {
            ask.add(&Shape { action: Some(Merge), plain: &[] }, &Subject::Nodes(Vec::new()), &Map::new());
            ask.exceed("has an unusual method or path".to_owned());
        }
        return ask;
    };
    let fields = match serde_json::from_slice(request.body) {
        Ok(Value::Object(fields)) => fields,
        Ok(Value::Array(_)) if shape.action == Some(Label) => Map::new(),
        _ if request.body.is_empty() => Map::new(),
        _ => {
            ask.exceed("has a body that is not a JSON object".to_owned());
            Map::new()
        }
    };
    ask.add(&shape, &Subject::Known(Target { repo: repo.clone(), number }), &fields);
    if request.url.query().is_some_and(|query| !query.is_empty()) {
        ask.exceed("has parameters in its URL".to_owned());
    }
    ask
}

fn route(method: &Method, path: &[&str]) -> Option<(Shape, Option<u64>)> {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c));
    let (action, plain): (Option<GitHubAction>, &[&str]) = match (method.as_str(), path) {
        ("POST", ["issues"]) => (Some(OpenIssue), &["title", "body"]),
        ("POST", ["issues", _, "comments"]) => (Some(Comment), &["body"]),
        ("POST" | "PUT" | "DELETE", ["issues", _, "labels"]) => (Some(Label), &["labels"]),
        ("DELETE", ["issues", _, "labels", _]) => (Some(Label), &[]),
        ("POST", ["labels"]) => (Some(Label), &["name", "color", "description"]),
        ("PATCH", ["issues" | "pulls", _]) => (None, &[]),
        ("POST", ["pulls"]) => {
            (Some(OpenPr), &["title", "body", "head", "head_repo", "base", "draft", "maintainer_can_modify"])
        }
        ("POST", ["pulls", _, "reviews"]) => (Some(Review), &["body", "commit_id", "comments"]),
        ("POST", ["pulls", _, "reviews", id, "events"] | ["pulls", _, "comments", id, "replies"]) if is_word(id) => {
            (Some(Review), &["body"])
        }
        ("POST", ["pulls", _, "comments"]) => (Some(Review), INLINE),
        ("PUT", ["pulls", _, "merge"]) => (Some(Merge), &["commit_title", "commit_message", "sha", "merge_method"]),
        ("POST", ["actions", "workflows", id, "dispatches"]) if is_word(id) => {
            (Some(Dispatch), &["ref", "inputs", "return_run_details"])
        }
        ("POST", ["dispatches"]) => (Some(Dispatch), &["event_type", "client_payload"]),
        _ => return None,
    };
    let number = match path {
        ["issues" | "pulls", number, ..] => Some(number.parse().ok().filter(|n: &u64| n.to_string() == *number)?),
        _ => None,
    };
    Some((Shape { action, plain }, number))
}
