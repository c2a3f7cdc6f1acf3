//! Which of the host's files a stage is made from.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::env::Env;
use crate::error::{Context, Error, Result};
use crate::git;

const MAX_FILES: usize = 1_000_000;

/// The top of the work tree that `folder` is in. It does not ask git: a repository that git refuses is still one.
pub fn work_tree(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").symlink_metadata().is_ok())
}

/// What is tracked, or untracked and not ignored. A submodule or a nested repository is one path.
pub fn by_git(env: &Env, folder: &Path) -> Result<Vec<PathBuf>> {
    let arguments = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let listed = git::output(&mut git::command(env, folder, arguments), b"").map_err(|error| {
        match error.has_rule("git.missing") {
            true => error,
            false => error.fix(format!("make `git status` work in {}", folder.display())),
        }
    })?;
    let names = git::printed::fields(&listed);
    let paths = names.map(|name| PathBuf::from(OsStr::from_bytes(name.strip_suffix(b"/").unwrap_or(name))));
    // Git prints `./` where it is asked inside a submodule that is not checked out.
    bounded(folder, paths.filter(|path| path.file_name().is_some()).map(Ok))
}

/// The files of a folder that git cannot list, less what the `.gitignore` files in it ignore.
pub fn by_walking(env: &Env, folder: &Path) -> Result<Vec<PathBuf>> {
    if env.get("HOME").and_then(|home| Path::new(home).canonicalize().ok()).is_some_and(|home| home.starts_with(folder))
    {
        let message = format!("{} holds your home folder, which a skill must not see", folder.display());
        return Err(Error::blocked("stage.home-folder", message).fix("give the skill a folder of its own"));
    }
    walk(folder, Path::new(""), true)
}

/// All but the folders at and below `start`, as paths from `top`.
pub fn walk(top: &Path, start: &Path, heed_gitignore: bool) -> Result<Vec<PathBuf>> {
    let mut walk = ignore::WalkBuilder::new(top.join(start));
    walk.standard_filters(false).git_ignore(heed_gitignore).require_git(false);
    walk.filter_entry(|entry| !is_never_staged(entry.file_name()));
    let entries =
        walk.build().filter(|entry| !entry.as_ref().is_ok_and(|it| it.file_type().is_some_and(|t| t.is_dir())));
    let paths = entries.map(|entry| {
        let entry = entry.context(format_args!("cannot list {}", top.display()))?;
        Ok(entry.path().strip_prefix(top).unwrap_or(entry.path()).to_owned())
    });
    bounded(top, paths)
}

pub fn is_never_staged(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
        || name.eq_ignore_ascii_case(".skillgate")
        || name.as_bytes().starts_with(super::temp::PREFIX.as_bytes())
}

fn bounded(folder: &Path, paths: impl Iterator<Item = Result<PathBuf>>) -> Result<Vec<PathBuf>> {
    let paths: Vec<_> = paths.take(MAX_FILES + 1).collect::<Result<_>>()?;
    if paths.len() > MAX_FILES {
        let message = format!("{} has over {MAX_FILES} files to stage", folder.display());
        return Err(Error::blocked("stage.too-many-files", message).fix("ignore some, or name a subfolder with -C"));
    }
    Ok(paths)
}

/// `HEAD`, unless there is no commit yet.
pub fn commit(env: &Env, folder: &Path) -> Result<Option<String>> {
    let commit = git::line(&mut git::command(env, folder, ["rev-parse", "--revs-only", "HEAD"]))?;
    Ok(Some(commit).filter(|commit| !commit.is_empty()))
}

/// The branch that is checked out, unless `HEAD` is detached.
pub fn branch(env: &Env, folder: &Path) -> Result<Option<String>> {
    let branch = git::line(&mut git::command(env, folder, ["branch", "--show-current"]))?;
    Ok(Some(branch).filter(|branch| !branch.is_empty()))
}
