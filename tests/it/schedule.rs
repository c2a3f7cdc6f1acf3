//! `due`, claims on slots, and the state store that holds them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::github::backend;
use crate::support::{Ended, Project, Received, Reply, Run, Server, wait_until};

const SLOT: &str = "2026-03-02T08:00:00Z";
const TOKEN: &str = "made-up-job-token-51c0de";

/// Commits the project, and gives it a local bare repository as `origin`.
pub fn add_origin(project: &Project) -> PathBuf {
    let origin = project.beside("origin.git");
    project.commit().git(&["clone", "-q", "--bare", ".", origin.to_str().unwrap()]);
    project.git(&["remote", "add", "origin", origin.to_str().unwrap()]);
    origin
}

/// A call from a job of the workflow run `id`.
pub fn in_job(project: &Project, id: u32, attempt: u32, arguments: &[&str]) -> Run {
    let job = project.command(arguments).env("GITHUB_ACTIONS", "true").env("GITHUB_REPOSITORY", "o/r");
    job.env("GITHUB_RUN_ID", id.to_string()).env("GITHUB_RUN_ATTEMPT", attempt.to_string())
}

pub fn on_origin(project: &Project, arguments: &[&str]) -> String {
    project.git(&[&["-C", "../origin.git"], arguments].concat())
}

fn daily(bash: &str) -> Project {
    let project = Project::new();
    project.script("daily", "schedule: \"0 8 * * *\"", bash);
    project
}

fn due(project: &Project, now: &str) -> Ended {
    project.skillgate(&["due", "--now", now]).exits(0)
}

fn owed(due: &Ended) -> Vec<String> {
    let entry = |entry: &Value| format!("{} {}", entry["skill"].as_str().unwrap(), entry["slot"].as_str().unwrap());
    due.json()["include"].as_array().unwrap().iter().map(entry).collect()
}

fn serve(project: &Project, skill: &str, slot: &str) -> Ended {
    project.skillgate(&["run", skill, "--slot", slot])
}

#[test]
fn a_slot_is_owed_within_the_catch_up_window_and_noted_when_stale() {
    let project = daily("echo hi");
    due(&project, "2026-03-02T08:00:00.5Z")
        .prints(&format!("{}\n", json!({"include": [{"skill": "daily", "slot": SLOT}]})));
    assert_eq!(owed(&due(&project, "2026-03-02T14:00:00Z")).len(), 1);
    assert!(owed(&due(&project, "2026-03-02T14:00:01Z").says("schedule.stale-slot").says(SLOT)).is_empty());
    project.config("catch-up: 12h");
    assert_eq!(owed(&due(&project, "2026-03-02T19:00:00Z")).len(), 1);
    assert!(!project.path(".skillgate").exists(), "due only reads");

    serve(&project, "daily", SLOT).exits(0).prints("hi\n");
    assert!(owed(&due(&project, "2026-03-02T09:00:00Z")).is_empty());
    due(&project, "2026-03-02T23:00:00Z").never_says("stale");
    serve(&project, "daily", SLOT).exits(3).says("schedule.slot-taken").prints("");
}

#[test]
fn schedules_take_names_steps_and_zones() {
    for (schedule, now, slot) in [
        ("*/20 * * * *", "2026-03-02T08:59:00Z", Some("2026-03-02T08:40:00Z")),
        ("0 8 * mar MON-FRI", "2026-03-02T09:00:00Z", Some(SLOT)),
        ("0 8 * * SAT,SUN", "2026-03-02T09:00:00Z", None),
        ("0 8 2/2 * *", "2026-03-04T09:00:00Z", Some("2026-03-04T08:00:00Z")),
        ("0 8 15 * 1", "2026-03-02T09:00:00Z", Some(SLOT)),
        ("@daily", "2026-03-02T01:00:00Z", Some("2026-03-02T00:00:00Z")),
        ("0 9 * * * Europe/Berlin", "2026-03-02T09:00:00Z", Some(SLOT)),
        ("CRON_TZ=Europe/Berlin 0 9 * * *", "2026-07-01T09:00:00Z", Some("2026-07-01T07:00:00Z")),
        // The clocks skip 02:30 on the first night, and pass it twice on the second.
        ("30 2 * * * Europe/Berlin", "2026-03-29T03:00:00Z", Some("2026-03-29T01:00:00Z")),
        ("30 2 * * * Europe/Berlin", "2026-10-25T00:45:00Z", Some("2026-10-25T00:30:00Z")),
        ("30 2 * * * Europe/Berlin", "2026-10-25T01:15:00Z", Some("2026-10-25T00:30:00Z")),
        ("30 2 * * * Europe/Berlin", "2026-10-25T03:00:00Z", Some("2026-10-25T00:30:00Z")),
        ("workflow_dispatch", SLOT, None),
        ("reactive", SLOT, None),
    ] {
        let project = Project::without_git();
        project.script("s", &format!("schedule: \"{schedule}\""), "true");
        let expected = Vec::from_iter(slot.map(|slot| format!("s {slot}")));
        assert_eq!(owed(&due(&project, now).never_says("schedule.invalid")), expected, "{schedule} at {now}");
    }
}

