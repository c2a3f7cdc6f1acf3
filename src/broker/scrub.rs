//! Takes every secret out of a reply.

use std::io;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Response, StatusCode};
use tokio::time::{Instant, timeout_at};

use super::audit::Audit;
use super::canonical::{self, Canonical};
use super::pace::Paced;
use super::range::{self, Cut, Wanted};
use super::{Body, Miss, coding};
use crate::event::{Event, Events};
use crate::scope::Scope;

/// A body up to this size is scrubbed whole, so that its length can be stated.
const SMALL: u64 = 256 << 10;
/// A smaller piece, such as an event of a stream, goes on at once. Others wait a moment for a batch to fill.
const RECORD: usize = 2 << 10;
const BATCH: usize = 256 << 10;
const GATHERING: Duration = Duration::from_millis(1);

pub async fn reply(
    scope: &Scope,
    mut upstream: reqwest::Response,
    request: &Canonical,
    wanted: Option<Wanted>,
    mut audit: Audit,
) -> Result<Response<Body>, Miss> {
    let (mut status, mut headers) = (upstream.status(), std::mem::take(upstream.headers_mut()));
    audit.request.status = Some(status.as_u16());
    let carried = audit.request.secrets.clone();
    let body = upstream.bytes_stream().map_err(|error| io::Error::other(error.without_url()));
    let body = body.inspect_ok(move |piece| audit.count(piece.len())).boxed();

    let cut = range::cut(wanted, &mut status, &mut headers)?;
    let has_body =
        request.method != Method::HEAD && !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
    let body = if has_body && cut != Cut::Nothing {
        let body = coding::decode(&mut headers, body).await?;
        let length = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        let scrubber = Paced::new(scope);
        match cut {
            Cut::Part { keep, length } => part(body, scrubber, keep, length, scope.events.clone()),
            _ if length.is_some_and(|length| length <= SMALL) && !headers.contains_key(header::TRANSFER_ENCODING) => {
                with_length(scrubbed(body, scrubber), &mut headers).await
            }
            _ => {
                headers.remove(header::CONTENT_LENGTH);
                scrubbed(body, scrubber)
            }
        }
    } else {
        stream::empty().boxed()
    };
    let mut reply = Response::new(body);
    *reply.status_mut() = status;
    *reply.headers_mut() = scrubbed_headers(scope, headers);
    restore_placeholders(reply.headers_mut(), request, &carried);
    Ok(reply)
}

pub fn scrubbed_headers(scope: &Scope, mut headers: HeaderMap) -> HeaderMap {
    canonical::drop_hop_by_hop(&mut headers);
    // Names arrive in lower case, in which the redactor would not know a secret.
    let hidden = scope
        .vault
        .iter()
        .map(|(_, secret)| secret.expose())
        .filter(|text| scope.redactor.find(text.as_bytes()).is_some());
    let folded: Vec<_> = hidden.map(str::to_ascii_lowercase).collect();
    let is_safe = |name: &str| {
        name != "alt-svc"
            && scope.redactor.find(name.as_bytes()).is_none()
            && !folded.iter().any(|secret| name.contains(secret))
    };
    let safe = headers.iter().filter(|(name, _)| is_safe(name.as_str()));
    safe.filter_map(|(name, value)| {
        Some((name.clone(), HeaderValue::from_bytes(&scope.redactor.bytes(value.as_bytes())).ok()?))
    })
    .collect()
}

/// A redirect within the host often repeats the query. With its placeholders back, `secretcurl -L` can follow it.
fn restore_placeholders(headers: &mut HeaderMap, request: &Canonical, carried: &[String]) {
    let Some(location) = headers.get(header::LOCATION).and_then(|location| location.to_str().ok()) else { return };
    if request.url.join(location).is_ok_and(|next| next.origin() == request.url.origin()) {
        let restore =
            |location: String, name| location.replace(&format!("[redacted:{name}]"), &format!("%7B{name}%7D"));
        if let Ok(restored) = carried.iter().fold(location.to_owned(), restore).parse() {
            headers.insert(header::LOCATION, restored);
        }
    }
}

/// After an error nothing follows: what the scrubber still holds may be the start of a secret.
fn scrubbed(body: Body, scrubber: Paced) -> Body {
    let pieces = stream::unfold(Some((body, scrubber)), |state| async {
        let (mut body, mut scrubber) = state?;
        Some(match gather(&mut body, &mut scrubber).await {
            Ok(true) => (vec![Ok(scrubber.release())], Some((body, scrubber))),
            Ok(false) => (vec![Ok(scrubber.finish())], None),
            Err(error) => (vec![Ok(scrubber.release()), Err(error)], None),
        })
    });
    pieces.flat_map(stream::iter).try_filter(|piece| std::future::ready(!piece.is_empty())).boxed()
}

/// Takes the pieces that come in quick succession: passing on each TLS record alone costs more than its bytes do.
/// False at the body's end.
async fn gather(body: &mut Body, scrubber: &mut Paced) -> io::Result<bool> {
    let mut next = body.try_next().await?;
    let (mut length, deadline) = (0, Instant::now() + GATHERING);
    while let Some(piece) = next {
        length += piece.len();
        scrubber.push(&piece);
        // The client reads into the same memory again, once this is let go.
        drop(piece);
        if !(RECORD..BATCH).contains(&length) {
            return Ok(true);
        }
        let Ok(more) = timeout_at(deadline, body.try_next()).await else { return Ok(true) };
        next = more?;
    }
    Ok(false)
}

async fn with_length(body: Body, headers: &mut HeaderMap) -> Body {
    let pieces: Vec<_> = body.collect().await;
    match pieces.iter().map(|piece| piece.as_ref().ok().map(Bytes::len)).sum::<Option<usize>>() {
        Some(length) => headers.insert(header::CONTENT_LENGTH, length.into()),
        None => headers.remove(header::CONTENT_LENGTH),
    };
    stream::iter(pieces).boxed()
}

/// The bytes `keep` of a body of `length` bytes. A secret anywhere in it ends the stream with an error, since its mark
/// would move all that follows.
fn part(body: Body, scrubber: Paced, keep: Range<u64>, length: u64, events: Events) -> Body {
    let (mut scrubber, mut read, mut passed) = (Some(scrubber), 0, 0);
    let mut cut = move |piece: Option<Bytes>| {
        let Some(mut open) = scrubber.take() else { return Ok(Bytes::new()) };
        let safe = match piece {
            Some(piece) => {
                read += piece.len() as u64;
                open.push(&piece);
                if open.found_secret() {
                    events.emit(Event::Refusal(range::unchecked()));
                    return Err(io::Error::other(range::unchecked().to_string()));
                }
                scrubber.insert(open).release()
            }
            None if read < length => return Err(io::ErrorKind::UnexpectedEof.into()),
            None => open.finish(),
        };
        let within = |offset: u64| offset.saturating_sub(passed).min(safe.len() as u64) as usize;
        let kept = within(keep.start)..within(keep.end);
        passed += safe.len() as u64;
        Ok(safe.slice(kept))
    };
    let pieces = body.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |piece| cut(piece?));
    pieces.try_filter(|piece| std::future::ready(!piece.is_empty())).boxed()
}
