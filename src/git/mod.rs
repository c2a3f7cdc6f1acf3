//! The runner's own git: a small environment, and no hooks.

#[cfg(unix)]
mod bounded;
pub mod printed;
#[cfg(unix)]
mod remote;
mod retry;
#[cfg(unix)]
mod unanswered;

use std::ffi::OsStr;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::env::{Env, is_program};
use crate::error::{Context, Error, Result};

#[cfg(unix)]
pub use remote::Remote;
pub use retry::{NAME_TAKEN, retry};
#[cfg(unix)]
pub use unanswered::Unanswered;

/// What git needs to find the user's settings. No secret is among them.
const INHERITED: &[&str] = &["PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM"];

/// A git command in `dir`, which must never be a stage that a skill has touched.
pub fn command(env: &Env, dir: &Path, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    // Given a bare name and another PATH, the standard library would copy this whole process to start it.
    let program = env.path().map(|folder| folder.join("git")).find(|file| is_program(file));
    let mut git = Command::new(program.unwrap_or_else(|| "git".into()));
    git.env_clear().envs(env.pick(INHERITED)).env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0");
    git.current_dir(dir).args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).args(arguments);
    git
}

/// Runs a command to its end, and gives its standard output. A failure carries git's own words.
pub fn output(git: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
    let mut child = match git.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
        // A folder that is gone gives the same error.
        Err(error) if error.kind() == ErrorKind::NotFound && git.get_current_dir().is_none_or(Path::is_dir) => {
            return Err(
                Error::blocked("git.missing", "git is not on PATH").fix("install it: `sudo apt-get install git`")
            );
        }
        started => started.context("cannot run git")?,
    };
    let pipe = child.stdin.take();
    let ended = std::thread::scope(|threads| {
        // If git stops reading early, its status says why.
        pipe.map(|mut pipe| threads.spawn(move || pipe.write_all(input)));
        child.wait_with_output().context("cannot wait for git")
    })?;
    if ended.status.success() {
        return Ok(ended.stdout);
    }
    Err(Error::failed("git.failed", format!("git failed: {}", String::from_utf8_lossy(&ended.stderr).trim())))
}

/// The same, for a command that prints one line.
pub fn line(git: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&output(git, b"")?).trim().to_owned())
}

/// `text` as one part of a branch's name.
pub fn name_part(text: &str) -> String {
    text.replace(|c: char| !c.is_alphanumeric() && c != '_', "-")
}
