//! What both the config and a grant allow. Pure.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;

use super::memory::any_days_log;
use super::paths::Range;
use super::{Decision, Log, MemoryRules, OUTPUTS_FOLDER, PathRules, Permit, STATUS_FILE, Tool};
use crate::config::{Config, EffectKind, EffectRule, GrantId};
use crate::error::{Error, Result};
use crate::finding::{Finding, Severity};
use crate::grant::{self, Files, Grant, Holder, Reach, Signed};
use crate::pattern::{HostPattern, PathPattern, PathSet};
use crate::skill::{Engine, Mode, Skill};

/// The permit of `holder`'s run at `now`, with a finding for each thing that the grant takes away.
pub fn under_grant(
    permit: &Permit,
    skill: &Skill,
    config: &Config,
    Signed { grant, stated }: &Signed,
    holder: &Holder,
    now: Timestamp,
) -> Result<Decision> {
    stated.require_current(config, now)?;
    grant.require_for(holder, &permit.skill)?;
    if permit.engine == Engine::Script {
        require_shell(grant)?;
    }
    // A server is granted whole or the run is refused: only while it is in the permit does the broker guard its address.
    let servers = || permit.mcp.iter().filter(|(_, server)| server.way.is_some());
    if let Some((name, _)) = servers().find(|(name, _)| !grant.scope.mcp.contains(name)) {
        return Err(exceeded(&format!("the MCP server {name}")));
    }
    let required = permit.secrets.iter().filter(|(_, secret)| !secret.optional).map(|(name, _)| name);
    let mut needed = required.chain(servers().flat_map(|(_, server)| server.secrets.keys()));
    if let Some(name) = needed.find(|name| !grant.scope.secrets.contains(name)) {
        return Err(exceeded(&format!("the secret {name}")));
    }
    // A grant that names a skill lets it be read. The stage knows one from outside by its name.
    let own_files = skill.own_files().unwrap_or_else(|| PathPattern::literal(&format!("skills/{}", skill.name)));
    let narrowed = narrow(permit.clone(), grant, own_files);
    let kept = narrowed.in_words();
    let changed = permit.in_words().into_iter().filter(|line| !kept.contains(line));
    let notice = |(label, text)| {
        Finding::new(Severity::Info, "grant.narrows", format!("the grant does not allow all of this ({label}): {text}"))
    };
    Ok(Decision { findings: changed.map(notice).collect(), permit: narrowed })
}

/// A script, or a program under `exec`, can do all that the `Bash` tool can.
pub fn require_shell(grant: &Grant) -> Result<()> {
    if has_tool(grant, Tool::Bash) { Ok(()) } else { Err(exceeded("the tool Bash")) }
}

fn has_tool(grant: &Grant, tool: Tool) -> bool {
    grant.tools.iter().any(|name| name.parse() == Ok(tool))
}

fn exceeded(what: &str) -> Error {
    Error::blocked("grant.exceeded", format!("this run needs {what}, which the grant does not allow"))
        .fix("ask for a grant that names it")
}

/// It names every field, so that whoever adds one must decide what a grant does to it.
fn narrow(permit: Permit, grant: &Grant, own_files: PathPattern) -> Permit {
    let Permit {
        skill,
        mode,
        engine,
        data_class,
        model,
        mut tools,
        mut secrets,
        env,
        egress,
        hosts,
        effects,
        mcp,
        search,
        mut notify,
        memory,
        github,
        upload,
        paths,
        deliver,
        attest,
        limits,
    } = permit;
    let scope = &grant.scope;
    let paths = narrow_paths(paths, mode > scope.mode, &grant.files, own_files);
    let mode = mode.min(scope.mode);
    tools.retain(|tool| has_tool(grant, *tool) && (mode == Mode::Write || !matches!(tool, Tool::Write | Tool::Edit)));
    let search = search.filter(|search| {
        tools.contains(&Tool::WebSearch) && search.secrets.keys().all(|name| scope.secrets.contains(name))
    });
    tools.retain(|tool| *tool != Tool::WebSearch || search.is_some());
    secrets.retain(|name, _| scope.secrets.contains(name));
    notify.channels.retain(|channel| scope.notify.contains(channel));
    Permit {
        skill,
        mode,
        engine,
        data_class,
        model,
        tools,
        secrets,
        env,
        egress: common_hosts(&egress, &scope.hosts),
        hosts,
        effects: effects.into_iter().map(|rule| narrow_effect(rule, scope)).collect(),
        mcp,
        search,
        notify,
        memory: narrow_memory(memory, &paths),
        github,
        upload: common_hosts(&upload, &scope.upload),
        paths,
        deliver,
        attest,
        limits,
    }
}

