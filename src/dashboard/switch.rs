//! Sets a skill's `enabled` in skillgate.yml, and leaves every other byte as it was.
//!
//! No parser here keeps comments. So it guesses at small edits, and takes the first whose result means exactly what
//! the file meant before, but for that one key.

use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde_json::Value;

use crate::config::{Config, FILE};
use crate::error::{Context, Error, Result};
use crate::text::Source;

/// Each costs a parse of the file.
const MAX_GUESSES: usize = 64;

/// What to put in place of a range of the text.
type Edit = (Range<usize>, String);

pub fn set_enabled(repository: &Path, skill: &str, enabled: bool) -> Result<()> {
    if Config::load(repository)?.entry(skill).enabled.is_none_or(|flag| flag.0) == enabled {
        return Ok(());
    }
    let file = repository.join(FILE);
    let file = file.canonicalize().unwrap_or(file);
    let (bytes, permissions) = match std::fs::read(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            (b"version: 1\n".to_vec(), PermissionsExt::from_mode(0o644))
        }
        read => read.and_then(|bytes| Ok((bytes, file.metadata()?.permissions()))).context("cannot read the config")?,
    };
    let encoding = Encoding::for_bom(&bytes).map_or(UTF_8, |(encoding, _)| encoding);
    let text = edited(&encoding.decode_without_bom_handling(&bytes).0, skill, enabled).ok_or_else(|| {
        Error::blocked("dashboard.cannot-edit", format!("no small edit of {FILE} changes `{skill}` and nothing else"))
            .fix(format!("write `enabled: {enabled}` in its entry by hand; it may share an anchor with another"))
    })?;
    let bytes = match encoding {
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into_bytes(),
    };
    Config::parse(Source::decode(&bytes, FILE)?)?;
    let replace = || -> std::io::Result<()> {
        let mut next = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(repository))?;
        next.write_all(&bytes)?;
        next.as_file().set_permissions(permissions)?;
        next.as_file().sync_all()?;
        Ok(next.persist(&file).map(drop)?)
    };
    replace().context(format_args!("cannot write {FILE}"))
}

fn edited(text: &str, skill: &str, enabled: bool) -> Option<String> {
    let path = ["skills", skill, "enabled"];
    let mut wanted = meaning(text)?;
    let present = (1..=3).take_while(|depth| path[..*depth].iter().try_fold(&wanted, |at, key| at.get(key)).is_some());
    let present = present.count();
    let slot = path.iter().try_fold(&mut wanted, |at, key| (at.is_object() || at.is_null()).then(|| &mut at[*key]))?;
    *slot = enabled.into();

    let newline = ["\r\n", "\n", "\r"].into_iter().find(|newline| text.contains(newline)).unwrap_or("\n");
    let addition = Addition { keys: &path[present..], enabled, newline };
    let after_skills = keys(text, "skills", 0).next().map_or(0, |key| key.end);
    let guesses: Box<dyn Iterator<Item = Edit>> = match present {
        0 => Box::new(addition.at_the_top(text).into_iter()),
        1 => Box::new(keys(text, "skills", 0).flat_map(|key| addition.under(text, key))),
        2 => Box::new(keys(text, skill, after_skills).flat_map(|key| addition.under(text, key))),
        _ => {
            let flags = keys(text, skill, after_skills).flat_map(|key| keys(text, "enabled", key.end).take(4));
            Box::new(flags.map(|key| (word(text, next_token(text, key.end)), enabled.to_string())))
        }
    };
    let mut results = guesses.map(|(range, new)| [&text[..range.start], &new, &text[range.end..]].concat());
    results.by_ref().take(MAX_GUESSES).find(|result| meaning(result).as_ref() == Some(&wanted))
}

/// As JSON, where the key `1` and the key `"1"` are one, as they are to the config.
fn meaning(text: &str) -> Option<Value> {
    let source = Source::decode(text.as_bytes(), FILE).ok()?;
    serde_json::to_value(yaml_serde::from_str::<yaml_serde::Value>(&source.text).ok()?).ok()
}

/// The keys that the file lacks, outermost first, and the value of the last.
struct Addition<'a> {
    keys: &'a [&'a str],
    enabled: bool,
    newline: &'a str,
}

