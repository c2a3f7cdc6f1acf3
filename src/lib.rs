//! Runs agent skills unattended. `docs/architecture.md` is the map: each group of modules uses only those above it.
//!
//! Only Linux has a sandbox, and what only Linux has stays in `sandbox::linux` and `guest::linux`. Windows also lacks
//! the modules that are marked `unix`: those that run skills, and those that keep what runs leave.

// What the missing modules would have used is left over. Dead code shows on Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod env;
mod error;
mod event;
#[cfg(unix)]
mod fault;
mod finding;
mod git;
mod injection;
mod input;
mod mutex;
mod overdue;
mod pattern;
mod platform;
mod private;
mod secret;
mod text;
mod yaml;

mod config;
mod grant;
mod integrations;
mod shell;
mod skill;

mod permit;

mod advice;
#[cfg(unix)]
mod guest;
mod http;
mod scope;

#[cfg(unix)]
mod broker;
#[cfg(unix)]
mod changes;
mod github;
mod model;
#[cfg(unix)]
mod sandbox;
#[cfg(unix)]
mod stage;
#[cfg(unix)]
mod state;
#[cfg(unix)]
mod validity;

mod attest;
#[cfg(unix)]
mod deliver;
#[cfg(unix)]
mod effects;
#[cfg(unix)]
mod engine;
#[cfg(unix)]
mod fleet;
mod langfuse;
#[cfg(unix)]
mod memory;
#[cfg(unix)]
mod notify;
mod record;
#[cfg(unix)]
mod recording;
mod schedule;
mod score;
#[cfg(unix)]
mod tools;

#[cfg(unix)]
mod history;
#[cfg(unix)]
mod import;
mod init;
mod lock;
mod scan;

#[cfg(unix)]
mod run;
mod verify;

#[cfg(unix)]
mod action;
#[cfg(unix)]
mod dashboard;
mod mcp;

mod cli;

#[cfg(fuzzing)]
#[path = "../fuzz/subjects/mod.rs"]
pub mod fuzz;

/// The whole program. The library exists for the fuzz targets, and offers no other interface.
pub fn main() -> std::process::ExitCode {
    #[cfg(unix)]
    if let Some(status) = guest::run_if_called() {
        return status;
    }
    cli::main()
}
