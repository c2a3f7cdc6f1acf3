//! What a state store knows of past runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::{Entry, Origin};
use crate::config::Config;
use crate::env::Env;
use crate::error::Result;
use crate::finding::{Finding, Severity};
use crate::state::{Fate, Intents, Place, Standing, Store, View};

const MAX_PROBLEMS: usize = 5;

#[derive(Default)]
pub struct Stored {
    /// Newest first.
    pub runs: Vec<Arc<Entry>>,
    pub health: Health,
    /// What could not be read, and so is missing from `runs`.
    pub problems: Vec<Finding>,
}

/// What keeps skills from running.
#[derive(Default)]
pub struct Health {
    pub standings: BTreeMap<String, Standing>,
    /// The skills that have an effect whose outcome is unknown.
    pub unsettled: BTreeSet<String>,
    pub problems: Vec<Finding>,
}

impl Stored {
    /// For the branch it asks `origin`. A repository that has none has no runs there.
    pub fn read(place: Place, env: &Env, repository: &Path) -> Self {
        let (origin, name) = match place {
            Place::Folder => (Origin::Local, ".skillgate/state"),
            Place::Branch => (Origin::Branch, "the state branch"),
        };
        let mut stored = Self::default();
        let read = look(place, env, repository, |view| {
            for logged in view.logged()? {
                match logged {
                    Ok((skill, summary)) => stored.runs.push(Arc::new(Entry::of_summary(skill, summary, origin))),
                    Err(error) => stored.problems.extend(error.findings),
                }
            }
            stored.health = Health::of(view);
            Ok(())
        });
        stored.problems.extend(
            read.err().filter(|error| !error.has_rule("git.no-origin")).into_iter().flat_map(|error| error.findings),
        );
        let count = stored.problems.len();
        if count > MAX_PROBLEMS {
            stored.problems.truncate(MAX_PROBLEMS);
            stored.problems.push(Finding::high("state.damaged", format!("{} more lines", count - MAX_PROBLEMS)));
        }
        for problem in &mut stored.problems {
            if problem.rule == "state.damaged" {
                problem.fix = Some("mend or remove the line; only the history is affected".to_owned());
            }
            problem.severity = Severity::Medium;
            problem.message = format!("runs are missing from {name}: {}", problem.message);
        }
        stored.runs.sort_by(|one, other| other.id.cmp(&one.id));
        stored
    }
}

impl Health {
    pub fn local(env: &Env, repository: &Path) -> Self {
        let read = look(Place::Folder, env, repository, |view| Ok(Self::of(view)));
        read.unwrap_or_else(|error| Self { problems: error.findings, ..Self::default() })
    }

    fn of(view: &View<'_>) -> Self {
        let mut health = Self::default();
        match view.all::<Standing>() {
            Ok(standings) => health.standings = standings,
            Err(error) => health.problems.extend(error.findings),
        }
        match view.all::<Intents>() {
            Ok(mut skills) => {
                skills.retain(|_, of| of.intents.iter().any(|intent| intent.outcome == Fate::Unknown));
                health.unsettled = skills.into_keys().collect();
            }
            Err(error) => health.problems.extend(error.findings),
        }
        health
    }
}

fn look<T>(place: Place, env: &Env, repository: &Path, at: impl FnOnce(&View<'_>) -> Result<T>) -> Result<T> {
    // The config says how hosts are reached. The folder needs none, and is read even if the config is broken.
    let hosts = if place == Place::Branch { Config::load(repository)?.hosts } else { BTreeMap::new() };
    at(&Store::open(place, env, repository, &hosts)?.look()?)
}
