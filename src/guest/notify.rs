//! `notify`: reads a message inside the sandbox, and hands it to the runner.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use super::layout::WORKSPACE;
use crate::http::notify::{Answer, HOST, MAX_TEXT_BYTES, Message};
use crate::text::Source;

const USAGE: &str =
    "usage: notify [--title T] [--severity info|success|warn|critical] [--link URL] [--mute-key K] [-f FILE | MESSAGE]";
/// Aeon's flags that are accepted, and do nothing. Its others all work.
pub const IGNORED_FLAGS: &[&str] = &["--buttons", "--force-reply", "--placeholder", "--context", "--photo", "--video"];
const BAD_USAGE: u8 = 2;

#[derive(Default)]
struct Call {
    message: Message,
    words: Vec<String>,
    file: Option<String>,
    mute_key: Option<String>,
    help: bool,
}

pub fn main() -> ExitCode {
    let Answer { status, lines } = run().unwrap_or_else(|problem| Answer { status: BAD_USAGE, lines: vec![problem] });
    lines.iter().for_each(|line| say(line));
    ExitCode::from(status)
}

fn run() -> Result<Answer, String> {
    let done = |line: String| Ok(Answer { status: 0, lines: vec![line] });
    let mut call = parse(std::env::args_os().skip(1).map(|word| word.display().to_string()))?;
    if call.help {
        return done(USAGE.to_owned());
    }
    call.message.text = text(&call)?;
    if let Some(key) = call.mute_key.filter(|key| is_muted(key)) {
        return done(format!("nothing was sent: {key} is muted or snoozed"));
    }
    let unreached = |error| Answer { status: 1, lines: vec![format!("cannot reach the runner: {error}")] };
    Ok(hand_over(&call.message).unwrap_or_else(unreached))
}

fn parse(mut words: impl Iterator<Item = String>) -> Result<Call, String> {
    let mut call = Call::default();
    while let Some(word) = words.next() {
        let (flag, attached) = match word.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") => (flag, Some(value.to_owned())),
            _ => (word.as_str(), None),
        };
        let value = || attached.or_else(|| words.next()).ok_or_else(|| format!("{flag} needs a value. {USAGE}"));
        match flag {
            "-f" | "--file" | "--body" => call.file = Some(value()?),
            "--title" => call.message.title = value()?,
            "--severity" => {
                call.message.severity = match value()?.to_lowercase().as_str() {
                    "" => "info",
                    "warning" => "warn",
                    "error" => "critical",
                    word => word,
                }
                .parse()?;
            }
            "--link" => call.message.link = link(value()?.trim())?,
            "--mute-key" => call.mute_key = Some(value()?),
            _ if IGNORED_FLAGS.contains(&flag) => {
                (flag != "--force-reply").then(value).transpose()?;
                say(&format!("{flag} is ignored: skillgate sends only text, and takes no replies"));
            }
            "-h" | "--help" => call.help = true,
            "--" => call.words.extend(words.by_ref()),
            _ if is_flag(flag) => return Err(format!("{flag} is unknown, and nothing was sent. {USAGE}")),
            _ => call.words.push(word),
        }
    }
    Ok(call)
}

/// A message may start with a dash too, as a list or a rule does.
fn is_flag(word: &str) -> bool {
    let name = word.trim_start_matches('-');
    name.len() < word.len() && name.starts_with(char::is_alphabetic) && !name.contains(char::is_whitespace)
}

fn link(text: &str) -> Result<Option<url::Url>, String> {
    let url = text.parse().ok().filter(|url: &url::Url| matches!(url.scheme(), "http" | "https"));
    if url.is_some() || text.is_empty() { Ok(url) } else { Err("--link needs an http or https URL".to_owned()) }
}

fn text(call: &Call) -> Result<String, String> {
    let words = call.words.join(" ");
    let text = match (call.file.as_deref(), words.as_str()) {
        (None, "") if io::stdin().is_terminal() => Ok(String::new()),
        (None, "" | "-") | (Some("-"), "") => read(io::stdin()),
        (None, _) => Ok(words),
        (Some(file), "") => File::open(file).and_then(read),
        (Some(_), _) => return Err("give a message or -f FILE, not both".to_owned()),
    };
    let text = text.map_err(|error| format!("cannot read {}: {error}", call.file.as_deref().unwrap_or("stdin")))?;
    if text.len() > MAX_TEXT_BYTES {
        return Err(format!("the message is over {} KiB. Send a summary, with --link", MAX_TEXT_BYTES >> 10));
    }
    if text.trim().is_empty() && call.message.title.trim().is_empty() {
        return Err(format!("the message is empty. {USAGE}"));
    }
    Ok(text)
}

fn read(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    // Enough that the text is still over the limit without its byte order mark.
    source.take(MAX_TEXT_BYTES as u64 + 4).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// `mutes.log` has a key on each line, and `snoozes.log` has `KEY:UNTIL`, in seconds since 1970.
fn is_muted(key: &str) -> bool {
    let log = |name| {
        let source = Source::read(&Path::new(WORKSPACE).join("memory").join(name), name);
        source.map(|source| source.text).unwrap_or_default()
    };
    let now = jiff::Timestamp::now().as_second();
    let sleeps = |(name, until): (&str, &str)| name == key && until.parse().is_ok_and(|until: i64| until > now);
    log("mutes.log").lines().any(|line| line.trim() == key)
        || log("snoozes.log").lines().filter_map(|line| line.trim().rsplit_once(':')).any(sleeps)
}

fn hand_over(message: &Message) -> io::Result<Answer> {
    let body = serde_json::to_string(message)?;
    super::runner::ask(&format!("POST http://{HOST}/ HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len()))
}

fn say(text: &str) {
    let _ = writeln!(io::stderr(), "notify: {text}");
}
