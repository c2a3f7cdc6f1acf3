//! Which variables a skill takes from its environment, and which of them are secrets. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::hosts::{first_host, is_client};
use super::text::{Command, pattern};
use crate::secret::{Binding, Place, VariableName, catalog};
use crate::skill::Requirement;
use crate::skill::usage::Usage;

#[derive(Default)]
pub struct Variables {
    pub requires: Vec<Requirement>,
    pub settings: BTreeSet<VariableName>,
    /// Read as plain values, yet they could hold a secret.
    pub doubtful: BTreeSet<VariableName>,
    /// Where the text sends each secret that the catalog lacks.
    pub bindings: BTreeMap<VariableName, Binding>,
    /// Secrets that no request of the text carries, so some program must want the value itself.
    pub raw: Vec<VariableName>,
}

impl Variables {
    pub fn of(body: &str, usage: &Usage, commands: &[Command], declared: &[Requirement]) -> Self {
        let mut all = Self::default();
        for wanted in declared {
            let name = &wanted.name;
            if catalog::binding(name).is_some() {
                all.requires.push(wanted.clone());
            } else if let Some(binding) = binding(name, commands) {
                all.bindings.insert(name.clone(), binding);
                all.requires.push(wanted.clone());
            } else if !may_be_secret(name)
                && pattern!(r"_(FROM|TO|CC|ADDRESS|RECIPIENTS|HANDLES?|REPOS?)$").is_match(name)
            {
                all.settings.insert(name.clone());
            } else if !is_credential(name) {
                // As a secret, each mention of it would be refused.
                all.doubtful.insert(name.clone());
            } else {
                all.raw.push(name.clone());
                all.requires.push(wanted.clone());
            }
        }
        let undeclared = usage.variables.keys().filter(|name| !declared.iter().any(|it| *it.name == **name));
        for name in undeclared.filter(|name| !is_credential(name) && is_from_outside(name, body)) {
            let list = if may_be_secret(name) { &mut all.doubtful } else { &mut all.settings };
            list.extend(name.parse());
        }
        all
    }
}

fn is_credential(name: &str) -> bool {
    catalog::names().any(|known| known == name)
        || pattern!(r"(^|_)(KEY|TOKEN|PAT|AUTH|OAUTH|COOKIE|SEED|MNEMONIC)$|SECRET|PASS|PRIVATE|CREDENTIAL")
            .is_match(name)
}

/// An address may have a key in it.
fn may_be_secret(name: &str) -> bool {
    is_credential(name) || pattern!(r"URL|URI|DSN|WEBHOOK|KEY|TOKEN").is_match(name)
}

/// Most names in capitals are gaps for the model to fill, or the script's own.
fn is_from_outside(name: &str, body: &str) -> bool {
    let uses = || body.match_indices(name).map(|(at, _)| (&body[..at], &body[at + name.len()..]));
    let is_assigned = uses().any(|(before, after)| {
        let keeps_its_own = after.lines().next().is_some_and(|value| value.contains(&format!("{{{name}:-")));
        after.starts_with('=') && !before.ends_with('`') && !keeps_its_own
    });
    let is_described = |line: &str| {
        line.contains(name) && pattern!(r"(?i)\benv\b|environment|repo var|unset|\bif `\$\w+` is").is_match(line)
    };
    name.contains('_')
        && !["GITHUB_", "RUNNER_", "SKILL_", "SKILLGATE_"].iter().any(|ours| name.starts_with(ours))
        && !name.ends_with("_PROXY")
        && !is_assigned
        && (uses().any(|(_, after)| after.starts_with(":-")) || body.lines().any(is_described))
}

fn binding(name: &str, commands: &[Command]) -> Option<Binding> {
    let (mark, mut hosts, mut inject) = (format!("{{{name}}}"), BTreeSet::new(), Vec::new());
    for command in commands.iter().filter(|command| is_client(command)) {
        let Some((url, host)) = command.words.iter().find_map(|word| Some((word, first_host(word)?))) else { continue };
        let headers = command.values(&["-H", "--header"]).filter(|header| header.contains(&mark));
        let mut places: Vec<_> =
            headers.filter_map(|header| Some(format!("header:{}", header.split_once(':')?.0))).collect();
        places.extend(
            command.values(&["-u", "--user"]).find(|it| it.contains(&mark)).map(|_| "header:authorization".into()),
        );
        places.extend(url.split_once(&mark).and_then(|(before, _)| match before.rsplit_once(['?', '&']) {
            Some((_, field)) => Some(format!("query:{}", field.strip_suffix('=')?)),
            None => Some(format!("path:/{}{{}}", before.splitn(4, '/').nth(3)?)),
        }));
        for place in places.iter().filter_map(|place| place.parse::<Place>().ok()) {
            hosts.insert(host.clone());
            if !inject.contains(&place) {
                inject.push(place);
            }
        }
    }
    (!inject.is_empty()).then(|| Binding { hosts: hosts.into_iter().collect(), inject })
}
