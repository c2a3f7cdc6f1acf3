//! One skill's entry: what it is given at once, and what waits for the operator. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::acts::Acts;
use super::aeon::Carried;
use super::gaps::{self, Gap, Weight};
use super::hosts::Hosts;
use super::text::{self, Command, pattern};
use super::variables::Variables;
use crate::config::{Config, Delivery, EffectKind, EffectRule, EffectTarget, GitHubRule, McpTool, ModelName, Repo};
use crate::error::Result;
use crate::pattern::HostPattern;
use crate::permit::{self, Choices};
use crate::secret::{Binding, VariableName, catalog};
use crate::shell::Analyzer;
use crate::skill::usage::Usage;
use crate::skill::{Engine, Instructions, Mode, Requirement, Skill};

const JOB_TOKEN: &str = "GITHUB_TOKEN";
/// Aeon's `gh` signs in with this, where it is set. It reaches other repositories.
const WIDE_TOKEN: &str = "GH_GLOBAL";

pub struct Surroundings {
    pub instructions: Instructions,
    pub watched: Vec<Repo>,
    /// The MCP servers that the repository defines.
    pub servers: Vec<String>,
    pub engine: Option<Engine>,
}

#[derive(Serialize)]
pub struct Draft {
    pub name: String,
    pub entry: Entry,
    pub to_approve: Approvals,
    /// Hosts that the text only gives as examples or links.
    pub cited_hosts: BTreeSet<HostPattern>,
    /// Its own scripts, which run in the sandbox as they are.
    pub helpers: BTreeSet<String>,
    pub gaps: BTreeSet<Gap>,
}

#[derive(Serialize)]
pub struct Entry {
    pub enabled: bool,
    pub schedule: Option<String>,
    pub var: Option<String>,
    pub model: Option<ModelName>,
    pub attest: Option<bool>,
    pub engine: Option<Engine>,
    pub mode: Mode,
    pub deliver: Delivery,
    pub requires: Vec<Requirement>,
    pub env: BTreeSet<VariableName>,
    pub egress: BTreeSet<HostPattern>,
}

#[derive(Default, Serialize)]
pub struct Approvals {
    pub requires: Vec<String>,
    pub env: BTreeSet<VariableName>,
    pub egress: Vec<String>,
    pub proposes: Vec<String>,
    pub effects: Vec<EffectRule>,
    pub secrets: BTreeMap<VariableName, Binding>,
    /// Servers whose tools must be named as reads or as effects.
    pub mcp: Vec<String>,
}

impl Draft {
    pub fn of(skill: &Skill, carried: Carried, around: &Surroundings) -> Result<Self> {
        let (body, keys) = (skill.body(), skill.keys.clone());
        let (mode, declared) = (keys.mode.unwrap_or(Mode::Write), keys.requires.unwrap_or_default().0);
        let usage = Usage::of(body);
        let mut analyzer = Analyzer::new(mode, []);
        let commands = text::commands(body, &mut analyzer);
        let variables = Variables::of(body, &usage, &commands, &declared);
        let hosts = Hosts::of(body, &commands);
        let permit = permit::decide(skill, &Config::default(), &around.instructions, &Choices::default())?.permit;
        let Acts { mut effects, gaps: refused, .. } = Acts::of(body, &commands, &permit);

        let mut gaps = BTreeSet::from_iter(gaps::of(skill, &commands, &mut analyzer));
        gaps.extend(refused);
        gaps.extend(variables.raw.iter().map(|name| {
            Gap::new(
                Weight::Lacks,
                "import.raw-secret",
                format!("no request carries {name}, and no secret enters the sandbox"),
            )
        }));
        let mut to_approve = Approvals { env: variables.doubtful, secrets: variables.bindings, ..Approvals::default() };
        to_approve.mcp = keys.mcp.unwrap_or_default().0.iter().map(|name| name.trim_end_matches('?').into()).collect();
        gaps.extend(to_approve.mcp.iter().filter(|server| !around.servers.contains(server)).map(|server| {
            Gap::new(Weight::SetUp, "mcp.undefined", format!("define the server `{server}` in .mcp.json"))
        }));

        let mut requires = variables.requires;
        let has = |name: &str| declared.iter().any(|wanted| *wanted.name == *name);
        let uses_github =
            effects.iter().any(|it| it.github().is_some()) || commands.iter().any(|it| it.program() == "gh");
        if mode == Mode::Write && uses_github {
            requires.extend(format!("{JOB_TOKEN}?").parse().ok().filter(|_| !has(JOB_TOKEN)));
            to_approve.requires.extend((!has(WIDE_TOKEN)).then(|| format!("{WIDE_TOKEN}?")));
        }

        let mut egress = BTreeSet::from_iter(keys.egress.unwrap_or_default().0.into_iter().flat_map(|item| item.0));
        // A skill's own `*` does not count for private data, and would as the operator's.
        let open = egress.iter().any(HostPattern::is_any) || hosts.open;
        egress.retain(|host| !host.is_any());
        let bound: Vec<_> =
            requires.iter().filter_map(|it| catalog::binding(&it.name)).flat_map(|to| &to.hosts).collect();
        egress.extend(hosts.fetched.into_iter().filter(|host| !bound.contains(&host)));
        to_approve.egress = registries(&commands).into_iter().chain(open.then_some("*")).map(str::to_owned).collect();

        effects.extend(mcp_calls(body));
        let var = carried.var.as_ref().or(keys.var.as_ref());
        let watched = around.watched.iter().filter(|_| body.contains("watched-repos")).cloned();
        let others = BTreeSet::from_iter(watched.chain(var.and_then(|var| var.rsplit(':').next()?.parse().ok())));
        to_approve.effects = effects.into_iter().flat_map(|effect| here_and_in(effect, &others)).collect();
        if mode == Mode::Write {
            to_approve.proposes = proposals(body, &commands, &to_approve.effects);
        }

        let is_own = |name: &String| !crate::guest::layout::HELPERS.contains(&&**name);
        Ok(Self {
            name: skill.name.clone(),
            entry: Entry {
                enabled: carried.enabled && carried.schedule.is_some(),
                schedule: carried.schedule,
                var: carried.var,
                model: carried.model,
                attest: carried.attest,
                engine: around.engine.filter(|_| keys.engine.is_none()),
                mode,
                // Aeon commits what a run leaves. A protected path changes by pull request only.
                deliver: if to_approve.proposes.is_empty() { Delivery::Commit } else { Delivery::PullRequest },
                requires,
                env: variables.settings,
                egress,
            },
            to_approve,
            cited_hosts: hosts.cited,
            helpers: usage.helpers.into_keys().filter(is_own).chain(scripts(&commands)).collect(),
            gaps,
        })
    }

