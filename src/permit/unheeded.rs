//! What a skill asks for, and this permit has no use for. Pure.

use super::{Permit, Tool};
use crate::config::Config;
use crate::finding::{Finding, Severity};
use crate::skill::{Engine, Mode, Skill};
use crate::text::{commas, near_miss};

/// The tool that an item of `allowed-tools` names: `Bash` for `Bash(git:*)`.
pub fn tool_name(item: &str) -> &str {
    item.split_once('(').map_or(item, |(name, _)| name).trim()
}

pub fn findings(skill: &Skill, config: &Config, permit: &Permit) -> Vec<Finding> {
    let keys = config.keys_for(skill);
    let at = |key| config.locate(&["skills", &skill.name, key]).filter(|_| skill.locate(key).is_none());
    let unheeded = |key, why: &str, fix: &str| {
        let finding = Finding::new(Severity::Low, "permit.unheeded-key", format!("`{key}` does nothing here: {why}"));
        finding.fix(format!("remove it, or {fix}")).at(at(key).or_else(|| skill.locate(key)))
    };
    let mut findings = Vec::new();
    if permit.mode == Mode::ReadOnly && keys.write_paths.is_some_and(|paths| !paths.0.is_empty()) {
        findings.push(unheeded("write-paths", "the run is read-only", "set `mode: write`"));
    }
    if permit.engine == Engine::Script {
        let set = [("mcp", &keys.mcp), ("allowed-tools", &keys.allowed_tools)];
        let set = set.into_iter().filter(|(_, list)| list.as_ref().is_some_and(|list| !list.0.is_empty()));
        findings.extend(set.map(|(key, _)| unheeded(key, "a script has no model", "set `engine: agent`")));
        findings.extend(skill.blocks_in(&["sh", "shell", "zsh"]).iter().map(|block| {
            let (path, line) = (&skill.source.path, block.line - 1);
            let message = format!("{path}: the block at line {line} is not marked `bash`, so it does not run");
            Finding::new(Severity::Medium, "script.skipped-block", message)
                .fix("mark it `bash`, or `text` if it is an example")
        }));
    } else if let Some(finding) = keys.allowed_tools.and_then(|allowed| lacking_tools(&allowed.0, permit)) {
        findings.push(finding.at(at("allowed-tools").or_else(|| skill.locate("allowed-tools"))));
    }
    findings
}

/// Other runtimes' tools are common in the list, so they are worth a warning only where nothing else is left.
fn lacking_tools(allowed: &[String], permit: &Permit) -> Option<Finding> {
    let is_offered = |name: &str| name.parse().is_ok_and(|tool| permit.tools.contains(&tool));
    let names = allowed.iter().map(|item| tool_name(item));
    let lacking: Vec<_> = names.filter(|name| !is_offered(name) && !name.starts_with("mcp__")).collect();
    lacking.first()?;
    let mut unknown = lacking.iter().filter(|name| name.parse::<Tool>().is_err());
    let meant = unknown.find_map(|name| near_miss(name, Tool::WORDS.iter().copied()));
    let is_left_bare = permit.tools.is_empty() && permit.mcp.is_empty();
    let severity = if meant.is_some() || is_left_bare { Severity::Medium } else { Severity::Low };
    let outcome = if is_left_bare { ", so the model has no tool at all" } else { "" };
    let message = format!("`allowed-tools` names {}, which this run does not have{outcome}", commas(&lacking));
    let fix = meant.map_or_else(
        || format!("choose from {}; Write and Edit need `mode: write`", commas(Tool::WORDS)),
        |meant| format!("write `{meant}`"),
    );
    Some(Finding::new(severity, "permit.no-such-tool", message).fix(fix))
}
