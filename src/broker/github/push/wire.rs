//! git's receive-pack protocol, as in gitprotocol-pack(5). Pure.

use std::collections::HashMap;

use bytes::Bytes;

use crate::broker::gate::Outcome;

pub const NONE: &str = "0000000000000000000000000000000000000000";
const FLUSH: &[u8] = b"0000";
const HARMLESS: [&str; 5] = ["report-status", "report-status-v2", "side-band-64k", "quiet", "object-format=sha1"];
const MAX_REASON: usize = 4000;

pub struct Push {
    pub updates: Vec<Update>,
    capabilities: Vec<String>,
    pub pack: Bytes,
}

#[derive(Clone)]
pub struct Update {
    pub old: String,
    pub new: String,
    pub name: String,
}

impl Push {
    /// Absent for a signed push, one with options, and all else that is not plain.
    pub fn parse(body: &Bytes) -> Option<Self> {
        let (mut rest, mut updates, mut capabilities) = (&body[..], Vec::new(), Vec::new());
        while let Some(line) = take(&mut rest)? {
            let line = str::from_utf8(line).ok()?.trim_end_matches('\n');
            let (command, asked) = line.split_once('\0').unwrap_or((line, ""));
            capabilities.extend(asked.split(' ').filter(|it| HARMLESS.contains(it)).map(str::to_owned));
            let is_id = |id: &str| id.len() == 40 && id.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
            match command.split(' ').collect::<Vec<_>>()[..] {
                ["shallow", _] => {}
                [old, new, name] if is_id(old) && is_id(new) && name.len() <= 300 && updates.len() < 1000 => {
                    updates.push(Update { old: old.to_owned(), new: new.to_owned(), name: name.to_owned() });
                }
                _ => return None,
            }
        }
        let is_plain = !updates.is_empty() && (rest.is_empty() || rest.starts_with(b"PACK"));
        capabilities.sort();
        capabilities.dedup();
        let reports = capabilities.iter().any(|it| it.starts_with("report-status"));
        (is_plain && reports).then(|| Self { updates, capabilities, pack: body.slice(body.len() - rest.len()..) })
    }

    /// The request for one update.
    pub fn request(&self, Update { old, new, name }: &Update, pack: &[u8]) -> Vec<u8> {
        [&line(format!("{old} {new} {name}\0 {}", self.capabilities.join(" ")).as_bytes()), FLUSH, pack].concat()
    }

    /// An answer of our own. git shows no HTTP error's words here, but it does show these.
    pub fn report(&self, accepted: bool, reason: &str) -> Vec<u8> {
        let reason = reason.replace(char::is_control, " ");
        let reason = &reason[..reason.floor_char_boundary(MAX_REASON)];
        let mut lines = vec![line(b"unpack ok\n")];
        lines.extend(self.updates.iter().map(|Update { name, .. }| {
            line(if accepted { format!("ok {name}\n") } else { format!("ng {name} {reason}\n") }.as_bytes())
        }));
        lines.push(FLUSH.to_vec());
        if !self.capabilities.iter().any(|it| it == "side-band-64k") {
            return lines.concat();
        }
        let note = accepted.then(|| line(format!("\x02{reason}\n").as_bytes()));
        let framed = lines.iter().map(|inner| line(&[b"\x01", &inner[..]].concat()));
        note.into_iter().chain(framed).chain([FLUSH.to_vec()]).collect::<Vec<_>>().concat()
    }
}

/// The server answers 200 to a push that it turns down.
pub fn outcome(status: u16, body: &[u8]) -> Outcome {
    let lines = |mut rest: &[u8]| std::iter::from_fn(|| take(&mut rest)?.map(<[u8]>::to_vec)).collect::<Vec<_>>();
    let outer = lines(body);
    let banded: Vec<_> = outer.iter().filter_map(|line| line.strip_prefix(b"\x01")).collect();
    let report = if banded.is_empty() { outer.clone() } else { lines(&banded.concat()) };
    let says = |word: &[u8]| report.iter().any(|line| line.starts_with(word));
    match status {
        200 if says(b"ng ") => Outcome::Declined(status),
        200 if !says(b"ok ") => Outcome::Unknown,
        _ => Outcome::Answered(status),
    }
}

/// The server's list of refs, as a client in the stage must see it: with `known_as` in place of the commits that
/// were rewritten, and with `root` among what need not be sent.
pub fn advertise(body: &[u8], root: &str, known_as: &HashMap<String, String>) -> Option<Vec<u8>> {
    let (mut rest, mut listed) = (body, Vec::new());
    while !rest.is_empty() {
        match take(&mut rest)? {
            None if rest.is_empty() => listed.extend([&line(format!("{root} .have\n").as_bytes()), FLUSH].concat()),
            None => listed.extend(FLUSH),
            Some(text) => {
                let alias = text.get(..40).and_then(|id| known_as.get(str::from_utf8(id).ok()?));
                listed.extend(line(&alias.map_or(text.to_vec(), |alias| [alias.as_bytes(), &text[40..]].concat())));
            }
        }
    }
    Some(listed)
}

/// The next packet line. The inner `None` is a flush.
fn take<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let length = usize::from_str_radix(str::from_utf8(rest.get(..4)?).ok()?, 16).ok()?;
    let text = if length == 0 { None } else { Some(rest.get(4..length)?) };
    *rest = &rest[length.max(4)..];
    Some(text)
}

fn line(text: &[u8]) -> Vec<u8> {
    [format!("{:04x}", text.len() + 4).as_bytes(), text].concat()
}
