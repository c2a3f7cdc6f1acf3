//! MCP's streamable HTTP, through the broker.

use futures_util::TryStreamExt;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::{Request, StatusCode};
use serde_json::Value;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::client::{Failure, Heard, MAX_MESSAGE, broken, hear};
use crate::broker::service::{self, NoReply, Ready};
use crate::broker::{Body, Broker};
use crate::error::{Error, Result};
use crate::permit::McpServer;
use crate::state::Fate;

const SESSION: &str = "mcp-session-id";
const MAX_QUESTIONS: usize = 20;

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
        let unfit = || Error::invalid("mcp.unusable", "has a URL or a header that HTTP does not allow");
        let url: url::Url = self.url.parse().map_err(|_| unfit())?;
        let mut request = Request::post(url.as_str().replace('{', "%7B").replace('}', "%7D"))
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
        let request = request.body(message.to_string().into()).map_err(|_| unfit())?;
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

    async fn listen(&self, body: Body, id: &Value) -> Result<Value> {
        let mut lines = FramedRead::new(StreamReader::new(body), LinesCodec::new_with_max_length(MAX_MESSAGE));
        let (mut data, mut questions) = (String::new(), 0);
        loop {
            let line = lines.try_next().await.map_err(|error| broken(&format!("broke off its reply: {error}")))?;
            if let Some(line) = line.as_ref().filter(|line| !line.is_empty()) {
                data.extend(line.strip_prefix("data:").into_iter().flat_map(|piece| [piece, "\n"]));
                if data.len() > MAX_MESSAGE {
                    return Err(broken("sent a message of over 8 MiB"));
                }
                continue;
            }
            match hear(std::mem::take(&mut data).as_bytes(), id) {
                Heard::Answer(answer) => return Ok(answer),
                _ if line.is_none() => return Err(broken("ended its reply without the answer")),
                Heard::Question(reply) if questions < MAX_QUESTIONS => {
                    questions += 1;
                    self.prepare(&reply).await?.send().await.map_err(|miss| miss.error)?;
                }
                _ => {}
            }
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
