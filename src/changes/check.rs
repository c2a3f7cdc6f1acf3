//! The rules that a whole change must pass, wherever it comes from and wherever it goes.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Change, Entry, links, patch};
use crate::config::Size;
use crate::error::{Error, Result, Status};
use crate::finding::Finding;
use crate::permit::Permit;
use crate::secret::{Redactor, formats};

const MAX_FINDINGS: usize = 200;

/// The tree that a change would land on, as it is without the change.
pub trait Ground {
    /// The links that belong to it.
    fn links(&self) -> Vec<PathBuf>;
    /// Where `path` leads, if it is a link.
    fn link(&self, path: &Path) -> Option<PathBuf>;
    /// Whether `path` is, or is a folder with, something that the run was kept from seeing.
    fn keeps_unseen(&self, path: &Path) -> bool;
}

/// A change that has passed. Only `check` makes one.
pub struct Checked(Change);

impl std::ops::Deref for Checked {
    type Target = Change;

    fn deref(&self) -> &Change {
        &self.0
    }
}

/// One failure blocks all of it. The error names each path and rule.
pub fn check(change: Change, permit: &Permit, redactor: &Redactor, ground: &impl Ground) -> Result<Checked> {
    let mut findings = change.faults.clone();
    findings.extend(change.entries.iter().filter_map(|entry| path(entry, permit, ground).err()));
    findings.extend(links::check(&change, &permit.paths, ground)?);
    match size(&change, permit.limits.change) {
        Some(finding) => findings.push(finding),
        None => findings.extend(secrets(&change, redactor)?),
    }
    if findings.is_empty() {
        return Ok(Checked(change));
    }
    if findings.len() > MAX_FINDINGS {
        let more = findings.drain(MAX_FINDINGS..).count();
        findings.push(Finding::high("change.more", format!("{more} more failures are not listed")));
    }
    // A name may be the very token that is refused.
    for finding in &mut findings {
        finding.message = String::from_utf8_lossy(&patch::mask_tokens(finding.message.as_bytes())).into_owned();
    }
    Err(Error { status: Status::Blocked, findings })
}

fn path(entry: &Entry, permit: &Permit, ground: &impl Ground) -> Result<(), Finding> {
    permit.paths.check_write(&entry.path)?;
    if entry.path.iter().any(|part| passes_for_git(&part.to_string_lossy())) {
        let message = format!("{} is protected: other systems take it for .git", shown(&entry.path));
        return Err(Finding::high("change.protected-path", message).fix("use another name"));
    }
    if entry.before.is_none() && ground.keeps_unseen(&entry.path) {
        let message = format!("{} would replace something that this run was not shown", shown(&entry.path));
        return Err(Finding::high("change.unseen-file", message).fix("write another file"));
    }
    Ok(())
}

/// The spellings that NTFS and HFS+ read as `.git`.
fn passes_for_git(name: &str) -> bool {
    let is_skipped =
        |c: char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    name.replace(is_skipped, "")
        .to_lowercase()
        .split('\\')
        .any(|part| matches!(part.split(':').next().unwrap_or(part).trim_end_matches(['.', ' ']), ".git" | "git~1"))
}

/// Each new or changed file counts in full. One that only moved, or changed its mode, counts nothing.
fn size(change: &Change, limit: Size) -> Option<Finding> {
    let mut replaced = BTreeMap::<_, usize>::new();
    change.entries.iter().flat_map(|entry| &entry.before).for_each(|was| *replaced.entry(was.id).or_default() += 1);
    let mut total = 0;
    change.entries.iter().find_map(|entry| {
        let after = entry.after.as_ref()?;
        match replaced.get_mut(&after.id).filter(|count| **count > 0) {
            Some(count) => *count -= 1,
            None => total += after.size(),
        }
        (total > limit.0).then(|| too_large(&entry.path, limit))
    })
}

pub(super) fn too_large(path: &Path, limit: Size) -> Finding {
    Finding::high("change.too-large", format!("{} takes the change over its limit of {limit}", shown(path)))
        .fix("write less, keep scratch in /tmp, or raise `limits.change`")
}

fn secrets(change: &Change, redactor: &Redactor) -> Result<Vec<Finding>> {
    let (mut findings, mut known) = (Vec::new(), None);
    for entry in &change.entries {
        let Some(after) = &entry.after else { continue };
        let (content, path) = (after.bytes()?, shown(&entry.path));
        for (place, bytes) in [("the name of ", entry.path.as_os_str().as_bytes()), ("", &content)] {
            if let Some(name) = redactor.find(bytes) {
                let message = format!("{place}{path} holds the value of {name}");
                findings.push(Finding::high("change.secret", message).fix("write the secret's name, not its value"));
                continue;
            }
            let tokens = formats::find(bytes);
            if !tokens.is_empty() && known.is_none() {
                known = Some(tokens_before(change)?);
            }
            let is_new =
                |token: &&formats::Token| known.iter().all(|known| !known.contains(&bytes[token.range.clone()]));
            findings.extend(tokens.iter().find(is_new).map(|token| {
                let message = format!("{place}{path} adds what looks like a credential ({})", token.kind);
                Finding::high("change.token", message).fix("leave it out, or use a plainly made-up one")
            }));
        }
    }
    Ok(findings)
}

/// The tokens that the changed files held already. The change does not add those.
fn tokens_before(change: &Change) -> Result<BTreeSet<Vec<u8>>> {
    let mut known = BTreeSet::new();
    for entry in &change.entries {
        let Some(before) = &entry.before else { continue };
        for bytes in [entry.path.as_os_str().as_bytes(), &before.bytes()?] {
            known.extend(formats::find(bytes).into_iter().map(|token| bytes[token.range].to_vec()));
        }
    }
    Ok(known)
}

/// A path for a message: on one line, and with no token in it.
pub(super) fn shown(path: &Path) -> String {
    let masked = patch::mask_tokens(path.as_os_str().as_bytes());
    String::from_utf8_lossy(&masked).replace('\n', "\\n")
}

#[cfg(test)]
mod tests {
    use super::passes_for_git;

    #[test]
    fn other_systems_spellings_of_git_are_told_from_names_that_only_start_alike() {
        for name in [".git.", ".GIT ", "GIT~1", ".g\u{200c}it", ".git::$INDEX_ALLOCATION", "a\\.git"] {
            assert!(passes_for_git(name), "{name}");
        }
        for name in [".gitignore", ".github", "git", "x.git", "git~2"] {
            assert!(!passes_for_git(name), "{name}");
        }
    }
}
