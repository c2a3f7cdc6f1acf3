//! Joins its standard streams to the runner, so that a program which starts it has the runner as an MCP server.

use std::io::{self, Read, Write};
use std::process::ExitCode;

pub fn main() -> ExitCode {
    join().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn join() -> io::Result<()> {
    let runner = super::runner::connect()?;
    runner.set_nodelay(true)?;
    let replies = runner.try_clone()?;
    std::thread::spawn(move || pass(replies, io::stdout()));
    pass(io::stdin(), runner)
}

/// Not `io::copy`: its `splice` keeps a pipe locked while it waits, and the other end then cannot use it.
fn pass(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut chunk = [0; 16 << 10];
    loop {
        match from.read(&mut chunk)? {
            0 => return Ok(()),
            length => to.write_all(&chunk[..length]).and_then(|()| to.flush())?,
        }
    }
}
