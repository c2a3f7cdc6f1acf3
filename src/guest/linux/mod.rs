//! The sandbox's process 1: it starts what the runner orders, reaps orphans and watches the limits.
//! When it ends, the kernel kills all else in the sandbox.

pub mod channel;
mod confine;
mod fork;
mod watchdog;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::layout;
use super::protocol::{Exit, Order, Report};
use channel::Channel;

pub fn main() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.and_then(|runtime| runtime.block_on(serve())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "the guest failed: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve() -> io::Result<()> {
    if !process::getpid().is_init() {
        return Err(io::Error::other("it runs only as the sandbox's first process"));
    }
    let channel = Channel::new(io::stdin().as_fd().try_clone_to_owned()?)?;
    let Some((Order::Configure { variables, memory, processes }, _)) = next_order(&channel).await? else {
        return Ok(());
    };
    let mut child_ended = signal(SignalKind::child())?;
    confine::apply(processes)?;
    report_ready(&channel)?;

    let mut children = Children { variables, running: HashMap::new(), any: false };
    let mut next_look = Instant::now() + watchdog::PERIOD;
    loop {
        tokio::select! {
            biased;
            () = sleep_until(next_look), if children.any => {
                if let Some(excess) = watchdog::look(memory, processes)? {
                    return channel.send(&serde_json::to_vec(&excess)?, &[]);
                }
                next_look = Instant::now() + watchdog::PERIOD;
            }
            order = next_order(&channel) => match order? {
                Some((Order::Spawn { id, argv, folder }, streams)) => children.spawn(id, &argv, &folder, streams)?,
                Some((Order::Kill { id }, _)) => children.kill(id),
                Some((Order::Configure { .. }, _)) | None => return Ok(()),
            },
            _ = child_ended.recv() => children.reap(),
        }
    }
}

/// It keeps none of what it hands over, so only the broker can accept on the listener.
fn report_ready(channel: &Channel) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, layout::PROXY_PORT))?;
    let itself = process::pidfd_open(Pid::INIT, PidfdFlags::empty())?;
    let tmp = File::open(layout::TMP)?;
    channel.send(&serde_json::to_vec(&Report::Ready)?, &[listener.as_fd(), itself.as_fd(), tmp.as_fd()])
}

async fn next_order(channel: &Channel) -> io::Result<Option<(Order, Vec<OwnedFd>)>> {
    let mut descriptors = channel.receive().await?.1.into_iter();
    let Some(file) = descriptors.next() else { return Ok(None) };
    Ok(Some((serde_json::from_str(&io::read_to_string(File::from(file))?)?, descriptors.collect())))
}

struct Children {
    variables: BTreeMap<String, String>,
    /// The id of each one's order, and the pipe for its `Exit`.
    running: HashMap<Pid, (u64, File)>,
    /// Orphans count too, so without any the sandbox is empty.
    any: bool,
}

impl Children {
    fn spawn(&mut self, id: u64, argv: &[OsString], folder: &Path, streams: Vec<OwnedFd>) -> io::Result<()> {
        let (Ok([stdin, stdout, stderr, status]), Some(program)) = (<[OwnedFd; 4]>::try_from(streams), argv.first())
        else {
            return Err(io::Error::other("an order is incomplete"));
        };
        let mut complaints = File::from(stderr.try_clone()?);
        let folder = if folder.is_dir() { folder } else { Path::new(layout::WORKSPACE) };
        let started = if program == layout::FILE_TOOL {
            fork::file_tool(&[stdin, stdout, stderr], folder)
        } else {
            let mut command = Command::new(program);
            command.args(&argv[1..]).envs(&self.variables).env("PWD", folder).current_dir(folder).process_group(0);
            command.stdin(stdin).stdout(stdout).stderr(stderr).spawn().map(|child| Pid::from_child(&child))
        };
        match started {
            Ok(child) => {
                self.any = true;
                self.running.insert(child, (id, status.into()));
            }
            Err(error) => {
                // Cut so that it fits the empty pipe, and the write cannot wait.
                let _ = writeln!(complaints, "skillgate: cannot run {:.200}: {error}", program.to_string_lossy());
                tell(status.into(), Exit::Code(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
            }
        }
        Ok(())
    }

    fn kill(&self, id: u64) {
        for (pid, _) in self.running.iter().filter(|(_, running)| running.0 == id) {
            let _ = process::kill_process_group(*pid, Signal::KILL);
            // It may have moved to another group.
            let _ = process::kill_process(*pid, Signal::KILL);
        }
    }

    fn reap(&mut self) {
        loop {
            let waited = process::wait(WaitOptions::NOHANG);
            self.any = waited.err() != Some(Errno::CHILD);
            let Ok(Some((pid, status))) = waited else { return };
            let code = Exit::Code(status.exit_status().unwrap_or(1) as u8);
            if let Some((_, pipe)) = self.running.remove(&pid) {
                tell(pipe, status.terminating_signal().map_or(code, |signal| Exit::Signal(signal as u8)));
            }
        }
    }
}

/// The runner may have stopped listening.
fn tell(mut pipe: File, exit: Exit) {
    let _ = serde_json::to_vec(&exit).map(|bytes| pipe.write_all(&bytes));
}
