//! Finds texts in their encodings, with any of their characters escaped.
//!
//! The spellings of one text are too many to list, and an automaton for them takes milliseconds to build. So small tables
//! pick the few places where a text could start, and each of those is read in every way that it can be.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::escape::{self, INTRODUCERS};

/// Needles share these bits of a table's entry. The rest stand for the escapes' introducers.
const BUCKETS: usize = u64::BITS as usize - INTRODUCERS.len();
const MAX_INDENT: u8 = 16;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Base64,
    Hex,
}

/// One text in one encoding.
pub struct Needle {
    owner: usize,
    form: Form,
    bytes: Vec<u8>,
}

/// How far into a needle a reading has come.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Progress {
    matched: usize,
    /// What was passed over since: 0 nothing, 1 a carriage return, 2 a line break, more an indent.
    gap: u8,
}

impl Needle {
    pub fn plain(owner: usize, text: &str) -> Self {
        Self { owner, form: Form::Plain, bytes: text.replace("\r\n", "\n").into_bytes() }
    }

    /// Hex, and base64 at each alignment, less the characters that also depend on the bytes around the text.
    pub fn encoded(owner: usize, text: &str) -> impl Iterator<Item = Self> {
        let base64 = (0..3).map(move |offset| {
            let all = STANDARD_NO_PAD.encode([&[0; 2][..offset], text.as_bytes()].concat());
            let own = (offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6;
            Self { owner, form: Form::Base64, bytes: all.as_bytes()[own].to_vec() }
        });
        base64.chain([Self { owner, form: Form::Hex, bytes: hex::encode(text).into_bytes() }])
    }

    fn step(&self, from: Progress, byte: u8) -> Option<Progress> {
        let wanted = *self.bytes.get(from.matched)?;
        let same = match (self.form, wanted, byte) {
            (Form::Hex, ..) => wanted == byte.to_ascii_lowercase(),
            // A form writes a space as `+`, and so reads a `+` as a space.
            (Form::Plain, b' ', b'+') | (Form::Plain, b'+', b' ') => true,
            (Form::Base64, b'+', b'-') | (Form::Base64, b'/', b'_') => true,
            _ => wanted == byte,
        };
        if same {
            return Some(Progress { matched: from.matched + 1, gap: 0 });
        }
        let gap = match (self.form, from.gap, byte) {
            _ if from.matched == 0 => return None,
            (Form::Plain, 0, b'\r') if wanted == b'\n' => 1,
            (Form::Plain, ..) => return None,
            (_, 0, b'\r') => 1,
            (_, 0 | 1, b'\n') | (Form::Hex, 0, b' ') => 2,
            (_, 2.., b' ' | b'\t') if from.gap < 2 + MAX_INDENT => from.gap + 1,
            _ => return None,
        };
        Some(Progress { gap, ..from })
    }

    /// The length of the longest spelling that `input` starts with, and whether more input could give a longer one.
    fn reach(&self, input: &[u8]) -> (Option<usize>, bool) {
        let (mut longest, mut open) = (None, false);
        let (mut forks, mut seen) = (Vec::new(), BTreeSet::new());
        let mut next = Some((Progress::default(), 0));
        while let Some((progress, at)) = next.take().or_else(|| forks.pop()) {
            if progress.matched == self.bytes.len() {
                longest = longest.max(Some(at));
            } else if let Some(&byte) = input.get(at) {
                next = self.step(progress, byte).map(|progress| (progress, at + 1));
                open |= INTRODUCERS.contains(&byte)
                    && escape::read(&input[at..], |reading| {
                        let after = reading.bytes().iter().try_fold(progress, |from, &byte| self.step(from, byte));
                        forks.extend(after.map(|after| (after, at + reading.length)).filter(|fork| seen.insert(*fork)));
                    });
            } else {
                open = true;
            }
        }
        (longest, open)
    }
}

pub enum Hit {
    Found {
        start: usize,
        end: usize,
        owner: usize,
    },
    /// What starts here depends on input that has not come yet.
    Open {
        start: usize,
    },
}

pub struct Search {
    needles: Vec<Needle>,
    /// For each byte, the buckets whose spellings can have it first, second, and third after two that are no escape.
    first: [u64; 256],
    second: [u64; 256],
    third: [u64; 256],
}

impl Search {
    /// Each needle has at least two bytes.
    pub fn new(needles: Vec<Needle>) -> Self {
        let (mut first, mut second, mut third) = ([0; 256], [0; 256], [0; 256]);
        for byte in 0..=u8::MAX {
            let (first, second) = (&mut first[usize::from(byte)], &mut second[usize::from(byte)]);
            let escapes = INTRODUCERS.contains(&byte);
            for (index, needle) in needles.iter().enumerate() {
                let takes = |matched| needle.step(Progress { matched, gap: 0 }, byte).is_some();
                *first |= u64::from(takes(0)) << (index % BUCKETS);
                *second |= u64::from(escapes || takes(1)) << (index % BUCKETS);
                let after_gap = takes(1) || byte.is_ascii_whitespace();
                let may_be_third = needle.bytes.len() == 2 || escapes || takes(2) || after_gap;
                third[usize::from(byte)] |= u64::from(may_be_third) << (index % BUCKETS);
            }
            for (index, introducer) in INTRODUCERS.into_iter().enumerate() {
                *first |= u64::from(byte == introducer) << (BUCKETS + index);
            }
        }
        for (index, introducer) in INTRODUCERS.into_iter().enumerate() {
            for byte in 0..=u8::MAX {
                let may_start = escape::may_give(introducer, byte, |meant| first[usize::from(meant)] != 0);
                second[usize::from(byte)] |= u64::from(may_start) << (BUCKETS + index);
            }
        }
        Self { needles, first, second, third }
    }

