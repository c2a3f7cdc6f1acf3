//! One of the operator's channels, and a request to it. Its secrets are exposed here and nowhere else.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::render;
use super::spans::{Span, one_line};
use crate::config::Channel;
use crate::error::{Error, Result};
use crate::http::{self, Fault, Reuse};
use crate::scope::Scope;

/// The message did not arrive.
pub const FAILED: &str = "notify.failed";
/// It may have.
pub const UNKNOWN: &str = "notify.unknown";
const RETRIES: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(35);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 256 << 10;
const MAX_REASON_CHARS: usize = 200;

pub struct Target<'a> {
    scope: &'a Scope,
    pub channel: Channel,
    /// The values of `Channel::secrets`.
    values: Vec<&'a str>,
}

impl<'a> Target<'a> {
    /// The permit's channels that are set.
    pub fn all(scope: &'a Scope) -> Vec<Self> {
        let target = |&channel: &Channel| {
            let values = channel.secrets().iter().map(|name| scope.env.get(name)).collect::<Option<_>>()?;
            Some(Self { scope, channel, values })
        };
        scope.permit.notify.channels.iter().filter_map(target).collect()
    }

    /// The least time between two requests that the service asks for.
    pub fn pace(&self) -> Duration {
        match self.channel {
            Channel::Slack | Channel::Telegram => Duration::from_secs(1),
            Channel::Discord | Channel::Email => Duration::from_millis(500),
        }
    }

    pub fn bodies(&self, spans: &[Span], title: &str) -> Vec<Value> {
        let Scope { env, permit, .. } = self.scope;
        match self.channel {
            Channel::Slack => render::slack(spans),
            Channel::Discord => render::discord(spans),
            Channel::Telegram => render::telegram(spans, self.values[1]),
            Channel::Email => {
                let (text, html) = render::email(spans);
                let prefix = env.get("NOTIFY_EMAIL_SUBJECT_PREFIX").unwrap_or("[skillgate]");
                let subject =
                    one_line(&format!("{prefix} {}", if title.trim().is_empty() { &permit.skill } else { title }));
                let from = env.get("NOTIFY_EMAIL_FROM").unwrap_or("onboarding@resend.dev");
                let to: Vec<_> = self.recipients().collect();
                vec![json!({ "from": from, "to": to, "subject": subject, "text": text, "html": html })]
            }
        }
    }

    /// Tells a message from others. The channel's secrets go into it, so that nobody can test a guess against it.
    pub fn mark(&self, parts: &[Value]) -> String {
        crate::text::sha256(json!([self.values, parts]).to_string())[..16].to_owned()
    }

    fn recipients(&self) -> impl Iterator<Item = &str> {
        self.values[1..].iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty())
    }

    /// It is tried again only where it cannot have arrived: with no connection, or after a 429.
    pub async fn post(&self, body: &Value) -> Result<()> {
        let url = self.url()?;
        http::retry(&self.scope.events, &self.channel.to_string(), RETRIES, || self.attempt(&url, body)).await
    }

    fn url(&self) -> Result<Url> {
        let address = match self.channel {
            Channel::Slack | Channel::Discord => self.values[0].to_owned(),
            Channel::Telegram => format!("https://api.telegram.org/bot{}/sendMessage", self.values[0]),
            Channel::Email => "https://api.resend.com/emails".to_owned(),
        };
        let is_safe = |url: &Url| url.scheme() == "https" || url.scheme() == "http" && http::is_loopback(url);
        let mut url = address
            .parse()
            .ok()
            .filter(is_safe)
            .ok_or_else(|| Error::failed(FAILED, format!("{} is not an https URL", self.channel.secrets()[0])))?;
        if self.channel == Channel::Discord && !url.query_pairs().any(|(name, _)| name == "wait") {
            // Without it Discord answers before it has kept the message.
            url.query_pairs_mut().append_pair("wait", "true");
        }
        Ok(url)
    }

    async fn attempt(&self, url: &Url, body: &Value) -> Result<(), Fault> {
        let mut request = self.scope.http.request_at(Method::POST, url, &[], Reuse::Never)?.timeout(TIMEOUT).json(body);
        if self.channel == Channel::Email {
            request = request.bearer_auth(self.values[0]);
        }
        let reply = request.send().await.map_err(|error| {
            let (never_left, fault) = (error.is_connect() || error.is_builder(), Fault::from(error));
            let reason = self.without_secrets(url, &crate::record::reason(&fault.error));
            let error = Error::failed(if never_left { FAILED } else { UNKNOWN }, reason);
            Fault { error, passing: never_left && fault.passing, wait: None }
        })?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        if status.is_success() {
            return Ok(());
        }
        let text = String::from_utf8_lossy(&http::read(reply, MAX_REPLY_BYTES).await.unwrap_or_default()).into_owned();
        let json: Value = serde_json::from_str(&text).unwrap_or_default();
        let said = json["description"].as_str().or(json["message"].as_str()).unwrap_or(&text);
        let said: String = one_line(&self.without_secrets(url, said)).chars().take(MAX_REASON_CHARS).collect();
        let rule = if status.is_server_error() { UNKNOWN } else { FAILED };
        let fault =
            Fault::of_reply(Error::failed(rule, format!("status {} {said}", status.as_u16())), status, &headers);
        let asked = json["retry_after"].as_f64().or(json["parameters"]["retry_after"].as_f64());
        let wait = asked.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).max(fault.wait);
        let passing = status == StatusCode::TOO_MANY_REQUESTS && wait.is_none_or(|wait| wait <= LONGEST_WAIT);
        Err(Fault { passing, wait, ..fault })
    }

    /// A service may quote a piece of the webhook's path or a recipient, which the redactor does not look for.
    fn without_secrets(&self, url: &Url, text: &str) -> String {
        let pieces = url.path().split(['/', ':']).filter(|piece| piece.len() >= 8).chain(self.recipients());
        pieces.fold(self.scope.redactor.text(text).to_string(), |text, piece| text.replace(piece, "…"))
    }
}
