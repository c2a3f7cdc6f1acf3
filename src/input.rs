//! Reads a whole file, up to a limit. A checkout can hold a link to a pipe or a device, which would never end.

use std::fs::{File, FileType};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use crate::error::{Error, Result};

/// For what skillgate wrote itself: records, journals and the state store's files.
pub const MAX_STORED: u64 = 256 << 20;

/// What every version of a stored format has, and so all that can be read of an unknown one.
#[derive(serde::Deserialize)]
pub struct Versioned {
    pub version: u32,
}

/// An ordinary file of up to `limit` bytes, which is a whole number of MiB.
pub fn bytes(file: &Path, limit: u64) -> io::Result<Vec<u8>> {
    whole(open(file, FileType::is_file)?, limit)
}

/// The same, with a refusal that names the file.
pub fn read(file: &Path, shown_as: &str, limit: u64) -> Result<Vec<u8>> {
    bytes(file, limit).map_err(|error| refusal(shown_as, &error))
}

/// A file that the user names may also be a pipe, as `<(…)` makes.
pub fn read_named(file: &Path, limit: u64) -> Result<Vec<u8>> {
    whole(open_named(file)?, limit).map_err(|error| refusal(&file.display().to_string(), &error))
}

pub fn open_named(file: &Path) -> Result<File> {
    #[cfg(unix)]
    let is_fit = |kind: &FileType| kind.is_file() || std::os::unix::fs::FileTypeExt::is_fifo(kind);
    #[cfg(not(unix))]
    let is_fit = FileType::is_file;
    open(file, is_fit).map_err(|error| refusal(&file.display().to_string(), &error))
}

pub fn over(limit: u64) -> io::Error {
    io::Error::new(ErrorKind::FileTooLarge, format!("over the limit of {} MiB", limit >> 20))
}

/// It looks first, since even the opening of a pipe waits for a writer.
fn open(file: &Path, is_fit: impl Fn(&FileType) -> bool) -> io::Result<File> {
    if is_fit(&file.metadata()?.file_type()) {
        File::open(file)
    } else {
        Err(io::Error::other("it is not an ordinary file"))
    }
}

fn whole(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let stated = file.metadata()?.len();
    if stated > limit {
        return Err(over(limit));
    }
    let mut bytes = Vec::with_capacity(stated as usize + 1);
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit { Err(over(limit)) } else { Ok(bytes) }
}

fn refusal(shown_as: &str, error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::FileTooLarge => {
            Error::invalid("file.too-large", format!("{shown_as} is {error}")).fix("move the bulk of it elsewhere")
        }
        _ => Error::invalid("file.unreadable", format!("cannot read {shown_as}: {error}")),
    }
}
