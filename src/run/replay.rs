//! Repeats a recording, and finds where the run now goes another way.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{Outcome, Request, Tape, taped};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::event::Sink;
use crate::permit::Choices;
use crate::record::Interface;
use crate::recording::{self, Divergence, Player, Recording};

/// A word that is the same in this many replays is not a random one.
const ROUNDS: usize = 3;

pub struct Replayed {
    pub recording: Arc<Recording>,
    pub outcome: Outcome,
    /// The first.
    pub divergence: Option<Divergence>,
}

/// `file` is absolute. `watcher` sees the first round.
pub async fn replay(repository: &Path, file: &Path, env: &Env, watcher: Sink) -> Result<Replayed> {
    let recording = Arc::new(Recording::load(file)?);
    let (outcome, mut found) = round(repository, file, &recording, env, watcher).await?;
    for number in 2..=ROUNDS {
        if found.first().is_none_or(|first| first.swaps.is_empty()) {
            break;
        }
        if number == ROUNDS {
            // Some ids, a commit's for one, are made from the second.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let (_, again) = round(repository, file, &recording, env, Box::new(|_| {})).await?;
        let repeated: BTreeSet<_> = again.iter().flat_map(|divergence| &divergence.swaps).collect();
        found.retain_mut(|divergence| {
            let is_certain = divergence.swaps.is_empty();
            divergence.swaps.retain(|swap| repeated.contains(swap));
            is_certain || !divergence.swaps.is_empty()
        });
        found.extend(again.iter().find(|divergence| divergence.swaps.is_empty()).cloned());
    }
    Ok(Replayed { recording, outcome, divergence: found.into_iter().next() })
}

async fn round(
    repository: &Path,
    file: &Path,
    recording: &Arc<Recording>,
    env: &Env,
    watcher: Sink,
) -> Result<(Outcome, Vec<Divergence>)> {
    let player = Arc::new(Player::new(recording.clone(), env)?);
    let skill = recording::owner(file).map_or_else(|| recording.skill.clone(), |skill| skill.display().to_string());
    let request = Request {
        var: Some(recording.var.clone()),
        dry_run: recording.dry_run,
        choices: Choices { engine: recording.engine, model: recording.model.clone().map(|model| model.name) },
        ..Request::new(repository, skill, Interface::Cli)
    };
    let tape = Tape::Replay { file: file.to_owned(), player: player.clone() };
    let outcome = taped(request, tape, env, watcher).await?;
    // A machine with no sandbox says nothing about the recording.
    if outcome
        .record
        .findings
        .first()
        .is_some_and(|first| first.rule.starts_with("sandbox.") || first.rule == "run.cancelled")
    {
        return Err(Error { status: outcome.record.status, findings: outcome.record.findings });
    }
    let found = outcome.recording.iter().flat_map(|again| recording::compare(&player, again)).collect();
    Ok((outcome, found))
}