    pub fn lacks_nothing(&self) -> bool {
        self.gaps.iter().all(|gap| gap.weight != Weight::Lacks)
    }
}

/// The presets for the package managers that it runs.
fn registries(commands: &[Command]) -> BTreeSet<&'static str> {
    let preset = |command: &Command| match command.program() {
        "npm" | "npx" | "pnpm" | "yarn" => Some("npm"),
        "pip" | "pip3" | "pipx" | "uv" | "uvx" => Some("pypi"),
        "cargo" => Some("crates"),
        _ => None,
    };
    commands.iter().filter_map(preset).collect()
}

fn scripts(commands: &[Command]) -> impl Iterator<Item = String> {
    let words = commands.iter().flat_map(|command| {
        let is_interpreter = matches!(command.program(), "bash" | "sh" | "node" | "python" | "python3");
        command.words.get(usize::from(is_interpreter))
    });
    let paths = words.map(|word| word.trim_start_matches("./"));
    paths.filter(|path| pattern!(r"^(scripts|bin|skills)/[\w./-]+$").is_match(path)).map(str::to_owned)
}

fn mcp_calls(body: &str) -> Vec<EffectRule> {
    let named = pattern!(r"mcp__([\w-]+?)__([a-zA-Z][\w-]*)").captures_iter(body);
    let named = BTreeSet::from_iter(named.map(|found| (found[1].to_owned(), found[2].to_owned())));
    let targets = named.into_iter().map(|(server, tool)| EffectTarget::Mcp(McpTool { server, tool }));
    targets.map(|target| EffectRule { target, kind: EffectKind::Send, max_per_run: 1 }).collect()
}

/// Two entries, so that the operator can approve either.
fn here_and_in(effect: EffectRule, others: &BTreeSet<Repo>) -> Vec<EffectRule> {
    let elsewhere = effect.github().filter(|_| !others.is_empty()).map(|rule| {
        let rule = GitHubRule { repos: others.iter().cloned().collect(), ..rule.clone() };
        EffectRule { target: EffectTarget::GitHub(rule), ..effect }
    });
    [effect].into_iter().chain(elsewhere).collect()
}

/// The protected paths that it sets out to change.
fn proposals(body: &str, commands: &[Command], effects: &[EffectRule]) -> Vec<String> {
    let adds = commands.iter().filter(|it| it.program() == "git").map(|it| it.operands(&[]));
    let staged: Vec<_> = adds.filter(|operands| operands.first() == Some(&"add")).flatten().collect();
    let edits = pattern!(r"(?i)\b(write|edit|create|install|appl(y|ies)|fix)\w*\b[^.\n]{0,60}`skills/");
    let opens = effects.iter().any(|it| it.github().is_some_and(|it| it.action == crate::config::GitHubAction::OpenPr));
    let skills = staged.iter().any(|path| path.starts_with("skills/"))
        || opens && edits.find_iter(body).any(|found| !text::is_denied(text::lead(body, found.start())))
        || scripts(commands).any(|script| pattern!(r"^bin/(add|install)-skill").is_match(&script));
    let paths =
        [("skills", skills), (super::FILE, staged.contains(&super::FILE) || skills && body.contains(super::FILE))];
    paths.into_iter().filter(|(_, changes)| *changes).map(|(path, _)| path.to_owned()).collect()
}
