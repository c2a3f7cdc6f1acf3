//! `skillgate security scan`.

use std::path::{Path, PathBuf};

use super::Invocation;
use crate::error::{Result, Status};
use crate::finding::Severity;
use crate::scan::{self, Report, sarif};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Look for secrets, hostile text, permits that are too wide, and drift
    Scan(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to scan [default: the repository]
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,
    /// End with status 1 at this severity or above
    #[arg(long, value_name = "SEVERITY", default_value = "high", ignore_case = true)]
    fail_on: Severity,
    /// How to report [default: github in Actions, else text]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    /// Text, and annotations for Actions
    Github,
}

pub fn main(Command::Scan(arguments): &Command, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, console, env, json, .. } = invocation;
    let folder = super::folder(&invocation.here, arguments.path.as_ref().unwrap_or(repository), "--path")?;
    let mut report = scan::scan(&folder);
    if let Ok(inside) = folder.strip_prefix(repository) {
        place_below(&mut report, inside);
    }
    let usual = if env.get("GITHUB_ACTIONS").is_some() { Format::Github } else { Format::Text };
    match arguments.format.unwrap_or(if *json { Format::Json } else { usual }) {
        Format::Json => console.json(&report),
        Format::Sarif => console.json(&sarif::of(&report)),
        Format::Text => print(&report, invocation),
        Format::Github => {
            print(&report, invocation);
            let (errors, others): (Vec<_>, Vec<_>) =
                report.findings.iter().partition(|finding| finding.severity >= arguments.fail_on);
            let errors: Vec<_> = errors.into_iter().cloned().collect();
            super::annotation::annotate(&errors, &others, invocation);
        }
    }
    Ok(if report.fails_at(arguments.fail_on) { Status::Failed } else { Status::Ok }.exit_code())
}

/// Editors and GitHub want paths from the top of the repository.
fn place_below(report: &mut Report, folder: &Path) {
    let findings = report.findings.iter_mut().chain(report.waived.iter_mut().map(|waived| &mut waived.finding));
    findings
        .flat_map(|finding| &mut finding.span)
        .for_each(|span| span.path = crate::platform::slashed(&folder.join(&span.path)));
}

fn print(report: &Report, Invocation { console, .. }: &Invocation) {
    report.findings.iter().for_each(|finding| console.finding(finding));
    for scan::Waived { finding, reason } in &report.waived {
        let finding = crate::finding::Finding { fix: None, ..finding.clone() };
        console.say(&format!("waived: {finding} Reason: {reason}"));
    }
    let count = |severity| report.findings.iter().filter(|finding| finding.severity == severity).count();
    let [high, medium, low] = [Severity::High, Severity::Medium, Severity::Low].map(count);
    let (skills, waived) = (report.skills, report.waived.len());
    let plural = if skills == 1 { "" } else { "s" };
    console.say(&format!("{skills} skill{plural} scanned: {high} high, {medium} medium, {low} low, {waived} waived."));
}
