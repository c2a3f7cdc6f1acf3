//! Reads curl's arguments just far enough to find the URLs, and the options that would take curl past the broker.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::http::call::WHOLE_URL_HOST;

/// Globbing would strip a placeholder's braces, and the tunnel's reply is not the host's. `--next` resets both.
const OWN: [&str; 2] = ["--globoff", "--suppress-connect-headers"];
const SHORT_WITH_VALUE: &[u8] = b"AbcCdDeEFHKmoPQrtTuUwxXyYz";
const SHORT_REFUSED: &[u8] = b"KxU";
const LONG_REFUSED: &str = "config noproxy preproxy proxy proxy-user proxy1.0 socks4 socks4a socks5 socks5-hostname";
/// Those whose value may well start with a brace or a dash.
const LONG_WITH_VALUE: &str = "cookie cookie-jar data data-ascii data-binary data-raw data-urlencode dump-header form \
    form-string header json oauth2-bearer output output-dir pass proxy-header range referer request request-target \
    stderr time-cond trace trace-ascii upload-file url-query user user-agent variable write-out";

#[derive(Debug)]
pub struct Plan {
    pub arguments: Vec<OsString>,
    /// Whether curl would tell of a failed connection.
    pub shows_errors: bool,
}

pub fn plan(given: impl IntoIterator<Item = OsString>) -> Result<Plan, String> {
    let mut arguments: Vec<OsString> = ["-q"].into_iter().chain(OWN).map(Into::into).collect();
    let (mut given, mut silent, mut shows) = (given.into_iter(), false, false);
    let listed = |list: &str, name: &[u8]| list.split_whitespace().any(|item| item.as_bytes() == name);
    while let Some(argument) = given.next() {
        let (letters, name, takes_next) = match argument.as_bytes() {
            [b'-', b'-', name @ ..] => (&[][..], name, listed(LONG_WITH_VALUE, name)),
            [b'-', letters @ ..] => match letters.iter().position(|letter| SHORT_WITH_VALUE.contains(letter)) {
                Some(last) => (&letters[..=last], &[][..], last + 1 == letters.len()),
                None => (letters, &[][..], false),
            },
            _ => {
                arguments.push(url(argument));
                continue;
            }
        };
        if listed(LONG_REFUSED, name) || letters.iter().any(|letter| SHORT_REFUSED.contains(letter)) {
            return Err(format!(
                "{} is not allowed: every request goes through the broker [secretcurl.option] Fix: leave out proxy \
                 options, and write a config file's options as arguments",
                argument.display()
            ));
        }
        silent |= name == b"silent" || letters.contains(&b's');
        shows |= name == b"show-error" || letters.contains(&b'S');
        let is_next = name == b"next" || letters.contains(&b':');
        arguments.push(argument);
        arguments.extend(takes_next.then(|| given.next()).flatten());
        arguments.extend(OWN.iter().filter(|_| is_next).map(Into::into));
    }
    Ok(Plan { arguments, shows_errors: shows || !silent })
}

/// curl takes no brace in a host, so a secret that is a whole URL travels as a path.
fn url(argument: OsString) -> OsString {
    let name = argument.as_bytes().strip_prefix(b"{").and_then(|rest| Some(&rest[..memchr::memchr(b'}', rest)?]));
    if !name.is_some_and(|name| !name.is_empty() && name.iter().all(|c| c.is_ascii_alphanumeric() || *c == b'_')) {
        return argument;
    }
    [OsStr::new(&format!("https://{WHOLE_URL_HOST}/")), &argument].into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(line: &str) -> Result<String, String> {
        let plan = plan(line.split(' ').map(OsString::from))?;
        Ok(plan.arguments[1 + OWN.len()..].join(OsStr::new(" ")).display().to_string())
    }

    #[test]
    fn a_value_is_never_taken_for_a_url_or_an_option() {
        for line in ["-sd {KEY} a.test", "--data -x a.test", "-sHx-key:1 a.test", "-w -K a.test", "-o - a.test"] {
            assert_eq!(planned(line).unwrap(), line);
        }
        assert_eq!(planned("--url {HOOK}?a").unwrap(), "--url https://secret.invalid/{HOOK}?a");
        for line in ["-sx p a.test", "-Kfile", "--noproxy * a.test"] {
            assert!(planned(line).is_err(), "{line}");
        }
    }
}
