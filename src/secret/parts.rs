//! The parts of a secret that give it away on their own.

use percent_encoding::percent_decode_str;
use url::{Position, Url};

/// From this length on, a part is no ordinary word.
const LONG: usize = 16;

/// Of a URL its password, path and tokens; of another value its lines and the tokens in it.
pub fn of(value: &str) -> Vec<String> {
    let url = Url::parse(value).ok().filter(|url| url.has_host() && !value.contains(char::is_whitespace));
    let mut parts = url.map_or_else(|| of_text(value), |url| of_url(&url));
    parts.retain(|part| part != value);
    parts.sort();
    parts.dedup();
    parts
}

/// The password in a proxy's address, alone and as Basic authentication sends it. The scheme may be left out.
pub fn of_proxy(address: &str) -> Vec<String> {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    let Some((login, _)) = address.rsplit_once('@') else { return Vec::new() };
    let password = login.split_once(':').map(|(_, password)| password).filter(|password| !password.is_empty());
    password.into_iter().chain([login]).map(decoded).collect()
}

fn of_url(url: &Url) -> Vec<String> {
    let target = &url[Position::BeforePath..];
    let values = url.query().unwrap_or("").split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let pieces = url.path().split('/').chain(values).chain(url.fragment()).chain([url.username()]);
    let mut parts: Vec<_> = pieces.filter(|piece| piece.len() >= LONG || piece.len() >= 8 && is_mixed(piece)).collect();
    if target.len() >= LONG || parts.iter().any(|part| target.contains(part)) {
        parts.push(target);
    }
    let label = url.domain().and_then(|domain| domain.split('.').next());
    parts.extend(label.filter(|label| label.len() >= 12 && is_mixed(label) && !label.contains('-')));
    parts.extend(url.password());
    parts.into_iter().map(decoded).collect()
}

fn of_text(value: &str) -> Vec<String> {
    // A key block's fences, and a JSON file's field names, are the same for everyone.
    let lines = value.lines().map(str::trim).filter(|line| !line.starts_with("-----") && !line.starts_with('"'));
    let words = value.split("\\n").flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"',:;=".contains(c)));
    lines.chain(words.filter(|word| is_mixed(word))).filter(|part| part.len() >= LONG).map(str::to_owned).collect()
}

/// Letters with digits, or capitals in the middle of small letters: not what a person would write as a word.
pub fn is_mixed(text: &str) -> bool {
    let has = |kind: fn(&u8) -> bool| text.as_bytes().iter().any(kind);
    let inner_capital = text.bytes().skip(1).any(|byte| byte.is_ascii_uppercase());
    has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) || inner_capital && has(u8::is_ascii_lowercase)
}

/// The search finds a text's escaped spellings, but not the other way round.
fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from)
}
