//! Starts bubblewrap, and explains why it did not start.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::Stdio;

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use tokio::process::{Child, Command};

use super::mounts::{Step, View};
use crate::error::{Context, Error, Result};
use crate::guest::layout;
use crate::guest::linux::channel::memory_file;
use crate::sandbox::{Terms, find_program};

const ISOLATION: &str = "--unshare-all --unshare-user --disable-userns --cap-drop ALL --uid 1000 --gid 1000 \
                         --hostname sandbox --new-session --die-with-parent --as-pid-1";
const INSTALL: &str = "install bubblewrap 0.8.0 or newer: `sudo apt-get install bubblewrap`";

/// `socket` becomes the guest's stdin.
pub fn start(terms: &Terms<'_>, view: &View, socket: OwnedFd) -> Result<Child> {
    let program = find_program(terms.env, terms.repository, "bwrap").ok_or_else(|| {
        Error::blocked("sandbox.no-bwrap", "bwrap is not on PATH, and no skill runs without a sandbox").fix(INSTALL)
    })?;
    let mut bwrap = Command::new(program);
    // `--clearenv` would not do: /proc keeps showing the environment that a process began with.
    bwrap.env_clear().current_dir("/").args(ISOLATION.split_whitespace());
    let mut files = Vec::new();
    for step in &view.steps {
        match step {
            Step::Bind { source, target, writable: true } => bwrap.arg("--bind").args([source, target]),
            Step::Bind { source, target, writable: false } => bwrap.arg("--ro-bind").args([source, target]),
            Step::Link { to, at } => bwrap.arg("--symlink").args([to, at]),
            Step::Folder(at) => bwrap.arg("--dir").arg(at),
            Step::Scratch { at, bytes } => bwrap.args(["--size", &bytes.to_string(), "--tmpfs"]).arg(at),
            Step::Proc => bwrap.args(["--proc", "/proc"]),
            Step::Dev => bwrap.args(["--dev", "/dev"]),
            Step::Seal(at) => bwrap.arg("--remount-ro").arg(at),
            Step::File { at, content } => {
                let file = memory_file(content).context("cannot prepare the sandbox's files")?;
                bwrap.args(["--perms", "0444", "--file", &file.as_raw_fd().to_string()]).arg(at);
                files.push(file);
                continue;
            }
        };
    }
    bwrap.args(["--setenv", "PATH"]).arg(&view.path).args(["--chdir", layout::WORKSPACE, "--", layout::GUEST]);
    // In a group of its own, so that Ctrl-C reaches the runner alone, which then leaves a record.
    bwrap.stdin(socket).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
    // SAFETY: between fork and exec, `prepare` only makes system calls: it takes no lock and allocates nothing.
    #[allow(unsafe_code)]
    unsafe {
        bwrap.pre_exec(move || prepare(&files))
    };
    bwrap.spawn().map_err(|error| unusable(&format!("cannot run bwrap: {error}")))
}

/// Leaves bwrap no descriptor but its standard streams and `files`, whatever the runner inherited.
#[allow(unsafe_code)]
fn prepare(files: &[File]) -> io::Result<()> {
    // SAFETY: it takes no pointer, and closes nothing before the exec.
    if unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } != 0 {
        return Err(io::Error::last_os_error());
    }
    files.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::empty()))?;
    // A machine that runs out of memory should lose the sandbox first.
    if let Ok(score) = rustix::fs::open(c"/proc/self/oom_score_adj", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty()) {
        let _ = rustix::io::write(score, b"1000");
    }
    if rustix::process::geteuid().is_root() {
        seal_devices();
    }
    Ok(())
}

/// Root owns /dev/null and its kin, so even with no capability it could change their modes for the whole host.
/// On a read-only mount it cannot, and they still work. Root in a container may not mount; its /dev is its own.
#[allow(unsafe_code)]
fn seal_devices() {
    let none = std::ptr::null();
    // SAFETY: each pointer is null or a static string. The mounts change only once the namespace is a private one.
    unsafe {
        if libc::unshare(libc::CLONE_NEWNS) == 0
            && libc::mount(none, c"/".as_ptr(), none, libc::MS_REC | libc::MS_SLAVE, none.cast()) == 0
        {
            let flags = libc::MS_REMOUNT | libc::MS_BIND | libc::MS_RDONLY | libc::MS_NOSUID;
            libc::mount(none, c"/dev".as_ptr(), none, flags, none.cast());
        }
    }
}

/// `words` are bwrap's own.
pub fn unusable(words: &str) -> Error {
    let setting = std::fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    let fix = remedy(words, setting.is_ok_and(|setting| setting.trim() == "1"));
    Error::blocked("sandbox.unusable", format!("the sandbox cannot start: {words}")).fix(fix)
}

fn remedy(words: &str, apparmor_restricts: bool) -> &'static str {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    if says(&["Unknown option", "setuid"]) {
        INSTALL
    } else if says(&["RTM_NEWADDR"]) || apparmor_restricts && says(&["namespace", "uid map", "not permitted"]) {
        "AppArmor keeps bwrap from making user namespaces: load the `bwrap-userns-restrict` profile, \
         or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    } else if says(&["namespace", "uid map", "mount proc", "pivot_root", "slave"]) {
        "allow user namespaces (`sudo sysctl user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1`); \
         a container needs `--security-opt` with seccomp=unconfined, apparmor=unconfined and systempaths=unconfined"
    } else {
        "the sandbox needs Linux 5.14 and bubblewrap 0.8.0, or newer; `skillgate doctor` checks this machine"
    }
}

#[cfg(test)]
mod tests {
    use super::remedy;

    #[test]
    fn each_known_failure_has_its_own_remedy() {
        assert!(remedy("bwrap: Unknown option --disable-userns", true).contains("0.8.0"));
        assert!(remedy("bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", false).contains("AppArmor"));
        assert!(remedy("bwrap: setting up uid map: Permission denied", true).contains("AppArmor"));
        assert!(remedy("bwrap: setting up uid map: Permission denied", false).contains("max_user_namespaces"));
        assert!(remedy("bwrap: Can't find source path /x", true).contains("doctor"));
    }
}
