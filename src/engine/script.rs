//! Runs the body's `bash` blocks in order, in one shell, with no model.

use super::Task;
use crate::error::Result;
use crate::sandbox::Sandbox;

/// It may be dropped at any await, so `output` holds what was printed so far.
pub async fn run(task: &Task<'_>, sandbox: &Sandbox, output: &mut Vec<u8>) -> Result<()> {
    todo!()
}
