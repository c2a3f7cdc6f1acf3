//! `skillgate replay`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Invocation;
use super::progress::Progress;
use crate::error::{Error, Result, Status};
use crate::event::Sink;
use crate::recording;
use crate::run::{self, Replayed};
use crate::skill::find;

#[derive(clap::Args)]
pub struct Arguments {
    /// Recordings, or skills' names [default: those in each skill's recordings/ folder]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn main(arguments: &Arguments, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, env, json, console, .. } = invocation;
    let files = match &arguments.files[..] {
        [] => recording::all(repository)?,
        named => named.iter().map(|given| files_of(given, invocation)).collect::<Result<Vec<_>>>()?.concat(),
    };
    if files.is_empty() {
        let which = if arguments.files.is_empty() { "no skill" } else { "no skill that is named" };
        return Err(Error::invalid("recording.not-found", format!("{which} has a recording"))
            .fix("make one with `skillgate run SKILL --recording skills/SKILL/recordings/NAME.json`"));
    }
    let is_shown = !arguments.files.is_empty() && files.len() == 1 && !json;
    let (mut reports, mut worst) = (Vec::new(), 0);
    for file in &files {
        let watcher: Sink = if is_shown { Progress::new(console).into_sink() } else { Box::new(|_| {}) };
        let result = super::block_on(run::replay(repository, file, env, watcher));
        let (status, report) = match &result {
            Ok(replayed) => report(replayed, file, is_shown, invocation),
            Err(error) if error.findings.iter().any(|finding| finding.rule == "run.cancelled") => {
                return Err(error.clone());
            }
            Err(error) => {
                let path = find::shown(repository, file);
                if !json {
                    console.say(&format!("error     {path}"));
                    console.error(error, false);
                }
                (error.status, json!({ "path": path, "result": "error", "findings": error.findings }))
            }
        };
        worst = worst.max(status.exit_code());
        reports.push(report);
    }
    if *json {
        console.json(&json!({ "recordings": reports }));
    } else if !is_shown {
        let same = reports.iter().filter(|report| report["result"] == "same").count();
        console.say(&format!("{same} of {} replayed the same", reports.len()));
    }
    Ok(worst)
}

/// The file `given`, or the recordings of the skill of that name.
fn files_of(given: &Path, invocation: &Invocation) -> Result<Vec<PathBuf>> {
    let (file, name) = (invocation.path(given), given.to_string_lossy());
    if file.is_file() || !find::exists(&invocation.repository, &name) {
        return Ok(vec![file]);
    }
    let mut files = recording::all(&invocation.repository)?;
    files.retain(|file| recording::owner(file).is_some_and(|skill| find::folder_name(&skill) == name));
    Ok(files)
}

fn report(replayed: &Replayed, file: &Path, is_shown: bool, invocation: &Invocation) -> (Status, Value) {
    let (Replayed { recording, outcome, divergence }, console) = (replayed, &invocation.console);
    let path = find::shown(&invocation.repository, file);
    let (status, result) = if divergence.is_some() { (Status::Failed, "diverged") } else { (Status::Ok, "same") };
    let scripted = recording.model.as_ref().is_some_and(|model| model.scripted);
    let skill_changed = recording.skill_sha256 != outcome.record.skill.file.sha256;
    if !invocation.json {
        // With one recording, stdout is the run's output.
        let say = |text: &str| if is_shown { console.note(text) } else { console.say(text) };
        if is_shown && divergence.is_none() {
            console.output(&outcome.output);
        }
        let notes = [(scripted, " (made with a scripted model)"), (skill_changed, " (the skill has changed since)")];
        let notes: String = notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| *note).collect();
        say(&format!("{result:<9} {path}{notes}"));
        if let Some(divergence) = divergence {
            let place = divergence.turn.map_or(String::new(), |turn| format!("in turn {turn}, "));
            let details = divergence.cause.iter().map(ToString::to_string).chain(divergence.diff.clone());
            let lines = details.fold(format!("{place}{}", divergence.message), |all, detail| all + "\n" + &detail);
            say(&format!("          {}", lines.replace('\n', "\n          ")));
        }
    }
    let report = json!({
        "path": path,
        "result": result,
        "skill": outcome.record.skill.name,
        "scripted": scripted,
        "skill_changed": skill_changed,
        "divergence": divergence,
    });
    (status, report)
}