#[test]
fn a_bad_schedule_is_an_error_at_its_line_and_stops_no_other_skill() {
    let project = daily("true");
    project.skillgate(&["check"]).exits(0);
    for bad in ["0 8 * *", "0 0 8 * * *", "61 * * * *", "0 8 30 2 *", "0 8 * * * Mars/Olympus", "every day"] {
        project.script("bad", &format!("schedule: \"{bad}\""), "true");
        let finding =
            project.skillgate(&["check", "bad", "--json"]).exits(1).json()["skills"][0]["findings"][0].clone();
        assert_eq!((&finding["rule"], &finding["span"]["line"]), (&json!("schedule.invalid"), &json!(5)), "{bad}");
    }
    project.write("skills/torn/SKILL.md", "---\nmode: [\n---\n");
    assert_eq!(owed(&due(&project, SLOT).says("schedule.invalid").says("torn")), [format!("daily {SLOT}")]);

    project.config("skills:\n  daily: { enabled: false }\n  bad: { schedule: \"0 8 * * *\" }");
    assert_eq!(owed(&due(&project, SLOT)), [format!("bad {SLOT}")]);
}

#[test]
fn twenty_runs_claim_one_slot_and_it_runs_once() {
    for in_actions in [true, false] {
        let project = daily("echo served");
        add_origin(&project);
        let arguments = ["run", "daily", "--slot", SLOT];
        let start = |id| if in_actions { in_job(&project, id, 1, &arguments) } else { project.command(&arguments) };
        let runs: Vec<_> = (0..20).map(|id| start(id).spawn()).collect();
        let (served, others): (Vec<_>, Vec<_>) = runs.into_iter().map(Ended::from).partition(|run| run.code == Some(0));
        assert_eq!(served.iter().map(|run| run.stdout.as_str()).collect::<Vec<_>>(), ["served\n"]);
        others.into_iter().for_each(|run| drop(run.exits(3).says("schedule.slot-taken").prints("")));
    }
}

#[test]
fn a_week_with_most_ticks_dropped_runs_each_slot_that_had_a_tick_once() {
    let project = daily("true");
    project.script("thrice", "schedule: \"30 */8 * * *\"", "true");
    add_origin(&project);
    let monday: Timestamp = "2026-03-02T00:00:00Z".parse().unwrap();
    let at = |minutes: i64| (monday + SignedDuration::from_mins(minutes)).to_string();
    let mut random = fastrand::Rng::with_seed(4);
    let ticks: Vec<i64> = (30..7 * 24 * 60).step_by(15).filter(|_| random.u8(..10) == 0).collect();

    let mut served = Vec::new();
    for (id, tick) in (1..).zip(&ticks) {
        for entry in owed(&in_job(&project, id, 1, &["due", "--now", &at(*tick)]).finish().exits(0)) {
            let (skill, slot) = entry.split_once(' ').unwrap();
            in_job(&project, id, 1, &["run", skill, "--slot", slot]).finish().exits(0);
            served.push(entry);
        }
    }
    let slots = (0..7).map(|day| ("daily", day * 1440 + 480)).chain((0..21).map(|third| ("thrice", third * 480 + 30)));
    let reached = slots.filter(|(_, slot)| ticks.iter().any(|tick| (*slot..=slot + 360).contains(tick)));
    let expected: BTreeSet<_> = reached.map(|(skill, slot)| format!("{skill} {}", at(slot))).collect();
    served.sort();
    assert!(expected.len() > 20);
    assert_eq!(served, Vec::from_iter(expected));
}

