//! What each fault of `origin`, and of GitHub's API, leads to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::matrix::{Case, OUTAGE_BEGINS, Scenario};
use super::outage::Fault::{self, Drop};
use super::outage::Outage;
use super::services::works_if_ok;
use super::{PAY, PAY_ENTRY, aftermath, enter_job};
use crate::schedule::{add_origin, on_origin};
use crate::support::github::backend;
use crate::support::{Project, Received, Reply, Server, wait_until};

pub const SCENARIOS: &[Scenario] = &[
    ("origin before a delivery", probe),
    ("origin at a delivery's fetch", |fault| commit(fault, |_| true).ends(|_| (1, UNREACHABLE))),
    ("origin at a delivery's push", |fault| {
        // Where only the reply breaks off, a look at origin shows that the push has landed.
        commit(fault, is_push).ends(|fault| if fault == Drop { (0, "") } else { (1, UNREACHABLE) })
    }),
    ("the state branch at a claim", claim),
    ("the state branch at an intent", intent),
    ("the state branch at a summary", summary),
    ("GitHub's API at a pull request", pull_request),
];

const TOKEN: &str = "madeup-job-token-90";
const UNREACHABLE: &str = "git.unreachable";
/// Two runs' additions to it are joined, so a change that is delivered twice shows.
const ADD_TO_LOG: &str = "echo $var >> memory/log.md";

fn is_push(request: &Received) -> bool {
    request.path().ends_with("/git-receive-pack")
}

fn published(keys: &str, script: &str) -> Project {
    let mut project = Project::new();
    project.set("GITHUB_TOKEN", TOKEN).script("job", keys, script).write("memory/log.md", "start\n");
    add_origin(&project);
    project
}

fn serve_at(project: &mut Project, url: &str) {
    project.set("GITHUB_SERVER_URL", url).git(&["remote", "set-url", "origin", &format!("{url}/origin.git")]);
}

fn failing(fault: Option<Fault>, struck: fn(&Received) -> bool, mut project: Project) -> Case {
    let root = project.beside("");
    let outage = Outage::of_some(fault, struck, move |request| backend(&root, request));
    serve_at(&mut project, &outage.url());
    Case::new(project, outage)
}

fn probe(fault: Option<Fault>) -> Case {
    let mut case = failing(fault, |_| true, published("mode: write", "echo worked"));
    case.entry = "deliver: commit".to_owned();
    case.ends(|_| (3, UNREACHABLE)).and(works_if_ok)
}

fn commit(fault: Option<Fault>, struck: fn(&Received) -> bool) -> Case {
    let mut case = failing(fault, struck, published("mode: write", &format!("{OUTAGE_BEGINS}; {ADD_TO_LOG}")));
    case.entry = "deliver: commit".to_owned();
    case.and(|case, record| {
        let (project, is_delivered) = (&case.project, record["status"] == "ok");
        let log = if is_delivered { "start\none\n" } else { "start\n" };
        assert_eq!([on_origin(project, &["show", "main:memory/log.md"]), project.read("memory/log.md")], [log; 2]);
        assert_eq!(record["delivered"].is_object(), is_delivered);
        assert!(project.run_file("change.patch").contains("+one"));
        assert_eq!(project.git(&["for-each-ref", "refs/skillgate"]), "");
    })
}

fn in_actions(fault: Option<Fault>, script: &str) -> Case {
    let mut project = published("", script);
    enter_job(&mut project);
    failing(fault, |_| true, project)
}

fn claim(fault: Option<Fault>) -> Case {
    let mut case = in_actions(fault, "echo worked");
    case.arguments = vec!["--slot", "2026-03-02T08:00:00Z"];
    case.ends(|_| (1, UNREACHABLE)).and(works_if_ok)
}

fn intent(fault: Option<Fault>) -> Case {
    let mut case = in_actions(fault, &format!("{OUTAGE_BEGINS}; {PAY}"));
    let bank = Server::start(|_| Reply::ok(""));
    (case.entry, case.hosts) = (PAY_ENTRY.to_owned(), bank.hosts(&["bank.test"]));
    case.others.push(bank);
    case.ends(|_| (1, "its intent cannot be kept"))
        .and(move |case, _| assert_eq!(case.others[0].received().len(), usize::from(fault.is_none())))
}

fn summary(fault: Option<Fault>) -> Case {
    in_actions(fault, &format!("{OUTAGE_BEGINS}; echo worked")).ends(|_| (0, "summary is not kept")).and(works_if_ok)
}

