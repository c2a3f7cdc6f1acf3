//! Takes out the credentials that servers hand to a run: cookies, tokens, and the signatures of one-time URLs. Pure.
//!
//! Each gives way, everywhere, to one word of the same length, so that a recording still agrees with itself.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::text::sha256;

const MARK: &str = "xxxx";
const SHORTEST: usize = 8;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static COOKIE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i-u:(cookie: *[\w.-]+="?))([^;\s"']+)"#));
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let parameter = r"(?:[?&;]|u0026)(?:[\w-]*(?:signature|credential|secret)|(?:[\w-]*(?:access|auth|security|session|id)[_-]?)?token|sig|jwt|key|code|otp|ticket)=";
    let field = r#"(?:(?:access|refresh|id|session|auth)[_-]?token|"token|session-id|client_?secret)"?: *"?"#;
    pattern(&format!(r"(?i-u:{parameter}|{field})([A-Za-z0-9._~+/=%-]+)"))
});
/// Wider than `TOKEN`, and so for replies alone: a word masked in the repository's own text would spoil a replay.
static HANDED_OUT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[\w-]*(?:token|secret|passw(?:or)?d|credentials?|signature|jwt|session[_-]?id|(?:api|access|secret|private|session)[_-]?key)";
    let places = [
        // JSON, also inside a string; a form or a query; a header; XML.
        format!(r#""{name}\\*" *: *\\*""#),
        format!(r"(?:^|[?&;]|u0026){name}="),
        format!(r"^{name}: *"),
        format!(r"<{name}>"),
        r"\bbearer +".to_owned(),
    ];
    let password_in_url = r"(?-u:://[\w.%-]*:([\w.~+=%-]+)@)";
    pattern(&format!(r"(?i-u:{})((?:[A-Za-z0-9._~+/=%-]|\\/)+)|{password_in_url}", places.join("|")))
});
/// Less its host, which a replay must still find in the permit.
static LOCATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^location: (?:(?:https?:)?//[^/?#\s]*)?(\S*)"));

pub fn json(value: &mut Value) {
    let mut words = BTreeSet::new();
    each_string(value, &mut |text| collect(text, &mut words));
    let requests = value.get_mut("requests").and_then(Value::as_array_mut).into_iter().flatten();
    for reply in requests.filter_map(|request| request.get_mut("reply")) {
        each_string(reply, &mut |text| {
            words.extend(HANDED_OUT.captures_iter(text).flat_map(|found| parts(found.extract::<1>().1[0])))
        });
    }
    let masks: Vec<_> = words.iter().map(|word| mask(word)).collect();
    let search = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&words);
    let search = search.expect("a recording is far smaller than an automaton may be");
    // A cookie that is too plain to be looked for elsewhere.
    let blank = |found: &Captures| {
        let runs = found[2].split_inclusive(|c: char| !c.is_ascii_alphanumeric());
        let blank = |run: &str| run.replace(|c: char| c.is_ascii_alphanumeric(), "x");
        runs.fold(found[1].to_owned(), |all, run| all + &if run.contains(MARK) { run.to_owned() } else { blank(run) })
    };
    each_string(value, &mut |text| *text = COOKIE.replace_all(&search.replace_all(text, &masks), blank).into_owned());
}

fn collect(text: &str, words: &mut BTreeSet<String>) {
    words.extend(COOKIE.captures_iter(text).flat_map(|found| parts(&found[2])));
    words.extend(TOKEN.captures_iter(text).flat_map(|found| parts(&found[1])));
    // A commit or a digest is no credential, and the repository may well name it too.
    let is_token =
        |run: &str| run.len() >= 20 && is_random(run) && !([40, 64].contains(&run.len()) && hex::decode(run).is_ok());
    words.extend(LOCATION.captures_iter(text).flat_map(|found| runs(&found[1], "", is_token)));
}

/// What to mask of a credential. No encoding changes `-` or `_`, so the short groups of a UUID go with the long.
fn parts(value: &str) -> Vec<String> {
    [runs(value, "", is_random), runs(value, "-_", is_mixed)].concat()
}

fn runs(value: &str, joiners: &str, is_wanted: fn(&str) -> bool) -> Vec<String> {
    let decoded = percent_decode_str(value).decode_utf8_lossy();
    let runs = decoded.split(|c: char| !c.is_ascii_alphanumeric() && !joiners.contains(c));
    runs.filter(|run| run.len() >= SHORTEST && !run.contains(MARK) && is_wanted(run)).map(str::to_owned).collect()
}

fn is_random(word: &str) -> bool {
    is_mixed(word) || word.len() >= 16
}

fn is_mixed(word: &str) -> bool {
    let has = |kind: fn(&u8) -> bool| word.as_bytes().iter().any(kind);
    has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
}

/// Half of it is a digest, so that two words stay two.
fn mask(word: &str) -> String {
    format!("{:x>1$}", &sha256(word)[..(word.len() / 2).min(8)], word.len())
}

fn each_string(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_string(field, visit)),
        _ => {}
    }
}
