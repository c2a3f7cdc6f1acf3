//! A request and its scrubbed reply, for a recording or from one.

use std::io;
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hyper::Response;
use hyper::header::CONTENT_LENGTH;

use super::audit::Audit;
use super::canonical::Canonical;
use super::gate::Outcome;
use super::{Body, Broker, Miss};
use crate::event::{Answer, Content, Detail, Events, Payload, Sent};
use crate::finding::Finding;
use crate::scope::{Playback, Scope};
use crate::text::sha256;

/// As MCP servers are told it. A recording outlasts an upgrade.
const OWN_VERSION: &str = concat!(r#""name":"skillgate","version":""#, env!("CARGO_PKG_VERSION"), "\"");
const MAX_BODY: usize = 8 << 20;

/// One request on its way. It is inert where no view wants bodies.
pub struct Take(Option<(Events, Sent, Instant)>);

impl Take {
    pub fn begin(scope: &Scope, request: &Canonical, secrets: &[String]) -> Self {
        let wanted = scope.events.wants(Detail::Bodies);
        Self(wanted.then(|| (scope.events.clone(), sent(scope, request, secrets), Instant::now())))
    }

    /// Passes `reply` on. The exchange is emitted once its body is dropped.
    pub fn end(mut self, reply: Result<Response<Body>, Miss>) -> Result<Response<Body>, Miss> {
        match reply {
            Ok(reply) if self.0.is_some() => {
                let headers = reply.headers().iter();
                let headers =
                    headers.map(|(name, value)| format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())));
                let (status, headers) = (reply.status().as_u16(), headers.collect());
                let mut tee = Tee { take: self, status, headers, body: Vec::new(), broken: false };
                return Ok(reply.map(|body| body.inspect(move |piece| tee.push(piece)).boxed()));
            }
            Err(Miss::Refused(ref finding)) => self.emit(Answer::Refused(finding.clone())),
            Err(Miss::Failed(ref finding)) => self.emit(Answer::Failed(finding.clone())),
            Ok(_) | Err(Miss::Withheld(_)) => {}
        }
        reply
    }

    fn emit(&mut self, answer: Answer) {
        if let Some((events, sent, began)) = self.0.take() {
            let millis = began.elapsed().as_millis() as u64;
            events.tell(Detail::Bodies, || Content::Exchange { sent, answer, millis });
        }
    }
}

struct Tee {
    take: Take,
    status: u16,
    headers: Vec<String>,
    body: Vec<u8>,
    broken: bool,
}

impl Tee {
    fn push(&mut self, piece: &io::Result<Bytes>) {
        match piece {
            Ok(piece) if self.body.len() <= MAX_BODY => self.body.extend_from_slice(piece),
            Ok(_) => {}
            Err(_) => self.broken = true,
        }
    }
}

impl Drop for Tee {
    /// The bytes have been scrubbed, so base64 hides nothing from the redactor.
    fn drop(&mut self) {
        let body = match str::from_utf8(&self.body) {
            _ if self.body.len() > MAX_BODY => Payload::TooLarge(MAX_BODY),
            Ok(text) => Payload::Text(text.to_owned().into()),
            Err(_) => Payload::Base64(BASE64_STANDARD.encode(&self.body)),
        };
        let (status, headers, broken) = (self.status, std::mem::take(&mut self.headers), self.broken);
        self.take.emit(Answer::Reply { status, headers, body, broken });
    }
}

fn sent(scope: &Scope, request: &Canonical, secrets: &[String]) -> Sent {
    let body = match str::from_utf8(&request.body) {
        Ok(text) if text.len() <= MAX_BODY => scope.redactor.text(text).replace(OWN_VERSION, r#""name":"skillgate""#),
        _ => format!("({} bytes, sha256 {})", request.body.len(), sha256(scope.redactor.bytes(&request.body))),
    };
    let url = scope.redactor.text(request.url.as_str()).to_string();
    Sent { method: request.method.to_string(), url, secrets: secrets.to_vec(), body: body.into() }
}

/// The recorded answer, in place of sending `request`, and what that answer makes of an effect.
pub fn play(
    broker: &Broker,
    playback: &dyn Playback,
    request: &Canonical,
    secrets: Vec<String>,
) -> (Outcome, Result<Response<Body>, Miss>) {
    let answer = playback.answer(sent(&broker.0.scope, request, &secrets));
    let (status, headers, body, broken) = match answer {
        Answer::Reply { status, headers, body, broken } => (status, headers, body, broken),
        Answer::Refused(finding) => return (Outcome::NotSent, Err(Miss::Refused(finding))),
        Answer::Failed(finding) => {
            let may_have_left = ["broker.no-reply", "broker.stopped"].contains(&finding.rule.as_str());
            return (if may_have_left { Outcome::Unknown } else { Outcome::NotSent }, Err(Miss::Failed(finding)));
        }
    };
    let body = match body {
        Payload::Text(text) => Some(Bytes::from(text.0)),
        Payload::Base64(text) => BASE64_STANDARD.decode(text).ok().map(Bytes::from),
        Payload::TooLarge(_) => None,
    };
    let reply = body.and_then(|body| {
        let mut audit = Audit::begin(broker, request, request.body.len(), secrets);
        audit.request.status = Some(status);
        audit.count(body.len());
        let mut reply = Response::builder().status(status);
        for line in &headers {
            let (name, value) = line.split_once(": ")?;
            // People edit recordings.
            let is_stale = name == CONTENT_LENGTH && !body.is_empty() && !broken;
            reply = if is_stale { reply.header(name, body.len()) } else { reply.header(name, value) };
        }
        let end = broken.then(|| Err(io::ErrorKind::UnexpectedEof.into()));
        reply.body(stream::iter([Ok(body)].into_iter().chain(end)).boxed()).ok()
    });
    let damaged = || Finding::high("recording.invalid", "the recorded reply is not valid HTTP").fix("record it again");
    (Outcome::Answered(status), reply.ok_or_else(|| Miss::Refused(damaged())))
}
