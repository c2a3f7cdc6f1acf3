//! The files in a skill's folder, and their digests.

use std::path::{Path, PathBuf};

use super::Digests;
use crate::error::{Error, Result};
use crate::input;
use crate::skill::{Skill, find};
use crate::text::sha256;

const MAX_FILES: usize = 10_000;
pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// What git, skillgate and file managers leave in a folder.
const LITTER: &[&str] = &[".git", ".skillgate", ".DS_Store", "Thumbs.db"];

pub enum Entry {
    File(PathBuf),
    /// A link, and what it says. What it leads to is listed too, if that is inside the repository.
    Link(PathBuf, PathBuf),
}

/// All in the skill's folder but its own file. `.gitignore` is not heeded: an ignored file can still be committed.
pub fn beside(repository: &Path, file: &Path) -> Result<Vec<Entry>> {
    let Some(folder) = file.parent().filter(|folder| *folder != repository) else { return Ok(Vec::new()) };
    let mut entries = below(repository, folder)?;
    entries.retain(|entry| !matches!(entry, Entry::File(path) if path == file));
    Ok(entries)
}

/// All at any depth in `top`, in order.
pub fn below(repository: &Path, top: &Path) -> Result<Vec<Entry>> {
    let shown = find::shown(repository, top);
    let unreadable = |error| Error::invalid("file.unreadable", format!("cannot list {shown}: {error}"));
    let (mut entries, mut folders, mut followed) = (Vec::new(), vec![top.to_owned()], Vec::new());
    let mut count = 0;
    while let Some(folder) = folders.pop() {
        let mut listed: Vec<_> = folder.read_dir().and_then(Iterator::collect::<Result<_, _>>).map_err(unreadable)?;
        listed.sort_by_key(std::fs::DirEntry::file_name);
        count += listed.len();
        if count > MAX_FILES {
            return Err(Error::invalid("file.too-many", format!("{shown} holds over {MAX_FILES} files"))
                .fix("move installed packages and data out of the folder"));
        }
        for entry in listed.iter().filter(|entry| !LITTER.iter().any(|name| entry.file_name() == *name)) {
            let (path, mut kind) = (entry.path(), entry.file_type().map_err(unreadable)?);
            if kind.is_symlink() {
                entries.push(Entry::Link(path.clone(), path.read_link().map_err(unreadable)?));
                let is_new = |real: &PathBuf| real.starts_with(repository) && !followed.contains(real);
                let Some(real) = path.canonicalize().ok().filter(is_new) else { continue };
                kind = real.metadata().map_err(unreadable)?.file_type();
                followed.push(real);
            }
            if kind.is_dir() {
                folders.push(path);
            } else if kind.is_file() {
                entries.push(Entry::File(path));
            }
        }
    }
    Ok(entries)
}

/// `is_seen` tells the files that a run would see, by their paths in the repository.
pub(super) fn digests(repository: &Path, skill: &Skill, is_seen: impl Fn(&Path) -> bool) -> Result<Digests> {
    let name = |path: &Path| find::shown(skill.folder(), path);
    let mut digests = Digests::from([(name(&skill.file), sha256(&skill.source.text))]);
    for entry in beside(repository, &skill.file)? {
        match entry {
            Entry::File(path) if is_seen(path.strip_prefix(repository).unwrap_or(&path)) => {
                let bytes = input::read(&path, &find::shown(repository, &path), MAX_FILE_BYTES)?;
                digests.extend((!is_recording(&name(&path), &bytes)).then(|| (name(&path), digest(&bytes))));
            }
            Entry::File(_) => {}
            Entry::Link(path, target) => {
                digests.insert(format!("{}/(link)", name(&path)), sha256(target.as_os_str().as_encoded_bytes()));
            }
        }
    }
    Ok(digests)
}

/// A record of a run, and no part of the skill. `path` is in the skill's folder.
pub fn is_recording(path: &str, bytes: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Head {
        schema: String,
    }
    path.starts_with("recordings/")
        && path.ends_with(".json")
        && serde_json::from_slice::<Head>(bytes).is_ok_and(|head| head.schema.starts_with("skillgate.recording/"))
}

/// Like git, it takes a file without a NUL for text, whose line endings a checkout may convert.
fn digest(bytes: &[u8]) -> String {
    if bytes.contains(&0) || !bytes.contains(&b'\r') {
        return sha256(bytes);
    }
    let kept = bytes.iter().enumerate().filter(|(at, _)| !bytes[*at..].starts_with(b"\r\n"));
    sha256(kept.map(|(_, byte)| *byte).collect::<Vec<_>>())
}
