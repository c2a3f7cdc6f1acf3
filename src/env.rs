//! The runner's environment, read once and passed on as a value.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// It holds secrets, so it has no `Debug`, and no child process is ever handed all of it.
#[derive(Clone, Default)]
pub struct Env(BTreeMap<String, String>);

impl Env {
    pub fn of_process() -> Self {
        std::env::vars_os().map(|(name, value)| (name.display().to_string(), value.display().to_string())).collect()
    }

    /// Trimmed, as pasted values often end in a newline. Empty counts as unset: Actions passes missing secrets so.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// Those of `names` that are set, for a child's environment.
    pub fn pick<'a>(&'a self, names: &'a [&'a str]) -> impl Iterator<Item = (&'a str, &'a str)> {
        names.iter().filter_map(|name| Some((*name, self.get(name)?)))
    }

    /// The folders on `PATH`. A relative one would lead into whatever folder a program is started in.
    pub fn path(&self) -> impl Iterator<Item = PathBuf> {
        let path = self.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin");
        std::env::split_paths(path).filter(|folder| folder.is_absolute())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

pub fn is_program(file: &Path) -> bool {
    let Ok(found) = file.metadata() else { return false };
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&found) & 0o111 == 0 {
        return false;
    }
    found.is_file()
}
