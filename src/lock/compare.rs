//! How two permits, or two sets of settings, differ, in words. Pure. It goes by shape, so it covers any field.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Digests;
use crate::text::commas;

/// The verbs for what a list or a map holds, by its path. Any other "has" its items.
const VERBS: &[(&str, &str)] = &[
    ("egress", "reads"),
    ("secrets", "uses the secret"),
    ("env", "is given"),
    ("tools", "has the tool"),
    ("effects", "has the effect"),
    ("paths.write", "writes"),
    ("paths.proposes", "proposes changes to"),
    ("paths.protected", "protects"),
    ("paths.hidden", "hides"),
    ("paths.share", "shares"),
];

pub fn permits(old: &Value, new: &Value) -> Vec<String> {
    let mut comparison = Comparison { is_permit: true, path: Vec::new(), words: Vec::new() };
    comparison.values(old, new);
    comparison.words
}

pub fn settings(old: &Value, new: &Value) -> Vec<String> {
    let mut comparison = Comparison { is_permit: false, path: Vec::new(), words: Vec::new() };
    comparison.values(old, new);
    comparison.words
}

/// Each file that differs, and how.
pub fn files<'a>(old: &'a Digests, new: &'a Digests) -> impl Iterator<Item = (&'a str, String)> {
    old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(|path| {
        let words = match (old.get(path), new.get(path)) {
            (None, _) => format!("now also has {path}"),
            (_, None) => format!("no longer has {path}"),
            (old, new) if old != new => format!("{path} has changed"),
            _ => return None,
        };
        Some((path.as_str(), words))
    })
}

struct Comparison<'a> {
    is_permit: bool,
    path: Vec<&'a str>,
    words: Vec<String>,
}

impl<'a> Comparison<'a> {
    fn values(&mut self, old: &'a Value, new: &'a Value) {
        match (old, new) {
            _ if old == new => {}
            (Value::Object(old), Value::Object(new)) => {
                for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                    self.member(key, old.get(key), new.get(key));
                }
            }
            (Value::Array(old), Value::Array(new)) => self.lists(old, new),
            _ if old.is_number() && old.as_f64() == new.as_f64() => {}
            _ => self.words.push(format!("`{}` is now {}, and was {}", self.path.join("."), text(new), text(old))),
        }
    }

    fn member(&mut self, key: &'a str, old: Option<&'a Value>, new: Option<&'a Value>) {
        match (old, new) {
            (Some(old), Some(new)) => {
                self.path.push(key);
                self.values(old, new);
                self.path.pop();
            }
            // A limit that the lock's release did not have only narrows.
            (None, _) if self.is_permit && self.path == ["limits"] => {}
            (Some(value), _) | (_, Some(value)) if self.holds_fields() && is_empty(value) => {}
            (Some(value), _) | (_, Some(value)) => {
                let item = if is_empty(value) { format!("`{key}`") } else { format!("`{key}` ({})", text(value)) };
                self.item(new.is_some(), &item);
            }
            (None, None) => {}
        }
    }

    /// Where a key is a field, which a release may add with an empty default. Elsewhere a key names something, such as
    /// a server, and counts even if its value is empty.
    fn holds_fields(&self) -> bool {
        self.is_permit && (self.path.len() != 1 || self.path == ["paths"])
    }

    fn lists(&mut self, old: &'a [Value], new: &'a [Value]) {
        let same = |old: &'a Value, new: &'a Value| {
            let mut items = Comparison { is_permit: self.is_permit, path: vec!["", ""], words: Vec::new() };
            items.values(old, new);
            items.words.is_empty()
        };
        let removed: Vec<_> = old.iter().filter(|old| !new.iter().any(|new| same(old, new))).collect();
        let added: Vec<_> = new.iter().filter(|new| !old.iter().any(|old| same(old, new))).collect();
        // Names are a set. Rules, such as effects, count in their order and their number.
        let in_order = old.len() == new.len() && old.iter().zip(new).all(|(old, new)| same(old, new));
        let is_set = self.is_permit && new.iter().all(Value::is_string);
        if removed.is_empty() && added.is_empty() && !in_order && !is_set {
            self.words.push(format!("`{}` is now in another order, or repeats an item", self.path.join(".")));
        }
        added.into_iter().for_each(|item| self.item(true, &text(item)));
        removed.into_iter().for_each(|item| self.item(false, &text(item)));
    }

    fn item(&mut self, added: bool, item: &str) {
        let (now, path) = (if added { "now also" } else { "no longer" }, self.path.join("."));
        self.words.push(match VERBS.iter().find(|(known, _)| self.is_permit && *known == path) {
            Some((_, verb)) => format!("{now} {verb} {item}"),
            None if path.is_empty() => format!("{now} has {item}"),
            None => format!("`{path}` {now} has {item}"),
        });
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        _ => false,
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => "unset".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", commas(items.iter().map(text))),
        Value::Object(members) => {
            let member = |(key, value): (&String, &Value)| match value {
                Value::Object(_) => format!("{key}: ({})", text(value)),
                _ => format!("{key}: {}", text(value)),
            };
            commas(members.iter().filter(|(_, value)| !value.is_null()).map(member))
        }
        _ => value.to_string(),
    }
}
