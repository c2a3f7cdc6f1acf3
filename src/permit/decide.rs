//! The skill proposes and the config decides. Pure.

use std::path::Path;

use super::{MemoryRules, NotifyRules, PathRules, Permit, Site, Tool, mcp, search, secrets, unheeded};
use crate::config::{Config, DataClass, Limits, ModelName, SkillEntry};
use crate::error::{Error, Result};
use crate::finding::{Finding, Severity};
use crate::pattern::{HostPattern, PathPattern, PathSet};
use crate::skill::{Egress, Engine, Instructions, List, Mode, Skill};

const PROTECTED: &[&str] = &[
    ".github",
    ".skillgate",
    "skills",
    "action.yml",
    "action.yaml",
    ".mcp.json",
    "skillgate.*",
    "**/.git",
    "**/.claude",
    "**/.agents",
    "**/CLAUDE.md",
    "**/CLAUDE.local.md",
    "**/AGENTS.md",
];

/// What the command line may choose. Neither widens what a run can do.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub engine: Option<Engine>,
    pub model: Option<ModelName>,
}

#[derive(Debug)]
pub struct Decision {
    pub permit: Permit,
    /// What the skill asked for and will not get.
    pub findings: Vec<Finding>,
}

/// For a reader, where no run is at hand: on github.com, and in no repository.
pub fn decide(skill: &Skill, config: &Config, instructions: &Instructions, choices: &Choices) -> Result<Decision> {
    decide_at(Site::default(), skill, config, instructions, choices)
}

pub fn decide_at(
    github: Site,
    skill: &Skill,
    config: &Config,
    instructions: &Instructions,
    choices: &Choices,
) -> Result<Decision> {
    let entry = config.entry(&skill.name);
    let keys = config.keys_for(skill);
    let mode = keys.mode.unwrap_or_default();
    let data_class = config.class_of(&skill.name);
    let mut findings = Vec::new();

    let engine = choices.engine.or(keys.engine).unwrap_or_default();
    let has_model = engine != Engine::Script;
    let mut requires = keys.requires.unwrap_or_default().0;
    let servers = keys.mcp.filter(|_| has_model).unwrap_or_default().0;
    let mcp = mcp::decide(&servers, config, &entry.env.0, &mut requires, &mut findings)?;
    let wants_search = has_model && (keys.allowed_tools.is_some() || search::is_wanted(skill));
    let secrets = secrets::sort(skill, config, &github, requires, &entry.env.0, &mut findings)?;
    let mut egress = own_egress(skill, config, keys.egress.unwrap_or_default(), data_class, &mut findings)?;
    egress.extend(secrets.values().flat_map(|secret| &secret.binding).flat_map(|binding| binding.hosts.clone()));
    egress.sort();
    egress.dedup();

    let mut paths = path_rules(skill, config, &entry, instructions, mode, keys.write_paths, data_class);
    let mut sources = instructions.files.iter().chain([&skill.source]);
    if let Some(file) = sources.find(|file| paths.hides(Path::new(&file.path))) {
        let message = format!("{} would instruct the model, but it is hidden from a {data_class} run", file.path);
        return Err(Error::blocked("permit.hidden-instructions", message)
            .fix("stop importing it, or raise the skill's `data-class`"));
    }

    let mut permit = Permit {
        skill: skill.name.clone(),
        mode,
        engine,
        data_class,
        model: choices.model.clone().or(entry.model).or_else(|| config.model.clone()),
        tools: tools(mode, keys.allowed_tools),
        secrets,
        env: entry.env.0,
        egress,
        hosts: config.hosts.clone(),
        effects: entry.effects,
        mcp,
        search: None,
        notify: NotifyRules::decide(config, &skill.name),
        memory: MemoryRules::decide(config, skill, mode, &mut paths),
        github,
        upload: entry.upload.0,
        paths,
        deliver: entry.deliver,
        attest: keys.attest.is_some_and(|flag| flag.0),
        limits: entry.limits.over(config.limits.over(Limits::default())),
    };
    if permit.effects.iter().any(|effect| effect.github().is_some()) && permit.github_tokens().is_empty() {
        let finding = Finding::new(Severity::Medium, "github.no-token", "`github` effects need a GitHub token");
        let at = config.locate(&["skills", &skill.name, "effects"]);
        findings.push(finding.fix("add GITHUB_TOKEN to the skill's `requires`").at(at));
    }
    findings.extend(permit.memory.keep_off_the_branch(config, data_class, &permit.github));
    if wants_search && permit.tools.contains(&Tool::WebSearch) {
        permit.search = search::decide(&permit, config, &mut findings)?;
    }
    permit.tools.retain(|tool| *tool != Tool::WebSearch || permit.search.is_some());
    findings.extend(unheeded::findings(skill, config, &permit));
    Ok(Decision { permit, findings })
}

