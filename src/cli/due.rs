//! `skillgate due`.

use super::Invocation;
use crate::error::Result;
use crate::finding::Severity;
use crate::schedule;

#[derive(clap::Args)]
pub struct Arguments {
    /// The time to ask about, like 2027-01-04T08:05:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = super::time)]
    now: Option<jiff::Timestamp>,
}

/// It succeeds whatever it passes over, so that one broken skill does not stop the workflow for the rest.
pub fn main(arguments: &Arguments, Invocation { repository, env, console, .. }: &Invocation) -> Result<u8> {
    let due = schedule::due(repository, env, arguments.now.unwrap_or_else(jiff::Timestamp::now))?;
    for finding in &due.findings {
        if finding.severity >= Severity::Medium { console.finding(finding) } else { console.note(&finding.to_string()) }
    }
    console.json(&due);
    Ok(0)
}
