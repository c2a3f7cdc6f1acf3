//! The command line.

#[cfg(unix)]
mod action;
mod analyze;
mod annotation;
mod attestation;
mod check;
mod choices;
mod console;
#[cfg(unix)]
mod dashboard;
#[cfg(unix)]
mod doctor;
#[cfg(unix)]
mod due;
#[cfg(unix)]
mod effects;
#[cfg(unix)]
mod exec;
#[cfg(unix)]
mod grant;
mod init;
mod inventory;
mod lock;
mod mcp;
mod new;
#[cfg(unix)]
mod progress;
mod reference;
#[cfg(unix)]
mod replay;
mod repository;
#[cfg(unix)]
mod run;
#[cfg(unix)]
mod runs;
mod scan;
mod serve;
mod table;
#[cfg(not(unix))]
mod unsupported;
mod verify;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::env::Env;
use crate::error::{Context, Error, Result};
use crate::skill::find;
use console::Console;
#[cfg(not(unix))]
use unsupported::{action, dashboard, doctor, due, effects, exec, grant, replay, run, runs};

/// What `exec` ends with for a failure of its own, as `env` and `timeout` do.
const EXEC_FAILURE: u8 = 125;
const EXIT_STATUS: &str = "0 ok, 1 failed or findings, 2 bad usage, skill or config, 3 blocked, 4 undecidable.";

/// Runs agent skills unattended, in a sandbox, with secrets they can use but never see.
#[derive(Parser)]
#[command(version, after_help = format!("Exit status: {EXIT_STATUS}"))]
struct Cli {
    /// The repository [default: the nearest folder, from here up, with skillgate.yml or skills]
    #[arg(short = 'C', value_name = "DIR", global = true, help_heading = "Common options")]
    repository: Option<PathBuf>,
    /// Report in JSON
    #[arg(long, global = true, help_heading = "Common options")]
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
    /// Print the script that completes commands and options in a shell
    Completions(reference::Arguments),
    /// Print the man page
    Man,
    /// Print the JSON Schema of skillgate.yml, for an editor
    Schema,
}

/// What every command is given.
pub struct Invocation {
    /// Canonical.
    pub repository: PathBuf,
    /// Where the paths on the command line start: the folder of `-C`, or else the current one. Canonical.
    here: PathBuf,
    pub env: Env,
    pub json: bool,
    pub console: Console,
}

impl Invocation {
    /// A path from the command line.
    fn path(&self, given: impl AsRef<Path>) -> PathBuf {
        self.here.join(given)
    }

    /// A skill's name or path from the command line, as it is to be looked up in the repository.
    fn skill(&self, given: &str) -> String {
        let path = self.path(given);
        let is_from_here = self.here != self.repository && path.exists() && !find::exists(&self.repository, given);
        if is_from_here { path.display().to_string() } else { given.to_owned() }
    }
}

pub fn main() -> ExitCode {
    let Cli { repository: named, json, command } = Cli::parse();
    let env = Env::of_process();
    let here = folder(Path::new(""), named.as_deref().unwrap_or(Path::new(".")), "-C");
    let found = here.and_then(|here| {
        let repository = if named.is_some() { &here } else { repository::around(&here, &env)? };
        Ok((repository.to_owned(), here))
    });
    let console = Console::new(&env, found.as_ref().ok().map(|(repository, _)| &**repository));
    let is_exec = matches!(command, Command::Exec(_));
    let result = found.and_then(|(repository, here)| {
        if repository != here {
            console.note(&format!("The repository is {}. For this folder alone, pass `-C .`", repository.display()));
        }
        let code = dispatch(command, &Invocation { repository, here, env, json, console: console.clone() })?;
        if code == 0 { console.require_written().map(|()| code) } else { Ok(code) }
    });
    ExitCode::from(result.unwrap_or_else(|error| {
        console.error(&error, json && !is_exec);
        if is_exec { EXEC_FAILURE } else { error.status.exit_code() }
    }))
}

/// The canonical path of the folder that `option` names.
fn folder(start: &Path, given: &Path, option: &str) -> Result<PathBuf> {
    start.join(given).canonicalize().ok().filter(|path| path.is_dir()).ok_or_else(|| {
        Error::invalid("usage.no-folder", format!("{} is not a folder", given.display())).fix(format!("check {option}"))
    })
}

fn time(text: &str) -> Result<jiff::Timestamp, &'static str> {
    text.trim().parse().map_err(|_| "write a date, a time and its offset, like 2027-01-04T08:05:00Z")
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
        Command::Completions(arguments) => reference::completions(&arguments, invocation),
        Command::Man => reference::man(invocation),
        Command::Schema => reference::schema(invocation),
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