fn common_hosts(permitted: &[HostPattern], granted: &[HostPattern]) -> Vec<HostPattern> {
    if granted == permitted {
        return permitted.to_vec();
    }
    let mut both: Vec<_> = permitted.iter().flat_map(|one| granted.iter().filter_map(|other| one.and(other))).collect();
    both.sort();
    both.dedup();
    both
}

/// An entry that is not granted stays, with a count of zero. Without it, its requests could pass for reads, or
/// under a wider entry of a milder kind.
fn narrow_effect(rule: EffectRule, scope: &Reach) -> EffectRule {
    let EffectRule { target, kind, max_per_run } = rule;
    let is_named = !kind.is_irreversible() || scope.irreversible.contains(&kind);
    let same = scope.effects.iter().filter(|granted| is_named && granted.target == target && granted.kind == kind);
    let granted = same.map(|granted| granted.max_per_run).max().unwrap_or(0);
    EffectRule { target, kind, max_per_run: max_per_run.min(granted) }
}

fn narrow_paths(paths: PathRules, loses_writes: bool, files: &Files, own_files: PathPattern) -> PathRules {
    let PathRules { hidden, share, protected, write, proposes, range: _ } = paths;
    let read: PathSet = files.read.iter().cloned().chain([own_files]).collect();
    // A shared folder is mounted whole, so it must lie wholly inside the range.
    let is_inside = |shared: &&PathPattern| {
        let is_plain = !shared.as_str().contains(['*', '?', '[', '{']);
        files.read.iter().any(|pattern| pattern == *shared || pattern.as_str() == "**")
            || is_plain && read.covers(Path::new(shared.as_str()))
    };
    let share = share.patterns().iter().filter(is_inside).cloned().collect();
    let (write, proposes) = if loses_writes { Default::default() } else { (write, proposes) };
    let range = Some(Range { read, write: files.write.iter().cloned().collect() });
    PathRules { hidden, share, protected, write, proposes, range }
}

/// What the runner puts in the stage, or writes for the run, is bound by the file range too.
fn narrow_memory(MemoryRules { log, fellows, share_output }: MemoryRules, paths: &PathRules) -> MemoryRules {
    let may_log = || paths.check_write(&any_days_log()).is_ok();
    let shown = [STATUS_FILE.to_owned(), format!("{OUTPUTS_FOLDER}/fellow.md")];
    MemoryRules {
        log: if log != Log::None && may_log() { log } else { Log::None },
        fellows: fellows && paths.range.iter().all(|range| shown.iter().all(|file| range.read.covers(file.as_ref()))),
        share_output,
    }
}

impl Permit {
    /// The grant for all of this permit, but for the irreversible kinds that `irreversible` leaves out.
    pub fn as_grant(&self, holder: Holder, expires: Timestamp, irreversible: Vec<EffectKind>) -> Grant {
        let Holder { actor, project, machine } = holder;
        let mut tools = self.tools.clone();
        if self.engine == Engine::Script && !tools.contains(&Tool::Bash) {
            tools.push(Tool::Bash);
        }
        let of_tools = self.mcp.values().map(|it| &it.secrets).chain(self.search.iter().map(|it| &it.secrets));
        let secrets: BTreeSet<_> = of_tools.chain([&self.secrets]).flat_map(|it| it.keys().cloned()).collect();
        let mut effects = self.effects.clone();
        effects.retain(|rule| !rule.kind.is_irreversible() || irreversible.contains(&rule.kind));
        Grant {
            version: grant::VERSION,
            id: GrantId::fresh(),
            expires,
            actor,
            project,
            machine,
            skill: self.skill.clone(),
            tools: tools.iter().map(Tool::to_string).collect(),
            scope: Reach {
                mode: self.mode,
                secrets: secrets.into_iter().collect(),
                hosts: self.egress.clone(),
                effects,
                irreversible,
                mcp: self.mcp.keys().cloned().collect(),
                notify: self.notify.channels.clone(),
                upload: self.upload.clone(),
            },
            files: Files {
                read: vec!["**".parse().expect("a valid pattern")],
                write: [self.paths.write.patterns(), self.paths.proposes.patterns()].concat(),
            },
        }
    }
}
