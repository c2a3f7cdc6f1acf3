//! The sandbox's side of promises 1 and 2, its limits, how it ends, `exec` and `doctor`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::process::{Pid, Signal, geteuid, kill_process, kill_process_group};
use serde_json::json;

use crate::support::{Ended, Project, Reply, Server, tool, wait_until};

const SECRET: &str = "made-up-acme-secret-5d41402a";
const UNDECLARED: &str = "made-up-undeclared-value-77c1";
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const NOBODY: u32 = 65534;

/// A project with the skills `look` and `change`, and the user who runs skillgate in it.
struct Site {
    project: Project,
    server: Server,
    /// A copy of the binary that an ordinary user can reach, where that user is not the tests' own.
    binary: Option<PathBuf>,
}

impl Site {
    fn new() -> Self {
        let (mut project, server) = (Project::new(), Server::start(|_| Reply::ok("served")));
        let (hosts, secret) = (server.hosts(&["api.test"]), "{ hosts: [api.test], inject: ['header:x-key'] }");
        let limits = "many: { limits: { processes: 20 } }\n  big: { limits: { memory: 64MiB, tmp: 1MiB } }";
        project.config(&format!("version: 1\nsecrets:\n  ACME_KEY: {secret}\nhosts:\n{hosts}skills:\n  {limits}\n"));
        project.script("look", "requires: [ACME_KEY]", "true").script("change", "mode: write", "true");
        project.script("many", "", "true").script("big", "", "true").write("notes.txt", "staged\n").commit();
        project.write(".env", format!("LOCAL={UNDECLARED}\n"));
        for file in ["home/.netrc", "tmp/command-file"] {
            fs::write(project.beside(file), UNDECLARED).unwrap();
        }
        project.set("ACME_KEY", SECRET).set("SOME_SETTING", UNDECLARED);
        Self { project, server, binary: None }
    }

    fn for_an_ordinary_user(mut self) -> Self {
        if geteuid().is_root() {
            let (binary, all) = (self.project.beside("skillgate"), self.project.beside(""));
            let succeeds = |program, from: &str, to: &Path| {
                Ended::from(self.project.program(program).args(["-R", from]).arg(to).output().unwrap()).exits(0)
            };
            succeeds("cp", env!("CARGO_BIN_EXE_skillgate"), &binary);
            succeeds("chown", &format!("{NOBODY}:{NOBODY}"), &all);
            self.binary = Some(binary);
        }
        self
    }

    fn exec(&self, skill: &str, bash: &str) -> Ended {
        let Some(binary) = &self.binary else { return self.project.exec(skill, bash) };
        let mut command = self.project.program(binary);
        command.uid(NOBODY).gid(NOBODY).args(["exec", skill, "--", "bash", "-c", bash]).output().unwrap().into()
    }

    /// The search happens inside and is counted there, since the redactor would hide a leak from the output.
    fn holds_no_secret(&self) {
        let count = |text: &str| format!("grep -acF '{}''{}' /tmp/all", &text[..10], &text[10..]);
        let gather = "sleep 60 & { env; cat /proc/[0-9]*/{environ,cmdline}; \
                      find /workspace /skillgate /etc ~ -type f ! -name guest -exec cat {} +; } >/tmp/all 2>/dev/null";
        let searches = [count(SECRET), count(UNDECLARED), count("SKILL_NAME=look") + " >/dev/null && echo found"];
        let script = format!("{gather}; kill $!; {}", searches.join("; "));
        self.exec("look", &script).prints("0\n0\nfound\n");
        self.exec("look", "echo $ACME_KEY").prints("{ACME_KEY}\n");
        let seen = |path: PathBuf| self.exec("look", &format!("test -e '{}'", path.display())).code == Some(0);
        assert!(seen("/workspace/notes.txt".into()) && seen("/etc/passwd".into()));
        let host = ["home", "tmp", "repo"].map(|folder| self.project.beside(folder));
        for path in host.into_iter().chain(["/run", "/sys", "/etc/shadow", "/workspace/.env"].map(PathBuf::from)) {
            assert!(!seen(path.clone()), "{} is visible", path.display());
        }
    }

