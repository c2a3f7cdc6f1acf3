//! The one way to a model. Each call is within the budget, fits the context window, and is accounted for.

use std::sync::MutexGuard;
use std::time::Instant;

use super::budget::Budget;
use super::conversation::{BYTES_PER_TOKEN, Conversation, Tool};
use super::fault::{Fault, MOST_RETRIES};
use super::reply::{Reader, Reply, Stop, Usage};
use super::settings::Settings;
use super::{Model, anthropic, openai, tape, wire};
use crate::config::Api;
use crate::error::{Error, Result};
use crate::event::{Content, Detail, Event, Tokens, Turn};
use crate::finding::{Finding, Severity};
use crate::http;
use crate::scope::Scope;
use crate::secret::Redacted;

/// Dropping results spoils the prompt cache, so it is done seldom and makes much room.
const SHARE_KEPT: f64 = 0.6;

/// A run's dealings with its model.
pub struct Session<'a> {
    model: &'a Model,
    scope: &'a Scope,
    settings: Settings,
    /// The rules of the notices that are given only once.
    warned: Vec<&'static str>,
}

impl<'a> Session<'a> {
    pub fn new(model: &'a Model, scope: &'a Scope) -> Self {
        Self { model, scope, settings: Settings::new(model), warned: Vec::new() }
    }

    pub fn begin(&self, system: &Redacted, tools: &[Tool]) -> Conversation {
        Conversation::new(self.model.provider.api, system, tools)
    }

    /// Fails where the limits leave no room for another call.
    pub fn may_ask(&self, conversation: &Conversation) -> Result<()> {
        self.budget().allowance(conversation.estimate()).map(drop)
    }

    /// The model's next reply. Old results are dropped from `conversation` where it would not fit.
    pub async fn ask(&mut self, conversation: &mut Conversation) -> Result<Reply> {
        loop {
            self.fit(conversation);
            let began = Instant::now();
            let error = match self.exchange(conversation).await {
                Ok((reply, usage)) => {
                    self.scope.events.tell(Detail::Words, || Content::Said(tape::said(&reply)));
                    self.account(conversation, &reply, usage, began);
                    if reply.stop != Stop::ContextFull {
                        return Ok(reply);
                    }
                    self.explain(Fault::too_long(reply.reason))
                }
                Err(error) => error,
            };
            if !self.recover(conversation, &error) {
                return Err(error);
            }
        }
    }

    fn fit(&self, conversation: &mut Conversation) {
        let Some(context) = self.model.context() else { return };
        let (room, needed) = (context.saturating_sub(self.settings.ceiling), conversation.estimate().total());
        if needed > room {
            self.drop_results(conversation, SHARE_KEPT * room as f64 / needed as f64);
        }
    }

    /// Tells whether the request has changed in a way that may mend `error`.
    fn recover(&mut self, conversation: &mut Conversation, error: &Error) -> bool {
        let Some(Finding { rule, message, .. }) = error.findings.first() else { return false };
        let is_too_long = rule == "model.context";
        if is_too_long && self.drop_results(conversation, SHARE_KEPT) {
            return true;
        }
        let change = (is_too_long || rule == "model.rejected").then(|| self.settings.adapt(message)).flatten();
        let notice =
            change.map(|change| Finding::new(Severity::Low, "model.adapted", format!("{message}, so {change}")));
        notice.map(|notice| self.scope.events.emit(Event::Notice(notice))).is_some()
    }

    fn drop_results(&self, conversation: &mut Conversation, share: f64) -> bool {
        let dropped = conversation.shrink(share);
        if dropped > 0 {
            let message = format!("to fit the context window, the oldest tool results were dropped: {dropped}");
            self.scope.events.emit(Event::Notice(Finding::new(Severity::Low, "model.results-dropped", message)));
        }
        dropped > 0
    }

    /// A conversation in, a whole reply out. Nothing else reaches the provider.
    async fn exchange(&self, conversation: &Conversation) -> Result<(Reply, Usage)> {
        if let Some(playback) = &self.scope.playback {
            return self.may_ask(conversation).and_then(|()| tape::play(&**playback));
        }
        let mut attempts = 0;
        http::retry(&self.scope.events, &self.model.provider.name, MOST_RETRIES, || {
            attempts += 1;
            self.attempt(conversation, attempts)
        })
        .await
    }

