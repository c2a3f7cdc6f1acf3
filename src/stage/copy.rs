//! Copies listed files, less all that a run must not see.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::fs::{AtFlags, Stat};

use super::folder::{Folder, Node, split};
use super::list::is_never_staged;
use super::objects::{Id, Kind, Packed, Packer, Sha1, Type, blob_id};
use crate::error::{Context, Result};
use crate::event::Event;
use crate::finding::{Finding, Severity};
use crate::scope::Scope;

/// A larger file is streamed.
const CHUNK: u64 = 1 << 20;
/// The files that a thread takes at a time. Fewer are not worth a second thread.
const BATCH: usize = 256;

/// A file as it was staged for a run that may write.
pub struct Original {
    pub kind: Kind,
    pub id: Id,
    pub content: Packed,
    pub modified: i64,
    /// Absent where it cannot vouch for the file.
    pub stamp: Option<Stamp>,
}

/// While this is the same, so is the content: no process can set a change time. The access time is there because
/// tmpfs does not count a write through `mmap` as a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    pub changed: (i64, i64),
    accessed: (i64, i64),
}

impl From<Stat> for Stamp {
    fn from(stat: Stat) -> Self {
        Self {
            inode: stat.st_ino as _,
            changed: (stat.st_ctime as _, stat.st_ctime_nsec as _),
            accessed: (stat.st_atime as _, stat.st_atime_nsec as _),
        }
    }
}

#[derive(Default)]
pub struct Copied {
    pub files: Vec<(PathBuf, Option<Original>)>,
    /// Listed, and left out.
    pub withheld: Vec<PathBuf>,
    /// Listed, and folders: submodules and nested repositories.
    pub folders: Vec<PathBuf>,
}

impl Copied {
    pub fn add(&mut self, more: Self) {
        self.files.extend(more.files);
        self.withheld.extend(more.withheld);
        self.folders.extend(more.folders);
    }
}

pub struct Copier<'a> {
    pub scope: &'a Scope,
    pub from: &'a Path,
    pub to: &'a Path,
    /// What the path rules call `from`.
    pub known_as: &'a Path,
    /// Where to keep the originals, for a run that may write.
    pub packs: Option<&'a Path>,
}

impl Copier<'_> {
    pub fn copy(&self, mut paths: Vec<PathBuf>) -> Result<Copied> {
        // By folder, so that each is opened once.
        paths.sort_by_cached_key(|path| (split(path).0.as_os_str().to_owned(), split(path).1.to_owned()));
        paths.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
        let (batches, next) = (paths.chunks(BATCH).collect::<Vec<_>>(), AtomicUsize::new(0));
        let work = || self.work(std::iter::from_fn(|| batches.get(next.fetch_add(1, Ordering::Relaxed)).copied()));
        std::thread::scope(|threads| {
            let other = (batches.len() > 1).then(|| threads.spawn(work));
            let mut copied = work()?;
            if let Some(other) = other {
                copied.add(other.join().expect("copying does not panic")?);
            }
            Ok(copied)
        })
    }

    fn work<'p>(&self, batches: impl Iterator<Item = &'p [PathBuf]>) -> Result<Copied> {
        let open = |path: &Path| Folder::open(path).context(format_args!("cannot open {}", path.display()));
        let (from, to) = (open(self.from)?, open(self.to)?);
        let packer = self.packs.map(Packer::new);
        let mut worker = Worker { scope: self.scope, packer, buffer: Vec::new(), copied: Copied::default() };
        for paths in batches.flat_map(|batch| batch.chunk_by(|a, b| split(a).0.as_os_str() == split(b).0.as_os_str())) {
            let (shown, withheld): (Vec<_>, Vec<_>) = paths.iter().partition(|path| self.may_show(path));
            worker.copied.withheld.extend(withheld.into_iter().cloned());
            let Some(parent) = shown.first().map(|path| split(path).0) else { continue };
            let failure = |path: &Path| format!("cannot stage {}", path.display());
            // Git still lists the files of a folder that has become a link.
            let Some(source) = from.below(parent).context(failure(parent))? else { continue };
            let target = to.make(parent).context(failure(parent))?;
            for path in shown {
                worker.copy(&source, &target, path).context(format_args!("cannot stage {}", path.display()))?;
            }
        }
        worker.packer.as_mut().map_or(Ok(()), Packer::seal).context("cannot keep the staged files")?;
        Ok(worker.copied)
    }

    fn may_show(&self, path: &Path) -> bool {
        let (Scope { permit, unstaged, .. }, known) = (self.scope, self.known_as.join(path));
        if path.iter().any(is_never_staged) || permit.paths.hides(&known) || unstaged.covers_in_any_case(&known) {
            return false;
        }
        let secret = self.scope.redactor.find(path.as_os_str().as_bytes());
        secret.inspect(|name| self.scope.events.emit(holds_secret(path, name))).is_none()
    }
}

