//! The built-in loop: ask the model, run its tool calls, repeat.

use super::Task;
use crate::error::Result;
use crate::model::Model;
use crate::tools::Toolbox;

/// It may be dropped at any await, so `output` holds the best text so far.
pub async fn run(task: &Task<'_>, model: &Model, tools: &Toolbox<'_>, output: &mut Vec<u8>) -> Result<()> {
    todo!()
}