fn pull_request(fault: Option<Fault>) -> Case {
    let outage = Outage::of(fault, |_| Reply::json(201, &json!({ "html_url": "https://github.test/o/r/pull/7" })));
    let mut case = Case::new(published("mode: write", ADD_TO_LOG), outage);
    case.project.set("GITHUB_API_URL", case.outage.url()).set("GITHUB_REPOSITORY", "o/r");
    case.entry = "deliver: pull-request".to_owned();
    case.ends(|_| (1, "deliver.pull-request")).and(move |case, record| {
        let branch = format!("skillgate/job-{}", record["id"].as_str().unwrap());
        assert_eq!(on_origin(&case.project, &["show", &format!("{branch}:memory/log.md")]), "start\none\n");
        assert_eq!(record["reason"].as_str().is_some_and(|reason| reason.contains(&branch)), fault.is_some());
        assert_eq!(record["delivered"].is_object(), fault.is_none());
    })
}

/// The first push lands and its reply is lost. Then `meanwhile` runs, and `failures` requests fail.
fn losing_a_reply(project: &mut Project, failures: usize, meanwhile: impl Fn() + Send + Sync + 'static) -> Server {
    let (root, is_lost, failed) = (project.beside(""), AtomicBool::new(false), AtomicUsize::new(0));
    let server = Server::start(move |request| {
        if is_lost.load(SeqCst) && failed.fetch_add(1, SeqCst) < failures {
            return Reply::new(502, "");
        }
        let reply = backend(&root, request);
        if !is_push(request) || is_lost.swap(true, SeqCst) {
            return reply;
        }
        meanwhile();
        Reply::new(504, "")
    });
    serve_at(project, &server.url());
    server
}

#[test]
fn a_commit_whose_reply_is_lost_lands_once_and_is_in_doubt_while_origin_stays_away() {
    for (failures, code) in [(1, 0), (usize::MAX, 1)] {
        let mut project = published("mode: write", ADD_TO_LOG);
        let _server = losing_a_reply(&mut project, failures, || ());
        let ended =
            project.config("skills: { job: { deliver: commit } }").skillgate(&["run", "job", "--json", "--var=one"]);
        let ended = ended.exits(code);
        let record = aftermath::check(&project, &ended);
        assert_eq!(on_origin(&project, &["show", "main:memory/log.md"]), "start\none\n");
        let tip = on_origin(&project, &["rev-parse", "main"]);
        let named = if code == 0 { &record["delivered"]["target"] } else { &record["reason"] };
        assert!(named.as_str().unwrap().contains(tip.trim()), "{ended}");
        assert_eq!(ended.stderr.contains("git.in-doubt"), code == 1);
    }
}

#[test]
fn a_commit_that_origin_denies_is_not_in_doubt() {
    let mut project = published("mode: write", ADD_TO_LOG);
    let root = project.beside("");
    let server =
        Server::start(move |request| if is_push(request) { Reply::new(403, "") } else { backend(&root, request) });
    serve_at(&mut project, &server.url());
    project.config("skills: { job: { deliver: commit } }");
    project.skillgate(&["run", "job", "--var=one"]).exits(1).says("git.denied").never_says("git.in-doubt");
}

#[test]
fn a_summary_whose_reply_is_lost_is_kept_once_though_another_run_comes_between() {
    let mut project = published("", "true");
    enter_job(&mut project);
    let clone = project.beside("clone").display().to_string();
    project.git(&["clone", "-q", "../origin.git", &clone]);
    let other = std::sync::Mutex::new(project.command(&["-C", &clone, "run", "job"]).command);
    let _server = losing_a_reply(&mut project, 1, move || drop(other.lock().unwrap().output()));
    project.run("job").exits(0).never_says("not kept");
    let standing: Value =
        serde_json::from_str(&on_origin(&project, &["show", "skillgate-state:skills/job.json"])).unwrap();
    assert_eq!(standing["runs"], 2);
}

#[test]
fn a_signal_ends_a_run_or_a_chain_that_waits_for_origin_and_no_git_outlives_the_runner() {
    std::thread::scope(|threads| {
        for (name, signal) in [("job", Signal::TERM), ("both", Signal::INT), ("job", Signal::KILL)] {
            threads.spawn(move || {
                let mut project = published("", "echo worked");
                enter_job(&mut project);
                project
                    .script("next", "", "true")
                    .config("chains: { both: { steps: [{ skill: job }, { skill: next }] } }");
                let (root, is_up) = (project.beside(""), Arc::new(AtomicBool::new(false)));
                let up = is_up.clone();
                let server = Server::start(move |it| if up.load(SeqCst) { backend(&root, it) } else { Reply::Hang });
                serve_at(&mut project, &server.url());
                let runner = project.command(&["run", name, "--slot", "2026-03-02T08:00:00Z"]).spawn();
                wait_until("origin is asked", || !server.received().is_empty());
                assert!(aftermath::processes(&project).len() > 1);
                is_up.store(true, SeqCst);
                kill_process(Pid::from_child(&runner), signal).unwrap();
                let ended = aftermath::ends_by_itself(runner).never_says("worked");
                assert_eq!(ended.code, (signal != Signal::KILL).then_some(1), "{ended}");
                aftermath::no_process_is_left(&project);
                project.run("next").exits(0);
                aftermath::nothing_is_left(&project);
            });
        }
    });
}
