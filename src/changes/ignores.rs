//! What git ignores, worked out without running git where a skill has written.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::error::{Context, Result};
use crate::git;
use crate::scope::Scope;
use crate::stage::{Folder, Stage, work_tree};

const FILE: &str = ".gitignore";
const MAX_BYTES: u64 = 1 << 20;
/// Of all that a run has written or edited. Rules take hundreds of times their size to compile.
const MAX_NEW_BYTES: usize = 256 << 10;

/// Whose `.gitignore` files count.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum By {
    Host,
    Stage,
}

pub struct Ignores<'a> {
    scope: &'a Scope,
    stage: &'a Stage,
    host: Folder,
    staged: Folder,
    folders: RefCell<HashMap<(By, PathBuf), Rc<Gitignore>>>,
    /// What is left of `MAX_NEW_BYTES`.
    room: Cell<usize>,
    /// Rules from outside the staged folder, strongest first, each with the way from its own folder to that one.
    outer: OnceCell<Vec<(Gitignore, PathBuf)>>,
}

impl<'a> Ignores<'a> {
    pub fn new(scope: &'a Scope, stage: &'a Stage) -> Result<Self> {
        let open = |path: &Path| Folder::open(path).context(format_args!("cannot open {}", path.display()));
        let (host, staged) = (open(&scope.repository)?, open(stage.root())?);
        Ok(Self {
            scope,
            stage,
            host,
            staged,
            folders: RefCell::default(),
            room: MAX_NEW_BYTES.into(),
            outer: OnceCell::new(),
        })
    }

    /// Whether `path` is ignored, by itself or as part of a folder.
    pub fn cover(&self, by: By, path: &Path, is_folder: bool) -> bool {
        let mut parts = path.ancestors().enumerate().filter(|(_, part)| !part.as_os_str().is_empty());
        parts.any(|(height, part)| self.name(by, part, is_folder || height > 0))
    }

    /// Whether a rule names `path` itself. The nearest file with a say decides.
    pub fn name(&self, by: By, path: &Path, is_folder: bool) -> bool {
        for folder in path.ancestors().skip(1) {
            let rules = self.in_folder(by, folder);
            let verdict = rules.matched(path.strip_prefix(folder).unwrap_or(path), is_folder);
            if !verdict.is_none() || self.stage.nested.iter().any(|nested| nested == folder) {
                return verdict.is_ignore();
            }
        }
        let outer = self.outer.get_or_init(|| outer(self.scope));
        let mut verdicts = outer.iter().map(|(rules, way)| rules.matched(way.join(path), is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    fn in_folder(&self, by: By, folder: &Path) -> Rc<Gitignore> {
        let load = || {
            let file = folder.join(FILE);
            let host = self.host.read(&file, MAX_BYTES);
            let text = match (by == By::Stage).then(|| self.staged.read(&file, MAX_BYTES)).flatten() {
                Some(staged) if host.as_ref() != Some(&staged) && self.make_room(staged.len()) => Some(staged),
                None if by == By::Stage && self.stage.had(&file) => None,
                // One that ignores itself was never staged, and still holds.
                _ => host,
            };
            Rc::new(parse(&text.unwrap_or_default()))
        };
        self.folders.borrow_mut().entry((by, folder.to_owned())).or_insert_with(load).clone()
    }

    fn make_room(&self, bytes: usize) -> bool {
        self.room.get().checked_sub(bytes).map(|left| self.room.set(left)).is_some()
    }
}

fn outer(scope: &Scope) -> Vec<(Gitignore, PathBuf)> {
    let Scope { env, repository, .. } = scope;
    let Some(top) = work_tree(repository) else { return Vec::new() };
    let ask = |arguments: [&str; 3]| git::line(&mut git::command(env, top, arguments)).ok().map(|path| top.join(path));
    let settings =
        env.get("XDG_CONFIG_HOME").map(PathBuf::from).or(env.get("HOME").map(|it| Path::new(it).join(".config")));
    let global = ask(["config", "--path", "core.excludesFile"]).or(settings.map(|folder| folder.join("git/ignore")));
    let above = repository.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    let general = [ask(["rev-parse", "--git-path", "info/exclude"]), global].into_iter().flatten();
    let files = above.map(|folder| (folder.join(FILE), folder)).chain(general.map(|file| (file, top)));
    files
        .filter_map(|(file, base)| {
            Some((parse(&crate::input::bytes(&file, MAX_BYTES).ok()?), repository.strip_prefix(base).ok()?.into()))
        })
        .collect()
}

/// A line that is no pattern matches nothing, as in git.
fn parse(text: &[u8]) -> Gitignore {
    let mut rules = GitignoreBuilder::new(".");
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        // To git, braces are plain text.
        let _ = rules.add_line(None, &line.replace('{', "[{]").replace('}', "[}]"));
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}
