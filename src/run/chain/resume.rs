//! Which steps a second try at a chain must not run again.
//!
//! A slot or a workflow run names its occasion, and the ledger sends nothing twice for one. A run by hand has none,
//! and a step that ended well would take the next try for a new occasion, though the chain failed after it.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;

use crate::effects::SECOND_TRY;
use crate::error::{Error, Result, Status};
use crate::input;
use crate::record::{OUTPUT_FILE, RECORD_FILE, Record};
use crate::state::{ChainTry, Durability, Fate, Intents, Standing, Store};

/// Notes this try, and gives the run that stands for each skill which has sent something in the tries before.
pub fn begin(
    store: &mut Store,
    chain: &str,
    skills: &[&str],
    now: ChainTry,
    by_hand: bool,
) -> Result<BTreeMap<String, String>> {
    store.update(Durability::Synced, &format!("Begin {chain}"), |state| {
        let (before, standing) = (state.view.get::<ChainTry>(chain)?, Standing::or_fresh(state.view.get(chain))?);
        let is_second_try = by_hand
            && before.var_mark == now.var_mark
            && standing.last_ok.is_none_or(|ok| ok < before.latest)
            && Timestamp::now().duration_since(before.latest) < SECOND_TRY;
        let first = if is_second_try { before.first } else { now.first };
        state.put(chain, &ChainTry { first, ..now.clone() });
        let mut done = BTreeMap::new();
        for skill in skills.iter().filter(|_| is_second_try) {
            let (kept, standing) = (state.view.get::<Intents>(skill)?, Standing::or_fresh(state.view.get(skill))?);
            let mut sent = kept.intents.into_iter().filter(|intent| intent.outcome == Fate::Sent && intent.at >= first);
            // The ledger itself holds back one whose skill has not ended well since.
            if let Some(intent) = sent.rfind(|intent| standing.last_ok.is_some_and(|ok| ok >= intent.at)) {
                let last_ok = standing.last.filter(|last| last.status == Status::Ok);
                done.insert((*skill).to_owned(), last_ok.map_or(intent.run, |last| last.run));
            }
        }
        Ok(done)
    })
}

/// The record and the output of an earlier run.
pub fn reuse(repository: &Path, skill: &str, run: &str) -> Result<(Record, Vec<u8>)> {
    let read = |file| input::bytes(&repository.join(".skillgate/runs").join(run).join(file), input::MAX_STORED).ok();
    let record = read(RECORD_FILE).and_then(|bytes| serde_json::from_slice(&bytes).ok());
    record.zip(read(OUTPUT_FILE)).ok_or_else(|| {
        let message =
            format!("`{skill}` sent an irreversible effect in an earlier try, and the run {run} cannot be read");
        Error::blocked("chain.lost-step", message).fix("run the chain's other skills by name")
    })
}
