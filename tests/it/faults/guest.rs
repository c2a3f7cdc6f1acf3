//! A sandbox that runs wild or dies. Each excess is small and ends by itself, so a broken guard harms nothing.

use rustix::process::{Signal, kill_process};
use serde_json::Value;

use super::aftermath;
use crate::support::{Project, Reply, Server, wait_until};

/// A write run that has made its change before `script` begins.
fn writing(config: &str, script: &str) -> Project {
    let project = Project::new();
    project.config(config).script("job", "mode: write", &format!("echo new > page; echo began\n{script}"));
    project
}

#[track_caller]
fn assert_ends(project: &Project, record: &Value, rule: Option<&str>) {
    assert_eq!(record["findings"][0]["rule"].as_str(), rule);
    assert_eq!(project.path("page").exists(), rule.is_none());
    assert!(project.run_file("change.patch").contains("+new"));
}

fn assert_limit(limit: &str, script: &str, rule: Option<&str>) {
    let project = writing(&format!("limits: {{ {limit} }}"), script);
    let ended = aftermath::ends_by_itself(project.command(&["run", "job", "--json"]).spawn());
    assert_ends(&project, &aftermath::check(&project, &ended), rule);
}

#[test]
fn a_fork_bomb_ends_the_run_even_if_it_leaves_its_session_and_ignores_signals() {
    // Each level doubles it, so there are fewer than 2 to the power of `depth`, times two.
    let bomb = |depth: u32, seconds: &str| {
        let grow =
            format!("grow() {{ if (($1)); then grow $(($1 - 1)) & grow $(($1 - 1)) & fi; exec sleep {seconds}; }}");
        format!("{grow}; export -f grow; trap '' TERM HUP INT; setsid -w bash -c 'grow {depth}'")
    };
    assert_limit("processes: 30", &bomb(2, "0.3"), None);
    assert_limit("processes: 30", &bomb(6, "30"), Some("limit.processes"));
}

#[test]
fn a_memory_hog_ends_the_run() {
    let hog = |mib: u32, seconds: &str| {
        format!("python3 -c 'import time; held = [b\"x\" * (1 << 20) for _ in range({mib})]; time.sleep({seconds})'")
    };
    assert_limit("memory: 64MiB", &hog(8, "0.3"), None);
    assert_limit("memory: 64MiB", &hog(256, "30"), Some("limit.memory"));
}

#[test]
fn a_guest_or_a_bwrap_that_is_killed_fails_the_run_and_takes_all_with_it() {
    for generations in [1, 2] {
        let gate = Server::start(|_| Reply::Hang);
        let config = format!("hosts:\n{}skills: {{ job: {{ egress: [gate.test] }} }}", gate.hosts(&["gate.test"]));
        let project = writing(&config, "setsid sleep 600 & curl https://gate.test/");
        let runner = project.command(&["run", "job", "--json"]).spawn();
        wait_until("the skill is at work", || !gate.received().is_empty());
        let child_of = |parent: String, _| {
            String::from_utf8(project.program("pgrep").args(["-P", parent.trim()]).output().unwrap().stdout).unwrap()
        };
        let victim: i32 = (0..generations).fold(runner.id().to_string(), child_of).trim().parse().unwrap();
        let seen = aftermath::processes(&project);
        assert!(seen.len() >= 6, "the runner, bwrap, the guest, bash, sleep and curl");
        kill_process(seen.into_iter().find(|pid| pid.as_raw_pid() == victim).unwrap(), Signal::KILL).unwrap();
        let record = aftermath::check(&project, &aftermath::ends_by_itself(runner));
        assert_ends(&project, &record, Some("sandbox.died"));
    }
}
