//! Many runs at once in one repository.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::{PAY, PAY_ENTRY, aftermath, enter_job, payments};
use crate::schedule::{add_origin, on_origin};
use crate::support::{Project, Reply, Server};

const AT_ONCE: usize = 8;
const KINDS: [&str; 4] = ["read", "write", "commit", "pay"];

/// Each worker pays by a skill of its own, since a skill's runs give way to a payment that is under way. Half of the
/// workers keep their state on origin.
fn soak(runs: usize) {
    let (mut project, bank) = (Project::new(), Server::start(|_| Reply::ok("")));
    let mut config = format!("hosts:\n{}skills:\n  commit: {{ deliver: commit }}\n", bank.hosts(&["bank.test"]));
    for worker in 0..AT_ONCE {
        project.script(&format!("pay-{worker}"), "", PAY);
        config += &format!("  pay-{worker}: {{ {PAY_ENTRY} }}\n");
    }
    // A reader fails if it sees one of a change's two files without the other.
    project.script("read", "", "diff <(ls written/a) <(ls written/b); diff <(ls committed) <(sort memory/log.md)");
    project.script("write", "mode: write", "echo $var | tee written/{a,b}/$var");
    project.script("commit", "mode: write", "echo $var | tee committed/$var >> memory/log.md");
    project.write("written/a/first", "").write("written/b/first", "").write("committed/first", "");
    project.write("memory/log.md", "first\n").config(&config);
    add_origin(&project);
    enter_job(&mut project);

    let (next, project) = (&AtomicUsize::new(0), &project);
    let work = |worker: usize| {
        for number in std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|number| *number < runs) {
            let skill = KINDS[number % KINDS.len()].replace("pay", &format!("pay-{worker}"));
            let run = project.command(&["run", &skill, "--json", "--var", &number.to_string()]);
            let run = run.env("GITHUB_ACTIONS", ["", "true"][worker % 2]).env("GITHUB_RUN_ID", number.to_string());
            let ended = run.finish().exits(0).never_says("not kept");
            aftermath::true_record(project, &ended);
        }
    };
    std::thread::scope(|threads| (0..AT_ONCE).for_each(|worker| drop(threads.spawn(move || work(worker)))));

    let each_once = |kind: &str, found: &str| {
        let mut found: Vec<usize> = found.lines().filter_map(|line| line.parse().ok()).collect();
        found.sort();
        assert_eq!(found, Vec::from_iter((0..runs).filter(|number| KINDS[number % KINDS.len()] == kind)), "{kind}");
    };
    let names = project.path("written/a").read_dir().unwrap();
    each_once("write", &names.map(|name| format!("{}\n", name.unwrap().file_name().display())).collect::<String>());
    each_once("commit", &on_origin(project, &["show", "main:memory/log.md"]));
    each_once("commit", &on_origin(project, &["ls-tree", "--name-only", "main:committed"]));
    each_once("commit", &project.read("memory/log.md"));
    each_once("pay", &payments(&bank).join("\n"));

    let local = project.program("grep").args(["-rh", "", ".skillgate/state/runs"]).output().unwrap().stdout;
    let summaries =
        String::from_utf8(local).unwrap() + &on_origin(project, &["grep", "-h", "", "skillgate-state", "--", "runs"]);
    let run_of = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["run"].as_str().unwrap().to_owned();
    let mut summarised: Vec<_> =
        summaries.lines().map(|line| project.path(".skillgate/runs").join(run_of(line))).collect();
    summarised.sort();
    assert_eq!((summarised.len(), summarised), (runs, project.run_dirs()));
    aftermath::nothing_is_left(project);
    assert_eq!(project.git(&["for-each-ref", "refs/skillgate"]), "");
    assert_eq!(project.git(&["status", "-s", "--untracked-files=no"]), "");
    project.git(&["fsck", "--no-dangling"]);
}

#[test]
fn runs_of_every_kind_share_a_repository() {
    soak(24);
}

#[test]
#[ignore = "needs a minute or two"]
fn five_hundred_runs_at_eight_a_time_lose_and_double_nothing() {
    soak(500);
}
