//! Secrets that are written in files. Every run asks, so a clean file compiles no pattern.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use aho_corasick::{AhoCorasick, MatchKind};

use super::{MAX_ALIKE, rules};
use crate::config;
use crate::error::{Error, Result, Status};
use crate::finding::{Finding, Span};
use crate::integrations;
use crate::lock::files;
use crate::secret::{Redactor, formats};
use crate::skill::usage::words;
use crate::text::Source;

/// How a name ends when its value is a secret, without `_` and `-`.
const NAMES: &[&str] = &[
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "authorization",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "authkey",
    "licensekey",
    "cookie",
];
/// What people, and recordings, write in a value's place.
const STAND_INS: &[&str] = &[
    "standin",
    "your",
    "xxx",
    "example",
    "placeholder",
    "redacted",
    "changeme",
    "change-me",
    "change_me",
    "replace",
    "dummy",
    "_here",
    "-here",
    "...",
    "***",
    "not-needed",
    "insert",
];

/// What a file is, which decides how much a value must look like a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Skills, scripts and runs, which are full of examples and ids.
    Prose,
    Settings,
    /// MCP files, where a URL's path is often the credential.
    Servers,
}

pub struct Secret {
    what: &'static str,
    pub range: Range<usize>,
}

impl Secret {
    pub fn finding(&self, source: &Source) -> Finding {
        let span = Span { excerpt: None, ..Span::of(&source.path, &source.text, self.range.clone()) };
        holds(&source.path, &format!("a secret ({})", self.what)).at(span)
    }
}

fn holds(path: &str, what: &str) -> Finding {
    rules::STORED_SECRET.finding(format!("{path} holds {what}")).fix(
        "revoke it, keep the new one in the environment, and write its name: ${NAME} in an MCP file, {NAME} in a skill",
    )
}

/// The config and the MCP files, in which nothing looks like a secret.
pub struct Persisted(Vec<Source>);

impl Persisted {
    /// Blocks where something does. It comes before parsing, whose errors would show the line.
    pub fn require_clean(repository: &Path) -> Result<Self> {
        let config = repository.join(config::FILE).is_file().then(|| (config::FILE.to_owned(), Kind::Settings));
        let servers = integrations::files(repository).into_iter().map(|path| (path, Kind::Servers));
        let (mut sources, mut findings) = (Vec::new(), Vec::new());
        for (path, kind) in config.into_iter().chain(servers) {
            let source = read(&repository.join(&path), &path)?;
            findings.extend(find(&source.text, kind).iter().take(MAX_ALIKE).map(|secret| secret.finding(&source)));
            sources.push(source);
        }
        blocked_by(findings).map(|()| Self(sources))
    }

    /// Blocks where one of the runner's own values is written there, whatever it looks like.
    pub fn require_free_of(&self, redactor: &Redactor) -> Result<()> {
        let held = |source: &Source| {
            Some(holds(&source.path, &format!("the value of {}", redactor.find(source.text.as_bytes())?)))
        };
        blocked_by(self.0.iter().filter_map(held).collect())
    }
}

fn blocked_by(findings: Vec<Finding>) -> Result<()> {
    if findings.is_empty() { Ok(()) } else { Err(Error { status: Status::Blocked, findings }) }
}

/// Unlike `Source::read` it takes any bytes, since a secret in a broken file is still one.
pub fn read(file: &Path, path: &str) -> Result<Source> {
    let bytes = crate::input::read(file, path, files::MAX_FILE_BYTES)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    Ok(Source { path: path.to_owned(), text, sha256: crate::text::sha256(bytes) })
}

/// In order, and with no overlap.
pub fn find(text: &str, kind: Kind) -> Vec<Secret> {
    let shaped =
        formats::find(text.as_bytes()).into_iter().map(|token| Secret { what: token.kind, range: token.range });
    let mut secrets: Vec<_> = shaped.collect();
    for (at, word) in words(text) {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        let found = match after.strip_prefix("://") {
            Some(url) => in_url(url, kind),
            None if may_have_a_value(before, word, after) && is_secret_name(before, word, kind) => {
                assigned(before, after, kind).map(|value| ("a value under a secret's name", value))
            }
            None => None,
        };
        secrets.extend(found.map(|(what, value)| {
            let start = value.as_ptr().addr() - text.as_ptr().addr();
            Secret { what, range: start..start + value.len() }
        }));
    }
    secrets.sort_by_key(|secret| secret.range.start);
    secrets.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        kept.range.end = kept.range.end.max(if overlaps { next.range.end } else { 0 });
        overlaps
    });
    secrets
}

/// Passes over nearly every word of prose.
fn may_have_a_value(before: &str, word: &str, after: &str) -> bool {
    word.len() >= 3 && (after.trim_start_matches(' ').starts_with([':', '=', '"', '\'', '\\']) || before.ends_with('-'))
}

fn is_secret_name(before: &str, word: &str, kind: Kind) -> bool {
    let ends = |text: &str, end: &str| {
        text.len().checked_sub(end.len()).is_some_and(|at| text.as_bytes()[at..].eq_ignore_ascii_case(end.as_bytes()))
    };
    let is_key = ends(word, "_key") || word.eq_ignore_ascii_case("key") && before.ends_with(['-', '?', '&']);
    let is_plain = |what: &str| ends(&word[..word.len() - 3], what) || ends(before, &what.replace('_', "-"));
    is_key && !["public_", "cache_", "idempotency_", "primary_", "project_", "sort_"].into_iter().any(is_plain)
        || kind != Kind::Prose && (ends(word, "_pat") || ends(word, "_pass"))
        || NAMES.iter().any(|name| ends(word, name))
}

