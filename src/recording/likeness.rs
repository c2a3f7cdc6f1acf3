//! Whether a text of a replay says what the recorded one did, the time of each aside. Pure.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use regex::Regex;

const DAY: i64 = 86_400;

/// A word as it was recorded, and as it is now.
pub type Swap = (String, String);

/// When the two runs took place, in seconds since 1970.
pub struct Clocks {
    pub recorded: RangeInclusive<i64>,
    pub replayed: RangeInclusive<i64>,
}

/// A time, or else a word.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let (day, month) = ("(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)", "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)");
    let forms = [
        r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::|%3A)\d\d(?:(?::|%3A)\d\d(?:\.\d+)?)?)?",
        &format!(r"{day}, \d\d {month} \d{{4}} \d\d:\d\d:\d\d"),
        &format!(r"{day} {month} +\d+ \d\d:\d\d:\d\d \w+ \d{{4}}"),
        &format!(r"(?<listed>{month} [ \d]\d (?:\d\d:\d\d| \d{{4}}))"),
        r"\d\d:\d\d(?::\d\d)?",
        r"tmp[a-z0-9_]{8}\b",
        "[A-Za-z0-9]+",
    ];
    Regex::new(&format!("(?-u:{})", forms.join("|"))).expect("the pattern is valid")
});

/// curl's progress meter.
static METER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u:\r *\d+ +[\d.kMGT]+ +\d+ [ \d.:kMGT-]{40,})").expect("the pattern is valid"));

impl Clocks {
    /// The words that differ, and may be random ones such as ids and temporary names: only another replay can tell.
    /// Absent where the texts differ beyond that.
    pub fn swaps(&self, old: &str, new: &str) -> Option<Vec<Swap>> {
        if old == new {
            return Some(Vec::new());
        }
        let (old, new) = (METER.replace_all(old, ""), METER.replace_all(new, ""));
        let (mut swaps, mut old_at, mut new_at) = (Vec::new(), 0, 0);
        for (was, is) in TOKEN.find_iter(&old).zip(TOKEN.find_iter(&new)) {
            if old[old_at..was.start()] != new[new_at..is.start()] {
                return None;
            }
            (old_at, new_at) = (was.end(), is.end());
            let (was, is) = (was.as_str(), is.as_str());
            if was == is || self.explain(was, is) {
                continue;
            }
            let is_number = |word: &str| word.contains(|c: char| c.is_ascii_digit());
            let is_hex = |word: &str| word.bytes().all(|byte| byte.is_ascii_hexdigit());
            let same_shape = was.len() == is.len() && (was.len() >= 6 || is_hex(was) && is_hex(is));
            (same_shape || is_number(was) && is_number(is)).then(|| swaps.push((was.to_owned(), is.to_owned())))?;
        }
        (old[old_at..] == new[new_at..]).then_some(swaps)
    }

    /// Whether two times lie as far apart as the two runs do: by the real clock, or by the one that `date` is given.
    fn explain(&self, was: &str, is: &str) -> bool {
        // `ls -l` shows when the stage or the checkout was made.
        let is_listed = |word| TOKEN.captures(word).is_some_and(|found| found.name("listed").is_some());
        let (Some(was), Some(is)) = (Moment::of(was), Moment::of(is)) else { return is_listed(was) && is_listed(is) };
        let (start, end) = (*self.recorded.start(), *self.recorded.end());
        let pretended = start..=start + self.replayed.end() - self.replayed.start();
        let grains = |seconds: i64| seconds.div_euclid(was.grain);
        let fits = |replay: &RangeInclusive<i64>| {
            let (least, most) = (grains(*replay.start()) - grains(end), grains(*replay.end()) - grains(start));
            let over = grains(is.seconds) - grains(was.seconds) - least;
            (0..=most - least).contains(&if was.is_dated { over } else { over.rem_euclid(grains(DAY)) })
        };
        (was.grain, was.is_dated) == (is.grain, is.is_dated) && (fits(&self.replayed) || fits(&pretended))
    }
}

struct Moment {
    seconds: i64,
    /// In seconds: a day, a minute or one.
    grain: i64,
    is_dated: bool,
}

impl Moment {
    fn of(word: &str) -> Option<Self> {
        let dated = |time: DateTime, grain| {
            Some(Self { seconds: Offset::UTC.to_timestamp(time).ok()?.as_second(), grain, is_dated: true })
        };
        if word.starts_with('1') && [10, 13, 16, 19].contains(&word.len()) && word.parse::<u64>().is_ok() {
            return Some(Self { seconds: word[..10].parse().ok()?, grain: 1, is_dated: true });
        }
        for form in ["%a, %d %b %Y %T", "%a %b %e %T UTC %Y"] {
            if let Ok(time) = DateTime::strptime(form, word) {
                return dated(time, 1);
            }
        }
        let digits = word.replace("%3A", "").replace(['-', ':', ' ', 'T', 'Z', '.'], "");
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let full = |digits: &str| DateTime::strptime("%Y%m%d%H%M%S", &format!("{digits:0<14}")[..14]).ok();
        match digits.len() {
            4 | 6 if word.contains(':') => {
                let time = dated(full(&format!("19700101{digits}"))?, if digits.len() == 4 { 60 } else { 1 })?;
                Some(Self { is_dated: false, ..time })
            }
            8 => dated(full(&digits)?, DAY),
            12 => dated(full(&digits)?, 60),
            14.. => dated(full(&digits)?, 1),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_may_differ_by_what_the_clocks_do_and_no_more() {
        let at = |time: &str| time.parse::<jiff::Timestamp>().unwrap().as_second();
        let (then, now) = (at("2026-03-01T10:00:00Z"), at("2026-03-11T15:30:00Z"));
        let clocks = Clocks { recorded: then..=then + 60, replayed: now..=now + 2 };
        for (old, new) in [
            ("since=2026-02-22&x", "since=2026-03-04&x"),
            ("at 2026-03-01T10:00:41.5Z", "at 2026-03-11T15:30:01.25Z"),
            ("t=2026-03-01T10%3A00%3A41Z", "t=2026-03-01T10%3A00%3A01Z"),
            ("log_20260301.txt 10:00", "log_20260311.txt 15:30"),
            (&format!("{then}123"), &format!("{now}456")),
            ("date: Sun, 01 Mar 2026 10:00:30 GMT", "date: Wed, 11 Mar 2026 15:30:00 GMT"),
            ("Sun Mar  1 10:00:30 UTC 2026", "Sun Mar  1 10:00:00 UTC 2026"),
            ("12 Mar  1 09:12 notes.md", "12 Mar 11 15:30 notes.md"),
        ] {
            assert_eq!(clocks.swaps(old, new), Some(Vec::new()), "{old}");
        }
        for (old, new) in [
            ("2026-02-22", "2026-02-23"),
            ("10:00", "11:00"),
            ("page=1", "page=2"),
            ("id=cafe", "id=beef"),
            ("tmp.aBcDeF", "tmp.gHiJkL"),
        ] {
            assert_eq!(clocks.swaps(old, new).unwrap().len(), 1, "{old}");
        }
        for (old, new) in [("a yes", "a not"), ("a", "a b"), ("a, b", "a; b")] {
            assert_eq!(clocks.swaps(old, new), None, "{old}");
        }
    }
}
