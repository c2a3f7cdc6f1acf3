//! Makes a commit of a checked change on any parent.
//!
//! Only the difference between what was staged and what the run left is carried over. So a parent that has moved on
//! keeps others' work, and the user's uncommitted work stays out.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::merge::append_log;
use super::store::{Blob, Store};
use crate::changes::{self, Change, Checked, Entry, Tree, Version};
use crate::error::{Error, Result};
use crate::git::printed::LINK;
use crate::permit::PathRules;
use crate::stage::Stage;

const SUBMODULE: u32 = 0o160000;

pub enum Built {
    Commit(String),
    /// The parent has all of it already.
    Nothing,
    Conflict(Vec<PathBuf>),
}

pub struct Builder<'a> {
    store: Store<'a>,
    stage: &'a Stage,
    change: &'a Checked,
    /// For each entry, its versions before and after.
    stored: Vec<[Option<Stored>; 2]>,
}

/// The ids of some content: as it is, and as `git add` would convert it.
struct Stored {
    raw: String,
    converted: String,
}

enum Carried {
    /// The entry as it would land, and its line in the new tree.
    As(Entry, Option<Blob>),
    Already,
    Conflict,
}

impl<'a> Builder<'a> {
    pub fn new(store: Store<'a>, stage: &'a Stage, change: &'a Checked) -> Result<Self> {
        let paths = || change.entries.iter().map(|entry| &*entry.path);
        let unfit = |path: &Path, why: &str| {
            Error::blocked("deliver.cannot-commit", format!("{} cannot be committed: {why}", path.display()))
                .fix("leave it out of `write-paths`, or use `deliver: apply`")
        };
        if let Some(path) = paths().find(|path| stage.nested.iter().any(|nested| path.starts_with(nested))) {
            return Err(unfit(path, "it is in a submodule or a nested repository"));
        }
        let filters = store.filters(paths())?;
        let mut written = change.entries.iter().filter(|entry| entry.after.is_some());
        if let Some(entry) = written.find(|entry| filters.get(&entry.path).is_some_and(|filter| filter == "lfs")) {
            return Err(unfit(&entry.path, "Git LFS uploads by a hook, and skillgate runs none"));
        }

        let versions = change.entries.iter().flat_map(|entry| entry.before.iter().chain(&entry.after));
        let mut ids = store.write(versions.map(Version::bytes))?.into_iter();
        let mut store_one = |path: &Path, version: &Option<Version>| -> Result<_> {
            let Some((version, raw)) = version.as_ref().and_then(|it| Some((it, ids.next()?))) else { return Ok(None) };
            let bytes = version.bytes()?;
            let may_differ = !version.is_link() && (filters.contains_key(path) || bytes.contains(&b'\r'));
            let converted = if may_differ { store.write_converted(path, &bytes)? } else { raw.clone() };
            Ok(Some(Stored { raw, converted }))
        };
        let stored =
            change.entries.iter().map(|it| Ok([store_one(&it.path, &it.before)?, store_one(&it.path, &it.after)?]));
        let stored = stored.collect::<Result<_>>()?;
        Ok(Self { store, stage, change, stored })
    }

    /// What lands is checked again, since merging makes new content and the parent has links of its own.
    pub fn build(&self, parent: &str) -> Result<Built> {
        let tree = self.store.tree(parent)?;
        let (mut landing, mut edits, mut conflicts) = (Change::default(), BTreeMap::new(), Vec::new());
        for (entry, stored) in self.change.entries.iter().zip(&self.stored) {
            match self.carry(entry, stored, tree.get(&entry.path))? {
                Carried::As(_, blob) if blob.as_ref() == tree.get(&entry.path) => {}
                Carried::As(landed, blob) => {
                    landing.entries.push(landed);
                    edits.insert(&*entry.path, blob);
                }
                Carried::Already => {}
                Carried::Conflict => conflicts.push(entry.path.clone()),
            }
        }
        // Renaming a file that the parent lacks would bring it back, or publish it for the first time.
        let renames = self.change.items().into_iter().filter(|item| edits.contains_key(item.path));
        conflicts.extend(renames.filter_map(|item| item.from).filter(|from| !tree.contains_key(*from)).map(Into::into));
        if !conflicts.is_empty() {
            return Ok(Built::Conflict(conflicts));
        }
        if edits.is_empty() {
            return Ok(Built::Nothing);
        }
        let scope = self.store.scope;
        changes::check(landing, &scope.permit, &scope.redactor, &self.ground(&tree)?)?;
        Ok(self.store.commit(parent, &edits)?.map_or_else(Built::Conflict, Built::Commit))
    }

