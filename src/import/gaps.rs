//! What a skill's text asks for that no config provides. Pure.

use serde::Serialize;

use super::text::{Command, pattern};
use crate::guest::notify::IGNORED_FLAGS;
use crate::shell::Analyzer;
use crate::skill::Skill;

/// Files that Aeon's workflow writes for its skills to read.
const KEPT_BY_AEON: [&str; 2] = ["memory/token-usage.csv", "memory/skill-health/"];

crate::words! {
    Weight, "weight" {
        /// A step of the skill cannot be done.
        Lacks = "lacks",
        /// The operator must provide it, and no draft can.
        SetUp = "set-up",
        /// The step is done, with less or in another way.
        Differs = "differs",
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Gap {
    pub weight: Weight,
    pub rule: String,
    pub what: String,
}

impl Gap {
    pub fn new(weight: Weight, rule: &str, what: impl Into<String>) -> Self {
        Self { weight, rule: rule.to_owned(), what: what.into() }
    }
}

pub fn of(skill: &Skill, commands: &[Command], analyzer: &mut Analyzer) -> Vec<Gap> {
    let (body, mut gaps) = (skill.body(), Vec::new());
    let mut add = |weight, rule: &str, what: String| gaps.push(Gap::new(weight, rule, what));
    for command in commands {
        if command.program() == "notify" {
            for flag in IGNORED_FLAGS.iter().filter(|flag| command.has(&[flag])).take(1) {
                add(Weight::Differs, "notify.ignored", format!("`notify {flag}` sends its text alone"));
            }
        } else if command.program() == "git" && command.operands(&[]) == ["add", super::FILE] {
            add(
                Weight::Lacks,
                "import.edits-aeon",
                format!("its work is an edit of {}, which no run reads", super::FILE),
            );
        }
    }
    // A block with gaps in it does not parse, and the model will have filled them.
    for block in skill.bash_blocks() {
        let findings = analyzer.analyze(&block.code, &skill.source.path, block.line).findings;
        for denial in findings.iter().filter(|finding| finding.rule.contains("secret") || !finding.lacks.is_empty()) {
            add(Weight::Differs, &denial.rule, format!("{}; the model is told what to write instead", denial.message));
        }
    }
    for file in KEPT_BY_AEON.iter().filter(|file| body.contains(*file)) {
        add(Weight::Differs, "import.stale-file", format!("it reads {file}, which no run adds to"));
    }
    // Aeon's workflow runs these before the skill, outside any sandbox.
    for script in pattern!(r"scripts/(mcp-oauth-refresh|stage-[\w-]+)\.sh").find_iter(body).map(|found| found.as_str())
    {
        if !script.contains("stage-") {
            let what =
                format!("skillgate refreshes no OAuth token: give it a lasting one, or add a step with {script}");
            add(Weight::SetUp, "import.oauth-refresh", what);
        } else if script.contains(&skill.name) {
            add(Weight::SetUp, "import.workflow-step", format!("run {script} as a step before skillgate's"));
        }
    }
    gaps
}
