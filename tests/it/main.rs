//! Drives the real binary, with real bwrap, curl and git. Only remote services are faked, on loopback.
//!
//! The tests marked `#[ignore]` need public test data or other people's programs. `.ci/run` provides those, and runs them.

#![allow(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr)]

mod support;

mod action;
mod advice;
mod agent;
mod analyze;
mod attest;
mod broker;
mod catalog;
mod chains;
mod changes;
mod check;
mod claude_code;
mod dashboard;
mod deliver;
mod dependencies;
mod effects;
mod faults;
mod first_steps;
mod fleet;
mod github;
mod grants;
mod import;
mod init;
mod inventory;
mod langfuse;
mod layers;
mod limits;
mod lock;
mod manual;
mod mcp_client;
mod memory;
mod notify;
mod presets;
mod record;
mod recordings;
mod reference;
mod sandbox;
mod scan;
mod schedule;
mod schema;
mod screen;
mod script;
mod serve;
mod shipped;
mod skills;
mod stage;
mod stored;
mod tools;
mod verify;
mod web_search;
