//! One bwrap sandbox for a run, and the runner's side of the talk with its guest.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::error::Result;
use crate::scope::Scope;
use crate::stage::Mount;

pub struct Setup {
    pub mounts: Vec<Mount>,
    /// Added to the sandbox's own `PATH`, `HOME` and locale. No secret is among them.
    pub variables: BTreeMap<String, String>,
    /// The PEM of the run's certificate authority, for `layout::TRUST_FILE` and the system's bundle.
    pub authority: String,
    /// Read-only files, by their path inside.
    pub files: Vec<(String, Vec<u8>)>,
}

/// Dropping it kills all that runs inside.
pub struct Sandbox {}

impl Sandbox {
    /// Also gives the socket that listens on `layout::PROXY_PORT` inside: the only way out.
    pub async fn start(scope: &Scope, setup: Setup) -> Result<(Self, std::net::TcpListener)> {
        todo!()
    }

    /// Runs one program on the runner's own standard streams, redacted, and gives its status as a shell would.
    pub async fn exec(&self, scope: &Scope, command: &[OsString]) -> Result<u8> {
        todo!()
    }

    /// Resolves only if the sandbox ends by itself: over a limit, or with its guest dead.
    pub async fn broken(&self) -> crate::error::Error {
        std::future::pending().await
    }

    /// Kills all that runs inside, and waits until it is gone.
    pub async fn stop(&self) {
        todo!()
    }
}
