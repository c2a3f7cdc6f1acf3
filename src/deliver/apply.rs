//! `deliver: apply`: into the working tree.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::journal::{Draft, Outcome, State, state_of};
use super::{conflict, lock};
use crate::changes::Checked;
use crate::error::{Context, Error, Result, Status};
use crate::scope::Scope;
use crate::stage::{Folder, Node};

pub fn apply(scope: &Scope, change: &Checked) -> Result<()> {
    let _lock = lock(scope)?;
    under_lock(scope, change)
}

pub fn under_lock(scope: &Scope, change: &Checked) -> Result<()> {
    let host = Folder::open(&scope.repository).context("cannot open the repository")?;
    let edited = |path: &Path| {
        conflict(scope, "deliver.host-edit", format!("{} was changed on the host during the run", path.display()))
    };

    let (mut findings, mut modes) = (Vec::new(), BTreeMap::new());
    for entry in &change.entries {
        let unreadable = || format!("cannot read {}", entry.path.display());
        let node = host.node_at(&entry.path).context(unreadable())?;
        if state_of(&node).context(unreadable())? != entry.before.as_ref().map(State::from) {
            findings.extend(edited(&entry.path).findings);
        } else if let Node::File(_, metadata) = node {
            modes.insert(&*entry.path, metadata.mode());
        }
    }
    if !findings.is_empty() {
        return Err(Error { status: Status::Blocked, findings });
    }
    // A file that only its owner could read stays so, under a new name too.
    for item in change.items() {
        let mode = item.from.and_then(|from| modes.get(from).copied());
        modes.extend(mode.map(|mode| (item.path, mode)));
    }

    // Deletions first: they may make room for a folder, or for a file.
    let (deleted, written): (Vec<_>, Vec<_>) = change.entries.iter().partition(|entry| entry.after.is_none());
    let drafted = Draft::begin(scope).and_then(|mut draft| {
        deleted.into_iter().chain(written).try_for_each(|entry| draft.add(entry, modes.get(&*entry.path).copied()))?;
        draft.commit()
    });
    match drafted.inspect_err(|_| Draft::discard(scope))?.carry_out(scope)? {
        Outcome::Applied => Ok(()),
        Outcome::Undone { path, cause: None } => Err(edited(&path)),
        Outcome::Undone { path, cause: Some(cause) } => {
            Err(cause).context(format_args!("nothing is delivered, since {} cannot be written", path.display()))
        }
    }
}
