//! What git's plumbing prints. Pure, but for the command that a caller hands in.

use crate::error::{Error, Result};

pub const LINK: u32 = 0o120000;

pub struct TreeLine<'a> {
    pub mode: u32,
    pub id: &'a str,
    /// Of a blob, with `-l`.
    pub size: Option<u64>,
    pub path: &'a [u8],
}

/// The fields of a command that was given `-z`.
pub fn fields(printed: &[u8]) -> impl Iterator<Item = &[u8]> {
    printed.split_inclusive(|byte| *byte == 0).map(|field| field.strip_suffix(b"\0").unwrap_or(field))
}

/// The lines of `ls-tree -z`.
pub fn tree(printed: &[u8]) -> Result<Vec<TreeLine<'_>>> {
    fields(printed).map(|line| tree_line(line).ok_or_else(|| unexpected("ls-tree"))).collect()
}

fn tree_line(line: &[u8]) -> Option<TreeLine<'_>> {
    let (facts, path) = line.split_at(memchr::memchr(b'\t', line)?);
    let mut facts = str::from_utf8(facts).ok()?.split_whitespace();
    let (mode, id) = (u32::from_str_radix(facts.next()?, 8).ok()?, facts.nth(1)?);
    Some(TreeLine { mode, id, size: facts.next().and_then(|size| size.parse().ok()), path: &path[1..] })
}

/// The content of each blob, in order. `git` runs a command with these arguments and this input.
pub fn blobs<'a>(
    ids: impl IntoIterator<Item = &'a str>,
    git: impl FnOnce(&[&str], &[u8]) -> Result<Vec<u8>>,
) -> Result<Vec<Vec<u8>>> {
    let ids: String = ids.into_iter().flat_map(|id| [id, "\n"]).collect();
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let printed = git(&["cat-file", "--batch=%(objecttype) %(objectsize)", "--buffer"], ids.as_bytes())?;
    let mut rest = &printed[..];
    let mut next = || {
        let (head, tail) = rest.split_at(memchr::memchr(b'\n', rest)?);
        let size = str::from_utf8(head).ok()?.strip_prefix("blob ")?.parse().ok()?;
        let (content, tail) = tail[1..].split_at_checked(size)?;
        rest = tail.get(1..)?;
        Some(content.to_vec())
    };
    ids.lines().map(|_| next().ok_or_else(|| unexpected("cat-file"))).collect()
}

fn unexpected(command: &str) -> Error {
    Error::failed("git.failed", format!("`git {command}` did not give what it was asked for"))
}
