//! One call to the provider, whoever makes it: its retries, and what it costs whether or not it ends well.

use std::time::Instant;

use reqwest::{RequestBuilder, Response};

use super::budget::BYTES_PER_TOKEN;
use super::fault::{Fault, MOST_RETRIES};
use super::reply::{Reader, Reply, Usage};
use super::{Model, wire};
use crate::error::Result;
use crate::event::{Event, Tokens, Turn};
use crate::http;
use crate::scope::Scope;

impl Model {
    /// Sends what `request` makes, until `read` can use a reply or the fault is one that lasts.
    pub(super) async fn call<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        scope: &Scope,
        request: impl Fn() -> Result<RequestBuilder>,
        read: impl Fn(Response) -> F,
    ) -> Result<T> {
        let (provider, request, read, mut attempts) = (&self.provider, &request, &read, 0);
        http::retry(&scope.events, &provider.name, MOST_RETRIES, || {
            attempts += 1;
            let judge = move |fault: Fault| fault.judge(attempts, provider, &scope.redactor);
            async move {
                let response = wire::send(request()?, provider.idle_timeout).await.map_err(judge)?;
                let wait = http::asked_wait(response.headers());
                let is_final = response.headers().get("x-should-retry").is_some_and(|value| value == "false");
                let answer = match response.status().is_success() {
                    true => read(response).await,
                    false => Err(wire::refusal(response, provider.idle_timeout).await),
                };
                answer.map_err(judge).map_err(|fault| http::Fault {
                    passing: fault.passing && !is_final,
                    wait,
                    ..fault
                })
            }
        })
        .await
    }

    /// A whole reply, and the reader that put it together. Each attempt has a new one.
    pub(super) async fn reply<R: Reader + ?Sized>(
        &self,
        scope: &Scope,
        request: impl Fn() -> Result<RequestBuilder>,
        reader: impl Fn() -> Box<R>,
    ) -> Result<(Reply, Box<R>)> {
        self.call(scope, request, |response| {
            let mut reader = reader();
            async move {
                let mut pending = Pending { model: self, scope, reader: &mut *reader, is_whole: false };
                wire::receive(response, self.provider.idle_timeout, pending.reader).await?;
                let reply = pending.reader.finish()?;
                pending.is_whole = true;
                drop(pending);
                Ok((reply, reader))
            }
        })
        .await
    }

    /// Charges for a whole reply, and gives the cost where it is known. Where the provider has counted no prompt, it
    /// counts as `estimate` tokens.
    pub(super) fn count_turn(
        &self,
        scope: &Scope,
        reply: &Reply,
        mut usage: Usage,
        estimate: u64,
        began: Instant,
    ) -> Option<f64> {
        if usage.prompt().is_none() {
            let output = usage.tokens.output.max((reply.said.message.len() / BYTES_PER_TOKEN) as u64);
            usage.tokens = Tokens { input: estimate, output, ..Tokens::default() };
        }
        let (usd, tokens) = (self.charge(usage), usage.tokens);
        let (number, model) = (self.budget().count_turn(), self.name.to_string());
        let (stop, millis) = (reply.reason.chars().take(64).collect(), began.elapsed().as_millis() as u64);
        scope.events.emit(Event::Turn(Turn { number, model, tokens, usd, stop, millis }));
        usd
    }

    fn charge(&self, usage: Usage) -> Option<f64> {
        // Others that report a `cost` do not say that it is in dollars.
        self.budget().charge(usage.tokens, usage.usd.filter(|_| self.provider.is("openrouter")))
    }
}

/// A reply on its way. If it breaks off, or the run is stopped, what it is known to have cost still counts.
struct Pending<'a, R: Reader + ?Sized> {
    model: &'a Model,
    scope: &'a Scope,
    reader: &'a mut R,
    is_whole: bool,
}

impl<R: Reader + ?Sized> Drop for Pending<'_, R> {
    fn drop(&mut self) {
        let usage = self.reader.usage();
        if !self.is_whole && usage.tokens.total() > 0 {
            let (model, usd) = (self.model.name.to_string(), self.model.charge(usage));
            self.scope.events.emit(Event::BrokenTurn { model, tokens: usage.tokens, usd });
        }
    }
}
