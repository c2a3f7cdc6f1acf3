//! What must hold after a run, whatever happened to it.

use std::fs;
use std::path::Path;
use std::process::Child;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::SECRET_MARK;
use crate::record::sha256;
use crate::support::{Ended, Project, wait_until};

const STATUSES: [&str; 5] = ["ok", "failed", "invalid", "blocked", "undecidable"];

/// The bound only keeps a broken test from hanging.
pub fn ends_by_itself(runner: Child) -> Ended {
    let (pid, (ended, end)) = (Pid::from_child(&runner), std::sync::mpsc::channel());
    std::thread::spawn(move || ended.send(Ended::from(runner)));
    end.recv_timeout(Duration::from_secs(150)).unwrap_or_else(|_| {
        kill_process(pid, Signal::KILL).unwrap();
        panic!("it did not end by itself\n{}", end.recv().unwrap())
    })
}

/// All of it, for a `run --json`. Gives the record.
#[track_caller]
pub fn check(project: &Project, ended: &Ended) -> Value {
    let record = true_record(project, ended);
    holds_no_secret(project, ended, SECRET_MARK);
    nothing_is_left(project);
    record
}

/// The record that a `run --json` printed, which agrees with its status and with the files of its folder.
#[track_caller]
pub fn true_record(project: &Project, ended: &Ended) -> Value {
    let record = ended.json();
    let folder = project.path(record["run_dir"].as_str().unwrap());
    assert_eq!(record["status"], STATUSES[ended.code.unwrap() as usize], "{ended}");
    assert_eq!(record["findings"] == json!([]), record["status"] == "ok", "{ended}");
    assert!(record["finished_at"].is_string(), "{ended}");
    assert_eq!(record, stored(project, &folder), "{ended}");
    record
}

/// A folder's record. Its log is one chain, and if it has ended, both log and output are what it says.
#[track_caller]
pub fn stored(project: &Project, folder: &Path) -> Value {
    let record: Value = serde_json::from_str(&project.read(folder.join("run.json"))).unwrap();
    let (log, mut previous, mut last) = (project.read(folder.join("audit.jsonl")), Value::Null, Value::Null);
    for line in log.lines() {
        last = serde_json::from_str(line).unwrap_or_else(|_| panic!("a torn line: {line}"));
        assert_eq!(last["previous"], previous, "{line}");
        previous = sha256(line).into();
    }
    if record["finished_at"].is_null() {
        assert_eq!(record["status"], "undecidable");
        return record;
    }
    assert_eq!(record["audit"], json!({ "events": log.lines().count(), "sha256": previous }));
    assert_eq!(last["event"], "finished");
    assert!(record["status"] != "ok" || last["status"] == "ok");
    assert_eq!(record["output"]["sha256"], sha256(&project.read(folder.join("output.md"))));
    record
}

#[track_caller]
pub fn holds_no_secret(project: &Project, ended: &Ended, secret: &str) {
    assert!(!ended.stdout.contains(secret) && !ended.stderr.contains(secret), "it shows {secret}\n{ended}");
    project.assert_never_stored(secret);
}

#[track_caller]
pub fn nothing_is_left(project: &Project) {
    no_process_is_left(project);
    let left: Vec<_> = project.beside("tmp").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(left.is_empty(), "left behind: {left:?}");
    assert!(!project.path(".skillgate/delivery").exists(), "a delivery is left unfinished");
}

/// What has been told to end may take a moment over it.
#[track_caller]
pub fn no_process_is_left(project: &Project) {
    wait_until("the run's processes end", || {
        let none = processes(project).is_empty();
        std::thread::sleep(Duration::from_millis(if none { 0 } else { 100 }));
        none
    });
}

/// Those that work in the project's folder, or have a part of it mounted, as all in its sandbox have.
pub fn processes(project: &Project) -> Vec<Pid> {
    let scratch = project.beside("");
    let name = format!("/{}/", scratch.file_name().unwrap().display());
    let own_mounts = fs::read_link("/proc/self/ns/mnt").unwrap();
    let is_of_project = |process: &Path| {
        let names_it = |file| fs::read(process.join(file)).is_ok_and(|it| String::from_utf8_lossy(&it).contains(&name));
        fs::read_link(process.join("cwd")).is_ok_and(|folder| folder.starts_with(&scratch))
            || names_it("cmdline")
            || fs::read_link(process.join("ns/mnt")).ok().as_ref() != Some(&own_mounts) && names_it("mountinfo")
    };
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let numbered = entries.filter_map(|entry| Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?, entry)));
    numbered.filter(|(_, entry)| is_of_project(&entry.path())).map(|(pid, _)| pid).collect()
}
