//! Joins one program to the runner's standard streams. It gets pipes, never the descriptors of a terminal or a file.

use std::ffi::OsString;
use std::io::{self, IsTerminal, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;

use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::{Lines, Piece, Sandbox, Streams, ended};
use crate::error::{Context, Result};
use crate::guest::layout;
use crate::scope::Scope;
use crate::secret::Scrubber;
use crate::text::inert;

pub async fn run(sandbox: &Sandbox, scope: &Scope, command: &[OsString]) -> Result<u8> {
    let (stdin, feed) = io::pipe().context("cannot make a pipe")?;
    let mut job = sandbox.spawn(command, stdin.as_fd(), None, Path::new(layout::WORKSPACE), Streams::Apart)?;
    drop(stdin);
    // A thread of its own, since a read of a terminal cannot be cancelled and the runtime would wait for it.
    let scrubber = scope.redactor.scrubber();
    std::thread::Builder::new().spawn(move || pass_input(scrubber, feed)).context("cannot start a thread")?;

    let in_actions = scope.env.get("GITHUB_ACTIONS").is_some();
    let lines = |is_terminal: bool| (in_actions || is_terminal).then(Lines::default);
    let mut outlets = [
        Outlet { writer: Box::new(tokio::io::stdout()), lines: lines(io::stdout().is_terminal()), in_actions },
        Outlet { writer: Box::new(tokio::io::stderr()), lines: lines(io::stderr().is_terminal()), in_actions },
    ];
    let exit = loop {
        match job.next().await? {
            Piece::Output(stream, bytes) => {
                if !is_taken(outlets[stream as usize].pass(Some(bytes)).await)? {
                    job.hang_up(stream);
                }
            }
            Piece::Ended(exit) => break exit,
        }
    };
    for outlet in &mut outlets {
        is_taken(outlet.pass(None).await)?;
    }
    let name = command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
    scope.events.emit(ended(&name, exit));
    Ok(exit.status())
}

/// A closed pipe is no fault: the reader has had enough.
fn is_taken(passed: io::Result<()>) -> Result<bool> {
    match passed {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        passed => passed.map(|()| true).context("cannot pass on the command's output"),
    }
}

fn pass_input(mut scrubber: Scrubber, mut feed: PipeWriter) -> io::Result<()> {
    let mut chunk = vec![0; 32 << 10];
    loop {
        match io::stdin().read(&mut chunk) {
            Ok(0) => return feed.write_all(&scrubber.finish()),
            Ok(length) => feed.write_all(&scrubber.push(&chunk[..length]))?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

struct Outlet {
    writer: Box<dyn AsyncWrite + Unpin + Send>,
    /// Present where a terminal or Actions would act on the bytes.
    lines: Option<Lines>,
    in_actions: bool,
}

impl Outlet {
    /// `None` ends the stream.
    async fn pass(&mut self, bytes: Option<Vec<u8>>) -> io::Result<()> {
        let bytes = match (&mut self.lines, bytes) {
            (Some(lines), Some(bytes)) => inert(&lines.push(&bytes), self.in_actions).into_bytes(),
            (Some(lines), None) => inert(&lines.finish(), self.in_actions).into_bytes(),
            (None, bytes) => bytes.unwrap_or_default(),
        };
        // Each write is handed to another thread, which a silent program need not start.
        if bytes.is_empty() {
            return Ok(());
        }
        self.writer.write_all(&bytes).await?;
        self.writer.flush().await
    }
}
