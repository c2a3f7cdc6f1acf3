//! What the Agent Skills specification asks of a skill. skillgate runs one that falls short; other runtimes may not.

use super::Skill;
use crate::finding::{Finding, Severity};

const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;

pub fn is_name(name: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    name.len() <= MAX_NAME && name.split('-').all(is_word)
}

pub fn findings(skill: &Skill) -> Vec<Finding> {
    let wants = |what: String, key: &str| {
        let message = format!("{}: the Agent Skills specification wants {what}", skill.source.path);
        Finding::new(Severity::Low, "skill.off-spec", message).at(skill.locate(key))
    };
    let mut findings = Vec::new();
    if !is_name(&skill.name) {
        let what = format!("a name of up to {MAX_NAME} lower-case letters, digits and single hyphens");
        findings.push(wants(what, "name").fix("rename the folder, and `name` with it"));
    } else if skill.locate("name").is_none() {
        findings.push(wants("a `name`".to_owned(), "name").fix(format!("add `name: {}`", skill.name)));
    }
    if !(1..=MAX_DESCRIPTION).contains(&skill.description.chars().count()) {
        let what = format!("a `description` of 1 to {MAX_DESCRIPTION} characters");
        findings.push(wants(what, "description").fix("say what the skill does, and when to use it"));
    }
    findings
}
