//! How a command ends, and why.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::finding::{Finding, Span};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Failed,
    /// Bad usage, skill or config.
    Invalid,
    Blocked,
    Undecidable,
}

impl Status {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Ok => 0,
            Self::Failed => 1,
            Self::Invalid => 2,
            Self::Blocked => 3,
            Self::Undecidable => 4,
        }
    }
}

crate::display_as_serialized!(Status);

/// A status other than `ok`, with the findings behind it.
#[derive(Clone, Debug)]
pub struct Error {
    pub status: Status,
    pub findings: Vec<Finding>,
}

impl Error {
    pub fn new(status: Status, finding: Finding) -> Self {
        Self { status, findings: vec![finding] }
    }

    pub fn failed(rule: &str, message: impl Into<String>) -> Self {
        Self::new(Status::Failed, Finding::high(rule, message))
    }

    pub fn invalid(rule: &str, message: impl Into<String>) -> Self {
        Self::new(Status::Invalid, Finding::high(rule, message))
    }

    pub fn blocked(rule: &str, message: impl Into<String>) -> Self {
        Self::new(Status::Blocked, Finding::high(rule, message))
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        self.with_last(|finding| finding.fix(fix))
    }

    pub fn at(self, span: impl Into<Option<Span>>) -> Self {
        self.with_last(|finding| finding.at(span))
    }

    pub fn has_rule(&self, rule: &str) -> bool {
        self.findings.iter().any(|finding| finding.rule == rule)
    }

    pub fn with_status(self, status: Status) -> Self {
        Self { status, ..self }
    }

    fn with_last(mut self, change: impl FnOnce(Finding) -> Finding) -> Self {
        let last = self.findings.pop().map(change);
        self.findings.extend(last);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.findings.iter().map(Finding::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Error {}

/// Turns a fault of the machine or of a library into a failure that says what was being done.
pub trait Context<T> {
    fn context(self, doing: impl fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn context(self, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|error| Error::failed("system.fault", format!("{doing}: {}", causes(&error))))
    }
}

/// An error and all that led to it, on one line.
pub fn causes(error: &dyn std::error::Error) -> String {
    let mut chain: Vec<_> = std::iter::successors(Some(error), |error| error.source()).map(|e| e.to_string()).collect();
    chain.dedup();
    chain.join(": ")
}
