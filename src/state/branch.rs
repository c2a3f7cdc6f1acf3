//! The store in Actions: a branch of `origin`, where a push that must fast-forward is the lock.

use std::collections::BTreeMap;

use super::{Edit, Files};
use crate::env::Env;
use crate::error::{Context, Result};
use crate::git::printed::{self, TreeLine};
use crate::git::{self, Remote};
use crate::input;
use crate::stage::Temp;

pub const NAME: &str = "skillgate-state";
const BUILT: &str = "refs/skillgate/built";

/// It works in a bare repository of its own, so the checkout's tree, index, refs and depth stay as they are.
pub struct Branch {
    pub remote: Remote,
    _scratch: Temp,
    pub tip: Option<String>,
    /// Later fetches bring all that is new, so that they show whether a push has landed.
    is_fetched: bool,
    /// The object at each path of the tip, and its size.
    blobs: BTreeMap<String, (String, u64)>,
}

impl Branch {
    pub fn open(env: &Env, remote: Remote) -> Result<Self> {
        let scratch = Temp::create(env)?;
        Ok(Self {
            remote: remote.apart(scratch.path())?,
            _scratch: scratch,
            tip: None,
            is_fetched: false,
            blobs: BTreeMap::new(),
        })
    }

    pub fn refresh(&mut self) -> Result<()> {
        self.tip = if self.is_fetched { self.remote.fetch(NAME)? } else { self.remote.fetch_tip(NAME)? };
        self.is_fetched = true;
        let list = |tip| git::output(&mut self.remote.git(&["ls-tree", "-r", "-l", "-z", "--full-tree", tip]), b"");
        let listed = self.tip.as_deref().map(list).transpose()?.unwrap_or_default();
        let entry = |line: TreeLine| {
            (String::from_utf8_lossy(line.path).into_owned(), (line.id.to_owned(), line.size.unwrap_or(0)))
        };
        self.blobs = printed::tree(&listed)?.into_iter().map(entry).collect();
        Ok(())
    }

    /// One commit on the tip that was last fetched.
    pub fn commit(&self, edits: &[Edit], title: &str) -> Result<String> {
        let data = |bytes: &[u8]| [format!("data {}\n", bytes.len()).as_bytes(), bytes, b"\n"].concat();
        let now = jiff::Timestamp::now().as_second();
        let mut script = format!("commit {BUILT}\nmark :1\ncommitter skillgate <> {now} +0000\n").into_bytes();
        // A push with another token than the job's would start the repository's workflows.
        script.extend(data(format!("{title}\n\n[skip ci]\n").as_bytes()));
        script.extend(self.tip.iter().flat_map(|tip| format!("from {tip}\n").into_bytes()));
        for Edit { path, bytes, append } in edits {
            let before = if *append { self.read(std::slice::from_ref(path))?.pop().flatten() } else { None };
            script.extend(format!("M 100644 inline {path}\n").bytes());
            script.extend(data(&[before.as_deref().unwrap_or_default(), bytes].concat()));
        }
        script.extend(b"\nget-mark :1\n");
        let commit = git::output(&mut self.remote.git(&["fast-import", "--quiet", "--force"]), &script)?;
        Ok(String::from_utf8_lossy(&commit).trim().to_owned())
    }
}

impl Files for Branch {
    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = format!("{folder}/");
        Ok(self.blobs.keys().filter(|path| path.starts_with(&prefix)).cloned().collect())
    }

    fn read(&self, paths: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        let is_too_large = |path: &&String| self.blobs.get(*path).is_some_and(|(_, size)| *size > input::MAX_STORED);
        if let Some(path) = paths.iter().find(is_too_large) {
            return Err(input::over(input::MAX_STORED)).context(format_args!("cannot read {path} on {NAME}"));
        }
        let ids = || paths.iter().map(|path| self.blobs.get(path).map(|(id, _)| id.as_str()));
        let git = |arguments: &[&str], input: &[u8]| git::output(&mut self.remote.git(arguments), input);
        let mut contents = printed::blobs(ids().flatten(), git)?.into_iter();
        Ok(ids().map(|id| id.and_then(|_| contents.next())).collect())
    }
}
