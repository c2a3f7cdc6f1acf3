//! Files reached without following a link, whatever is renamed meanwhile.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

pub struct Folder(OwnedFd);

/// What a name in a folder stands for.
pub enum Node {
    Absent,
    File(File, Metadata),
    Link(PathBuf),
    Folder,
    /// A socket, a pipe or a device.
    Special,
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, FOLDER, Mode::empty())?))
    }

    /// Absent where a part of `path` is missing, or is anything but a folder.
    pub fn below(&self, path: &Path) -> io::Result<Option<Self>> {
        match self.descend(path, false) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            other => Ok(Some(other?)),
        }
    }

    /// The same, making what is missing.
    pub fn make(&self, path: &Path) -> io::Result<Self> {
        Ok(self.descend(path, true)?)
    }

    fn descend(&self, path: &Path, make: bool) -> Result<Self, Errno> {
        let mut reached: Option<Self> = None;
        for part in path.components() {
            let Component::Normal(name) = part else { return Err(Errno::INVAL) };
            let parent = reached.as_ref().unwrap_or(self);
            let open = || fs::openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty());
            reached = Some(Self(match open() {
                Err(Errno::NOENT) if make => match fs::mkdirat(parent, name, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => open()?,
                    Err(error) => return Err(error),
                },
                other => other?,
            }));
        }
        reached.map_or_else(|| fs::openat(self, ".", FOLDER, Mode::empty()).map(Self), Ok)
    }

    /// Opens one name. It never waits, not even for a pipe.
    pub fn node(&self, name: &OsStr) -> io::Result<Node> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = match fs::openat(self, name, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(Node::Absent),
            Err(Errno::NXIO) => return Ok(Node::Special),
            Err(Errno::LOOP) => {
                let target = fs::readlinkat(self, name, Vec::new())?;
                return Ok(Node::Link(OsString::from_vec(target.into_bytes()).into()));
            }
            other => File::from(other?),
        };
        let metadata = file.metadata()?;
        Ok(match metadata.file_type() {
            kind if kind.is_file() => Node::File(file, metadata),
            kind if kind.is_dir() => Node::Folder,
            _ => Node::Special,
        })
    }

    /// The same, for a path below this folder.
    pub fn node_at(&self, path: &Path) -> io::Result<Node> {
        let (parent, name) = split(path);
        self.below(parent)?.map_or(Ok(Node::Absent), |folder| folder.node(name))
    }

    /// The first `limit` bytes of `path`, if it is a plain file that can be read.
    pub fn read(&self, path: &Path, limit: u64) -> Option<Vec<u8>> {
        let Ok(Node::File(file, _)) = self.node_at(path) else { return None };
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    pub fn stat(&self, name: &OsStr) -> io::Result<Option<Stat>> {
        match fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            other => Ok(Some(other?)),
        }
    }

    /// Each name, and whether it is a folder.
    pub fn entries(&self) -> io::Result<Vec<(OsString, bool)>> {
        let mut entries = Vec::new();
        for entry in fs::Dir::read_from(self)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                FileType::Unknown => self.stat(name)?.map(|stat| FileType::from_raw_mode(stat.st_mode)),
                kind => Some(kind),
            };
            if name != "." && name != ".." {
                entries.push((name.to_owned(), kind == Some(FileType::Directory)));
            }
        }
        Ok(entries)
    }

    /// A new file, with `mode` less the umask.
    pub fn create(&self, name: &OsStr, mode: u32) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(fs::openat(self, name, flags, Mode::from_raw_mode(mode as _))?.into())
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A relative path's folder and name.
pub fn split(path: &Path) -> (&Path, &OsStr) {
    (path.parent().unwrap_or(Path::new("")), path.file_name().unwrap_or_default())
}
