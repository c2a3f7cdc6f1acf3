//! The runner's own copy of one repository's branches, beside the objects that the sandbox has sent. All of it blocks.

use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use crate::env::Env;
use crate::error::{Context, Error, Result};
use crate::git;

/// How far back from a branch's tip a pushed branch may start.
pub const DEPTH: u32 = 200;
const MAX_OUTPUT: u64 = 128 << 20;
const MAX_OBJECT: &str = "256m";
const TIME_LIMIT: Duration = Duration::from_mins(1);

pub struct Scratch {
    env: Env,
    folder: PathBuf,
    /// The stage's objects, if this is the repository that it was made from.
    staged: Option<PathBuf>,
}

impl Scratch {
    pub fn open(env: &Env, folder: PathBuf, staged: Option<PathBuf>) -> Result<Self> {
        if !folder.join("real").exists() {
            std::fs::create_dir_all(folder.join("sent/pack")).context("cannot make a scratch repository")?;
            let init = ["init", "--quiet", "--bare", "--template=", "--object-format=sha1", "real"];
            git::output(&mut git::command(env, &folder, init), b"")?;
        }
        Ok(Self { env: env.clone(), folder, staged })
    }

    pub fn git_dir(&self) -> PathBuf {
        self.folder.join("real")
    }

    /// Refuses a pack with a malformed object, or one that leans on an object out of its reach. If `staged_only`, the
    /// real repository is out of reach, so that no commit can show a hidden file by naming its id.
    pub fn unpack(&self, pack: &[u8], staged_only: bool) -> Result<()> {
        let real = Some(self.folder.join("real/objects")).filter(|_| !staged_only);
        self.run(&["index-pack", "--stdin", "--fix-thin", "--strict", "--threads=1"], pack, "sent", real).map(drop)
    }

    pub fn git(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.run(arguments, input, "real/objects", Some(self.folder.join("sent")))
    }

    pub fn line(&self, arguments: &[&str], input: &[u8]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.git(arguments, input)?).trim().to_owned())
    }

    /// A small pack can stand for objects or trees of any size, so memory, output and time are all bounded.
    fn run(&self, arguments: &[&str], input: &[u8], objects: &str, others: Option<PathBuf>) -> Result<Vec<u8>> {
        let quoted = |path: &Path| format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""));
        let others: Vec<_> = others.iter().chain(&self.staged).map(|path| quoted(path)).collect();
        let mut git = git::command(&self.env, &self.folder, arguments);
        git.env("GIT_DIR", self.git_dir()).env("GIT_OBJECT_DIRECTORY", self.folder.join(objects));
        git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", others.join(":")).env("GIT_ALLOC_LIMIT", MAX_OBJECT);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        let mut start = || {
            let (mut stdin, words) = (tempfile::tempfile_in(&self.folder)?, tempfile::tempfile_in(&self.folder)?);
            stdin.write_all(input).and_then(|()| stdin.rewind())?;
            std::io::Result::Ok((git.stdin(stdin).stdout(Stdio::piped()).stderr(words.try_clone()?).spawn()?, words))
        };
        let (mut child, mut words) = start().context("cannot run git")?;
        let (stdout, (done, end)) = (child.stdout.take().expect("it is piped"), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            let mut output = Vec::new();
            done.send(stdout.take(MAX_OUTPUT + 1).read_to_end(&mut output).map(|_| output))
        });
        let output = end.recv_timeout(TIME_LIMIT).ok().and_then(Result::ok).filter(|it| it.len() as u64 <= MAX_OUTPUT);
        if output.is_none() {
            child.kill().context("cannot stop git")?;
        }
        let succeeded = child.wait().context("cannot wait for git")?.success();
        let output = output.ok_or_else(|| {
            Error::blocked("github.push-too-large", "the push takes over 128 MiB or a minute to check").fix("push less")
        })?;
        if succeeded {
            return Ok(output);
        }
        let mut said = Vec::new();
        words.rewind().and_then(|()| words.take(500).read_to_end(&mut said)).context("cannot read git's words")?;
        let message = format!("git cannot follow the push: {}", String::from_utf8_lossy(&said).trim());
        Err(Error::blocked("github.push-unreadable", message)
            .fix(format!("push plain commits on top of one of the last {DEPTH} of a branch of that repository")))
    }
}
