//! Past runs, from their folders here and from the state store's summaries. It only reads, and all of it blocks.

mod entry;
mod folder;
mod stored;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Context, Result};

pub use entry::{Entry, Origin, State, cost, duration};
pub use folder::{RunFolder, is_plain_name};
pub use stored::{Health, Stored};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub skill: Option<String>,
    pub status: Option<State>,
    pub origin: Option<Origin>,
}

impl Filter {
    pub fn admits(&self, entry: &Entry) -> bool {
        self.skill.as_ref().is_none_or(|skill| *skill == entry.skill)
            && self.status.is_none_or(|status| status == entry.status)
            && self.origin.is_none_or(|origin| origin == entry.origin)
    }
}

/// Remembers each record that it has read, until the file changes.
pub struct History {
    repository: PathBuf,
    read: HashMap<String, (folder::Stamp, Arc<Entry>)>,
}

impl History {
    pub fn of(repository: &Path) -> Self {
        Self { repository: repository.to_owned(), read: HashMap::new() }
    }

    /// Newest first, since an id begins with its time. A record is opened only when its turn comes. A run that has
    /// both a folder and a summary appears once, by its folder.
    pub fn runs<'a>(&'a mut self, stores: &[&'a Stored]) -> Result<impl Iterator<Item = Arc<Entry>> + use<'a>> {
        let (listed, names) = folder::list(&self.repository).context("cannot list .skillgate/runs")?;
        let mut runs: Vec<_> = names.into_iter().map(Listed::Folder).collect();
        runs.extend(stores.iter().flat_map(|store| &store.runs).map(Listed::Summary));
        runs.sort_by(|one, other| other.id().cmp(one.id()));
        runs.dedup_by(|later, first| later.id() == first.id());
        Ok(runs.into_iter().map(move |run| match run {
            Listed::Summary(entry) => entry.clone(),
            Listed::Folder(id) => {
                let stamp = listed.as_ref().and_then(|runs| folder::stamp(runs, &id));
                self.entry(id, stamp)
            }
        }))
    }

    fn entry(&mut self, id: String, stamp: Option<folder::Stamp>) -> Arc<Entry> {
        if let Some((_, entry)) = self.read.get(&id).filter(|(known, _)| Some(*known) == stamp) {
            return entry.clone();
        }
        let entry = Arc::new(RunFolder::at(&self.repository, &id).entry());
        // A run that is killed leaves its record as it was.
        if let Some(stamp) = stamp.filter(|_| entry.status != State::Running) {
            self.read.insert(id, (stamp, entry.clone()));
        }
        entry
    }
}

enum Listed<'a> {
    Folder(String),
    Summary(&'a Arc<Entry>),
}

impl Listed<'_> {
    fn id(&self) -> &str {
        match self {
            Self::Folder(id) => id,
            Self::Summary(entry) => &entry.id,
        }
    }
}
