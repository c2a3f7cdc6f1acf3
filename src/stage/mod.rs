//! The private copy of the repository that the sandbox sees.

mod copy;
mod extra;
mod folder;
mod list;
pub mod objects;
mod origin;
mod repository;
mod share;
mod temp;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};
use crate::guest::layout;
use crate::scope::Scope;
use crate::skill::{Mode, find};
use copy::{Copied, Copier};
pub use copy::{Original, Stamp};
pub use folder::{Folder, Node, split};
pub use list::{branch, commit, walk, work_tree};
pub use temp::Temp;

/// Dropping it removes the copy.
pub struct Stage {
    root: PathBuf,
    commit: Option<String>,
    /// The branch that was checked out. Absent in read-only mode.
    pub branch: Option<String>,
    pub layout: Layout,
    /// In the order of their paths' bytes. Empty in read-only mode.
    pub originals: Vec<(PathBuf, Original)>,
    /// What git lists on the host, and the run does not see.
    pub withheld: BTreeSet<PathBuf>,
    /// Submodules and nested repositories, whose files are staged as plain ones.
    pub nested: Vec<PathBuf>,
    /// What we put there: the links to helpers, the extras, and the places of what is shared.
    pub furniture: Vec<PathBuf>,
    temp: Temp,
}

/// What a sandbox must know of its stage.
#[derive(PartialEq)]
pub struct Layout {
    /// In the order in which to mount them: the workspace, what is shared into it, and an outside skill's folder.
    pub mounts: Vec<Mount>,
    /// The skill's folder, as the sandbox sees it.
    pub skill_dir: PathBuf,
}

/// A host path, and where the sandbox sees it.
#[derive(Clone, PartialEq)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

/// A stage's folders, still empty.
pub struct Plot {
    temp: Temp,
    root: PathBuf,
    /// Absent in read-only mode.
    packs: Option<PathBuf>,
    mounts: Vec<Mount>,
}

impl Plot {
    /// It blocks.
    pub fn create(scope: &Scope) -> Result<Self> {
        let writable = scope.permit.mode == Mode::Write;
        let temp = Temp::create(&scope.env)?;
        let (root, objects) = (temp.path().join("work"), temp.path().join("objects"));
        let packs = writable.then(|| objects.join("pack"));
        [&root].into_iter().chain(&packs).try_for_each(std::fs::create_dir_all).context("cannot make the stage")?;
        let mut mounts = vec![Mount { source: root.clone(), target: layout::WORKSPACE.into(), writable }];
        mounts.extend(writable.then(|| Mount { source: objects, target: repository::OBJECTS.into(), writable: false }));
        Ok(Self { temp, root, packs, mounts })
    }

    /// What the layout will be if the skill is among the staged files, unless something else is to be mounted too.
    pub fn usual_layout(&self, scope: &Scope, skill_dir: &Path, has_extras: bool) -> Option<Layout> {
        if !scope.permit.paths.share.patterns().is_empty() || has_extras && self.packs.is_some() {
            return None;
        }
        let inside = skill_dir.canonicalize().ok()?.strip_prefix(&scope.repository).ok().map(in_workspace)?;
        Some(Layout { mounts: self.mounts.clone(), skill_dir: inside })
    }
}

impl Stage {
    /// It blocks. `skill_dir` is the host folder of the active `SKILL.md`. `extras` are shown read-only.
    pub fn create(plot: Plot, scope: &Scope, skill_dir: &Path, extras: &[(PathBuf, Vec<u8>)]) -> Result<Self> {
        let Plot { temp, root, packs, mut mounts } = plot;
        let Scope { env, repository: host, .. } = scope;
        let writable = packs.is_some();

        let copier = Copier { scope, from: host, to: &root, known_as: Path::new(""), packs: packs.as_deref() };
        let (copied, (commit, branch)) = match work_tree(host) {
            None => (copier.copy(list::by_walking(env, host)?)?, (None, None)),
            Some(_) => std::thread::scope(|threads| -> Result<_> {
                let head = threads
                    .spawn(|| Result::Ok((commit(env, host)?, if writable { branch(env, host)? } else { None })));
                let copied = copy_repository(&copier, Path::new(""))?;
                head.join().expect("asking git does not panic").map(|head| (copied, head))
            })?,
        };
        let Copied { mut files, withheld, folders: nested } = copied;
        let withheld = withheld.into_iter().collect();

        let mut show = |source, target| mounts.push(Mount { source, target, writable: false });
        let shared = temp.path().join("shared");
        let mut furniture = share::copy(scope, files.iter().map(|(path, _)| &**path), &shared, &root)?;
        furniture.iter().for_each(|piece| show(shared.join(piece), Path::new(layout::WORKSPACE).join(piece)));
        let extras = extra::place(&root, extras, &furniture).context("cannot stage the fellows' files")?;
        files.retain(|(path, _)| !extras.contains(path));
        for path in extras.iter().filter(|_| writable) {
            show(root.join(path), Path::new(layout::WORKSPACE).join(path));
        }
        furniture.extend(extras);
        for name in layout::HELPERS.iter().filter(|name| root.join(name).symlink_metadata().is_err()) {
            let helper = Path::new(layout::BIN).join(name);
            std::os::unix::fs::symlink(helper, root.join(name)).context("cannot link a helper into the stage")?;
            furniture.push(name.into());
        }
        let skill_dir = place_skill(scope, skill_dir, &root, &temp.path().join("skill"), &mut show)?;

        let mut originals: Vec<_> = files.into_iter().filter_map(|(path, original)| Some((path, original?))).collect();
        if let Some(packs) = &packs {
            originals.sort_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
            repository::create(&root, packs, &originals, &furniture, branch.as_deref().unwrap_or("main"))
                .and_then(|()| distrust_fresh_stamps(&root, &mut originals))
                .context("cannot make the stage's git repository")?;
        }
        Ok(Self {
            root,
            commit,
            branch,
            layout: Layout { mounts, skill_dir },
            originals,
            withheld,
            nested,
            furniture,
            temp,
        })
    }

