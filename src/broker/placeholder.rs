//! Finds placeholders, and tells which place of a request each stands in. It never sees a secret.

use std::collections::BTreeMap;
use std::ops::Range;

use percent_encoding::percent_decode;
use serde_json::value::RawValue;

/// In one part of a request.
pub const MAX_PLACEHOLDERS: usize = 16;
const MAX_NAME: usize = 256;

#[derive(Debug, PartialEq)]
pub struct Placeholder<'a> {
    pub name: &'a str,
    pub at: Range<usize>,
}

/// Each `{NAME}` or `%7BNAME%7D` whose name is a secret's, up to one more than the limit.
pub fn find(text: &[u8], is_secret: impl Fn(&str) -> bool) -> Vec<Placeholder<'_>> {
    let brace = |at: usize, plain: u8, escaped: &[u8]| match text.get(at..)? {
        [first, ..] if *first == plain => Some(at + 1),
        rest => rest.get(..3)?.eq_ignore_ascii_case(escaped).then_some(at + 3),
    };
    let at = |start: usize| {
        let from = brace(start, b'{', b"%7B")?;
        let length =
            text[from..].iter().take(MAX_NAME).take_while(|c| c.is_ascii_alphanumeric() || **c == b'_').count();
        let end = brace(from + length, b'}', b"%7D")?;
        let name = str::from_utf8(&text[from..from + length]).ok().filter(|name| is_secret(name))?;
        Some(Placeholder { name, at: start..end })
    };
    memchr::memchr2_iter(b'{', b'%', text).filter_map(at).take(MAX_PLACEHOLDERS + 1).collect()
}

/// The field of a query or form whose whole value is `at`.
pub fn form_field(form: &[u8], at: &Range<usize>) -> Option<String> {
    let name = form[..at.start].strip_suffix(b"=")?.rsplit(|byte| *byte == b'&').next()?;
    let whole = form.get(at.end).is_none_or(|next| *next == b'&');
    whole.then(|| percent_decode(name).decode_utf8_lossy().into_owned())
}

/// Whether `body` can only be read as a form. Some servers read JSON whatever the content type says.
pub fn is_form(body: &[u8]) -> bool {
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.%+[]".contains(byte);
    let mut names = body.split(|byte| *byte == b'&').filter_map(|pair| pair.split(|byte| *byte == b'=').next());
    body.first().is_some_and(|first| first.is_ascii_alphabetic() || *first == b'_')
        && names.all(|name| name.iter().all(plain))
}

/// The top-level field of a JSON object whose whole string value is `at`.
pub fn json_field(body: &[u8], at: &Range<usize>) -> Option<String> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(body).ok()?;
    let quoted = body.get(at.start.checked_sub(1)?..at.end + 1).filter(|value| value.starts_with(b"\""))?;
    fields.into_iter().find(|(_, value)| std::ptr::eq(value.get().as_bytes(), quoted)).map(|(name, _)| name)
}

/// Whether the path `path` starts as `template` does, with `at` in the place of its `{}`.
pub fn fits_path(path: &[u8], at: &Range<usize>, template: &str) -> bool {
    let Some((before, after)) = template.split_once("{}") else { return false };
    let rest = path[at.end..].strip_prefix(after.as_bytes());
    path[..at.start] == *before.as_bytes()
        && rest.is_some_and(|rest| after.ends_with('/') || matches!(rest, [] | [b'/', ..]))
}

/// Whether a header's value is a credential and no more: `{KEY}`, `Bearer {KEY}`, `Token token="{KEY}"` or
/// `Key {ID}:{SECRET}`. A server might store or show anything else, such as a list's second item.
pub fn is_credential(value: &[u8], found: &[Placeholder<'_>]) -> bool {
    let (Some(first), Some(last)) = (found.first(), found.last()) else { return true };
    let is_word =
        |word: &[u8]| !word.is_empty() && word.iter().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(c));
    let (before, after) = (&value[..first.at.start], &value[last.at.end..]);
    let before = match after {
        b"" => Some(before),
        b"\"" => before.strip_suffix(b"\""),
        _ => None,
    };
    let is_label =
        |label: &[u8]| label.is_empty() || label.strip_suffix(b"=").or(label.strip_suffix(b":")).is_some_and(is_word);
    let starts_well = before.is_some_and(|before| match memchr::memchr(b' ', before) {
        Some(space) => is_word(&before[..space]) && is_label(before[space..].trim_ascii_start()),
        None => is_label(before),
    });
    starts_well && found.windows(2).all(|pair| value[pair[0].at.end..pair[1].at.start] == *b":")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<Placeholder<'_>> {
        find(text.as_bytes(), |name| name == "KEY")
    }

    #[test]
    fn only_the_name_of_a_secret_makes_a_placeholder() {
        let ranges: Vec<_> = found("{{KEY} {OTHER} %7bKEY%7D {KEY %7").into_iter().map(|found| found.at).collect();
        assert_eq!(ranges, [1..6, 15..24]);
    }

    #[test]
    fn a_header_holds_a_credential_and_no_more() {
        let fits = |value: &str| is_credential(value.as_bytes(), &found(value));
        for value in
            ["{KEY}", "Bearer {KEY}", "Token token=\"{KEY}\"", "Key {KEY}:{KEY}", "sid={KEY}", "ApiKey me:{KEY}"]
        {
            assert!(fits(value), "{value}");
        }
        for value in
            ["Bearer ${KEY}", "Bearer mine, {KEY}", "Bearer mine {KEY}", "{KEY} x", "sid=1; name={KEY}", "x{KEY}"]
        {
            assert!(!fits(value), "{value}");
        }
    }

    #[test]
    fn a_json_field_is_a_whole_string_at_the_top() {
        let field = |body: &str| json_field(body.as_bytes(), &found(body)[0].at);
        assert_eq!(field(r#"{"a": 1, "key": "{KEY}"}"#).as_deref(), Some("key"));
        for body in
            [r#"{"a":{"key":"{KEY}"}}"#, r#"{"key":"x{KEY}"}"#, r#"{"key":["{KEY}"]}"#, r#"{"{KEY}":1}"#, "{KEY}"]
        {
            assert_eq!(field(body), None, "{body}");
        }
    }

    #[test]
    fn a_path_place_is_anchored_at_both_ends() {
        let fits = |path: &str, template| fits_path(path.as_bytes(), &found(path)[0].at, template);
        assert!(fits("/v2/{KEY}", "/v2/{}") && fits("/bot{KEY}/getMe", "/bot{}") && fits("/{KEY}/a/b", "/{}/a"));
        assert!(!fits("/x/v2/{KEY}", "/v2/{}") && !fits("/v2/{KEY}.txt", "/v2/{}") && !fits("/{KEY}/ab", "/{}/a"));
    }
}
