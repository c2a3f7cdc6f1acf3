//! The repository's present state, in the lock's terms.

use std::path::Path;

use serde_json::{Map, Value};

use super::{Digests, Integration, Lock, LockedSkill, digest_of, files};
use crate::config::{self, Config};
use crate::error::{Context, Result};
use crate::init::WORKFLOW_FILE;
use crate::integrations;
use crate::permit::{self, Choices};
use crate::skill::{Instructions, Skill};
use crate::text::Source;

/// The config's keys that a permit stands for, or that no run reads. Any other is locked as it is written, so a key
/// that is added later cannot be forgotten here.
const SHARED_KEYS: &[&str] = &["version", "data-class", "model", "limits", "paths", "secrets", "hosts", "waivers"];
const ENTRY_KEYS: &[&str] = &["requires", "write-paths", "allowed-tools", "proposes"];

pub struct State<'a> {
    repository: &'a Path,
    config: &'a Config,
    instructions: &'a Instructions,
    settings: Map<String, Value>,
    entries: Value,
}

impl<'a> State<'a> {
    pub fn new(repository: &'a Path, config: &'a Config, instructions: &'a Instructions) -> Result<Self> {
        let doing = format_args!("cannot read {}", config::FILE);
        let read = |source: &Source| crate::yaml::parse::<yaml_serde::Value>(source, &source.text, "config.invalid");
        let written = config.source.as_ref().map(read).transpose()?;
        let mut settings = serde_json::to_value(written).context(doing)?.as_object().cloned().unwrap_or_default();
        let entries = settings.remove("skills").unwrap_or_default();
        settings.retain(|key, _| !SHARED_KEYS.contains(&key.as_str()));
        Ok(Self { repository, config, instructions, settings, entries })
    }

    /// What every run uses.
    pub fn shared(&self) -> Result<Lock> {
        let instructions = self.instructions.files.iter().map(digest_of).collect();
        let mut lock = Lock { settings: self.settings.clone().into(), instructions, ..Lock::default() };
        for server in integrations::load(self.repository)? {
            lock.integrations
                .entry(server.source.clone())
                .or_default()
                .insert(server.id.clone(), Integration::of(&server));
        }
        Ok(lock)
    }

    pub fn workflow(&self) -> Result<Digests> {
        let file = self.repository.join(WORKFLOW_FILE);
        let source = file.exists().then(|| Source::read(&file, WORKFLOW_FILE)).transpose()?;
        Ok(source.iter().map(digest_of).collect())
    }

    /// With the permit that it has where the command line chooses nothing.
    pub fn skill(&self, skill: &Skill) -> Result<LockedSkill> {
        let permit = permit::decide(skill, self.config, self.instructions, &Choices::default())?.permit;
        let files = files::digests(self.repository, skill, |path| !permit.paths.hides(path))?;
        let permit = serde_json::to_value(&permit).context("cannot write a permit")?;
        let mut settings = self.entries[&skill.name].as_object().cloned().unwrap_or_default();
        settings.retain(|key, _| !ENTRY_KEYS.contains(&key.as_str()) && permit.get(key.replace('-', "_")).is_none());
        Ok(LockedSkill { files, settings: settings.into(), permit })
    }
}
