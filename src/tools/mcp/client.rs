//! JSON-RPC with one MCP server, over either transport.

use std::time::Duration;

use serde_json::{Value, json};

use super::remote::Remote;
use super::stdio::Stdio;
use crate::broker::Broker;
use crate::broker::service::Ready;
use crate::error::{Error, Result};
use crate::integrations::Template;
use crate::permit::{McpServer, Way};
use crate::sandbox::Sandbox;
use crate::scope::Scope;
use crate::state::Fate;

pub const VERSION: &str = "2025-11-25";
pub const MAX_MESSAGE: usize = 8 << 20;
const TIME_TO_CANCEL: Duration = Duration::from_secs(2);
const MAX_PAGES: usize = 50;
const MAX_TOOLS: usize = 2000;
/// JSON-RPC's codes for a request that was not understood, and so not carried out.
const NOT_CARRIED_OUT: [i64; 4] = [-32700, -32600, -32601, -32602];

pub struct Client<'a> {
    name: &'a str,
    server: &'a McpServer,
    transport: Transport<'a>,
    last_id: u64,
}

enum Transport<'a> {
    Remote(Remote<'a>),
    Stdio(Box<Stdio<'a>>),
}

/// A message that nothing will refuse any more.
pub struct Request<'a> {
    message: Value,
    ready: Option<Ready<'a>>,
}

/// Why a request has no result, and what is known to have come of it.
pub struct Failure {
    pub error: Error,
    pub fate: Fate,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, fate: Fate::Unknown }
    }
}

impl<'a> Client<'a> {
    pub fn new(
        name: &'a str,
        server: &'a McpServer,
        way: &Way,
        scope: &'a Scope,
        sandbox: &'a Sandbox,
        broker: &'a Broker,
    ) -> Result<Self> {
        let fill = |template: &Template| fill(template, name, server, scope);
        let fill_all = |pairs: &std::collections::BTreeMap<String, Template>| {
            pairs.iter().map(|(key, value)| Ok((key.clone(), fill(value)?))).collect::<Result<Vec<_>>>()
        };
        let transport = match way {
            Way::Remote { url, headers, .. } => {
                Transport::Remote(Remote::new(broker, server, fill(url)?, fill_all(headers)?))
            }
            Way::Stdio { argv, env } => {
                let argv = argv.iter().map(fill).collect::<Result<_>>()?;
                Transport::Stdio(Box::new(Stdio::start(name, scope, sandbox, argv, fill_all(env)?)?))
            }
        };
        Ok(Self { name, server, transport, last_id: 0 })
    }

    pub fn is_in_sandbox(&self) -> bool {
        matches!(self.transport, Transport::Stdio(_))
    }

    /// Of the latest HTTP reply.
    pub fn status(&self) -> Option<u16> {
        if let Transport::Remote(remote) = &self.transport { remote.status } else { None }
    }

    pub async fn initialize(&mut self) -> Result<()> {
        let client = json!({ "name": "skillgate", "version": env!("CARGO_PKG_VERSION") });
        let params = json!({ "protocolVersion": VERSION, "capabilities": {}, "clientInfo": client });
        let request = self.numbered("initialize", &params).await?;
        let result = self.send(request).await?;
        let version =
            result["protocolVersion"].as_str().ok_or_else(|| self.named(broken("named no protocol version")))?;
        if let Transport::Remote(remote) = &mut self.transport {
            remote.version = Some(version.to_owned());
        }
        let request = self.wrap(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await?;
        Ok(self.send(request).await.map(drop)?)
    }

    pub async fn tools(&mut self) -> Result<Vec<Value>> {
        let (mut tools, mut params) = (Vec::new(), json!({}));
        for _ in 0..MAX_PAGES {
            let page = self.read("tools/list", &params).await?;
            tools.extend(page["tools"].as_array().ok_or_else(|| self.named(broken("gave no list of tools")))?.clone());
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                _ if tools.len() > MAX_TOOLS => break,
                Some(cursor) => params = json!({ "cursor": cursor }),
                None => return Ok(tools),
            }
        }
        Err(self.named(broken(&format!("lists over {MAX_TOOLS} tools or {MAX_PAGES} pages of them"))))
    }

    /// A request that changes nothing, so it is made again if the server has forgotten the session.
    pub async fn read(&mut self, method: &str, params: &Value) -> Result<Value> {
        let mut request = self.prepare(method, params).await?;
        let answer = self.send(request).await;
        if !self.has_expired() {
            return Ok(answer?);
        }
        request = self.prepare(method, params).await?;
        Ok(self.send(request).await?)
    }

