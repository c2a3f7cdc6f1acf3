//! Which of the runner's variables a run may use, and how.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::{PermittedSecret, Site};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::finding::{Finding, Severity};
use crate::secret::{VariableName, catalog};
use crate::skill::{Requirement, Skill};

/// Variables that the sandbox and the broker set themselves, or that steer a shell.
const RESERVED: &[&str] = &[
    "PATH",
    "HOME",
    "TMPDIR",
    "PWD",
    "SHELL",
    "USER",
    "IFS",
    "ENV",
    "BASH_ENV",
    "VAR",
    "TODAY",
    "SKILL_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
];

/// The secrets and the settings. A name in the operator's `env` is a setting, even where the skill `requires` it.
pub fn sort(
    skill: &Skill,
    config: &Config,
    github: &Site,
    requires: Vec<Requirement>,
    settings: &[VariableName],
    findings: &mut Vec<Finding>,
) -> Result<BTreeMap<VariableName, PermittedSecret>> {
    let in_config = |key| config.locate(&["skills", &skill.name, key]);
    if let Some(name) = settings.iter().find(|name| config.knows_secret(name)) {
        return Err(Error::invalid(
            "permit.secret-as-setting",
            format!("{name} is a secret, so `env` cannot pass it in"),
        )
        .at(in_config("env"))
        .fix(format!("list it under `requires`, and write {{{name}}} in a secretcurl call")));
    }
    let mut names = settings.iter().chain(requires.iter().map(|requirement| &requirement.name));
    if let Some(name) = names.find(|name| RESERVED.contains(&name.to_uppercase().as_str())) {
        return Err(Error::invalid("permit.reserved-variable", format!("{name} is set by the sandbox itself"))
            .at(if settings.contains(name) { in_config("env") } else { skill.locate("requires") })
            .fix("use another name"));
    }
    if let Some(Requirement { name, .. }) = requires.iter().find(|wanted| catalog::is_runners_own(&wanted.name)) {
        return Err(Error::invalid(
            "permit.runner-secret",
            format!("{name} is the runner's own, and no skill may use it"),
        )
        .at(skill.locate("requires").or_else(|| in_config("requires")))
        .fix("remove it from `requires`; give the skill a credential of its own, under another name"));
    }
    let (mut secrets, place) = (BTreeMap::new(), LazyCell::new(|| skill.locate("requires")));
    for Requirement { name, optional } in requires.into_iter().filter(|wanted| !settings.contains(&wanted.name)) {
        let binding =
            config.secrets.get(&name).cloned().or_else(|| Some(github.rebind(&name, catalog::binding(&name)?)));
        if binding.is_none() && !secrets.contains_key(&name) {
            let message = format!("nothing says where {name} may be sent, so it cannot be used");
            let fix = "give it `hosts` and `inject` under `secrets` in skillgate.yml, or list a setting under the skill's `env`";
            findings.push(Finding::new(Severity::Low, "permit.unbound-secret", message).fix(fix).at(place.clone()));
        }
        secrets.entry(name).or_insert(PermittedSecret { optional, binding }).optional &= optional;
    }
    Ok(secrets)
}
