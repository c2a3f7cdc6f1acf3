//! The only way out of the sandbox: admit, classify, inject, scrub. `exchange` holds those steps, in order.

mod address;
mod audit;
mod authority;
mod calls;
mod canonical;
pub mod classify;
pub mod clients;
mod coding;
mod courier;
mod exchange;
pub mod gate;
pub mod github;
mod inject;
mod lacks;
mod pace;
mod placeholder;
mod proxy;
mod range;
mod scrub;
pub mod service;
mod tape;

#[cfg(fuzzing)]
#[path = "../../fuzz/subjects/broker.rs"]
pub mod fuzz;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use hyper::{Request, Response};
use tokio::sync::watch;

use crate::error::{Context, Result};
use crate::event::Event;
use crate::scope::Scope;
use crate::stage::Stage;

pub use authority::Authority;
pub use courier::Courier;
pub use exchange::Miss;

/// A reply's body, decoded and scrubbed.
pub type Body = BoxStream<'static, std::io::Result<Bytes>>;

/// Cheap to clone.
#[derive(Clone)]
pub struct Broker(Arc<Shared>);

struct Shared {
    scope: Arc<Scope>,
    gate: Arc<dyn gate::Gate>,
    authority: Authority,
    lookups: address::Lookups,
    calls: calls::Calls,
    github: github::GitHub,
    /// Turns true at `stop`. All work that is under way holds a receiver.
    stopping: watch::Sender<bool>,
}

/// Whether a request's placeholders are filled or refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Plain,
    /// `secretcurl`, or a client that we configure to pass for it.
    Trusted,
}

impl Broker {
    pub fn new(scope: Arc<Scope>, gate: Arc<dyn gate::Gate>, authority: Authority) -> Self {
        let (lookups, calls, github, stopping) = Default::default();
        Self(Arc::new(Shared { scope, gate, authority, lookups, calls, github, stopping }))
    }

    /// Lets the skill push from `stage`, if it has a GitHub token. Call it before any command runs.
    pub fn attach(&self, stage: &Arc<Stage>) -> Result<()> {
        self.0.github.pushes.attach(&self.0.scope, stage)
    }

    /// Serves in the background until `stop`.
    pub fn serve(&self, listener: std::net::TcpListener, courier: Arc<dyn Courier>) -> Result<()> {
        let listener = listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener));
        self.spawn(proxy::accept(self.clone(), courier, listener.context("cannot listen in the sandbox")?));
        Ok(())
    }

    /// Makes one request under the run's permit, for the sandbox or for the runner itself. Its URI is absolute. It
    /// emits the events, and follows no redirect.
    pub async fn send(&self, request: Request<Bytes>, caller: Caller) -> Result<Response<Body>, Miss> {
        exchange::exchange(self, request, caller).await.map_err(|miss| self.report(miss))
    }

    /// Takes no more requests, and ends once each one under way is audited and each effect settled.
    pub async fn stop(&self) {
        self.0.stopping.send_replace(true);
        self.0.stopping.closed().await;
    }

    /// Emits a refusal, and makes any miss fit for the sandbox to read.
    fn report(&self, mut miss: Miss) -> Miss {
        let scope = &self.0.scope;
        let (Miss::Refused(finding) | Miss::Withheld(finding) | Miss::Failed(finding)) = &mut miss;
        let redact = |text: &mut String| *text = scope.redactor.text(text).to_string();
        finding.fix.iter_mut().chain([&mut finding.message]).for_each(redact);
        if let Miss::Refused(finding) = &miss {
            scope.events.emit(Event::Refusal(finding.clone()));
        }
        miss
    }

    /// Runs `work` in the background, and drops it at `stop`.
    fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        let mut stopping = self.0.stopping.subscribe();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = stopping.wait_for(|stopping| *stopping) => {}
                _ = work => {}
            }
        });
    }
}
