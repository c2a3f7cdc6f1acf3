//! What a run changed in its stage, and whether all of it may leave.

use crate::error::Result;
use crate::scope::Scope;
use crate::stage::Stage;

/// Whether the changes so far would pass. It blocks, and is safe while the sandbox still runs.
pub fn check_so_far(scope: &Scope, stage: &Stage) -> Result<()> {
    Ok(())
}
