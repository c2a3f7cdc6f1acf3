//! The store on a laptop: `.skillgate/state`, under a lock that dies with its holder.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::{Durability, Edit, Files};
use crate::error::{Context, Result};
use crate::input;
use crate::private::{append_whole, private_folder};

pub struct Folder {
    repository: PathBuf,
    root: PathBuf,
}

impl Folder {
    pub fn of(repository: &Path) -> Self {
        Self { repository: repository.to_owned(), root: repository.join(".skillgate/state") }
    }

    /// Held until the file is dropped.
    pub fn lock(&self) -> Result<File> {
        let folder = File::open(private_folder(&self.repository, "state")?);
        folder.and_then(|folder| folder.lock().map(|()| folder)).context("cannot lock the state store")
    }

    pub fn apply(&self, edits: &[Edit], durability: Durability) -> Result<()> {
        for edit in edits {
            let (folder, _) = edit.path.split_once('/').unwrap_or_default();
            let folder = private_folder(&self.repository, &format!("state/{folder}"))?;
            let file = self.root.join(&edit.path);
            let written = match durability {
                Durability::Synced if !edit.append => self.replace(&folder, &file, &edit.bytes),
                _ => write_in_place(&file, edit),
            };
            written.context(format_args!("cannot write {}", file.display()))?;
        }
        Ok(())
    }

    fn replace(&self, folder: &Path, file: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut next = tempfile::NamedTempFile::new_in(folder)?;
        next.write_all(bytes)?;
        next.as_file().sync_all()?;
        next.persist(file)?;
        // Any of the folders on the way may be new as well.
        let mut folders = folder.ancestors().take_while(|folder| folder.starts_with(&self.repository));
        folders.try_for_each(|folder| File::open(folder)?.sync_all())
    }
}

/// Neither renames nor empties the file: ext4 takes both as a request to start writing to the disk.
fn write_in_place(path: &Path, edit: &Edit) -> io::Result<()> {
    let mut options = File::options();
    options.write(true).append(edit.append).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    let mut file = options.open(path)?;
    if edit.append {
        return append_whole(&mut file, &edit.bytes);
    }
    file.write_all(&edit.bytes)?;
    file.set_len(edit.bytes.len() as u64)
}

impl Files for Folder {
    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let entries = present(self.root.join(folder).read_dir()).context("cannot list the state store")?;
        let paths = entries.into_iter().flatten().map(|entry| Ok(format!("{folder}/{}", entry?.file_name().display())));
        paths.collect::<io::Result<_>>().context("cannot list the state store")
    }

    fn read(&self, paths: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        let files = paths.iter().map(|path| self.root.join(path));
        files
            .map(|file| {
                present(input::bytes(&file, input::MAX_STORED)).context(format_args!("cannot read {}", file.display()))
            })
            .collect()
    }
}

fn present<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    found.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}
