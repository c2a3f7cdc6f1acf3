//! `paths.share`: what git ignores, and a run may read all the same.
//!
//! It is copied like all else. A mount of the real folder would show its hidden files, secrets and sockets.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::copy::Copier;
use super::folder::{Folder, Node, split};
use super::list;
use crate::error::{Context, Result};
use crate::event::Event;
use crate::finding::{Finding, Severity};
use crate::scope::Scope;

/// Copies what is shared into `to`, and makes a place for each piece in `work`. Gives the pieces.
pub fn copy<'a>(scope: &Scope, staged: impl Iterator<Item = &'a Path>, to: &Path, work: &Path) -> Result<Vec<PathBuf>> {
    if scope.permit.paths.share.patterns().is_empty() {
        return Ok(Vec::new());
    }
    let mut search = Search { scope, staged: staged.flat_map(Path::ancestors).collect(), found: Vec::new() };
    let host = Folder::open(&scope.repository).context("cannot open the repository")?;
    search.look_in(&host, Path::new("")).context("cannot look for `paths.share`")?;
    let files = search.found.iter().map(|piece| list::walk(&scope.repository, piece, false));
    let files = files.collect::<Result<Vec<_>>>()?.concat();
    std::fs::create_dir(to).context("cannot stage `paths.share`")?;
    Copier { scope, from: &scope.repository, to, known_as: Path::new(""), packs: None }.copy(files)?;

    search.found.retain(|piece| to.join(piece).exists());
    let make_place = |piece: &PathBuf| match (Folder::open(work)?, split(piece)) {
        (work, _) if to.join(piece).is_dir() => work.make(piece).map(drop),
        (work, (parent, name)) => work.make(parent)?.create(name, 0o644).map(drop),
    };
    search.found.iter().try_for_each(make_place).context("cannot stage `paths.share`")?;
    Ok(search.found)
}

struct Search<'a> {
    scope: &'a Scope,
    /// The staged files, and the folders above them.
    staged: BTreeSet<&'a Path>,
    found: Vec<PathBuf>,
}

impl Search<'_> {
    fn look_in(&mut self, folder: &Folder, at: &Path) -> io::Result<()> {
        let share = &self.scope.permit.paths.share;
        for (name, is_folder) in folder.entries()?.into_iter().filter(|(name, _)| !list::is_never_staged(name)) {
            let path = at.join(&name);
            if share.covers(&path) && !self.staged.contains(&*path) {
                if let Ok(Node::Link(_)) = folder.node(&name) {
                    let message = format!("{} is not shared: it is a link", path.display());
                    let finding = Finding::new(Severity::Medium, "stage.shared-link", message);
                    self.scope.events.emit(Event::Notice(finding.fix("share the folder that it leads to")));
                } else {
                    self.found.push(path);
                }
            } else if is_folder
                && share.patterns().iter().any(|pattern| may_match_below(pattern.as_str(), &path))
                && let Ok(Some(folder)) = folder.below(Path::new(&name))
            {
                self.look_in(&folder, &path)?;
            }
        }
        Ok(())
    }
}

/// Compares the plain parts at the pattern's start, which spares most searches a walk of the whole repository.
fn may_match_below(pattern: &str, folder: &Path) -> bool {
    let plain = pattern.split('/').take_while(|part| !part.contains(['*', '?', '[', '{']));
    plain.zip(folder).all(|(part, name)| name == part)
}
