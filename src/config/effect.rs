//! The entries of a skill's `effects`.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::pattern::HostRoute;
use crate::skill::List;

crate::words! {
    EffectKind, "kind of effect" {
        Update = "update", Send = "send", Publish = "publish", Delete = "delete", Pay = "pay", Deploy = "deploy",
    }
}

impl EffectKind {
    pub fn is_irreversible(self) -> bool {
        self != Self::Update
    }
}

crate::words! {
    GitHubAction, "GitHub effect" {
        Comment = "comment", Label = "label", OpenIssue = "open-issue", Close = "close", Review = "review",
        Approve = "approve", OpenPr = "open-pr", Push = "push", Merge = "merge", Dispatch = "dispatch",
    }
}

impl GitHubAction {
    pub fn kind(self) -> EffectKind {
        if self == Self::Merge { EffectKind::Publish } else { EffectKind::Update }
    }

    /// Whether it is done to an issue or a pull request that exists.
    pub fn has_subject(self) -> bool {
        !matches!(self, Self::OpenIssue | Self::OpenPr | Self::Push | Self::Dispatch)
    }
}

/// Something that the operator lets a skill change the outside world with.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(into = "Written")]
#[schemars(with = "Written")]
pub struct EffectRule {
    pub target: EffectTarget,
    pub kind: EffectKind,
    pub max_per_run: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EffectTarget {
    Request(HostRoute),
    GitHub(GitHubRule),
    Mcp(McpTool),
}

#[derive(Clone, Debug, PartialEq)]
pub struct GitHubRule {
    pub action: GitHubAction,
    /// Empty for this repository alone.
    pub repos: Vec<Repo>,
    /// Only on the issue or pull request that started the run.
    pub only_trigger: bool,
}

/// `server/tool`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct McpTool {
    pub server: String,
    pub tool: String,
}

/// `OWNER/NAME` in lower case, as GitHub ignores case. In `repos`, the name may be `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Repo {
    pub owner: String,
    pub name: String,
}

impl EffectRule {
    pub fn request(&self) -> Option<&HostRoute> {
        if let EffectTarget::Request(request) = &self.target { Some(request) } else { None }
    }

    pub fn github(&self) -> Option<&GitHubRule> {
        if let EffectTarget::GitHub(rule) = &self.target { Some(rule) } else { None }
    }

    /// The entry as it is typed, with another `max-per-run`.
    pub fn with_count(&self, count: usize) -> String {
        let keys = match &self.target {
            EffectTarget::Request(request) => format!("request: \"{request}\", kind: {}", self.kind),
            EffectTarget::Mcp(tool) => format!("mcp: {tool}, kind: {}", self.kind),
            EffectTarget::GitHub(GitHubRule { action, repos, only_trigger }) => match &repos[..] {
                [] if *only_trigger => format!("github: {action}, only-trigger: true"),
                [] => format!("github: {action}"),
                repos => format!("github: {action}, repos: [{}]", crate::text::commas(repos)),
            },
        };
        format!("{{ {keys}, max-per-run: {count} }}")
    }

    pub fn mcp(&self) -> Option<&McpTool> {
        if let EffectTarget::Mcp(tool) = &self.target { Some(tool) } else { None }
    }
}

impl Repo {
    pub fn covers(&self, other: &Self) -> bool {
        self.owner == other.owner && (self.name == "*" || self.name == other.name)
    }
}

/// An entry as it is typed, and as records show it.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(transform = super::schema::with_one_target)]
struct Written {
    /// A method, a host and a path, like "POST api.example.com/v1/items".
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<HostRoute>,
    /// Something that is done on GitHub.
    #[serde(skip_serializing_if = "Option::is_none")]
    github: Option<GitHubAction>,
    /// A tool of an MCP server, as `server/tool`.
    #[serde(skip_serializing_if = "Option::is_none")]
    mcp: Option<McpTool>,
    /// What it does. All but `update` are irreversible. It is needed with `request` and `mcp`.
    kind: Option<EffectKind>,
    /// How many may go in one run. The default is 1.
    max_per_run: Option<u32>,
    /// With `github`: OWNER/NAME or OWNER/*, in place of this repository.
    #[serde(default, deserialize_with = "crate::skill::set_even_if_empty", serialize_with = "plain_list")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "List<Repo>", extend("type" = ["array", "string"], "minItems" = 1))]
    repos: Option<List<Repo>>,
    /// With `github`: only on the issue or pull request that started the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    only_trigger: Option<bool>,
}

fn plain_list<S: serde::Serializer>(repos: &Option<List<Repo>>, to: S) -> Result<S::Ok, S::Error> {
    repos.as_ref().map(|repos| &repos.0).serialize(to)
}

