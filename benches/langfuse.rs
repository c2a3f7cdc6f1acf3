//! What tracing adds to a run of shell calls from a scripted model, with a collector on loopback.
//!
//! usage: cargo bench --bench langfuse -- [CALLS] [ROUNDS]

#![allow(clippy::unwrap_used, clippy::print_stdout, dead_code, unused_imports)]

#[path = "../tests/it/support/mod.rs"]
mod support;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use support::model::{KEY, bash, say};
use support::{Project, Reply, Server};

fn main() {
    let numbers: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let (calls, rounds) = (*numbers.first().unwrap_or(&20), *numbers.get(1).unwrap_or(&101));
    let asked = AtomicUsize::new(0);
    let model = Server::start(move |_| {
        let number = asked.fetch_add(1, Ordering::SeqCst) % (calls + 1);
        if number == calls { say("done") } else { bash("echo hi") }.reply(number)
    });
    let (healthy, hung) = (Server::start(|_| Reply::ok("")), Server::start(|_| Reply::Hang));
    let mut project = Project::new();
    project.skill("bench", "", "Run `echo hi`.").config(&format!("limits: {{ turns: {} }}", calls + 1)).commit();
    project.set("ANTHROPIC_API_KEY", KEY).set("ANTHROPIC_BASE_URL", model.url());
    let time = |collector: Option<&Server>, content: &str| {
        let mut run = project.command(&["run", "bench"]);
        if let Some(collector) = collector {
            run = run.env("LANGFUSE_HOST", collector.url()).env("LANGFUSE_LOG_CONTENT", content);
            run = run.env("LANGFUSE_PUBLIC_KEY", "pk-lf-1").env("LANGFUSE_SECRET_KEY", "sk-lf-made-up-5b8e21");
        }
        let began = Instant::now();
        run.finish().exits(0);
        began.elapsed().as_secs_f64() * 1000.0
    };

    let cases =
        [("no tracing", None, "0"), ("traced", Some(&healthy), "0"), ("traced, with content", Some(&healthy), "1")];
    let mut times = [const { Vec::new() }; 3];
    // Interleaved, and each case first in its turn, so that drift and order weigh on all alike.
    for case in (0..rounds).flat_map(|round| (0..3).map(move |step| (round + step) % 3)) {
        times[case].push(time(cases[case].1, cases[case].2));
    }
    assert!(healthy.received().len() >= 2 * rounds, "a traced run sent nothing");
    let medians = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    });
    println!("| {calls} calls | median of {rounds} | overhead |\n| --- | ---: | ---: |");
    for ((name, ..), millis) in cases.iter().zip(medians) {
        println!("| {name} | {millis:.1} ms | {:+.1}% |", (millis / medians[0] - 1.0) * 100.0);
    }
    let millis = time(Some(&hung), "0");
    println!("| a hung collector, once | {millis:.1} ms | {:+.0} ms |", millis - medians[0]);
}
