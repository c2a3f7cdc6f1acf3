//! `skillgate.yml`: what the operator decides.

mod chain;
mod effect;
mod limits;
mod memory;
mod notify;
mod services;
mod trust;
mod validate;
mod values;
mod waiver;
mod workflow;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::finding::Span;
use crate::pattern::{HostFacts, HostPattern, PathPattern};
use crate::secret::{Binding, VariableName, catalog};
use crate::skill::{Egress, Engine, Flag, Keys, List, Mode, Requirement, set_even_if_empty};
use crate::text::Source;

pub use chain::{Chain, OnError, Step};
pub use effect::{EffectKind, EffectRule, EffectTarget, GitHubAction, GitHubRule, McpTool, Repo};
pub use limits::{Limits, LimitsEntry};
pub use memory::{LOGS, MemoryEntry};
pub use notify::{Channel, NotifyEntry};
pub use services::{McpEntry, SearchEntry, SearchService};
pub use trust::{GrantId, SignerKey, Trust};
pub use values::{Api, DataClass, Delivery, Duration, ModelName, Price, ProviderEntry, Size};
pub use waiver::Waiver;
pub use workflow::{Access, Permission, Trigger};

pub const FILE: &str = "skillgate.yml";
pub const MCP_FILE: &str = ".mcp.json";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    version: Option<u32>,
    pub data_class: DataClass,
    pub model: Option<ModelName>,
    pub providers: BTreeMap<String, ProviderEntry>,
    pub prices: BTreeMap<ModelName, Price>,
    pub limits: LimitsEntry,
    pub paths: Paths,
    pub secrets: BTreeMap<VariableName, Binding>,
    pub hosts: BTreeMap<HostPattern, HostFacts>,
    /// How long after its slot a scheduled skill is still owed.
    pub catch_up: Option<Duration>,
    #[serde(deserialize_with = "notify::flag_or_entry")]
    pub notify: NotifyEntry,
    pub memory: MemoryEntry,
    pub mcp: BTreeMap<String, McpEntry>,
    pub search: SearchEntry,
    pub grants: Trust,
    /// Whether a model grades each output.
    pub scoring: Option<Flag>,
    pub scoring_model: Option<ModelName>,
    pub skills: BTreeMap<String, SkillEntry>,
    pub waivers: Vec<Waiver>,
    pub chains: BTreeMap<String, Chain>,
    /// Whether the repository has `LOGS`.
    #[serde(skip)]
    pub has_logs: bool,
    /// `MCP_FILE`, where there is one. Its faults count only for a skill that lists a server.
    #[serde(skip)]
    pub mcp_file: Option<Result<Source>>,
    /// Absent where the repository has no config.
    #[serde(skip)]
    pub source: Option<Source>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Paths {
    pub protected: List<PathPattern>,
    pub confidential: List<PathPattern>,
    pub private: List<PathPattern>,
    pub share: List<PathPattern>,
}

/// What the operator says of one skill. A key that is set replaces the skill's own.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SkillEntry {
    mode: Option<Mode>,
    #[serde(deserialize_with = "set_even_if_empty")]
    requires: Option<List<Requirement>>,
    #[serde(deserialize_with = "set_even_if_empty")]
    egress: Option<List<Egress>>,
    #[serde(deserialize_with = "set_even_if_empty")]
    write_paths: Option<List<PathPattern>>,
    engine: Option<Engine>,
    var: Option<String>,
    schedule: Option<String>,
    attest: Option<Flag>,
    #[serde(deserialize_with = "set_even_if_empty")]
    mcp: Option<List<String>>,
    scorable: Option<Flag>,
    #[serde(deserialize_with = "set_even_if_empty")]
    allowed_tools: Option<List<String>>,
    /// `false` keeps it off the schedule and the triggers. It can still be run by name.
    pub enabled: Option<Flag>,
    pub data_class: Option<DataClass>,
    pub model: Option<ModelName>,
    pub limits: LimitsEntry,
    pub env: List<VariableName>,
    pub deliver: Delivery,
    pub proposes: List<PathPattern>,
    pub effects: Vec<EffectRule>,
    #[serde(deserialize_with = "notify::flag_or_entry")]
    pub notify: NotifyEntry,
    pub memory: MemoryEntry,
    /// The hosts that a caller may have its output uploaded to.
    pub upload: List<HostPattern>,
    /// The Actions events that start it.
    pub on: List<Trigger>,
    /// What its job's token may do, beyond what `init` derives from the permit.
    pub permissions: BTreeMap<Permission, Access>,
}

