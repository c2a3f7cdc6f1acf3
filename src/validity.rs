//! Whether a run's grant still stands. It is asked afresh before all that the run does to the world.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::{Config, GrantId};
use crate::error::{Error, Result, Status};
use crate::finding::Finding;
use crate::grant::Stated;
use crate::scope::Scope;
use crate::state::{Document, Durability, Store};

/// An id does not say which skill it is for, so one document holds them all.
const ALL_SKILLS: &str = "all";

#[derive(Default, Serialize, Deserialize)]
struct Revocations {
    revoked: BTreeMap<GrantId, Timestamp>,
}

impl Document for Revocations {
    const FOLDER: &str = "grants";
}

/// Reads the config, the state store and the clock again. A run without a grant passes at no cost.
pub async fn require(scope: &Arc<Scope>) -> Result<()> {
    let Some((grant, policy)) = scope.grant.clone() else { return Ok(()) };
    let checked = Store::with(scope, move |store, _| require_in(store, &Config::load(&policy)?, &grant)).await;
    checked.map_err(|error| match error.findings.first() {
        Some(finding) if finding.rule.starts_with("grant.") => error,
        _ => {
            let unknown = Finding::high("grant.unchecked", "whether the grant is revoked cannot be told");
            Error { status: Status::Blocked, findings: [vec![unknown], error.findings].concat() }
        }
    })
}

pub fn require_in(store: &mut Store, config: &Config, grant: &Stated) -> Result<()> {
    if store.look()?.get::<Revocations>(ALL_SKILLS)?.revoked.contains_key(&grant.id) {
        return Err(grant.id.revoked());
    }
    grant.require_current(config, Timestamp::now())
}

/// Gives the time at which it was first revoked.
pub fn revoke(store: &mut Store, id: &GrantId) -> Result<Timestamp> {
    store.update(Durability::Synced, &format!("Revoke the grant {id}"), |transaction| {
        let mut kept: Revocations = transaction.view.get(ALL_SKILLS)?;
        let at = *kept.revoked.entry(id.clone()).or_insert_with(Timestamp::now);
        transaction.put(ALL_SKILLS, &kept);
        Ok(at)
    })
}
