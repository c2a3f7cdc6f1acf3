//! All that a sandbox sees of the host's files: an allowlist, as a pure function.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::machine::Machine;
use crate::config::Size;
use crate::guest::layout::{self, BIN, GUEST, HOME, TMP, TRUST_FILE, WORKSPACE};
use crate::sandbox::Setup;
use crate::skill::Mode;

/// No toolchain is taken from these: they hold the host's state, or are the sandbox's own.
const RESERVED: &[&str] = &["/etc", "/run", "/var/run", "/proc", "/sys", "/dev", "/skillgate", WORKSPACE];
/// Where programs look for the system's authorities.
const BUNDLES: &[&str] =
    &["/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt"];

#[derive(Debug, PartialEq)]
pub enum Step {
    Bind {
        source: PathBuf,
        target: PathBuf,
        writable: bool,
    },
    Link {
        to: PathBuf,
        at: PathBuf,
    },
    Folder(PathBuf),
    File {
        at: PathBuf,
        content: Vec<u8>,
    },
    /// An empty folder in memory.
    Scratch {
        at: PathBuf,
        bytes: u64,
    },
    Proc,
    Dev,
    /// Makes one mount read-only, and leaves those below it.
    Seal(PathBuf),
}

pub struct View {
    pub steps: Vec<Step>,
    /// The value of `PATH`.
    pub path: OsString,
}

pub fn plan(machine: &Machine, setup: &Setup, mode: Mode, room: Size) -> View {
    let mut steps = vec![Step::Proc, Step::Dev];
    steps.extend([TMP, HOME, "/dev/shm"].map(|at| Step::Scratch { at: at.into(), bytes: room.0 }));
    let mut host = Host { machine, shown: Vec::new(), masked: Vec::new(), steps };
    host.show_system();
    let path = host.show_toolchains();
    for file in machine.credentials.iter().filter(|file| host.shows(file)).collect::<Vec<_>>() {
        host.steps.push(bind("/dev/null", file));
    }
    let mut links = layout::HELPERS.to_vec();
    if mode == Mode::ReadOnly {
        links.extend(layout::WRITE_MODE_ONLY);
        for program in machine.write_mode_only.iter().filter(|file| host.shows(file)).collect::<Vec<_>>() {
            host.steps.push(bind(&machine.binary, program));
        }
    }

    let Host { mut steps, masked, .. } = host;
    steps.extend([bind(&machine.binary, GUEST), Step::Folder(WORKSPACE.into())]);
    steps.extend(links.iter().map(|name| link(GUEST, Path::new(BIN).join(name))));
    steps.extend(own_files(machine, setup));
    steps.extend(setup.mounts.iter().map(|mount| Step::Bind {
        source: mount.source.clone(),
        target: mount.target.clone(),
        writable: mount.writable,
    }));
    // /proc too: root needs no capability to write the host's settings in /proc/sys.
    steps.extend(masked.into_iter().chain(["/proc", "/dev", "/"].map(PathBuf::from)).map(Step::Seal));
    View { steps, path }
}

fn own_files(machine: &Machine, setup: &Setup) -> Vec<Step> {
    let file = |at: &str, content: &[u8]| Step::File { at: at.into(), content: content.to_vec() };
    let mut steps = vec![
        file("/etc/passwd", format!("sandbox:x:1000:1000::{HOME}:/bin/bash\nnobody:x:65534:65534::/:\n").as_bytes()),
        file("/etc/group", b"sandbox:x:1000:\nnogroup:x:65534:\n"),
        file("/etc/hosts", b"127.0.0.1 localhost sandbox\n::1 localhost\n"),
        file("/etc/nsswitch.conf", b"passwd: files\ngroup: files\nhosts: files\n"),
        file(TRUST_FILE, setup.authority.as_bytes()),
        link("/usr/lib/os-release", "/etc/os-release"),
        link("/proc/self/mounts", "/etc/mtab"),
        link(TMP, "/var/tmp"),
    ];
    steps.extend(BUNDLES.iter().map(|bundle| link(TRUST_FILE, bundle)));
    steps.extend(machine.etc_files.iter().chain(&setup.files).map(|(at, content)| file(at, content)));
    steps
}

/// The host's side of a view, as it is built up.
struct Host<'a> {
    machine: &'a Machine,
    shown: Vec<PathBuf>,
    /// Private folders that lie below a shown one.
    masked: Vec<PathBuf>,
    steps: Vec<Step>,
}

