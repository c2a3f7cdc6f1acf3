//! Where skills are kept.

use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::platform::slashed;
use crate::text::{commas, near_miss};

const FOLDERS: [&str; 3] = ["skills", ".claude/skills", ".agents/skills"];
pub const FILE: &str = "SKILL.md";

/// The `SKILL.md` that `wanted` means: a skill's name, or the path of its folder or file.
pub fn one(repository: &Path, wanted: &str) -> Result<PathBuf> {
    let named =
        FOLDERS.iter().filter(|_| is_name(wanted)).map(|folder| repository.join(folder).join(wanted).join(FILE));
    match &distinct(named)[..] {
        [file] => return Ok(file.clone()),
        [] => {}
        files => {
            let paths = commas(files.iter().map(|file| shown(repository, file)));
            return Err(Error::invalid("skill.ambiguous", format!("more than one skill is named `{wanted}`: {paths}"))
                .fix("give the path of the one you mean, or rename the others"));
        }
    }
    let path = std::path::absolute(repository.join(wanted)).unwrap_or_default();
    // With `..` in it, a path's start would not tell whether it is inside the repository.
    let path = if path.iter().any(|part| part == "..") { path.canonicalize().unwrap_or(path) } else { path };
    let file = if path.is_dir() { path.join(FILE) } else { path };
    if file.is_file() {
        return Ok(file);
    }
    let usual = FOLDERS.iter().map(|folder| repository.join(folder).join(wanted));
    let mut stray =
        usual.flat_map(|folder| misspelt_in(&folder).into_iter().chain([folder.with_added_extension("md")]));
    let fix = match (stray.find(|file| file.is_file()), meant(repository, wanted)) {
        (Some(file), _) => format!("rename {} so that it ends in {wanted}/{FILE}", shown(repository, &file)),
        (_, Some(meant)) => format!("write `{meant}`"),
        _ => "`skillgate check` lists the skills, and `skillgate new NAME` makes one".to_owned(),
    };
    Err(Error::invalid(
        "skill.not-found",
        format!("there is no skill `{wanted}` in {}, nor at that path", commas(FOLDERS)),
    )
    .fix(fix))
}

/// The `SKILL.md` of the skill of this name in the usual folders, for a caller who may not give a path.
pub fn named(repository: &Path, name: &str) -> Result<PathBuf> {
    if !exists(repository, name) {
        return Err(Error::invalid("skill.not-found", format!("no skill in {} has that name", commas(FOLDERS)))
            .fix("give a skill's name, not a path"));
    }
    one(repository, name)
}

/// One part of a path, whatever separates them on this system.
fn is_name(text: &str) -> bool {
    !text.starts_with('.') && Path::new(text).file_name().is_some_and(|name| name == text)
}

/// Whether one of the usual folders has a skill of this name.
pub fn exists(repository: &Path, name: &str) -> bool {
    is_name(name) && FOLDERS.iter().any(|folder| repository.join(folder).join(name).join(FILE).is_file())
}

/// The skill that `typed` is most likely a slip for.
pub fn meant(repository: &Path, typed: &str) -> Option<String> {
    let known: Vec<_> = all(repository).ok()?.iter().map(|file| folder_name(file)).collect();
    near_miss(typed, known.iter().map(String::as_str)).map(str::to_owned)
}

/// Whether `folder` is one like `.claude`, whose `skills` belong to the folder above it.
pub fn is_runtimes_folder(folder: &Path) -> bool {
    FOLDERS.iter().filter_map(|usual| usual.split_once('/')).any(|(runtime, _)| folder.ends_with(runtime))
}

/// The files in the usual places that are passed over for their letter case alone, as `skill.md` is.
pub fn misspelt(repository: &Path) -> Vec<PathBuf> {
    let folders = FOLDERS.iter().flat_map(|folder| repository.join(folder).read_dir()).flatten().flatten();
    let mut files: Vec<_> = folders.filter_map(|folder| misspelt_in(&folder.path())).collect();
    files.sort();
    files
}

fn misspelt_in(folder: &Path) -> Option<PathBuf> {
    let entries = (!folder.join(FILE).exists()).then(|| folder.read_dir())?.ok()?;
    entries.flatten().find(|entry| entry.file_name().eq_ignore_ascii_case(FILE)).map(|entry| entry.path())
}

/// Every `SKILL.md` in the usual folders.
pub fn all(repository: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for folder in FOLDERS.map(|folder| repository.join(folder)).iter().filter(|folder| folder.is_dir()) {
        let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path().join(FILE))).collect());
        let mut found: Vec<_> = entries.context(format_args!("cannot list {}", folder.display()))?;
        found.sort();
        files.append(&mut found);
    }
    Ok(distinct(files))
}

/// `path` if it is a file, else every `SKILL.md` below it.
pub fn under(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.to_owned()]);
    }
    let mut walk = ignore::WalkBuilder::new(path);
    walk.hidden(false).parents(false).sort_by_file_name(Ord::cmp).filter_entry(|entry| entry.file_name() != ".git");
    let mut files = Vec::new();
    for entry in walk.build() {
        let entry = entry.map_err(|error| Error::invalid("skill.not-found", error.to_string()))?;
        files.push(entry.into_path().join(FILE));
    }
    Ok(distinct(files))
}

/// Those that exist, each once: one folder is often a link to another.
fn distinct(files: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    files.into_iter().filter(|file| file.canonicalize().is_ok_and(|real| seen.insert(real))).collect()
}

pub fn folder_name(file: &Path) -> String {
    let folder = file.parent().unwrap_or(file);
    let name =
        folder.file_name().map(ToOwned::to_owned).or_else(|| Some(folder.canonicalize().ok()?.file_name()?.into()));
    name.unwrap_or_default().display().to_string()
}

/// `file` as messages and records show it.
pub fn shown(repository: &Path, file: &Path) -> String {
    slashed(file.strip_prefix(repository).unwrap_or(file))
}
