//! `chains`: skills that run in order or side by side.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Config;
use crate::finding::{Finding, MAX_ALIKE};
use crate::skill::{Flag, List, find};

/// Tells a chain from a skill of the same name.
const PREFIX: &str = "chain.";
const MAX_PARALLEL: usize = 16;
const MAX_SKILLS: usize = 64;

crate::words! {
    #[derive(Default)]
    OnError, "way to go on" { #[default] FailFast = "fail-fast", Continue = "continue" }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(transform = super::schema::with_on_error_alias, extend("required" = ["steps"]))]
pub struct Chain {
    /// When it runs, in cron's five fields, like "0 8 * * *".
    pub schedule: Option<String>,
    /// `false` keeps it off the schedule.
    pub enabled: Option<Flag>,
    /// Whether steps start after one that failed. The default is `fail-fast`.
    #[serde(alias = "on-error")]
    pub on_error: OnError,
    /// In order. Each has either `skill` or `parallel`.
    #[schemars(length(min = 1))]
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    /// The one skill that it runs.
    skill: Option<String>,
    /// The skills that it runs side by side.
    parallel: List<String>,
    /// Skills of earlier steps, whose outputs this step is handed.
    pub consume: List<String>,
    /// The input of its skills.
    #[schemars(schema_with = "super::schema::scalar")]
    pub var: Option<String>,
}

impl Step {
    pub fn skills(&self) -> impl Iterator<Item = &str> {
        self.skill.iter().chain(&self.parallel.0).map(String::as_str)
    }
}

impl Chain {
    pub fn skills(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().flat_map(Step::skills)
    }

    /// What the chain `name` is called on the command line, in a matrix and in the state store.
    pub fn label(repository: &Path, name: &str) -> String {
        if find::exists(repository, name) { format!("{PREFIX}{name}") } else { name.to_owned() }
    }

    /// The name of the chain that `label` would mean.
    pub fn name_in(label: &str) -> &str {
        label.strip_prefix(PREFIX).unwrap_or(label)
    }
}

pub(super) fn validate(config: &Config, name: &str, chain: &Chain) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut report = |rule: &str, problem: String, fix: &str| {
        if findings.len() < MAX_ALIKE {
            let finding = Finding::high(rule, format!("{}: chains.{name}: {problem}", super::FILE));
            findings.push(finding.fix(fix).at(config.locate(&["chains", name])));
        }
    };
    let mut invalid = |problem: String, fix: &str| report("chain.invalid", problem, fix);
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
        invalid("this is no name for a chain".to_owned(), "use letters, digits and hyphens");
    }
    if !(1..=MAX_SKILLS).contains(&chain.skills().count()) {
        invalid(format!("a chain has 1 to {MAX_SKILLS} skills"), "list them under `steps`, like `- skill: digest`");
        return findings;
    }
    let mut earlier = Vec::new();
    for (step, number) in chain.steps.iter().zip(1..) {
        if step.skill.is_some() != step.parallel.0.is_empty() {
            invalid(format!("step {number} needs either `skill` or `parallel`"), "write one of the two");
        }
        if step.parallel.0.len() > MAX_PARALLEL {
            invalid(format!("step {number} has over {MAX_PARALLEL} skills"), "spread them over several steps");
        }
        for source in step.consume.0.iter().filter(|source| !earlier.contains(&source.as_str())) {
            invalid(
                format!("step {number} consumes `{source}`, which no earlier step runs"),
                "run it in an earlier step",
            );
        }
        for skill in step.skills() {
            if skill.contains(['/', ',']) || skill.starts_with('.') {
                invalid(
                    format!("`{skill}` is not a skill's name"),
                    "write a step like { skill: NAME, consume: [A, B] }",
                );
            } else if earlier.contains(&skill) {
                invalid(format!("`{skill}` runs twice"), "name each skill once");
            }
            earlier.push(skill);
        }
    }
    for step in &chain.steps {
        for (skill, source) in step.skills().flat_map(|skill| step.consume.0.iter().map(move |from| (skill, from))) {
            let (low, high) = (config.class_of(skill), config.class_of(source));
            if low < high {
                let problem = format!("`{skill}` has {low} data, and would be handed the {high} output of `{source}`");
                report("chain.lower-class", problem, "raise its `data-class`, or take that out of `consume`");
            }
        }
    }
    findings
}
