//! The verification profile: built-in specifications that read files and nothing else. They start no process, and
//! see no network, clock or environment, so the same files and input give the same bytes.

mod checks;
mod evidence;
mod run_record;

use std::path::{Component, Path, PathBuf};

use schemars::{JsonSchema, Schema, schema_for};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result, Status};
use crate::finding::{Finding, Severity};
use crate::input;
use crate::text::commas;

const SCHEMA: &str = "skillgate.verification/1";
const PROFILE: &str = "verification";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const MAX_INPUT_BYTES: usize = 64 << 10;

pub const SPECS: &[Spec] = &[
    Spec::of::<checks::SkillLint>(),
    Spec::of::<checks::SecurityScan>(),
    Spec::of::<checks::LockDrift>(),
    Spec::of::<checks::Attestation>(),
    Spec::of::<run_record::RunRecord>(),
    Spec::of::<evidence::Evidence>(),
];

/// A specification's input. It denies unknown fields, and has none that could hold a command.
trait Check: DeserializeOwned + JsonSchema {
    const ID: &str;
    const ABOUT: &str;

    fn check(self, repository: &Path) -> Result<Answer>;
}

struct Answer {
    status: Status,
    findings: Vec<Finding>,
    facts: Value,
}

pub struct Spec {
    /// `name@version`.
    pub id: &'static str,
    pub about: &'static str,
    pub input_schema: fn() -> Schema,
    answer: fn(&Path, &Value) -> Result<Answer>,
}

#[derive(Serialize)]
pub struct Report {
    schema: &'static str,
    profile: &'static str,
    pub spec: &'static str,
    /// skillgate's own.
    version: &'static str,
    input: Value,
    pub status: Status,
    pub findings: Vec<Finding>,
    facts: Value,
}

impl Spec {
    const fn of<C: Check>() -> Self {
        Self {
            id: C::ID,
            about: C::ABOUT,
            input_schema: || schema_for!(C),
            answer: |repository, input| read_input::<C>(input)?.check(repository),
        }
    }

    pub fn named(id: &str) -> Result<&'static Self> {
        SPECS.iter().find(|spec| spec.id == id).ok_or_else(|| {
            Error::invalid("verify.unknown-spec", format!("there is no specification `{id}`"))
                .fix(format!("write one of {}", commas(SPECS.iter().map(|spec| spec.id))))
        })
    }

    /// `repository` is canonical. Where it is on this machine is no part of the result.
    pub fn run(&self, repository: &Path, input: Value) -> Report {
        let answer = (self.answer)(repository, &input);
        let Answer { status, mut findings, facts } = answer.unwrap_or_else(|Error { status, findings }| {
            // A fault of the machine says nothing about what is verified.
            let is_fault = findings.iter().any(|finding| finding.rule == "system.fault");
            Answer { status: if is_fault { Status::Undecidable } else { status }, findings, facts: Value::Null }
        });
        if repository.parent().is_some() {
            let top = format!("{}{}", repository.display(), std::path::MAIN_SEPARATOR);
            findings.iter_mut().for_each(|finding| finding.message = finding.message.replace(&top, ""));
        }
        let input = if status == Status::Invalid { Value::Null } else { input };
        Report { schema: SCHEMA, profile: PROFILE, spec: self.id, version: VERSION, input, status, findings, facts }
    }
}

impl Answer {
    /// `failed` if a finding reaches `threshold`.
    fn judged(findings: Vec<Finding>, threshold: Severity, facts: Value) -> Self {
        let fails = findings.iter().any(|finding| finding.severity >= threshold);
        Self { status: if fails { Status::Failed } else { Status::Ok }, findings, facts }
    }
}

fn read_input<C: Check>(input: &Value) -> Result<C> {
    if !input.is_object() || input.to_string().len() > MAX_INPUT_BYTES {
        return Err(bad_input("it must be a JSON object of up to 64 KiB"));
    }
    C::deserialize(input).map_err(|error| bad_input(&error.to_string()))
}

pub fn bad_input(cause: &str) -> Error {
    Error::invalid("verify.bad-input", format!("the input is not valid: {cause}"))
        .fix("`skillgate verify --json` gives each specification's schema")
}

/// For what keeps a specification from judging at all.
fn unable(error: Error) -> Error {
    error.with_status(Status::Blocked)
}

/// The real place of `path`, a file or folder inside the repository.
fn inside(repository: &Path, path: impl AsRef<Path>) -> Result<PathBuf> {
    let path = path.as_ref();
    let outside = || {
        Error::invalid("verify.outside", format!("{} is not inside the repository", path.display()))
            .fix("give a path from the top of the repository, with no .. and no link that leads out")
    };
    if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let unreadable = |why: String| Error::blocked("file.unreadable", format!("cannot read {}: {why}", path.display()));
    match repository.join(path).canonicalize().map_err(|error| unreadable(error.to_string()))? {
        real if !real.starts_with(repository) => Err(outside()),
        real if real.is_file() || real.is_dir() => Ok(real),
        _ => Err(unreadable("it is no ordinary file".to_owned())),
    }
}

fn read(repository: &Path, path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let path = path.as_ref();
    input::read(&inside(repository, path)?, &path.display().to_string(), input::MAX_STORED).map_err(unable)
}

/// A file's JSON. The parser's words are left out, since they can quote a file that the caller may not read.
fn read_json(repository: &Path, path: impl AsRef<Path>) -> Result<Value> {
    let bytes = read(repository, &path)?;
    serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|_| Error::failed("verify.malformed", format!("{} is not JSON", path.as_ref().display())))
}