    fn carry(&self, entry: &Entry, [before, after]: &[Option<Stored>; 2], theirs: Option<&Blob>) -> Result<Carried> {
        let their_id = theirs.map(|blob| &*blob.id);
        // Git leaves a file unconverted that was committed so.
        let is_raw = before.as_ref().is_some_and(|it| it.raw != it.converted && Some(&*it.raw) == their_id);
        let [base, ours] =
            [before, after].map(|it| it.as_ref().map(|it| if is_raw { &*it.raw } else { &it.converted }));
        let was = entry.before.as_ref().map(|before| before.kind as u32);
        if theirs.is_some_and(|it| it.mode == SUBMODULE || was.is_some_and(|was| (was == LINK) != (it.mode == LINK))) {
            return Ok(Carried::Conflict);
        }
        let Some((version, ours)) = entry.after.as_ref().zip(ours) else {
            return Ok(if their_id.is_none_or(|id| Some(id) == base) {
                Carried::As(entry.clone(), None)
            } else {
                Carried::Conflict
            });
        };
        let mode = theirs.filter(|_| was == Some(version.kind as u32)).map_or(version.kind as u32, |blob| blob.mode);
        let landed = |id: &str| Carried::As(entry.clone(), Some(Blob { mode, id: id.to_owned() }));
        if their_id == base {
            return Ok(landed(ours));
        }
        if let Some(id) = their_id.filter(|_| base == Some(ours) && !version.is_link()) {
            return Ok(landed(id));
        }
        let is_same = their_id == Some(ours) && theirs.is_some_and(|blob| blob.mode == mode);
        let unmerged = if is_same { Carried::Already } else { Carried::Conflict };
        if version.is_link() || was == Some(LINK) || theirs.is_some_and(|blob| blob.mode == LINK) {
            return Ok(unmerged);
        }

        let ids = [base, Some(ours), their_id];
        let mut read = self.store.read(ids.into_iter().flatten())?.into_iter();
        let [base_text, our_text, their_text] = ids.map(|id| id.and_then(|_| read.next()).unwrap_or_default());
        let merged = match append_log(&entry.path, &base_text, &our_text, &their_text) {
            None if base.is_some() && theirs.is_some() && !is_same => {
                self.store.merge(&base_text, &our_text, &their_text)?
            }
            joined => joined,
        };
        let Some(merged) = merged else { return Ok(unmerged) };
        let id = self.store.write([Ok(&merged)])?.concat();
        let [before, after] = [their_text, merged].map(|text| Some(Version::new(version.kind, text)));
        Ok(Carried::As(Entry { path: entry.path.clone(), before, after }, Some(Blob { mode, id })))
    }

    fn ground(&self, tree: &BTreeMap<PathBuf, Blob>) -> Result<Tree> {
        let links = || tree.iter().filter(|(_, blob)| blob.mode == LINK);
        let targets = self.store.read(links().map(|(_, blob)| &*blob.id))?;
        let rules: &PathRules = &self.store.scope.permit.paths;
        Ok(Tree {
            links: links().zip(targets).map(|((path, _), to)| (path.clone(), OsString::from_vec(to).into())).collect(),
            unseen: tree.keys().filter(|path| rules.hides(path)).chain(&self.stage.withheld).cloned().collect(),
        })
    }
}
