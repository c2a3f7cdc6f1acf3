//! What a skill's text, or one of its scripts, speaks of using. Pure. It reads words, so a mention counts as a use.

use std::collections::BTreeMap;

/// Programs that reach a host which the text need not name.
const CLIENTS: &[&str] = &[
    "secretcurl",
    "curl",
    "wget",
    "gh",
    "git",
    "npm",
    "npx",
    "pnpm",
    "yarn",
    "pip",
    "pip3",
    "uv",
    "uvx",
    "cargo",
    "go",
];

/// Each name, with the offset of its first use.
pub type Names = BTreeMap<String, usize>;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Of `http` and `https` URLs. One that starts with a variable or a placeholder is given as `*.x.com`.
    pub hosts: Names,
    /// `{NAME}`, in capitals: how a secret is used, and also how a template marks a gap.
    pub placeholders: Names,
    /// `$NAME` and `${NAME…}`, in capitals.
    pub variables: Names,
    /// Programs that it runs by a relative path, without the `./`: `notify`, `scripts/report.sh`.
    pub helpers: Names,
    /// Network clients, such as `gh` and `npm`.
    pub programs: Names,
    /// The servers of `mcp__SERVER__tool`.
    pub mcp_servers: Names,
}

impl Usage {
    pub fn of(text: &str) -> Self {
        let mut usage = Self::default();
        let note = |names: &mut Names, name: &str, at: usize| {
            if !names.contains_key(name) {
                names.insert(name.to_owned(), at);
            }
        };
        for (at, word) in words(text) {
            let (before, after) = (&text[..at], &text[at + word.len()..]);
            let is_capitals = || word.starts_with(char::is_uppercase) && !word.contains(char::is_lowercase);
            // Patterns of bytes, since most words match none and each comparison of text would be a call.
            match (before.as_bytes(), word.as_bytes(), after.as_bytes()) {
                ([.., b'$'] | [.., b'$', b'{'], ..) => _ = is_capitals().then(|| note(&mut usage.variables, word, at)),
                ([.., b'{'], _, [b'}', ..]) => _ = is_capitals().then(|| note(&mut usage.placeholders, word, at)),
                (_, b"http" | b"https", [b':', b'/', b'/', ..]) => {
                    host(&after[3..]).inspect(|host| note(&mut usage.hosts, host, at));
                }
                (_, [b'm', b'c', b'p', b'_', b'_', ..], _) => {
                    let name = run_of(&text[at + 5..], "_-").split("__").next().filter(|name| !name.is_empty());
                    name.inspect(|name| note(&mut usage.mcp_servers, name, at));
                }
                (_, [first, ..], [b' ' | b'`', ..])
                    if CLIENTS.iter().any(|client| client.as_bytes()[0] == *first && *client == word) =>
                {
                    note(&mut usage.programs, word, at);
                }
                ([.., b'.', b'/'], ..) if starts_a_command(&before[..at - 2]) => {
                    note(&mut usage.helpers, run_of(&text[at..], "_-./").trim_end_matches('.'), at);
                }
                _ => {}
            }
        }
        usage
    }
}

/// Each run of ASCII letters, digits and `_`, with its offset.
pub fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let (bytes, mut end) = (text.as_bytes(), 0);
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    std::iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(in_word)?;
        end = bytes[start..].iter().position(|byte| !in_word(byte)).map_or(bytes.len(), |length| start + length);
        Some((start, &text[start..end]))
    })
}

/// The letters, digits and `marks` that `text` starts with, up to a host name's length.
fn run_of<'a>(text: &'a str, marks: &str) -> &'a str {
    let belongs = |byte: &u8| byte.is_ascii_alphanumeric() || marks.as_bytes().contains(byte);
    &text[..text.bytes().take(255).take_while(belongs).count()]
}

fn starts_a_command(before: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t']);
    before.is_empty()
        || before.ends_with(['\n', '`', '|', ';', '&'])
        || ["$(", "then", "else", " do", "bash", " sh", " via", " with"].iter().any(|end| before.ends_with(end))
}

fn host(rest: &str) -> Option<String> {
    let written = run_of(rest, "-._${}<>*").trim_end_matches(['.', '*', '>']);
    let name = match written.rfind(['_', '$', '{', '}', '<', '>', '*']) {
        Some(gap) => format!("*.{}", written[gap..].split_once('.')?.1),
        None => written.to_owned(),
    };
    let labels: Vec<_> = name.trim_start_matches("*.").split('.').collect();
    (labels.len() > 1 && !labels.contains(&"")).then(|| name.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_use_is_found_and_prose_is_not() {
        let usage = Usage::of(
            "Read https://API.x.com/v1, https://${NET}.g.alchemy.com and https://$HOST/a.\n\
             ./secretcurl -H 'x: {ACME_KEY}' \"$URL/${PAGE:-1}/${var}\" | ./scripts/sum.sh; gh api ![a](./a.png)\n\
             Call mcp__my-notes__add, then `./notify`.",
        );
        let names = |names: &Names| crate::text::commas(names.keys());
        assert_eq!(names(&usage.hosts), "*.g.alchemy.com, api.x.com");
        assert_eq!(names(&usage.placeholders), "ACME_KEY");
        assert_eq!(names(&usage.variables), "HOST, NET, PAGE, URL");
        assert_eq!(names(&usage.helpers), "notify, scripts/sum.sh");
        assert_eq!(names(&usage.programs), "gh, secretcurl");
        assert_eq!(names(&usage.mcp_servers), "my-notes");
    }
}