    fn has_no_network_but_the_broker(&self) {
        self.exec("look", "tail -n +2 /proc/net/route; awk '{print $NF}' /proc/net/if_inet6 | grep -vx lo").prints("");
        self.exec("look", &format!("curl -sS --noproxy '*' {}", self.server.url())).exits(7);
        assert_eq!(self.server.received().len(), 0);
        self.exec("look", "secretcurl -sS -H 'x-key: {ACME_KEY}' https://api.test/").exits(0).prints("served");
        assert_eq!(self.server.received()[0].header("x-key"), Some(SECRET));
    }

    fn has_no_privilege(&self) {
        let none = "0000000000000000";
        let status = "awk '/^(CapPrm|CapEff|NoNewPrivs|Seccomp):/ {print $2}' /proc/self/status";
        self.exec("look", status).prints(&format!("{none}\n{none}\n1\n2\n"));
        self.exec("look", "unshare --user true").exits(1).says("unshare failed");
        self.exec("look", "cat /proc/1/cmdline; readlink /proc/1/fd/0").exits(1).prints("/skillgate/guest\0");
        let places = "/ /usr /etc /dev /skillgate /workspace /proc/sys/kernel/core_pattern /tmp ~ /dev/shm /dev/null";
        let writable = format!("for place in {places}; do test -w $place && echo $place; done");
        self.exec("look", &writable).prints("/tmp\n/home/sandbox\n/dev/shm\n/dev/null\n");
        self.exec("change", &writable).prints("/workspace\n/tmp\n/home/sandbox\n/dev/shm\n/dev/null\n");
        let namespaces = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"];
        let inside = self.exec("look", &format!("readlink /proc/self/ns/{{{}}}", namespaces.join(","))).exits(0);
        for name in namespaces {
            let outside = fs::read_link(format!("/proc/self/ns/{name}")).unwrap();
            assert!(!inside.stdout.contains(outside.to_str().unwrap()), "{name} is shared");
        }
    }

    fn keeps_its_limits(&self) {
        let sleepers = |count: u32, time: &str| format!("for n in $(seq {count}); do sleep {time} & done; wait");
        self.exec("many", &sleepers(10, "0.3")).exits(0);
        self.exec("many", &sleepers(25, "60")).exits(125).says("limit.processes").says("limits.processes");
        // The kernel spares root. It holds all others to twice the limit, however late the guest looks.
        if self.binary.is_some() || !geteuid().is_root() {
            let forks =
                "import os, time\nfor n in range(100): print(n, flush=True); os.fork() or (time.sleep(9), os._exit(0))";
            assert!(self.exec("many", &format!("python3 -c '{forks}'")).stdout.lines().count() <= 42);
        }
        let hold = |mib: u32, time: &str| format!("python3 -c 'import time; b=b\"x\"*({mib}<<20); time.sleep({time})'");
        self.exec("big", &hold(16, "0.3")).exits(0);
        self.exec("big", &format!("{0} & {0}; wait", hold(40, "60"))).exits(125).says("limit.memory").says("64");
        for folder in ["/tmp", "~", "/dev/shm"] {
            let fill = format!("head -c 500K /dev/zero >{folder}/a && echo fits; head -c 2M /dev/zero >{folder}/b");
            self.exec("big", &fill).exits(1).prints("fits\n").says("No space left");
        }
        self.exec("big", "ulimit -Hc").prints("0\n");
    }

    fn holds_in_full(&self) {
        self.holds_no_secret();
        self.has_no_network_but_the_broker();
        self.has_no_privilege();
        self.keeps_its_limits();
    }
}

fn program(file: PathBuf, bash: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, format!("#!/bin/bash\n{bash}\n")).unwrap();
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
}

/// How many processes on the host go by this name.
fn running(name: &str) -> usize {
    let lines = fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    lines.filter(|line| line.starts_with(format!("{name}\0").as_bytes())).count()
}

