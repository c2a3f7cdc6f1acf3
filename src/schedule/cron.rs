//! A cron schedule and its slots. Pure, but for the system's table of time zones.

use croner::Cron;
use croner::parser::CronParser;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::finding::Span;
use crate::skill::Skill;

/// Aeon's words for a skill that something other than the clock starts.
const UNSCHEDULED: [&str; 3] = ["", "workflow_dispatch", "reactive"];
const MAX_BYTES: usize = 512;

/// `0 8 * * MON-FRI`, in UTC unless a zone follows (`Europe/Berlin`) or leads (`CRON_TZ=Europe/Berlin`).
#[derive(Clone, Debug)]
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    /// The skill's schedule, or the operator's in its place. It does not look at `enabled`.
    pub fn of(skill: &Skill, config: &Config) -> Result<Option<Self>> {
        let operators = config.entry(&skill.name).keys().schedule;
        let Some(text) = operators.as_ref().or(skill.keys.schedule.as_ref()) else { return Ok(None) };
        Self::read(&skill.name, text, || match operators {
            Some(_) => config.locate(&["skills", &skill.name, "schedule"]),
            None => skill.locate("schedule"),
        })
    }

    /// Absent for a chain that is not enabled.
    pub fn of_chain(name: &str, config: &Config) -> Result<Option<Self>> {
        let chain = config.chains.get(name).filter(|chain| chain.enabled.is_none_or(|flag| flag.0));
        let text = chain.and_then(|chain| chain.schedule.as_deref()).unwrap_or_default();
        Self::read(name, text, || config.locate(&["chains", name, "schedule"]))
    }

    fn read(owner: &str, text: &str, span: impl FnOnce() -> Option<Span>) -> Result<Option<Self>> {
        Self::parse(text).map_err(|problem| {
            Error::invalid("schedule.invalid", format!("the schedule of `{owner}` is wrong: {problem}")).at(span()).fix(
                "write minute, hour, day, month and weekday, like \"0 8 * * MON-FRI\" or \"0 8 * * * Europe/Berlin\"",
            )
        })
    }

    /// Absent for the words that mean no schedule.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        if UNSCHEDULED.iter().any(|word| text.trim().eq_ignore_ascii_case(word)) {
            return Ok(None);
        }
        if text.len() > MAX_BYTES {
            return Err(format!("it is over the limit of {MAX_BYTES} bytes"));
        }
        let words: Vec<_> = text.split_whitespace().collect();
        let (fields, zone) = match &words[..] {
            [zone, fields @ ..] if zone.starts_with("CRON_TZ=") || zone.starts_with("TZ=") => {
                (fields, zone.split_once('=').map(|(_, name)| name))
            }
            [fields @ .., zone] if is_whole(fields) && zone.starts_with(char::is_alphabetic) => (fields, Some(*zone)),
            fields => (fields, None),
        };
        if !is_whole(fields) {
            return Err(format!("`{text}` has {} fields, not five", fields.len()));
        }
        let zone = zone.map_or(Ok(TimeZone::UTC), |name| {
            TimeZone::get(name).map_err(|_| format!("`{name}` is not a time zone that this machine's tzdata has"))
        })?;
        // GitHub reads `1/2` as every second one from 1.
        let parser = CronParser::builder().sloppy_ranges(true).build();
        let cron = parser.parse(&fields.join(" ")).map_err(|error| format!("`{text}`: {error}"))?;
        let schedule = Self { cron, zone };
        schedule.next(Timestamp::UNIX_EPOCH).ok_or_else(|| format!("`{text}` names a day that never comes"))?;
        Ok(Some(schedule))
    }

    /// The last slot at or before `now`.
    pub fn latest(&self, now: Timestamp) -> Option<Timestamp> {
        let slot = self.cron.find_previous_occurrence(&self.local(now)?, true);
        slot.ok().map(|slot| slot.timestamp())
    }

    /// The first slot after `now`.
    pub fn next(&self, now: Timestamp) -> Option<Timestamp> {
        self.cron.find_next_occurrence(&self.local(now)?, false).ok().map(|slot| slot.timestamp())
    }

    /// In whole seconds, so that a slot never takes a fraction from the time of asking.
    fn local(&self, time: Timestamp) -> Option<jiff::ZonedDateTime> {
        Some(Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}

/// Five fields, or a name such as `@daily`.
fn is_whole(fields: &[&str]) -> bool {
    fields.len() == 5 || matches!(fields, [name] if name.starts_with('@'))
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    /// Else a slot could be claimed under two names, or under none.
    #[test]
    fn every_minute_around_a_change_of_clocks_agrees_on_the_latest_slot() {
        for fields in ["30 2 * * *", "0 3 * * *", "15,45 1-3 * * *", "*/20 * * * *", "10 */2 * * *"] {
            let schedule = Schedule::parse(&format!("{fields} Europe/Berlin")).unwrap().unwrap();
            for evening in ["2026-03-28T22:00:00Z", "2026-10-24T22:00:00Z"] {
                let evening: Timestamp = evening.parse().unwrap();
                let mut slot = schedule.latest(evening).unwrap();
                for now in (0..360).map(|minutes| evening + SignedDuration::from_mins(minutes)) {
                    slot = schedule.next(slot).filter(|next| *next <= now).unwrap_or(slot);
                    assert_eq!(schedule.latest(now), Some(slot), "{fields} at {now}");
                }
            }
        }
    }
}