impl Config {
    /// The defaults, where the repository has no config.
    pub fn load(repository: &Path) -> Result<Self> {
        // Policy that is silently passed over is worse than none.
        let dotted = [".skillgate.yml", ".skillgate.yaml"].into_iter().filter(|_| !repository.join(FILE).exists());
        if let Some(name) = ["skillgate.yaml"].into_iter().chain(dotted).find(|name| repository.join(name).exists()) {
            return Err(
                Error::invalid("config.wrong-name", format!("{name} is not read")).fix(format!("rename it to {FILE}"))
            );
        }
        let has_logs = repository.join(LOGS).is_dir();
        let mcp_file = Some(repository.join(MCP_FILE)).filter(|file| file.exists());
        let mcp_file = mcp_file.map(|file| Source::read(&file, MCP_FILE));
        let file = repository.join(FILE);
        if file.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
            return Ok(Self { has_logs, mcp_file, ..Self::default() });
        }
        Ok(Self { has_logs, mcp_file, ..Self::parse(Source::read(&file, FILE)?)? })
    }

    pub fn parse(source: Source) -> Result<Self> {
        let source = Source { text: crate::yaml::with_plain_spaces(&source.text), ..source };
        let document = crate::yaml::Document::read(&source, &source.text, "config.invalid")?;
        let config = document.typed::<Self>();
        // A newer config has keys that this release lacks, and its version is the more useful thing to report.
        let version =
            config.as_ref().map_or(document.value["version"].as_u64(), |config| config.version.map(u64::from));
        if let Some(version) = version.filter(|version| *version != u64::from(VERSION)) {
            return Err(Error::invalid(
                "config.version",
                format!("{FILE} has version {version}; this skillgate reads {VERSION}"),
            )
            .at(crate::yaml::locate(&source, &["version"]))
            .fix(format!("upgrade skillgate, or write `version: {VERSION}`")));
        }
        let config = Self { source: Some(source), ..config.map_err(validate::explain_a_skills_key)? };
        validate::validate(&config)?;
        Ok(config)
    }

    /// Where the key at `path` is written.
    pub fn locate(&self, path: &[&str]) -> Option<Span> {
        crate::yaml::locate(self.source.as_ref()?, path)
    }

    pub fn entry(&self, skill: &str) -> SkillEntry {
        self.skills.get(skill).cloned().unwrap_or_default()
    }

    pub fn class_of(&self, skill: &str) -> DataClass {
        self.skills.get(skill).and_then(|entry| entry.data_class).unwrap_or(self.data_class)
    }

    /// The skill's keys, with the operator's in place of its own.
    pub fn keys_for(&self, skill: &crate::skill::Skill) -> Keys {
        self.entry(&skill.name).keys().or(skill.keys.clone())
    }

    /// Every variable that the config calls a secret.
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        let keys = self.providers.values().filter_map(|provider| provider.key.as_ref());
        self.secrets.keys().chain(keys).map(|name| &**name)
    }

    /// Whether the config or the catalog calls `name` a secret.
    pub fn knows_secret(&self, name: &str) -> bool {
        self.secret_names().any(|known| known == name) || catalog::names().any(|known| known == name)
    }
}

impl SkillEntry {
    pub fn keys(&self) -> Keys {
        let Self {
            mode,
            requires,
            egress,
            write_paths,
            engine,
            var,
            schedule,
            attest,
            mcp,
            scorable,
            allowed_tools,
            ..
        } = self.clone();
        Keys { mode, requires, egress, write_paths, engine, var, schedule, attest, mcp, scorable, allowed_tools }
    }
}
