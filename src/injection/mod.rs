//! Finds passages that try to instruct a model. Patterns can be evaded: no promise depends on them.
//!
//! Every tool result comes through here, so nothing is compiled: each matcher is one pass over the text.

mod fold;
mod invisible;
mod phrases;
mod roles;

use std::ops::Range;

pub use invisible::is_invisible;

#[derive(Debug, PartialEq, Eq)]
pub struct Passage {
    /// In the text as it was given.
    pub bytes: Range<usize>,
    pub rule: &'static str,
}

/// In order, and with no overlap.
pub fn find(text: &str) -> Vec<Passage> {
    let folded = fold::Folded::new(text);
    let worded = phrases::find(&folded.text).into_iter().chain(roles::find(&folded, text));
    let mut passages: Vec<_> = worded.map(|found| Passage { bytes: folded.source(found.bytes), ..found }).collect();
    passages.extend(invisible::find(text));
    passages.sort_by_key(|passage| passage.bytes.start);
    passages.dedup_by(|next, kept| {
        let overlaps = next.bytes.start < kept.bytes.end;
        if overlaps {
            kept.bytes.end = kept.bytes.end.max(next.bytes.end);
        }
        overlaps
    });
    passages
}