#[test]
fn the_claim_of_a_dead_runner_expires() {
    let project = daily("echo served; sleep \"${var:-0}\"");
    project.config("catch-up: 2d");
    let slot = due(&project, &Timestamp::now().to_string()).json()["include"][0]["slot"].as_str().unwrap().to_owned();
    let mut runner = project.command(&["run", "daily", "--slot", &slot, "--var", "600"]).spawn();
    let file = ".skillgate/state/slots/daily.json";
    wait_until("the slot is claimed", || project.path(file).exists());
    runner.kill().unwrap();
    runner.wait().unwrap();
    serve(&project, "daily", &slot).exits(3).says("is held by");
    assert!(owed(&due(&project, &slot)).is_empty());

    let mut state: Value = serde_json::from_str(&project.read(file)).unwrap();
    let expires: Timestamp = state["claims"][0]["expires"].as_str().unwrap().parse().unwrap();
    assert!((20..=35).contains(&expires.duration_since(Timestamp::now()).as_mins()), "{expires}");
    state["claims"][0]["expires"] = json!(slot);
    project.write(file, state.to_string());
    assert_eq!(owed(&due(&project, &slot)), [format!("daily {slot}")]);
    serve(&project, "daily", &slot).exits(0).prints("served\n");

    state["claims"][0]["tries"] = json!(3);
    project.write(file, state.to_string());
    serve(&project, "daily", &slot).exits(3).says("3 runs that died");
}

#[test]
fn only_a_rerun_of_the_same_workflow_run_gets_a_failed_slot_again() {
    let project = daily("exit \"$var\"");
    add_origin(&project);
    let run =
        |id, attempt, code| in_job(&project, id, attempt, &["run", "daily", "--slot", SLOT, "--var", code]).finish();
    run(1, 1, "1").exits(1);
    run(2, 2, "0").exits(3).says("schedule.slot-taken");
    run(1, 2, "0").exits(0);
    run(1, 3, "0").exits(3).says("schedule.slot-taken");
}

#[test]
fn repeated_failures_back_off_and_recover() {
    let project = Project::new();
    project.script("often", "schedule: \"*/10 * * * *\"", "test -e mended");
    let mut tried = Vec::new();
    for minutes in (0..=150).step_by(10) {
        let now = format!("2026-03-02T{:02}:{:02}:00Z", minutes / 60, minutes % 60);
        if minutes == 60 {
            project.write("mended", "");
        }
        let due = due(&project, &now);
        if owed(&due).is_empty() {
            due.says("schedule.backing-off");
        } else {
            serve(&project, "often", &now).exits(if minutes < 60 { 1 } else { 0 });
            tried.push(minutes);
        }
    }
    assert_eq!(tried, [0, 10, 20, 50, 110, 120, 130, 140, 150]);
}

#[test]
fn a_run_leaves_a_summary_of_facts_and_a_dry_run_or_exec_leaves_none() {
    let project = daily("echo \"$var\"; exit 1");
    project.skillgate(&["run", "daily", "--dry-run", "--slot", SLOT]).exits(1);
    project.exec("daily", "true").exits(0);
    assert!(!project.path(".skillgate/state").exists());

    project.skillgate(&["run", "daily", "--var", "customer-4711"]).exits(1);
    project.run("daily").exits(1);
    let file = ".skillgate/state/skills/daily.json";
    let standing: Value = serde_json::from_str(&project.read(file)).unwrap();
    assert_eq!((&standing["failures"], &standing["last"]["run"]), (&json!(2), &project.record()["id"]));
    let all = Ended::from(project.program("sh").args(["-c", "cat .skillgate/state/runs/*"]).output().unwrap());
    assert_eq!(all.never_says("4711").stdout.lines().count(), 2);

    project.write(file, "");
    assert_eq!(owed(&due(&project, SLOT)).len(), 1, "a summary that a crash tore costs nothing");
    project.write(".skillgate/state/slots/daily.json", r#"{"version": 2}"#);
    serve(&project, "daily", SLOT).exits(3).says("upgrade skillgate");
}

#[test]
fn summaries_that_race_from_a_shallow_checkout_all_land_and_leave_it_untouched() {
    let project = daily("true");
    project.commit();
    let origin = format!("file://{}", add_origin(&project).display());
    project.git(&["clone", "-q", "--depth=1", &origin, "../shallow"]);
    let git_files = || {
        let listing = "find ../shallow/.git -type f -printf '%p %s %T@\n' | sort";
        Ended::from(project.program("sh").args(["-c", listing]).output().unwrap()).stdout
    };
    let before = git_files();
    let runs: Vec<_> =
        (0..6).map(|id| in_job(&project, id, 1, &["-C", "../shallow", "run", "daily"]).spawn()).collect();
    runs.into_iter().for_each(|run| drop(Ended::from(run).exits(0).never_says("not kept")));
    assert_eq!(on_origin(&project, &["grep", "finished_at", "skillgate-state", "--", "runs"]).lines().count(), 6);
    assert_eq!(git_files(), before);
}

/// The project's `origin` over HTTPS as `host`, by git's own server, which `answer` calls or stands in for.
fn serve_origin(
    project: &Project,
    host: &str,
    answer: impl Fn(&Received, &dyn Fn() -> Reply) -> Reply + Send + Sync + 'static,
) -> Server {
    let root = add_origin(project).parent().unwrap().to_owned();
    let server = Server::start(move |request| answer(request, &|| backend(&root, request)));
    project.git(&["remote", "set-url", "origin", &format!("https://{host}/origin.git")]);
    project.config(&format!("hosts:\n{}", server.hosts(&[host])));
    server
}

fn with_token(project: &Project, arguments: &[&str]) -> Ended {
    in_job(project, 1, 1, arguments).env("GITHUB_SERVER_URL", "https://git.test").env("GITHUB_TOKEN", TOKEN).finish()
}

fn authorizations(server: &Server) -> BTreeSet<Vec<String>> {
    let of = |request: Received| {
        request.headers.into_iter().filter(|(name, _)| name == "authorization").map(|(_, value)| value).collect()
    };
    server.received().into_iter().map(of).collect()
}

#[test]
fn the_jobs_token_goes_once_to_the_jobs_server_and_to_no_other() {
    let basic = BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}"));
    let project = daily("true");
    let server = serve_origin(&project, "git.test", |_, git| git());
    with_token(&project, &["run", "daily"]).exits(0).never_says("not kept");
    let persisted = format!("http.https://git.test:{}/.extraheader", server.address.port());
    project.git(&["config", &persisted, "AUTHORIZATION: basic cGVyc2lzdGVk"]);
    with_token(&project, &["run", "daily", "--slot", SLOT]).exits(0);
    assert_eq!(authorizations(&server), [vec![format!("Basic {basic}")]].into());
    project.assert_never_stored(&basic);

    in_job(&project, 1, 1, &["due"]).finish().exits(0);
    assert_eq!(server.received().last().unwrap().header("authorization"), Some("basic cGVyc2lzdGVk"));

    let project = daily("true");
    let server = serve_origin(&project, "other.test", |_, git| git());
    with_token(&project, &["run", "daily", "--slot", SLOT]).exits(0);
    assert_eq!(authorizations(&server), [vec![]].into());
}

