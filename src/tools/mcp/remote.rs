//! MCP's streamable HTTP, through the broker.

use std::time::Duration;

use futures_util::TryStreamExt;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, StatusCode};
use serde_json::Value;

use super::client::{Failure, Heard, MAX_MESSAGE, broken, hear};
use crate::broker::service::{self, NoReply, Ready};
use crate::broker::{Body, Broker};
use crate::error::{Error, Result};
use crate::http::sse;
use crate::permit::McpServer;
use crate::state::Fate;

const SESSION: &str = "mcp-session-id";
const MAX_QUESTIONS: usize = 20;
/// Before a stream is taken up again: where the server names no wait, and the least.
const USUAL_WAIT: Duration = Duration::from_secs(1);
const LEAST_WAIT: Duration = Duration::from_millis(100);

pub struct Remote<'a> {
    broker: &'a Broker,
    server: &'a McpServer,
    /// With placeholders, as `headers` are.
    url: String,
    headers: Vec<(String, String)>,
    session: Option<HeaderValue>,
    pub version: Option<String>,
    /// The server has forgotten the session.
    pub has_expired: bool,
    /// Of the latest reply.
    pub status: Option<u16>,
}

impl<'a> Remote<'a> {
    pub fn new(broker: &'a Broker, server: &'a McpServer, url: String, headers: Vec<(String, String)>) -> Self {
        Self { broker, server, url, headers, session: None, version: None, has_expired: false, status: None }
    }

    pub async fn prepare(&self, message: &Value) -> Result<Ready<'a>> {
        self.request(Method::POST, None, message.to_string()).await
    }

    /// Sends a message that has no answer, beside the request under way.
    pub async fn tell(&self, message: &Value) -> Result<()> {
        self.prepare(message).await?.send().await.map(drop).map_err(|miss| miss.error)
    }

    async fn request(&self, method: Method, last_event: Option<&str>, body: String) -> Result<Ready<'a>> {
        let unfit = || Error::invalid("mcp.unusable", "has a URL or a header that HTTP does not allow");
        let url: url::Url = self.url.parse().map_err(|_| unfit())?;
        let mut request = Request::builder()
            .method(method)
            .uri(url.as_str().replace('{', "%7B").replace('}', "%7D"))
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, text/event-stream");
        let is_own = |name: &str| [CONTENT_TYPE, ACCEPT].iter().any(|own| name.eq_ignore_ascii_case(own.as_str()));
        for (name, value) in self.headers.iter().filter(|(name, _)| !is_own(name)) {
            request = request.header(name, value.trim());
        }
        if let Some(session) = &self.session {
            request = request.header(SESSION, session);
        }
        if let Some(version) = &self.version {
            request = request.header("mcp-protocol-version", version);
        }
        if let Some(id) = last_event {
            request = request.header("last-event-id", id);
        }
        let request = request.body(body.into()).map_err(|_| unfit())?;
        Ok(self.broker.for_service(request, &self.server.secrets).await?)
    }

    /// The answer to the request `id`, which is null for a notification.
    pub async fn exchange(&mut self, ready: Ready<'_>, id: &Value) -> Result<Value, Failure> {
        self.status = None;
        let reply = ready.send().await.map_err(|NoReply { error, may_have_arrived }| Failure {
            error,
            fate: if may_have_arrived { Fate::Unknown } else { Fate::NotSent },
        })?;
        let (parts, body) = reply.into_parts();
        self.status = Some(parts.status.as_u16());
        if !parts.status.is_success() {
            let words = service::read(body, 64 << 10).await.unwrap_or_default();
            return Err(self.turned_down(parts.status, String::from_utf8_lossy(&words).trim()));
        }
        self.has_expired = false;
        self.session = self.session.take().or_else(|| parts.headers.get(SESSION).cloned());
        if id.is_null() {
            return Ok(Value::Null);
        }
        let kind = parts.headers.get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        if kind.is_some_and(|kind| kind.starts_with(b"text/event-stream")) {
            return Ok(self.listen(body, id).await?);
        }
        match hear(&service::read(body, MAX_MESSAGE).await?, id) {
            Heard::Answer(answer) => Ok(answer),
            _ => Err(broken("gave a reply that is not the answer in JSON-RPC").into()),
        }
    }

    /// A server that numbers its events may close the connection at any time, and expects to be asked for the rest.
    async fn listen(&self, mut body: Body, id: &Value) -> Result<Value> {
        let (mut parser, mut questions) = (sse::Parser::default(), 0);
        let (mut last_event, mut wait) = (None, USUAL_WAIT);
        loop {
            let piece = body.try_next().await;
            let events = match &piece {
                Ok(Some(bytes)) => parser.push(bytes),
                // An event that lacks its end may be only a part, which must come again: its id does not count.
                Ok(None) => Vec::from_iter(parser.finish().map(|event| sse::Event { id: None, ..event })),
                Err(_) => Vec::new(),
            };
            if events.iter().map(|event| event.data.len()).chain([parser.held()]).any(|size| size > MAX_MESSAGE) {
                return Err(broken("sent a message of over 8 MiB"));
            }
            for event in events {
                (last_event, wait) = (event.id.or(last_event), event.retry.unwrap_or(wait));
                match hear(event.data.as_bytes(), id) {
                    Heard::Answer(answer) => return Ok(answer),
                    Heard::Question(reply) if questions < MAX_QUESTIONS => {
                        questions += 1;
                        self.tell(&reply).await?;
                    }
                    _ => {}
                }
            }
            let ending = match piece {
                Ok(Some(_)) => continue,
                Ok(None) => broken("ended its reply without the answer"),
                Err(error) => broken(&format!("broke off its reply: {error}")),
            };
            let Some(last_event) = last_event.as_deref().filter(|id| !id.is_empty()) else { return Err(ending) };
            tokio::time::sleep(wait.max(LEAST_WAIT)).await;
            let rest = self.request(Method::GET, Some(last_event), String::new()).await?.send().await;
            body = rest.ok().filter(|rest| rest.status() == StatusCode::OK).ok_or(ending)?.into_body();
            parser = sse::Parser::default();
        }
    }

    fn turned_down(&mut self, status: StatusCode, words: &str) -> Failure {
        let error = |rule, fix: &str| Error::failed(rule, format!("answered {status}: {words}")).fix(fix);
        let error = match status.as_u16() {
            401 | 403 => error("mcp.login", "check the token in its `headers`; skillgate does not log in by OAuth"),
            404 if self.session.is_some() => {
                (self.session, self.version, self.has_expired) = (None, None, true);
                error("mcp.session-ended", "the next request starts a new session")
            }
            404 | 405 if self.version.is_none() => error(
                "mcp.not-streamable",
                "it may offer only the legacy SSE transport, which skillgate does not speak: \
                 use its streamable HTTP endpoint, which often ends in /mcp",
            ),
            300..=399 => error("mcp.status", "redirects are not followed: write the final URL in .mcp.json"),
            _ => error("mcp.status", "check the server's state"),
        };
        Failure {
            error,
            fate: if matches!(status.as_u16(), 307 | 308 | 400..=498) { Fate::Failed } else { Fate::Unknown },
        }
    }
}
