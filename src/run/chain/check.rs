//! What would keep a chain from running, beyond what makes the config invalid.

use std::path::Path;

use crate::config::Config;
use crate::finding::Finding;
use crate::schedule::Schedule;
use crate::skill::find;

pub fn check_chains(repository: &Path, config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, chain) in &config.chains {
        findings.extend(Schedule::of_chain(name, config).err().into_iter().flat_map(|error| error.findings));
        for stray in chain.skills().filter(|skill| !find::exists(repository, skill)) {
            let message = format!("the chain `{name}` runs `{stray}`, and there is no such skill");
            let finding = Finding::high("chain.unknown-skill", message).fix("correct the name, or add the skill");
            findings.push(finding.at(config.locate(&["chains", name])));
        }
    }
    findings
}
