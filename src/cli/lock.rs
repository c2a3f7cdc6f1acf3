//! `skillgate lock`.

use serde_json::json;

use super::Invocation;
use crate::error::{Error, Result, Status};
use crate::lock::{FILE, Lock};
use crate::scan::stored::Persisted;
use crate::skill::find;

#[derive(clap::Args)]
pub struct Arguments {
    /// Skills outside the usual folders to approve as well
    paths: Vec<String>,
    /// Write nothing, and end with status 1 if anything has changed
    #[arg(long)]
    check: bool,
}

pub fn main(arguments: &Arguments, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, console, .. } = invocation;
    // The lock copies settings and keeps digests, and neither may be of a secret.
    Persisted::require_clean(repository)?.require_free_of(console.redactor())?;
    let approved = Lock::load(repository)?;
    if arguments.check && approved.is_none() {
        return Err(Error::failed("lock.missing", format!("there is no {FILE}")).fix("run `skillgate lock`"));
    }
    let approved = approved.unwrap_or_default();
    let named = arguments
        .paths
        .iter()
        .map(|path| find::one(repository, &invocation.skill(path)))
        .collect::<Result<Vec<_>>>()?;
    let (now, left_out) = Lock::of(repository, [approved.skill_files(repository), named].concat())?;
    let changes = approved.changes(&now);
    if !arguments.check {
        now.save(repository)?;
    }
    let findings: Vec<_> = left_out.into_iter().flat_map(|error| error.findings).collect();
    if invocation.json {
        console.json(&json!({ "path": FILE, "written": !arguments.check, "changes": changes, "findings": findings }));
    } else {
        findings.iter().for_each(|finding| console.finding(finding));
        changes.iter().for_each(|change| console.say(&change.in_words()));
        if !findings.is_empty() {
            console.note("A skill that does not load is not approved.");
        }
        console.note(&match (changes.is_empty(), arguments.check) {
            (true, _) => format!("{FILE} is up to date."),
            (false, true) => "If this is as you want it, run `skillgate lock`.".to_owned(),
            (false, false) => format!("{FILE} now approves this. Commit it."),
        });
    }
    let status = match findings.is_empty() {
        false => Status::Invalid,
        true if arguments.check && !changes.is_empty() => Status::Failed,
        true => Status::Ok,
    };
    Ok(status.exit_code())
}
