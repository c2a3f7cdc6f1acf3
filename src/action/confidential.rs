//! A job's log, summary and annotations are as public as the repository, so a confidential run puts no text there.

use crate::config::{Chain, Config, DataClass};
use crate::env::Env;
use crate::error::Result;
use crate::finding::{Finding, Severity};
use crate::github::fork::Base;
use crate::record::{Record, Tally};
use crate::run::{ChainOutcome, Outcome, Request};
use crate::skill::find;

const WITHHELD: &str = "withheld, since the run's data is confidential";

/// Whether the skill is, or any skill of the chain. It is asked before the run, whose progress would be in the log.
pub fn applies(request: &Request, env: &Env) -> Result<bool> {
    let base = Base::of(env, &request.repository)?;
    let policy = base.as_ref().map_or(&request.repository, |base| &base.folder);
    let config = Config::load(policy)?;
    let is_confidential = |skill: &str| config.class_of(skill) == DataClass::Confidential;
    match (find::one(policy, &request.skill), config.chains.get(Chain::name_in(&request.skill))) {
        (Ok(file), _) => Ok(is_confidential(&find::folder_name(&file))),
        (Err(_), Some(chain)) => Ok(chain.steps.iter().flat_map(|step| step.skills()).any(is_confidential)),
        (Err(error), None) => Err(error),
    }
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
    let notice = notice.fix("read them in a later step, from the outputs `output-file` and `run-dir`");
    let (refusals, notices) = (rules_of(&refusals), [vec![notice], rules_of(&notices)].concat());
    record.tally = Tally { model, turns, tokens, cost_usd, refusal_count, refusals, notices, ..Tally::default() };
    record.findings = rules_of(&record.findings);
}

fn rules_of(findings: &[Finding]) -> Vec<Finding> {
    findings.iter().map(|finding| Finding::new(finding.severity, &finding.rule, WITHHELD)).collect()
}
