//! A temporary folder, such as that of a stage. It goes with its run, or with the next one if its run was killed.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode};

use super::Folder;
use crate::env::Env;
use crate::error::{Context, Result};

pub const PREFIX: &str = "skillgate-stage-";
/// Made once the lock is held. Without it, a folder is taken for a stale one only while it is empty.
const MARK: &str = "locked";
const MAX_TRIES: usize = 20;
const MAX_OPEN_FOLDERS: usize = 64;

pub struct Temp {
    path: PathBuf,
    /// The kernel lets go of it however the run ends.
    _lock: File,
}

impl Temp {
    pub fn create(env: &Env) -> Result<Self> {
        let parent = Path::new(env.get("TMPDIR").unwrap_or("/tmp"));
        let create = || -> io::Result<Self> {
            let mut builder = tempfile::Builder::new();
            let path = builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?.keep();
            let lock = File::open(&path)?;
            lock.lock()?;
            File::create(path.join(MARK))?;
            Ok(Self { path, _lock: lock })
        };
        sweep(parent);
        // Another run's sweep can take the folder before it is locked.
        let is_swept = |made: &io::Result<Self>| made.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::NotFound);
        let made = std::iter::repeat_with(create).take(MAX_TRIES).find(|made| !is_swept(made));
        made.unwrap_or_else(create)
            .context(format_args!("cannot make a temporary folder in {}", parent.display()))
            .map_err(|error| error.fix("set TMPDIR to a folder with room for a copy of the repository"))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Temp {
    fn drop(&mut self) {
        let _ = remove(&self.path);
    }
}

fn sweep(parent: &Path) {
    let entries = parent.read_dir().into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())) {
        let is_ours = entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw());
        if is_ours
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            let path = entry.path();
            let _ = if path.join(MARK).exists() { remove(&path) } else { std::fs::remove_dir(&path) };
        }
    }
}

/// Unlike `remove_dir_all`, it copes with folders of any mode, nested to any depth.
fn remove(path: &Path) -> io::Result<()> {
    let top = Folder::open(path)?;
    let mut left = top.entries()?;
    // The mark goes last, so that a removal which is cut short is taken up again.
    left.sort_by_key(|(name, _)| name != MARK);
    while let Some((name, is_folder)) = left.pop() {
        remove_entry(&top, &name, is_folder, 0, &top, &mut left)?;
    }
    std::fs::remove_dir(path)
}

/// What lies too deep is moved up to `top`, and added to `left`.
fn remove_entry(
    parent: &Folder,
    name: &OsStr,
    is_folder: bool,
    depth: usize,
    top: &Folder,
    left: &mut Vec<(OsString, bool)>,
) -> io::Result<()> {
    if !is_folder {
        return Ok(fs::unlinkat(parent, name, AtFlags::empty())?);
    }
    fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
    if depth == MAX_OPEN_FOLDERS {
        let moved = crate::text::random_hex(8);
        fs::renameat(parent, name, top, &moved)?;
        left.push((moved.into(), true));
        return Ok(());
    }
    if let Some(folder) = parent.below(Path::new(name))? {
        for (name, is_folder) in folder.entries()? {
            remove_entry(&folder, &name, is_folder, depth + 1, top, left)?;
        }
    }
    Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}
