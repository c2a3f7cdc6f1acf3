//! What the earlier attempts of this workflow run have sent.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::event::Event;
use crate::finding::{Finding, Severity};
use crate::scope::Scope;
use crate::state::{Attempt, Store};

/// The messages' marks. Where they cannot be read there are none: a message twice is better than no message.
pub async fn sent_before(scope: &Arc<Scope>) -> BTreeSet<String> {
    let Some(now) = Attempt::of(&scope.env).filter(|now| now.attempt > 1) else { return BTreeSet::new() };
    let read = Store::with(scope, move |store, scope| {
        let is_earlier = |then: &Attempt| then.id == now.id && then.attempt < now.attempt;
        let logged = store.look()?.logged()?.into_iter().flatten();
        let own =
            logged.filter(|(skill, run)| *skill == scope.permit.skill && run.workflow.as_ref().is_some_and(is_earlier));
        Ok(own.flat_map(|(_, run)| run.notified).collect())
    });
    read.await.unwrap_or_else(|error| {
        let message = format!("this re-run may repeat a notification: {}", crate::record::reason(&error));
        scope.events.emit(Event::Notice(Finding::new(Severity::Low, "notify.may-repeat", message)));
        BTreeSet::new()
    })
}
