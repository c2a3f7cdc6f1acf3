//! The stage's own git repository: one commit of the staged files, so its history holds nothing else.
//!
//! It is written directly, since `git add` would take several times as long as the copy.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Original;
use super::objects::{Id, Packer, Sha1, Type};

/// Where the sandbox sees the packs, read-only.
pub const OBJECTS: &str = "/skillgate/objects";

/// The index holds only times and sizes, since owners and devices look different inside the sandbox.
const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\
    \tlogAllRefUpdates = true\n\tcheckStat = minimal\n\ttrustctime = false\n\
    [user]\n\tname = skillgate\n\temail = skillgate@localhost\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

/// The commit holds the files' bytes as they are, so nothing may convert them.
const ATTRIBUTES: &str = "* -text !eol !filter !ident !working-tree-encoding\n";

type Files<'a> = [(&'a [u8], &'a Original)];

/// `files` are in the order of their paths' bytes. `furniture` is in the work tree, and not for git to see.
pub fn create(
    work: &Path,
    packs: &Path,
    files: &[(PathBuf, Original)],
    furniture: &[PathBuf],
    branch: &str,
) -> io::Result<()> {
    let files: Vec<_> = files.iter().map(|(path, original)| (path.as_os_str().as_bytes(), original)).collect();
    let mut packer = Packer::new(packs);
    let tree = hex::encode(tree(&mut packer, &files, 0)?);
    let who = format!("skillgate <skillgate@localhost> {} +0000", jiff::Timestamp::now().as_second());
    let commit = format!("tree {tree}\nauthor {who}\ncommitter {who}\n\nThe files as this run found them\n");
    let commit = hex::encode(packer.add_bytes(Type::Commit, commit.as_bytes())?);
    packer.seal()?;

    let contents = [
        ("HEAD", format!("ref: refs/heads/{branch}\n").into_bytes()),
        (&format!("refs/heads/{branch}"), format!("{commit}\n").into_bytes()),
        ("objects/info/alternates", format!("{OBJECTS}\n").into_bytes()),
        ("config", CONFIG.into()),
        ("info/attributes", ATTRIBUTES.into()),
        ("info/exclude", furniture.iter().flat_map(|path| exclusion(path)).collect()),
        ("index", index(&files)),
    ];
    contents.into_iter().try_for_each(|(name, content)| {
        let path = work.join(".git").join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(work))?;
        std::fs::write(path, content)
    })
}

/// The tree of `files`, whose paths all start with the same `skip` bytes.
fn tree(packer: &mut Packer, mut files: &Files, skip: usize) -> io::Result<Id> {
    let mut bytes = Vec::new();
    while let Some((path, original)) = files.first() {
        let rest = &path[skip..];
        let (mode, name, id, count) = match memchr::memchr(b'/', rest) {
            None => (original.kind as u32, rest, original.id, 1),
            Some(slash) => {
                let folder = &path[..=skip + slash];
                let count = files.partition_point(|(path, _)| path.starts_with(folder));
                (0o40000, &rest[..slash], tree(packer, &files[..count], folder.len())?, count)
            }
        };
        bytes.extend([format!("{mode:o} ").as_bytes(), name, b"\0", &id].concat());
        files = &files[count..];
    }
    packer.add_bytes(Type::Tree, &bytes)
}

/// Version 2 of gitformat-index(5).
fn index(files: &Files) -> Vec<u8> {
    let mut bytes = [b"DIRC\0\0\0\x02", &(files.len() as u32).to_be_bytes()[..]].concat();
    for (path, file) in files {
        let stat = [0, 0, file.modified as u32, 0, 0, 0, file.kind as u32, 0, 0, file.content.size as u32];
        bytes.extend(stat.into_iter().flat_map(u32::to_be_bytes));
        bytes.extend(file.id);
        bytes.extend((path.len().min(0xfff) as u16).to_be_bytes());
        bytes.extend(*path);
        bytes.extend(&[0; 8][(62 + path.len()) % 8..]);
    }
    bytes.extend(Sha1::new().and(&bytes).id());
    bytes
}

/// The line of an ignore file that matches `path` alone.
fn exclusion(path: &Path) -> Vec<u8> {
    let escaped = path.as_os_str().as_bytes().iter().flat_map(|byte| match byte {
        b'\n' => vec![b'?'],
        b'\\' | b'*' | b'?' | b'[' | b' ' => vec![b'\\', *byte],
        _ => vec![*byte],
    });
    [b'/'].into_iter().chain(escaped).chain([b'\n']).collect()
}