struct Worker<'a> {
    scope: &'a Scope,
    packer: Option<Packer>,
    buffer: Vec<u8>,
    copied: Copied,
}

enum Outcome {
    Staged(Option<Original>),
    LeftOut(Event),
}

impl Worker<'_> {
    fn copy(&mut self, source: &Folder, target: &Folder, path: &Path) -> io::Result<()> {
        let name = split(path).1;
        let outcome = match source.node(name) {
            Ok(Node::File(file, metadata)) => self.file(&file, &metadata, target, path)?,
            Ok(Node::Link(to)) => self.link(to.as_os_str(), target, path)?,
            Ok(Node::Folder) => {
                self.copied.folders.push(path.to_owned());
                return target.make(Path::new(name)).map(drop);
            }
            Ok(Node::Absent | Node::Special) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let message = format!("{} is left out of the stage: it cannot be read", path.display());
                Outcome::LeftOut(Event::Notice(Finding::new(Severity::Medium, "stage.unreadable", message)))
            }
            Err(error) => return Err(error),
        };
        match outcome {
            Outcome::Staged(original) => self.copied.files.push((path.to_owned(), original)),
            Outcome::LeftOut(notice) => {
                self.scope.events.emit(notice);
                self.copied.withheld.push(path.to_owned());
            }
        }
        Ok(())
    }

    fn link(&mut self, to: &OsStr, target: &Folder, path: &Path) -> io::Result<Outcome> {
        if let Some(secret) = self.scope.redactor.find(to.as_bytes()) {
            return Ok(Outcome::LeftOut(holds_secret(path, secret)));
        }
        rustix::fs::symlinkat(to, target, split(path).1)?;
        let Some(packer) = &mut self.packer else { return Ok(Outcome::Staged(None)) };
        let id = blob_id(to.as_bytes());
        let content = packer.add(Type::Blob, id, to.len() as u64, to.as_bytes())?;
        Ok(Outcome::Staged(Some(Original { kind: Kind::Link, id, content, modified: 0, stamp: None })))
    }

    fn file(&mut self, source: &File, metadata: &Metadata, target: &Folder, path: &Path) -> io::Result<Outcome> {
        let (name, kind) = (split(path).1, Kind::of_file(metadata.mode()));
        let mut copy = target.create(name, kind as u32 & 0o777)?;
        let is_small = metadata.len() <= CHUNK;
        let mut source = source.take(metadata.len());
        let mut scrubber = self.scope.redactor.scrubber();
        // Each piece is searched before it is written, so no whole secret reaches the disk.
        while self.fill(&mut source)? > 0 {
            if !is_small {
                scrubber.push(&self.buffer);
            }
            if let Some(secret) = if is_small { self.scope.redactor.find(&self.buffer) } else { scrubber.found() } {
                rustix::fs::unlinkat(target, name, AtFlags::empty())?;
                return Ok(Outcome::LeftOut(holds_secret(path, secret)));
            }
            copy.write_all(&self.buffer)?;
            if is_small {
                break;
            }
        }
        copy.set_modified(metadata.modified()?)?;

        let Some(packer) = &mut self.packer else { return Ok(Outcome::Staged(None)) };
        let size = metadata.len() - source.limit();
        let (id, content) = if is_small {
            let id = blob_id(&self.buffer);
            (id, packer.add(Type::Blob, id, size, &self.buffer[..])?)
        } else {
            copy.rewind()?;
            let id = Sha1::of_object(Type::Blob, size).and_all(BufReader::with_capacity(1 << 17, &copy))?.id();
            copy.rewind()?;
            (id, packer.add(Type::Blob, id, size, &copy)?)
        };
        let stamp = Some(rustix::fs::fstat(&copy)?.into());
        Ok(Outcome::Staged(Some(Original { kind, id, content, modified: metadata.mtime(), stamp })))
    }

    fn fill(&mut self, source: &mut io::Take<&File>) -> io::Result<usize> {
        self.buffer.resize(source.limit().min(CHUNK) as usize, 0);
        let mut filled = 0;
        while filled < self.buffer.len() {
            match source.read(&mut self.buffer[filled..])? {
                0 => self.buffer.truncate(filled),
                count => filled += count,
            }
        }
        Ok(filled)
    }
}

fn holds_secret(path: &Path, secret: &str) -> Event {
    let message = format!("{} is left out of the stage: it holds the value of {secret}", path.display());
    let finding = Finding::new(Severity::Medium, "stage.holds-secret", message);
    Event::Notice(finding.fix("take the secret out of it, and replace the secret if it was ever committed"))
}
