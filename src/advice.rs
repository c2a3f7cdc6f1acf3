//! The smallest change to `skillgate.yml` that would allow what a run was refused. Pure.
//!
//! A misled model chooses the hosts and paths here. Each must read back as itself alone, and is written as quoted text.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::config::{self, Delivery, EffectRule};
use crate::finding::{Finding, Lack};
use crate::pattern::{HostPattern, PathPattern};
use crate::permit::{Permit, Tool};
use crate::secret::{VariableName, catalog};
use crate::skill::{Mode, Requirement};
use crate::yaml::{flow, quoted};

/// More than an operator would read.
const MAX_LACKS: usize = 200;

/// Absent where no config would allow any of them.
pub fn of<'a>(permit: &Permit, refusals: impl IntoIterator<Item = &'a Finding>) -> Option<String> {
    let mut wider = Wider { permit: permit.clone(), secrets: BTreeMap::new(), private: Vec::new() };
    refusals.into_iter().flat_map(|finding| &finding.lacks).take(MAX_LACKS).for_each(|lack| {
        wider.allow(permit, lack);
    });
    let section = |name: &str, body: String| if body.is_empty() { body } else { format!("{name}:\n{body}") };
    let secrets = wider.secrets.iter().map(|(name, binding)| format!("  {name}: {}\n", flow(binding)));
    let hosts = wider.private.iter().map(|host| format!("  {}: {{ allow-private-address: true }}\n", flow(host)));
    let entry = section(&format!("  {}", quoted(&permit.skill)), changed_keys(permit, &wider.permit));
    let fragment =
        section("secrets", secrets.collect()) + &section("hosts", hosts.collect()) + &section("skills", entry);
    let kinds = match wider.permit.effects.len() > permit.effects.len() {
        true => "# Give each new effect its true kind: update, send, publish, delete, pay or deploy.\n",
        false => "",
    };
    (!fragment.is_empty()).then(|| {
        format!(
            "# To allow what was refused, set these keys in {}. Each list includes what the skill has now.\n\
             # A misled model may have chosen these hosts and paths: approve only what you expect.\n{kinds}{fragment}",
            config::FILE
        )
    })
}

struct Wider {
    permit: Permit,
    secrets: BTreeMap<VariableName, crate::secret::Binding>,
    private: Vec<HostPattern>,
}

impl Wider {
    /// `None` where the lack cannot be written down.
    fn allow(&mut self, was: &Permit, lack: &Lack) -> Option<()> {
        let permit = &mut self.permit;
        match lack {
            Lack::Egress { host } => add(&mut permit.egress, one_host(host)?),
            Lack::PrivateAddress { host } => {
                // Only where the operator, not a wildcard, has named it.
                let requests = was.effects.iter().filter_map(|effect| Some(&effect.request()?.host));
                let mut named = was.egress.iter().chain(requests).filter(|known| !known.to_string().contains('*'));
                named.find(|known| known.matches_name(host))?;
                add(&mut self.private, one_host(host)?);
            }
            Lack::Effect { entry } => {
                let rule: EffectRule = serde_json::from_value(entry.clone()).ok()?;
                if rule.request().is_some_and(|request| request.to_string().contains('*')) && !is_whole_host(&rule) {
                    return None;
                }
                let mut new = permit.effects.iter_mut().skip(was.effects.len());
                match new.find(|known| known.target == rule.target) {
                    Some(known) => known.max_per_run = known.max_per_run.saturating_add(rule.max_per_run),
                    None => permit.effects.push(rule),
                }
            }
            Lack::OneMore { effect } => {
                let rule = permit.effects.get_mut(*effect)?;
                rule.max_per_run = rule.max_per_run.saturating_add(1);
            }
            Lack::Secret { name } => {
                let wanted =
                    crate::permit::PermittedSecret { optional: false, binding: catalog::binding(name).cloned() };
                permit.secrets.entry(name.parse().ok()?).or_insert(wanted);
            }
            Lack::Binding { name, host, place } => {
                let (host, place) = (one_host(host)?, place.parse().ok()?);
                let empty = crate::secret::Binding { hosts: Vec::new(), inject: Vec::new() };
                let binding = self.secrets.entry(name.parse().ok()?).or_insert(empty);
                add(&mut binding.hosts, host);
                add(&mut binding.inject, place);
            }
            Lack::WriteMode => permit.mode = Mode::Write,
            Lack::Tool { name } => match name.parse().ok()? {
                Tool::Write | Tool::Edit if was.mode == Mode::ReadOnly => permit.mode = Mode::Write,
                tool => add(&mut permit.tools, tool),
            },
            Lack::WritePath { path } => permit.paths.write = with(permit.paths.write.patterns(), path)?,
            Lack::Proposal { path } => {
                permit.paths.proposes = with(permit.paths.proposes.patterns(), path)?;
                permit.deliver = Delivery::PullRequest;
            }
        }
        Some(())
    }
}

fn add<T: PartialEq>(items: &mut Vec<T>, item: T) {
    if !items.contains(&item) {
        items.push(item);
    }
}

/// Not where a config would take the name for a wildcard or a preset.
fn one_host(host: &str) -> Option<HostPattern> {
    host.parse().ok().filter(|_| !host.contains('*') && catalog::preset(host).is_none())
}

/// How a secret URL is listed. A path's own stars arrive escaped.
fn is_whole_host(rule: &EffectRule) -> bool {
    rule.request().is_some_and(|request| request.route.path == "/**" && !request.host.to_string().contains('*'))
}

fn with(patterns: &[PathPattern], path: &str) -> Option<crate::pattern::PathSet> {
    let mut patterns = patterns.to_vec();
    add(&mut patterns, PathPattern::literal(path).as_str().parse().ok()?);
    Some(patterns.into_iter().collect())
}

/// The lines of the skill's entry that differ. The operator's list replaces the skill's, so each is given whole.
fn changed_keys(was: &Permit, now: &Permit) -> String {
    fn key<T: Serialize + PartialEq>(name: &str, [was, now]: [T; 2]) -> String {
        if was == now { String::new() } else { format!("    {name}: {}\n", flow(&now)) }
    }
    let both = [was, now];
    let requires = |permit: &Permit| -> Vec<_> {
        permit
            .secrets
            .iter()
            .map(|(name, secret)| Requirement { name: name.clone(), optional: secret.optional })
            .collect()
    };
    // A secret's hosts come with it.
    let bound: Vec<_> = now.secrets.values().flat_map(|secret| &secret.binding).flat_map(|to| &to.hosts).collect();
    let egress =
        |permit: &Permit| -> Vec<_> { permit.egress.iter().filter(|host| !bound.contains(host)).cloned().collect() };
    let effects: String = now.effects.iter().map(|effect| format!("      - {}\n", flow(effect))).collect();
    [
        key("mode", both.map(|permit| permit.mode)),
        key("allowed-tools", both.map(|permit| &permit.tools)),
        key("requires", both.map(requires)),
        key("egress", both.map(egress)),
        key("write-paths", both.map(|permit| permit.paths.write.patterns())),
        key("proposes", both.map(|permit| permit.paths.proposes.patterns())),
        key("deliver", both.map(|permit| permit.deliver)),
        if was.effects == now.effects { String::new() } else { format!("    effects:\n{effects}") },
    ]
    .concat()
}
