//! What differs from the approved state, and which of it concerns one run.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::state::State;
use super::{FILE, Lock, LockedSkill, Standing, compare, key};
use crate::config::{self, Config};
use crate::env::Env;
use crate::error::Result;
use crate::finding::{Finding, Severity, Span};
use crate::init::WORKFLOW_FILE;
use crate::permit::{Choices, Permit};
use crate::skill::{Engine, Instructions, Skill};

pub const DRIFT: &str = "lock.drift";
pub const INTEGRATION: &str = "lock.unapproved-integration";

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// A skill's name, `MCP server ID`, `instructions`, `workflow` or `skillgate.yml`.
    pub subject: String,
    pub change: String,
    /// The file to look at.
    pub path: String,
    #[serde(skip)]
    rule: &'static str,
}

impl Change {
    fn new(subject: &str, path: &str, change: impl Into<String>) -> Self {
        Self { subject: subject.to_owned(), change: change.into(), path: path.to_owned(), rule: DRIFT }
    }

    pub fn in_words(&self) -> String {
        format!("{}: {}", self.subject, self.change)
    }

    pub fn finding(&self) -> Finding {
        let span = Span { path: self.path.clone(), line: 1, column: 1, length: 0, excerpt: None };
        let fix = format!("undo the change, or review it, run `skillgate lock` and commit {FILE}");
        Finding::high(self.rule, self.in_words()).at(span).fix(fix)
    }
}

impl Lock {
    /// From this to `now`.
    pub fn changes(&self, now: &Self) -> Vec<Change> {
        let mut changes = [self.shared_changes(now, |_| true), self.workflow_changes(now)].concat();
        for path in self.skills.keys().chain(now.skills.keys()).collect::<BTreeSet<_>>() {
            changes.extend(skill_changes(path, self.skills.get(path), now.skills.get(path)));
        }
        changes
    }

    /// A server that is narrower or gone counts only if it `is_used`.
    fn shared_changes(&self, now: &Self, is_used: impl Fn(&str) -> bool) -> Vec<Change> {
        let settings = compare::settings(&self.settings, &now.settings).into_iter();
        let mut changes: Vec<_> = settings.map(|words| Change::new(config::FILE, config::FILE, words)).collect();
        let instructions = compare::files(&self.instructions, &now.instructions);
        changes.extend(instructions.map(|(path, words)| Change::new("instructions", path, words)));
        let files = self.integrations.iter().chain(&now.integrations);
        let servers: BTreeSet<_> = files.flat_map(|(file, servers)| servers.keys().map(move |id| (file, id))).collect();
        for (file, id) in servers {
            let [old, new] = [self, now].map(|lock| lock.integrations.get(file).and_then(|servers| servers.get(id)));
            let (standing, words) = match (old, new) {
                (Some(old), Some(new)) => old.compare(new),
                (None, Some(new)) => (Standing::Unknown, vec![format!("is new ({})", new.in_words())]),
                _ => (Standing::Narrower, vec!["is gone".to_owned()]),
            };
            let rule = if standing >= Standing::Broader { INTEGRATION } else { DRIFT };
            let words = words.into_iter().filter(|_| rule == INTEGRATION || is_used(id));
            changes.extend(words.map(|words| Change { rule, ..Change::new(&format!("MCP server {id}"), file, words) }));
        }
        changes
    }

    fn workflow_changes(&self, now: &Self) -> Vec<Change> {
        compare::files(&self.workflow, &now.workflow)
            .map(|(path, words)| Change::new("workflow", path, words))
            .collect()
    }
}

fn skill_changes(path: &str, old: Option<&LockedSkill>, new: Option<&LockedSkill>) -> Vec<Change> {
    let name = old.or(new).and_then(|skill| skill.permit["skill"].as_str()).unwrap_or(path);
    let words = match (old, new) {
        (Some(old), Some(new)) => {
            let files = compare::files(&old.files, &new.files).map(|(_, words)| words).collect();
            [compare::permits(&old.permit, &new.permit), compare::settings(&old.settings, &new.settings), files]
                .concat()
        }
        (None, Some(new)) => {
            let permit = serde_json::from_value::<Permit>(new.permit.clone()).map(|permit| permit.in_words());
            let lines = permit.into_iter().flatten().filter(|(label, _)| !["model", "tools", "limits"].contains(label));
            let lines: Vec<_> = lines.map(|(label, text)| format!("{label} {text}")).collect();
            vec![format!("is new ({})", lines.join("; "))]
        }
        _ => vec!["is gone, or no longer loads".to_owned()],
    };
    words.into_iter().map(|words| Change::new(name, path, words)).collect()
}

/// What one run is made from.
pub struct Run<'a> {
    /// Where its policy is. Canonical.
    pub repository: &'a Path,
    pub config: &'a Config,
    pub instructions: &'a Instructions,
    pub skill: &'a Skill,
    pub choices: &'a Choices,
    pub env: &'a Env,
}

impl Run<'_> {
    /// The drift in what it uses. A high finding blocks it, and a lock that cannot be checked gives one.
    pub fn drift(&self) -> Vec<Finding> {
        let drift = Lock::load(self.repository).and_then(|lock| lock.map(|lock| self.against(&lock)).transpose());
        drift.map_or_else(|error| error.findings, Option::unwrap_or_default)
    }

    fn against(&self, approved: &Lock) -> Result<Vec<Finding>> {
        let state = State::new(self.repository, self.config, self.instructions)?;
        let (mut now, skill) = (state.shared()?, state.skill(self.skill)?);
        let servers = self.config.keys_for(self.skill).mcp.unwrap_or_default().0;
        let mut changes = approved.shared_changes(&now, |id| servers.iter().any(|item| item.contains(id)));
        let workflow = self.env.get("GITHUB_WORKFLOW_REF");
        if workflow.map_or(self.env.get("GITHUB_ACTIONS").is_some(), |name| name.contains(WORKFLOW_FILE)) {
            now.workflow = state.workflow()?;
            changes.extend(approved.workflow_changes(&now));
        }
        let path = key(self.repository, &self.skill.file);
        changes.extend(skill_changes(&path, approved.skills.get(&path), Some(&skill)));
        let mut findings: Vec<_> = changes.iter().map(Change::finding).collect();
        if !approved.skills.contains_key(&path) {
            let fix = format!("review it, run `skillgate lock {path}` and commit {FILE}");
            findings.iter_mut().for_each(|finding| finding.fix = Some(fix.clone()));
        }
        findings.extend(self.choices(&skill));
        Ok(findings)
    }

    /// A flag may not put a model in charge of a script's secrets, nor show the data to another provider.
    fn choices(&self, plain: &LockedSkill) -> Vec<Finding> {
        let (Choices { engine, model }, skill) = (self.choices, &self.skill.name);
        let finding = |flag: &str, chosen: String, widens: &dyn Fn(&str) -> bool| {
            let usual = plain.permit[flag].as_str().filter(|usual| *usual != chosen)?;
            let message = format!("{skill}: --{flag} chooses {chosen}, and {FILE} approves {usual}");
            let fix = format!("leave the flag out, or set `{flag}` in {} and run `skillgate lock`", config::FILE);
            Some(
                Finding::new(if widens(usual) { Severity::High } else { Severity::Low }, "lock.choice", message)
                    .fix(fix),
            )
        };
        let engine = engine.and_then(|engine| finding("engine", engine.to_string(), &|_| engine != Engine::Script));
        let model = model.as_ref().and_then(|model| {
            finding("model", model.to_string(), &|usual| usual.split('/').next() != Some(&model.provider))
        });
        engine.into_iter().chain(model).collect()
    }
}