#[test]
fn no_secret_is_in_the_environment_in_proc_or_in_a_file() {
    Site::new().holds_no_secret();
}

#[test]
fn the_broker_is_the_only_way_out() {
    Site::new().has_no_network_but_the_broker();
}

#[test]
fn nothing_inside_has_a_privilege() {
    Site::new().has_no_privilege();
}

#[test]
fn processes_memory_and_scratch_space_are_limited() {
    Site::new().keeps_its_limits();
}

#[test]
fn all_of_it_holds_for_an_ordinary_user() {
    Site::new().for_an_ordinary_user().holds_in_full();
}

#[test]
#[ignore = "needs bubblewrap 0.8.0 and the newest"]
fn all_of_it_holds_on_the_oldest_and_the_newest_bubblewrap() {
    for version in ["oldest", "newest"] {
        for is_ordinary in [false, true] {
            let mut site = Site::new();
            let bin = site.project.beside("bin");
            let mut install = site.project.program("install");
            install.arg("-Dt").arg(&bin).arg(tool(&format!("bubblewrap/{version}/usr/bin/bwrap")));
            assert!(install.status().unwrap().success());
            site.project.set("PATH", format!("{}:{SYSTEM_PATH}", bin.display()));
            let found = site.exec("look", "bwrap --version").exits(0);
            assert_eq!(found.stdout == "bubblewrap 0.8.0\n", version == "oldest", "{found}");
            if is_ordinary { site.for_an_ordinary_user() } else { site }.holds_in_full();
        }
    }
}

#[test]
fn a_secret_in_an_argument_a_variable_or_stdin_is_redacted_on_its_way_in() {
    let Site { project, .. } = Site::new();
    let script = r#"printf '%s\n' "$0" "$var" "$(cat)" | tr a-z A-Z"#;
    let arguments =
        ["exec", "look", "--var", &format!("v {SECRET}"), "--", "bash", "-c", script, &format!("a {SECRET}")];
    let ended = project.command(&arguments).input(format!("i {SECRET}"));
    ended.exits(0).prints("A [REDACTED:ACME_KEY]\nV [REDACTED:ACME_KEY]\nI [REDACTED:ACME_KEY]\n");
    project.assert_never_stored(SECRET);
}

#[test]
fn a_secret_that_a_command_prints_in_pieces_is_redacted_on_its_way_out() {
    let (start, end) = SECRET.split_at(12);
    let script = format!("say() {{ printf {start}; sleep 0.1; echo {end}; }}; say; say >&2");
    let ended = Site::new().exec("look", &script).prints("[redacted:ACME_KEY]\n");
    assert_eq!(ended.stderr, "[redacted:ACME_KEY]\n");
}

#[test]
fn no_descriptor_of_the_runner_is_inherited() {
    let Site { project, .. } = Site::new();
    let inside = "ls /proc/$$/fd; stat -Lc %F /proc/$$/fd/{0,1,2}; true";
    let mut outer = project.program("bash");
    outer.args([
        "-c",
        r#"exec "$0" exec look -- bash -c "$1" 7<.env 2>/dev/null"#,
        env!("CARGO_BIN_EXE_skillgate"),
        inside,
    ]);
    Ended::from(outer.output().unwrap()).exits(0).prints("0\n1\n2\nfifo\nfifo\nfifo\n");
}

#[test]
fn only_the_usual_socket_families_can_be_made() {
    let python = "import socket as s\n\
                  for family, kind in (s.AF_UNIX, 1), (s.AF_INET, 1), (s.AF_NETLINK, 2), (s.AF_VSOCK, 1), (s.AF_ALG, 5):\n \
                  try: s.socket(family, kind); print('made')\n \
                  except PermissionError: print('refused')";
    let ended = Site::new().project.skillgate(&["exec", "look", "--", "python3", "-c", python]);
    ended.exits(0).prints("made\nmade\nmade\nrefused\nrefused\n");
}

