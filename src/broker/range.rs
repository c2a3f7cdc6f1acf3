//! Byte ranges. Asked for a byte at a time, a page that holds a secret would give it up unseen. So the broker asks for
//! a margin on both sides, looks at all of it, and passes on the middle.

use std::ops::Range;

use hyper::StatusCode;
use hyper::header::{self, HeaderMap, HeaderValue};

use crate::finding::Finding;
use crate::secret::Vault;

/// No encoding that servers use makes a secret longer by more than this factor.
const GROWTH: u64 = 16;

/// The range that the client asked for.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    span: Span,
    margin: u64,
}

#[derive(Clone, Copy, Debug)]
enum Span {
    /// The end is exclusive.
    From(u64, Option<u64>),
    Last(u64),
}

/// What to pass on of a reply.
#[derive(Debug, PartialEq)]
pub enum Cut {
    All,
    /// Offsets into the reply's body, which must have `length` bytes.
    Part {
        keep: Range<u64>,
        length: u64,
    },
    /// The range starts past the end.
    Nothing,
}

impl Wanted {
    /// Widens a request's one byte range. Several are dropped, and the server then sends the whole.
    pub fn widen(headers: &mut HeaderMap, vault: &Vault) -> Option<Self> {
        let text = headers.get(header::RANGE)?.to_str().ok()?.to_ascii_lowercase();
        let text = text.strip_prefix("bytes=")?;
        headers.remove(header::RANGE);
        let span = match text.trim().split_once('-')? {
            ("", last) => Span::Last(last.parse().ok()?),
            (first, "") => Span::From(first.parse().ok()?, None),
            (first, last) => {
                let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
                Span::From(first, Some(last.checked_add(1).filter(|end| *end > first)?))
            }
        };
        let margin = vault.longest() as u64 * GROWTH;
        let wider = match span {
            Span::From(start, None) => format!("bytes={}-", start.saturating_sub(margin)),
            Span::From(start, Some(end)) => {
                format!("bytes={}-{}", start.saturating_sub(margin), (end - 1).saturating_add(margin))
            }
            Span::Last(count) => format!("bytes=-{}", count.saturating_add(margin)),
        };
        headers.insert(header::RANGE, wider.parse().ok()?);
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Some(Self { span, margin })
    }
}

/// Judges a reply, and makes its status and headers describe what is passed on.
pub fn cut(wanted: Option<Wanted>, status: &mut StatusCode, headers: &mut HeaderMap) -> Result<Cut, Finding> {
    let range =
        headers.get(header::CONTENT_RANGE).map(|range| String::from_utf8_lossy(range.as_bytes()).to_ascii_lowercase());
    // A range of other units than bytes is a page of whole items.
    let of_bytes = range.as_ref().map_or(*status == StatusCode::PARTIAL_CONTENT, |range| range.starts_with("bytes"));
    if !of_bytes || !status.is_success() {
        return Ok(Cut::All);
    }
    let (got, total) = range.as_deref().and_then(content_range).ok_or_else(unchecked)?;
    let is_whole = got.start == 0 && Some(got.end) == total;
    let wanted = wanted.filter(|_| *status == StatusCode::PARTIAL_CONTENT && !is_coded(headers));
    let Some(Wanted { span, margin }) = wanted else { return if is_whole { Ok(Cut::All) } else { Err(unchecked()) } };
    let (start, end) = match span {
        Span::From(start, end) => (start, end.unwrap_or(u64::MAX)),
        Span::Last(count) => (total.ok_or_else(unchecked)?.saturating_sub(count), u64::MAX),
    };
    let mut describe = |range: String, length: u64| {
        let total = total.map_or("*".to_owned(), |total| total.to_string());
        headers.insert(header::CONTENT_RANGE, format!("bytes {range}/{total}").parse().expect("plain ASCII"));
        headers.insert(header::CONTENT_LENGTH, length.into());
    };
    if total.is_some_and(|total| start >= total) {
        describe("*".to_owned(), 0);
        *status = StatusCode::RANGE_NOT_SATISFIABLE;
        return Ok(Cut::Nothing);
    }
    let end = end.min(if Some(got.end) == total { got.end } else { got.end.saturating_sub(margin) });
    if got.start > start.saturating_sub(margin) || end <= start {
        return Err(unchecked());
    }
    describe(format!("{start}-{}", end - 1), end - start);
    Ok(Cut::Part { keep: start - got.start..end - got.start, length: got.end - got.start })
}

fn is_coded(headers: &HeaderMap) -> bool {
    headers.get_all(header::CONTENT_ENCODING).iter().any(|coding| coding != "identity")
}

fn content_range(text: &str) -> Option<(Range<u64>, Option<u64>)> {
    let (range, total) = text.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    let range = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
    (!range.is_empty()).then(|| (range, total.parse().ok()))
}

pub fn unchecked() -> Finding {
    Finding::high("broker.range", "the reply is a part of a file, and a secret could be read out through it in pieces")
        .fix("fetch the whole file")
}
