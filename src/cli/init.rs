//! `skillgate init`.

use super::Invocation;
use crate::config;
use crate::error::{Result, Status};
use crate::finding::Severity;
#[cfg(unix)]
use crate::import;
use crate::init::{self, Drafted, Outcome, Pin};
use crate::skill::Engine;
use crate::text::commas;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where skillgate's action lives [default: as in the workflow, or else where this binary was built from]
    #[arg(long, value_name = "OWNER/REPO@COMMIT")]
    action: Option<Pin>,
    /// Replace a workflow that has been edited
    #[arg(long)]
    force: bool,
    /// The engine of the skills that are imported from aeon.yml: claude-code for a subscription token
    #[arg(long)]
    engine: Option<Engine>,
}

pub fn main(Arguments { action, force, engine }: Arguments, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, json, console, .. } = invocation;
    let report = init::init(repository, action, force, engine)?;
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
        #[cfg(unix)]
        report.import.iter().for_each(|drafted| console.say(&in_words(drafted)));
    }
    report.findings.iter().for_each(|finding| console.finding(finding));
    let whole = report
        .findings
        .iter()
        .chain(report.import.iter().flat_map(Drafted::not_carried))
        .all(|finding| finding.severity < Severity::Medium);
    Ok(if whole { Status::Ok } else { Status::Failed }.exit_code())
}

#[cfg(unix)]
fn in_words(drafted: &Drafted) -> String {
    let import::Import { skills, not_carried, .. } = &drafted.import;
    let mut lines = vec![format!("\nFrom {}:", import::FILE)];
    let width = skills.iter().map(|skill| skill.name.len()).max().unwrap_or(0);
    for skill in skills {
        let gaps = skill.gaps.iter().map(|gap| format!("{}: {}", gap.weight, gap.what));
        let gaps = gaps.collect::<Vec<_>>().join(&format!("\n  {:width$} ", ""));
        lines.push(format!("  {:width$} {}", skill.name, if gaps.is_empty() { "ready" } else { &gaps }));
    }
    let whole = skills.iter().filter(|skill| skill.lacks_nothing()).count();
    let ready = skills.iter().filter(|skill| skill.gaps.is_empty()).count();
    lines.push(format!(
        "\n{whole} of {} skills lack nothing; {} of those need some set-up, or differ in a detail.",
        skills.len(),
        whole - ready
    ));
    lines.extend(not_carried.iter().map(ToString::to_string));
    lines.extend(drafted.draft.iter().map(|draft| match drafted.is_the_config() {
        true => format!(
            "\nIn {draft}, remove `{}` from each line that you approve. Then run `skillgate init` again.",
            import::MARK
        ),
        false => format!("\n{} has no entry for {}. Copy them from {draft}.", config::FILE, commas(&drafted.missing)),
    }));
    lines.join("\n")
}
