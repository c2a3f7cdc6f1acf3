//! Runs of many calls, turns, blocks and steps, and their recordings.

use serde_json::json;

use crate::floor::{self, Floor, REQUESTS, SHELLS};
use crate::interface::Via;
use crate::measure::{race, succeeded, timed};
use crate::model::{ECHO, ECHOED};
use crate::report::{Target, attempt, goal};
use crate::seed;
use crate::series::{Series, runs};
use crate::site::Site;
use crate::support::Reply;
use crate::support::model::{Turn, bash, call, say};

pub fn echoes(site: &mut Site) {
    site.agent("", vec![bash(ECHO); site.size]);
}

pub fn echoed(site: &Site) {
    site.model().was_told(ECHOED, site.size);
}

pub fn measure() {
    runs("shell calls", &Via::ALL, (20, "calls"), SHELLS, echoes, echoed);
    let at_once = |site: &mut Site| site.agent("", vec![bash(ECHO); site.size].into_iter().reduce(Turn::and));
    runs("shell calls in one turn", &[Via::Cli], (20, "calls"), SHELLS, at_once, echoed);
    let turns = |site: &mut Site| {
        let turn = |n| say(&seed::prose(n, 200)).and(call("Read", json!({ "file_path": "note" })));
        site.write("note", ECHOED);
        site.agent("", (0..site.size).map(turn));
    };
    runs("turns with text and a `Read`", &[Via::Cli], (30, "turns"), REQUESTS, turns, echoed);
    let blocks = |site: &mut Site| {
        site.skill("job", "engine: script", &format!("A step.\n\n```bash\n/bin/{ECHO}\n```\n").repeat(site.size));
    };
    let printed = |site: &Site| assert_eq!(site.run_file("output.md").matches(ECHOED).count(), site.size);
    runs("script blocks", &[Via::Cli], (20, "blocks"), SHELLS, blocks, printed);
    chains();
    recordings();
    attempt("what the action adds", action);
}

fn chains() {
    let build = |site: &mut Site| {
        let step = |n: usize| format!("{{ skill: s{n}, consume: [s{}] }}", n - 1);
        let steps: Vec<_> = ["{ skill: s0 }".to_owned()].into_iter().chain((1..site.size).map(step)).collect();
        site.configure(&format!("chains: {{ job: {{ steps: [{}] }} }}", steps.join(", ")));
        (0..site.size).for_each(|n| _ = site.script(&format!("s{n}"), "", "cat /skillgate/inputs/* 2>&-; echo step"));
    };
    let sandboxes = Floor("a bare bwrap each", |site| {
        timed(|| (0..site.size).for_each(|_| _ = succeeded(&mut floor::bwrap(site)))).0
    });
    let handed_on = |site: &Site| assert_eq!(site.run_file("output.md"), "step\n".repeat(site.size));
    runs("a chain", &[Via::Cli, Via::Action], (2, "steps"), sandboxes, build, handed_on);
}

fn recordings() {
    let calls = Series::new((20, "calls"), echoes);
    let download = Series::new((400, "kB"), |site| {
        let body = seed::json_lines(site.size * 1000);
        site.serve_as(&["api.test"], move |_| Reply::ok(&body));
        site.script("job", "egress: api.test", "curl -fsS https://api.test/ | sha256sum");
    });
    let curl = Floor("direct curl", |site| floor::curls(site, 1));
    let record = |site: &Site| {
        site.rewind();
        site.reports(&["run", "job", "--recording", "../recording.json"], |record| record["status"] == "ok")
    };
    for (what, series, floor) in [("shell calls", calls, SHELLS), ("a download", download, curl)] {
        series.row(&format!("recording {what}"), Via::Cli, floor, record);
        series.row(&format!("`replay` of {what}"), Via::Cli, floor, |site| {
            if !site.beside("recording.json").exists() {
                record(site);
            }
            site.reports(&["replay", "../recording.json"], |report| report["recordings"][0]["result"] == "same")
        });
    }
}

/// The step also pushes the run's summary to the state branch, which the command keeps in a folder.
fn action() {
    let site = Site::new(1, |site| _ = site.script("job", "", ECHO));
    Via::Action.prepare(&site);
    let times = race(0.5, &[&|| Via::Action.run(&site), &|| Via::Cli.run(&site)]);
    let work = "a script through the action, with a binary at hand";
    goal(work, times[0].wall, "ms", ("`skillgate run`", Ok(times[1].wall)), Target::Adds(1000.0));
}