#[test]
fn a_job_that_may_not_push_gets_a_notice_unless_it_needs_a_claim() {
    let project = daily("echo served");
    let _server = serve_origin(&project, "git.test", |request, git| match request.target.contains("receive-pack") {
        true => Reply::new(403, request.header("authorization").unwrap()).header("content-type", "text/plain"),
        false => git(),
    });
    let basic = BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}"));
    with_token(&project, &["run", "daily"])
        .exits(0)
        .says("summary is not kept")
        .never_says("warning")
        .never_says(&basic);
    with_token(&project, &["run", "daily", "--slot", SLOT]).exits(1).says("contents: write").prints("");
}

#[test]
fn a_push_whose_answer_is_lost_is_found_by_looking() {
    for lands in [true, false] {
        let project = daily("echo served");
        let first = AtomicBool::new(true);
        let _server = serve_origin(&project, "git.test", move |request, git| {
            if !request.path().ends_with("receive-pack") || !first.swap(false, Ordering::SeqCst) {
                return git();
            }
            drop(lands.then(git));
            Reply::new(502, "")
        });
        with_token(&project, &["run", "daily", "--slot", SLOT]).exits(0).prints("served\n");
        assert_eq!(on_origin(&project, &["rev-list", "--count", "skillgate-state"]), "2\n");
    }
}

#[test]
fn the_state_branch_has_the_repositorys_hash_whatever_gits_default_is() {
    for (own, default) in [("sha256", "sha1"), ("sha1", "sha256")] {
        let project = Project::without_git();
        project.git(&["init", "-q", "-b", "main", "--object-format", own]);
        add_origin(project.script("daily", "", "true"));
        project.git(&["config", "--global", "init.defaultObjectFormat", default]);
        in_job(&project, 1, 1, &["run", "daily", "--slot", SLOT]).finish().exits(0);
        in_job(&project, 2, 1, &["run", "daily", "--slot", SLOT]).finish().says("schedule.slot-taken");
    }
}

#[test]
fn a_branch_in_the_way_of_the_state_branch_is_no_race_to_wait_out() {
    let project = daily("true");
    add_origin(&project);
    on_origin(&project, &["branch", "skillgate-state/old"]);
    in_job(&project, 1, 1, &["run", "daily", "--slot", SLOT]).finish().exits(1).says("git.name-taken");
}

#[test]
fn an_origin_on_plain_http_is_reached_through_the_operators_proxy() {
    let (project, [origin, proxy]) = (daily("true"), [(); 2].map(|()| Server::start(|_| Reply::new(403, ""))));
    project.git(&["remote", "add", "origin", &origin.url()]);
    in_job(&project, 1, 1, &["due"]).env("http_proxy", proxy.url()).finish().says("git.denied");
    assert_eq!((origin.received().len(), proxy.received().len()), (0, 1));
}
