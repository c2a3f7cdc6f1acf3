//! `skillgate.yml`: what the operator decides.

mod chain;
mod effect;
mod limits;
mod memory;
mod notify;
mod schema;
mod services;
mod trust;
mod validate;
mod values;
mod waiver;
mod workflow;

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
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
pub use schema::schema;
pub use services::{McpEntry, SearchEntry, SearchService};
pub use trust::{GrantId, SignerKey, Trust};
pub use values::{Api, DataClass, Delivery, Duration, ModelName, Price, ProviderEntry, Size};
pub use waiver::Waiver;
pub use workflow::{Access, Permission, Trigger};

pub const FILE: &str = "skillgate.yml";
pub const MCP_FILE: &str = ".mcp.json";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = FILE, description = "What the operator decides about the skills of one repository.")]
pub struct Config {
    /// The format's version: 1.
    #[schemars(extend("enum" = [VERSION, null]))]
    version: Option<u32>,
    /// Which models and hosts may see this repository's files. The default is `private`.
    pub data_class: DataClass,
    /// `provider/name`, like anthropic/claude-sonnet-5. The default is from the first provider that has a key.
    pub model: Option<ModelName>,
    /// Providers of models, by name. anthropic, openai and openrouter are built in.
    pub providers: BTreeMap<String, ProviderEntry>,
    /// What models cost, by `provider/name`.
    pub prices: BTreeMap<ModelName, Price>,
    /// What bounds each run.
    pub limits: LimitsEntry,
    /// Globs from the top of the repository. `*` stays inside a folder, and `**` crosses folders.
    pub paths: Paths,
    /// Where each secret may be sent, by its variable's name. An entry replaces the catalog's.
    pub secrets: BTreeMap<VariableName, Binding>,
    /// Facts about hosts. They admit nothing.
    pub hosts: BTreeMap<HostPattern, HostFacts>,
    /// How long after its slot a scheduled skill is still owed. The default is 6h.
    pub catch_up: Option<Duration>,
    /// Where notifications go. `false` stands for no channel, and `true` for all.
    #[serde(deserialize_with = "notify::flag_or_entry")]
    #[schemars(schema_with = "schema::flag_or_entry")]
    pub notify: NotifyEntry,
    /// What runs leave for each other.
    pub memory: MemoryEntry,
    /// Facts about the servers of `.mcp.json`, by name.
    pub mcp: BTreeMap<String, McpEntry>,
    /// Who serves web search.
    pub search: SearchEntry,
    /// Whose grants count, and which have ended. With signers, every run needs a grant.
    pub grants: Trust,
    /// Whether a model grades each output.
    pub scoring: Option<Flag>,
    /// The model that grades, as `provider/name`.
    pub scoring_model: Option<ModelName>,
    /// An entry for each skill, by its folder's name. A key that is set replaces the skill's own.
    pub skills: BTreeMap<String, SkillEntry>,
    /// Findings of the scan that you accept. They widen nothing.
    pub waivers: Vec<Waiver>,
    /// Skills that run in order or side by side, by the chain's name.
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Paths {
    /// Added to the paths that no skill may change.
    pub protected: List<PathPattern>,
    /// Absent from runs with public or private data.
    pub confidential: List<PathPattern>,
    /// Absent from runs with public data.
    pub private: List<PathPattern>,
    /// Ignored by git, yet visible to runs, read-only.
    pub share: List<PathPattern>,
}

/// What the operator says of one skill. A key that is set replaces the skill's own.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SkillEntry {
    /// Whether it may change files. The default is `read-only`.
    mode: Option<Mode>,
    /// The names of the secrets that it uses. `NAME?` is optional.
    #[serde(deserialize_with = "set_even_if_empty")]
    requires: Option<List<Requirement>>,
    /// The hosts that it may read, besides its secrets': api.example.com, *.example.com, * or a preset.
    #[serde(deserialize_with = "set_even_if_empty")]
    egress: Option<List<Egress>>,
    /// The globs that it owns. The default is all that is not protected.
    #[serde(deserialize_with = "set_even_if_empty")]
    write_paths: Option<List<PathPattern>>,
    /// What carries it out. `script` runs its `bash` blocks with no model. The default is `agent`.
    engine: Option<Engine>,
    /// Its input, where a run gives none.
    #[schemars(schema_with = "schema::scalar")]
    var: Option<String>,
    /// When it runs, in cron's five fields, like "0 8 * * *".
    schedule: Option<String>,
    /// Whether its output and record are signed.
    attest: Option<Flag>,
    /// The servers of `.mcp.json` that it uses.
    #[serde(deserialize_with = "set_even_if_empty")]
    mcp: Option<List<String>>,
    /// Whether its output is graded, where `scoring` is on.
    scorable: Option<Flag>,
    /// The tools that it has. The list never widens a mode.
    #[serde(deserialize_with = "set_even_if_empty")]
    allowed_tools: Option<List<String>>,
    /// `false` keeps it off the schedule and the triggers. It can still be run by name.
    pub enabled: Option<Flag>,
    /// Replaces the class at the top.
    pub data_class: Option<DataClass>,
    /// Replaces the model at the top.
    pub model: Option<ModelName>,
    /// Each limit that is set replaces the one at the top.
    pub limits: LimitsEntry,
    /// Variables that are settings, not secrets. They are passed in as they are.
    pub env: List<VariableName>,
    /// How its change arrives. The default is `apply`, to the working tree.
    pub deliver: Delivery,
    /// Protected paths that it may change, by pull request only.
    pub proposes: List<PathPattern>,
    /// The requests with which it may change the outside world.
    pub effects: Vec<EffectRule>,
    /// Replaces the same keys at the top. `false` stands for no channel, and `true` for all.
    #[serde(deserialize_with = "notify::flag_or_entry")]
    #[schemars(schema_with = "schema::flag_or_entry")]
    pub notify: NotifyEntry,
    /// Replaces the same keys at the top.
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