impl Host<'_> {
    fn show_system(&mut self) {
        let Machine { system, etc, home, private, .. } = self.machine;
        for (folder, target) in system {
            match target {
                Some(target) => self.steps.push(link(target, folder)),
                None => self.show(folder),
            }
        }
        etc.iter().for_each(|path| self.show(path));
        let mut hidden: Vec<_> = private.iter().chain(home).collect();
        hidden.sort();
        for folder in hidden {
            if self.shows(folder) {
                self.steps.push(Step::Scratch { at: folder.clone(), bytes: 4096 });
                self.masked.push(folder.clone());
            }
        }
    }

    /// Gives the value of `PATH`.
    fn show_toolchains(&mut self) -> OsString {
        let mut path = OsString::from(BIN);
        for toolchain in &self.machine.toolchains {
            if !self.shows(&toolchain.bin) && !self.may_show(&toolchain.bin) {
                continue;
            }
            for part in toolchain.parts.iter().chain([&toolchain.bin]) {
                if !self.shows(part) && self.may_show(part) {
                    self.show(part);
                }
            }
            path.extend([":".as_ref(), toolchain.bin.as_os_str()]);
        }
        path
    }

    fn may_show(&self, path: &Path) -> bool {
        let Machine { home, private, .. } = self.machine;
        let mut closed = private.iter().map(PathBuf::as_path).chain(RESERVED.iter().map(Path::new));
        let mut never_whole = home.iter().map(PathBuf::as_path).chain([TMP, HOME, "/var/tmp"].map(Path::new));
        !closed.any(|closed| path.starts_with(closed) || closed.starts_with(path))
            && !never_whole.any(|folder| folder.starts_with(path))
    }

    /// The deepest mount above `path` decides.
    fn shows(&self, path: &Path) -> bool {
        let depth = |mounts: &[PathBuf]| {
            mounts.iter().filter(|mount| path.starts_with(mount)).map(|mount| mount.iter().count()).max()
        };
        depth(&self.shown) > depth(&self.masked)
    }

    fn show(&mut self, path: &Path) {
        self.steps.push(bind(path, path));
        self.shown.push(path.to_owned());
    }
}

fn bind(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Step {
    Step::Bind { source: source.into(), target: target.into(), writable: false }
}

fn link(to: impl Into<PathBuf>, at: impl Into<PathBuf>) -> Step {
    Step::Link { to: to.into(), at: at.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::system::machine::Toolchain;

    fn view(home: &str, repository: &str, path: &[&str]) -> View {
        let machine = Machine {
            system: vec![("/usr".into(), None)],
            toolchains: path.iter().map(|bin| Toolchain { bin: bin.into(), parts: Vec::new() }).collect(),
            home: Some(home.into()),
            private: vec![repository.into(), Path::new(home).join(".local/share"), "/work/_temp".into()],
            credentials: vec!["/usr/local/cargo/credentials.toml".into(), "/opt/cargo/credentials.toml".into()],
            ..Machine::default()
        };
        plan(&machine, &Setup::default(), Mode::Write, Size(1))
    }

    fn bound(view: &View) -> Vec<&str> {
        let targets = view.steps.iter().filter_map(|step| match step {
            Step::Bind { target, writable: false, .. } => target.to_str(),
            _ => None,
        });
        targets.collect()
    }

    #[test]
    fn a_folder_on_path_is_shown_unless_it_holds_or_lies_in_a_private_one() {
        let refused = ["/", "/home", "/home/me", "/home/me/.local", "/home/me/.local/share/x/bin", "/srv", "/srv/repo"];
        let reserved = ["/srv/repo/bin", "/work/_temp/bin", "/run/x/bin", "/etc", "/var", "/tmp", "/workspace/bin"];
        let allowed = ["/home/me/.local/bin", "/opt/x/bin", "/usr/bin"];
        let view = view("/home/me", "/srv/repo", &[&refused[..], &reserved, &allowed].concat());
        assert_eq!(view.path, "/skillgate/bin:/home/me/.local/bin:/opt/x/bin:/usr/bin");
        assert_eq!(bound(&view), ["/usr", allowed[0], allowed[1], "/usr/local/cargo/credentials.toml", GUEST]);
    }

    #[test]
    fn private_folders_below_a_shown_one_are_masked() {
        let view = view("/usr/home/me", "/usr/src/app", &["/usr/src/app/bin", "/usr/home/me/bin"]);
        let at = |step: Step| view.steps.iter().position(|known| *known == step).unwrap();
        let mask = |folder: &str| at(Step::Scratch { at: folder.into(), bytes: 4096 });
        assert!(at(bind("/usr", "/usr")) < mask("/usr/src/app"));
        assert!(mask("/usr/home/me") < at(bind("/usr/home/me/bin", "/usr/home/me/bin")));
        assert!(mask("/usr/src/app") < at(Step::Seal("/usr/src/app".into())));
        assert_eq!(view.path, "/skillgate/bin:/usr/home/me/bin");
    }
}
