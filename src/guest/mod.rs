//! All that runs inside the sandbox. It is this same binary, under other names.

pub mod layout;
mod secretcurl;

use std::process::ExitCode;

/// Runs the program that `argv[0]` names, unless that is skillgate itself.
pub fn run_if_called() -> Option<ExitCode> {
    let called = std::path::PathBuf::from(std::env::args_os().next()?);
    match called.file_name()?.to_str()? {
        "secretcurl" => Some(secretcurl::main()),
        _ => None,
    }
}
