//! What the runner and the guest say to each other. Both are the same binary, so it has no version.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The most that the runner reads of anything that the guest says.
pub const MAX_REPORT: usize = 4096;

/// From the runner. It travels in a file, the first descriptor of its message, so it may be of any size.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The first order, and only the first.
    Configure { variables: BTreeMap<String, String>, memory: u64, processes: u32 },
    /// With four more descriptors: the standard streams, and a pipe for the `Exit`.
    Spawn { id: u64, argv: Vec<OsString>, folder: PathBuf },
    /// Kills that process and its group.
    Kill { id: u64 },
}

/// From the guest.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// With three descriptors: the proxy's listener, the guest's own pidfd, and the folder `layout::TMP`.
    Ready,
    OverMemory,
    OverProcesses,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(u8),
    Signal(u8),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);
    pub const KILLED: Self = Self::Signal(9);

    /// As a shell would give it.
    pub fn status(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.saturating_add(128),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "status {code}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}
