//! A conversation with a model. Each call is within the budget, fits the context window, and is accounted for.

use std::time::Instant;

use reqwest::Method;

use super::conversation::{Conversation, Tool};
use super::fault::Fault;
use super::reply::{Reader, Reply, Stop, Usage};
use super::settings::Settings;
use super::{Model, anthropic, ollama, openai, tape, wire};
use crate::config::Api;
use crate::error::{Error, Result};
use crate::event::{Content, Detail, Event};
use crate::finding::{Finding, Severity};
use crate::scope::Scope;
use crate::secret::Redacted;

/// Dropping results spoils the prompt cache, so it is done seldom and makes much room.
const SHARE_KEPT: f64 = 0.6;

/// A run's dealings with its model.
pub struct Session<'a> {
    model: &'a Model,
    scope: &'a Scope,
    settings: Settings,
    /// Once Ollama has been asked: the size past which it would cut a prompt in silence, if it told.
    ollama_window: Option<Option<u64>>,
    /// The rules of the notices that are given only once.
    warned: Vec<&'static str>,
}

impl<'a> Session<'a> {
    pub fn new(model: &'a Model, scope: &'a Scope) -> Self {
        Self { model, scope, settings: Settings::new(model), ollama_window: None, warned: Vec::new() }
    }

    pub fn begin(&self, system: &Redacted, tools: &[Tool]) -> Conversation {
        Conversation::new(self.model.provider.api, system, tools)
    }

    /// Fails where the limits leave no room for another call.
    pub fn may_ask(&self, conversation: &Conversation) -> Result<()> {
        self.model.budget().allowance(conversation.estimate()).map(drop)
    }

    /// The model's next reply. Old results are dropped from `conversation` where it would not fit.
    pub async fn ask(&mut self, conversation: &mut Conversation) -> Result<Reply> {
        loop {
            self.fit(conversation);
            match self.turn(conversation).await {
                Err(error) if self.recover(conversation, &error) => {}
                ended => return ended,
            }
        }
    }

    async fn turn(&mut self, conversation: &mut Conversation) -> Result<Reply> {
        let (began, estimate) = (Instant::now(), conversation.estimate().likely);
        self.require_uncut(estimate)?;
        let (reply, usage, is_from_ollama) = self.exchange(conversation).await?;
        self.scope.events.tell(Detail::Words, || Content::Said(tape::said(&reply)));
        self.account(conversation, &reply, usage, began);
        if is_from_ollama && self.ollama_window.is_none() {
            self.ollama_window = Some(ollama::window(self.model, &self.scope.http).await);
            self.require_uncut(estimate)?;
        }
        if reply.stop == Stop::ContextFull { Err(self.too_long(reply.reason)) } else { Ok(reply) }
    }

    fn require_uncut(&self, tokens: u64) -> Result<()> {
        let Some(window) = self.ollama_window.flatten().filter(|window| tokens > *window) else { return Ok(()) };
        let error = self.too_long(format!("Ollama cuts a prompt of about {tokens} tokens to its window of {window}"));
        Err(error.fix("start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or shorten the skill or CLAUDE.md"))
    }

    fn fit(&self, conversation: &mut Conversation) {
        let Some(context) = self.model.context().into_iter().chain(self.ollama_window.flatten()).min() else { return };
        let (room, needed) = (context - self.settings.ceiling.min(context.div_ceil(4)), conversation.estimate().likely);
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

    /// A whole reply, its usage, and whether it is from Ollama.
    async fn exchange(&self, conversation: &Conversation) -> Result<(Reply, Usage, bool)> {
        let Self { model, scope, .. } = *self;
        if let Some(playback) = &scope.playback {
            self.may_ask(conversation)?;
            return tape::play(&**playback).map(|(reply, usage)| (reply, usage, false));
        }
        let request = || {
            let allowance = model.budget().allowance(conversation.estimate())?;
            let request = wire::request(&scope.http, &model.provider, Method::POST, &model.provider.endpoint)?;
            Ok(request.body(conversation.request(&self.settings.for_reply_of(allowance))))
        };
        let reader = || -> Box<dyn Reader> {
            match model.provider.api {
                Api::Anthropic => Box::<anthropic::Message>::default(),
                Api::OpenAi => Box::<openai::Completion>::default(),
            }
        };
        let (reply, reader) = model.reply(scope, request, reader).await?;
        Ok((reply, reader.usage(), reader.is_from_ollama()))
    }

    fn too_long(&self, why: String) -> Error {
        Fault::too_long(why).into_error(&self.model.provider, &self.scope.redactor)
    }

    fn account(&mut self, conversation: &mut Conversation, reply: &Reply, usage: Usage, began: Instant) {
        let model = &self.model.name;
        let usd = self.model.count_turn(self.scope, reply, usage, conversation.estimate().likely, began);
        match usage.prompt() {
            Some(tokens) => conversation.measure(tokens),
            None => {
                let message = format!("{} reports no usage, so tokens are estimated from bytes", model.provider);
                self.warn_once("model.usage-unknown", message, "turn on the server's reports of usage");
            }
        }
        if usd.is_none() {
            let limit = self.scope.permit.limits.tokens;
            let message = format!("the price of {model} is unknown, so {limit} tokens bound the run in place of `usd`");
            self.warn_once("model.price-unknown", message, "add it under `prices` in skillgate.yml");
        }
    }

    fn warn_once(&mut self, rule: &'static str, message: String, fix: &str) {
        if !self.warned.contains(&rule) {
            self.warned.push(rule);
            self.scope.events.emit(Event::Notice(Finding::new(Severity::Medium, rule, message).fix(fix)));
        }
    }
}
