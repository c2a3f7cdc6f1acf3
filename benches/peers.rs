//! Shell calls from one scripted model through skillgate and its peers, side by side.
//!
//! usage: cargo bench --bench peers -- PEERS [CALLS]
//!
//! PEERS is a folder in which `npm install @anthropic-ai/claude-code @openai/codex` was run. Every program gets an
//! empty environment, a fresh home, a made-up key, and a network with nothing but loopback.

#![allow(clippy::unwrap_used, clippy::print_stdout, dead_code, unused_imports)]

#[path = "../tests/it/support/mod.rs"]
mod support;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};
use support::model::{KEY, bash, say};
use support::{Ended, Project, Received, Reply, Server};

const ROUNDS: usize = 9;
const WEIGHINGS: usize = 5;
const TASK: &str = "Run `echo hi` until you are told to stop.";

/// What the model knows of the run under way.
#[derive(Default)]
struct Session {
    calls: usize,
    asked: usize,
    first_request: usize,
    last_request: String,
    /// Set in the rounds that measure memory, which are not timed.
    weigh: bool,
    /// Of all its processes together, with each shared page counted once.
    peak_mib: f64,
    /// The peak resident size of its largest process.
    largest_mib: f64,
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let peers = PathBuf::from(arguments.first().expect("usage: peers PEERS [CALLS]")).canonicalize().unwrap();
    let calls = arguments.get(1).map_or(20, |calls| calls.parse().unwrap());
    leave_the_network();

    let session = Arc::new(Mutex::new(Session::default()));
    let shared = session.clone();
    let model = Server::start(move |request| answer(request, &mut shared.lock().unwrap()));
    let mut project = Project::new();
    project.skill("bench", "", TASK).config(&format!("limits: {{ turns: {} }}", calls + 1)).commit();
    project.set("ANTHROPIC_API_KEY", KEY).set("OPENAI_API_KEY", KEY).set("ANTHROPIC_BASE_URL", model.url());
    let mut programs = programs(&project, &peers, &model.url());

    let run = |command: &mut Command, weigh: bool| {
        *session.lock().unwrap() = Session { calls, weigh, ..Session::default() };
        let began = Instant::now();
        let ended = Ended::from(command.output().unwrap());
        let millis = began.elapsed().as_secs_f64() * 1000.0;
        let seen = std::mem::take(&mut *session.lock().unwrap());
        ended.exits(0);
        assert_eq!(seen.last_request.matches("hi 42").count(), calls, "{command:?} did not run each call");
        (millis, seen)
    };
    // Where code is loaded differs from run to run, and so does the number of pages that it touches.
    let weigh = |(_, command): &mut (_, Command)| {
        let mut seen: Vec<_> = (0..WEIGHINGS).map(|_| run(command, true).1).collect();
        seen.sort_by(|a, b| a.peak_mib.total_cmp(&b.peak_mib));
        seen.swap_remove(WEIGHINGS / 2)
    };
    let weighed: Vec<_> = programs.iter_mut().map(weigh).collect();
    let mut times = vec![Vec::new(); programs.len() + 1];
    for _ in 0..ROUNDS {
        programs.iter_mut().zip(&mut times).for_each(|((_, command), times)| times.push(run(command, false).0));
        times[programs.len()].push(floor(&project, calls));
    }
    let medians: Vec<_> = times.into_iter().map(median).collect();

    println!("| {calls} calls | median of {ROUNDS} | ratio | peak memory | ratio | largest process | first request |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: |");
    for (((name, _), seen), millis) in programs.iter().zip(&weighed).zip(&medians) {
        let (slower, larger) = (millis / medians[0], seen.peak_mib / weighed[0].peak_mib);
        let (mib, largest, kb) = (seen.peak_mib, seen.largest_mib, seen.first_request as f64 / 1000.0);
        println!(
            "| {name} | {millis:.1} ms | {slower:.1} | {mib:.1} MiB | {larger:.1} | {largest:.1} MiB | {kb:.1} kB |"
        );
    }
    let floor = medians[programs.len()];
    println!("| floor: bare bwrap, and bash for each call | {floor:.1} ms | {:.1} | | | | |", floor / medians[0]);
}

/// Several peers call home by default.
fn leave_the_network() {
    const MARK: &str = "SKILLGATE_BENCH_OFFLINE";
    if std::env::var_os(MARK).is_none() {
        let mut again = Command::new("unshare");
        again.args(["--map-root-user", "--net", "sh", "-c", "ip link set lo up && exec \"$@\"", "sh"]);
        panic!("cannot run unshare: {}", again.args(std::env::args_os()).env(MARK, "1").exec());
    }
}

