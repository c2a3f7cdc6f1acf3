//! What a request would do on GitHub, and which entry of `effects` allows that. Pure.

use std::fmt;

use serde_json::{Value, json};

use crate::config::{EffectRule, GitHubAction, GitHubRule, Repo};
use crate::finding::{Finding, Lack};
use crate::permit::Permit;

/// A request that has at least one named change in it.
#[derive(Debug, Default, PartialEq)]
pub struct Ask {
    pub deeds: Vec<Deed>,
    /// Something that it also does, and that no name covers.
    pub excess: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Deed {
    pub action: GitHubAction,
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Known(Target),
    /// Opaque ids, which must all belong to one target.
    Nodes(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub repo: Repo,
    /// Of an issue or a pull request.
    pub number: Option<u64>,
}

/// The fields of one kind of call, in REST's spelling or GraphQL's.
pub struct Shape {
    /// Absent where the fields alone say what it does.
    pub action: Option<GitHubAction>,
    /// Those that do nothing beyond `action`.
    pub plain: &'static [&'static str],
}

impl Ask {
    /// Adds what one call does.
    pub fn add(&mut self, shape: &Shape, subject: &Subject, fields: &serde_json::Map<String, Value>) {
        use GitHubAction::{Approve, Close, Label, OpenIssue, OpenPr, Review};
        let mut actions: Vec<_> = shape.action.into_iter().collect();
        let (opens, edits) = (matches!(shape.action, Some(OpenIssue | OpenPr)), shape.action.is_none());
        for (name, value) in fields {
            let is_blank = value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
            match (name.as_str(), value.as_str()) {
                (name, _) if shape.plain.contains(&name) => {}
                // In an edit, a blank clears what was there.
                _ if opens && is_blank => {}
                ("event", Some("APPROVE")) if shape.action == Some(Review) => actions[0] = Approve,
                ("event", Some("COMMENT" | "REQUEST_CHANGES")) if shape.action == Some(Review) => {}
                ("event", None) if shape.action == Some(Review) && is_blank => {}
                // A label can start a workflow, so one on a new issue counts too.
                ("labels" | "labelIds", _) if edits || shape.action == Some(OpenIssue) => actions.push(Label),
                ("state", Some("closed" | "CLOSED")) if edits => actions.push(Close),
                ("state_reason", Some(reason)) if edits && reason != "reopened" && fields.contains_key("state") => {}
                _ => self.exceed(format!("sets `{}`", name.chars().take(40).collect::<String>())),
            }
        }
        if actions.is_empty() {
            self.exceed("makes an edit".to_owned());
        }
        self.deeds.extend(actions.into_iter().map(|action| Deed { action, subject: subject.clone() }));
    }

    pub fn exceed(&mut self, how: String) {
        self.excess.get_or_insert(how);
    }

    pub fn merges(&self) -> bool {
        self.deeds.iter().any(|deed| deed.action == GitHubAction::Merge)
    }

    pub fn is_named_in(&self, permit: &Permit) -> bool {
        let mut rules = permit.effects.iter().filter_map(EffectRule::github);
        rules.any(|rule| self.deeds.iter().any(|deed| deed.action == rule.action))
    }
}

/// The index of the first entry that allows `action` on `target`.
pub fn rule_for(action: GitHubAction, target: &Target, permit: &Permit) -> Result<usize, Finding> {
    let site = &permit.github;
    let is_here = site.repository.as_ref() == Some(&target.repo);
    let named = (permit.effects.iter().enumerate()).filter_map(|(index, rule)| Some((index, rule.github()?)));
    let named: Vec<_> = named.filter(|(_, rule)| rule.action == action).collect();
    let reaches = |rule: &GitHubRule| match &rule.repos[..] {
        [] => is_here,
        repos => repos.iter().any(|repo| repo.covers(&target.repo)),
    };
    let is_trigger = site.trigger.is_some() && site.trigger == target.number;
    if let Some((index, _)) = named.iter().find(|(_, rule)| reaches(rule) && (is_trigger || !rule.only_trigger)) {
        return Ok(*index);
    }
    let (rule, why) = if named.is_empty() {
        ("effect.not-listed", "is not a listed effect".to_owned())
    } else if named.iter().any(|(_, rule)| reaches(rule)) {
        let trigger = site.trigger.map_or("and none did".to_owned(), |number| format!("which is #{number}"));
        ("github.not-the-trigger", format!("is held to the issue that started the run, {trigger}"))
    } else if site.repository.is_none() && named.iter().any(|(_, rule)| rule.repos.is_empty()) {
        let why = "is held to this repository, and neither GITHUB_REPOSITORY nor `origin` says which that is";
        ("github.other-repository", why.to_owned())
    } else {
        ("github.other-repository", "is not listed for that repository".to_owned())
    };
    let (mut entry, mut repos) = (json!({ "github": action }), String::new());
    if !is_here {
        (entry["repos"], repos) = (json!([target.repo]), format!(", repos: [{}]", target.repo));
    }
    let fix = format!(
        "if it is meant, the operator adds under `skills.{}` in skillgate.yml: `effects: [{{ github: {action}{repos} }}]`",
        permit.skill
    );
    Err(Finding::high(rule, format!("`github: {action}` on {target} {why}")).fix(fix).lacking(Lack::Effect { entry }))
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.repo.fmt(f)?;
        self.number.map_or(Ok(()), |number| write!(f, "#{number}"))
    }
}
