//! The command line.

mod action;
mod analyze;
mod attestation;
mod check;
mod console;
mod dashboard;
mod doctor;
mod due;
mod effects;
mod exec;
mod grant;
mod init;
mod inventory;
mod lock;
mod mcp;
mod new;
mod progress;
mod replay;
mod run;
mod runs;
mod scan;
mod serve;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::env::Env;
use crate::error::{Context, Error, Result};
use console::Console;

/// Runs agent skills unattended, in a sandbox, with secrets they can use but never see.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 ok, 1 failed or findings, 2 bad usage, skill or config, 3 blocked, 4 undecidable."
)]
struct Cli {
    /// The repository
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true)]
    repository: PathBuf,
    /// Report in JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a skill: its output on stdout, progress on stderr
    Run(run::Arguments),
    /// Run one program in a skill's sandbox, as a dry run
    Exec(exec::Arguments),
    /// Repeat recordings with no key and no network, and report where a run now goes another way
    Replay(replay::Arguments),
    /// Load skills, and print each one's permit and findings
    Check(check::Arguments),
    /// Judge Bash from stdin, as a run would
    Analyze(analyze::Arguments),
    /// Write skillgate.yml, and a workflow that runs this repository's skills
    Init(init::Arguments),
    /// The step of action.yml
    #[command(hide = true)]
    Action,
    /// Start a new skill
    New(new::Arguments),
    /// Say what this machine lacks to run skills
    Doctor,
    /// Print the scheduled skills that are owed, as an Actions matrix
    Due(due::Arguments),
    /// List irreversible effects whose outcome is unknown, and settle them
    Effects(effects::Arguments),
    /// Check the repository, offline
    #[command(subcommand)]
    Security(scan::Command),
    /// Approve the skills, permits and integrations as they are now, in skillgate.lock
    Lock(lock::Arguments),
    /// Work with MCP servers
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// List past runs, from this machine and from the state branch
    Runs(runs::Arguments),
    /// Serve the skills, the runs and the scan to a browser
    Dashboard(dashboard::Arguments),
    /// Issue, show and revoke signed grants
    #[command(subcommand)]
    Grant(grant::Command),
    /// Run a built-in specification, which starts no process
    Verify(verify::Arguments),
    /// Work with signed outputs
    #[command(subcommand)]
    Attestation(attestation::Command),
}

/// What every command is given.
pub struct Invocation {
    /// Canonical.
    pub repository: PathBuf,
    pub env: Env,
    pub json: bool,
    pub console: Console,
}

pub fn main() -> ExitCode {
    let Cli { repository, json, command } = Cli::parse();
    let env = Env::of_process();
    let found = repository.canonicalize().ok().filter(|path| path.is_dir());
    let console = Console::new(&env, found.as_deref());
    let is_exec = matches!(command, Command::Exec(_));
    let result = found
        .ok_or_else(|| {
            Error::invalid("usage.no-folder", format!("{} is not a folder", repository.display())).fix("check -C")
        })
        .and_then(|repository| dispatch(command, &Invocation { repository, env, json, console: console.clone() }));
    ExitCode::from(result.unwrap_or_else(|error| {
        console.error(&error, json && !is_exec);
        if is_exec { exec::OWN_FAILURE } else { error.status.exit_code() }
    }))
}

/// Each command gives its exit code.
fn dispatch(command: Command, invocation: &Invocation) -> Result<u8> {
    match command {
        Command::Run(arguments) => run::main(arguments, invocation),
        Command::Replay(arguments) => replay::main(&arguments, invocation),
        Command::Exec(arguments) => exec::main(arguments, invocation),
        Command::Check(arguments) => check::main(&arguments, invocation),
        Command::Analyze(arguments) => analyze::main(&arguments, invocation),
        Command::Attestation(command) => attestation::main(command, invocation),
        Command::Grant(command) => grant::main(command, invocation),
        Command::Verify(arguments) => verify::main(&arguments, invocation),
        Command::Due(arguments) => due::main(&arguments, invocation),
        Command::Effects(arguments) => effects::main(&arguments, invocation),
        Command::Init(arguments) => init::main(arguments, invocation),
        Command::Action => action::main(invocation),
        Command::New(arguments) => new::main(&arguments, invocation),
        Command::Security(command) => scan::main(&command, invocation),
        Command::Lock(arguments) => lock::main(&arguments, invocation),
        Command::Mcp(command) => mcp::main(command, invocation),
        Command::Runs(arguments) => runs::main(arguments, invocation),
        Command::Dashboard(arguments) => dashboard::main(&arguments, invocation),
        Command::Doctor => doctor::main(invocation),
    }
}

/// One thread is enough, since a run mostly waits, and it starts faster than a pool.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
    let result = runtime.block_on(work);
    // Time for a cancelled step to clear up after itself, but no waiting on a lookup that hangs.
    runtime.shutdown_timeout(std::time::Duration::from_secs(5));
    result
}
