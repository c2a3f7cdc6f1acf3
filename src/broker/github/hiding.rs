//! Whether GitHub holds a file of this repository that is hidden from the run. It blocks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::scope::Scope;
use crate::{git, stage};

const TRACKED: &str = "ls-files -z --cached";
/// Not `--all`: a stash or a local branch may hold a file that was never published. The rest sets the user's config aside.
const ONCE_TRACKED: &str = "log -z --format= --name-only --diff-filter=A --full-history --diff-merges=first-parent \
    --relative --root --no-renames --no-follow --no-mailmap --no-show-signature --ignore-missing --remotes HEAD \
    -- :(icase)*.env*";

/// Why a read must be one that shows no file.
pub enum Hiding {
    /// `paths` above the run's data class.
    Class,
    /// The first committed file that is hidden for another reason: a `.env` file, or one outside a grant's range.
    File(PathBuf),
}

impl Hiding {
    pub fn find(Scope { permit, env, repository, .. }: &Scope) -> Result<Option<Self>> {
        if !permit.paths.hidden.patterns().is_empty() {
            return Ok(Some(Self::Class));
        }
        if stage::work_tree(repository).is_none() {
            return Ok(None);
        }
        for arguments in [TRACKED, ONCE_TRACKED] {
            // A partial clone would fetch each tree that it lacks, one by one.
            let mut list = git::command(env, repository, arguments.split(' '));
            let listed = git::output(list.env("GIT_ALLOW_PROTOCOL", ""), b"")
                .map_err(|error| error.fix("run in a clone that has its trees, so without `--filter=tree:0`"))?;
            let mut files = git::printed::fields(&listed).map(|name| Path::new(OsStr::from_bytes(name)));
            if let Some(file) = files.find(|file| permit.paths.hides_on_github(file)) {
                return Ok(Some(Self::File(file.to_owned())));
            }
        }
        Ok(None)
    }
}
