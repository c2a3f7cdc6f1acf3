//! Requests from the sandbox, beside curl going straight to the same TLS server.

use std::sync::{Arc, Mutex};

use crate::OPTIONS;
use crate::floor::{CURLS, Floor};
use crate::interface::Via;
use crate::measure::{Trial, race};
use crate::report::{Target, attempt, goal};
use crate::series::{Series, runs};
use crate::site::Site;
use crate::support::github::{GitHub, HERE};
use crate::support::{Received, Reply};
use crate::{memory, seed};

const SYSTEM_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
const KEY: &str = "made-up-key-5c1e7a90b3d24f68";
const MEGABYTE: usize = 1_000_000;

pub fn measure() {
    attempt("100 audited `secretcurl` calls", hundred_calls);
    let all_served = |site: &Site| assert_eq!(site.served(), site.size);
    runs("`secretcurl`", &[Via::Cli], (5, "calls"), CURLS, small_calls, all_served);
    download("noise", seed::noise);
    download("JSON", seed::json_lines);
    effects();
    clone();
}

/// The server refuses a placeholder that was not filled in. The runner holds two more secrets, and scrubs all three.
fn keyed(site: &mut Site, answer: impl Fn() -> Reply + Send + Sync + 'static) {
    let has_key = |request: &Received| request.header("x-key").is_none_or(|key| key == KEY);
    site.serve_as(&["api.test"], move |request| if has_key(request) { answer() } else { Reply::new(401, "") });
    site.configure("secrets: { ACME_KEY: { hosts: [api.test], inject: [\"header:x-key\"] } }");
    site.set("ACME_KEY", KEY).set("GITHUB_TOKEN", "made-up-token-0d9b2c47e8a1");
}

fn calls(site: &Site, curl: &str, key: &str) -> String {
    format!(
        "set -e; for _ in {{1..{}}}; do {curl} -fsS -o /dev/null -H 'x-key: {key}' https://api.test/; done",
        site.size
    )
}

fn small_calls(site: &mut Site) {
    keyed(site, || Reply::ok("ok"));
    site.script("job", "requires: [ACME_KEY]", &calls(site, "secretcurl", "{ACME_KEY}"));
}

/// For the runner too, so it loads what curl loads.
fn trust_the_system(site: &Site) {
    site.write("../ca.pem", site.read("../ca.pem") + &site.read(SYSTEM_BUNDLE));
}

/// Ours is a whole run, with its start and its record.
fn hundred_calls() {
    let site = Site::new(OPTIONS.scaled(100), small_calls);
    trust_the_system(&site);
    let ours = || {
        let cost = Via::Cli.run(&site);
        assert_eq!((site.served(), site.audit("request").len()), (site.size, site.size));
        cost
    };
    let aeon = || {
        let helper = OPTIONS.aeon.as_ref().unwrap().join("scripts/secretcurl.sh");
        let calls = calls(&site, &format!("bash '{}' $DIRECT", helper.display()), "{ACME_KEY}");
        let cost = site.shell(&format!("export AEON_AUDIT_LOG=../audit.jsonl; : > $AEON_AUDIT_LOG; {calls}"));
        assert_eq!(site.read("../audit.jsonl").lines().count(), site.size);
        cost
    };
    let trials: [Trial; 3] = [&ours, &|| site.shell(&calls(&site, "curl $DIRECT", KEY)), &aeon];
    let times = race(1.0, &trials[..2 + usize::from(OPTIONS.aeon.is_some())]);
    let (work, theirs) = (format!("{} audited `secretcurl` calls", site.size), times.get(2).map(|cost| cost.wall));
    goal(&work, times[0].wall, "ms", ("Aeon's helper, audited", theirs.ok_or("--aeon")), Target::Lead(10.0));
    goal(&work, times[0].wall, "ms", ("curl with the system's CA bundle", Ok(times[1].wall)), Target::Within(1.0));
}