/// The literal value that follows a name, as in `NAME=v`, `"NAME": "v"`, `--name v` and `"--name", "v"`.
fn assigned<'a>(before: &str, after: &'a str, kind: Kind) -> Option<&'a str> {
    let rest = after.trim_start_matches(['"', '\'', ' ', '\\']);
    let flag = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '-');
    let rest = match rest.strip_prefix(":-").or_else(|| rest.strip_prefix([':', '='])) {
        Some(rest) => rest,
        None if before[flag.len()..].starts_with("--") => rest.strip_prefix(',').map_or(rest, str::trim_start),
        None => return None,
    };
    let rest = rest.trim_start_matches(['"', '\'', ' ', '\t', '\\']);
    let scheme = rest.split_at_checked(rest.bytes().take(8).position(|byte| byte == b' ').unwrap_or(0))?;
    let is_scheme = ["bearer", "basic", "token"].iter().any(|known| scheme.0.eq_ignore_ascii_case(known));
    let rest = if is_scheme { scheme.1.trim_start_matches(' ') } else { rest };
    let value = run_until(rest, "\"'`,;&}\\)");
    let value = value.strip_prefix("${").map_or(value, |reference| reference.split_once(":-").unwrap_or_default().1);
    let is_code = value.contains(['(', '[']) || value.starts_with(['/', '.', '~', '-', '*']) || value.contains("://");
    // Such a value is the name of a variable.
    let is_name = value.contains('_') && !value.contains(char::is_lowercase);
    let is_mixed = value.contains(char::is_alphabetic) && value.contains(|c: char| c.is_ascii_digit());
    let looks_it = match kind {
        Kind::Prose => is_random(value, 20),
        _ => is_mixed && value.len() >= 8 || value.len() >= 16 && !value.contains(['.', '/']),
    };
    let is_file = [".json", ".pem", ".txt", ".key", ".p12"].iter().any(|end| value.ends_with(end));
    // On a blockchain, a token is an address.
    let is_address = value.starts_with("0x") && value.len() == 42;
    (looks_it && !is_code && !is_name && !is_file && !is_address && is_literal(value)).then_some(value)
}

/// `url` is what follows `://`.
fn in_url(url: &str, kind: Kind) -> Option<(&'static str, &str)> {
    let url = run_until(url, "\"'`\\?#");
    let (authority, path) = url.split_once('/').unwrap_or((url, ""));
    let login = authority.rsplit_once('@').map(|(login, _)| login).filter(|login| !login.contains("${"));
    let password = login.and_then(|login| match login.split_once(':') {
        Some((user, password)) if kind != Kind::Prose => {
            Some(password).filter(|password| ![user, "", "password", "pass"].contains(password))
        }
        Some((_, password)) => Some(password).filter(|password| is_random(password, 12)),
        None => Some(login).filter(|login| is_random(login, 20)),
    });
    let has_both_cases = |part: &str| part.contains(char::is_uppercase) && part.contains(char::is_lowercase);
    let is_key = |part: &&str| kind == Kind::Servers && is_random(part, 32) && has_both_cases(part);
    let found = password.map(|password| ("a password in a URL", password));
    found.or_else(|| Some(("a key in a URL", path.split('/').find(is_key)?))).filter(|(_, value)| is_literal(value))
}

/// Up to white space or one of `ends`. The bound keeps a file without either from taking quadratic time.
fn run_until<'a>(text: &'a str, ends: &str) -> &'a str {
    let text = &text[..text.floor_char_boundary(2048)];
    text.split(|c: char| c.is_whitespace() || ends.contains(c)).next().unwrap_or_default()
}

fn is_literal(value: &str) -> bool {
    let lower = value.to_lowercase();
    !value.starts_with(['$', '%'])
        && !value.contains(['{', '<', '…'])
        && !STAND_INS.iter().any(|stand_in| lower.contains(stand_in))
}

/// Words with a number in them change between letters and digits once or twice. A random value does so all along.
fn is_random(value: &str, shortest: usize) -> bool {
    let turns = value.as_bytes().windows(2).filter(|pair| {
        pair.iter().all(u8::is_ascii_alphanumeric) && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    });
    value.len() >= shortest && turns.count() >= 4 && !value.contains("1234567")
}

/// Takes secrets, and characters that would reorder or hide text, out of what a report shows.
pub struct Mask(Option<AhoCorasick>);

impl Mask {
    pub fn new(values: BTreeSet<String>) -> Self {
        let search = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&values);
        Self((!values.is_empty()).then(|| search().expect("the values are bounded by the files' limits")))
    }

    pub fn apply(&self, text: &mut String) {
        let known = self.0.iter().flat_map(|search| search.find_iter(text.as_str())).map(|found| found.range());
        for range in known.collect::<Vec<_>>().into_iter().rev() {
            text.replace_range(range, "[redacted]");
        }
        *text = text.replace(crate::injection::is_invisible, "\u{fffd}");
    }
}
