//! Loads skills and decides their permits, as `check` shows them.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::Config;
use crate::error::{Error, Result, Status};
use crate::finding::{Finding, MAX_ALIKE, Severity};
use crate::permit::{self, Choices, Decision, Permit};
use crate::schedule::Schedule;
use crate::shell::Analyzer;
use crate::skill::{Block, Engine, Instructions, Mode, Requirement, Skill, find, spec};
use crate::text::near_miss;

#[derive(Serialize)]
pub struct Report {
    pub skills: Vec<Checked>,
    /// About the config as a whole.
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Checked {
    pub path: String,
    pub name: String,
    pub loaded: bool,
    pub mode: Option<Mode>,
    pub requires: Vec<Requirement>,
    pub findings: Vec<Finding>,
    pub permit: Option<Permit>,
}

impl Report {
    pub fn status(&self) -> Status {
        let mut findings = self.skills.iter().flat_map(|skill| &skill.findings).chain(&self.findings);
        match self.skills.iter().all(|skill| skill.loaded) {
            false => Status::Invalid,
            true if findings.any(|finding| finding.severity >= Severity::Medium) => Status::Failed,
            true => Status::Ok,
        }
    }
}

/// `paths` are skills' files, folders or names. With none, all of the repository's.
pub fn lint(repository: &Path, paths: &[String]) -> Result<Report> {
    let config = Config::load(repository)?;
    let instructions = Instructions::load(repository)?;
    let files = match paths {
        [] => find::all(repository)?,
        paths => paths.iter().map(|path| files_at(repository, path)).collect::<Result<Vec<_>>>()?.concat(),
    };
    let skills: Vec<_> = files.iter().map(|file| check(repository, file, &config, &instructions)).collect();
    let findings = if paths.is_empty() {
        [entries_without_a_skill(&config, &skills), broken_chains(repository, &config), passed_over(repository)]
            .concat()
    } else {
        Vec::new()
    };
    Ok(Report { skills, findings })
}

/// What would keep a chain from running, beyond what makes the config invalid.
fn broken_chains(repository: &Path, config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, chain) in &config.chains {
        if findings.len() >= MAX_ALIKE {
            break;
        }
        findings.extend(Schedule::of_chain(name, config).err().into_iter().flat_map(|error| error.findings));
        for stray in chain.skills().filter(|skill| !find::exists(repository, skill)) {
            let message = format!("the chain `{name}` runs `{stray}`, and there is no such skill");
            let finding = Finding::high("chain.unknown-skill", message).fix("correct the name, or add the skill");
            findings.push(finding.at(config.locate(&["chains", name])));
        }
    }
    findings
}

fn files_at(repository: &Path, wanted: &str) -> Result<Vec<PathBuf>> {
    let path: PathBuf = repository.join(wanted).components().collect();
    match if path.exists() { find::under(&path)? } else { Vec::new() } {
        files if !files.is_empty() => Ok(files),
        _ => Ok(vec![find::one(repository, wanted)?]),
    }
}

fn check(repository: &Path, file: &Path, config: &Config, instructions: &Instructions) -> Checked {
    let decided = Skill::load(repository, file).and_then(|skill| {
        let Decision { permit, findings } = permit::decide(&skill, config, instructions, &Choices::default())?;
        let schedule = Schedule::of(&skill, config).err().map_or(Vec::new(), |error| error.findings);
        let script = script_findings(&skill, config, &permit);
        let findings = [skill.findings.clone(), findings, schedule, script, spec::findings(&skill)].concat();
        Ok((Some(permit), findings))
    });
    let (permit, findings) = decided.unwrap_or_else(|error: Error| (None, error.findings));
    let secrets = permit.iter().flat_map(|permit| &permit.secrets);
    Checked {
        path: find::shown(repository, file),
        name: find::folder_name(file),
        loaded: permit.is_some(),
        mode: permit.as_ref().map(|permit| permit.mode),
        requires: secrets.map(|(name, secret)| Requirement { name: name.clone(), optional: secret.optional }).collect(),
        findings,
        permit,
    }
}

/// What would stop a script skill before it starts. An agent's blocks are only examples, so they are not judged.
fn script_findings(skill: &Skill, config: &Config, permit: &Permit) -> Vec<Finding> {
    if permit.engine != Engine::Script {
        return Vec::new();
    }
    let mut analyzer =
        Analyzer::new(permit.mode, config.secret_names().chain(permit.secrets.keys().map(|name| &**name)));
    let judge = |block: Block| analyzer.analyze(&block.code, &skill.source.path, block.line).findings;
    skill.script().map_or_else(|error| error.findings, |blocks| blocks.into_iter().flat_map(judge).collect())
}

fn passed_over(repository: &Path) -> Vec<Finding> {
    let finding = |file: PathBuf| {
        let message = format!("{} is not read as a skill", find::shown(repository, &file));
        Finding::new(Severity::Low, "skill.misspelt-file", message).fix(format!("name it {}", find::FILE))
    };
    find::misspelt(repository).into_iter().map(finding).collect()
}

fn entries_without_a_skill(config: &Config, skills: &[Checked]) -> Vec<Finding> {
    let names = || skills.iter().map(|skill| skill.name.as_str());
    let strays = config.skills.keys().filter(|entry| !names().any(|name| name == *entry));
    strays.take(MAX_ALIKE).map(|entry| stray_entry(config, entry, near_miss(entry, names()))).collect()
}

/// An entry that looks meant for `skill`, which is left with none of the operator's limits.
pub fn misspelt_entry(repository: &Path, config: &Config, skill: &str) -> Option<Finding> {
    let mut entries = config.skills.keys().filter(|_| !config.skills.contains_key(skill));
    let entry = entries.find(|entry| near_miss(entry, [skill]).is_some() && !find::exists(repository, entry))?;
    Some(stray_entry(config, entry, Some(skill)))
}

fn stray_entry(config: &Config, entry: &str, meant: Option<&str>) -> Finding {
    let message = format!("skillgate.yml has an entry for `{entry}`, and there is no such skill");
    Finding::new(Severity::Medium, "config.unknown-skill", message)
        .fix(meant.map_or("remove the entry, or add the skill".to_owned(), |name| format!("write `{name}`")))
        .at(config.locate(&["skills", entry]))
}