impl Addition<'_> {
    fn at_the_top(&self, text: &str) -> Vec<Edit> {
        let end = text.trim_end_matches(['\r', '\n']).len();
        let closed = text.rfind(&format!("{}...", self.newline));
        let lines = [end].into_iter().chain(closed).map(|end| (end..end, self.block(0, 2)));
        let braces = text.match_indices('{').filter(|(at, _)| !is_comment(text, *at));
        lines.chain(braces.take(1).map(|(at, _)| self.inside_braces(text, at))).collect()
    }

    /// The ways to add to the value of `key`, the likeliest first.
    fn under(&self, text: &str, key: Range<usize>) -> Vec<Edit> {
        let mut next = next_token(text, key.end);
        if text[next..].starts_with('&') {
            next = next_token(text, word(text, next).end);
        }
        let braced = format!("{{ {} }}", self.flow());
        if text[next..].starts_with('{') {
            return vec![self.inside_braces(text, next), (key.end..key.end, format!(" {braced}"))];
        }
        let (outer, inner) = (indent(text, key.start), indent(text, next));
        let step = if inner > outer && next < text.len() { inner - outer } else { 2 };
        let line_end = text[key.end..].find(['\r', '\n']).map_or(text.len(), |length| key.end + length);
        let mut edits = vec![(line_end..line_end, self.block(outer + step, step))];
        edits.push((key.end..key.end, format!(" {braced}")));
        edits.push((word(text, next), braced));
        edits
    }

    fn inside_braces(&self, text: &str, brace: usize) -> Edit {
        let (at, first) = (brace + 1, next_token(text, brace + 1));
        let new = match &text[at..first] {
            "" if text[first..].starts_with('}') => format!(" {} ", self.flow()),
            _ if text[first..].starts_with('}') => format!(" {}", self.flow()),
            "" => format!("{}, ", self.flow()),
            _ => format!(" {},", self.flow()),
        };
        (at..at, new)
    }

    fn flow(&self) -> String {
        let keys: Vec<_> = self.keys.iter().map(|key| quoted(key)).collect();
        format!("{}: {}{}", keys.join(": { "), self.enabled, " }".repeat(keys.len() - 1))
    }

    /// Lines to go at the end of a line.
    fn block(&self, indent: usize, step: usize) -> String {
        let line = |(depth, key): (usize, &&str)| {
            format!("{}{}{}:", self.newline, " ".repeat(indent + depth * step), quoted(key))
        };
        format!("{} {}", self.keys.iter().enumerate().map(line).collect::<String>(), self.enabled)
    }
}

fn quoted(key: &str) -> String {
    let is_plain = crate::history::is_plain_name(key) && meaning(key) == Some(key.into());
    if is_plain { key.to_owned() } else { Value::from(key).to_string() }
}

/// Where `name` looks like a key, from `start` on. Each range ends after the colon.
fn keys<'a>(text: &'a str, name: &'a str, start: usize) -> impl Iterator<Item = Range<usize>> + 'a {
    text[start..].match_indices(name).filter_map(move |(offset, _)| {
        let at = start + offset;
        let before = text[..at].trim_end_matches(['"', '\'']).trim_end_matches([' ', '\t']);
        let after = text[at + name.len()..].trim_start_matches(['"', '\'', ' ', '\t']).strip_prefix(':')?;
        let begins = before.is_empty() || before.ends_with(['\n', '\r', '{', ',', '\u{feff}']);
        (begins && !is_comment(text, at)).then_some(at..text.len() - after.len())
    })
}

fn line_before(text: &str, at: usize) -> &str {
    text[..at].rsplit(['\r', '\n']).next().unwrap_or_default()
}

fn is_comment(text: &str, at: usize) -> bool {
    line_before(text, at).trim_start().starts_with('#')
}

fn indent(text: &str, at: usize) -> usize {
    line_before(text, at).bytes().take_while(|byte| *byte == b' ').count()
}

/// Past blanks and comments.
fn next_token(text: &str, from: usize) -> usize {
    let mut rest = text[from..].trim_start();
    while rest.starts_with('#') {
        rest = rest.trim_start_matches(|c| c != '\r' && c != '\n').trim_start();
    }
    text.len() - rest.len()
}

fn word(text: &str, start: usize) -> Range<usize> {
    start..text[start..].find([' ', '\t', '\r', '\n', ',', '}']).map_or(text.len(), |length| start + length)
}
