//! A chain's outputs and job summary. Pure.

use std::path::Path;

use super::summary::{list, of_record};
use crate::run::ChainOutcome;
use crate::schedule::lost_slot;

/// Actions drops a summary that is over 1 MiB.
const MAX_BYTES: usize = 800 << 10;

pub fn outputs(outcome: &ChainOutcome, repository: &Path) -> Vec<(&'static str, String)> {
    if lost_slot(&outcome.record.findings) {
        return vec![("status", "skipped".to_owned())];
    }
    let (record, absolute) = (&outcome.record, |path| repository.join(path).display().to_string());
    let status = record.status.to_string();
    vec![("status", status), ("output-file", absolute(&record.output.path)), ("run-dir", absolute(&record.run_dir))]
}

pub fn summary(outcome: &ChainOutcome) -> String {
    let record = &outcome.record;
    let status = if lost_slot(&record.findings) { "skipped".to_owned() } else { record.status.to_string() };
    let steps = record.steps.iter().map(|step| {
        format!("{}: {}", step.skill, step.record.as_ref().map_or("not run".to_owned(), |it| it.status.to_string()))
    });
    let mut text = format!("## skillgate chain: {status}\n\n{}{}", list("Steps", steps), list("Why", &record.findings));
    text += &super::summary::output(&outcome.output);
    for step in record.records().map(|step| of_record(step, b"", false)) {
        if text.len() + step.len() <= MAX_BYTES {
            text += &step;
        }
    }
    text
}
