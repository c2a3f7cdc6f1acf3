//! What the broker reads of a request.

use std::path::Path;
use std::sync::LazyLock;

use bytes::Bytes;
use hyper::header::{CONTENT_RANGE, CONTENT_TYPE, RANGE};
use hyper::{HeaderMap, Request, StatusCode};
use serde_json::{Value, json};

use super::canonical::{self, Canonical};
use super::classify::{self, Class, Outgoing};
use super::placeholder;
use super::range::{self, Cut, Wanted};
use crate::config::Config;
use crate::fuzz::{lines, source};
use crate::permit::{self, Permit};
use crate::secret::Vault;
use crate::skill::{Instructions, Skill};

fn made_canonical(request: Request<Bytes>) -> Option<Canonical> {
    let runtime = tokio::runtime::Builder::new_current_thread().build().expect("a runtime");
    runtime.block_on(canonical::canonical(request)).ok()
}

/// A method, a URL, headers with `|` between them, and a body. A server that makes the request canonical once more
/// finds the one that was matched.
pub fn request(input: &[u8]) {
    let Some([method, url, headers, body]) = lines(input) else { return };
    if let Ok(url) = canonical::url(url) {
        assert_eq!(canonical::url(url.as_str()).as_ref(), Ok(&url));
        assert!(url.username().is_empty() && !url.path().split('/').any(|segment| matches!(segment, "." | "..")));
    }
    let headers = headers.split('|').filter_map(|header| header.split_once(": "));
    let built = headers.fold(Request::builder().method(method).uri(url), |it, (name, value)| it.header(name, value));
    let Some(once) = built.body(Bytes::from(body.to_owned())).ok().and_then(made_canonical) else { return };
    let gone = ["host", "connection", "transfer-encoding", "content-length", "upgrade", "x-http-method-override"];
    assert!(gone.iter().all(|name| !once.headers.contains_key(*name)));
    let Ok(mut again) = Request::builder().method(&once.method).uri(once.url.as_str()).body(once.body.clone()) else {
        return;
    };
    *again.headers_mut() = once.headers.clone();
    let twice = made_canonical(again).expect("a canonical request passes");
    assert_eq!((twice.url, twice.headers, twice.body), (once.url, once.headers, once.body));
}

fn is_read(method: &str, target: &str, media: &str, body: &str) -> Option<bool> {
    static PERMIT: LazyLock<Permit> = LazyLock::new(|| {
        let text = source("---\negress: a.test\n---\n", "SKILL.md").expect("plain text");
        let skill = Skill::parse(text, Path::new("/skills/s/SKILL.md")).expect("a skill");
        permit::decide(&skill, &Config::default(), &Instructions::default(), &Default::default())
            .expect("a permit")
            .permit
    });
    let url = canonical::url(&format!("https://a.test/{target}")).ok()?;
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, media.parse().ok()?)]);
    let request = Outgoing { method: &method.parse().ok()?, url: &url, headers: &headers, body: body.as_bytes() };
    Some(classify::classify(&request, &PERMIT) == Ok(Class::Read))
}

/// A method, a path, a media type and a body. No text around a mutation or a changing call makes it a read.
pub fn class(input: &[u8]) {
    let Some([method, target, media, body]) = lines(input) else { return };
    assert!(is_read(method, target, media, body) != Some(true) || matches!(method, "GET" | "HEAD" | "POST"));
    if is_read("POST", "rpc", media, body) == Some(true) {
        // Another reader, to which the last of two equal keys counts.
        let parsed: Value = serde_json::from_str(body).unwrap_or(json!([]));
        let calls = parsed.as_array().map_or(std::slice::from_ref(&parsed), Vec::as_slice);
        assert!(calls.iter().all(|call| call["method"].as_str().is_some_and(classify::is_standard_read)));
    }
    let is_query = |text: &str| is_read("POST", "graphql", "application/json", &json!({ "query": text }).to_string());
    assert_eq!(is_query(&format!("mutation {{ pay }}{body}")), Some(false));
    if is_query(body) == Some(true) {
        assert_eq!(is_query(&format!("{body}\nmutation {{ pay }}")), Some(false));
    }
}

/// Where a placeholder is said to be a whole field, another parser finds the secret there and nowhere else.
pub fn placeholders(input: &[u8]) {
    let secret = crate::text::sha256(input);
    let found = placeholder::find(input, |name| name == "KEY");
    assert!(found.windows(2).all(|pair| pair[0].at.end <= pair[1].at.start));
    assert!(found.len() >= memchr::memmem::find_iter(input, "{KEY}").count().min(placeholder::MAX_PLACEHOLDERS + 1));
    assert!(found.is_empty() || !placeholder::is_credential(input, &found) || !input.contains(&b','));
    for at in found.iter().map(|placeholder| &placeholder.at) {
        let filled = [&input[..at.start], secret.as_bytes(), &input[at.end..]].concat();
        let parsed = serde_json::from_slice::<Value>(&filled);
        if let (Some(field), Ok(parsed)) = (placeholder::json_field(input, at), &parsed) {
            assert_eq!(parsed[&field], *secret);
        }
        if let Some(field) = placeholder::form_field(input, at).filter(|field| !field.contains(['=', '+'])) {
            assert!(url::form_urlencoded::parse(&filled).any(|(name, value)| name == field && value == secret));
        }
        assert!(!placeholder::is_form(input) || !parsed.is_ok_and(|parsed| parsed.is_object() || parsed.is_array()));
        if placeholder::fits_path(input, at, "/v2/{}") {
            assert_eq!(filled.split(|byte| *byte == b'/').nth(2), Some(secret.as_bytes()));
        }
    }
}

/// A request's range and the reply's. What is passed on was looked at with a margin on each side that has one.
pub fn ranges(input: &[u8]) {
    const MARGIN: u64 = 8 * 16;
    let Some([Ok(asked), Ok(answered)]) = lines(input).map(|lines| lines.map(str::parse)) else { return };
    let vault = Vault::collect(&[("KEY", "8 bytes.")].into_iter().collect(), ["KEY"]);
    let wanted = Wanted::widen(&mut HeaderMap::from_iter([(RANGE, asked)]), &vault);
    let numbers = |headers: &HeaderMap| -> Vec<Option<u64>> {
        let text = String::from_utf8_lossy(headers[CONTENT_RANGE].as_bytes());
        text[6..].splitn(2, '/').flat_map(|part| part.splitn(2, '-')).map(|number| number.parse().ok()).collect()
    };
    let sent = HeaderMap::from_iter([(CONTENT_RANGE, answered)]);
    let (mut status, mut passed) = (StatusCode::PARTIAL_CONTENT, sent.clone());
    let Ok(Cut::Part { keep, length }) = range::cut(wanted, &mut status, &mut passed) else { return };
    let (&[Some(first), Some(last), total, ..], told) = (&numbers(&sent)[..], numbers(&passed)) else {
        panic!("a range that has no ends was cut")
    };
    assert!(!keep.is_empty() && keep.end <= length && length == last - first + 1);
    assert!((first == 0 || keep.start >= MARGIN) && (total == Some(last + 1) || length - keep.end >= MARGIN));
    assert_eq!(told[..2], [Some(first + keep.start), Some(first + keep.end - 1)]);
}
