//! All that one run may do. The tools, the mounts, the broker and the change check read this and nothing else.

mod decide;
mod mcp;
mod memory;
mod narrow;
mod notify;
mod paths;
mod search;
mod secrets;
mod site;
mod unheeded;
mod words;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::{DataClass, Delivery, EffectRule, Limits, ModelName};
use crate::pattern::{HostFacts, HostPattern};
use crate::secret::{Binding, VariableName};
use crate::skill::{Engine, Mode, Skill};

pub use decide::{Choices, Decision, decide, decide_at};
pub use mcp::{McpServer, ToolRule, Way, undefined as undefined_mcp_server};
pub use memory::{Log, MemoryRules, OUTPUTS_FOLDER, STATUS_FILE};
pub use narrow::{require_shell, under_grant};
pub use notify::NotifyRules;
pub use paths::PathRules;
pub use search::Search;
pub use site::{Site, Visibility};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permit {
    pub skill: String,
    pub mode: Mode,
    pub engine: Engine,
    pub data_class: DataClass,
    /// Absent where the first provider that has a key will do.
    pub model: Option<ModelName>,
    pub tools: Vec<Tool>,
    pub secrets: BTreeMap<VariableName, PermittedSecret>,
    /// Variables that are passed in as they are.
    pub env: Vec<VariableName>,
    /// Every host that it may read: its own `egress`, and its secrets' hosts.
    pub egress: Vec<HostPattern>,
    /// The config's facts about hosts. `facts_about` adds the catalog's.
    pub hosts: BTreeMap<HostPattern, HostFacts>,
    pub effects: Vec<EffectRule>,
    #[serde(default)]
    pub mcp: BTreeMap<String, McpServer>,
    /// Present where `tools` has `WebSearch`.
    pub search: Option<Search>,
    pub notify: NotifyRules,
    pub memory: MemoryRules,
    #[serde(default)]
    pub github: Site,
    /// The hosts that a caller may have the output uploaded to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upload: Vec<HostPattern>,
    pub paths: PathRules,
    pub deliver: Delivery,
    pub attest: bool,
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PermittedSecret {
    pub optional: bool,
    /// Absent where nobody says where it may go. Then it goes nowhere.
    pub binding: Option<Binding>,
}

crate::words! {
    Tool, "tool" {
        Bash = "Bash", Read = "Read", Glob = "Glob", Grep = "Grep", WebFetch = "WebFetch", WebSearch = "WebSearch",
        Write = "Write", Edit = "Edit",
    }
}

impl Permit {
    /// That of a run which is refused before it begins. It has none of the config's text.
    pub fn nothing(skill: &Skill, data_class: DataClass) -> Self {
        Self {
            skill: skill.name.clone(),
            mode: Mode::ReadOnly,
            engine: skill.keys.engine.unwrap_or_default(),
            data_class,
            model: None,
            tools: Vec::new(),
            secrets: Default::default(),
            env: Vec::new(),
            egress: Vec::new(),
            hosts: Default::default(),
            effects: Vec::new(),
            mcp: Default::default(),
            search: None,
            notify: Default::default(),
            memory: MemoryRules::default(),
            github: Default::default(),
            upload: Vec::new(),
            paths: PathRules::default(),
            deliver: Default::default(),
            attest: false,
            limits: Default::default(),
        }
    }

    /// Those of the skill, of its remote MCP servers and of its search, each with whether the run can do without.
    pub fn all_secrets(&self) -> impl Iterator<Item = (&str, bool)> + Clone {
        let others = self.search.iter().map(|search| (&search.secrets, false));
        let others = others.chain(self.mcp.values().map(|server| (&server.secrets, server.optional)));
        [(&self.secrets, false)].into_iter().chain(others).flat_map(|(secrets, optional)| {
            secrets.iter().map(move |(name, secret)| (&**name, optional || secret.optional))
        })
    }

    pub fn may_read(&self, host: &str, port: u16) -> bool {
        self.egress.iter().any(|pattern| pattern.matches_endpoint(host, port))
    }

    /// Whether any request at all may go there: a read, or a listed effect.
    pub fn may_reach(&self, host: &str, port: u16) -> bool {
        let mut listed = self.effects.iter().filter_map(EffectRule::request);
        self.may_read(host, port) || listed.any(|request| request.host.matches_endpoint(host, port))
    }

    pub fn facts_about(&self, host: &str) -> HostFacts {
        HostFacts::about(host, self.hosts.iter().chain(crate::secret::catalog::hosts()))
    }
}
