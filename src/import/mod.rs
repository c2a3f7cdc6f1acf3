//! Drafts `skillgate.yml` from `aeon.yml` and the text of each skill.
//!
//! `text` finds a skill's commands; `hosts`, `variables` and `acts` judge them; `draft` joins that with what `aeon`
//! reads, and `render` writes it down.

mod acts;
mod aeon;
mod draft;
mod gaps;
mod hosts;
mod render;
mod text;
mod variables;

#[cfg(fuzzing)]
#[path = "../../fuzz/subjects/aeon.rs"]
pub mod fuzz;

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use crate::config::{Config, Repo};
use crate::error::Result;
use crate::finding::{Finding, Severity};
use crate::skill::{Engine, Instructions, Skill, find};
use crate::text::Source;
use aeon::Aeon;
use draft::{Draft, Surroundings};

pub use aeon::FILE;
pub use render::MARK;

const WATCHED_FILE: &str = "memory/watched-repos.md";

#[derive(Serialize)]
pub struct Import {
    /// A whole config.
    #[serde(skip)]
    pub config: String,
    pub skills: Vec<Draft>,
    pub chains: Vec<String>,
    /// What `aeon.yml` says and the draft does not.
    pub not_carried: Vec<Finding>,
}

/// Absent where the repository has no `aeon.yml`. `engine` is set for every skill that names none.
pub fn import(repository: &Path, engine: Option<Engine>) -> Result<Option<Import>> {
    if !repository.join(FILE).exists() {
        return Ok(None);
    }
    let names: BTreeSet<_> = find::all(repository)?.iter().map(|file| find::folder_name(file)).collect();
    let mut aeon = Aeon::parse(&Source::read(&repository.join(FILE), FILE)?, &names)?;
    let around = Surroundings {
        instructions: Instructions::load(repository)?,
        watched: watched(repository)?,
        servers: crate::integrations::load(repository)?.into_iter().map(|server| server.id).collect(),
        engine,
    };
    let mut skills = Vec::new();
    for name in names {
        let carried = aeon.skills.remove(&name).unwrap_or_default();
        let skill = find::one(repository, &name).and_then(|file| Skill::load(repository, &file));
        match skill.and_then(|skill| Draft::of(&skill, carried, &around)) {
            Ok(draft) => skills.push(draft),
            Err(error) => {
                let message = format!("`{name}` has no entry: {}", crate::record::reason(&error));
                aeon.left.push(Finding::new(Severity::Medium, "import.skill", message));
            }
        }
    }
    let config = render::config(&aeon, &skills);
    // Neither form may reach the operator unless it loads.
    for text in [config.clone(), render::approved(&config)] {
        Config::parse(Source::decode(text.as_bytes(), "the draft")?)?;
    }
    Ok(Some(Import { config, skills, chains: aeon.chains.into_keys().collect(), not_carried: aeon.left }))
}

/// Aeon's list of the repositories that its skills work on.
fn watched(repository: &Path) -> Result<Vec<Repo>> {
    let file = repository.join(WATCHED_FILE);
    let text = if file.exists() { Source::read(&file, WATCHED_FILE)?.text } else { String::new() };
    let items = text.lines().filter_map(|line| line.trim_start().strip_prefix(['-', '*'])?.split_whitespace().next());
    let names =
        items.map(|item| item.trim_matches('`').trim_start_matches("https://github.com/").trim_end_matches('/'));
    Ok(names.filter_map(|name| name.parse().ok()).collect())
}
