//! A run's folder, read with care: a checkout can put anything there, so no link is followed.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, statat};

use super::{Entry, State};
use crate::record::RECORD_FILE;

const RUNS: &str = ".skillgate/runs";
const MAX_RECORD: u64 = 16 << 20;

/// Inode, size and time of change: a record is replaced whole, so these tell one version from the next.
pub type Stamp = (u64, i64, i64, i64);

pub struct RunFolder {
    id: String,
    pub path: PathBuf,
}

impl RunFolder {
    /// Absent unless `id` names a real folder among the runs.
    pub fn find(repository: &Path, id: &str) -> Option<Self> {
        let folder = is_plain_name(id).then(|| Self::at(repository, id))?;
        folder.path.canonicalize().is_ok_and(|real| real == folder.path && real.is_dir()).then_some(folder)
    }

    pub(super) fn at(repository: &Path, id: &str) -> Self {
        Self { id: id.to_owned(), path: repository.join(RUNS).join(id) }
    }

    /// A run holds a lock on its folder, which dies with it.
    pub fn is_running(&self) -> bool {
        File::open(&self.path).is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn entry(&self) -> Entry {
        let read = || match self.read(RECORD_FILE, MAX_RECORD) {
            Ok((bytes, false)) => Entry::of_record(&self.id, &bytes),
            Ok((_, true)) => Entry::unreadable(&self.id, "run.json is over the limit of 16 MiB".to_owned()),
            Err(error) => Entry::unreadable(&self.id, format!("run.json cannot be read: {error}")),
        };
        match read() {
            entry if !matches!(entry.status, State::Killed | State::Unreadable) => entry,
            entry if self.is_running() => Entry { status: State::Running, reason: None, ..entry },
            // It may have ended between the two looks.
            _ => read(),
        }
    }

    /// Null where it cannot be read; `entry` says why.
    pub fn record(&self) -> serde_json::Value {
        let read = self.read(RECORD_FILE, MAX_RECORD).ok();
        read.and_then(|(bytes, _)| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub fn open(&self, name: &str) -> io::Result<File> {
        if !is_plain_name(name) {
            return Err(ErrorKind::NotFound.into());
        }
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(self.path.join(name))?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a file")) }
    }

    /// At most `limit` bytes, and whether there are more.
    pub fn read(&self, name: &str, limit: u64) -> io::Result<(Vec<u8>, bool)> {
        let mut bytes = Vec::with_capacity(8 << 10);
        let more = self.open(name)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit;
        bytes.truncate(limit as usize);
        Ok((bytes, more))
    }

    /// The names and sizes of its files.
    pub fn files(&self) -> Vec<(String, u64)> {
        let file = |entry: std::fs::DirEntry| {
            let size = entry.metadata().ok().filter(|facts| facts.is_file())?.len();
            Some((entry.file_name().into_string().ok().filter(|name| is_plain_name(name))?, size))
        };
        let mut files: Vec<_> = self.path.read_dir().into_iter().flatten().flatten().filter_map(file).collect();
        files.sort();
        files
    }
}

/// One part of a path, which needs no escaping in a URL.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// The folder of runs, if there is one, and the folders in it.
pub(super) fn list(repository: &Path) -> io::Result<(Option<File>, Vec<String>)> {
    let runs = repository.join(RUNS);
    match runs.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok((None, Vec::new())),
        Ok(real) if real != runs => return Err(io::Error::other("it is reached through a link")),
        other => other?,
    };
    let mut names = Vec::new();
    for entry in runs.read_dir()? {
        let entry = entry?;
        names.extend(entry.file_type()?.is_dir().then(|| entry.file_name().to_string_lossy().into_owned()));
    }
    Ok((Some(File::open(runs)?), names))
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
pub(super) fn stamp(runs: &File, id: &str) -> Option<Stamp> {
    let facts = statat(runs, [id, RECORD_FILE].join("/"), AtFlags::SYMLINK_NOFOLLOW).ok()?;
    Some((facts.st_ino as u64, facts.st_size as i64, facts.st_ctime as i64, facts.st_ctime_nsec as i64))
}
