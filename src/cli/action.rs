//! `skillgate action`, which `action.yml` calls.

use super::Invocation;
use super::annotation::annotate;
use super::progress::Progress;
use crate::action::{self, Command, Matrix, confidential};
use crate::error::{Error, Result};
use crate::event::Sink;
use crate::run::Chain;
use crate::schedule::lost_slot;
use crate::text::commas;

pub fn main(invocation: &Invocation) -> Result<u8> {
    let ended = action::input(&invocation.env, "command").and_then(|command| match command.unwrap_or_default() {
        Command::Run => run(invocation),
        Command::Due => due(invocation),
    });
    ended.or_else(|error| report(&error, invocation))
}

fn run(invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, env, console, .. } = invocation;
    let request = action::request(env, repository)?;
    let is_confidential = confidential::applies(&request, env)?;
    if let Some(chain) = Chain::find(&request, env)? {
        return run_chain(&chain, is_confidential, invocation);
    }
    let mut outcome = super::block_on(crate::run::run(request, env, watcher(is_confidential, invocation)))?;
    if is_confidential {
        confidential::withhold(&mut outcome);
    }
    let record = &outcome.record;
    console.output(&outcome.output);
    Progress::new(console).summary(record);
    // Overlapping ticks are by design, so the one that loses the slot has not failed.
    let skipped = lost_slot(&record.findings);
    if !skipped {
        let others: Vec<_> = record.tally.refusals.iter().chain(&record.tally.notices).collect();
        annotate(&record.findings, &others, invocation);
    }
    action::set_outputs(env, &confidential::with_shown_dir(action::outputs(&outcome, repository), is_confidential))?;
    action::add_summary(env, &action::of_run(&outcome))?;
    Ok(if skipped { 0 } else { record.status.exit_code() })
}

fn watcher(is_confidential: bool, Invocation { console, .. }: &Invocation) -> Sink {
    if is_confidential { Box::new(|_| {}) } else { Progress::new(console).into_sink() }
}

fn run_chain(chain: &Chain<'_>, is_confidential: bool, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, env, console, .. } = invocation;
    let mut outcome = super::block_on(chain.run(|| watcher(is_confidential, invocation)))?;
    if is_confidential {
        confidential::withhold_chain(&mut outcome);
    }
    let record = &outcome.record;
    console.output(&outcome.output);
    super::run::chain_summary(record, console);
    let skipped = lost_slot(&record.findings);
    if !skipped {
        let others = record.records().flat_map(|step| step.tally.refusals.iter().chain(&step.tally.notices));
        annotate(&record.findings, &others.chain(&record.notices).collect::<Vec<_>>(), invocation);
    }
    record.gather(repository)?;
    action::set_outputs(
        env,
        &confidential::with_shown_dir(action::chain::outputs(&outcome, repository), is_confidential),
    )?;
    action::add_summary(env, &action::chain::summary(&outcome))?;
    Ok(if skipped { 0 } else { record.status.exit_code() })
}

fn due(invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, env, console, .. } = invocation;
    let matrix = Matrix::find(env, repository)?;
    let skills = commas(matrix.skills());
    console.say(&format!("Due: {}", if skills.is_empty() { "nothing" } else { &skills }));
    annotate(&[], &matrix.findings.iter().collect::<Vec<_>>(), invocation);
    action::set_outputs(env, &matrix.outputs())?;
    Ok(0)
}

/// Where no run began, later steps still get a status.
fn report(error: &Error, invocation: &Invocation) -> Result<u8> {
    let Invocation { env, console, .. } = invocation;
    annotate(&error.findings, &[], invocation);
    action::set_outputs(env, &[("status", error.status.to_string())])?;
    action::add_summary(env, &action::of_error(error.status, &console.redactor().text(&error.to_string())))?;
    Ok(error.status.exit_code())
}
