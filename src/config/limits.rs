//! What bounds a run.

use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Duration, Size};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub timeout: Duration,
    pub turns: u32,
    pub usd: f64,
    /// Stands in for `usd` where a model's price is unknown.
    pub tokens: u64,
    pub memory: Size,
    /// Processes and threads in the sandbox at one time.
    pub processes: u32,
    /// The room in each of the sandbox's `/tmp` and home.
    pub tmp: Size,
    /// The bytes that a run may add or change.
    pub change: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration(std::time::Duration::from_mins(20)),
            turns: 60,
            usd: 5.0,
            tokens: 2_000_000,
            memory: Size(4 << 30),
            processes: 512,
            tmp: Size(2 << 30),
            change: Size(50 << 20),
        }
    }
}

/// The limits that one `limits:` entry sets.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsEntry {
    /// How long a run may take up to its delivery, like 90s, 20m or 2h.
    timeout: Option<Duration>,
    /// Replies of the model.
    turns: Option<NonZeroU32>,
    /// The model's cost, in US dollars.
    #[serde(deserialize_with = "dollars")]
    #[schemars(with = "f64", extend("exclusiveMinimum" = 0))]
    usd: Option<f64>,
    /// Tokens in all, where the model's price is unknown.
    tokens: Option<NonZeroU64>,
    /// The sandbox's memory, like 4GiB.
    memory: Option<Size>,
    /// Processes and threads in the sandbox at one time.
    processes: Option<NonZeroU32>,
    /// The room in each of the sandbox's `/tmp` and home, like 2GiB.
    tmp: Option<Size>,
    /// What a run may add or change, like 50MiB.
    change: Option<Size>,
}

impl LimitsEntry {
    pub fn over(self, base: Limits) -> Limits {
        Limits {
            timeout: self.timeout.unwrap_or(base.timeout),
            turns: self.turns.map_or(base.turns, NonZeroU32::get),
            usd: self.usd.unwrap_or(base.usd),
            tokens: self.tokens.map_or(base.tokens, NonZeroU64::get),
            memory: self.memory.unwrap_or(base.memory),
            processes: self.processes.map_or(base.processes, NonZeroU32::get),
            tmp: self.tmp.unwrap_or(base.tmp),
            change: self.change.unwrap_or(base.change),
        }
    }
}

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match f64::deserialize(deserializer)? {
        usd if usd.is_finite() && usd > 0.0 => Ok(Some(usd)),
        _ => Err(de::Error::custom("`usd` must be a number above zero")),
    }
}
