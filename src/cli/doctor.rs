//! `skillgate doctor`.

use serde::Serialize;

use super::Invocation;
use crate::config::Config;
use crate::engine::claude_code;
use crate::error::{Result, Status};
use crate::finding::{Finding, Severity};
use crate::model::{SUBSCRIPTION, key_names};
use crate::sandbox::{Sandbox, find_program};
use crate::skill::{Engine, Skill, find};
use crate::text::commas;

/// The programs that skills count on in the sandbox, each with how much its absence matters, and to what.
const INSIDE: &[(&str, Severity, &str)] = &[
    ("bash", Severity::High, "every command needs it"),
    ("curl", Severity::High, "secretcurl needs it"),
    ("jq", Severity::Low, "many skills use it"),
    ("gh", Severity::Low, "skills that work on GitHub use it"),
];

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    /// What was found, or what is wrong.
    detail: String,
    findings: Vec<Finding>,
}

impl Check {
    fn new(name: &'static str, result: Result<String, Vec<Finding>>) -> Self {
        match result {
            Ok(detail) => Self { name, ok: true, detail, findings: Vec::new() },
            Err(findings) => {
                Self { name, ok: false, detail: commas(findings.iter().map(|finding| &finding.message)), findings }
            }
        }
    }

    fn stops_runs(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::High)
    }
}

pub fn main(invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, env, json, console, .. } = invocation;
    let mut checks = sandbox_checks(invocation);
    let git = find_program(env, repository, "git").map(|path| path.display().to_string());
    checks.push(Check::new("git", git.ok_or_else(|| missing("git", Severity::High, "staging needs it"))));

    let config = Config::load(repository);
    let loaded = config.as_ref().map(|_| "valid, or absent".to_owned());
    checks.push(Check::new("config", loaded.map_err(|error| error.findings.clone())));
    let config = config.unwrap_or_default();
    let mut names = key_names(&config, None);
    names.extend(config.providers.values().filter_map(|provider| provider.key.as_deref().map(str::to_owned)));
    names.push(SUBSCRIPTION.to_owned());
    names.sort();
    names.dedup();
    let keys: Vec<_> = names.iter().filter(|name| env.get(name).is_some()).collect();
    let no_key = Finding::new(Severity::Low, "doctor.no-key", "no provider's key is set; script skills need none")
        .fix(format!("set one of {}, or name a local provider in skillgate.yml", commas(&names)));
    checks.push(Check::new("keys", if keys.is_empty() { Err(vec![no_key]) } else { Ok(commas(&keys)) }));

    // Nobody needs to hear of an engine that they show no sign of using.
    let claude = claude_code::find(env, repository).map(|path| path.display().to_string());
    if claude.is_ok() || env.get(SUBSCRIPTION).is_some() || uses_claude_code(repository, &config) {
        let as_note = |finding| Finding { severity: Severity::Medium, ..finding };
        checks.push(Check::new("claude", claude.map_err(|error| error.findings.into_iter().map(as_note).collect())));
    }

    let status = if checks.iter().any(Check::stops_runs) { Status::Failed } else { Status::Ok };
    if *json {
        console.json(&serde_json::json!({ "status": status, "checks": checks, "keys": keys }));
        return Ok(status.exit_code());
    }
    for check in &checks {
        let lack = if check.stops_runs() { "problem" } else { "note" };
        console.say(&format!("{:<8}{:<9}{}", if check.ok { "ok" } else { lack }, check.name, check.detail));
        for fix in check.findings.iter().filter_map(|finding| finding.fix.as_ref()) {
            console.say(&format!("{:17}Fix: {fix}", ""));
        }
    }
    Ok(status.exit_code())
}

fn uses_claude_code(repository: &std::path::Path, config: &Config) -> bool {
    let files = find::all(repository).unwrap_or_default();
    let mut skills = files.iter().filter_map(|file| Skill::load(repository, file).ok());
    skills.any(|skill| config.keys_for(&skill).engine == Some(Engine::ClaudeCode))
}

/// Starts a real sandbox, and looks for the programs from inside it.
fn sandbox_checks(Invocation { repository, env, .. }: &Invocation) -> Vec<Check> {
    let script: String = INSIDE.iter().map(|(name, ..)| format!("command -v {name}; ")).collect();
    let found = match super::block_on(Sandbox::probe(env, repository, &script)) {
        Ok(found) => found,
        Err(error) => return vec![Check::new("sandbox", Err(error.findings))],
    };
    let program = |&(name, severity, why): &(&'static str, Severity, &str)| {
        let path = found.lines().find(|line| line.starts_with('/') && line.rsplit('/').next() == Some(name));
        Check::new(name, path.map(str::to_owned).ok_or_else(|| missing(name, severity, why)))
    };
    let sandbox = Check::new("sandbox", Ok("it starts, with all of its isolation".to_owned()));
    [sandbox].into_iter().chain(INSIDE.iter().map(program)).collect()
}

fn missing(name: &str, severity: Severity, why: &str) -> Vec<Finding> {
    let fix = match name {
        "gh" => "install it from https://cli.github.com".to_owned(),
        _ => format!("install it: `sudo apt-get install {name}`"),
    };
    vec![Finding::new(severity, "doctor.missing-program", format!("{name} is missing, and {why}")).fix(fix)]
}
