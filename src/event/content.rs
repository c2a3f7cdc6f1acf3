//! What a run said and was told. It is made only for a view that has asked for it, and is never in the audit log.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::finding::Finding;

/// How much a view wants. Each holds the one before.
#[derive(Clone, Copy)]
pub enum Detail {
    /// Prompts, and the model's replies.
    Words = 1,
    /// HTTP exchanges, and the patch.
    Bodies,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "each is made once, shown to the views and dropped")]
pub enum Content {
    Prompt {
        system: String,
        user: String,
    },
    /// It comes just before its `Turn`.
    Said(Said),
    Exchange {
        sent: Sent,
        answer: Answer,
        millis: u64,
    },
    /// Without the content of binary files.
    Patch(String),
}

/// A reply of the model, in no provider's terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Said {
    pub text: String,
    pub calls: Vec<Asked>,
    pub stop: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    pub tool: String,
    pub input: Value,
    /// Why there is no input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
}

/// A request as the sandbox made it, so with placeholders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub method: String,
    pub url: String,
    /// The names of the secrets that it carried.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// Only a digest, where it is not text.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub body: Passage,
}

/// What the sandbox got.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Reply {
        status: u16,
        /// Each is `name: value`.
        headers: Vec<String>,
        #[serde(flatten)]
        body: Payload,
        /// The body ended in an error.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        broken: bool,
    },
    Refused(Finding),
    Failed(Finding),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    Text(Passage),
    Base64(String),
    /// The limit in bytes that it passed.
    TooLarge(usize),
}

/// Text that is stored as a list of its lines, so that a change to one shows as that in a diff. It must be redacted
/// before it is made, since a secret can span lines.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Passage(pub String);

impl From<String> for Passage {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl std::ops::Deref for Passage {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Serialize for Passage {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // A list of very many lines would be mostly indentation.
        match memchr::memchr_iter(b'\n', self.trim_end().as_bytes()).count() {
            1..10_000 => serializer.collect_seq(self.split_inclusive('\n')),
            _ => serializer.serialize_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Passage {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a string, or a list of lines")]
        enum Form {
            Whole(String),
            Lines(Vec<String>),
        }
        Ok(Self(match Form::deserialize(deserializer)? {
            Form::Whole(text) => text,
            Form::Lines(lines) => lines.concat(),
        }))
    }
}
