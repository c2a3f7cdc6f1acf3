//! Which reads of this repository could show a file that is hidden from the run. Pure.

use std::path::{Path, PathBuf};

use hyper::header::ACCEPT;

use super::graphql::Document;
use super::hiding::Hiding;
use super::place::{Place, Service};
use crate::broker::classify::Outgoing;
use crate::finding::Finding;
use crate::permit::{PathRules, Permit};

/// GraphQL's fields and types that lead to a file's name or lines. Ids are opaque, so in any repository.
const FILES: [&str; 15] = [
    "object",
    "tree",
    "file",
    "files",
    "blame",
    "submodules",
    "diffHunk",
    "textMatches",
    "annotations",
    "Blob",
    "Tree",
    "TreeEntry",
    "codeowners",
    "path",
    "dependencyGraphManifests",
];

#[derive(Debug, PartialEq)]
pub enum Exposure {
    None,
    /// If the place's repository is this one, or shares its objects as a fork does.
    IfHere,
    Anywhere,
}

pub fn exposure(
    request: &Outgoing<'_>,
    place: &Place,
    document: &Document,
    rules: &PathRules,
    hides_some: bool,
) -> Exposure {
    let path = place.loose();
    // A ref may have slashes, so the file's path could start anywhere.
    let names_hidden = || (0..path.len()).any(|start| rules.hides(&PathBuf::from_iter(&path[start..])));
    let shows = match (place.service, &place.owner) {
        (Service::Raw, _) => names_hidden(),
        _ if !hides_some => matches!(path[..], ["contents" | "raw" | "blob", ..]) && names_hidden(),
        (Service::GraphQl, _) => FILES.iter().any(|name| document.names.contains(*name)),
        (Service::Rest, None) => {
            matches!(path[..], ["search", what, ..] if what.starts_with("code"))
                || path.iter().any(|word| word.contains("events") || word.starts_with("migrations"))
        }
        // What an effect answers with is the thing that it made. A comment on a line comes back with its lines.
        (Service::Rest, _) if !request.method.is_safe() => {
            matches!(path[..], ["pulls", _, "comments", ..] | ["pulls", "comments", ..]) || asks_for_diff(request)
        }
        (Service::Rest, _) => asks_for_diff(request) || !has_no_files(&place.exact()),
        (Service::Web, None) => path.first() == Some(&"search"),
        (Service::Web, _) => !is_push(request, place),
        (Service::Bulk, _) => true,
    };
    match (shows, &place.owner) {
        (false, _) => Exposure::None,
        (true, Some(_)) => Exposure::IfHere,
        (true, None) if hides_some => Exposure::Anywhere,
        (true, None) => Exposure::None,
    }
}

fn has_no_files(path: &[&str]) -> bool {
    let is_number = |word: &str| word.parse::<u64>().is_ok();
    let is_plain = |word: &&str| !word.is_empty() && !word.contains(';');
    path.iter().all(is_plain)
        && match path {
            [] | ["pulls" | "commits" | "tags" | "languages" | "contributors" | "stargazers" | "subscribers"] => true,
            ["topics" | "forks" | "collaborators" | "releases"] | ["releases", "latest"] | ["releases", "tags", _] => {
                true
            }
            ["issues", _, "timeline", ..] => false,
            ["issues" | "labels" | "milestones" | "assignees" | "branches" | "traffic", ..] => true,
            ["git", "ref" | "refs" | "matching-refs", ..] => true,
            ["pulls" | "releases", number] => is_number(number),
            ["pulls", number, "reviews" | "commits" | "merge" | "requested_reviewers"] => is_number(number),
            ["commits", id, "status" | "statuses" | "pulls"] => id.len() == 40 && hex::decode(id).is_ok(),
            ["actions", "runs" | "workflows"] | ["actions", "runs" | "workflows", _] => true,
            ["actions", "workflows", _, "runs"] | ["actions", "runs", _, "jobs"] => true,
            _ => false,
        }
}

fn asks_for_diff(request: &Outgoing<'_>) -> bool {
    let mut types =
        request.headers.get_all(ACCEPT).iter().map(|it| String::from_utf8_lossy(it.as_bytes()).to_lowercase());
    types.any(|types| types.contains("diff") || types.contains("patch"))
}

/// Either of a push's two requests. They show refs, and no file.
pub fn is_push(request: &Outgoing<'_>, place: &Place) -> bool {
    match place.exact()[..] {
        ["info", "refs"] => request.url.query() == Some("service=git-receive-pack"),
        ["git-receive-pack"] => true,
        _ => false,
    }
}

pub fn refusal(permit: &Permit, hiding: Option<&Hiding>) -> Finding {
    if let Some(Hiding::File(file)) = hiding {
        return for_file(file, &permit.paths);
    }
    let message = format!("this request could show files that are hidden from a {} run", permit.data_class);
    Finding::high("github.hidden-path", message)
        .fix("read this repository's files in the working folder; or the operator raises the skill's `data-class`")
}

fn for_file(file: &Path, rules: &PathRules) -> Finding {
    let (message, remedy) = match rules.range.as_ref().is_some_and(|range| !range.read.covers(file)) {
        true => ("files outside the grant's range".to_owned(), "grants all files"),
        false => (
            format!("{}, which is or was committed and may hold secrets", file.display()),
            "lists its path under `paths.share`, once no commit of it holds a live secret",
        ),
    };
    Finding::high("github.hidden-path", format!("this request could show {message}"))
        .fix(format!("read this repository's files in the working folder; or the operator {remedy}"))
}
