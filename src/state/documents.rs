//! What the store holds. `docs/state.md` describes the format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DAMAGED, Document};
use crate::config::{DataClass, EffectKind};
use crate::env::Env;
use crate::error::{Result, Status};
use crate::github::Job;

/// One attempt at a workflow run. A re-run keeps the id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub id: String,
    pub attempt: u32,
}

impl Attempt {
    pub fn of(env: &Env) -> Option<Self> {
        let job = Job::of(env).filter(|job| !job.run_id.is_empty())?;
        Some(Self { id: job.run_id, attempt: job.attempt.parse().unwrap_or(1) })
    }
}

/// A skill's latest claims, in the order of their slots.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Slots {
    pub claims: Vec<SlotClaim>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotClaim {
    pub slot: Timestamp,
    pub run: String,
    pub workflow: Option<Attempt>,
    /// A run that has not ended by then is dead.
    pub expires: Timestamp,
    /// How many runs have had this slot.
    pub tries: u32,
    /// Absent until the run ends.
    pub status: Option<Status>,
}

/// A skill's irreversible effects, oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Intents {
    pub intents: Vec<Intent>,
}

/// Written before the request leaves. With an outcome, it is the receipt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub id: String,
    pub at: Timestamp,
    pub run: String,
    pub workflow: Option<Attempt>,
    pub slot: Option<Timestamp>,
    /// Sixteen bits of a digest: enough to tell two vars apart, and too few to give one back.
    pub var_mark: String,
    /// The like, of the request's digest. Only in write mode, where a skill can keep its own list of what it has sent.
    pub request_mark: Option<String>,
    /// The entries of `effects` that allowed it, in the operator's words.
    pub rules: Vec<String>,
    pub kind: EffectKind,
    pub outcome: Fate,
    pub status: Option<u16>,
    /// When the operator gave the outcome, where the run could not.
    pub settled_at: Option<Timestamp>,
    /// A payment that the skill's own list may lack: no run that knew of it has ended well, nor has it been settled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unlisted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Unknown,
    Sent,
    /// It arrived, and the server turned it down.
    Failed,
    NotSent,
}

crate::display_as_serialized!(Fate);

/// How a skill has been doing.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub last: Option<Summary>,
    /// Runs in a row that did not end `ok`.
    pub failures: u32,
    pub last_ok: Option<Timestamp>,
    pub last_failed: Option<Timestamp>,
    /// The rule behind that failure.
    pub last_rule: Option<String>,
    pub runs: u32,
    pub successes: u32,
}

impl Standing {
    pub fn after(self, summary: &Summary) -> Self {
        let (now, at) = (
            Self { last: Some(summary.clone()), runs: self.runs.saturating_add(1), ..self },
            Some(summary.finished_at),
        );
        match summary.status {
            Status::Ok => Self { failures: 0, last_ok: at, successes: now.successes.saturating_add(1), ..now },
            _ => Self {
                failures: now.failures.saturating_add(1),
                last_failed: at,
                last_rule: summary.rule.clone(),
                ..now
            },
        }
    }

    /// It is written without waiting for the disk, so a crash can leave it torn, and then it starts afresh.
    pub fn or_fresh(read: Result<Self>) -> Result<Self> {
        read.or_else(|error| if error.has_rule(DAMAGED) { Ok(Self::default()) } else { Err(error) })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub run: String,
    pub status: Status,
    /// The rule behind a status other than `ok`. Its message could quote the run's data.
    pub rule: Option<String>,
    /// No run of a lower class is shown this summary.
    pub class: Option<DataClass>,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    pub slot: Option<Timestamp>,
    pub workflow: Option<Attempt>,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
    pub changes: usize,
    pub effects: usize,
    pub refusals: u64,
    /// The mark of each message that a channel has taken whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notified: Vec<String>,
}

/// What a skill printed when it last ended well, redacted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LastOutput {
    /// Absent where there is no output.
    pub class: Option<DataClass>,
    pub text: String,
}

/// When the tries at a chain began that have not yet led to a good end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChainTry {
    pub first: Timestamp,
    pub latest: Timestamp,
    pub var_mark: String,
}

impl Document for LastOutput {
    const FOLDER: &str = "outputs";
}

impl Document for ChainTry {
    const FOLDER: &str = "chains";
}

impl Document for Slots {
    const FOLDER: &str = "slots";
}

impl Document for Intents {
    const FOLDER: &str = "effects";
}

impl Document for Standing {
    const FOLDER: &str = "skills";
}
