//! What a request asks its server to do, by the protocol that the endpoint speaks.
//!
//! The sender chooses the body, so a body alone never makes a read: the URL or a route must say that the protocol is
//! spoken there.

use hyper::Method;
use hyper::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Outgoing, graphql, rpc};

/// More than this in one request counts as unreadable.
pub const MAX_OPERATIONS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    /// A GraphQL root field or a JSON-RPC method.
    pub name: Option<String>,
    pub nature: Nature,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Reads,
    /// By its protocol, or because it hides what it does. Only a read route that names it says otherwise.
    Changes,
    /// An effect, unless a read route covers it.
    Unknown,
}

/// `declared`: the operator has named an operation on this very route. Empty only for what can do nothing at all.
pub fn of(request: &Outgoing<'_>, declared: bool) -> Vec<Operation> {
    let whole = |nature| vec![Operation { name: None, nature }];
    let path = request.url.path();
    if matches!(*request.method, Method::GET | Method::HEAD) {
        let shown = |body: &[u8]| graphql::in_json(body).or_else(|| rpc::in_json(body));
        let mut asked = graphql::in_url(request.url, declared).unwrap_or_else(|| whole(Nature::Changes));
        asked.extend(rpc::in_url(request.url));
        if !request.body.is_empty() {
            let hidden = declared || graphql::is_endpoint(path);
            asked.extend(shown(request.body).or_else(|| hidden.then(|| whole(Nature::Changes))).unwrap_or_default());
        }
        return if asked.is_empty() { whole(Nature::Reads) } else { asked };
    }
    if request.method != Method::POST {
        return whole(Nature::Unknown);
    }
    if path.ends_with("/git-receive-pack") {
        // Before a large push, git sends an empty list of updates to try its credentials.
        let is_probe = is_git(request, "receive") && request.body == b"0000";
        return if is_probe { Vec::new() } else { whole(Nature::Changes) };
    }
    if path.ends_with("/git-upload-pack") && is_git(request, "upload") && is_fetch(request.body) {
        return whole(Nature::Reads);
    }
    let (is_graphql, is_rpc) = (declared || graphql::is_endpoint(path), declared || rpc::is_endpoint(path));
    let calls = || {
        let mut calls = rpc::in_json(request.body)?;
        if !declared && !rpc::is_named(request.url) {
            calls.iter_mut().filter(|call| call.nature == Nature::Reads).for_each(|call| call.nature = Nature::Unknown);
        }
        Some(calls)
    };
    let read = || match media_type(request)?.as_str() {
        "application/graphql" if is_graphql => graphql::in_document(str::from_utf8(request.body).ok()?),
        media if is_only_json(media, request.body) => {
            (is_graphql.then(|| graphql::in_json(request.body)).flatten()).or_else(|| is_rpc.then(calls).flatten())
        }
        _ => None,
    };
    // Servers take parameters from the URL before the body, so only a key may stand there.
    let plain_url = request.url.query_pairs().all(|(_, value)| is_placeholder(&value));
    plain_url.then(read).flatten().unwrap_or_else(|| {
        let hides = is_graphql || (is_rpc && memchr::memmem::find(request.body, b"\"jsonrpc\"").is_some());
        whole(if hides { Nature::Changes } else { Nature::Unknown })
    })
}

/// In lower case, and empty where none is given. Absent where a server might decode other text than we do.
fn media_type(request: &Outgoing<'_>) -> Option<String> {
    let mut values = request.headers.get_all(CONTENT_TYPE).iter();
    let value = values.next().map_or(Ok(""), |value| value.to_str()).ok()?.to_lowercase().replace([' ', '"'], "");
    let media = value.strip_suffix(";charset=utf-8").unwrap_or(&value);
    values.next().is_none().then(|| media.to_owned())
}

/// curl calls any body a form. Without a `=`, a server that reads it as one finds no value in it.
fn is_only_json(media: &str, body: &[u8]) -> bool {
    media == "application/json"
        || (matches!(media, "" | "text/plain" | "application/x-www-form-urlencoded") && !body.contains(&b'='))
}

fn is_git(request: &Outgoing<'_>, service: &str) -> bool {
    request.url.query().is_none() && media_type(request) == Some(format!("application/x-git-{service}-pack-request"))
}

/// Whether `body` is nothing but git's packet lines, and opens as a fetch does.
fn is_fetch(body: &[u8]) -> bool {
    let mut rest = body;
    while !rest.is_empty() {
        let length = rest.get(..4).and_then(|hex| usize::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
        let Some(next) = length.and_then(|length| rest.get(length.max(4)..)) else { return false };
        rest = next;
    }
    let opens = |word: &[u8]| body.get(4..).is_some_and(|line| line.starts_with(word));
    body == b"0000" || opens(b"want ") || opens(b"command=ls-refs") || opens(b"command=fetch")
}

/// One JSON object, or a batch of them. `T` must refuse unknown keys, as serde refuses repeated ones.
pub fn objects<T: DeserializeOwned>(body: &[u8]) -> Option<Vec<T>> {
    let whole: &RawValue = serde_json::from_slice(body).ok()?;
    let items = if whole.get().starts_with('[') { serde_json::from_str(whole.get()).ok()? } else { vec![whole] };
    if items.is_empty() || items.len() > MAX_OPERATIONS {
        return None;
    }
    // serde would also fill a struct from an array.
    items.iter().map(|item| item.get().starts_with('{').then(|| serde_json::from_str(item.get()).ok())?).collect()
}

pub fn is_placeholder(text: &str) -> bool {
    let name = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| name.len() > 1 && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_')))
}

/// `v1`, `v2beta` or `2025-01`.
pub fn is_version(segment: &str) -> bool {
    match segment.strip_prefix('v') {
        Some(rest) => rest.trim_end_matches("beta").trim_end_matches("alpha").parse::<u8>().is_ok(),
        None => segment
            .split_once('-')
            .is_some_and(|(year, month)| year.len() == 4 && year.parse::<u16>().is_ok() && month.parse::<u8>().is_ok()),
    }
}
