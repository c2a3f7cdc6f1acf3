//! What every check returns.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// For one rule in one file. Each costs a pass over the file, and more would tell nobody anything.
pub const MAX_ALIKE: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Low,
    Medium,
    High,
}

/// A place in a text. Lines and columns start at 1 and count characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub path: String,
    pub line: usize,
    pub column: usize,
    pub length: usize,
    /// The line itself, for a terminal. It is never stored, since it may hold a pasted secret.
    #[serde(skip)]
    pub excerpt: Option<String>,
}

impl Span {
    /// The span of `bytes` in `text`, cut at the end of its first line.
    pub fn of(path: &str, text: &str, bytes: Range<usize>) -> Self {
        let start = text.floor_char_boundary(bytes.start);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |newline| start + newline);
        let end = text.floor_char_boundary(bytes.end).clamp(start, line_end);
        Self {
            path: path.to_owned(),
            line: memchr::memchr_iter(b'\n', &text.as_bytes()[..start]).count() + 1,
            column: text[line_start..start].chars().count() + 1,
            length: text[start..end].chars().count(),
            excerpt: Some(text[line_start..line_end].trim_end().to_owned()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// A stable id of the form `area.what-is-wrong`.
    pub rule: String,
    pub severity: Severity,
    pub message: String,
    pub span: Option<Span>,
    /// What to change.
    pub fix: Option<String>,
    /// Of a refusal. Empty where no config would allow it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<Lack>,
}

/// What a permit would need for something that was refused. `advice` turns these into config.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "lack", rename_all = "kebab-case")]
pub enum Lack {
    /// With its port, unless that is the usual one.
    Egress {
        host: String,
    },
    PrivateAddress {
        host: String,
    },
    /// An entry of `effects`, such as `{"github": "comment"}`.
    Effect {
        entry: serde_json::Value,
    },
    /// By its index in the permit's `effects`.
    OneMore {
        effect: usize,
    },
    Secret {
        name: String,
    },
    /// For a secret that has none.
    Binding {
        name: String,
        host: String,
        place: String,
    },
    WriteMode,
    Tool {
        name: String,
    },
    WritePath {
        path: String,
    },
    Proposal {
        path: String,
    },
}

impl Finding {
    pub fn new(severity: Severity, rule: &str, message: impl Into<String>) -> Self {
        Self { rule: rule.to_owned(), severity, message: message.into(), span: None, fix: None, lacks: Vec::new() }
    }

    /// A finding that stops what it is about.
    pub fn high(rule: &str, message: impl Into<String>) -> Self {
        Self::new(Severity::High, rule, message)
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn lacking(mut self, lack: Lack) -> Self {
        self.lacks.push(lack);
        self
    }

    pub fn at(self, span: impl Into<Option<Span>>) -> Self {
        Self { span: span.into(), ..self }
    }
}

/// One line, for a model or a log.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(span) = &self.span {
            write!(f, "{}:{}:{}: ", span.path, span.line, span.column)?;
        }
        write!(f, "{} [{}]", self.message, self.rule)?;
        self.fix.as_ref().map_or(Ok(()), |fix| write!(f, " Fix: {fix}"))
    }
}
