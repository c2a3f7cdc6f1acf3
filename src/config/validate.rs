//! What a config must satisfy beyond its shape.

use super::{Config, Delivery};
use crate::error::{Error, Result, Status};
use crate::finding::{Finding, MAX_ALIKE};
use crate::pattern::HostPattern;
use crate::skill::Keys;

pub fn validate(config: &Config) -> Result<()> {
    let mut findings = Vec::new();
    let mut require = |holds: bool, path: &[&str], problem: &str, fix: &str| {
        if !holds && findings.len() < MAX_ALIKE {
            let finding = Finding::high("config.invalid", format!("{}: {}: {problem}", super::FILE, path.join(".")));
            findings.push(finding.fix(fix).at(config.locate(path)));
        }
    };
    for (name, binding) in &config.secrets {
        let names_hosts = !binding.hosts.is_empty() && !binding.hosts.iter().any(HostPattern::is_any);
        require(
            names_hosts,
            &["secrets", name, "hosts"],
            "a secret needs hosts of its own",
            "name the hosts that it is for",
        );
        let fix = "say where it goes, like inject: [\"header:authorization\"]";
        require(!binding.inject.is_empty(), &["secrets", name, "inject"], "a secret needs a place", fix);
    }
    for host in config.hosts.keys() {
        require(!host.is_any(), &["hosts", "*"], "facts cannot be about every host", "name the host");
    }
    for (model, price) in &config.prices {
        let mut rates = [price.input, price.output].into_iter().chain(price.cache_read).chain(price.cache_write);
        let fix = "write US dollars for a million tokens";
        require(
            rates.all(|rate| rate.is_finite() && rate >= 0.0),
            &["prices", &model.to_string()],
            "a price is below zero",
            fix,
        );
    }
    for (name, entry) in &config.skills {
        let names_hosts = !entry.upload.0.iter().any(HostPattern::is_any);
        require(names_hosts, &["skills", name, "upload"], "an output cannot go to every host", "name the hosts");
        let reviewed = entry.proposes.0.is_empty() || entry.deliver == Delivery::PullRequest;
        let problem = "a protected path changes by pull request only";
        require(reviewed, &["skills", name, "proposes"], problem, "add `deliver: pull-request`");
    }
    let of_chains = config.chains.iter().flat_map(|(name, chain)| super::chain::validate(config, name, chain));
    findings.extend(of_chains.take(MAX_ALIKE));
    if findings.is_empty() { Ok(()) } else { Err(Error { status: Status::Invalid, findings }) }
}

/// A skill's key at the top level is in the wrong place, however much `mode` looks like a slip for `model`.
pub fn explain_a_skills_key(error: Error) -> Error {
    let is_at_the_top = |key: &&str| {
        let start = format!("{}: unknown key `{key}`", super::FILE);
        error.findings.iter().any(|finding| finding.message.starts_with(&start))
    };
    match Keys::NAMES.into_iter().chain(["effects", "deliver", "env"]).find(is_at_the_top) {
        Some(key) => error.fix(format!("set it for one skill, like `skills: {{ NAME: {{ {key}: … }} }}`")),
        None => error,
    }
}
