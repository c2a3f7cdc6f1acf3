//! The working tree, as the ground that a stage's change would land on.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Ground;
use super::ignores::{By, Ignores};
use crate::error::{Context, Result};
use crate::scope::Scope;
use crate::stage::objects::Kind;
use crate::stage::{self, Folder, Node, Stage};

pub struct Host<'a> {
    scope: &'a Scope,
    stage: &'a Stage,
    folder: Folder,
    pub(super) ignores: Ignores<'a>,
}

impl<'a> Host<'a> {
    pub fn new(scope: &'a Scope, stage: &'a Stage) -> Result<Self> {
        let folder = Folder::open(&scope.repository).context("cannot open the repository")?;
        Ok(Self { scope, stage, folder, ignores: Ignores::new(scope, stage)? })
    }
}

impl Ground for Host<'_> {
    fn links(&self) -> Vec<PathBuf> {
        let links = self.stage.originals.iter().filter(|(_, original)| original.kind == Kind::Link);
        links.map(|(path, _)| path.clone()).collect()
    }

    fn link(&self, path: &Path) -> Option<PathBuf> {
        match (self.folder.node_at(path), self.stage.position(path).map(|at| &self.stage.originals[at].1)) {
            (Ok(Node::Link(target)), _) => Some(target),
            (_, Some(staged)) if staged.kind == Kind::Link => {
                Some(OsStr::from_bytes(&staged.content.read().ok()?).into())
            }
            _ => None,
        }
    }

    fn keeps_unseen(&self, path: &Path) -> bool {
        if super::tree::has_at_or_below(&self.stage.withheld, path) {
            return true;
        }
        let is_ignored = |is_folder| !self.stage.had(path) && self.ignores.cover(By::Host, path, is_folder);
        match self.folder.node_at(path) {
            Ok(Node::Absent) => false,
            Ok(Node::Folder) => {
                let hides = |files: Vec<PathBuf>| files.iter().any(|file| self.scope.permit.paths.hides(file));
                is_ignored(true)
                    || self.stage.nested.iter().any(|nested| nested.starts_with(path))
                    || stage::walk(&self.scope.repository, path, false).map_or(true, hides)
            }
            Ok(_) => is_ignored(false),
            Err(_) => true,
        }
    }
}
