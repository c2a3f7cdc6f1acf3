//! YAML that people type, with errors that point at the line.

mod bounds;
mod brackets;

#[cfg(fuzzing)]
#[path = "../../fuzz/subjects/yaml.rs"]
pub mod fuzz;

use serde::de::DeserializeOwned;
use yaml_serde::Value;

use crate::error::{Error, Result};
use crate::finding::Span;
use crate::text::{Source, commas, near_miss};

use bounds::TOO_COMPLEX;
pub use bounds::require_bounded;

const NO_BREAK_SPACE: char = '\u{a0}';

/// Reads `yaml`, whose lines stand where they do in `source`.
pub fn parse<T: DeserializeOwned + Default>(source: &Source, yaml: &str, rule: &str) -> Result<T> {
    Document::read(source, yaml, rule)?.typed()
}

/// Well-formed YAML, with no duplicate key at any depth.
pub struct Document<'a> {
    source: &'a Source,
    yaml: &'a str,
    rule: &'a str,
    pub value: Value,
}

impl<'a> Document<'a> {
    pub fn read(source: &'a Source, yaml: &'a str, rule: &'a str) -> Result<Self> {
        require_bounded(&source.path, yaml)?;
        // Typed maps would let the last of two equal keys win; the untyped form refuses them.
        let value = yaml_serde::from_str(yaml).map_err(|error| explain(source, &error, rule))?;
        Ok(Self { source, yaml, rule, value })
    }

    /// From the text, since `value` no longer knows its lines.
    pub fn typed<T: DeserializeOwned + Default>(&self) -> Result<T> {
        if self.value.is_null() {
            return Ok(T::default());
        }
        yaml_serde::from_str(self.yaml).map_err(|error| explain(self.source, &error, self.rule))
    }
}

/// YAML that is copied from a web page has no-break spaces, and one before a key would make it another key. Those that
/// indent or separate become spaces. Those between words stay.
pub fn with_plain_spaces(yaml: &str) -> String {
    let mut plain = String::with_capacity(yaml.len());
    let mut rest = yaml;
    while let Some((before, after)) = rest.split_once(NO_BREAK_SPACE) {
        plain.push_str(before);
        rest = after.trim_start_matches(NO_BREAK_SPACE);
        let opens = plain.is_empty() || plain.ends_with(['\n', ' ', ':', '-', ',', '[', '{']);
        let closes = rest.is_empty() || rest.starts_with(['\n', ' ', '#', ']', '}']);
        let count = 1 + (after.len() - rest.len()) / NO_BREAK_SPACE.len_utf8();
        plain.extend(std::iter::repeat_n(if opens || closes { ' ' } else { NO_BREAK_SPACE }, count));
    }
    plain + rest
}

fn explain(source: &Source, error: &yaml_serde::Error, rule: &str) -> Error {
    let mut message = error.to_string();
    let mut span = error.location().map(|at| {
        message = message.replacen(&format!(" at line {} column {}", at.line(), at.column()), "", 1);
        span_at(source, at.line(), at.column())
    });
    // The parser's own limits.
    if message.ends_with("recursion limit exceeded") || message.ends_with("repetition limit exceeded") {
        let message = format!("{} nests over 128 deep, or has aliases that repeat too much", source.path);
        return Error::invalid(TOO_COMPLEX, message).at(span).fix("nest less, and use fewer aliases");
    }
    let fix = if let Some((_, key)) = message.split_once("duplicate entry with key ") {
        span = second_key(source, span.as_ref(), key.trim_matches('"')).or(span);
        message = format!("duplicate key {key}");
        Some("keep one of the two".to_owned())
    } else if let Some((_, words)) = message.split_once("unknown field ") {
        let mut words = words.split('`').skip(1).step_by(2);
        words.next().and_then(|typed| near_miss(typed, words)).map(|meant| format!("write `{meant}`"))
    } else if let Some((problem, fix)) = wrong_type(&message) {
        message = problem;
        Some(fix)
    } else if span.as_ref().and_then(|span| span.excerpt.as_ref()).is_some_and(|line| line.starts_with('\t')) {
        Some("indent with spaces: YAML does not allow tabs there".to_owned())
    } else if message.contains("alias") || message.contains("cannot start any token") {
        Some("put quotes around a value that starts with *, @, % or `".to_owned())
    } else if message.contains("mapping values are not allowed") {
        Some("put quotes around a value that holds `: `, and check the indentation".to_owned())
    } else if message.contains("could not find expected ':'") {
        Some("write `key: value`, with a space after the colon".to_owned())
    } else if message.contains("did not find expected") {
        Some("check the indentation, brackets and quotes, and put quotes around a value that is plain text".to_owned())
    } else {
        None
    };
    let error = Error::invalid(rule, format!("{}: {}", source.path, message.replace(" field `", " key `")));
    fix.into_iter().fold(error.at(span), Error::fix)
}

