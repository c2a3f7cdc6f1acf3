//! Why a call to a model failed, and so what can be done about it. Pure.

use serde_json::Value;

use super::provider::Provider;
use super::reply::text_of;
use crate::error::Error;
use crate::http;
use crate::secret::Redactor;

/// Providers report spent credit as 400, 402, 403 or 429, so only their words tell it from a bad key or a rate limit.
const OUT_OF_CREDIT: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "credit balance",
    "credit_balance",
    "spend_limit",
    "usage_limit",
    "api usage limits",
    "key limit exceeded",
    "budget limit exceeded",
];
const TOO_LONG: &[&str] = &[
    "prompt is too long",
    "request_too_large",
    "context_length",
    "context length",
    "context limit",
    "context size",
    "context window",
    "exceeds the maximum number of tokens",
];
const MAX_SHOWN: usize = 400;
/// The waits add up to over a minute, which is the span of most rate limits.
pub const MOST_RETRIES: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// A rate limit or an overload.
    Busy,
    /// A fault of the server or of the network.
    Broken,
    TooLong,
    Quota,
    Login,
    /// The same request would fail again.
    Rejected,
}

#[derive(Debug)]
pub struct Fault {
    kind: Kind,
    /// It holds the provider's words, and is not redacted.
    message: String,
}

impl Fault {
    pub fn broken(message: impl Into<String>) -> Self {
        Self { kind: Kind::Broken, message: message.into() }
    }

    pub fn rejected(message: impl Into<String>) -> Self {
        Self { kind: Kind::Rejected, ..Self::broken(message) }
    }

    pub fn too_long(message: String) -> Self {
        Self { kind: Kind::TooLong, message }
    }

    pub fn of_network(fault: http::Fault) -> Self {
        Self {
            kind: if fault.passing { Kind::Broken } else { Kind::Rejected },
            message: fault.error.findings.into_iter().map(|finding| finding.message).collect(),
        }
    }

    pub fn foreign(body: &str) -> Self {
        Self::rejected(format!("the reply is not in the provider's `api`: {body}"))
    }

    pub fn of_status(status: u16, body: &str) -> Self {
        let json = serde_json::from_str::<Value>(body).unwrap_or_default();
        let words = json.get("error").and_then(words).or_else(|| words(&json));
        let message = format!("status {status}: {}", words.as_deref().unwrap_or(body));
        Self { kind: classify(status, body), message }
    }

    /// Fails where a reply that began with status 200 carries an error after all.
    pub fn check(object: &Value) -> Result<(), Self> {
        let Some(error) = object.get("error").filter(|error| !error.is_null()) else { return Ok(()) };
        let named = match text_of(&error["type"]) {
            "invalid_request_error" | "not_found_error" => 400,
            "authentication_error" | "permission_error" => 401,
            "rate_limit_error" | "overloaded_error" => 429,
            _ => 500,
        };
        let status = error["code"].as_u64().filter(|code| (400..600).contains(code)).map_or(named, |code| code as u16);
        let body = error.to_string();
        Err(Self { kind: classify(status, &body), message: words(error).unwrap_or(body) })
    }

    /// How often a call that fails like this is tried again.
    fn retries(&self) -> usize {
        match self.kind {
            Kind::Busy => MOST_RETRIES,
            Kind::Broken => 3,
            _ => 0,
        }
    }

    /// As the fault of the attempt `number`.
    pub fn judge(self, number: usize, provider: &Provider, redactor: &Redactor) -> http::Fault {
        http::Fault { passing: number <= self.retries(), error: self.into_error(provider, redactor), wait: None }
    }

    pub fn into_error(self, provider: &Provider, redactor: &Redactor) -> Error {
        let (rule, problem, fix) = match self.kind {
            Kind::Busy => ("model.busy", "is too busy", "run it later, or run fewer skills at once".to_owned()),
            Kind::Broken => ("model.unavailable", "is not working", "check its address and its status".to_owned()),
            Kind::TooLong => (
                "model.context",
                "has no room for the conversation",
                "shorten the skill or CLAUDE.md, or use a model with a larger context window".to_owned(),
            ),
            Kind::Quota => (
                "model.quota",
                "says that the account's credit or quota is spent",
                "add credit, or raise the account's spending limit".to_owned(),
            ),
            Kind::Login => (
                "model.login",
                "refuses the login",
                provider.key.as_ref().map_or("give the provider a `key` in skillgate.yml".to_owned(), |(key, _)| {
                    format!("check that {key} is a current key that may use this model")
                }),
            ),
            Kind::Rejected => (
                "model.rejected",
                "cannot serve the request",
                "check the model's name, and the provider's `url` and `api`".to_owned(),
            ),
        };
        Error::failed(rule, format!("{} {problem} ({})", provider.name, excerpt(&self.message, redactor))).fix(fix)
    }
}

/// The start of a provider's text, on one line. It is redacted first: a secret that is cut in two would not be found.
fn excerpt(text: &str, redactor: &Redactor) -> String {
    let start: String = redactor.text(text).chars().take(MAX_SHOWN).collect();
    start.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn words(error: &Value) -> Option<String> {
    let message = error.as_str().or(error["message"].as_str())?;
    // OpenRouter says only that the provider returned an error, and keeps the provider's words here.
    Some(error["metadata"]["raw"].as_str().map_or(message.to_owned(), |raw| format!("{message}: {raw}")))
}

fn classify(status: u16, body: &str) -> Kind {
    let body = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    match status {
        // OpenRouter holds credit back for the requests that are under way.
        402 if says(&["in_flight_budget_exhausted", "openrouter_in_flight_budget"]) => Kind::Busy,
        402 => Kind::Quota,
        _ if says(OUT_OF_CREDIT) => Kind::Quota,
        // OpenRouter answers 403 to a prompt that its moderation flags.
        403 if says(&["flagged"]) => Kind::Rejected,
        401 | 403 => Kind::Login,
        // OpenAI's words for one request that is larger than a whole minute's allowance.
        429 if says(&["request too large"]) => Kind::TooLong,
        429 | 503 | 529 => Kind::Busy,
        413 => Kind::TooLong,
        _ if says(TOO_LONG) => Kind::TooLong,
        408 | 409 | 500.. => Kind::Broken,
        _ => Kind::Rejected,
    }
}
