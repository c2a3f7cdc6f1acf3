//! One run, as a listing shows it.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::error::Status;
use crate::event::Tokens;
use crate::record::SCHEMA;
use crate::state::Summary;

crate::words! {
    /// How a run ended, or why that is not known.
    State, "status" {
        Ok = "ok", Failed = "failed", Invalid = "invalid", Blocked = "blocked", Undecidable = "undecidable",
        Running = "running", Killed = "killed", Unreadable = "unreadable",
    }
}

crate::words! {
    Origin, "origin" { Local = "local", Branch = "branch" }
}

impl From<Status> for State {
    fn from(status: Status) -> Self {
        match status {
            Status::Ok => Self::Ok,
            Status::Failed => Self::Failed,
            Status::Invalid => Self::Invalid,
            Status::Blocked => Self::Blocked,
            Status::Undecidable => Self::Undecidable,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub id: String,
    /// Empty where the record does not say.
    pub skill: String,
    pub status: State,
    /// The rule behind a status other than `ok`, or why the record cannot be read.
    pub reason: Option<String>,
    pub origin: Origin,
    pub dry_run: bool,
    pub started_at: Option<Timestamp>,
    pub millis: Option<u64>,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
    pub changes: usize,
    pub effects: usize,
    pub refusals: u64,
    pub workflow_run: Option<String>,
}

/// The few fields of a record that a listing needs, so that the others are free to grow.
#[derive(Deserialize)]
struct Brief {
    status: Status,
    findings: Vec<Ruled>,
    skill: Named,
    dry_run: bool,
    started_at: Timestamp,
    finished_at: Option<Timestamp>,
    schema: String,
    #[serde(default)]
    tokens: Tokens,
    cost_usd: Option<f64>,
    #[serde(default)]
    changes: Vec<IgnoredAny>,
    #[serde(default)]
    effects: Vec<IgnoredAny>,
    #[serde(default)]
    refusal_count: u64,
}

#[derive(Deserialize)]
struct Ruled {
    rule: String,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl Entry {
    /// A record with no end counts as that of a killed run.
    pub(super) fn of_record(id: &str, bytes: &[u8]) -> Self {
        let brief = match serde_json::from_slice::<Brief>(bytes) {
            Ok(brief) if brief.schema == SCHEMA => brief,
            other => {
                let record: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
                let reason = match (record["schema"].as_str().filter(|schema| *schema != SCHEMA), other.err()) {
                    (None, Some(error)) => format!("run.json is damaged: {error}"),
                    (schema, _) => {
                        format!("run.json has the schema {}; upgrade skillgate to read it", schema.unwrap_or_default())
                    }
                };
                let skill = record["skill"]["name"].as_str().unwrap_or_default().to_owned();
                return Self { skill, ..Self::unreadable(id, reason) };
            }
        };
        Self {
            id: id.to_owned(),
            skill: brief.skill.name,
            status: brief.finished_at.map_or(State::Killed, |_| brief.status.into()),
            reason: brief.findings.into_iter().next().map(|finding| finding.rule),
            origin: Origin::Local,
            dry_run: brief.dry_run,
            started_at: Some(brief.started_at),
            millis: brief.finished_at.map(|end| millis(brief.started_at, end)),
            tokens: brief.tokens.total(),
            cost_usd: brief.cost_usd,
            changes: brief.changes.len(),
            effects: brief.effects.len(),
            refusals: brief.refusal_count,
            workflow_run: None,
        }
    }

    pub(super) fn of_summary(skill: String, summary: Summary, origin: Origin) -> Self {
        Self {
            id: summary.run,
            skill,
            status: summary.status.into(),
            reason: summary.rule,
            origin,
            dry_run: false,
            started_at: Some(summary.started_at),
            millis: Some(millis(summary.started_at, summary.finished_at)),
            tokens: summary.tokens,
            cost_usd: summary.cost_usd,
            changes: summary.changes,
            effects: summary.effects,
            refusals: summary.refusals,
            workflow_run: summary.workflow.map(|workflow| workflow.id),
        }
    }

    pub(super) fn unreadable(id: &str, reason: String) -> Self {
        Self {
            id: id.to_owned(),
            skill: String::new(),
            status: State::Unreadable,
            reason: Some(reason),
            origin: Origin::Local,
            dry_run: false,
            started_at: None,
            millis: None,
            tokens: 0,
            cost_usd: None,
            changes: 0,
            effects: 0,
            refusals: 0,
            workflow_run: None,
        }
    }

    /// What else is worth a glance, in a few words each.
    pub fn notes(&self) -> Vec<String> {
        let counts = [(self.changes as u64, "change"), (self.effects as u64, "effect"), (self.refusals, "refusal")];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let counts = counts.map(|(count, thing)| format!("{count} {thing}{}", if count == 1 { "" } else { "s" }));
        self.reason.clone().into_iter().chain(counts).collect()
    }
}

fn millis(start: Timestamp, end: Timestamp) -> u64 {
    u64::try_from(end.duration_since(start).as_millis()).unwrap_or(0)
}

pub fn duration(millis: u64) -> String {
    match millis / 1000 {
        0 => format!("{millis} ms"),
        1..60 => format!("{}.{} s", millis / 1000, millis % 1000 / 100),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
    }
}

pub fn cost(usd: f64) -> String {
    if usd > 0.0 && usd < 0.01 { format!("${usd:.4}") } else { format!("${:.2}", usd + 0.0) }
}
