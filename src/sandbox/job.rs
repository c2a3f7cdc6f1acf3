//! One process in the sandbox, and its redacted output.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::{Instant, sleep_until};

use super::{Exit, Sandbox};
use crate::error::{Context, Result};
use crate::event::{Event, Process};
use crate::guest::protocol::{MAX_REPORT, Order};
use crate::secret::Scrubber;

/// How long the children of a process that has ended may go on adding to its output.
const GRACE: Duration = Duration::from_millis(500);
const CHUNK: usize = 32 << 10;
const MAX_COLLECTED: usize = 64 << 10;
const NO_INPUT: &str = "cannot prepare a command's input";

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    Apart,
    /// Both arrive as `Stream::Out`, in the order in which they were written.
    Merged,
}

pub enum Piece {
    Output(Stream, Vec<u8>),
    /// The last piece.
    Ended(Exit),
}

/// Dropping it before its end kills the process and its group.
pub struct Job<'a> {
    sandbox: &'a Sandbox,
    id: u64,
    /// By `Stream`, while each is open.
    pipes: [Option<Pipe>; 2],
    status: Receiver,
    /// With the time at which `GRACE` is over.
    exit: Option<(Exit, Instant)>,
    /// The file that is its stdin, and where its notes begin.
    input: Option<(File, u64)>,
}

struct Pipe {
    receiver: Receiver,
    scrubber: Scrubber,
    /// What was in it when the process ended, and is still unread.
    owed: u64,
}

impl Sandbox {
    /// Runs a program with `input` on its stdin.
    pub fn spawn_with(&self, argv: &[OsString], input: &[u8], folder: &Path, streams: Streams) -> Result<Job<'_>> {
        self.spawn_reading(argv, input, None, folder, streams)
    }

    /// The same, with `third` as for `spawn`.
    pub(super) fn spawn_reading(
        &self,
        argv: &[OsString],
        input: &[u8],
        third: Option<BorrowedFd>,
        folder: &Path,
        streams: Streams,
    ) -> Result<Job<'_>> {
        let file = self.guest.input_file().context(NO_INPUT)?;
        let length = self.write_input(&file, input)?;
        let mut job = self.spawn(argv, file.as_fd(), third, folder, streams)?;
        job.input = Some((file, length));
        Ok(job)
    }

    /// Gives its length once redacted.
    fn write_input(&self, file: &File, input: &[u8]) -> Result<u64> {
        let input = self.redactor.bytes(input);
        file.write_all_at(&input, 0).context(NO_INPUT)?;
        Ok(input.len() as u64)
    }

    /// Runs a program, and gives the pipe to its stdin. Write only redacted text to it.
    pub fn converse(&self, argv: &[OsString], folder: &Path) -> Result<(Job<'_>, Sender)> {
        let ends = io::pipe().and_then(|(reader, writer)| Ok((reader, Sender::from_owned_fd(writer.into())?)));
        let (stdin, sender) = ends.context("cannot make a pipe")?;
        Ok((self.spawn(argv, stdin.as_fd(), None, folder, Streams::Apart)?, sender))
    }

    /// `third` stands in for stderr.
    pub(super) fn spawn(
        &self,
        argv: &[OsString],
        stdin: BorrowedFd,
        third: Option<BorrowedFd>,
        folder: &Path,
        streams: Streams,
    ) -> Result<Job<'_>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let ((out, stdout), (status, report)) = (pipe()?, pipe()?);
        let (err, stderr) = (streams == Streams::Apart).then(pipe).transpose()?.unzip();
        let argv = argv.iter().map(|word| OsString::from_vec(self.redactor.bytes(word.as_bytes()))).collect();
        let third = third.unwrap_or(stderr.as_ref().unwrap_or(&stdout).as_fd());
        let descriptors = [stdin, stdout.as_fd(), third, report.as_fd()];
        let order = Order::Spawn { id, argv, folder: folder.to_owned() };
        self.guest.order(&order, &descriptors).context("cannot reach the sandbox")?;
        let open = |receiver| Pipe { receiver, scrubber: self.redactor.scrubber(), owed: 0 };
        Ok(Job { sandbox: self, id, pipes: [Some(open(out)), err.map(open)], status, exit: None, input: None })
    }
}

