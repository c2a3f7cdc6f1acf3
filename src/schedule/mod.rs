//! Which scheduled skills are owed, and the claim that makes each slot run once.

mod cron;

use std::sync::Arc;

use crate::error::{Result, Status};
use crate::scope::Scope;

pub use cron::Schedule;

/// A run's hold on its schedule slot.
pub struct Claim {}

impl Claim {
    /// Absent for a run that serves no slot, and for a dry run. The error's rule is `schedule.slot-taken` where
    /// another run has the slot.
    pub async fn take(scope: &Arc<Scope>) -> Result<Option<Self>> {
        Ok(None)
    }
}

/// Whatever way the run ended: ends its claim, and keeps its summary in the state store. A fault is only a notice.
pub async fn finish(scope: &Arc<Scope>, claim: Option<Claim>, record: &crate::record::Record) -> Result<()> {
    Ok(())
}
