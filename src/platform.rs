//! Where macOS and Windows differ from Linux.

use std::path::{MAIN_SEPARATOR, Path};

/// `path` with `/` between its parts, so that a lock or a finding is the same on each system.
pub fn slashed(path: &Path) -> String {
    path.display().to_string().replace(MAIN_SEPARATOR, "/")
}

#[cfg(not(target_os = "linux"))]
pub fn no_sandbox() -> crate::error::Error {
    crate::error::Error::blocked("sandbox.unsupported", format!("there is no sandbox on {}", std::env::consts::OS))
        .fix("run skills on Linux: in a virtual machine, WSL 2 or GitHub Actions")
}

/// For what rests on Unix's owners, permissions or process groups.
#[cfg(not(unix))]
pub fn needs_unix(what: &str) -> crate::error::Error {
    crate::error::Error::blocked("system.unsupported", format!("{what} needs Linux or macOS")).fix("do it in WSL 2")
}
