//! The sandbox on Linux. What the guest says is untrusted, and bounded in size.

mod bwrap;
mod machine;
mod mounts;

use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Signal, pidfd_send_signal};
use tokio::io::AsyncReadExt;
use tokio::process::Child;
use tokio::sync::{Mutex, OnceCell};

use super::{Setup, Terms};
use crate::config::Limits;
use crate::error::{Context, Error, Result};
use crate::guest::layout;
use crate::guest::linux::channel::{Channel, memory_file};
use crate::guest::protocol::{MAX_REPORT, Order, Report};
use machine::Machine;

/// The kernel's bound on one variable, with its name.
const MAX_VARIABLE: usize = 128 * 1024 - 2;

pub struct Guest {
    channel: Channel,
    bwrap: Mutex<Child>,
    /// Its pidfd.
    process: OwnedFd,
    tmp: OwnedFd,
    limits: Limits,
    ending: OnceCell<Error>,
}

impl Guest {
    pub(super) async fn start(terms: &Terms<'_>, setup: Setup) -> Result<(Self, TcpListener)> {
        let machine = Machine::survey(terms.env, terms.repository)?;
        let view = mounts::plan(&machine, &setup, terms.mode, terms.limits.tmp);
        // `LANG` would make every shell load a dozen locale files, for the same behaviour.
        let own = [("HOME", layout::HOME), ("USER", "sandbox"), ("LOGNAME", "sandbox"), ("LC_CTYPE", "C.UTF-8")];
        let own = own.into_iter().chain([("TERM", "dumb"), ("SHELL", "/bin/bash"), ("TMPDIR", layout::TMP)]);
        let mut variables = machine.variables;
        variables.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())).chain(setup.variables));
        // Commands inherit the guest's, which names only folders that are there.
        variables.remove("PATH");
        if let Some((name, _)) = variables.iter().find(|(name, value)| name.len() + value.len() > MAX_VARIABLE) {
            return Err(Error::invalid("sandbox.variable-too-large", format!("`{name}` is over the limit of 128 KiB"))
                .fix("put the text in a file, and pass the file's name"));
        }

        let (channel, socket) = Channel::pair().context("cannot make a socket")?;
        let Limits { memory, processes, .. } = terms.limits;
        send(&channel, &Order::Configure { variables, memory: memory.0, processes }, &[]).context("cannot send")?;
        let mut bwrap = bwrap::start(terms, &view, socket)?;
        // Nothing but the guest has run yet, so these descriptors are what they are said to be.
        let ready = channel.receive().await.ok().and_then(|(_, rights)| <[OwnedFd; 3]>::try_from(rights).ok());
        let Some([listener, process, tmp]) = ready else {
            return Err(bwrap::unusable(&last_words(&mut bwrap).await));
        };
        let listener = TcpListener::from(listener);
        listener.set_nonblocking(true).context("cannot listen in the sandbox")?;
        let (bwrap, ending) = (Mutex::new(bwrap), OnceCell::new());
        Ok((Self { channel, bwrap, process, tmp, limits: terms.limits, ending }, listener))
    }

    pub fn order(&self, order: &Order, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        send(&self.channel, order, descriptors)
    }

    pub fn input_file(&self) -> io::Result<File> {
        memory_file(b"")
    }

    /// `EXCL` follows no link, and opens nothing that the sandbox has put there.
    pub fn create_in_tmp(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.tmp, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    pub async fn broken(&self) -> Error {
        self.ending.get_or_init(|| self.await_ending()).await.clone()
    }

    async fn await_ending(&self) -> Error {
        let mut received = self.channel.receive().await;
        // A guest that leaves an order unread resets the socket, and that comes ahead of its report.
        if received.is_err() {
            received = self.channel.receive().await;
        }
        self.kill();
        let Limits { memory, processes, .. } = self.limits;
        match received.ok().and_then(|(bytes, _)| serde_json::from_slice(&bytes).ok()) {
            Some(Report::OverMemory) => {
                Error::failed("limit.memory", format!("the sandbox went over its limit of {memory} of memory"))
                    .fix("raise `limits.memory` in skillgate.yml")
            }
            Some(Report::OverProcesses) => Error::failed(
                "limit.processes",
                format!("the sandbox went over its limit of {processes} processes and threads"),
            )
            .fix("raise `limits.processes` in skillgate.yml"),
            Some(Report::Ready) | None => {
                let words = last_words(&mut *self.bwrap.lock().await).await;
                Error::failed("sandbox.died", format!("the sandbox ended by itself: {words}"))
                    .fix("check whether the machine ran out of memory, and run it again")
            }
        }
    }

    /// bwrap ends after the guest, and the guest only once the kernel has ended all else in its namespace.
    pub async fn stop(&self) {
        self.kill();
        let _ = self.bwrap.lock().await.wait().await;
    }

    fn kill(&self) {
        let _ = pidfd_send_signal(&self.process, Signal::KILL);
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.kill();
    }
}

fn send(channel: &Channel, order: &Order, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let file = memory_file(&serde_json::to_vec(order)?)?;
    channel.send(b"!", &[&[file.as_fd()], descriptors].concat())
}

/// What a bwrap that is ending wrote to stderr, or else its status.
async fn last_words(bwrap: &mut Child) -> String {
    let mut words = Vec::new();
    if let Some(stderr) = bwrap.stderr.take() {
        let _ = stderr.take(MAX_REPORT as u64).read_to_end(&mut words).await;
    }
    match String::from_utf8_lossy(&words).trim() {
        "" => bwrap.wait().await.map_or_else(|error| error.to_string(), |status| format!("bwrap: {status}")),
        words => words.to_owned(),
    }
}
