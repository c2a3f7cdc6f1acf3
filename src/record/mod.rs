//! The facts of one run: `run.json`, `output.md` and `audit.jsonl`.

mod audit;
#[cfg(unix)]
mod folder;

use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result, Status};
use crate::event::{Change, Effect, Event, Process, Tokens, Turn};
use crate::finding::Finding;
use crate::github::Job;
use crate::permit::Permit;
use crate::secret::Redactor;

pub use crate::private::{private_folder, write_private};
#[cfg(unix)]
pub use folder::Recorder;

pub const SCHEMA: &str = "skillgate.run/1";
pub const RECORD_FILE: &str = "run.json";
pub const OUTPUT_FILE: &str = "output.md";
pub const AUDIT_FILE: &str = "audit.jsonl";

/// It states facts, never a verdict on the work. Paths are relative to the repository, unless they lie outside it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub schema: String,
    pub id: String,
    /// `undecidable` until the run ends, which is also the truth about a run that was killed.
    pub status: Status,
    pub reason: Option<String>,
    /// What is behind a status other than `ok`.
    pub findings: Vec<Finding>,
    pub run_dir: String,
    pub output: FileDigest,
    /// skillgate's own.
    pub version: String,
    pub profile: Profile,
    pub interface: Interface,
    pub dry_run: bool,
    pub started_at: jiff::Timestamp,
    pub finished_at: Option<jiff::Timestamp>,
    pub skill: SkillDigest,
    pub config: Option<FileDigest>,
    pub instructions: Vec<FileDigest>,
    pub var: String,
    pub permit: Permit,
    pub grant: Option<crate::grant::Stated>,
    pub limits: crate::config::Limits,
    pub commit: Option<String>,
    pub trigger: Trigger,
    #[serde(flatten)]
    pub tally: Tally,
    pub audit: audit::Chain,
}

impl Record {
    /// It fails where a secret is a word that the permit cannot do without.
    pub fn redacted(&self, redactor: &Redactor) -> Result<Self> {
        let mut redacted = serde_json::to_value(self).context("cannot encode the record")?;
        redactor.document(&mut redacted);
        serde_json::from_value(redacted).map_err(|_| {
            let name = serde_json::to_vec(&self.permit).ok().and_then(|permit| redactor.find(&permit));
            let name = name.map_or("a secret".to_owned(), |name| name.to_string());
            Error::blocked("secret.keyword", format!("the value of {name} is a word that the run's permit needs"))
                .fix("set each secret to its real value; list a setting under the skill's `env` in skillgate.yml")
        })
    }

    /// The config that would allow what was refused, during the run or at the check of its change.
    pub fn advice(&self) -> Option<String> {
        let late = self.findings.iter().filter(|finding| !self.tally.refusals.contains(finding));
        crate::advice::of(&self.permit, self.tally.refusals.iter().chain(late))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// A skill ran.
    Workspace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Interface {
    Cli,
    Exec,
    Action,
    Mcp,
    Dashboard,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileDigest {
    pub path: String,
    pub sha256: String,
}

impl From<&crate::text::Source> for FileDigest {
    fn from(source: &crate::text::Source) -> Self {
        Self { path: source.path.clone(), sha256: source.sha256.clone() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SkillDigest {
    pub name: String,
    #[serde(flatten)]
    pub file: FileDigest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trigger {
    /// The Actions event, or `manual`.
    pub event: String,
    pub slot: Option<jiff::Timestamp>,
    pub job: Option<Job>,
}

/// What the events add up to. The lists that a skill can lengthen at will are cut at `MAX_LISTED`; the audit log has all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub model: Option<String>,
    pub turns: u32,
    pub tokens: Tokens,
    /// Absent where no model was called, or its price is unknown.
    pub cost_usd: Option<f64>,
    pub tool_calls: u64,
    pub requests: u64,
    pub processes: Vec<Process>,
    pub changes: Vec<Change>,
    pub delivered: Option<Delivered>,
    pub effects: Vec<Effect>,
    pub notifications: Vec<crate::event::Notification>,
    pub refusal_count: u64,
    pub refusals: Vec<Finding>,
    /// Passages that the injection screen replaced.
    pub screened: u64,
    pub notices: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivered {
    pub how: String,
    pub target: Option<String>,
}

impl Tally {
    const MAX_LISTED: usize = 1000;

    /// Adds what `event` has cost, if anything.
    pub fn count_spending(&mut self, event: &Event) {
        if let Event::Turn(Turn { model, tokens, usd, .. })
        | Event::BrokenTurn { model, tokens, usd }
        | Event::Search { model, tokens, usd } = event
        {
            self.model = Some(model.clone());
            self.tokens += *tokens;
            self.cost_usd = usd.map(|usd| usd + self.cost_usd.unwrap_or(0.0)).or(self.cost_usd);
        }
    }

    fn count(&mut self, event: &Event) {
        fn list<T: Clone>(items: &mut Vec<T>, item: &T) {
            if items.len() < Tally::MAX_LISTED {
                items.push(item.clone());
            }
        }
        self.count_spending(event);
        match event {
            Event::Turn(_) => self.turns += 1,
            Event::ToolCall { .. } => self.tool_calls += 1,
            Event::Request(_) => self.requests += 1,
            Event::Process(process) => list(&mut self.processes, process),
            Event::Change(change) => self.changes.push(change.clone()),
            Event::Delivered { how, target } => {
                self.delivered = Some(Delivered { how: how.clone(), target: target.clone() })
            }
            Event::Effect(effect) => self.effects.push(effect.clone()),
            Event::Notification(notification) => list(&mut self.notifications, notification),
            Event::Refusal(finding) => {
                self.refusal_count += 1;
                list(&mut self.refusals, finding);
            }
            Event::Screened { .. } => self.screened += 1,
            Event::Notice(finding) => list(&mut self.notices, finding),
            _ => {}
        }
    }
}

/// The messages of an error, as a record's `reason`.
pub fn reason(error: &Error) -> String {
    error.findings.iter().map(|finding| finding.message.as_str()).collect::<Vec<_>>().join("; ")
}
