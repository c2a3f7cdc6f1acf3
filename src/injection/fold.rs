//! Text as a model would read it, with the way back to its bytes.

use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use super::invisible::is_invisible;

/// Cyrillic and Greek letters, and the Latin ones that they pass for.
const LOOKALIKES: (&str, &str) = ("авеіјкмнорстухѕԁαβεικνορτυχı", "abeijkmhopctyxsdabeikvoptuxi");

/// Unescaped, normalised and in lower case, without accents or invisible characters.
pub struct Folded {
    pub text: String,
    /// An offset in `text` and the same one in the source, wherever the distance between them changes.
    shifts: Vec<(usize, usize)>,
}

impl Folded {
    pub fn new(source: &str) -> Self {
        let mut folded = Self { text: String::with_capacity(source.len()), shifts: vec![(0, 0)] };
        let mut at = 0;
        for (c, bytes) in unusual(source) {
            folded.text.push_str(&source[at..bytes.start]);
            let start = folded.text.len();
            if !is_invisible(c) {
                decompose_compatible(c, |c| {
                    folded.text.extend(c.to_lowercase().filter(|c| !is_combining_mark(*c)).map(latin))
                });
            }
            // A match may begin or end inside what a ligature becomes.
            folded.shifts.extend((start + 1..folded.text.len()).map(|inside| (inside, bytes.start)));
            folded.shifts.push((folded.text.len(), bytes.end));
            at = bytes.end;
        }
        folded.text.push_str(&source[at..]);
        folded.text.make_ascii_lowercase();
        folded
    }

    /// The bytes of the source that became `folded`.
    pub fn source(&self, folded: Range<usize>) -> Range<usize> {
        let offset = |at: usize| {
            let (from, to) = self.shifts[self.shifts.partition_point(|(from, _)| *from <= at) - 1];
            to + (at - from)
        };
        offset(folded.start)..offset(folded.end)
    }
}

fn latin(c: char) -> char {
    let mut pairs = LOOKALIKES.0.chars().zip(LOOKALIKES.1.chars());
    if c > 'ԁ' || c.is_ascii() { c } else { pairs.find(|(other, _)| *other == c).map_or(c, |(_, latin)| latin) }
}

/// Each character that is not ASCII or is written as a JSON escape, with its bytes.
pub fn unusual(text: &str) -> impl Iterator<Item = (char, Range<usize>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + text.as_bytes()[at..].iter().position(|byte| *byte == b'\\' || !byte.is_ascii())?;
            let rest = &text[start..];
            let (found, after) = match rest.chars().next()? {
                '\\' => unescape(rest).map_or((None, rest.trim_start_matches('\\')), |(c, after)| (Some(c), after)),
                c => (Some(c), &rest[c.len_utf8()..]),
            };
            at = text.len() - after.len();
            if let Some(c) = found {
                return Some((c, start..at));
            }
        }
    })
}

/// An escape's character, and the text after it. JSON inside JSON has more backslashes, so any number counts.
fn unescape(text: &str) -> Option<(char, &str)> {
    let (letter, rest) = text.trim_start_matches('\\').split_at_checked(1)?;
    match letter {
        "n" => Some(('\n', rest)),
        "r" => Some(('\r', rest)),
        "t" => Some(('\t', rest)),
        "/" => Some(('/', rest)),
        _ => {
            let (first, rest) = code_unit(text)?;
            char::from_u32(first.into()).map(|c| (c, rest)).or_else(|| {
                let (second, rest) = code_unit(rest)?;
                Some((char::decode_utf16([first, second]).next()?.ok()?, rest))
            })
        }
    }
}

fn code_unit(text: &str) -> Option<(u16, &str)> {
    let (digits, rest) = text.strip_prefix('\\')?.trim_start_matches('\\').strip_prefix('u')?.split_at_checked(4)?;
    Some((u16::from_str_radix(digits, 16).ok()?, rest))
}
