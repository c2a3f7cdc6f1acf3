//! When the workflow wakes: just after each slot, and twice more in case GitHub drops that tick. Pure.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::schedule::Schedule;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// GitHub's shortest interval. Slots within one share a tick.
const GRID: i64 = 5 * MINUTE;
/// Off the round minutes, when GitHub drops the most.
const PHASE: i64 = 3 * MINUTE;
const TRIES: i64 = 3;
/// 2028-01-01. It is fixed, so that the same schedules always give the same workflow.
const SAMPLE_START: i64 = 1_830_297_600;

type Numbers = BTreeSet<i8>;

/// The days on which one time of day is needed, as cron's fields can say it.
#[derive(Default)]
struct Days {
    weekdays: Numbers,
    dates: Numbers,
    months: Numbers,
}

/// By second of the UTC day.
type Times = BTreeMap<i64, Days>;

/// UTC cron lines that serve every slot of `schedules`, each of which stays owed for `catch_up`.
pub fn ticks<'a>(schedules: impl IntoIterator<Item = &'a Schedule>, catch_up: std::time::Duration) -> Vec<String> {
    let third = (catch_up.as_secs() as i64 / TRIES).min(2 * HOUR);
    let pause = (third - third % if third >= HOUR { HOUR } else { GRID }).max(GRID);
    let (first, spare): (Vec<_>, Vec<_>) = schedules.into_iter().map(|schedule| sample(schedule, pause)).unzip();
    let mut plan = Plan::default();
    first.into_iter().flatten().for_each(|(time, days)| plan.add(time, days));
    let mut spare: Vec<_> = spare.into_iter().flatten().collect();
    spare.sort_by_key(|(time, _)| *time);
    for (time, days) in spare {
        // Another daily tick since the last try does as well.
        if !(0..pause / GRID).any(|back| plan.is_daily((time - back * GRID).rem_euclid(DAY))) {
            plan.add(time, days);
        }
    }
    plan.lines()
}

/// The first ticks and the spare ones. A year shows both of a zone's offsets; a rare schedule is followed for twelve,
/// in which a date falls on every weekday.
fn sample(schedule: &Schedule, pause: i64) -> (Times, Times) {
    let after = |second| Some(schedule.next(Timestamp::from_second(second).ok()?)?.as_second());
    let (mut first, mut spare, mut days) = (Times::new(), Times::new(), BTreeSet::new());
    let mut next = after(SAMPLE_START - 1);
    while let Some(slot) = next {
        let years = (slot - SAMPLE_START) / (366 * DAY);
        if years >= 12 || years >= 1 && days.len() >= 365 {
            break;
        }
        days.insert(slot / DAY);
        let tick = slot + (PHASE - slot).rem_euclid(GRID);
        note(&mut first, tick);
        next = after(tick);
        // Only the latest slot is owed, so a tick after the next one would serve nothing.
        let later = (1..TRIES).map(|count| tick + count * pause).filter(|time| next.is_none_or(|next| *time < next));
        later.for_each(|time| note(&mut spare, time));
    }
    (first, spare)
}

fn note(times: &mut Times, second: i64) {
    let date = Offset::UTC.to_datetime(Timestamp::from_second(second).expect("within the sample")).date();
    let days = times.entry(second % DAY).or_default();
    days.weekdays.insert(date.weekday().to_sunday_zero_offset());
    days.dates.insert(date.day());
    days.months.insert(date.month());
}

/// Cron joins dates and weekdays with "or", so each time of day has a line for either kind.
#[derive(Default)]
struct Plan {
    weekly: Times,
    monthly: Times,
}

impl Plan {
    fn add(&mut self, time: i64, days: Days) {
        let by_weekday = days.weekdays.len() * 31 <= days.dates.len() * 7;
        let known = if by_weekday { &mut self.weekly } else { &mut self.monthly }.entry(time).or_default();
        known.weekdays.extend(days.weekdays);
        known.dates.extend(days.dates);
        known.months.extend(days.months);
    }

    fn is_daily(&self, time: i64) -> bool {
        self.weekly.get(&time).is_some_and(|days| days.weekdays.len() == 7 && days.months.len() == 12)
    }

    fn lines(&self) -> Vec<String> {
        let weekly = self.weekly.iter().map(|(time, days)| (time, "*".to_owned(), days, field(&days.weekdays, 7)));
        let monthly = self.monthly.iter().filter(|(time, _)| !self.is_daily(**time));
        let monthly = monthly.map(|(time, days)| (time, field(&days.dates, 31), days, "*".to_owned()));
        let mut minutes = BTreeMap::<_, Numbers>::new();
        for (time, dates, days, weekdays) in weekly.chain(monthly) {
            let days = format!("{dates} {} {weekdays}", field(&days.months, 12));
            minutes.entry((days, (time / HOUR) as i8)).or_default().insert((time % HOUR / MINUTE) as i8);
        }
        let mut hours = BTreeMap::<_, Numbers>::new();
        for ((days, hour), minutes) in minutes {
            hours.entry((days, field(&minutes, 60))).or_default().insert(hour);
        }
        hours.into_iter().map(|((days, minutes), hours)| format!("{minutes} {} {days}", field(&hours, 24))).collect()
    }
}

fn field(numbers: &Numbers, all: usize) -> String {
    if numbers.len() == all {
        return "*".to_owned();
    }
    let numbers: Vec<_> = numbers.iter().copied().collect();
    let runs = numbers.chunk_by(|low, high| low + 1 == *high).map(|run| match run {
        [low, .., high] => format!("{low}-{high}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Schedule {
        Schedule::parse(text).unwrap().unwrap()
    }

    fn lines(schedules: &[&str]) -> Vec<String> {
        ticks(&schedules.iter().copied().map(parse).collect::<Vec<_>>(), std::time::Duration::from_hours(6))
    }

    #[test]
    fn the_workflow_wakes_only_as_often_as_its_schedules_need() {
        assert_eq!(lines(&[]), [""; 0]);
        assert_eq!(lines(&["0 8 * * *", "2 8 * * MON"]), ["3 8,10,12 * * *"]);
        assert_eq!(lines(&["0 23 * * MON-FRI"]), ["3 23 * * 1-5", "3 1,3 * * 2-6"]);
        assert_eq!(lines(&["0 8 1 1 *"]), ["3 8,10,12 1 1 *"]);
        assert_eq!(lines(&["0 * * * *", "30 8 * * *"]), ["3 0-7,9-23 * * *", "3,33 8 * * *"]);
    }

    #[test]
    fn every_slot_has_a_tick_within_five_minutes_in_years_that_were_not_sampled() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..25 {
            let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
            let text = [
                pick(&["0", "59", "4,34"]),
                pick(&["0", "2", "23", "9,17"]),
                pick(&["*", "*", "1", "29", "10-20"]),
                pick(&["*", "*", "2", "3,10"]),
                pick(&["*", "*", "SUN", "MON-FRI"]),
                pick(&["", "America/New_York", "Asia/Kathmandu", "Australia/Sydney"]),
            ]
            .join(" ");
            let ticks: Vec<_> = lines(&[&text]).iter().map(|line| parse(line)).collect();
            let (schedule, mut slot) = (parse(&text), "2041-01-01T00:00:00Z".parse().unwrap());
            for _ in 0..120 {
                slot = schedule.next(slot).unwrap();
                let just_before = Timestamp::from_second(slot.as_second() - 1).unwrap();
                let tick = ticks.iter().filter_map(|ticks| ticks.next(just_before)).min().unwrap();
                assert!(tick.as_second() - slot.as_second() < GRID, "{text}: {slot} waits until {tick}");
            }
        }
    }
}