/// serde's complaint about a type and the remedy, in YAML's words in place of Rust's.
fn wrong_type(message: &str) -> Option<(String, String)> {
    let (path, rest) = message.split_once("invalid type: ").or_else(|| message.split_once("invalid value: "))?;
    let (found, expected) = rest.rsplit_once(", expected ")?;
    let found = match found {
        "sequence" => "a list",
        "map" => "a map",
        "unit value" => "an empty value",
        _ => found.find(['`', '"']).map_or(found, |value| &found[value..]),
    };
    let expected = match expected {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a string" => "text",
        "a sequence" => "a list, like [a, b]",
        _ if expected.starts_with("a nonzero") => "a whole number above zero",
        _ if expected == "a map" || expected.starts_with("struct ") => "a map, like { key: value }",
        _ => expected,
    };
    Some((format!("{path}{found} does not fit here"), format!("write {expected}")))
}

fn span_at(source: &Source, line: usize, column: usize) -> Span {
    let line_start: usize = source.text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let before: usize = source.text[line_start..].chars().take(column.saturating_sub(1)).map(char::len_utf8).sum();
    let start = line_start + before;
    let length = source.text[start..].find([',', ':', ']', '}', '\n']).unwrap_or(source.text.len() - start);
    Span::of(&source.path, &source.text, start..start + length)
}

/// The parser points at the map that holds a duplicate. The repeat itself is more use.
fn second_key(source: &Source, map: Option<&Span>, key: &str) -> Option<Span> {
    let (line, column) = map.map_or((1, 1), |map| (map.line, map.column));
    let text = source.text.as_str();
    let starts =
        text.split_inclusive('\n').scan(0, |end, line| Some((std::mem::replace(end, *end + line.len()), line)));
    let in_column =
        starts.skip(line - 1).filter_map(|(start, line)| Some(start + line.char_indices().nth(column - 1)?.0));
    in_column.filter(|start| is_key(text, key, *start)).nth(1).map(|start| key_span(source, key, start))
}

/// Where the key at `path` is written: each part's first use as a key after the part before it.
pub fn locate(source: &Source, path: &[&str]) -> Option<Span> {
    let text = source.text.as_str();
    let start = path.iter().try_fold(None, |outer: Option<usize>, key| {
        let from = outer.map_or(0, |outer| outer + 1);
        let mut starts = memchr::memmem::find_iter(text.as_bytes().get(from..)?, key).map(|at| from + at);
        starts.find(|start| is_key(text, key, *start)).map(Some)
    })??;
    Some(key_span(source, path.last()?, start))
}

fn is_key(text: &str, key: &str, start: usize) -> bool {
    let Some(after) = text.get(start..).and_then(|rest| rest.strip_prefix(key)) else { return false };
    // A key of nothing but spaces and quotes would be met at each of them.
    if key.trim_matches([' ', '"', '\'']).is_empty() || !after.trim_start_matches([' ', '"', '\'']).starts_with(':') {
        return false;
    }
    let before = text[..start].trim_end_matches([' ', NO_BREAK_SPACE, '"', '\'']);
    before.is_empty() || before.ends_with(['\n', '{', ',', '-'])
}

/// Thousands of findings can point at one line, so a long one is not kept.
fn key_span(source: &Source, key: &str, start: usize) -> Span {
    let span = Span::of(&source.path, &source.text, start..start + key.len());
    Span { excerpt: span.excerpt.filter(|line| line.len() <= 1000), ..span }
}

/// `value` on one line, as people write it.
pub fn flow(value: &impl serde::Serialize) -> String {
    fn write(value: &Value) -> String {
        match value {
            Value::String(text) => quoted(text),
            Value::Bool(flag) => flag.to_string(),
            Value::Number(number) => number.to_string(),
            Value::Sequence(items) => format!("[{}]", commas(items.iter().map(write))),
            Value::Mapping(pairs) => {
                format!(
                    "{{ {} }}",
                    commas(pairs.iter().map(|(key, value)| format!("{}: {}", write(key), write(value))))
                )
            }
            Value::Null | Value::Tagged(_) => "null".to_owned(),
        }
    }
    write(&yaml_serde::to_value(value).unwrap_or_default())
}

/// Bare if it is a plain word. Otherwise in printable ASCII, so that nothing in it can hide or end the line.
pub fn quoted(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if is_word && yaml_serde::from_str::<Value>(text).is_ok_and(|value| value.is_string()) {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        ..='\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
