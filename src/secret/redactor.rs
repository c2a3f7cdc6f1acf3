//! The one redactor, in front of all that is stored, printed, staged or sent to a model.

mod document;

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::Vault;
use super::search::{Hit, Needle, Search};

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
pub struct Redactor(Option<Arc<Secrets>>);

struct Secrets {
    search: Search,
    /// By a needle's owner, as `marks` are.
    names: Vec<String>,
    marks: Vec<String>,
}

impl Redactor {
    pub fn new(vault: &Vault) -> Self {
        let (mut names, mut needles) = (Vec::new(), Vec::new());
        for (owner, (name, texts)) in vault.hidden_texts().enumerate() {
            names.push(name.to_owned());
            needles.extend(texts.iter().map(|text| Needle::plain(owner, text)));
            // A key block has dozens of lines, and it is encoded whole.
            let encoded = if texts.len() > 8 { &texts[..1] } else { &texts };
            needles.extend(encoded.iter().flat_map(|text| Needle::encoded(owner, text)));
        }
        if needles.is_empty() {
            return Self(None);
        }
        let search = Search::new(needles);
        // A mark must hold no secret itself, or a second pass would redact it again.
        let mark = |name| {
            let marks = [format!("[redacted:{name}]"), "[redacted]".to_owned()];
            marks.into_iter().find(|mark| search.next(mark.as_bytes(), 0, true).is_none()).unwrap_or("[*]".to_owned())
        };
        let marks = names.iter().map(mark).collect();
        Self(Some(Arc::new(Secrets { search, names, marks })))
    }

    pub fn text(&self, text: &str) -> Redacted {
        let bytes = self.bytes(text.as_bytes());
        Redacted(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()))
    }

    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.scrubber().scrub(bytes, true)
    }

    /// Redacts every string and key in `value`.
    pub fn json(&self, value: &mut Value) {
        let holds_secret = |text: &str| self.find(text.as_bytes()).is_some();
        match value {
            Value::String(text) if holds_secret(text) => *text = self.text(text).0,
            // A shorter number is a count that happens to equal a secret.
            Value::Number(number) if number.as_u64() >= Some(10_000_000) && holds_secret(&number.to_string()) => {
                *value = self.text(&number.to_string()).0.into();
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => {
                if fields.keys().any(|key| holds_secret(key)) {
                    *fields =
                        std::mem::take(fields).into_iter().map(|(key, field)| (self.text(&key).0, field)).collect();
                }
                fields.values_mut().for_each(|field| self.json(field));
            }
            _ => {}
        }
    }

    /// The name of a secret that `bytes` holds, in any form.
    pub fn find(&self, bytes: &[u8]) -> Option<&str> {
        let secrets = self.0.as_ref()?;
        match secrets.search.next(bytes, 0, true)? {
            Hit::Found { owner, .. } => Some(&secrets.names[owner]),
            Hit::Open { .. } => None,
        }
    }

    pub fn scrubber(&self) -> Scrubber {
        Scrubber { redactor: self.clone(), held: Vec::new(), covered: 0, first: None, latest: None }
    }
}

/// Redacts a stream. However the stream is cut, the pieces add up to what `Redactor::bytes` gives for the whole.
pub struct Scrubber {
    redactor: Redactor,
    /// The stream's end, from the first place where a secret could still be starting.
    held: Vec<u8>,
    /// How much of `held` lies under a mark that has gone out.
    covered: usize,
    /// The owners of the first and the latest mark.
    first: Option<usize>,
    latest: Option<usize>,
}

impl Scrubber {
    /// What is safe to pass on now.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        if self.held.is_empty() {
            return self.scrub(chunk, false);
        }
        self.scrub(&[&self.held, chunk].concat(), false)
    }

    /// How many bytes wait for more. It tells whether they start a secret, so it must not show.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// The rest, at the end of the stream.
    pub fn finish(mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        self.scrub(&held, true)
    }

    /// The name of the first secret that the stream held so far.
    pub fn found(&self) -> Option<&str> {
        let names = &self.redactor.0.as_ref()?.names;
        self.first.map(|owner| names[owner].as_str()).or_else(|| self.redactor.find(&self.held))
    }

    /// The search goes on inside each secret, so that one which overlaps it leaves no remainder.
    fn scrub(&mut self, input: &[u8], ended: bool) -> Vec<u8> {
        let Some(secrets) = &self.redactor.0 else { return input.to_vec() };
        let mut output = Vec::with_capacity(input.len());
        let (mut from, mut done) = (0, self.covered);
        let settled = loop {
            let (start, end, owner) = match secrets.search.next(input, from, ended) {
                Some(Hit::Found { start, end, owner }) => (start, end, owner),
                Some(Hit::Open { start }) => break start,
                None => break input.len(),
            };
            if start >= done || end > done && self.latest != Some(owner) {
                output.extend_from_slice(&input[done..start.max(done)]);
                output.extend_from_slice(secrets.marks[owner].as_bytes());
                (self.first, self.latest) = (self.first.or(Some(owner)), Some(owner));
            }
            (from, done) = (start + 1, done.max(end));
        };
        output.extend_from_slice(&input[done..settled.max(done)]);
        (self.held, self.covered) = (input[settled..].to_vec(), done.saturating_sub(settled));
        output
    }
}

#[cfg(test)]
mod tests;