    /// The first place from `from` on where a needle starts, with the longest that starts there. With `ended`, no more
    /// input will come.
    pub fn next(&self, input: &[u8], mut from: usize, ended: bool) -> Option<Hit> {
        while from < input.len() {
            // Where no pair will do, the last byte is left: it has no second yet.
            let start = from + self.first_pair(&input[from..]).unwrap_or(input.len() - from - 1);
            if !self.is_plainly_clear(&input[start..])
                && let Some(hit) = self.at(input, start, ended)
            {
                return Some(hit);
            }
            from = start + 1;
        }
        None
    }

    fn first_pair(&self, input: &[u8]) -> Option<usize> {
        let pair = |first: u8, second: u8| self.first[usize::from(first)] & self.second[usize::from(second)];
        // Eight pairs to a branch, spelt out since a build for size unrolls nothing. Each downloaded byte comes by here.
        let mut clear = 0;
        while let Some(&[a, b, c, d, e, f, g, h, i]) = input[clear..].first_chunk()
            && pair(a, b) | pair(b, c) | pair(c, d) | pair(d, e) | pair(e, f) | pair(f, g) | pair(g, h) | pair(h, i)
                == 0
        {
            clear += 8;
        }
        input[clear..].windows(2).position(|two| pair(two[0], two[1]) != 0).map(|offset| clear + offset)
    }

    /// Most places that a pair picks fail at the third byte, with no escape to read.
    fn is_plainly_clear(&self, input: &[u8]) -> bool {
        let Some(&[a, b, c]) = input.first_chunk() else { return false };
        let buckets = self.first[usize::from(a)] & self.second[usize::from(b)];
        (self.first[usize::from(a)] | self.first[usize::from(b)]) >> BUCKETS == 0
            && buckets & self.third[usize::from(c)] == 0
    }

    fn at(&self, input: &[u8], start: usize, ended: bool) -> Option<Hit> {
        let rest = &input[start..];
        let mut buckets = self.first[usize::from(rest[0])];
        let mut open = escape::read(rest, |reading| buckets |= self.first[usize::from(reading.bytes()[0])]);
        buckets &= (1 << BUCKETS) - 1;
        let mut best = None;
        while buckets != 0 {
            for needle in self.needles.iter().skip(buckets.trailing_zeros() as usize).step_by(BUCKETS) {
                let (length, could_grow) = needle.reach(rest);
                open |= could_grow;
                best = best.max(length.map(|length| (length, std::cmp::Reverse(needle.owner))));
            }
            buckets &= buckets - 1;
        }
        if open && !ended {
            return Some(Hit::Open { start });
        }
        best.map(|(length, owner)| Hit::Found { start, end: start + length, owner: owner.0 })
    }
}