fn programs(project: &Project, peers: &Path, url: &str) -> Vec<(&'static str, Command)> {
    let claude = |arguments: &[&str]| {
        let mut claude = project.program(peers.join("node_modules/.bin/claude"));
        claude
            .args(["-p", TASK, "--allowedTools", "Bash"])
            .args(arguments)
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        claude
    };
    // The native program, without the Node script that npm puts in front of it.
    let native = ignore::WalkBuilder::new(peers.join("node_modules/@openai")).standard_filters(false).build().flatten();
    let native =
        native.map(ignore::DirEntry::into_path).find(|path| path.ends_with("codex") && path.is_file()).unwrap();
    let mut codex = project.program(native);
    let provider = format!(
        "model_providers.mock={{name='mock',base_url='{url}/v1',env_key='OPENAI_API_KEY',wire_api='responses'}}"
    );
    codex.args(["exec", "--sandbox", "read-only", "-c", &provider, "-c", "model_provider=mock", "-m", "gpt-5", TASK]);
    let mut skillgate = project.command(&["run", "bench"]).command;
    skillgate.stdin(Stdio::null());
    vec![
        ("skillgate, sandboxed", skillgate),
        ("`claude -p --bare`, no sandbox", claude(&["--bare"])),
        (
            "Claude Code with its sandbox",
            claude(&["--settings", r#"{"sandbox":{"enabled":true,"failIfUnavailable":true}}"#]),
        ),
        ("Codex with its sandbox", codex),
    ]
}

/// The output differs from the command, so the last request proves that each call ran.
const COMMAND: &str = "echo hi 4''2";

fn answer(request: &Received, session: &mut Session) -> Reply {
    if request.method != "POST" || !["/v1/messages", "/v1/responses"].contains(&request.path()) {
        return Reply::new(404, "");
    }
    let number = session.asked;
    let is_last = number == session.calls;
    session.asked += 1;
    if number == 0 {
        session.first_request = request.body.len();
    }
    if is_last {
        session.last_request = request.text();
    }
    if session.weigh {
        let tree = descendants(std::process::id());
        session.peak_mib = session.peak_mib.max(tree.iter().map(|pid| mib(*pid, "smaps_rollup", "Pss:")).sum());
        session.largest_mib = tree.iter().map(|pid| mib(*pid, "status", "VmHWM:")).fold(session.largest_mib, f64::max);
    }
    match request.path() {
        "/v1/messages" => if is_last { say("done") } else { bash(COMMAND) }.reply(number),
        _ => responses_reply(number, is_last),
    }
}

/// The same script in OpenAI's Responses protocol, the only one that Codex speaks.
fn responses_reply(number: usize, is_last: bool) -> Reply {
    let item = if is_last {
        json!({ "type": "message", "role": "assistant", "id": "m", "content": [{ "type": "output_text", "text": "done" }] })
    } else {
        let arguments = json!({ "cmd": COMMAND, "login": false }).to_string();
        json!({ "type": "function_call", "call_id": format!("call_{number}"), "name": "exec_command", "arguments": arguments })
    };
    let response = json!({ "id": format!("response_{number}") });
    let events = [
        json!({ "type": "response.created", "response": response }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": response }),
    ];
    Reply::ok(events.map(|event| format!("data: {event}\n\n")).concat()).header("content-type", "text/event-stream")
}

fn descendants(pid: u32) -> Vec<u32> {
    let threads = Path::new(&format!("/proc/{pid}/task")).read_dir().into_iter().flatten().flatten();
    let children: String = threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok()).collect();
    let children = children.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

/// A size that the kernel reports of a process, in MiB. One that has just ended has none.
fn mib(pid: u32, file: &str, field: &str) -> f64 {
    let text = match std::fs::read_to_string(format!("/proc/{pid}/{file}")) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => panic!("cannot weigh process {pid}"),
        text => text.unwrap_or_default(),
    };
    let kib = text.lines().find_map(|line| line.strip_prefix(field)?.trim_end_matches("kB").trim().parse().ok());
    kib.unwrap_or(0.0) / 1024.0
}

/// What any sandboxed runner must spend, with no model and no checks.
fn floor(project: &Project, calls: usize) -> f64 {
    let began = Instant::now();
    assert!(
        project.program("bwrap").args(["--unshare-all", "--ro-bind", "/", "/", "true"]).status().unwrap().success()
    );
    (0..calls)
        .for_each(|_| assert!(project.program("/bin/bash").args(["-c", COMMAND]).output().unwrap().status.success()));
    began.elapsed().as_secs_f64() * 1000.0
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
