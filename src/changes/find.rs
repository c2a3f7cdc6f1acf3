//! Compares the stage with what was staged. It runs no program there, and reads nothing of its `.git`.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::check::{shown, too_large};
use super::ignores::By;
use super::{Change, Entry, Host, Version};
use crate::error::{Context, Result};
use crate::finding::Finding;
use crate::scope::Scope;
use crate::stage::objects::{Id, Kind, Sha1, Type, blob_id};
use crate::stage::{Folder, Node, Original, Stage, Stamp};

const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 100;
const MAX_PATH: usize = 3_000;

pub fn find(scope: &Scope, stage: &Stage, host: &Host) -> Result<Change> {
    let mut search = Search {
        scope,
        stage,
        host,
        seen: vec![false; stage.originals.len()],
        by_size: None,
        room: scope.permit.limits.change.0,
        change: Change::default(),
    };
    let root = Folder::open(stage.root());
    root.and_then(|root| search.folder(&root, Path::new(""), Ignored::default())).context("cannot read the stage")?;
    let Search { mut change, seen, .. } = search;
    if change.entries.len() + change.faults.len() > MAX_ENTRIES {
        let finding = Finding::high("change.too-many-files", format!("the run changed over {MAX_ENTRIES} files"));
        return Ok(Change { entries: Vec::new(), faults: vec![finding.fix("list what is scratch in .gitignore")] });
    }
    let gone = stage.originals.iter().zip(seen).filter(|(_, seen)| !seen).map(|(original, _)| original);
    change.entries.extend(gone.map(|(path, was)| Entry { path: path.clone(), before: Some(was.into()), after: None }));
    change.entries.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(change)
}

/// The kind and the id of a file or a link. A file is streamed.
pub fn identify(node: &Node) -> io::Result<Option<(Kind, Id)>> {
    Ok(match node {
        Node::File(file, metadata) => {
            let content = BufReader::with_capacity(1 << 16, file.take(metadata.len()));
            Some((Kind::of_file(metadata.mode()), Sha1::of_object(Type::Blob, metadata.len()).and_all(content)?.id()))
        }
        Node::Link(target) => Some((Kind::Link, blob_id(target.as_os_str().as_bytes()))),
        Node::Absent | Node::Folder | Node::Special => None,
    })
}

/// Whether a path is ignored by the rules as the run left them, and as it found them.
#[derive(Clone, Copy, Default)]
struct Ignored {
    now: bool,
    at_first: bool,
}

struct Search<'a> {
    scope: &'a Scope,
    stage: &'a Stage,
    host: &'a Host<'a>,
    /// For each original, whether its path still holds a file.
    seen: Vec<bool>,
    by_size: Option<HashMap<u64, Vec<&'a Original>>>,
    /// How much more new content may be held.
    room: u64,
    change: Change,
}

