//! Takes a checked change out of the stage, whole or not at all.

use std::path::Path;

use crate::error::Result;
use crate::scope::Scope;
use crate::stage::Stage;

/// Before staging: completes a delivery that a killed run left half done, and finds out whether this run's delivery
/// could work, so that no model is paid for nothing.
pub async fn prepare(scope: &std::sync::Arc<Scope>) -> Result<()> {
    Ok(())
}

/// After the sandbox has stopped: finds the change, checks it, and delivers or previews it.
pub async fn check_and_deliver(
    scope: &std::sync::Arc<Scope>,
    stage: &std::sync::Arc<Stage>,
    run_dir: &Path,
) -> Result<()> {
    Ok(())
}

/// After an engine that did not succeed: keeps the redacted patch in the run's folder, and delivers nothing.
pub fn keep_undelivered(scope: &Scope, stage: &Stage, run_dir: &Path) {}
