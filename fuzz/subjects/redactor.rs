//! The redactor.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{lines, pieces};
use crate::secret::{Redactor, Vault};

/// The spellings that docs/secrets.md lists.
fn spelled(how: u8, secret: &str) -> String {
    let percent = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let json = |text: &str| {
        let quoted = serde_json::json!(text).to_string();
        quoted[1..quoted.len() - 1].replace('/', "\\/")
    };
    let html = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    let wrapped = |text: String, with: &str| {
        let lines: Vec<_> = text.as_bytes().chunks(usize::from(how / 16) + 2).map(String::from_utf8_lossy).collect();
        lines.join(with)
    };
    let padded = format!("{}{secret}!", "u".repeat(usize::from(how / 16)));
    match how % 16 {
        0 => percent(secret),
        1 => percent(&percent(secret)),
        2 => url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        3 => json(secret),
        4 => json(&json(secret)),
        5 => html(&html(secret)),
        6 => secret.chars().map(|c| format!("&#{};", u32::from(c))).collect(),
        7 => secret.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect(),
        8 => hex::encode(secret),
        9 => wrapped(hex::encode_upper(secret), " "),
        10 => STANDARD.encode(padded),
        11 => URL_SAFE_NO_PAD.encode(padded),
        12 => wrapped(STANDARD.encode(padded), "\r\n"),
        13 => percent(&STANDARD.encode(padded)),
        14 => json(&html(secret)),
        _ => secret.to_owned(),
    }
}

/// Two secrets, then text. Each line of the text is followed by a secret, in a spelling that its first byte picks.
/// None of them survives, however the stream is cut.
pub fn secret(input: &[u8]) {
    let Some([one, other, noise]) = lines(input) else { return };
    let secrets = [("A", one.trim()), ("B", other.trim())];
    if secrets.iter().any(|(_, secret)| secret.len() < 8) {
        return;
    }
    let redactor = Redactor::new(&Vault::collect(&secrets.into_iter().collect(), ["A", "B"]));
    let (mut text, mut planted) = (String::new(), secrets.map(|(_, secret)| secret.to_owned()).to_vec());
    for (line, (_, secret)) in noise.split('\n').zip(secrets.iter().cycle()).take(8) {
        let spelling = spelled(line.bytes().next().unwrap_or(15), secret);
        text.extend([line, &spelling]);
        planted.push(spelling);
    }
    let whole = redactor.bytes(text.as_bytes());
    let marks = ["[redacted:A]", "[redacted:B]", "[redacted]", "[*]"];
    let left = marks.iter().fold(String::from_utf8_lossy(&whole).into_owned(), |left, mark| left.replace(mark, "\n\n"));
    for spelling in planted {
        assert!(!left.contains(&spelling), "{spelling:?} survives in {left:?}");
    }
    for most in [1, 7, 100] {
        let mut scrubber = redactor.scrubber();
        let mut streamed: Vec<u8> =
            pieces(text.as_bytes(), most).flat_map(|piece| scrubber.push(piece).to_vec()).collect();
        streamed.extend(scrubber.finish());
        assert_eq!(streamed, whole, "in pieces of up to {most}");
    }
}
