//! Runs a file tool in a copy of the guest. Loading the binary again would take several times as long as the tool.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::process::ExitCode;

use rustix::process::{Pid, setpgid};

use crate::guest::files;

#[allow(unsafe_code)]
pub fn file_tool(streams: &[OwnedFd; 3], folder: &Path) -> io::Result<Pid> {
    // SAFETY: the guest has one thread, so the copy finds no lock held.
    let forked = unsafe { libc::fork() };
    if forked < 0 {
        return Err(io::Error::last_os_error());
    }
    if let Some(child) = Pid::from_raw(forked) {
        return Ok(child);
    }
    let ended = std::panic::catch_unwind(|| enter(streams, folder).map(|()| files::main()));
    // SAFETY: it ends the copy, which must never return to the guest's loop.
    unsafe { libc::_exit(i32::from(!matches!(ended, Ok(Ok(ExitCode::SUCCESS))))) }
}

/// Leaves the copy nothing of the guest's but its memory: above all, not its channel to the runner.
#[allow(unsafe_code)]
fn enter(streams: &[OwnedFd; 3], folder: &Path) -> io::Result<()> {
    // SAFETY: neither call takes a pointer, and the owners of what is closed are never used or dropped in the copy.
    let is_cut_off = unsafe {
        streams.iter().zip(0..).all(|(stream, place)| libc::dup2(stream.as_raw_fd(), place) == place)
            && libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) == 0
    };
    if !is_cut_off {
        return Err(io::Error::last_os_error());
    }
    setpgid(None, None)?;
    std::env::set_current_dir(folder)
}
