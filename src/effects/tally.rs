//! What one run's effects so far allow of its next. Pure.

use std::collections::{BTreeMap, HashSet};

use crate::config::EffectRule;
use crate::error::Error;
use crate::finding::{Finding, Lack};

#[derive(Clone, Default)]
pub struct Tally {
    /// By index into the permit's `effects`.
    used: BTreeMap<usize, u32>,
    /// The latest irreversible entry that was used. Those before it are closed.
    floor: usize,
    /// The digests of the irreversible requests that have had their turn.
    pub seen: HashSet<String>,
    /// The ids of earlier runs' intents that have each stood in for one request of this run.
    pub matched: HashSet<String>,
    /// Set where an irreversible effect did not end well. It is also how the run ends.
    pub halt: Option<Error>,
}

impl Tally {
    pub fn require_running(&self) -> Result<(), Finding> {
        let Some(halt) = &self.halt else { return Ok(()) };
        let message = format!("no effect may follow, since {}", crate::record::reason(halt));
        Err(Finding::high("effect.halted", message).fix("do not try again: report it, and end the run"))
    }

    /// The tally once a request has used the entries `wanted`, in that order: all of them, or none.
    pub fn after(&self, listed: &[EffectRule], wanted: &[usize]) -> Result<Self, Finding> {
        let mut next = self.clone();
        for (at, &index) in wanted.iter().enumerate() {
            let EffectRule { target, kind, max_per_run } = &listed[index];
            if index < next.floor {
                let last = &listed[next.floor].target;
                let message = format!("{target} may not follow the irreversible {last}, as it is listed before it");
                return Err(Finding::high("effect.out-of-order", message)
                    .fix("make the irreversible request last, or the operator lists this effect after it"));
            }
            let used = next.used.entry(index).or_default();
            if *max_per_run == 0 {
                return Err(Finding::high("effect.max-per-run", format!("{target} is not allowed in this run")).fix(
                    "the operator gives it a `max-per-run`, and names it and its kind in the run's grant, if any",
                ));
            }
            if *used >= *max_per_run {
                let message = format!("{target} is over its `max-per-run` of {max_per_run}");
                let needed = *used as usize + wanted[at..].iter().filter(|other| **other == index).count();
                let line = listed[index].with_count(needed);
                return Err(Finding::high("effect.max-per-run", message)
                    .fix(format!("the operator may raise it in skillgate.yml: `effects: [{line}]`"))
                    .lacking(Lack::OneMore { effect: index }));
            }
            *used += 1;
            if kind.is_irreversible() {
                next.floor = index;
            }
        }
        Ok(next)
    }
}
