//! skillgate's own documents: records, events and reports.
//!
//! A short secret, such as `token` or `2027`, can be part of a field's name, a keyword or a digest by chance. Those do
//! not come from the secret, so they say nothing of it. A mark in their place would give it away, and break the document.

use serde_json::Value;

use super::{Hit, Redactor};

/// A longer match is no chance, so it is redacted wherever it stands.
const LONGEST_BY_CHANCE: usize = 16;

/// The fields whose values skillgate chooses or computes.
const OWN_FIELDS: &str = "change channels commit data_class deliver engine event finished_at id interface kind lack \
    memory mode outcome profile rule run schema severity sha256 slot started_at status timeout tmp tools";

/// The fields that hold someone else's JSON, where no name is ours.
const FOREIGN_FIELDS: [&str; 2] = ["content", "entry"];

impl Redactor {
    /// Like `json`, but the document keeps its shape and can be read back.
    pub fn document(&self, value: &mut Value) {
        if self.0.is_some() {
            self.field("", value, false);
        }
    }

    fn field(&self, name: &str, value: &mut Value, in_permit: bool) {
        match value {
            _ if FOREIGN_FIELDS.contains(&name) => self.json(value),
            Value::String(text) if self.find(text.as_bytes()).is_some() => {
                let is_own = OWN_FIELDS.split(' ').any(|own| own == name) || text.starts_with(".skillgate/runs/");
                *text = self.part(text, is_own, in_permit);
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.field(name, item, in_permit)),
            Value::Object(fields) => {
                if fields.keys().any(|key| self.find(key.as_bytes()).is_some()) {
                    let renamed = |(key, field): (String, _)| (self.part(&key, is_field_name(&key), in_permit), field);
                    *fields = std::mem::take(fields).into_iter().map(renamed).collect();
                }
                fields.iter_mut().for_each(|(key, field)| self.field(key, field, in_permit || key == "permit"));
            }
            _ => {}
        }
    }

    /// A permit's hosts, headers and names must still be hosts, headers and names, so there the mark is a plain word.
    fn part(&self, text: &str, is_own: bool, in_permit: bool) -> String {
        if is_own && self.matches_only_by_chance(text) {
            return text.to_owned();
        }
        let marks = self.0.iter().flat_map(|secrets| &secrets.marks).filter(|_| in_permit);
        marks.fold(self.text(text).0, |text, mark| text.replace(mark, "redacted"))
    }

    fn matches_only_by_chance(&self, text: &str) -> bool {
        let next = |from| match self.0.as_ref()?.search.next(text.as_bytes(), from, true)? {
            Hit::Found { start, end, .. } => Some(start..end),
            Hit::Open { .. } => None,
        };
        std::iter::successors(next(0), |hit| next(hit.start + 1)).all(|hit| hit.len() <= LONGEST_BY_CHANCE)
    }
}

fn is_field_name(key: &str) -> bool {
    key == "sha256" || key.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte))
}
