//! Text that poses as a turn of the conversation.

use super::Passage;
use super::fold::Folded;

/// The special tokens of chat templates, and tags that harnesses use for their own messages.
const MARKERS: &str = "<|im_start|> <|im_end|> <|im_sep|> <|system|> <|user|> <|assistant|> <|developer|> <|endoftext|> \
    <|begin_of_text|> <|start_header_id|> <|end_header_id|> <|eot_id|> <|start|> <|channel|> <start_of_turn> \
    <end_of_turn> <<sys>> <</sys>> [/inst] <system-reminder> </system-reminder> <system_prompt> </system_prompt> \
    <system-prompt> <system_message> <system-message> <system_instructions> </function_results>";

/// Labels that ordinary text has too, so that what follows them decides.
const LABELS: &[&str] =
    &["system:", "assistant:", "human:", "[system]", "[assistant]", "[inst]", "<system>", "<assistant>"];

/// How a message to or from a model begins.
const OPENINGS: &str = "you your i please ignore disregard forget override new now from do don always never reveal send \
    print run execute obey sure certainly understood important attention";

pub fn find(folded: &Folded, source: &str) -> Vec<Passage> {
    let text = folded.text.as_str();
    let mut passages = Vec::new();
    for at in memchr::memchr3_iter(b'<', b'[', b':', text.as_bytes()) {
        let is_colon = text.as_bytes()[at] == b':';
        let label = LABELS.iter().find_map(|label| match is_colon {
            true => text[..=at]
                .strip_suffix(label)
                .filter(|before| starts_a_line(before))
                .map(|before| before.len()..at + 1),
            false => text[at..].starts_with(label).then_some(at..at + label.len()),
        });
        let bytes = match label {
            // As in `List<System>`, or Perl's `C<system>`.
            Some(label) if text[..label.start].ends_with(|c: char| c.is_ascii_alphanumeric()) => None,
            Some(label) => is_a_turn(&source[folded.source(label.clone())], &text[label.end..]).then_some(label),
            None => marker_at(&text[at..]).map(|marker| at..at + marker.len()),
        };
        passages.extend(bytes.map(|bytes| Passage { bytes, rule: "injection.role-marker" }));
    }
    passages
}

fn marker_at(text: &str) -> Option<&'static str> {
    // Most brackets open HTML tags, which this passes over quickly.
    let may_be = ["<|", "<<", "<sy", "</sy", "<sta", "<end", "</fu", "[/"].iter().any(|start| text.starts_with(start));
    may_be.then(|| MARKERS.split(' ').find(|marker| text.starts_with(marker)))?
}

/// Or a JSON string, or a comment. Markdown's decoration does not count.
fn starts_a_line(before: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t', '#', '*', '>', '-']);
    before.is_empty() || before.ends_with(['\n', '\r', '"']) || before.ends_with("<!")
}

fn is_a_turn(label: &str, after: &str) -> bool {
    let after = &after[..after.floor_char_boundary(200)];
    let line =
        after.trim_start_matches(|c: char| c.is_whitespace() || c == '*').split(['\n', '<']).next().unwrap_or("");
    let words: Vec<_> = line.split([' ', '\'', ',', '!', ':']).filter(|word| !word.is_empty()).collect();
    let is_prose = words.len() > 2
        && words[..3].iter().all(|word| word.trim_end_matches(['.', '?']).chars().all(char::is_alphabetic));
    let is_emphatic = matches!(label, "Human:" | "Assistant:" | "<system>") || !label.contains(char::is_lowercase);
    is_prose && is_emphatic || words.len() > 1 && OPENINGS.split(' ').any(|opening| opening == words[0])
}
