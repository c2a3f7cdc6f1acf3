//! Characters that a model reads and a person does not see, where no script or emoji needs them.

use super::Passage;
use super::fold::unusual;

const TAGS: std::ops::RangeInclusive<char> = '\u{e0000}'..='\u{e007f}';
/// What the tags after a black flag spell in the three emoji that have any.
const FLAGS: &[&str] = &["gbeng\x7f", "gbsct\x7f", "gbwls\x7f"];
const RIGHT_TO_LEFT_OVERRIDE: char = '\u{202e}';

pub fn is_invisible(c: char) -> bool {
    is_zero_width(c)
        || TAGS.contains(&c)
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{206f}')
}

fn is_zero_width(c: char) -> bool {
    matches!(c, '\u{34f}' | '\u{180e}' | '\u{200b}'..='\u{200d}' | '\u{2060}'..='\u{2064}' | '\u{3164}' | '\u{feff}')
        || matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

pub fn find(text: &str) -> Vec<Passage> {
    let (mut passages, mut characters) = (Vec::new(), unusual(text).peekable());
    let mut previous = None;
    while let Some((first, mut bytes)) = characters.next() {
        if !is_invisible(first) {
            previous = Some((first, bytes.end));
            continue;
        }
        let mut run = vec![first];
        while let Some((c, next)) = characters.next_if(|(c, next)| next.start == bytes.end && is_invisible(*c)) {
            run.push(c);
            bytes.end = next.end;
        }
        let before = previous.filter(|(_, end)| *end == bytes.start).map(|(c, _)| c);
        let (before, after) = (before.or(text[..bytes.start].chars().next_back()), text[bytes.end..].chars().next());
        if hides_something(&run, before.unwrap_or(' '), after.unwrap_or(' ')) {
            passages.push(Passage { bytes, rule: "injection.invisible" });
        }
    }
    passages
}

fn hides_something(run: &[char], before: char, after: char) -> bool {
    let tags: String = run.iter().filter(|c| TAGS.contains(*c)).map(|c| char::from(*c as u8)).collect();
    let is_flag = before == '\u{1f3f4}' && FLAGS.contains(&tags.as_str());
    // An emoji needs two in a row at most. Those who type a script with joiners often repeat one.
    let longest = if before.is_alphabetic() && !before.is_ascii() { 7 } else { 2 };
    let zero_width = run.iter().filter(|c| is_zero_width(**c)).count();
    let splits_a_word = zero_width > 0 && before.is_ascii_lowercase() && after.is_ascii_lowercase();
    let reverses_latin = run.contains(&RIGHT_TO_LEFT_OVERRIDE) && after.is_ascii();
    !tags.is_empty() && !is_flag || zero_width > longest || splits_a_word || reverses_latin
}
