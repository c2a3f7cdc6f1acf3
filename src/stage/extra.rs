//! Files that the runner adds to a stage. They are no part of its repository or of its change.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::folder::{Folder, Node, split};

/// Puts each in the place of any staged file, and gives the paths of those that it placed. One that lies in `shared`,
/// or behind a link, is left out.
pub fn place(root: &Path, files: &[(PathBuf, Vec<u8>)], shared: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let mut placed = Vec::new();
    for (path, content) in files.iter().filter(|(path, _)| !shared.iter().any(|piece| path.starts_with(piece))) {
        let (parent, name) = split(path);
        let Ok(folder) = Folder::open(root)?.make(parent) else { continue };
        match folder.node(name)? {
            Node::Folder => continue,
            Node::Absent => {}
            _ => rustix::fs::unlinkat(&folder, name, rustix::fs::AtFlags::empty())?,
        }
        folder.create(name, 0o444)?.write_all(content)?;
        placed.push(path.clone());
    }
    Ok(placed)
}
