//! A job's log, summary and annotations are as public as the repository, so a run whose data is not
//! fit for those readers puts no text there.

use std::path::PathBuf;

use crate::config::{Chain, Config, DataClass};
use crate::env::Env;
use crate::error::Result;
use crate::finding::{Finding, Severity};
use crate::github::fork::{self, Base};
use crate::record::{Record, Tally};
use crate::run::{ChainOutcome, Outcome, Request};
use crate::skill::{Keys, Skill, find};

const WITHHELD: &str = "withheld, since the run's data is not for all who can read this";

/// Whether the skill is, or any skill of the chain. It is asked before the run, whose progress would be in the log.
pub fn applies(request: &Request, env: &Env) -> Result<bool> {
    let base = Base::of(env, &request.repository)?;
    let policy = base.as_ref().map_or(&request.repository, |base| &base.folder);
    let config = Config::load(policy)?;
    let is_public = fork::event(env).is_ok_and(|event| event["repository"]["private"] == false);
    let is_withheld = |file: PathBuf| match config.class_of(&find::folder_name(&file)) {
        DataClass::Confidential => true,
        DataClass::Private if is_public => {
            Skill::load(policy, &file).ok().is_none_or(|skill| has_access(config.keys_for(&skill), &config, env))
        }
        _ => false,
    };
    let step_is_withheld = |skill: &str| find::one(policy, skill).ok().is_none_or(is_withheld);
    match (find::one(policy, &request.skill), config.chains.get(Chain::name_in(&request.skill))) {
        (Ok(file), _) => Ok(is_withheld(file)),
        (Err(_), Some(chain)) => Ok(chain.steps.iter().flat_map(|step| step.skills()).any(step_is_withheld)),
        (Err(error), None) => Err(error),
    }
}

/// Without a secret, a server or a way into a private network, a run can fetch only what anyone can.
fn has_access(keys: Keys, config: &Config, env: &Env) -> bool {
    keys.requires.unwrap_or_default().0.iter().any(|secret| env.get(&secret.name).is_some())
        || !keys.mcp.unwrap_or_default().0.is_empty()
        || !keys.egress.unwrap_or_default().0.is_empty()
            && config.hosts.values().any(|facts| facts.allow_private_address)
}

/// Adds `shown-dir`, which a workflow may upload for all who can read the log.
pub fn with_shown_dir(mut outputs: Vec<(&'static str, String)>, is_withheld: bool) -> Vec<(&'static str, String)> {
    let folder = outputs.iter().find(|(name, _)| *name == "run-dir" && !is_withheld);
    outputs.extend(folder.map(|(_, folder)| ("shown-dir", folder.clone())));
    outputs
}

/// Leaves the status, the cost and the rules' ids. The files in the run's folder stay whole.
pub fn withhold(outcome: &mut Outcome) {
    outcome.output.clear();
    of_record(&mut outcome.record);
}

pub fn withhold_chain(ChainOutcome { record, output }: &mut ChainOutcome) {
    output.clear();
    if record.records().any(has_begun) {
        record.findings = rules_of(&record.findings);
    }
    record.steps.iter_mut().flat_map(|step| &mut step.record).for_each(of_record);
}

/// Until then no message can quote the data, and the operator needs to know what stopped the run.
fn has_begun(Record { commit, tally, .. }: &Record) -> bool {
    commit.is_some() || tally.model.is_some() || tally.tool_calls + tally.requests > 0 || !tally.processes.is_empty()
}

fn of_record(record: &mut Record) {
    if !has_begun(record) {
        return;
    }
    let Tally { model, turns, tokens, cost_usd, refusal_count, refusals, notices, .. } = record.tally.clone();
    let notice = Finding::new(Severity::Info, "action.withheld", format!("the output and the details are {WITHHELD}"));
    let notice = notice.fix(
        "read them in a later step, from the outputs `output-file` and `run-dir`; \
         or, if anyone may see them, set `data-class: public` in skillgate.yml",
    );
    let (refusals, notices) = (rules_of(&refusals), [vec![notice], rules_of(&notices)].concat());
    record.tally = Tally { model, turns, tokens, cost_usd, refusal_count, refusals, notices, ..Tally::default() };
    record.findings = rules_of(&record.findings);
}

fn rules_of(findings: &[Finding]) -> Vec<Finding> {
    findings.iter().map(|finding| Finding::new(finding.severity, &finding.rule, WITHHELD)).collect()
}