    /// The repository's `HEAD` when it was staged.
    pub fn commit(&self) -> Option<&str> {
        self.commit.as_deref()
    }

    /// The copy, on the host.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A folder that the sandbox does not see, and that goes with the stage.
    pub fn scratch(&self) -> &Path {
        self.temp.path()
    }

    /// The place of `path` in `originals`.
    pub fn position(&self, path: &Path) -> Option<usize> {
        self.originals.binary_search_by(|(known, _)| known.as_os_str().cmp(path.as_os_str())).ok()
    }

    /// Whether `path` was a staged file, or a folder with one in it.
    pub fn had(&self, path: &Path) -> bool {
        let folder = path.join("");
        let next = self.originals.partition_point(|(known, _)| known.as_os_str() < folder.as_os_str());
        self.position(path).is_some() || self.originals.get(next).is_some_and(|(known, _)| known.starts_with(path))
    }
}

/// Copies the repository at `at`, and those inside it.
fn copy_repository(copier: &Copier, at: &Path) -> Result<Copied> {
    let listed = list::by_git(&copier.scope.env, &copier.from.join(at))?;
    let mut copied = copier.copy(listed.into_iter().map(|path| at.join(path)).collect())?;
    // A tracked file that has become a plain folder is listed too.
    let is_plain = |folder: &PathBuf| {
        !copier.from.join(folder).join(".git").exists() && copied.files.iter().any(|(path, _)| path.starts_with(folder))
    };
    copied.folders = copied.folders.iter().filter(|folder| !is_plain(folder)).cloned().collect();
    for folder in copied.folders.clone().iter().filter(|folder| copier.from.join(folder).join(".git").exists()) {
        copied.add(copy_repository(copier, folder)?);
    }
    Ok(copied)
}

/// Gives the skill's folder as the sandbox sees it, after copying it to `spare` if the stage does not have it.
fn place_skill(
    scope: &Scope,
    folder: &Path,
    root: &Path,
    spare: &Path,
    show: &mut impl FnMut(PathBuf, PathBuf),
) -> Result<PathBuf> {
    let folder = folder.canonicalize().context(format_args!("cannot find {}", folder.display()))?;
    let inside = folder.strip_prefix(&scope.repository).ok();
    // A lone file that is given by path does not bring the folder that it happens to lie in.
    let is_own = folder.join(find::FILE).is_file();
    let is_staged = |path: &&Path| {
        path.as_os_str().is_empty() || root.join(path).join(if is_own { find::FILE } else { "." }).exists()
    };
    if let Some(path) = inside.filter(is_staged) {
        return Ok(in_workspace(path));
    }
    std::fs::create_dir(spare).context("cannot stage the skill's folder")?;
    if is_own {
        let usual = Path::new("skills").join(folder.file_name().unwrap_or_default());
        let copier = Copier { scope, from: &folder, to: spare, known_as: inside.unwrap_or(&usual), packs: None };
        copier.copy(list::by_walking(&scope.env, &folder)?)?;
    }
    show(spare.to_owned(), layout::SKILL.into());
    Ok(layout::SKILL.into())
}

fn in_workspace(path: &Path) -> PathBuf {
    Path::new(layout::WORKSPACE).iter().chain(path).collect()
}

/// The file system's clock moves in steps, so a file staged in the last step could change and keep its stamp.
fn distrust_fresh_stamps(root: &Path, originals: &mut [(PathBuf, Original)]) -> std::io::Result<()> {
    let now = Stamp::from(rustix::fs::stat(root.join(".git/index"))?).changed;
    for (_, original) in originals {
        original.stamp.take_if(|stamp| stamp.changed >= now);
    }
    Ok(())
}
