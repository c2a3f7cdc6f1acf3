//! A commit's files, as the ground that a change would land on. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Ground;

pub struct Tree {
    /// Where each link leads.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub unseen: BTreeSet<PathBuf>,
}

impl Ground for Tree {
    fn links(&self) -> Vec<PathBuf> {
        self.links.keys().cloned().collect()
    }

    fn link(&self, path: &Path) -> Option<PathBuf> {
        self.links.get(path).cloned()
    }

    fn keeps_unseen(&self, path: &Path) -> bool {
        has_at_or_below(&self.unseen, path)
    }
}

pub(super) fn has_at_or_below(paths: &BTreeSet<PathBuf>, path: &Path) -> bool {
    paths.range(path.to_owned()..).next().is_some_and(|next| next.starts_with(path))
}
