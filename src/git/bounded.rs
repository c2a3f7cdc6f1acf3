//! Runs a git that waits on a remote, which git itself would do for ever.

use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::overdue::{LAST_CHANCE, Overdue};

const TIME_LIMIT: Duration = Duration::from_mins(2);
const PAUSE: Duration = Duration::from_millis(250);

/// The inner error is what git said.
pub fn run(mut git: Command, overdue: &Overdue) -> io::Result<Result<(), String>> {
    // A file and not a pipe, which a lingering ssh or credential daemon would hold open.
    let mut log = tempfile::tempfile()?;
    git.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    // Its input closes if the runner dies, and then it ends git with all its helpers. TERM lets git remove its locks.
    let mut keeper = Command::new("/bin/sh");
    keeper.env_clear().args(["-c", "read _; kill -TERM 0"]).process_group(0);
    let mut keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let began = Instant::now();
    let ended = in_group(git, Pid::from_child(&keeper), || {
        began.elapsed() >= if overdue.is_declared() { LAST_CHANCE } else { TIME_LIMIT }
    });
    keeper.kill().and_then(|()| keeper.wait())?;
    let Some(status) = ended? else { return Ok(Err(format!("no answer in {} s", began.elapsed().as_secs()))) };
    if status.success() {
        return Ok(Ok(()));
    }
    let mut words = Vec::new();
    log.rewind()?;
    log.take(64 << 10).read_to_end(&mut words)?;
    Ok(Err(String::from_utf8_lossy(&words).into_owned()))
}

/// Absent where it had to be stopped.
fn in_group(mut git: Command, group: Pid, is_late: impl Fn() -> bool) -> io::Result<Option<ExitStatus>> {
    let mut child = git.process_group(group.as_raw_pid()).spawn()?;
    let (ended, end) = std::sync::mpsc::channel();
    std::thread::spawn(move || ended.send(child.wait()));
    while !is_late() {
        if let Ok(status) = end.recv_timeout(PAUSE) {
            return status.map(Some);
        }
    }
    for signal in [Signal::TERM, Signal::KILL] {
        let _ = kill_process_group(group, signal);
        let _ = end.recv_timeout(4 * PAUSE);
    }
    Ok(None)
}
