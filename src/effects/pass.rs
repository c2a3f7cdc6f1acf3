//! An effect on its way, and what its outcome leaves behind.

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard};

use super::{Ledger, intents};
use crate::config::EffectKind;
use crate::error::Error;
use crate::event::{EffectOutcome, Event};
use crate::fault;
use crate::finding::{Finding, Severity};
use crate::record::reason;
use crate::state::Fate;

pub(super) enum Turn {
    Shared { _held: OwnedRwLockReadGuard<()> },
    Alone { _held: OwnedRwLockWriteGuard<()> },
}

/// Leave to do an act once. If it is dropped before `end`, the outcome is unknown.
pub struct Pass {
    ledger: Ledger,
    title: String,
    kind: EffectKind,
    /// Of the intent, where the act is irreversible.
    id: Option<String>,
    ended: bool,
    _turn: Turn,
}

impl Pass {
    pub(super) fn new(ledger: &Ledger, title: &str, kind: EffectKind, id: Option<String>, turn: Turn) -> Self {
        Self { ledger: ledger.clone(), title: title.to_owned(), kind, id, ended: false, _turn: turn }
    }

    pub async fn end(mut self, fate: Fate, status: Option<u16>) {
        self.ended = true;
        let Self { ledger, title, kind, id, .. } = &self;
        let outcome = match fate {
            Fate::Sent => EffectOutcome::Sent,
            Fate::Failed | Fate::NotSent => EffectOutcome::Failed,
            Fate::Unknown => EffectOutcome::Unknown,
        };
        ledger.report(title, *kind, id.clone(), outcome, status);
        let Some(id) = id else { return };
        let failed = |how: String| {
            Some(Error::failed("effect.failed", format!("{title} {how}")).fix("mend the cause, and start a new run"))
        };
        ledger.tally().halt = match (fate, status) {
            (Fate::Sent, _) => None,
            (Fate::Unknown, _) => Some(ledger.unknown(title, id, status)),
            (Fate::NotSent, _) => failed("could not be sent".to_owned()),
            (Fate::Failed, Some(status)) => failed(format!("was turned down with {status}")),
            (Fate::Failed, None) => failed("was turned down".to_owned()),
        };
        fault::point("effect.before-receipt");
        if let Err(error) = intents::close(&ledger.scope, id.clone(), fate, status).await {
            let message =
                format!("the outcome of {title} is `{fate}`, but its receipt is not kept: {}", reason(&error));
            let finding = Finding::new(Severity::Medium, "effect.no-receipt", message);
            ledger.scope.events.emit(Event::Notice(finding.fix(intents::how_to_settle(&ledger.scope, id))));
        }
        fault::point("effect.after-receipt");
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if !self.ended {
            self.ledger.report(&self.title, self.kind, self.id.clone(), EffectOutcome::Unknown, None);
        }
    }
}
