//! What ends a run early: its time limit, or a signal.

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use crate::config::Duration;
use crate::error::{Context, Error, Result};

pub struct Stop {
    limit: Duration,
    deadline: Instant,
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl Stop {
    /// From here on a signal no longer kills the runner, so that it can leave a record.
    pub fn after(limit: Duration) -> Result<Self> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        Ok(Self {
            limit,
            deadline: Instant::now() + limit.0,
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            hangup: listen(SignalKind::hangup())?,
        })
    }

    /// Drops `work` if the run must end first.
    pub async fn guard<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cancelled = |by: &str| Error::failed("run.cancelled", format!("the run was cancelled by {by}"));
        tokio::select! {
            biased;
            _ = self.interrupt.recv() => Err(cancelled("SIGINT")),
            _ = self.terminate.recv() => Err(cancelled("SIGTERM")),
            _ = self.hangup.recv() => Err(cancelled("SIGHUP")),
            () = tokio::time::sleep_until(self.deadline) => {
                Err(Error::failed("limit.timeout", format!("the run reached its timeout of {}", self.limit))
                    .fix("raise `limits.timeout` in skillgate.yml"))
            }
            result = work => result,
        }
    }
}
