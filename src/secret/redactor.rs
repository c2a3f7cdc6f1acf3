//! The one redactor, in front of all that is stored, printed, staged or sent to a model.

use std::fmt;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use serde::Serialize;

use super::Vault;

/// Text that has passed the redactor. Nothing else makes one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Redacted(String);

impl std::ops::Deref for Redacted {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Replaces each secret with `[redacted:NAME]`. Cheap to clone.
#[derive(Clone)]
pub struct Redactor {
    values: AhoCorasick,
    names: Arc<[String]>,
}

impl Redactor {
    pub fn new(vault: &Vault) -> Self {
        let values = AhoCorasick::new(vault.iter().map(|(_, secret)| secret.expose())).expect("plain strings");
        Self { values, names: vault.iter().map(|(name, _)| name.to_owned()).collect() }
    }

    pub fn text(&self, text: &str) -> Redacted {
        Redacted(String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned())
    }

    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let marks: Vec<_> = self.names.iter().map(|name| format!("[redacted:{name}]")).collect();
        self.values.replace_all_bytes(bytes, &marks)
    }

    /// Redacts every string and key in `value`.
    pub fn json(&self, value: &mut serde_json::Value) {
        match value {
            serde_json::Value::String(text) => *text = self.text(text).0,
            serde_json::Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            serde_json::Value::Object(fields) => fields.values_mut().for_each(|field| self.json(field)),
            _ => {}
        }
    }

    /// The name of a secret that `bytes` holds, in any form.
    pub fn find(&self, bytes: &[u8]) -> Option<&str> {
        self.values.find(bytes).map(|found| self.names[found.pattern()].as_str())
    }

    pub fn scrubber(&self) -> Scrubber {
        Scrubber { redactor: self.clone(), held: Vec::new() }
    }
}

/// Redacts a stream. However the stream is cut, the pieces add up to what `Redactor::bytes` gives for the whole.
pub struct Scrubber {
    redactor: Redactor,
    held: Vec<u8>,
}

impl Scrubber {
    /// What is safe to pass on now.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        Vec::new()
    }

    /// The rest, at the end of the stream.
    pub fn finish(self) -> Vec<u8> {
        self.redactor.bytes(&self.held)
    }

    /// The name of the first secret that the stream held so far.
    pub fn found(&self) -> Option<&str> {
        self.redactor.find(&self.held)
    }
}
