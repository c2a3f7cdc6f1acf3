//! `skillgate runs`.

use super::Invocation;
use super::table::table;
use crate::error::Result;
use crate::history::{Entry, Filter, History, Origin, State, Stored, cost, duration};
use crate::skill::find;
use crate::state::Place;

const HEAD: [&str; 8] = ["RUN", "STARTED (UTC)", "SKILL", "STATUS", "TOOK", "COST", "FROM", "NOTES"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this skill's
    skill: Option<String>,
    /// ok, failed, invalid, blocked, undecidable, running, killed or unreadable
    #[arg(long)]
    status: Option<State>,
    /// Only this machine's, without asking origin
    #[arg(long, conflicts_with = "branch")]
    local: bool,
    /// Only those on origin's branch skillgate-state
    #[arg(long)]
    branch: bool,
    /// How many to list, newest first
    #[arg(long, short = 'n', default_value = "20")]
    limit: std::num::NonZeroUsize,
}

pub fn main(arguments: Arguments, Invocation { repository, env, json, console, .. }: &Invocation) -> Result<u8> {
    let Arguments { skill, status, local, branch, limit } = arguments;
    let filter = Filter { skill, status, origin: branch.then_some(Origin::Branch) };
    let here = Stored::read(Place::Folder, env, repository);
    let there = if local { Stored::default() } else { Stored::read(Place::Branch, env, repository) };
    let mut history = History::of(repository);
    // Nobody knows whose or how an unreadable run was, so a filter must not hide it without a word.
    let mut unreadable = 0;
    let mut admitted = history.runs(&[&here, &there])?.filter(|entry| {
        unreadable += usize::from(entry.status == State::Unreadable && !filter.admits(entry));
        filter.admits(entry)
    });
    let runs: Vec<_> = admitted.by_ref().take(limit.get()).collect();
    let more = admitted.next().is_some();
    drop(admitted);
    let problems = [here.problems, there.problems].concat();

    if *json {
        console.json(&serde_json::json!({
            "schema": "skillgate.runs/1", "runs": runs, "more": more, "unreadable_left_out": unreadable, "findings": problems,
        }));
        return Ok(0);
    }
    if runs.is_empty() {
        let unfiltered = filter.skill.is_none() && status.is_none() && !branch;
        let unknown = filter.skill.as_deref().filter(|name| !find::exists(repository, name));
        console.note(&match unknown.and_then(|name| find::meant(repository, name)) {
            Some(meant) => format!("No run matches. Did you mean `{meant}`?"),
            None if unfiltered => "There are no runs yet. `skillgate run SKILL` makes one.".to_owned(),
            None => "No run matches.".to_owned(),
        });
    } else {
        console.say(&table(HEAD, runs.iter().map(|entry| row(entry))));
    }
    if more {
        console.note("There are older runs: raise --limit.");
    }
    if unreadable > 0 {
        console.note(&format!("Records that cannot be read are left out ({unreadable}): see --status unreadable."));
    }
    problems.iter().for_each(|problem| console.finding(problem));
    Ok(0)
}

fn row(entry: &Entry) -> [String; 8] {
    let or_dash = |text: Option<String>| text.unwrap_or("-".to_owned());
    let notes = entry.dry_run.then(|| "dry run".to_owned()).into_iter().chain(entry.notes());
    [
        entry.id.clone(),
        or_dash(entry.started_at.map(|time| time.strftime("%Y-%m-%d %H:%M").to_string())),
        or_dash(Some(entry.skill.clone()).filter(|skill| !skill.is_empty())),
        entry.status.to_string(),
        or_dash(entry.millis.map(duration)),
        or_dash(entry.cost_usd.map(cost)),
        entry.origin.to_string(),
        crate::text::commas(notes),
    ]
}
