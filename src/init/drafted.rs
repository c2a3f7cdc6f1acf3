//! Where the draft from `aeon.yml` goes. It never replaces what an operator wrote.

use std::path::Path;

use serde::Serialize;

use super::{CONFIG, write};
use crate::config::{self, Config};
use crate::error::Result;
use crate::finding::Finding;
use crate::import::{self, Import};
use crate::private::{private_folder, write_private};
use crate::skill::Engine;

const BESIDE: &str = "imported.yml";

#[derive(Serialize)]
pub struct Drafted {
    #[serde(flatten)]
    pub import: Import,
    /// Where it was written. Absent where the config has an entry for everything.
    pub draft: Option<String>,
    /// The skills and chains that the operator's config has no entry for.
    pub missing: Vec<String>,
}

impl Drafted {
    pub fn write(repository: &Path, engine: Option<Engine>) -> Result<Option<Self>> {
        let own = Config::load(repository)?;
        let Some(import) = import::import(repository, engine)? else { return Ok(None) };
        if own.source.as_ref().is_none_or(|source| source.text == CONFIG) {
            write(repository, config::FILE, &import.config)?;
            return Ok(Some(Self { import, draft: Some(config::FILE.to_owned()), missing: Vec::new() }));
        }
        let skills = import.skills.iter().map(|skill| &skill.name).filter(|name| !own.skills.contains_key(*name));
        let chains = import.chains.iter().filter(|name| !own.chains.contains_key(*name));
        let missing: Vec<_> = skills.chain(chains).cloned().collect();
        if !missing.is_empty() {
            write_private(&private_folder(repository, "")?.join(BESIDE), import.config.as_bytes())?;
        }
        let draft = (!missing.is_empty()).then(|| format!(".skillgate/{BESIDE}"));
        Ok(Some(Self { import, draft, missing }))
    }

    pub fn not_carried(&self) -> &[Finding] {
        &self.import.not_carried
    }

    pub fn is_the_config(&self) -> bool {
        self.draft.as_deref() == Some(config::FILE)
    }
}