impl Written {
    fn into_rule(self) -> Result<EffectRule, String> {
        let Self { request, github, mcp, kind, max_per_run, repos, only_trigger } = self;
        if github.is_none() && (repos.is_some() || only_trigger.is_some()) {
            return Err("`repos` and `only-trigger` go with `github` alone".to_owned());
        }
        let stated = || kind.ok_or("it needs a `kind`: update, send, publish, delete, pay or deploy");
        let (target, kind) = match (request, github, mcp) {
            (Some(request), None, None) => (EffectTarget::Request(request), stated()?),
            (None, None, Some(tool)) => (EffectTarget::Mcp(tool), stated()?),
            (None, Some(action), None) => {
                let only_trigger = only_trigger == Some(true);
                if kind.is_some_and(|kind| kind != action.kind()) {
                    return Err(format!(
                        "`github: {action}` is always of the kind {}: leave out `kind`",
                        action.kind()
                    ));
                } else if only_trigger && !action.has_subject() {
                    return Err(format!("`github: {action}` is not done to an issue: leave out `only-trigger`"));
                } else if only_trigger && repos.is_some() {
                    return Err("the trigger is in this repository: leave out `repos` or `only-trigger`".to_owned());
                } else if repos.as_ref().is_some_and(|repos| repos.0.is_empty()) {
                    return Err("`repos` is empty: name some, or leave it out for this repository".to_owned());
                }
                let repos = repos.unwrap_or_default().0;
                (EffectTarget::GitHub(GitHubRule { action, repos, only_trigger }), action.kind())
            }
            _ => return Err("an effect has exactly one of `request`, `github` and `mcp`".to_owned()),
        };
        Ok(EffectRule { target, kind, max_per_run: max_per_run.unwrap_or(1) })
    }
}

impl From<EffectRule> for Written {
    fn from(EffectRule { target, kind, max_per_run }: EffectRule) -> Self {
        let common = Self { kind: Some(kind), max_per_run: Some(max_per_run), ..Self::default() };
        match target {
            EffectTarget::Request(request) => Self { request: Some(request), ..common },
            EffectTarget::Mcp(tool) => Self { mcp: Some(tool), ..common },
            EffectTarget::GitHub(GitHubRule { action, repos, only_trigger }) => Self {
                github: Some(action),
                repos: (!repos.is_empty()).then_some(List(repos)),
                only_trigger: only_trigger.then_some(true),
                ..common
            },
        }
    }
}

/// By hand, since only an error from inside the visitor points at the entry's own line.
impl<'de> Deserialize<'de> for EffectRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entry;
        impl<'de> Visitor<'de> for Entry {
            type Value = EffectRule;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an effect such as { github: comment }")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<EffectRule, A::Error> {
                Written::deserialize(MapAccessDeserializer::new(map))?.into_rule().map_err(A::Error::custom)
            }
        }
        deserializer.deserialize_map(Entry)
    }
}

impl fmt::Display for EffectTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(request) => request.fmt(f),
            Self::Mcp(tool) => write!(f, "mcp: {tool}"),
            Self::GitHub(GitHubRule { action, only_trigger: true, .. }) => write!(f, "github: {action} on the trigger"),
            Self::GitHub(GitHubRule { action, repos, .. }) if repos.is_empty() => write!(f, "github: {action}"),
            Self::GitHub(GitHubRule { action, repos, .. }) => {
                write!(f, "github: {action} in {}", crate::text::commas(repos))
            }
        }
    }
}

impl FromStr for McpTool {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c == '*');
        let parts = text.split_once('/').filter(|(server, tool)| is_name(server) && is_name(tool));
        let (server, tool) = parts.ok_or_else(|| format!("`{text}` is not a tool: write it like server/tool"))?;
        Ok(Self { server: server.to_owned(), tool: tool.to_owned() })
    }
}

impl fmt::Display for McpTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.server, self.tool)
    }
}

crate::serde_as_text!(McpTool, "server/tool");

impl FromStr for Repo {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            !matches!(name, "" | "." | "..") && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c))
        };
        let lower = text.to_ascii_lowercase();
        let parts = lower.strip_suffix(".git").unwrap_or(&lower).split_once('/');
        let (owner, name) = (parts.filter(|(owner, name)| is_name(owner) && (*name == "*" || is_name(name))))
            .ok_or_else(|| format!("`{text}` is not a repository: write OWNER/NAME or OWNER/*"))?;
        Ok(Self { owner: owner.to_owned(), name: name.to_owned() })
    }
}

impl fmt::Display for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

crate::serde_as_text!(Repo, "OWNER/NAME");