fn download(kind: &str, content: fn(usize) -> Vec<u8>) {
    const FETCH: &str = "-fsS -o /dev/null -w '%{size_download}' https://api.test/";
    // The peak of the program that fetched last, read just before its last megabyte.
    let peak = Arc::new(Mutex::new(0.0));
    let series = Series::new((100, "MB"), |site| {
        let (megabyte, megabytes, peak) = (Arc::new(content(MEGABYTE)), site.size, peak.clone());
        keyed(site, move || {
            let (megabyte, peak) = (megabyte.clone(), peak.clone());
            Reply::raw(move |wire| {
                write!(wire, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", megabytes * MEGABYTE)?;
                (1..megabytes).try_for_each(|_| wire.write_all(&megabyte))?;
                *peak.lock().unwrap() = memory::peak_of_child();
                wire.write_all(&megabyte)
            })
        });
        trust_the_system(site);
        site.script("job", "requires: [ACME_KEY]", &format!("secretcurl -H 'x-key: {{ACME_KEY}}' {FETCH}"));
    });
    let direct = Floor("direct curl", |site| site.shell(&format!("[ $(curl $DIRECT {FETCH}) = ${{N}}000000 ]")));
    let peaks = Mutex::new(Vec::<(usize, f64)>::new());
    let row = series.row(&format!("a download of {kind}"), Via::Cli, direct, |site| {
        let cost = Via::Cli.run(site);
        assert_eq!(site.run_file("output.md").trim(), (site.size * MEGABYTE).to_string());
        peaks.lock().unwrap().push((site.size, *peak.lock().unwrap()));
        cost
    });
    row.goal(Target::Within(2.0));
    if row.measured.is_some() {
        let [small, large] = series.sites().each_ref().map(|site| {
            peaks.lock().unwrap().iter().filter(|(size, _)| *size == site.size).map(|it| it.1).fold(0.0, f64::max)
        });
        goal("its runner's peak memory", large, "MiB", ("at a tenth of the size", Ok(small)), Target::AtMost(40.0));
    }
}

fn effects() {
    let posts = |kind: &'static str| {
        move |site: &mut Site| {
            site.serve_as(&["api.test"], |_| Reply::ok("{}"));
            let effect = format!("{{ request: POST api.test/it, kind: {kind}, max-per-run: {} }}", site.size);
            site.configure(&format!("skills: {{ job: {{ effects: [{effect}] }} }}"));
            site.script(
                "job",
                "",
                &format!("for n in {{1..{}}}; do curl -fsS -d $n https://api.test/it; done", site.size),
            );
        }
    };
    let sent = |site: &Site| assert!(site.served() == site.size && site.fills(&site.record()["effects"]));
    runs("effects of the kind `update`", &[Via::Cli], (3, "effects"), CURLS, posts("update"), sent);
    runs("irreversible effects", &[Via::Cli, Via::Action], (1, "effects"), CURLS, posts("pay"), sent);
}

fn clone() {
    let githubs = Mutex::new(Vec::new());
    let clone = format!("git clone -q https://github.com/{HERE}.git /tmp/app; find /tmp/app/src -type f | wc -l");
    let series = Series::new((100, "files"), |site| {
        let github = GitHub::start(site);
        seed::files(site);
        github.publish(site.commit(), HERE, "main");
        site.git(&["rm", "-rq", "src"]);
        site.set("GITHUB_DIRECT", github.server.url());
        site.configure(&format!("hosts:\n{}", github.hosts()));
        site.script("job", "mode: write\nrequires: [GITHUB_TOKEN]", &clone).commit();
        githubs.lock().unwrap().push(github);
    });
    let direct = Floor("git, direct and without TLS", |site| {
        let header = "-c \"http.extraHeader=Authorization: Bearer $GITHUB_TOKEN\"";
        site.shell(&format!("git {header} clone -q $GITHUB_DIRECT/{HERE}.git ../tmp/app; rm -rf ../tmp/app"))
    });
    series.row("`git clone` from GitHub", Via::Cli, direct, |site| {
        let cost = Via::Cli.run(site);
        assert_eq!(site.run_file("output.md").trim(), site.size.to_string());
        cost
    });
}
