//! `skillgate check`.

use super::Invocation;
use crate::error::Result;
use crate::permit::Permit;
use crate::scan::lint::{Report, lint};

#[derive(clap::Args)]
pub struct Arguments {
    /// Skills' files, folders or names [default: all of the repository's]
    paths: Vec<String>,
}

pub fn main(arguments: &Arguments, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, console, .. } = invocation;
    let paths: Vec<_> = arguments.paths.iter().map(|path| invocation.skill(path)).collect();
    let report = lint(repository, &paths)?;
    if invocation.json {
        console.json(&report);
    } else {
        print(&report, invocation);
    }
    Ok(report.status().exit_code())
}

fn print(report: &Report, Invocation { console, .. }: &Invocation) {
    for skill in &report.skills {
        console.say(&format!("{} ({}){}", skill.name, skill.path, if skill.loaded { "" } else { " does not load" }));
        for (label, text) in skill.permit.iter().flat_map(Permit::in_words) {
            console.say(&format!("  {label:<8} {text}"));
        }
        skill.findings.iter().for_each(|finding| console.finding(finding));
    }
    report.findings.iter().for_each(|finding| console.finding(finding));
    if report.skills.is_empty() {
        console.note("There are no skills here yet. `skillgate new NAME` makes one.");
    }
}