#[test]
fn toolchains_on_path_work_and_the_rest_of_the_home_is_absent() {
    let Site { mut project, .. } = Site::new();
    let home = project.beside("home").canonicalize().unwrap();
    let at = |path: &str| home.join(path);
    program(at(".cargo/bin/rustup"), "exec $RUSTUP_HOME/toolchains/stable/bin/rustc");
    program(at(".rustup/toolchains/stable/bin/rustc"), "echo rust");
    program(at(".pyenv/shims/pytool"), "exec $(dirname $0)/../versions/3/bin/pytool");
    program(at(".pyenv/versions/3/bin/pytool"), "echo pyenv");
    program(at(".nvm/v22/bin/nodetool"), "exec $(dirname $0)/../lib/node_modules/cli");
    program(at(".nvm/v22/lib/node_modules/cli"), "echo nvm");
    program(at(".local/bin/mine"), "echo local");
    let private = [".cargo/credentials.toml", ".local/share/app/bin/x", ".netrc", "work/.env", "../tmp/bin/x"];
    private.iter().for_each(|file| program(at(file), ""));
    let venv = project.program("python3").args(["-m", "venv", "--without-pip"]).arg(at("work")).status();
    assert!(venv.unwrap().success());
    let folders = ".cargo/bin .pyenv/shims .nvm/v22/bin .local/bin work/bin .local/share/app/bin . ../tmp/bin ../repo";
    let path: String = folders.split(' ').map(|folder| format!("{}:", at(folder).display())).collect();
    project.set("PATH", path + SYSTEM_PATH);

    let ended = project.exec("look", "rustup; pytool; nodetool; mine; python3 -c 'import sys; print(sys.prefix)'");
    ended.exits(0).prints(&format!("rust\npyenv\nnvm\nlocal\n{}\n", at("work").display()));
    let look = format!("cd {} && ls -d .local/bin ../repo {}", home.display(), private.join(" "));
    project.exec("look", &look).prints(".local/bin\n");
}

#[test]
fn git_and_gh_refuse_in_read_only_mode_and_git_works_in_write_mode() {
    let site = Site::new();
    for program in ["git", "gh", "/usr/bin/git"] {
        site.exec("look", &format!("{program} --version")).exits(126).says("read-only mode").says("mode: write");
    }
    site.exec("change", "git ls-files notes.txt").exits(0).prints("notes.txt\n");
}

#[test]
fn exec_passes_on_streams_and_statuses_as_a_shell_would() {
    let Site { project, .. } = Site::new();
    let ended = project.command(&["exec", "look", "--", "bash", "-c", "cat; echo oh >&2; exit 7"]).input("in\0\x1b");
    assert_eq!(ended.exits(7).prints("in\0\x1b").stderr, "oh\n");
    assert_eq!(project.audit("process")[0]["code"], 7);
    project.exec("look", "kill -9 $$").exits(137);
    assert_eq!(project.audit("process")[0]["signal"], 9);
    project.skillgate(&["exec", "look", "--", "no-such-program"]).exits(127).says("cannot run no-such-program");
    project.skillgate(&["exec", "look", "--", "./notes.txt"]).exits(126);
    let large = "0123456789\n".repeat(100_000);
    assert!(project.command(&["exec", "look", "--", "cat"]).input(&large).exits(0).stdout == large);
}

#[test]
fn exec_ends_when_its_reader_has_had_enough_and_while_stdin_stays_open() {
    let Site { project, .. } = Site::new();
    let mut run = project.command(&["exec", "look", "--", "yes"]);
    run.command.stdin(Stdio::piped());
    let mut child = run.spawn();
    let _open = child.stdin.take();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "y");
    assert_eq!(child.wait().unwrap().code(), Some(141));
}

#[test]
fn exec_output_is_no_workflow_command_however_it_is_split() {
    let Site { mut project, .. } = Site::new();
    let script = "printf :; sleep 0.1; echo :error::x; printf 'a #'; sleep 0.1; printf '#[error]'";
    project.exec("look", script).prints("::error::x\na ##[error]");
    project.set("GITHUB_ACTIONS", "true").exec("look", script).prints("| ::error::x\na ## [error]\n");
}

