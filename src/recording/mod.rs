//! A run's turns and HTTP exchanges in one file, and what it takes to repeat them offline.

mod capture;
mod compare;
mod likeness;
mod mask;
mod player;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::{DataClass, ModelName};
use crate::error::{Context, Error, Result, Status};
use crate::event::{Answer, Asked, Passage, Sent, Tokens};
use crate::finding::Finding;
use crate::private::write_private;
use crate::skill::{Engine, find};

pub use capture::{Capture, Opening};
pub use compare::{Divergence, compare};
pub use player::Player;

const SCHEMA: &str = "skillgate.recording/1";
/// In a skill's folder.
const FOLDER: &str = "recordings";
/// The places of the recordings that a bare `replay` runs.
pub const USUAL_PLACES: &str = "**/skills/*/recordings/*.json";
const MAX_FILE: usize = 64 << 20;
/// The rules, by their start, of the endings that a replay cannot bring about.
const OUTSIDE_ENDINGS: &[&str] = &[
    "run.cancelled",
    "limit.timeout",
    "fleet.",
    "schedule.",
    "state.",
    "lock.",
    "grant.",
    "effect.unsettled",
    "effect.may-repeat",
    "deliver.",
    "git.",
    "github.",
    "attest.",
    "model.no-key",
];

#[derive(Debug, Serialize, Deserialize)]
pub struct Recording {
    pub schema: String,
    /// The path of its `SKILL.md`.
    pub skill: String,
    pub skill_sha256: String,
    pub data_class: DataClass,
    /// Absent where none was called.
    pub model: Option<Model>,
    /// What `--engine` chose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engine>,
    pub dry_run: bool,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    pub var: String,
    /// A stand-in for each of the skill's secrets that was set.
    pub stand_ins: BTreeMap<String, String>,
    /// The settings and job variables that the sandbox had.
    pub variables: BTreeMap<String, String>,
    /// The event that triggered the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<Passage>,
    #[serde(flatten)]
    pub course: Course,
    pub output: Passage,
    pub status: Status,
    /// What is behind a status other than `ok`.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub name: ModelName,
    /// Whoever made the recording says that a script stood in for the model.
    pub scripted: bool,
}

/// What the events add up to.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Course {
    pub turns: Vec<Turn>,
    /// By turn and URL, so that the order of parallel ones does not show.
    pub requests: Vec<Request>,
    /// Those outside any call.
    pub refusals: Vec<Finding>,
    pub effects: Vec<String>,
    pub patch: Passage,
    /// The digests of the changed files, where the patch does not show them all.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub binaries: BTreeMap<String, String>,
    /// Something was left out for its size.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Turn {
    pub text: Passage,
    pub calls: Vec<Call>,
    pub stop: String,
    pub tokens: Tokens,
    pub usd: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    #[serde(flatten)]
    pub asked: Asked,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<Finding>,
    /// Absent where the call was not run.
    pub result: Option<Passage>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// 0 for a script's.
    pub turn: usize,
    /// It overlapped another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parallel: bool,
    #[serde(flatten)]
    pub sent: Sent,
    #[serde(flatten)]
    pub answer: Answer,
}

impl Recording {
    pub fn save(&self, file: &Path) -> Result<()> {
        let mut text = serde_json::to_vec_pretty(self).context("cannot encode the recording")?;
        text.push(b'\n');
        write_private(file, &text)
    }

    /// One that can be replayed.
    pub fn load(file: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: String,
        }
        let again = "make it anew with `skillgate run SKILL --recording FILE`";
        let refuse = |rule, problem: String| Error::invalid(rule, format!("{} {problem}", file.display()));
        let unreadable = |error: &dyn std::fmt::Display| {
            refuse("recording.invalid", format!("cannot be read as a recording: {error}")).fix(again)
        };
        if !file.is_file() {
            return Err(refuse("recording.not-found", "is not a file".to_owned()).fix("give a recording's path"));
        }
        let bytes = crate::input::bytes(file, MAX_FILE as u64).map_err(|error| unreadable(&error))?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let Versioned { schema } = serde_json::from_slice(bytes).map_err(|error| unreadable(&error))?;
        if schema != SCHEMA {
            let problem = format!("has the schema {schema}; this skillgate reads {SCHEMA}");
            return Err(refuse("recording.version", problem).fix(format!("upgrade skillgate, or {again}")));
        }
        let recording: Self = serde_json::from_slice(bytes).map_err(|error| unreadable(&error))?;
        if recording.course.truncated {
            let problem = "lacks a part of its run, which was over a limit".to_owned();
            return Err(refuse("recording.truncated", problem).fix("record a run that reads less"));
        }
        let is_outside = |finding: &&Finding| OUTSIDE_ENDINGS.iter().any(|start| finding.rule.starts_with(start));
        match recording.findings.first().filter(is_outside) {
            Some(Finding { rule, .. }) => {
                let problem = format!("is of a run that ended with {rule}, which a replay cannot repeat");
                Err(refuse("recording.unfinished", problem).fix(again))
            }
            None => Ok(recording),
        }
    }
}

/// Whether `file` is a recording, be it whole or damaged, and of any version.
pub fn is_one(file: &Path) -> bool {
    let bytes = crate::input::bytes(file, MAX_FILE as u64).unwrap_or_default();
    let name = SCHEMA.trim_end_matches(char::is_numeric);
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_start().starts_with(b"{")
        && memchr::memmem::find(&bytes, format!("\"{name}").as_bytes()).is_some()
}

/// The recordings in the folders of the repository's skills.
pub fn all(repository: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for folder in find::all(repository)?.iter().map(|skill| skill.with_file_name(FOLDER)).filter(|path| path.is_dir()) {
        let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut found: Vec<PathBuf> = entries.context(format_args!("cannot list {}", folder.display()))?;
        found.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        found.sort();
        files.append(&mut found);
    }
    Ok(files)
}

/// The `SKILL.md` in whose folder `file` lies. It goes before the recorded path, since skills are copied and renamed.
pub fn owner(file: &Path) -> Option<PathBuf> {
    let folder = file.parent().filter(|folder| folder.ends_with(FOLDER))?;
    Some(folder.with_file_name(find::FILE)).filter(|skill| skill.is_file())
}
