//! How Bash text reaches a shell in the sandbox.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Write};
use std::os::fd::AsFd;
use std::path::Path;

use super::{Job, Sandbox, Streams};
use crate::error::{Context, Result};
use crate::guest::layout;

/// In a script of `Sandbox::shell`, the descriptor to which it can write what `Job::notes` then gives.
pub const NOTES: &str = "$__skillgate_notes";
/// The script comes on stdin, since one argument holds only 128 KiB. It is one line, so that line numbers stay true.
const LOADER: &str = r#"IFS= read -rd '' __skillgate; exec {__skillgate_notes}<&0 </dev/null; eval "$__skillgate""#;
/// Until its script is there, a spare shell has a pipe to wait on in the place of stderr.
const WAIT: &str = "read -u 2 __skillgate || exit; exec 2>&1; SECONDS=0;";
/// The Bash that the engines and tools put around a script.
const WRAPPING: &str = "bash builtin case cd echo esac eval exit EXIT export OLDPWD pwd trap unset";

/// The sandbox's own paths and commands. They pass the redactor like all else, so no secret may be part of them.
pub fn own_words() -> String {
    [layout::WORKSPACE, layout::BIN, layout::HOME, LOADER, WAIT, WRAPPING].join(" ")
}

/// A shell that was started ahead of its script, since starting one is most of a short call.
pub struct Spare<'a> {
    job: Job<'a>,
    go: PipeWriter,
}

impl Sandbox {
    /// Runs Bash text of any length, with nothing on stdin. Bash calls it `name` in its messages.
    pub fn shell(&self, name: &str, script: &str, folder: &Path, streams: Streams) -> Result<Job<'_>> {
        let argv = ["bash", "-c", LOADER, name].map(OsString::from);
        self.spawn_with(&argv, &[script.as_bytes(), b"\0"].concat(), folder, streams)
    }

    pub fn spare_shell(&self) -> Result<Spare<'_>> {
        let argv = ["bash", "-c", &format!("{WAIT} {LOADER}"), "bash"].map(OsString::from);
        let (wait, go) = io::pipe().context("cannot make a pipe")?;
        let job = self.spawn_reading(&argv, b"", Some(wait.as_fd()), Path::new(layout::WORKSPACE), Streams::Merged)?;
        Ok(Spare { job, go })
    }
}

impl<'a> Spare<'a> {
    /// Like `Sandbox::shell` with merged streams. An earlier command may have killed the shell: `Job::has_read` tells.
    pub fn run(mut self, script: &str, folder: &Path) -> Result<Job<'a>> {
        let quoted = folder.to_string_lossy().replace('\'', r"'\''");
        let enter = format!("builtin cd '{quoted}' 2>/dev/null; unset OLDPWD; export OLDPWD; ");
        let enter = if folder == layout::WORKSPACE { "" } else { &enter };
        self.job.supply(format!("{enter}{script}\0").as_bytes())?;
        let _ = self.go.write_all(b"\n");
        Ok(self.job)
    }
}
