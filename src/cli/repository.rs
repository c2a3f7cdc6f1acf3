//! Which folder is the repository, where `-C` does not say.

use std::path::Path;

use crate::config;
use crate::env::Env;
#[cfg(unix)]
use crate::error::Error;
use crate::error::Result;
use crate::skill::find;
#[cfg(unix)]
use crate::stage::work_tree;

/// The nearest folder at or above `here` that has a config, or that has skills and is in the same git work tree. A run
/// from a subfolder would otherwise pass over the operator's policy. `here` is canonical, and the answer if none fits.
#[cfg(unix)]
pub fn around<'a>(here: &'a Path, env: &Env) -> Result<&'a Path> {
    let top = work_tree(here);
    if top == Some(here) {
        return Ok(here);
    }
    // The home has skills of other runtimes, and all of the user's files.
    let home = env.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
    let is_within_reach = |folder: &&Path| {
        top.is_none_or(|top| folder.starts_with(top))
            && home.as_ref().is_none_or(|home| !home.starts_with(folder))
            && is_kept_by_the_owner_of(here, folder)
    };
    let has_skills =
        |folder: &Path| !find::is_runtimes_folder(folder) && find::all(folder).is_ok_and(|files| !files.is_empty());
    let above = here.ancestors().skip(1).take_while(is_within_reach);
    let mut folders = [here].into_iter().chain(above);
    let has_config = |folder: &&Path| folder.join(config::FILE).exists();
    let nearest = folders.find(|folder| has_config(folder) || (top.is_some() || *folder == here) && has_skills(folder));
    // Only the top of a repository is protected, so a run under the outer config may have written the inner one.
    if let Some((inner, outer)) = nearest.zip(folders.find(has_config)) {
        let (inner, outer) = (inner.display(), outer.display());
        let message =
            format!("{inner} has a config or skills of its own, and lies under the {} of {outer}", config::FILE);
        return Err(Error::invalid("usage.which-repository", message).fix("name the one that you mean with -C"));
    }
    Ok(nearest.unwrap_or(here))
}

/// Anyone could put a config in a folder such as `/tmp`.
#[cfg(unix)]
fn is_kept_by_the_owner_of(here: &Path, folder: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    let (Ok(here), Ok(folder)) = (here.metadata(), folder.metadata()) else { return false };
    folder.uid() == here.uid() && folder.mode() & 0o002 == 0
}

/// Nothing here tells who keeps a folder above.
#[cfg(not(unix))]
pub fn around<'a>(here: &'a Path, _: &Env) -> Result<&'a Path> {
    Ok(here)
}
