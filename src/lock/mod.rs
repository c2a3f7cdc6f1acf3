//! `skillgate.lock`: the state that someone approved, and how the repository has drifted from it.

mod compare;
mod drift;
pub mod files;
mod integration;
mod state;

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::input::Versioned;
use crate::integrations;
use crate::skill::{Instructions, Skill, find};
use crate::text::Source;

pub use drift::{Change, DRIFT, INTEGRATION, Run};
pub use integration::{Integration, Standing};
use state::State;

pub const FILE: &str = "skillgate.lock";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 64 << 20;

/// Each file's digest, by its path.
type Digests = BTreeMap<String, String>;

/// Permits and settings are plain JSON here, so that a lock outlives the release that wrote it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    /// What `skillgate.yml` says for all skills, and no permit holds.
    settings: Value,
    instructions: Digests,
    workflow: Digests,
    /// By file, then by id.
    integrations: BTreeMap<String, BTreeMap<String, Integration>>,
    /// By the path of the skill's file.
    skills: BTreeMap<String, LockedSkill>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LockedSkill {
    /// By their paths in its folder.
    files: Digests,
    /// What its entry says, and its permit does not hold.
    settings: Value,
    permit: Value,
}

impl Default for Lock {
    fn default() -> Self {
        let (instructions, workflow, integrations, skills) = Default::default();
        Self { version: VERSION, settings: serde_json::json!({}), instructions, workflow, integrations, skills }
    }
}

impl Lock {
    /// Absent where the repository has none.
    pub fn load(repository: &Path) -> Result<Option<Self>> {
        let file = repository.join(FILE);
        if file.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
            return Ok(None);
        }
        let invalid = |problem: String| Error::invalid("lock.invalid", format!("{FILE} {problem}"));
        let bytes = crate::input::read(&file, FILE, MAX_BYTES)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let lock = serde_json::from_str::<Self>(&text);
        let version = lock.as_ref().map(|lock| lock.version).ok();
        let version = version.or_else(|| Some(serde_json::from_str::<Versioned>(&text).ok()?.version));
        if let Some(version) = version.filter(|version| *version != VERSION) {
            return Err(invalid(format!("has version {version}; this skillgate reads {VERSION}"))
                .fix("upgrade skillgate, or delete the file and run `skillgate lock`"));
        }
        lock.map(Some).map_err(|error| {
            invalid(format!("cannot be read at line {}", error.line()))
                .fix("restore it from git (after a merge, take either side), or delete it; then run `skillgate lock`")
        })
    }

    pub fn save(&self, repository: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self).context(format_args!("cannot write {FILE}"))? + "\n";
        let mut builder = tempfile::Builder::new();
        builder.prefix("skillgate.lock.");
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = builder.tempfile_in(repository).context(format_args!("cannot write {FILE}"))?;
        std::fs::write(&file, text).context(format_args!("cannot write {FILE}"))?;
        file.persist(repository.join(FILE)).map(drop).context(format_args!("cannot write {FILE}"))
    }

    /// The repository as it is now, with the skills in the usual folders and `more`. Beside it, why each skill that is
    /// left out cannot run.
    pub fn of(repository: &Path, more: Vec<PathBuf>) -> Result<(Self, Vec<Error>)> {
        let (config, instructions) = (Config::load(repository)?, Instructions::load(repository)?);
        let state = State::new(repository, &config, &instructions)?;
        let mut lock = state.shared()?;
        lock.workflow = state.workflow()?;
        let mut left_out = Vec::new();
        for file in find::all(repository)?.into_iter().chain(more) {
            if let Entry::Vacant(entry) = lock.skills.entry(key(repository, &file)) {
                match Skill::load(repository, &file).and_then(|skill| state.skill(&skill)) {
                    Ok(skill) => _ = entry.insert(skill),
                    Err(error) => left_out.push(error),
                }
            }
        }
        Ok((lock, left_out))
    }

    /// The files of its skills that are still there.
    pub fn skill_files(&self, repository: &Path) -> Vec<PathBuf> {
        self.skills.keys().map(|path| repository.join(path)).filter(|file| file.is_file()).collect()
    }

    /// How a server stands to what is approved.
    pub fn standing(&self, server: &integrations::Server) -> Standing {
        let approved = self.integrations.get(&server.source).and_then(|servers| servers.get(&server.id));
        approved.map_or(Standing::Unknown, |approved| approved.compare(&Integration::of(server)).0)
    }
}

/// Every difference between the repository and its lock. Absent where it has no lock.
pub fn drift(repository: &Path) -> Result<Option<Vec<Change>>> {
    let Some(approved) = Lock::load(repository)? else { return Ok(None) };
    let (now, _) = Lock::of(repository, approved.skill_files(repository))?;
    Ok(Some(approved.changes(&now)))
}

/// A skill is known by its real place, whichever link led to it.
fn key(repository: &Path, file: &Path) -> String {
    let real = file.parent().and_then(|folder| Some(folder.canonicalize().ok()?.join(file.file_name()?)));
    find::shown(repository, real.as_deref().filter(|real| real.starts_with(repository)).unwrap_or(file))
}

fn digest_of(source: &Source) -> (String, String) {
    (source.path.clone(), crate::text::sha256(&source.text))
}
