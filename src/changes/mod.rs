//! What a run changed in its stage, and whether all of it may leave.

mod check;
mod find;
mod host;
mod ignores;
mod links;
pub mod patch;
mod tree;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Context, Result};
use crate::event;
use crate::finding::Finding;
use crate::scope::Scope;
use crate::skill::Mode;
use crate::stage::objects::{Id, Kind, Packed, blob_id};
use crate::stage::{Original, Stage};
pub use check::{Checked, Ground, check};
pub use find::{find, identify};
pub use host::Host;
pub use tree::Tree;

/// Whether the changes so far would pass. It blocks, and is safe while the sandbox still runs.
pub fn check_so_far(scope: &Scope, stage: &Stage) -> Result<()> {
    if scope.permit.mode == Mode::ReadOnly {
        return Ok(());
    }
    let host = Host::new(scope, stage)?;
    check(find(scope, stage, &host)?, &scope.permit, &scope.redactor, &host).map(drop)
}

/// It holds its own content, so what is checked is what is delivered.
#[derive(Default)]
pub struct Change {
    pub entries: Vec<Entry>,
    /// What was found and cannot be an entry, such as a socket. Each fails the check.
    pub faults: Vec<Finding>,
}

/// A path that differs. A rename is two of these.
#[derive(Clone)]
pub struct Entry {
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

/// A file's or a link's kind and content.
#[derive(Clone)]
pub struct Version {
    pub kind: Kind,
    pub id: Id,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Held(Arc<Vec<u8>>),
    Staged(Packed),
}

/// An entry as people read it: a rename is one.
pub struct Item<'a> {
    pub path: &'a Path,
    pub from: Option<&'a Path>,
    pub before: Option<&'a Version>,
    pub after: Option<&'a Version>,
}

impl Version {
    pub fn new(kind: Kind, bytes: Vec<u8>) -> Self {
        Self { kind, id: blob_id(&bytes), content: Content::Held(Arc::new(bytes)) }
    }

    pub fn size(&self) -> u64 {
        match &self.content {
            Content::Held(bytes) => bytes.len() as u64,
            Content::Staged(packed) => packed.size,
        }
    }

    pub fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        match &self.content {
            Content::Held(bytes) => Ok(Cow::Borrowed(bytes)),
            Content::Staged(packed) => packed.read().map(Cow::Owned).context("cannot read a staged file"),
        }
    }

    pub fn is_link(&self) -> bool {
        self.kind == Kind::Link
    }
}

impl From<&Original> for Version {
    fn from(original: &Original) -> Self {
        Self { kind: original.kind, id: original.id, content: Content::Staged(original.content.clone()) }
    }
}

impl Change {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.faults.is_empty()
    }

    /// A file is renamed if its content, unchanged and not empty, left one path and came to another.
    pub fn items(&self) -> Vec<Item<'_>> {
        let mut gone = BTreeMap::<_, Vec<&Entry>>::new();
        for entry in self.entries.iter().rev().filter(|entry| entry.after.is_none()) {
            let before = entry.before.iter().filter(|before| before.size() > 0);
            before.for_each(|before| gone.entry((before.id, before.is_link())).or_default().push(entry));
        }
        let mut items = Vec::new();
        for Entry { path, before, after } in &self.entries {
            let added = after.as_ref().filter(|_| before.is_none());
            let source = added.and_then(|after| gone.get_mut(&(after.id, after.is_link()))?.pop());
            let before = source.map_or(before, |source| &source.before).as_ref();
            items.push(Item { path, from: source.map(|source| &*source.path), before, after: after.as_ref() });
        }
        let sources: BTreeSet<_> = items.iter().filter_map(|item| item.from).collect();
        items.retain(|item| !sources.contains(item.path));
        items
    }
}

impl Item<'_> {
    pub fn event(&self) -> Result<event::Change> {
        let kind = match (self.from, self.before, self.after) {
            (Some(_), ..) => "renamed",
            (_, None, _) => "added",
            (.., None) => "deleted",
            _ => "modified",
        };
        Ok(event::Change {
            path: check::shown(self.path),
            kind: kind.to_owned(),
            from: self.from.map(check::shown),
            sha256: self.after.map(Version::bytes).transpose()?.map(crate::text::sha256),
        })
    }
}
