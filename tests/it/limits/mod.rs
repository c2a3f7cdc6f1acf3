//! docs/limits.md: each input just within its limit and far past it, under a cap on memory and processor time.

mod files;
mod run;
mod wire;

use std::process::Stdio;

use crate::support::{Ended, Project, Run};

const MIB: usize = 1 << 20;
/// Several times what any case takes in a debug build.
const CPU_SECONDS: u64 = 40;
const MEMORY: u64 = 768 << 20;

/// The caps hold for each process that it starts, too. The timeout only ends one that waits for ever.
fn capped(project: &Project, arguments: &[&str]) -> Run {
    let mut command = project.program("timeout");
    command.args(["--signal=KILL", "400", "prlimit", &format!("--cpu={CPU_SECONDS}"), &format!("--data={MEMORY}")]);
    command.arg(env!("CARGO_BIN_EXE_skillgate")).args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped());
    Run { command }
}

pub fn ends(project: &Project, line: &str) -> Ended {
    capped(project, &line.split(' ').collect::<Vec<_>>()).finish()
}

fn with_job() -> Project {
    let project = Project::new();
    project.script("job", "", "echo done");
    project
}

/// `pattern` again and again, with a new number for each `#`.
fn numbered(count: usize, pattern: &str) -> String {
    (0..count).map(|number| pattern.replace('#', &number.to_string())).collect()
}

fn padded(text: &str, length: usize) -> String {
    format!("{text}{}", " ".repeat(length - text.len()))
}