impl<'a> Search<'a> {
    fn folder(&mut self, folder: &Folder, at: &Path, above: Ignored) -> io::Result<()> {
        for (name, is_folder) in folder.entries()? {
            let path = at.join(&name);
            if self.change.entries.len() + self.change.faults.len() > MAX_ENTRIES {
                break;
            }
            if path == Path::new(".git") || self.stage.furniture.iter().any(|it| it.as_os_str() == path.as_os_str()) {
                continue;
            }
            match self.entry(folder, &name, &path, is_folder, above) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    self.fault("change.unreadable", &path, "cannot be read", "leave it readable by its owner");
                }
                other => other?,
            }
        }
        Ok(())
    }

    fn entry(&mut self, parent: &Folder, name: &OsStr, path: &Path, is_folder: bool, above: Ignored) -> io::Result<()> {
        if !is_folder && let Some(position) = self.stage.position(path) {
            self.seen[position] = true;
            let original = &self.stage.originals[position].1;
            if original.stamp.is_some() && original.stamp == parent.stat(name)?.map(Stamp::from) {
                return Ok(());
            }
            return self.file(parent.node(name)?, path, Some(original));
        }
        let is_known = is_folder && self.stage.had(path);
        let names = |by| self.host.ignores.name(by, path, is_folder);
        let ignored = Ignored { now: above.now || names(By::Stage), at_first: above.at_first || names(By::Host) };
        // The run may make scratch of more, but cannot keep a protected path from the check that way.
        let is_scratch = ignored.now && (ignored.at_first || !is_folder && !self.is_protected(path));
        if is_scratch && !is_known {
            return Ok(());
        }
        if !is_folder {
            return self.file(parent.node(name)?, path, None);
        }
        if name.eq_ignore_ascii_case(".git") {
            self.change.faults.extend(
                self.scope
                    .permit
                    .paths
                    .check_write(path)
                    .err()
                    .map(|finding| finding.fix("make or clone other repositories in /tmp")),
            );
        } else if !is_known && (path.iter().count() > MAX_DEPTH || path.as_os_str().len() > MAX_PATH) {
            self.fault("change.too-deep", path, "is nested too deeply", "use a shorter path");
        } else if let Some(folder) = parent.below(Path::new(name))? {
            self.folder(&folder, path, ignored)?;
        }
        Ok(())
    }

    fn is_protected(&self, path: &Path) -> bool {
        self.scope.permit.paths.protected.covers_in_any_case(path)
    }

    fn file(&mut self, node: Node, path: &Path, original: Option<&'a Original>) -> io::Result<()> {
        let after = match node {
            Node::Link(target) => Version::new(Kind::Link, target.into_os_string().into_encoded_bytes()),
            Node::File(ref file, ref metadata) => match self.staged_twin(&node, metadata.len(), original)? {
                Some(version) => version,
                None if metadata.len() > self.room => {
                    self.change.faults.push(too_large(path, self.scope.permit.limits.change));
                    self.by_size = Some(HashMap::new());
                    return Ok(());
                }
                None => {
                    let mut bytes = Vec::new();
                    io::Seek::rewind(&mut &*file)?;
                    self.room -= file.take(metadata.len()).read_to_end(&mut bytes)? as u64;
                    Version::new(Kind::of_file(metadata.mode()), bytes)
                }
            },
            Node::Special => {
                self.fault("change.special-file", path, "is a socket, a pipe or a device", "make it in /tmp");
                return Ok(());
            }
            // Only while the sandbox runs, and the last search comes after that.
            Node::Absent | Node::Folder => return Ok(()),
        };
        if original.is_none_or(|original| (original.kind, original.id) != (after.kind, after.id)) {
            let before = original.map(Version::from);
            self.change.entries.push(Entry { path: path.to_owned(), before, after: Some(after) });
        }
        Ok(())
    }

    /// Content that was staged need not be held again, so a large file can be read, renamed or made executable.
    fn staged_twin(&mut self, node: &Node, size: u64, original: Option<&'a Original>) -> io::Result<Option<Version>> {
        let own = original.filter(|original| original.content.size == size);
        let by_size = || {
            let mut by_size = HashMap::<_, Vec<_>>::new();
            self.stage.originals.iter().for_each(|(_, it)| by_size.entry(it.content.size).or_default().push(it));
            by_size
        };
        let is_large = size > self.room.min(1 << 20);
        let others = is_large.then(|| self.by_size.get_or_insert_with(by_size).get_mut(&size)).flatten();
        if own.is_none() && others.as_ref().is_none_or(|others| others.is_empty()) {
            return Ok(None);
        }
        let Some((kind, id)) = identify(node)? else { return Ok(None) };
        // Each is used once, or many hard links to one large file would take for ever.
        let other = || others.and_then(|it| Some(it.swap_remove(it.iter().position(|other| other.id == id)?)));
        Ok(own.filter(|own| own.id == id).or_else(other).map(|twin| Version { kind, ..Version::from(twin) }))
    }

    fn fault(&mut self, rule: &str, path: &Path, what: &str, fix: &str) {
        self.change.faults.push(Finding::high(rule, format!("{} {what}", shown(path))).fix(fix));
    }
}
