//! What a run leaves for other runs, and sees of theirs. Pure.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{PathRules, Site, Visibility};
use crate::config::{Config, DataClass, LOGS, MemoryEntry};
use crate::finding::{Finding, Severity};
use crate::pattern::{PathPattern, PathSet};
use crate::skill::{Flag, List, Mode, Skill};

/// The fellows' status, in the stage.
pub const STATUS_FILE: &str = "memory/cron-state.json";
/// It holds `NAME.md` for each fellow's output, in the stage.
pub const OUTPUTS_FOLDER: &str = "output/.chains";

crate::words! {
    /// What the runner adds to the day's log after a read-only run.
    #[derive(Default)]
    Log, "log entry" { #[default] None = "none", Time = "time", Output = "output" }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryRules {
    pub log: Log,
    pub fellows: bool,
    pub share_output: bool,
}

impl MemoryRules {
    /// Opens the log in `paths`, where the runner is to write it.
    pub(super) fn decide(config: &Config, skill: &Skill, mode: Mode, paths: &mut PathRules) -> Self {
        let own = config.entry(&skill.name).memory;
        let set = |key: fn(&MemoryEntry) -> Option<Flag>| key(&own).or(key(&config.memory)).map(|flag| flag.0);
        let mut entries = config.skills.values().map(|entry| &entry.memory).chain([&config.memory]);
        let has_readers = entries.any(|entry| entry.fellows.is_some_and(|flag| flag.0));
        let looks = || ["cron-state", OUTPUTS_FOLDER].iter().any(|place| skill.body().contains(place));

        let file = any_days_log();
        let wanted = mode == Mode::ReadOnly && set(|entry| entry.log).unwrap_or(config.has_logs);
        let log = if !wanted || paths.hides(&file) || paths.protected.covers_in_any_case(&file) {
            Log::None
        } else if lowest_reader(config, &file) < config.class_of(&skill.name) {
            Log::Time
        } else {
            Log::Output
        };
        if log != Log::None {
            paths.write = [format!("{LOGS}/*.md").parse().expect("a valid pattern")].into_iter().collect();
        }
        Self {
            log,
            fellows: set(|entry| entry.fellows).unwrap_or_else(looks),
            share_output: set(|entry| entry.share_output).unwrap_or(config.has_logs || has_readers),
        }
    }

    /// Ends the sharing where a reader of a lower class could fetch the output from the state branch, and says so.
    pub(super) fn keep_off_the_branch(&mut self, config: &Config, class: DataClass, site: &Site) -> Option<Finding> {
        let why = match site.state_branch.filter(|_| self.share_output && class > DataClass::Public)? {
            _ if class == DataClass::Confidential => "everyone with access to the repository can read",
            Visibility::Public => "is public, unless the event says that the repository is private",
            Visibility::Private if lowest_class(config) < class => "a public skill could read with a token",
            Visibility::Private => return None,
        };
        self.share_output = false;
        let message = format!("its {class} output is not kept for its fellows: it would be on a branch that {why}");
        let fix =
            "hand it on in a chain; or set the skill's `data-class: public`, or `memory: { share-output: false }`";
        Some(Finding::new(Severity::Low, "memory.not-shared", message).fix(fix))
    }

    pub(super) fn in_words(self, deliver: crate::config::Delivery) -> Option<String> {
        let log = (self.log != Log::None).then(|| format!("its {} goes in {LOGS}, delivered by {deliver}", self.log));
        let fellows = self.fellows.then(|| "sees its fellows' status and output".to_owned());
        let shared = self.share_output.then(|| "its output is kept for its fellows".to_owned());
        Some([log, fellows, shared].into_iter().flatten().collect::<Vec<_>>().join("; ")).filter(|it| !it.is_empty())
    }
}

/// It stands for them all, since a permit does not depend on the date.
pub(super) fn any_days_log() -> PathBuf {
    Path::new(LOGS).join("2000-01-01.md")
}

fn lowest_class(config: &Config) -> DataClass {
    config.skills.values().filter_map(|entry| entry.data_class).fold(config.data_class, Ord::min)
}

/// No run of a class below this one sees `file`.
fn lowest_reader(config: &Config, file: &Path) -> DataClass {
    let covers = |paths: &List<PathPattern>| paths.0.iter().cloned().collect::<PathSet>().covers_in_any_case(file);
    let lowest = lowest_class(config);
    match (covers(&config.paths.confidential), covers(&config.paths.private)) {
        (true, _) => DataClass::Confidential,
        (_, true) => lowest.max(DataClass::Private),
        _ => lowest,
    }
}
