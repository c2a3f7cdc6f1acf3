//! Git's plumbing in the user's repository. It adds objects, and touches no ref, index or file of theirs.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Context, Result};
use crate::git;
use crate::git::printed::{self, TreeLine, fields};
use crate::github::Job;
use crate::scope::Scope;

/// A line of a tree.
#[derive(Clone, PartialEq, Eq)]
pub struct Blob {
    pub mode: u32,
    pub id: String,
}

/// Paths are from `scope.repository`, which may lie below the top of the work tree.
pub struct Store<'a> {
    pub scope: &'a Scope,
    pub top: &'a Path,
    pub scratch: &'a Path,
}

impl Store<'_> {
    fn git(&self, arguments: &[&str]) -> Command {
        let plain = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.safecrlf=false"];
        git::command(&self.scope.env, &self.scope.repository, plain.iter().chain(arguments))
    }

    fn scratch_file(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = std::path::absolute(self.scratch.join(name));
        path.and_then(|path| std::fs::write(&path, bytes).map(|()| path)).context("cannot prepare the commit")
    }

    pub fn tree(&self, commit: &str) -> Result<BTreeMap<PathBuf, Blob>> {
        let listed = git::output(&mut self.git(&["ls-tree", "-r", "-z", commit]), b"")?;
        let entry =
            |TreeLine { mode, id, path, .. }| (OsStr::from_bytes(path).into(), Blob { mode, id: id.to_owned() });
        Ok(printed::tree(&listed)?.into_iter().map(entry).collect())
    }

    pub fn read<'i>(&self, ids: impl IntoIterator<Item = &'i str>) -> Result<Vec<Vec<u8>>> {
        printed::blobs(ids, |arguments, input| git::output(&mut self.git(arguments), input))
    }

    /// Stores each content as it is, and gives the ids.
    pub fn write(&self, contents: impl IntoIterator<Item = Result<impl AsRef<[u8]>>>) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for (number, content) in contents.into_iter().enumerate() {
            files.extend(self.scratch_file(&format!("blob-{number}"), content?.as_ref())?.as_os_str().as_bytes());
            files.push(b'\n');
        }
        let ids = git::output(&mut self.git(&["hash-object", "-w", "--no-filters", "--stdin-paths"]), &files)?;
        Ok(String::from_utf8_lossy(&ids).lines().map(str::to_owned).collect())
    }

    /// Stores content as `git add` would at `path`, by the host's attributes.
    pub fn write_converted(&self, path: &Path, content: &[u8]) -> Result<String> {
        let id = git::output(self.git(&["hash-object", "-w", "--stdin", "--path"]).arg(path), content)?;
        Ok(String::from_utf8_lossy(&id).trim().to_owned())
    }

    /// Those of `paths` whose content git converts in more than its line endings, each with its filter if it has one.
    pub fn filters<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> Result<BTreeMap<PathBuf, String>> {
        let paths: Vec<u8> = paths.flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        let arguments = ["check-attr", "-z", "--stdin", "ident", "working-tree-encoding", "filter"];
        let printed = git::output(&mut self.git(&arguments), &paths)?;
        let fields: Vec<_> = fields(&printed).collect();
        let set = fields.chunks_exact(3).filter(|line| !matches!(line[2], b"unspecified" | b"unset"));
        Ok(set.map(|line| (OsStr::from_bytes(line[0]).into(), String::from_utf8_lossy(line[2]).into())).collect())
    }

    /// Absent where the two sides' lines clash, or are not lines.
    pub fn merge(&self, base: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Option<Vec<u8>>> {
        let files =
            [self.scratch_file("ours", ours)?, self.scratch_file("base", base)?, self.scratch_file("theirs", theirs)?];
        let ended = self.git(&["merge-file", "-p", "-q"]).args(files).output().context("cannot run git")?;
        Ok(ended.status.success().then_some(ended.stdout))
    }

    /// Commits `edits` on `parent`. The inner error has the paths at which git did other than it was told: it drops
    /// a file to make room for a folder, and skips a name that it does not like, without failing.
    pub fn commit(&self, parent: &str, edits: &BTreeMap<&Path, Option<Blob>>) -> Result<Result<String, Vec<PathBuf>>> {
        let index = std::path::absolute(self.scratch.join("index")).context("cannot prepare the commit")?;
        let indexed = |arguments: &[&str]| {
            let mut git = self.git(arguments);
            git.current_dir(self.top).env("GIT_INDEX_FILE", &index);
            git
        };
        let prefix = self.scope.repository.strip_prefix(self.top).unwrap_or(Path::new(""));
        let mut lines = Vec::new();
        for (path, blob) in edits {
            let (mode, id) = blob.as_ref().map_or((0, "0".repeat(parent.len())), |blob| (blob.mode, blob.id.clone()));
            lines.extend(
                [format!("{mode:o} {id}\t").as_bytes(), prefix.join(path).as_os_str().as_bytes(), b"\0"].concat(),
            );
        }
        git::output(&mut indexed(&["read-tree", parent]), b"")?;
        git::output(&mut indexed(&["update-index", "-z", "--index-info"]), &lines)?;
        let tree = git::line(&mut indexed(&["write-tree"]))?;

        let arguments = ["diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", parent, &tree];
        let differing = git::output(&mut indexed(&arguments), b"")?;
        let differing: std::collections::BTreeSet<PathBuf> =
            fields(&differing).map(|path| OsStr::from_bytes(path).into()).collect();
        let meant = edits.keys().map(|path| prefix.join(path)).collect();
        if differing != meant {
            return Ok(Err(differing.symmetric_difference(&meant).cloned().collect()));
        }
        let Scope { id, permit, .. } = self.scope;
        let message = format!("Run the skill {}\n\nSkillgate-Run: {id}\n", permit.skill);
        let mut commit = self.git(&["commit-tree", "-p", parent, "-m", &message, &tree]);
        git::line(commit.envs(self.identity())).map(Ok)
    }

    /// The user's own where they have set one.
    fn identity(&self) -> Vec<(&'static str, &'static str)> {
        if git::line(&mut self.git(&["-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"])).is_ok() {
            return Vec::new();
        }
        let (name, email) = match Job::of(&self.scope.env) {
            Some(_) => ("github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com"),
            None => ("skillgate", "skillgate@localhost"),
        };
        vec![
            ("GIT_AUTHOR_NAME", name),
            ("GIT_AUTHOR_EMAIL", email),
            ("GIT_COMMITTER_NAME", name),
            ("GIT_COMMITTER_EMAIL", email),
        ]
    }
}