    async fn attempt(&self, conversation: &Conversation, number: usize) -> Result<(Reply, Usage), http::Fault> {
        let provider = &self.model.provider;
        let judge = |fault: Fault| fault.judge(number, provider, &self.scope.redactor);
        let allowance = self.budget().allowance(conversation.estimate())?;
        let body = conversation.request(&self.settings.for_reply_of(allowance));
        let request = wire::request(&self.scope.http, provider)?.body(body);
        let response = wire::send(request, provider.idle_timeout).await.map_err(judge)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let mut pending = Pending::new(self);
        let received = wire::receive(response, provider.idle_timeout, &mut *pending.reader).await;
        received.and_then(|()| pending.finish()).map_err(|fault| {
            let http::Fault { passing, error, .. } = judge(fault);
            http::Fault { passing, ..http::Fault::of_reply(error, status, &headers) }
        })
    }

    fn explain(&self, fault: Fault) -> Error {
        fault.into_error(&self.model.provider, &self.scope.redactor)
    }

    fn account(&mut self, conversation: &mut Conversation, reply: &Reply, mut usage: Usage, began: Instant) {
        let model = &self.model.name;
        match usage.tokens.total().saturating_sub(usage.tokens.output) {
            0 => {
                let output = usage.tokens.output.max((reply.said.message.len() / BYTES_PER_TOKEN) as u64);
                usage.tokens = Tokens { input: conversation.estimate().total(), output, ..Tokens::default() };
                let message = format!("{} reports no usage, so tokens are estimated from bytes", model.provider);
                self.warn_once("model.usage-unknown", message, "turn on the server's reports of usage");
            }
            _ => conversation.measure(usage.tokens),
        }
        let (tokens, usd, number) = (usage.tokens, self.charge(usage), self.budget().count_turn());
        if usd.is_none() {
            let limit = self.scope.permit.limits.tokens;
            let message = format!("the price of {model} is unknown, so {limit} tokens bound the run in place of `usd`");
            self.warn_once("model.price-unknown", message, "add it under `prices` in skillgate.yml");
        }
        let (stop, millis) = (reply.reason.chars().take(64).collect(), began.elapsed().as_millis() as u64);
        self.scope.events.emit(Event::Turn(Turn { number, model: model.to_string(), tokens, usd, stop, millis }));
    }

    fn charge(&self, usage: Usage) -> Option<f64> {
        // Others that report a `cost` do not say that it is in dollars.
        self.budget().charge(usage.tokens, usage.usd.filter(|_| self.model.provider.is("openrouter")))
    }

    fn warn_once(&mut self, rule: &'static str, message: String, fix: &str) {
        if !self.warned.contains(&rule) {
            self.warned.push(rule);
            self.scope.events.emit(Event::Notice(Finding::new(Severity::Medium, rule, message).fix(fix)));
        }
    }

    fn budget(&self) -> MutexGuard<'_, Budget> {
        self.model.budget()
    }
}

/// A reply on its way. If it breaks off, or the run is stopped, what it is known to have cost still counts.
struct Pending<'a> {
    session: &'a Session<'a>,
    reader: Box<dyn Reader>,
    is_whole: bool,
}

impl<'a> Pending<'a> {
    fn new(session: &'a Session<'a>) -> Self {
        let reader: Box<dyn Reader> = match session.model.provider.api {
            Api::Anthropic => Box::<anthropic::Message>::default(),
            Api::OpenAi => Box::<openai::Completion>::default(),
        };
        Self { session, reader, is_whole: false }
    }

    fn finish(&mut self) -> Result<(Reply, Usage), Fault> {
        let reply = self.reader.finish()?;
        self.is_whole = true;
        Ok((reply, self.reader.usage()))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let (Self { session, .. }, usage) = (&*self, self.reader.usage());
        if !self.is_whole && usage.tokens.total() > 0 {
            let (model, usd) = (session.model.name.to_string(), session.charge(usage));
            session.scope.events.emit(Event::BrokenTurn { model, tokens: usage.tokens, usd });
        }
    }
}
