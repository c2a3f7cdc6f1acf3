//! `skillgate run`.

use super::Invocation;
use super::console::Console;
use super::progress::Progress;
use crate::config::ModelName;
use crate::error::{Error, Result};
use crate::permit::Choices;
use crate::record::{Interface, Record};
use crate::run::{self, Chain, ChainRecord, Request, Tape};
use crate::skill::Engine;

#[derive(clap::Args)]
pub struct Arguments {
    /// A skill's or a chain's name, or the path of a skill's folder or file
    skill: String,
    /// The value of ${var}
    #[arg(long, allow_hyphen_values = true)]
    var: Option<String>,
    /// Send reads, and only show effects and changes
    #[arg(long)]
    dry_run: bool,
    /// agent, script or claude-code, in place of the skill's
    #[arg(long)]
    engine: Option<Engine>,
    /// The model, as provider/name
    #[arg(long)]
    model: Option<ModelName>,
    /// A signed grant, or a folder with a SKILL.grant for each skill
    #[arg(long, value_name = "PATH")]
    grant: Option<std::path::PathBuf>,
    /// Keep the model's turns and the HTTP exchanges, for `replay`
    #[arg(long, value_name = "FILE")]
    recording: Option<std::path::PathBuf>,
    /// Mark the recording as made with a script in place of a model
    #[arg(long, requires = "recording")]
    scripted_model: bool,
    /// The schedule slot to claim, as `due` prints it
    #[arg(long, value_name = "TIME", value_parser = super::time)]
    slot: Option<jiff::Timestamp>,
}

pub fn main(arguments: Arguments, invocation: &Invocation) -> Result<u8> {
    let Arguments { skill, var, dry_run, engine, model, grant, recording, scripted_model, slot } = arguments;
    let Invocation { repository, env, json, console, .. } = invocation;
    let request = Request {
        var,
        dry_run,
        choices: Choices { engine, model },
        slot,
        grant: grant.map(|path| invocation.path(path)),
        ..Request::new(repository, invocation.skill(&skill), Interface::Cli)
    };
    if let Some(chain) = Chain::find(&request, env)? {
        if recording.is_some() {
            return Err(
                Error::invalid("recording.chain", "a chain cannot be recorded").fix("record each of its skills")
            );
        }
        return run_chain(&chain, invocation);
    }
    let tape =
        recording.map_or(Tape::Off, |file| Tape::Record { file: invocation.path(file), scripted: scripted_model });
    let outcome = super::block_on(run::taped(request, tape, env, Progress::new(console).into_sink()))?;
    if *json {
        console.json(&outcome.record);
    } else {
        console.output(&outcome.output);
    }
    outcome.record.findings.iter().for_each(|finding| console.finding(finding));
    outcome.record.advice().inspect(|advice| console.note(advice.trim_end()));
    Progress::new(console).summary(&outcome.record);
    Ok(outcome.record.status.exit_code())
}

fn run_chain(chain: &Chain<'_>, Invocation { json, console, .. }: &Invocation) -> Result<u8> {
    let outcome = super::block_on(chain.run(|| Progress::new(console).into_sink()))?;
    let record = &outcome.record;
    if *json {
        console.json(record);
    } else {
        console.output(&outcome.output);
    }
    record.findings.iter().chain(&record.notices).for_each(|finding| console.finding(finding));
    record.records().filter_map(Record::advice).for_each(|advice| console.note(advice.trim_end()));
    chain_summary(record, console);
    Ok(record.status.exit_code())
}

pub fn chain_summary(record: &ChainRecord, console: &Console) {
    for step in &record.steps {
        let how = if step.reused { " in an earlier try, and not run again" } else { "" };
        let ending = step.record.as_ref().map(|it| format!("{}{how}; record in {}", it.status, it.run_dir));
        console.note(&format!("{}: {}", step.skill, ending.as_deref().unwrap_or("not run")));
    }
    console.note(&format!("chain {}: {}; record in {}", record.chain, record.status, record.run_dir));
}
