//! The draft as YAML. Each thing to approve is one line, and any choice of those lines leaves a valid config. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::aeon::Aeon;
use super::draft::{Draft, Entry};
use crate::yaml::{flow, quoted};

/// Starts a line that waits for approval, after its indent.
pub const MARK: &str = "#? ";

const HEAD: &str = "\
# Drafted by `skillgate init` from aeon.yml and the text of each skill. `skillgate check` shows what each may do.
# A line that starts with a hash and a question mark allows nothing. To approve it, check its hosts, repositories,
# kind and count, and remove the two marks and the space. Then run `skillgate init` again, for the workflow.
version: 1
data-class: private
limits: { timeout: 50m }
# `skillgate init` drafts from it, so no skill may change it unseen.
paths: { protected: [aeon.yml] }
";
/// By their names alone, which is why they wait for approval.
const LIKELY_READS: [&str; 6] = ["get_*", "list_*", "search_*", "*_get", "*_search", "*_fetch"];

pub fn config(aeon: &Aeon, skills: &[Draft]) -> String {
    let secrets: BTreeMap<_, _> = skills.iter().flat_map(|skill| &skill.to_approve.secrets).collect();
    let secrets = secrets.iter().map(|(name, binding)| format!("  {MARK}{}: {}\n", flow(name), flow(binding)));
    let servers: BTreeSet<_> = skills.iter().flat_map(|skill| &skill.to_approve.mcp).collect();
    let servers =
        servers.iter().map(|name| format!("  {MARK}{}: {{ reads: {} }}\n", quoted(name), flow(&LIKELY_READS)));
    let chains = aeon.chains.iter().map(|(name, chain)| {
        let steps: String = chain.steps.iter().map(|step| format!("      - {}\n", flow(step))).collect();
        let enabled = chain.enabled.map(|flag| flag.0);
        let keys = [key("schedule", &chain.schedule), key("enabled", &enabled), key("on-error", &chain.on_error)];
        format!("  {}:\n{}    steps:\n{steps}", quoted(name), keys.concat())
    });
    let section = |name: &str, body: String| if body.is_empty() { body } else { format!("\n{name}:\n{body}") };
    [
        HEAD.to_owned(),
        aeon.model.iter().map(|model| format!("model: {}\n", flow(model))).collect(),
        section("secrets", secrets.collect()),
        section("mcp", servers.collect()),
        section("chains", chains.collect()),
        section("skills", skills.iter().map(entry).collect::<Vec<_>>().join("\n")),
    ]
    .concat()
}

/// `config` with every line approved.
pub fn approved(config: &str) -> String {
    let line = |line: &str| line.replacen(MARK, "", usize::from(line.trim_start().starts_with(MARK)));
    config.split_inclusive('\n').map(line).collect()
}

fn entry(Draft { name, entry, to_approve, gaps, .. }: &Draft) -> String {
    let Entry { enabled, schedule, var, model, attest, engine, mode, deliver, requires, env, egress } = entry;
    // Part of each is the skill's own text.
    let printable = |text: &str| text.replace(|c: char| c != '…' && !matches!(c, ' '..='~'), "?");
    let notes = gaps.iter().map(|gap| format!("    # {}: {}\n", gap.weight, printable(&gap.what)));
    let nothing: [(); 0] = [];
    [
        format!("  {}:\n", quoted(name)),
        notes.collect(),
        key("enabled", &Some(enabled)),
        key("schedule", schedule),
        key("var", var),
        key("model", model),
        key("attest", attest),
        key("engine", engine),
        key("mode", &Some(mode)),
        key("deliver", &Some(deliver)),
        match list("requires", requires, &to_approve.requires) {
            // The skill's own list would count again, with the names that have moved to `env`.
            none if none.is_empty() && !to_approve.env.is_empty() => "    requires: []\n".to_owned(),
            some => some,
        },
        list("env", env, &to_approve.env),
        list("egress", egress, &to_approve.egress),
        list("proposes", nothing, &to_approve.proposes),
        list("effects", nothing, &to_approve.effects),
    ]
    .concat()
}

fn key(name: &str, value: &Option<impl Serialize>) -> String {
    value.iter().map(|value| format!("    {name}: {}\n", flow(value))).collect()
}

fn list(name: &str, given: impl IntoIterator<Item: Serialize>, waiting: impl IntoIterator<Item: Serialize>) -> String {
    let given: Vec<_> = given.into_iter().collect();
    let waiting: String = waiting.into_iter().map(|item| format!("      {MARK}- {}\n", flow(&item))).collect();
    if waiting.is_empty() {
        return key(name, &Some(given).filter(|given| !given.is_empty()));
    }
    let given: String = given.iter().map(|item| format!("      - {}\n", flow(item))).collect();
    format!("    {name}:\n{given}{waiting}")
}
