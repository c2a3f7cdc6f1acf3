//! `memory`: what runs leave for each other.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::skill::Flag;

/// A repository that has this folder keeps a memory.
pub const LOGS: &str = "memory/logs";

/// A skill's own keys replace those at the top.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct MemoryEntry {
    /// Whether the runner adds a read-only run's entry to the day's log.
    pub log: Option<Flag>,
    /// Whether it sees the other skills' last status and output.
    pub fellows: Option<Flag>,
    /// Whether its last output is kept for the others.
    pub share_output: Option<Flag>,
}
