//! All that runs inside the sandbox. It is this same binary, under other names.

mod bridge;
pub mod files;
pub mod layout;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod notify;
pub mod protocol;
mod runner;
pub mod search;
mod secretcurl;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Runs the program that `argv[0]` names, unless that is skillgate itself.
pub fn run_if_called() -> Option<ExitCode> {
    let called = PathBuf::from(std::env::args_os().next()?);
    match called.file_name()?.to_str()? {
        "notify" => Some(notify::main()),
        "secretcurl" => Some(secretcurl::main()),
        #[cfg(target_os = "linux")]
        _ if called == Path::new(layout::GUEST) => Some(linux::main()),
        _ if called == Path::new(layout::MCP_BRIDGE) => Some(bridge::main()),
        name if layout::WRITE_MODE_ONLY.contains(&name) => Some(refuse(name)),
        _ => None,
    }
}

fn refuse(program: &str) -> ExitCode {
    let _ = writeln!(
        std::io::stderr(),
        "skillgate: {program} is not available in read-only mode [sandbox.read-only] \
         Fix: read files directly and GitHub's API with secretcurl, or set `mode: write`"
    );
    ExitCode::from(126)
}
