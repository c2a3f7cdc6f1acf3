//! What drives a run: a model, or the skill's own script.

pub mod agent;
pub mod claude_code;
mod prompt;
pub mod script;

use std::path::Path;

use crate::scope::Scope;
use crate::skill::{Instructions, Skill};

/// What an engine is asked to do.
pub struct Task<'a> {
    pub scope: &'a Scope,
    pub skill: &'a Skill,
    /// The skill's folder, as the sandbox sees it.
    pub skill_dir: &'a Path,
    pub instructions: &'a Instructions,
    pub var: &'a str,
    pub today: jiff::civil::Date,
    /// Whether `layout::EVENT_FILE` exists.
    pub has_event: bool,
    /// The skills whose outputs are in `layout::INPUTS`.
    pub handed: Vec<&'a str>,
    /// Those whose outputs would be, had they ended well.
    pub not_handed: &'a [String],
}
