//! Who can write a file that a run's authority rests on.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};

/// Refuses each of `files` that others can write or replace. The user, root and the repository's owner are not others.
pub fn require_guarded(repository: &Path, files: &[PathBuf]) -> Result<()> {
    require(repository, files, |file| {
        let mut paths = Vec::new();
        // Each step of the way may be a link, whose target has folders of its own.
        for step in file.ancestors().filter(|step| *step == file || step.is_symlink() || file.parent() == Some(step)) {
            for path in [step, step.parent().unwrap_or(step)] {
                paths.extend(path.canonicalize()?.ancestors().map(Path::to_owned));
            }
        }
        Ok(paths)
    })
}

/// The same, whatever their folders allow. A file that another user has put in one's place belongs to that user.
pub fn require_own(repository: &Path, files: &[PathBuf]) -> Result<()> {
    require(repository, files, |file| Ok(vec![file.to_owned()]))
}

fn require(repository: &Path, files: &[PathBuf], ways_in: fn(&Path) -> std::io::Result<Vec<PathBuf>>) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let inspect = |path: &Path| format!("cannot inspect {}", path.display());
    let owner = repository.metadata().context(inspect(repository))?.uid();
    let (own, accounts) = ([rustix::process::geteuid().as_raw(), 0, owner], Accounts::read());
    for file in files {
        for path in ways_in(file).context(inspect(file))? {
            if let Some((problem, remedy)) = Node::at(&path).context(inspect(&path))?.opening(&own, &accounts) {
                let message = format!("others can change {}: {} {problem}", file.display(), path.display());
                return Err(Error::blocked("grant.writable", message).fix(format!("run `{remedy} {}`", path.display())));
            }
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Node {
    mode: u32,
    owner: u32,
    group: u32,
    /// With an access list, the group's bits stand for every user and group on it.
    has_access_list: bool,
}

impl Node {
    fn at(path: &Path) -> std::io::Result<Self> {
        let metadata = path.metadata()?;
        let has_access_list = rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0u8; 0]).is_ok();
        Ok(Self { mode: metadata.mode(), owner: metadata.uid(), group: metadata.gid(), has_access_list })
    }

    /// How others can write it, and the command that ends that.
    fn opening(self, own: &[u32], accounts: &Accounts) -> Option<(&'static str, &'static str)> {
        const STICKY_FOLDER: u32 = 0o41000;
        if !own.contains(&self.owner) {
            Some(("belongs to another user", "chown $USER"))
        } else if self.mode & STICKY_FOLDER == STICKY_FOLDER {
            // As in /tmp, only its owner can replace an entry, and each entry's owner is checked.
            None
        } else if self.mode & 0o002 != 0 {
            Some(("is writable by everyone", "chmod go-w"))
        } else if self.mode & 0o020 != 0 && (self.has_access_list || !accounts.is_private(self.group, own)) {
            Some(("is writable by a group that may have other members", "chmod g-w"))
        } else {
            None
        }
    }
}

/// The local users and groups. Those of a directory service are not among them.
pub struct Accounts {
    users: String,
    groups: String,
}

impl Accounts {
    pub fn read() -> Self {
        let [users, groups] =
            ["/etc/passwd", "/etc/group"].map(|file| std::fs::read_to_string(file).unwrap_or_default());
        Self { users, groups }
    }

    pub fn name_of(&self, user: u32) -> Option<&str> {
        entries(&self.users).find(|(_, id, _)| *id == user).map(|(name, ..)| name)
    }

    /// Whether the group is known, and has no member outside `own`.
    fn is_private(&self, group: u32, own: &[u32]) -> bool {
        let is_own = |member: &str| entries(&self.users).any(|(name, id, _)| name == member && own.contains(&id));
        let listings: Vec<_> = entries(&self.groups).filter(|(_, id, _)| *id == group).collect();
        let mut listed = listings.iter().flat_map(|(.., members)| members.split(',')).filter(|name| !name.is_empty());
        let mut by_default = entries(&self.users).filter(|(.., primary)| primary.parse() == Ok(group));
        !listings.is_empty() && listed.all(is_own) && by_default.all(|(_, id, _)| own.contains(&id))
    }
}

/// Each line's name, its id, and the field after that: a user's group, or a group's members.
fn entries(table: &str) -> impl Iterator<Item = (&str, u32, &str)> {
    table.lines().filter_map(|line| {
        let mut fields = line.split(':');
        Some((fields.next()?, fields.nth(1)?.parse().ok()?, fields.next()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_may_write_only_if_it_is_the_users_own() {
        let accounts = Accounts {
            users: "root:x:0:0::/:\nme:x:1000:1000::/:\nother:x:1001:100::/:\n".to_owned(),
            groups: "me:x:1000:\nusers:x:100:\nteam:x:200:me,other\nsolo:x:300:me\n".to_owned(),
        };
        let is_open = |node: Node| node.opening(&[1000, 0], &accounts).is_some();
        let file = Node { mode: 0o100664, owner: 1000, group: 1000, has_access_list: false };
        assert!(!is_open(file) && !is_open(Node { group: 300, ..file }));
        for group in [100, 200, 4242] {
            assert!(is_open(Node { group, ..file }) && !is_open(Node { group, mode: 0o100644, ..file }), "{group}");
        }
        assert!(is_open(Node { has_access_list: true, ..file }) && is_open(Node { owner: 1001, ..file }));
        assert!(is_open(Node { mode: 0o40777, ..file }) && !is_open(Node { mode: 0o41777, ..file }));
        assert!(is_open(Node { mode: 0o101666, ..file }));
    }
}