/// A host that a run may read can be told things in a URL, so the data class decides who may open every host.
fn own_egress(
    skill: &Skill,
    config: &Config,
    asked: List<Egress>,
    class: DataClass,
    findings: &mut Vec<Finding>,
) -> Result<Vec<HostPattern>> {
    let mut hosts: Vec<_> = asked.0.into_iter().flat_map(|egress| egress.0).collect();
    if class == DataClass::Public || !hosts.iter().any(HostPattern::is_any) {
        return Ok(hosts);
    }
    let by_operator = config.entry(&skill.name).keys().egress.is_some();
    if by_operator && class == DataClass::Confidential {
        return Err(Error::invalid("permit.open-egress", "`egress: \"*\"` is never allowed with confidential data")
            .at(config.locate(&["skills", &skill.name, "egress"]))
            .fix("name the hosts that the skill needs"));
    }
    if !by_operator {
        hosts.retain(|host| !host.is_any());
        let message = format!("a skill's own `egress: \"*\"` counts for public data only, and this run's is {class}");
        let fix = "name the hosts; or, in skillgate.yml, set the skill's `data-class: public`, or its `egress` for private data";
        findings
            .push(Finding::new(Severity::Medium, "permit.open-egress", message).fix(fix).at(skill.locate("egress")));
    }
    Ok(hosts)
}

/// `allowed-tools` only narrows. `Bash(git:*)` counts as `Bash`: the sandbox, not a prefix, bounds a command.
fn tools(mode: Mode, allowed: Option<List<String>>) -> Vec<Tool> {
    let mut tools = vec![Tool::Bash, Tool::Read, Tool::Glob, Tool::Grep, Tool::WebFetch, Tool::WebSearch];
    if mode == Mode::Write {
        tools.extend([Tool::Write, Tool::Edit]);
    }
    if let Some(List(allowed)) = allowed {
        let named: Vec<Tool> = allowed.iter().filter_map(|item| unheeded::tool_name(item).parse().ok()).collect();
        tools.retain(|tool| named.contains(tool));
    }
    tools
}

fn path_rules(
    skill: &Skill,
    config: &Config,
    entry: &SkillEntry,
    instructions: &Instructions,
    mode: Mode,
    write_paths: Option<List<PathPattern>>,
    class: DataClass,
) -> PathRules {
    let built_in = |pattern: &str| pattern.parse::<PathPattern>().expect("a valid pattern");
    let classed = [(DataClass::Private, &config.paths.private), (DataClass::Confidential, &config.paths.confidential)];
    let hidden = classed.into_iter().filter(|(of, _)| *of > class).flat_map(|(_, paths)| paths.0.clone());
    let mut protected: Vec<_> =
        PROTECTED.iter().copied().map(built_in).chain(config.paths.protected.0.clone()).collect();
    protected
        .extend(instructions.imports.iter().filter(|path| *path != "CLAUDE.md").map(|path| PathPattern::literal(path)));
    // A skill that is given by path must not rewrite itself either.
    let own_file = Path::new(&skill.source.path);
    if !["skills", ".claude", ".agents"].iter().any(|folder| own_file.starts_with(folder)) {
        protected.extend(skill.own_files());
    }
    let (write, proposes) = match mode {
        Mode::ReadOnly => (PathSet::default(), PathSet::default()),
        Mode::Write => (
            write_paths.map_or_else(|| vec![built_in("**")], |paths| paths.0).into_iter().collect(),
            entry.proposes.0.iter().cloned().collect(),
        ),
    };
    let share = config.paths.share.0.iter().cloned().collect();
    PathRules {
        hidden: hidden.collect(),
        share,
        protected: protected.into_iter().collect(),
        write,
        proposes,
        range: None,
    }
}
