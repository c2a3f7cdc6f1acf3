//! What is read from GitHub's replies, and what is taken out of them.

use bytes::Bytes;
use hyper::Response;
use hyper::header::CONTENT_LENGTH;
use serde_json::Value;

use crate::broker::canonical::media_type;
use crate::broker::gate::Outcome;
use crate::broker::{Body, Miss, coding};

const CLONE_TOKEN: &[u8] = b"\"temp_clone_token\"";

/// GraphQL answers 200 whatever happened. An error with a type or a code is a refusal; any other may be a timeout.
pub fn outcome(status: u16, body: &[u8]) -> Outcome {
    let reply = serde_json::from_slice::<Value>(body).unwrap_or_default();
    let Some(errors) = reply["errors"].as_array().filter(|errors| status == 200 && !errors.is_empty()) else {
        return Outcome::Answered(status);
    };
    let is_refusal = |error: &Value| {
        error["type"].as_str().is_some_and(|kind| !matches!(kind, "INTERNAL" | "SERVICE_UNAVAILABLE"))
            || error["extensions"]["code"].is_string()
    };
    let did_nothing = reply["data"].as_object().is_none_or(|data| data.values().all(Value::is_null));
    if did_nothing && errors.iter().all(is_refusal) { Outcome::Declined(status) } else { Outcome::Unknown }
}

/// The description of a private repository holds a token that clones it.
pub async fn without_clone_tokens(reply: Response<Body>) -> Result<Response<Body>, Miss> {
    if !media_type(reply.headers()).ends_with("json") {
        return Ok(reply);
    }
    let (parts, body) = coding::whole(reply).await?.into_parts();
    Ok(Response::from_parts(parts, coding::once(blank(&body))))
}

/// It keeps the length.
fn blank(body: &Bytes) -> Bytes {
    let mut blanked = body.to_vec();
    for key in memchr::memmem::find_iter(body, CLONE_TOKEN) {
        let after = body[key + CLONE_TOKEN.len()..].trim_ascii_start();
        let value = after.strip_prefix(b":").and_then(|value| value.trim_ascii_start().strip_prefix(b"\""));
        if let Some((value, length)) = value.and_then(|value| Some((value, memchr::memchr(b'"', value)?))) {
            let span = &mut blanked[body.len() - value.len()..][..=length];
            span.fill(b' ');
            span[0] = b'"';
        }
    }
    blanked.into()
}

pub fn with_body(reply: Response<Bytes>, body: Vec<u8>) -> Response<Body> {
    let (mut parts, _) = reply.into_parts();
    parts.headers.insert(CONTENT_LENGTH, body.len().into());
    Response::from_parts(parts, coding::once(body.into()))
}
