//! What ends a run early: its time limit, a signal, or its caller.

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::config::Duration;
use crate::error::{Context, Error, Result};
use crate::overdue::Overdue;

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl Signals {
    /// From here on these no longer kill the process, even once this is dropped.
    pub fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            hangup: listen(SignalKind::hangup())?,
        })
    }

    /// The name of the next one.
    pub async fn next(&mut self) -> &'static str {
        tokio::select! {
            _ = self.interrupt.recv() => "SIGINT",
            _ = self.terminate.recv() => "SIGTERM",
            _ = self.hangup.recv() => "SIGHUP",
        }
    }
}

pub struct Stop {
    limit: Duration,
    deadline: Instant,
    signals: Signals,
    caller: CancellationToken,
    /// Declares the run overdue, also while no `guard` listens.
    _watch: JoinSet<()>,
}

impl Stop {
    /// From here on a signal no longer kills the runner, so that it can leave a record.
    pub fn after(limit: Duration, caller: CancellationToken, overdue: &Overdue) -> Result<Self> {
        let (deadline, mut _watch) = (Instant::now() + limit.0, JoinSet::new());
        let (mut signals, cancel, overdue) = (Signals::listen()?, caller.clone(), overdue.clone());
        _watch.spawn(async move {
            let _ = tokio::time::timeout_at(deadline, cancel.run_until_cancelled(signals.next())).await;
            overdue.declare();
        });
        Ok(Self { limit, deadline, signals: Signals::listen()?, caller, _watch })
    }

    /// Drops `work` if the run must end first.
    pub async fn guard<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cancelled = |by: &str| Error::failed("run.cancelled", format!("the run was cancelled by {by}"));
        tokio::select! {
            biased;
            signal = self.signals.next() => Err(cancelled(signal)),
            () = self.caller.cancelled() => Err(cancelled("its caller")),
            () = tokio::time::sleep_until(self.deadline) => {
                Err(Error::failed("limit.timeout", format!("the run reached its timeout of {}", self.limit))
                    .fix("raise `limits.timeout` in skillgate.yml"))
            }
            result = work => result,
        }
    }
}
