//! What the broker costs: small calls and one large download, beside curl going straight to the same TLS server.
//!
//! usage: cargo bench --bench broker -- [SKILLGATE]
//!
//! SKILLGATE is another build to measure in place of this one.

#![allow(clippy::unwrap_used, clippy::print_stdout, dead_code, unused_imports)]

#[path = "../tests/it/support/mod.rs"]
mod support;

use support::{Ended, Project, Reply, Server};

const ROUNDS: usize = 5;
const CALLS: usize = 40;
const MEGABYTES: usize = 1000;
const SYSTEM_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";

fn main() {
    let other = std::env::args().skip(1).find(|argument| argument != "--bench");
    let skillgate = std::fs::canonicalize(other.as_deref().unwrap_or(env!("CARGO_BIN_EXE_skillgate"))).unwrap();
    let server = Server::start(|request| match request.path() {
        "/small" => Reply::ok("ok"),
        path => download(path == "/text"),
    });
    let mut project = Project::new();
    let secret = "secrets:\n  KEY: { hosts: [api.test], inject: [\"header:x-key\"] }";
    project.config(&format!("{secret}\nhosts:\n{}", server.hosts(&["api.test"]))).script(
        "s",
        "requires: [KEY]",
        "true",
    );
    let bundle = [project.beside("ca.pem"), SYSTEM_BUNDLE.into()].map(|file| std::fs::read(file).unwrap()).concat();
    std::fs::write(project.beside("ca.pem"), bundle).unwrap();
    project.set("KEY", "made-up-key-5c1e7a90b3d24f68").set("GITHUB_TOKEN", "made-up-token-0d9b2c47e8a1");

    println!("| median of {ROUNDS} | curl | secretcurl | ratio |\n| --- | ---: | ---: | ---: |");
    for (title, path, calls) in
        [("a small call", "small", CALLS), ("1 GB of noise", "noise", 1), ("1 GB of JSON", "text", 1)]
    {
        let script = |curl: &str| {
            let call = format!("{curl} -fsS -o /dev/null -H 'x-key: {{KEY}}' https://api.test/{path}");
            format!("set -e; a=$EPOCHREALTIME; for _ in {{1..{calls}}}; do {call}; done; echo $a $EPOCHREALTIME")
        };
        let millis = |ended: Ended| {
            let times: Vec<f64> = ended.exits(0).stdout.split_whitespace().map(|time| time.parse().unwrap()).collect();
            (times[1] - times[0]) * 1000.0 / calls as f64
        };
        let direct = script(&format!("curl --connect-to ::{}", server.address));
        let round = |_| {
            let plain = millis(project.program("bash").args(["-c", &direct]).output().unwrap().into());
            let ours =
                project.program(&skillgate).args(["exec", "s", "--", "bash", "-c", &script("secretcurl")]).output();
            (plain, millis(ours.unwrap().into()))
        };
        let (plain, ours): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
        let (plain, ours) = (median(plain), median(ours));
        println!("| {title} | {plain:.1} ms | {ours:.1} ms | {:.2} |", ours / plain);
    }
}

fn download(text: bool) -> Reply {
    let mut random = fastrand::Rng::with_seed(1);
    let mut megabyte = vec![0; 1_000_000];
    random.fill(&mut megabyte);
    if text {
        let line = |id: u32| {
            format!("{{\"id\":{id},\"url\":\"https://example.com/a%20b/{id:x}\",\"text\":\"Some words.\\n\"}}\n")
        };
        megabyte =
            std::iter::repeat_with(|| line(random.u32(..))).flat_map(String::into_bytes).take(1_000_000).collect();
    }
    Reply::raw(move |wire| {
        write!(wire, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", MEGABYTES * megabyte.len())?;
        (0..MEGABYTES).try_for_each(|_| wire.write_all(&megabyte))
    })
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
