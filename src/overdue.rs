//! Bounds the steps that a timeout or a signal does not cut short: a claim, a delivery, a signature, a summary.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// How long each of their waits on a service may take, from its start, once the run should have ended.
pub const LAST_CHANCE: Duration = Duration::from_secs(10);

/// Whether a run is past its timeout, or cancelled. Its clones agree.
#[derive(Clone, Default)]
pub struct Overdue(CancellationToken);

impl Overdue {
    pub fn declare(&self) {
        self.0.cancel();
    }

    pub fn is_declared(&self) -> bool {
        self.0.is_cancelled()
    }

    /// The error says why `work` was given up.
    pub async fn bound<T>(&self, work: impl Future<Output = T>) -> Result<T, &'static str> {
        tokio::select! {
            biased;
            value = work => Ok(value),
            _ = async { tokio::join!(self.0.cancelled(), tokio::time::sleep(LAST_CHANCE)) } => {
                Err("no answer came, and the run is past its timeout or cancelled")
            }
        }
    }
}