    pub async fn prepare(&mut self, method: &str, params: &Value) -> Result<Request<'a>> {
        match &mut self.transport {
            Transport::Stdio(stdio) => stdio.require_alive().map_err(|error| named(self.name, error))?,
            Transport::Remote(remote) if remote.has_expired => self.initialize().await?,
            Transport::Remote(_) => {}
        }
        self.numbered(method, params).await
    }

    fn has_expired(&self) -> bool {
        matches!(&self.transport, Transport::Remote(remote) if remote.has_expired)
    }

    async fn numbered(&mut self, method: &str, params: &Value) -> Result<Request<'a>> {
        self.last_id += 1;
        self.wrap(json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params })).await
    }

    async fn wrap(&mut self, message: Value) -> Result<Request<'a>> {
        let ready = match &self.transport {
            Transport::Remote(remote) => Some(remote.prepare(&message).await.map_err(|error| named(self.name, error))?),
            Transport::Stdio(_) => None,
        };
        Ok(Request { message, ready })
    }

    /// Sends it once, and gives its result. That of a notification is null.
    pub async fn send(&mut self, Request { message, ready }: Request<'a>) -> Result<Value, Failure> {
        let timeout = self.server.timeout;
        let exchange = async {
            match (&mut self.transport, ready) {
                (Transport::Remote(remote), Some(ready)) => remote.exchange(ready, &message["id"]).await,
                (Transport::Stdio(stdio), _) => Ok(stdio.exchange(&message).await?),
                (Transport::Remote(_), None) => Err(broken("was not prepared for").into()),
            }
        };
        let Ok(answer) = tokio::time::timeout(timeout.0, exchange).await else {
            let _ = tokio::time::timeout(TIME_TO_CANCEL, self.cancel(&message)).await;
            let late = Error::failed("mcp.timeout", format!("did not answer within {timeout}"))
                .fix(format!("if it needs longer, raise `mcp.{}.timeout` in skillgate.yml", self.name));
            return Err(self.named(late).into());
        };
        let result = answer.and_then(|mut answer| match answer.get("error").filter(|error| !error.is_null()) {
            Some(error) => {
                let is_refusal = error["code"].as_i64().is_some_and(|code| NOT_CARRIED_OUT.contains(&code));
                let message = format!("answered with the error {}: {}", error["code"], error["message"]);
                let fate = if is_refusal { Fate::Failed } else { Fate::Unknown };
                Err(Failure { error: Error::failed("mcp.error", message), fate })
            }
            None if message["id"].is_null() => Ok(Value::Null),
            None if answer["result"].is_object() => Ok(answer["result"].take()),
            None => Err(broken("answered with no result").into()),
        });
        result.map_err(|failure| Failure { error: self.named(failure.error), ..failure })
    }

    /// Tells the server that nobody waits for the answer. Otherwise it works on, and may act after the run has gone on.
    async fn cancel(&mut self, request: &Value) -> Result<()> {
        if request["id"].is_null() || request["method"] == "initialize" {
            return Ok(());
        }
        let params = json!({ "requestId": request["id"], "reason": "timed out" });
        let notice = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params });
        match &mut self.transport {
            Transport::Remote(remote) => remote.tell(&notice).await,
            Transport::Stdio(stdio) => stdio.exchange(&notice).await.map(drop),
        }
    }

    fn named(&self, error: Error) -> Error {
        named(self.name, error)
    }
}

/// A server's words can be of any length, so they are cut, at a space: no secret is left in two.
fn named(server: &str, mut error: Error) -> Error {
    const MAX_SHOWN: usize = 2000;
    for finding in &mut error.findings {
        let message = &finding.message;
        let end = match message.len() > MAX_SHOWN {
            true => message[..message.floor_char_boundary(MAX_SHOWN)].rfind(' ').unwrap_or(0),
            false => message.len(),
        };
        let colon = if finding.rule.starts_with("mcp.") { "" } else { ":" };
        finding.message = format!("the MCP server `{server}`{colon} {}", &message[..end]);
    }
    error
}

pub fn broken(how: &str) -> Error {
    Error::failed("mcp.protocol", how).fix("check that `.mcp.json` names an MCP server")
}

/// What becomes of one message from a server, while the request `id` waits.
pub enum Heard {
    Answer(Value),
    /// The server has asked something, and waits for this reply.
    Question(Value),
    Nothing,
}

pub fn hear(text: &[u8], id: &Value) -> Heard {
    let Ok(message) = serde_json::from_slice::<Value>(text) else { return Heard::Nothing };
    match (message["method"].as_str(), &message["id"]) {
        (None, own) if own == id || own.is_null() && message["error"].is_object() => Heard::Answer(message),
        (None, _) | (_, Value::Null) => Heard::Nothing,
        (Some("ping"), own) => Heard::Question(json!({ "jsonrpc": "2.0", "id": own, "result": {} })),
        // Sampling, roots and elicitation: there is nobody to ask.
        (Some(_), own) => Heard::Question(
            json!({ "jsonrpc": "2.0", "id": own, "error": { "code": -32601, "message": "Method not found" } }),
        ),
    }
}

/// A secret becomes its placeholder, and one of the operator's settings its value.
fn fill(template: &Template, name: &str, server: &McpServer, scope: &Scope) -> Result<String> {
    let value_of = |variable: &str| {
        if server.secrets.contains_key(variable) || scope.permit.secrets.contains_key(variable) {
            return scope.vault.get(variable).map(|_| format!("{{{variable}}}"));
        }
        let setting = scope.env.get(variable).filter(|_| scope.permit.env.iter().any(|it| &**it == variable));
        setting.map(|value| scope.redactor.text(value).to_string())
    };
    template.expand(value_of).map_err(|variable| {
        Error::blocked("secret.missing", format!("the MCP server `{name}` needs {variable}, which is unset or empty"))
            .fix(format!("set {variable} in skillgate's environment"))
    })
}
