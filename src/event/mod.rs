//! One thing that happened. Progress, the audit log and the record are views of one redacted stream of these.

mod content;
mod stream;

use serde::{Deserialize, Serialize};

use crate::error::Status;
use crate::finding::Finding;

pub use content::{Answer, Asked, Content, Detail, Passage, Payload, Said, Sent};
pub use stream::{Events, Sink, Stamped};

/// A field named `content` holds bodies or commands. The audit log leaves it out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Started {
        run: String,
        skill: String,
        dry_run: bool,
    },
    /// Something that the operator should know, and that stops nothing.
    Notice(Finding),
    /// Something that the run asked for and did not get.
    Refusal(Finding),
    Turn(Turn),
    /// A reply that broke off, and what it is known to have cost.
    BrokenTurn {
        model: String,
        tokens: Tokens,
        usd: Option<f64>,
    },
    /// A web search by the model's provider, and its cost.
    Search {
        model: String,
        tokens: Tokens,
        usd: Option<f64>,
    },
    Retry {
        service: String,
        reason: String,
        wait_ms: u64,
    },
    ToolCall {
        id: String,
        tool: String,
        /// What it is about, with no body or query: a path, a host, the programs that it runs.
        subject: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        content: Option<serde_json::Value>,
    },
    ToolResult {
        id: String,
        tool: String,
        ok: bool,
        bytes: u64,
        millis: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        content: Option<String>,
    },
    Process(Process),
    /// What a script wrote to its standard error.
    Stderr {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        content: Option<String>,
    },
    Request(Request),
    /// The injection screen replaced a passage of a tool's result.
    Screened {
        tool: String,
        rule: String,
    },
    Effect(Effect),
    Notification(Notification),
    Change(Change),
    /// The checked change has left the stage. `target` is a commit or a pull request, where there is one.
    Delivered {
        how: String,
        target: Option<String>,
    },
    /// What a dry run would have sent or changed, to show to the operator.
    Preview {
        title: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        content: Option<String>,
    },
    /// Only where a view wants it.
    Content {
        content: Content,
    },
    Finished {
        status: Status,
        reason: Option<String>,
    },
}

/// One reply of the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub number: u32,
    /// `provider/name`.
    pub model: String,
    pub tokens: Tokens,
    /// Absent where the price is unknown.
    pub usd: Option<f64>,
    /// The provider's own word for why it stopped.
    pub stop: String,
    pub millis: u64,
}

/// `input` leaves out what was read from the cache or written to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        [self.output, self.cache_read, self.cache_write].into_iter().fold(self.input, u64::saturating_add)
    }
}

impl std::ops::AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
    }
}

/// A process in the sandbox that ended, with its real status: a code or a signal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub name: String,
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

/// A request that the broker forwarded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    pub host: String,
    /// The path, with no query.
    pub route: String,
    /// Absent where no reply came.
    pub status: Option<u16>,
    pub sent_bytes: u64,
    pub received_bytes: u64,
    /// The names of the secrets that it carried.
    pub secrets: Vec<String>,
}

/// A listed request that changes the outside world.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Effect {
    /// Names its intent in the state store, where it is irreversible.
    pub id: Option<String>,
    /// Method, host and path.
    pub request: String,
    pub kind: String,
    pub outcome: EffectOutcome,
    pub status: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EffectOutcome {
    Sent,
    /// The server turned it down, or it never left.
    Failed,
    Unknown,
    /// An earlier request or run has sent it.
    AlreadySent,
    DryRun,
}

crate::display_as_serialized!(EffectOutcome);

/// What became of one message on one channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notification {
    pub channel: String,
    pub outcome: EffectOutcome,
    /// The requests that it takes.
    pub parts: usize,
    /// Those that are known to have arrived.
    pub sent: usize,
    pub error: Option<String>,
    /// In Actions, once all of it has arrived: what a re-run knows it by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<String>,
}

impl std::fmt::Display for Notification {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { channel, outcome, parts, sent, error, .. } = self;
        write!(f, "{channel}: {outcome}")?;
        error.iter().try_for_each(|error| write!(f, " after {sent} of {parts} parts: {error}"))
    }
}

/// A file that the run changed in the stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    /// `added`, `modified`, `deleted` or `renamed`.
    pub kind: String,
    /// Where a renamed file was.
    pub from: Option<String>,
    /// Of the new content.
    pub sha256: Option<String>,
}