impl Job<'_> {
    /// It loses nothing if it is dropped at an await.
    pub async fn next(&mut self) -> Result<Piece> {
        loop {
            let [out, err] = &mut self.pipes;
            if let (Some((exit, _)), None, None) = (self.exit, &out, &err) {
                return Ok(Piece::Ended(exit));
            }
            let is_paid = [&out, &err].iter().all(|pipe| pipe.as_ref().is_none_or(|pipe| pipe.owed == 0));
            let give_up = self.exit.filter(|_| is_paid).map(|(_, at)| at);
            let mut report = Vec::with_capacity(64);
            let (stream, chunk) = tokio::select! {
                _ = self.status.read_buf(&mut report), if self.exit.is_none() => {
                    let Ok(exit) = serde_json::from_slice(&report) else { return Err(self.sandbox.broken().await) };
                    self.note_exit(exit);
                    continue;
                }
                () = async { sleep_until(give_up.unwrap_or_else(Instant::now)).await }, if give_up.is_some() => {
                    let stream = if self.pipes[0].is_some() { Stream::Out } else { Stream::Err };
                    return Ok(self.leave_to_background(stream));
                }
                chunk = read(out) => (Stream::Out, chunk),
                chunk = read(err) => (Stream::Err, chunk),
            };
            let (chunk, slot) = (chunk.context("cannot read a command's output")?, &mut self.pipes[stream as usize]);
            let bytes = match slot {
                Some(pipe) if !chunk.is_empty() => {
                    pipe.owed = pipe.owed.saturating_sub(chunk.len() as u64);
                    pipe.scrubber.push(&chunk)
                }
                _ => slot.take().map_or(Vec::new(), |pipe| pipe.scrubber.finish()),
            };
            if !bytes.is_empty() {
                return Ok(Piece::Output(stream, bytes));
            }
        }
    }

    fn note_exit(&mut self, exit: Exit) {
        self.exit = Some((exit, Instant::now() + GRACE));
        for pipe in self.pipes.iter_mut().flatten() {
            pipe.owed = rustix::io::ioctl_fionread(&pipe.receiver).unwrap_or(0);
        }
    }

    /// A server that was started with `&` holds the pipe. Closing it would kill the server at its next log line.
    fn leave_to_background(&mut self, stream: Stream) -> Piece {
        let rest = self.pipes[stream as usize].take().map(|Pipe { mut receiver, scrubber, .. }| {
            tokio::spawn(async move { tokio::io::copy(&mut receiver, &mut tokio::io::sink()).await });
            scrubber.finish()
        });
        Piece::Output(stream, rest.unwrap_or_default())
    }

    /// The start of the output of a program that prints little, and how it ended.
    pub async fn collect(mut self) -> Result<(Vec<u8>, Exit)> {
        let mut all = Vec::new();
        loop {
            match self.next().await? {
                Piece::Output(_, bytes) => all.extend(bytes.into_iter().take(MAX_COLLECTED - all.len())),
                Piece::Ended(exit) => return Ok((all, exit)),
            }
        }
    }

    /// The process gets SIGPIPE if it writes there again.
    pub fn hang_up(&mut self, stream: Stream) {
        self.pipes[stream as usize] = None;
    }

    /// Kills the process and its group. Their output so far, and the ending, still follow.
    pub fn kill(&self) {
        if self.exit.is_none() {
            let _ = self.sandbox.guest.order(&Order::Kill { id: self.id }, &[]);
        }
    }

    /// For a process that was started with an empty input, and has yet to read it.
    pub(super) fn supply(&mut self, input: &[u8]) -> Result<()> {
        if let Some((file, length)) = &mut self.input {
            *length = self.sandbox.write_input(file, input)?;
        }
        Ok(())
    }

    /// Whether the process has read any of its input. It shares the file's offset with us.
    pub fn has_read(&self) -> bool {
        self.input.as_ref().is_some_and(|(file, _)| (&mut &*file).stream_position().is_ok_and(|offset| offset > 0))
    }

    /// The last line that the script wrote to `NOTES`.
    pub fn notes(&self) -> Option<String> {
        let (file, start) = self.input.as_ref()?;
        let from = file.metadata().ok()?.len().saturating_sub(MAX_REPORT as u64).max(*start);
        let mut bytes = vec![0; MAX_REPORT];
        let length = file.read_at(&mut bytes, from).ok()?;
        Some(String::from_utf8_lossy(&bytes[..length]).lines().last()?.to_owned())
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The event for a process that has ended.
pub fn ended(name: &str, exit: Exit) -> Event {
    let (code, signal) = match exit {
        Exit::Code(code) => (Some(code.into()), None),
        Exit::Signal(signal) => (None, Some(signal.into())),
    };
    Event::Process(Process { name: name.to_owned(), code, signal })
}

/// The runner's end, which never blocks, and the sandbox's.
fn pipe() -> Result<(Receiver, OwnedFd)> {
    let ends = io::pipe().and_then(|(reader, writer)| Ok((Receiver::from_owned_fd(reader.into())?, writer.into())));
    ends.context("cannot make a pipe")
}

/// Empty at the end of the stream. It never resolves for a closed pipe.
async fn read(pipe: &mut Option<Pipe>) -> io::Result<Vec<u8>> {
    let Some(pipe) = pipe else { return std::future::pending().await };
    let mut chunk = Vec::with_capacity(CHUNK);
    pipe.receiver.read_buf(&mut chunk).await?;
    Ok(chunk)
}