#[test]
fn a_background_child_neither_holds_up_the_run_nor_outlives_it() {
    let name = format!("sleeper-{}", fastrand::u64(..));
    let script = format!("(exec -a {name} sleep 600) & (sleep 0 &); sleep 0.1; echo end");
    Site::new().exec("look", &script).exits(0).prints("end\n");
    assert_eq!(running(&name), 0);
}

#[test]
fn a_signal_or_the_timeout_ends_the_whole_tree_and_leaves_a_record() {
    for signal in [Some(Signal::INT), Some(Signal::TERM), Some(Signal::KILL), None] {
        let (project, name) = (Project::new(), format!("sleeper-{}", fastrand::u64(..)));
        let sleeper = format!("trap '' INT TERM HUP; exec -a {name} sleep 600");
        project.script("wait", "", &format!("echo so far\nsetsid bash -c \"{sleeper}\" &\n{sleeper}"));
        project.config(&format!("version: 1\nlimits: {{ timeout: {} }}\n", signal.map_or("5s", |_| "5m")));
        let mut run = project.command(&["run", "wait"]);
        run.command.process_group(0);
        let child = run.spawn();
        wait_until("both sleepers run", || running(&name) == 2);
        match signal {
            // As a terminal does on Ctrl-C.
            Some(Signal::INT) => kill_process_group(Pid::from_child(&child), Signal::INT).unwrap(),
            Some(signal) => kill_process(Pid::from_child(&child), signal).unwrap(),
            None => {}
        }
        let ended = Ended::from(child);
        if signal == Some(Signal::KILL) {
            wait_until("the sleepers are gone", || running(&name) == 0);
            assert!(project.record()["finished_at"].is_null());
            continue;
        }
        ended.exits(1).prints("so far\n");
        assert_eq!(running(&name), 0);
        assert_eq!(project.record()["findings"][0]["rule"], signal.map_or("limit.timeout", |_| "run.cancelled"));
    }
}

#[test]
fn a_command_cannot_kill_the_guest() {
    let Site { project, .. } = Site::new();
    project.exec("look", "kill -TERM 1; kill -KILL 1; sleep 0.1; echo alive").exits(0).prints("alive\n");
}

#[test]
fn without_a_usable_bwrap_a_run_is_blocked_with_the_remedy() {
    let Site { mut project, .. } = Site::new();
    project.run("look").exits(0);
    let bin = project.beside("bin");
    fs::create_dir(&bin).unwrap();
    symlink("/usr/bin/git", bin.join("git")).unwrap();
    program(project.path("bwrap"), "echo planted");
    project.set("PATH", format!("{}:{}:.", bin.display(), project.root().display()));
    project.run("look").exits(3).says("sandbox.no-bwrap").says("apt-get install bubblewrap");
    program(bin.join("bwrap"), "echo 'bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted' >&2; exit 1");
    project.run("look").exits(3).says("RTM_NEWADDR").says("apparmor_restrict_unprivileged_userns=0");
    assert_eq!(project.record()["status"], "blocked");
    project.skillgate(&["doctor"]).exits(1).says("problem sandbox").says("AppArmor");
    program(bin.join("bwrap"), "echo \"began with [$(/usr/bin/tr -d '\\0' </proc/$$/environ)]\" >&2");
    project.run("look").exits(3).says("began with []");
}

#[test]
fn doctor_starts_a_sandbox_and_names_the_keys_that_are_set() {
    let mut project = Project::new();
    project.skillgate(&["doctor"]).exits(0).says("ok      sandbox").says("/curl").says("set one of ANTHROPIC_API_KEY");
    project.set("OPENAI_API_KEY", SECRET).set("ANTHROPIC_API_KEY", "");
    let report = project.skillgate(&["doctor", "--json"]).exits(0).never_says(SECRET).json();
    assert_eq!((&report["status"], &report["keys"]), (&json!("ok"), &json!(["OPENAI_API_KEY"])));
    project.config("version: 1\nlimit: 3\n").skillgate(&["doctor"]).exits(1).says("problem config");
}
