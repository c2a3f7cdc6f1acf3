//! Stands in for the model and the network, with what a recording holds.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use serde_json::json;

use super::likeness::{Clocks, Swap};
use super::{Recording, mask};
use crate::env::Env;
use crate::error::{Error, Result, Status};
use crate::event::{Answer, Said, Sent, Tokens};
use crate::finding::Finding;
use crate::mutex::locked;
use crate::scope::Playback;
use crate::stage::Temp;

pub const UNRECORDED: &str = "replay.unrecorded";

/// For one replay.
pub struct Player {
    pub recording: Arc<Recording>,
    scratch: Temp,
    began: Timestamp,
    played: Mutex<Played>,
}

#[derive(Default)]
pub(super) struct Played {
    turns: usize,
    /// For each recorded request, the one that took its answer.
    pub matched: Vec<Option<Sent>>,
    /// Those that found none, by turn.
    pub strays: Vec<(usize, Sent)>,
}

impl Player {
    pub fn new(recording: Arc<Recording>, env: &Env) -> Result<Self> {
        let scratch = Temp::create(env)?;
        let played = Played { matched: vec![None; recording.course.requests.len()], ..Played::default() };
        Ok(Self { recording, scratch, began: Timestamp::now(), played: Mutex::new(played) })
    }

    pub(super) fn played(&self) -> MutexGuard<'_, Played> {
        locked(&self.played)
    }

    pub(super) fn clocks(&self) -> Clocks {
        let Recording { started_at, finished_at, .. } = *self.recording;
        Clocks {
            recorded: started_at.as_second()..=finished_at.as_second(),
            replayed: self.began.as_second()..=Timestamp::now().as_second(),
        }
    }
}

impl Playback for Player {
    fn folder(&self) -> &Path {
        self.scratch.path()
    }

    fn variables(&self) -> Vec<(String, String)> {
        let lag = self.began.as_second() - self.recording.started_at.as_second();
        let (_, function) = include_str!("date.bash").split_once("\ndate").expect("the file defines `date`");
        vec![("SKILLGATE_REPLAY_LAG".into(), lag.to_string()), ("BASH_FUNC_date%%".into(), function.trim().into())]
    }

    fn turn(&self) -> Result<(Said, Tokens, Option<f64>)> {
        let (mut played, Recording { course, status, findings, .. }) = (self.played(), &*self.recording);
        let Some(turn) = course.turns.get(played.turns) else {
            let is_models = |rule: &str| rule.starts_with("model.") || rule.starts_with("http.");
            return Err(match findings.first() {
                Some(first) if *status != Status::Ok && is_models(&first.rule) => {
                    Error { status: *status, findings: findings.clone() }
                }
                _ => Error::failed("replay.out-of-turns", "the run asks the model for more turns than were recorded"),
            });
        };
        played.turns += 1;
        let calls = turn.calls.iter().map(|call| call.asked.clone()).collect();
        Ok((Said { text: turn.text.to_string(), calls, stop: turn.stop.clone() }, turn.tokens, turn.usd))
    }

    /// That of the closest request which is still open, and among equals the earliest.
    fn answer(&self, sent: Sent) -> Answer {
        let mut masked = json!(sent);
        mask::json(&mut masked);
        let sent = serde_json::from_value(masked).unwrap_or(sent);
        let (mut played, requests, clocks) = (self.played(), &self.recording.course.requests, self.clocks());
        let open = || requests.iter().enumerate().filter(|(index, _)| played.matched[*index].is_none());
        let same = open().find(|(_, request)| request.sent == sent).map(|(index, _)| index);
        let alike = || open().filter_map(|(index, request)| Some((swaps(&clocks, &request.sent, &sent)?.len(), index)));
        if let Some(index) = same.or_else(|| alike().min().map(|(_, index)| index)) {
            played.matched[index] = Some(sent);
            return requests[index].answer.clone();
        }
        let (turn, message) = (played.turns, format!("the recording has no answer to {} {}", sent.method, sent.url));
        played.strays.push((turn, sent));
        Answer::Refused(Finding::high(UNRECORDED, message))
    }
}

pub(super) fn swaps(clocks: &Clocks, old: &Sent, new: &Sent) -> Option<Vec<Swap>> {
    let host = |sent: &Sent| sent.url.split('/').nth(2).map(str::to_owned);
    ((&old.method, host(old), &old.secrets) == (&new.method, host(new), &new.secrets)).then_some(())?;
    Some([clocks.swaps(&old.url, &new.url)?, clocks.swaps(&old.body, &new.body)?].concat())
}
