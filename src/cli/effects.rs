//! `skillgate effects`.

use super::Invocation;
use crate::config::Config;
use crate::effects::{self, Listed};
use crate::error::Result;
use crate::state::{Fate, Place, Store};

#[derive(clap::Args)]
pub struct Arguments {
    /// Use origin's branch skillgate-state, as runs in Actions do
    #[arg(long, global = true)]
    branch: bool,
    /// Also list those whose outcome is known
    #[arg(long)]
    all: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Say what became of an effect, once you have asked the service
    #[command(group(clap::ArgGroup::new("outcome").required(true)))]
    Settle {
        /// As `skillgate effects` lists it
        id: String,
        /// It took effect: a re-run leaves it out
        #[arg(long, group = "outcome")]
        sent: bool,
        /// It did not: a re-run may send it
        #[arg(long, group = "outcome")]
        not_sent: bool,
    },
}

pub fn main(arguments: &Arguments, Invocation { repository, env, json, console, .. }: &Invocation) -> Result<u8> {
    let place = if arguments.branch { Place::Branch } else { Place::usual(env) };
    let mut store = Store::open(place, env, repository, &Config::load(repository)?.hosts)?;
    let shown = match &arguments.command {
        Some(Command::Settle { id, sent, .. }) => {
            vec![effects::settle(&mut store, id.trim(), if *sent { Fate::Sent } else { Fate::NotSent })?]
        }
        None => {
            let mut all = effects::list(&mut store)?;
            all.retain(|listed| arguments.all || listed.intent.outcome == Fate::Unknown);
            all
        }
    };
    if *json {
        console.json(&std::collections::BTreeMap::from([("effects", shown)]));
        return Ok(0);
    }
    shown.iter().for_each(|listed| console.say(&line(listed)));
    let branch = if arguments.branch { " --branch" } else { "" };
    if shown.iter().any(|listed| listed.intent.outcome == Fate::Unknown) {
        console.note(&format!(
            "Ask the service, then run `skillgate effects settle ID{branch}` with --sent or --not-sent."
        ));
    } else if shown.is_empty() {
        let elsewhere = if place == Place::Folder { " For runs in Actions, add --branch." } else { "" };
        console.note(&format!("No effect has an unknown outcome.{elsewhere}"));
    }
    Ok(0)
}

fn line(Listed { skill, intent }: &Listed) -> String {
    let workflow = intent.workflow.as_ref().map_or(String::new(), |workflow| format!(", workflow run {}", workflow.id));
    let (outcome, rules) = (intent.outcome.to_string(), intent.rules.join(", "));
    format!(
        "{}  {outcome:<8}  {:.0}  {skill}: {} {rules} (run {}{workflow})",
        intent.id, intent.at, intent.kind, intent.run
    )
}
