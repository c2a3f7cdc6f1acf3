//! Folders and files under `.skillgate`, which only their owner can read.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};

/// Makes `.skillgate/PATH` in the repository. `.skillgate` ignores itself in git.
pub fn private_folder(repository: &Path, path: &str) -> Result<PathBuf> {
    let top = repository.join(".skillgate");
    let folder = top.join(path);
    // A checkout can hold a link there, which would send what we write somewhere else.
    if let Some(link) = folder.ancestors().take_while(|part| *part != repository).find(|part| part.is_symlink()) {
        return Err(Error::blocked("record.linked-folder", format!("{} is a link", link.display())).fix("remove it"));
    }
    owner_only()?.recursive(true).create(&folder).context(format_args!("cannot make {}", folder.display()))?;
    let ignore = top.join(".gitignore");
    if !ignore.exists() {
        write_private(&ignore, b"*\n")?;
    }
    Ok(folder)
}

#[cfg(unix)]
fn owner_only() -> Result<DirBuilder> {
    let mut builder = DirBuilder::new();
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    Ok(builder)
}

#[cfg(not(unix))]
fn owner_only() -> Result<DirBuilder> {
    Err(crate::platform::needs_unix("a folder that only its owner can read"))
}

/// Puts a whole file in place, or leaves the old one.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().context(format_args!("cannot write {}", path.display()))
}

/// Adds a line to a file that has one writer. On a full disk no part of it stays, to spoil the next.
pub fn append_whole(file: &mut std::fs::File, line: &[u8]) -> io::Result<()> {
    let length = file.metadata()?.len();
    file.write_all(line).inspect_err(|_| drop(file.set_len(length)))
}
