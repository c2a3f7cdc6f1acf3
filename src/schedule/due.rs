//! The scheduled skills that are owed. It only reads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::claim::taken;
use super::{DEFAULT_CATCH_UP, Schedule};
use crate::config::{self, Chain, Config};
use crate::env::Env;
use crate::error::Result;
use crate::finding::{Finding, Severity};
use crate::skill::{Skill, find};
use crate::state::{Place, Slots, Standing, Store};

/// Actions refuses a larger matrix, and then nothing would run.
const MAX_OWED: usize = 256;
const FAILURES_FORGIVEN: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_mins(30);
const LONGEST_PAUSE: Duration = Duration::from_hours(24);

/// As JSON, it is an Actions matrix.
#[derive(Debug, Default, Serialize)]
pub struct Due {
    pub include: Vec<Owed>,
    /// What was passed over, and why.
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Owed {
    pub skill: String,
    pub slot: Timestamp,
}

/// A skill that is broken is a finding, and does not hold up the others.
pub fn due(repository: &Path, env: &Env, now: Timestamp) -> Result<Due> {
    let config = Config::load(repository)?;
    let mut due = Due::default();
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for file in find::all(repository)? {
        files.entry(find::folder_name(&file)).or_default().push(file);
    }
    let mut latest = Vec::new();
    let skills = files.iter().map(|(skill, files)| (skill.clone(), schedule_of(repository, &config, skill, files)));
    let chains = config.chains.keys().map(|name| (Chain::label(repository, name), Schedule::of_chain(name, &config)));
    for (skill, schedule) in skills.chain(chains) {
        match schedule {
            Ok(schedule) => {
                latest.extend(schedule.and_then(|schedule| Some(Owed { slot: schedule.latest(now)?, skill })))
            }
            Err(error) => due.findings.extend(error.findings),
        }
    }
    if latest.is_empty() {
        return Ok(due);
    }

    let mut store = Store::open(Place::usual(env), env, repository, &config.hosts)?;
    let state = store.look()?;
    let names: Vec<_> = latest.iter().map(|owed| owed.skill.as_str()).collect();
    let known = state.each::<Slots>(&names)?.into_iter().zip(state.each::<Standing>(&names)?);
    let catch_up = config.catch_up.unwrap_or(config::Duration(DEFAULT_CATCH_UP));
    for (owed, (slots, standing)) in latest.into_iter().zip(known) {
        match slots.and_then(|slots| Ok((slots, Standing::or_fresh(standing)?))) {
            Err(error) => due.findings.extend(error.findings),
            Ok((slots, _)) if taken(&slots, owed.slot, now, None).is_some() => {}
            Ok((_, standing)) => match passed_over(&owed, &standing, catch_up, now) {
                Some(finding) => due.findings.push(finding),
                None => due.include.push(owed),
            },
        }
    }
    due.include.sort_by_key(|owed| owed.slot);
    if due.include.len() > MAX_OWED && Place::usual(env) == Place::Branch {
        let message =
            format!("{} skills are owed; all but the first {MAX_OWED} wait for a later tick", due.include.len());
        due.findings.push(Finding::new(Severity::Medium, "schedule.matrix-full", message).fix("spread the schedules"));
        due.include.truncate(MAX_OWED);
    }
    Ok(due)
}

fn schedule_of(repository: &Path, config: &Config, name: &str, files: &[PathBuf]) -> Result<Option<Schedule>> {
    if config.skills.get(name).and_then(|entry| entry.enabled).is_some_and(|enabled| !enabled.0) {
        return Ok(None);
    }
    let mut schedule = None;
    for file in files {
        schedule = schedule.or(Schedule::of(&Skill::load(repository, file)?, config)?);
    }
    // The matrix holds the name alone, so `run` must be able to tell which file is meant.
    if schedule.is_some() && files.len() > 1 {
        find::one(repository, name)?;
    }
    Ok(schedule)
}

/// Why a slot that nobody has is still not owed.
fn passed_over(owed: &Owed, standing: &Standing, catch_up: config::Duration, now: Timestamp) -> Option<Finding> {
    let Owed { skill, slot } = owed;
    if now.duration_since(*slot).unsigned_abs() > catch_up.0 {
        let message = format!("the slot {slot} of `{skill}` was not served, and is more than {catch_up} old");
        let fix = format!("`skillgate run {skill}` runs it now; `catch-up` in skillgate.yml widens the window");
        return Some(Finding::new(Severity::Low, "schedule.stale-slot", message).fix(fix));
    }
    let until = rests_until(standing)?;
    let message = format!("`{skill}` has failed {} times in a row, and rests until {until:.0}", standing.failures);
    let fix = "it is tried again after that, and any run that ends ok clears the count";
    (now < until).then(|| Finding::new(Severity::Medium, "schedule.backing-off", message).fix(fix))
}

/// When the pause ends, for a skill that has failed often enough to have one.
pub fn rests_until(standing: &Standing) -> Option<Timestamp> {
    let doublings = standing.failures.checked_sub(FAILURES_FORGIVEN + 1)?;
    let pause = (FIRST_PAUSE * (1 << doublings.min(8))).min(LONGEST_PAUSE);
    // From the slot, so that the longest pause does not cost a daily skill every second day.
    standing.last.as_ref().map(|last| last.slot.unwrap_or(last.started_at))?.checked_add(pause).ok()
}
