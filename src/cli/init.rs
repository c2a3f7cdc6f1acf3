//! `skillgate init`.

use super::Invocation;
use crate::config;
use crate::error::{Result, Status};
use crate::finding::Severity;
use crate::init::{self, Outcome, Pin};
use crate::text::commas;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where skillgate's action lives [default: as in the workflow, or else where this binary was built from]
    #[arg(long, value_name = "OWNER/REPO@COMMIT")]
    action: Option<Pin>,
    /// Replace a workflow that has been edited
    #[arg(long)]
    force: bool,
}

pub fn main(Arguments { action, force }: Arguments, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, json, console, .. } = invocation;
    let report = init::init(repository, action, force)?;
    if *json {
        console.json(&report);
    } else {
        console.say(&format!("{:<9} {}", report.config, config::FILE));
        console.say(&format!("{:<9} {}", report.workflow, init::WORKFLOW_FILE));
        let facts = [
            ("action", commas(&report.action)),
            ("wakes", report.ticks.join("; ")),
            ("secrets", commas(&report.secrets)),
        ];
        for (label, text) in facts.iter().filter(|(_, text)| report.workflow != Outcome::Skipped && !text.is_empty()) {
            console.say(&format!("  {label:<7} {text}"));
        }
    }
    report.findings.iter().for_each(|finding| console.finding(finding));
    let whole = report.findings.iter().all(|finding| finding.severity < Severity::Medium);
    Ok(if whole { Status::Ok } else { Status::Failed }.exit_code())
}
