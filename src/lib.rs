//! Runs agent skills unattended. `docs/architecture.md` is the map: each group of modules uses only those above it.

mod env;
mod error;
mod event;
mod fault;
mod finding;
mod git;
mod injection;
mod input;
mod overdue;
mod pattern;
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
mod guest;
mod http;
mod scope;

mod broker;
mod changes;
mod github;
mod model;
mod sandbox;
mod stage;
mod state;
mod validity;

mod attest;
mod deliver;
mod effects;
mod engine;
mod fleet;
mod langfuse;
mod memory;
mod notify;
mod record;
mod recording;
mod schedule;
mod score;
mod tools;

mod history;
mod import;
mod init;
mod lock;
mod scan;

mod run;
mod verify;

mod action;
mod dashboard;
mod mcp;

mod cli;

#[cfg(fuzzing)]
#[path = "../fuzz/subjects/mod.rs"]
pub mod fuzz;

/// The whole program. The library exists for the fuzz targets, and offers no other interface.
pub fn main() -> std::process::ExitCode {
    guest::run_if_called().unwrap_or_else(cli::main)
}
