//! The private copy of the repository that the sandbox sees.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::scope::Scope;

/// Dropping it removes the copy.
pub struct Stage {}

/// A host path, and where the sandbox sees it.
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

impl Stage {
    /// It blocks. `skill_dir` is the host folder of the active `SKILL.md`.
    pub fn create(scope: &Scope, skill_dir: &Path) -> Result<Self> {
        todo!()
    }

    /// The repository's `HEAD` when it was staged.
    pub fn commit(&self) -> Option<&str> {
        todo!()
    }

    /// The copy, on the host.
    pub fn root(&self) -> &Path {
        todo!()
    }

    /// In the order in which to mount them: the workspace, what is shared into it, and an outside skill's folder.
    pub fn mounts(&self) -> Vec<Mount> {
        todo!()
    }

    /// The skill's folder, as the sandbox sees it.
    pub fn skill_dir(&self) -> &Path {
        todo!()
    }
}
