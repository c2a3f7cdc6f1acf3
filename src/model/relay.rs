//! Passes another program's Messages requests to the provider, with the real key and within the run's budget.

use std::collections::BTreeMap;
use std::time::Instant;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::budget::Prompt;
use super::fault::Fault;
use super::provider::{self, SUBSCRIPTION};
use super::reply::{Reader, Reply, Usage, text_of};
use super::{Model, anthropic, wire};
use crate::config::{Api, Config};
use crate::error::{Context, Error, Result};
use crate::scope::Scope;

const PROVIDER: &str = "anthropic";
/// The starts of the names of the headers in which a client describes itself and its request.
const PASSED_HEADERS: [&str; 6] = ["anthropic-", "accept", "user-agent", "x-app", "x-claude-code-", "x-stainless-"];

pub struct Relay<'a> {
    model: &'a Model,
    scope: &'a Scope,
    /// The size in bytes of the latest request, and the tokens that the provider counted in it.
    measured: (usize, u64),
}

/// A whole reply, read, and as its client expects it.
pub struct Relayed {
    pub reply: Reply,
    pub content_type: &'static str,
    /// Redacted.
    pub body: String,
}

impl Model {
    /// Like `choose`, but a subscription's token goes before Anthropic's API key.
    pub fn for_claude_code(scope: &Scope, config: &Config) -> Result<Self> {
        let name = scope.permit.model.clone().unwrap_or_else(provider::claude);
        let mut config = config.clone();
        if scope.vault.get(SUBSCRIPTION).is_some() {
            let key = &mut config.providers.entry(PROVIDER.to_owned()).or_default().key;
            *key = key.take().or(SUBSCRIPTION.parse().ok());
        }
        let is_anthropic = name.provider == PROVIDER;
        let model = Self::named(name, scope, &config).map_err(|error| match error.findings.first() {
            Some(finding) if is_anthropic && finding.rule == "model.no-key" => {
                error.fix(format!("set that, or {SUBSCRIPTION} to what `claude setup-token` prints"))
            }
            _ => error,
        })?;
        if model.provider.api != Api::Anthropic {
            return Err(Error::invalid("model.provider", format!("Claude Code cannot talk to {}", model.name))
                .fix("use a model of a provider with `api: anthropic`, or `engine: agent`"));
        }
        Ok(model)
    }

    pub fn is_by_subscription(&self) -> bool {
        self.provider.key.as_ref().is_some_and(|(variable, _)| variable == SUBSCRIPTION)
    }
}

impl<'a> Relay<'a> {
    pub fn new(model: &'a Model, scope: &'a Scope) -> Self {
        Self { model, scope, measured: (0, 0) }
    }

    /// Fails where the limits leave no room for another call.
    pub fn may_ask(&self) -> Result<()> {
        self.model.budget().allowance(Prompt::grown(self.measured.1, 0)).map(drop)
    }

    /// The reply is read to its end first, so its client meets no broken one and acts on none that is over a limit.
    pub async fn pass(&mut self, query: Option<&str>, headers: &HeaderMap, body: &[u8]) -> Result<Relayed> {
        let (model, scope, began) = (self.model, self.scope, Instant::now());
        // A shorter request has been compacted, so the last count says nothing of it.
        let (known, counted) = Some(self.measured).filter(|(known, _)| *known <= body.len()).unwrap_or_default();
        let prompt = Prompt::grown(counted, body.len() - known);
        let request = || {
            let allowance = model.budget().allowance(prompt)?;
            Ok(self.request(query, headers)?.body(within(body, allowance)?))
        };
        let (reply, transcript) = model.reply(scope, request, Box::<Transcript>::default).await?;
        let usage = transcript.usage();
        model.count_turn(scope, &reply, usage, prompt.likely, began);
        self.measured = (body.len(), usage.prompt().unwrap_or(prompt.likely));
        let body = scope.redactor.text(&transcript.body).to_string();
        let content_type = if body.starts_with("event:") { "text/event-stream" } else { "application/json" };
        Ok(Relayed { reply, content_type, body })
    }

    fn request(&self, query: Option<&str>, headers: &HeaderMap) -> Result<RequestBuilder> {
        let provider = &self.model.provider;
        let is_passed = |name: &str| name != "accept-encoding" && PASSED_HEADERS.iter().any(|it| name.starts_with(it));
        let headers = headers.iter().filter(|(name, _)| is_passed(name.as_str()));
        let mut url = provider.endpoint.clone();
        url.set_query(query.filter(|query| *query == "beta=true").or(provider.endpoint.query()));
        let request = wire::request(&self.scope.http, provider, Method::POST, &url)?;
        Ok(request.headers(headers.map(|(name, value)| (name.clone(), value.clone())).collect()))
    }
}

/// The request as it came, unless it asks for a longer reply than the run can afford.
fn within(body: &[u8], allowance: u64) -> Result<Vec<u8>> {
    const DOING: &str = "cannot read Claude Code's request";
    let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(body).context(DOING)?;
    let field = |name: &str| fields.get(name).and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok());
    if field("max_tokens").and_then(|asked| asked.as_u64()).is_some_and(|asked| asked <= allowance) {
        return Ok(body.to_vec());
    }
    // The API refuses a budget for thinking that the reply has no room for.
    if field("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64()) >= Some(allowance) {
        fields.remove("thinking");
    }
    fields.insert("max_tokens".to_owned(), to_raw_value(&allowance).context(DOING)?);
    serde_json::to_vec(&fields).context(DOING)
}

/// Reads a reply, and keeps its text for the client.
#[derive(Default)]
struct Transcript {
    message: anthropic::Message,
    body: String,
}

impl Reader for Transcript {
    fn event(&mut self, data: &str) -> Result<bool, Fault> {
        if let Ok(event) = serde_json::from_str::<Value>(data) {
            self.body.extend(["event: ", text_of(&event["type"]), "\ndata: ", &data.replace('\n', " "), "\n\n"]);
        }
        self.message.event(data)
    }

    fn whole(&mut self, body: &str) -> Result<(), Fault> {
        self.body = body.to_owned();
        self.message.whole(body)
    }

    fn usage(&self) -> Usage {
        self.message.usage()
    }

    fn finish(&mut self) -> Result<Reply, Fault> {
        self.message.finish()
    }
}
