//! One bwrap sandbox for a run, and the runner's side of the talk with its guest.
//! All that goes in or comes out by this module passes the redactor.

mod exec;
mod job;
mod lines;
mod shell;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod system;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use crate::config::Limits;
use crate::env::{Env, is_program};
use crate::error::{Context, Error, Result};
use crate::guest::layout;
use crate::scope::Scope;
use crate::secret::{Redactor, Vault};
use crate::skill::Mode;
use crate::stage::Mount;
use crate::text::random_hex;
use system::Guest;

pub use crate::guest::protocol::Exit;
pub use job::{Job, Piece, Stream, Streams, ended};
pub use lines::Lines;
pub use shell::{NOTES, Spare, own_words};

#[derive(Default)]
pub struct Setup {
    pub mounts: Vec<Mount>,
    /// Added to the sandbox's own `PATH`, `HOME` and locale. No secret is among them.
    pub variables: BTreeMap<String, String>,
    /// The PEM of the run's certificate authority, for `layout::TRUST_FILE` and the system's bundle.
    pub authority: String,
    /// Read-only files, by their path inside.
    pub files: Vec<(String, Vec<u8>)>,
}

/// What a sandbox depends on besides its `Setup`.
struct Terms<'a> {
    env: &'a Env,
    repository: &'a Path,
    mode: Mode,
    limits: Limits,
}

/// Dropping it kills all that runs inside.
pub struct Sandbox {
    guest: Guest,
    redactor: Redactor,
}

impl Sandbox {
    /// Also gives the socket that listens on `layout::PROXY_PORT` inside: the only way out.
    /// The sandbox dies with the thread that starts it, so that must not be one of a pool.
    pub async fn start(scope: &Scope, mut setup: Setup) -> Result<(Self, TcpListener)> {
        let Scope { env, repository, permit, redactor, .. } = scope;
        setup.variables.values_mut().for_each(|value| *value = redactor.text(value).to_string());
        let terms = Terms { env, repository, mode: permit.mode, limits: permit.limits };
        let (guest, listener) = Guest::start(&terms, setup).await?;
        Ok((Self { guest, redactor: redactor.clone() }, listener))
    }

    /// Starts a sandbox as a run would, with no stage, and gives what `script` prints in it.
    pub async fn probe(env: &Env, repository: &Path, script: &str) -> Result<String> {
        let terms = Terms { env, repository, mode: Mode::Write, limits: Limits::default() };
        let (guest, _) = Guest::start(&terms, Setup::default()).await?;
        let sandbox = Self { guest, redactor: Redactor::new(&Vault::collect(env, [])) };
        let (printed, _) =
            sandbox.shell("bash", script, Path::new(layout::WORKSPACE), Streams::Merged)?.collect().await?;
        sandbox.stop().await;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    /// Runs one program on the runner's own standard streams, redacted, and gives its status as a shell would.
    pub async fn exec(&self, scope: &Scope, command: &[OsString]) -> Result<u8> {
        exec::run(self, scope, command).await
    }

    /// A new file in the sandbox's `/tmp`, and its path there. Write only redacted text to it.
    pub fn create_file(&self, stem: &str) -> Result<(File, String)> {
        let name = format!("{stem}-{}.txt", random_hex(4));
        let file = self.guest.create_in_tmp(&name).context("cannot make a file in the sandbox")?;
        Ok((file, format!("{}/{name}", layout::TMP)))
    }

    /// Resolves only if the sandbox ends by itself: over a limit, or with its guest dead.
    pub async fn broken(&self) -> Error {
        self.guest.broken().await
    }

    /// Kills all that runs inside, and waits until it is gone.
    pub async fn stop(&self) {
        self.guest.stop().await;
    }
}

/// A program on the runner's `PATH`. The repository's own files are not trusted to be one.
pub fn find_program(env: &Env, repository: &Path, name: &str) -> Option<PathBuf> {
    let files = env.path().filter_map(|folder| folder.join(name).canonicalize().ok());
    files.filter(|file| !file.starts_with(repository) || repository.parent().is_none()).find(|file| is_program(file))
}
