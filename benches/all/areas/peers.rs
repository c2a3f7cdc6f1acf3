//! The same shell calls from one scripted model through skillgate and its peers, and one sandboxed program.

use std::path::Path;
use std::process::Command;

use super::calls::{echoed, echoes};
use crate::OPTIONS;
use crate::floor::{self, Floor, SHELLS};
use crate::interface::Via;
use crate::measure::{Cost, Trial, median, race, ran, succeeded};
use crate::model::{ECHO, TASK};
use crate::report::{Target, attempt, goal, lacks};
use crate::series::runs;
use crate::site::Site;
use crate::support::model::{KEY, bash};

type Peer = (&'static str, fn(&Site, &Path) -> Command, f64);

const SANDBOXED: &str = r#"{"sandbox":{"enabled":true,"failIfUnavailable":true}}"#;
/// With how many times as fast skillgate should be.
const PEERS: [Peer; 3] = [
    ("`claude -p --bare`, no sandbox", |site, peers| claude(site, peers, &["--bare"]), 8.0),
    ("Claude Code with its sandbox", |site, peers| claude(site, peers, &["--settings", SANDBOXED]), 25.0),
    ("Codex with its sandbox", codex, 25.0),
];

pub fn measure() {
    attempt("20 shell calls", twenty_calls);
    attempt("`exec SKILL -- true`", exec);
    claude_code_engine();
}

fn twenty_calls() {
    let site = Site::new(OPTIONS.scaled(20), |site| {
        echoes(site);
        site.commit();
    });
    let work = format!("{} shell calls", site.size);
    let programs = 0..if OPTIONS.peers.is_some() { 1 + PEERS.len() } else { 1 };
    let command = |index: usize| match index {
        0 => site.ours(&["run", "job"]),
        _ => PEERS[index - 1].1(&site, OPTIONS.peers.as_ref().unwrap()),
    };

    // These runs also warm the page cache.
    let weigh = |index| {
        converse(&site, command(index), true);
        let session = site.model().session();
        (session.peak_mib.unwrap(), session.requests[0].len() as f64 / 1000.0)
    };
    let mut weights: Vec<_> = programs.clone().map(weigh).collect();
    // Where code is loaded differs from run to run, by pages that matter in a small program.
    weights[0].0 = median((0..5).map(|_| weigh(0).0));

    let time = &|index| converse(&site, command(index), false);
    let trials: Vec<_> = programs.clone().map(|index| move || time(index)).collect();
    let floor: Trial = &|| SHELLS.1(&site);
    let times = race(3.0, &trials.iter().map(|trial| trial as Trial).chain([floor]).collect::<Vec<_>>());
    let given = |index: usize| if index + 1 < programs.len() { Ok(index + 1) } else { Err("--peers") };
    for (index, (name, _, lead)) in PEERS.into_iter().enumerate() {
        goal(&work, times[0].wall, "ms", (name, given(index).map(|at| times[at].wall)), Target::Lead(lead));
    }
    goal(&work, times[0].wall, "ms", (SHELLS.0, Ok(times[programs.len()].wall)), Target::None);
    for (index, (name, ..)) in PEERS.into_iter().enumerate() {
        let theirs = (name, given(index).map(|at| weights[at].0));
        goal("their peak memory, all processes", weights[0].0, "MiB", theirs, Target::Lead(6.0));
    }
    for (index, (name, ..)) in PEERS.into_iter().enumerate() {
        goal("their first request", weights[0].1, "kB", (name, given(index).map(|at| weights[at].1)), Target::None);
    }
}

fn converse(site: &Site, mut command: Command, weigh: bool) -> Cost {
    site.rewind();
    site.model().session().peak_mib = weigh.then_some(0.0);
    let cost = succeeded(&mut command);
    echoed(site);
    cost
}

fn claude(site: &Site, peers: &Path, arguments: &[&str]) -> Command {
    let mut claude = site.program(peers.join("node_modules/.bin/claude"));
    claude.args(["-p", TASK, "--allowedTools", "Bash"]).args(arguments);
    claude.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    claude
}

/// The native program, without the Node script that npm puts in front of it.
fn codex(site: &Site, peers: &Path) -> Command {
    let files = ignore::WalkBuilder::new(peers.join("node_modules/@openai")).standard_filters(false).build().flatten();
    let native = files.map(ignore::DirEntry::into_path).find(|path| path.ends_with("codex") && path.is_file());
    let url = site.model().url();
    let provider = format!(
        "model_providers.mock={{name='mock',base_url='{url}/v1',env_key='OPENAI_API_KEY',wire_api='responses'}}"
    );
    let mut codex = site.program(native.expect("--peers has Codex"));
    codex.args(["exec", "--sandbox", "read-only", "-c", &provider, "-c", "model_provider=mock", "-m", "gpt-5", TASK]);
    codex.env("OPENAI_API_KEY", KEY);
    codex
}

fn exec() {
    let site = Site::new(1, |site| _ = site.script("job", "", "true").commit());
    let ours = |program: &str| site.ours(&["exec", "job", "--", program]);
    let srt = |program: &str| {
        let mut srt = site.program(&OPTIONS.node);
        srt.arg(OPTIONS.peers.as_ref()?.join("node_modules/.bin/srt")).arg(program);
        Some(srt)
    };
    for mut fails in [ours("false")].into_iter().chain(srt("false")) {
        ran(&mut fails).1.exits(1);
    }
    let trials: [Trial; 3] = [&|| succeeded(&mut ours("true")), &|| succeeded(&mut floor::bwrap(&site)), &|| {
        succeeded(&mut srt("true").unwrap())
    }];
    let times = race(2.0, &trials[..2 + usize::from(OPTIONS.peers.is_some())]);
    let (work, theirs) = ("`exec SKILL -- true`", times.get(2).map(|cost| cost.wall).ok_or("--peers"));
    goal(work, times[0].wall, "ms", ("`srt true`", theirs), Target::Lead(20.0));
    goal(work, times[0].wall, "ms", ("bare bwrap", Ok(times[1].wall)), Target::Within(4.0));
}

fn claude_code_engine() {
    const WORK: &str = "shell calls, `engine: claude-code`";
    let Some(peers) = &OPTIONS.peers else { return lacks(WORK, "--peers") };
    let alone = Floor(PEERS[0].0, |site| {
        let site = Site::new(site.size, echoes);
        converse(&site, PEERS[0].1(&site, OPTIONS.peers.as_ref().unwrap()), false)
    });
    let build = |site: &mut Site| {
        let mut turn = bash(ECHO);
        turn.0[0]["name"] = "mcp__skillgate__Bash".into();
        site.agent("engine: claude-code", vec![turn; site.size]);
        site.set("PATH", format!("{}:/usr/bin:/bin", peers.join("node_modules/.bin").display()));
    };
    runs(WORK, &[Via::Cli], (2, "calls"), alone, build, echoed);
}
