//! A repository with a long past.

use serde_json::json;

use crate::floor::Floor;
use crate::interface::{Via, dashboard};
use crate::measure::timed;
use crate::report::Target;
use crate::series::Series;
use crate::site::Site;

const SKILLS: usize = 20;
const LIST: Floor =
    Floor("`ls`, and `cat` of the summaries", |site| site.shell("ls .skillgate/runs; cat .skillgate/state/runs/*"));

pub fn measure() {
    let series = Series::new((1000, "runs"), past_runs);
    let lists: [(&[&str], usize); 3] = [(&["--local"], 20), (&["--local", "--status", "failed"], 0), (&[], 20)];
    for (flags, listed) in lists {
        let arguments = [&["runs"], flags].concat();
        series.row(&format!("`{}`", arguments.join(" ")), Via::Cli, LIST, |site| {
            site.reports(&arguments, |report| report["runs"].as_array().unwrap().len() == listed)
        });
    }
    let local = format!("/runs/{}", id(1, 0));
    let pages = [
        ("the skills page", "/", "s19"),
        ("the runs page", "/runs", "/runs/2020"),
        ("the runs page, filtered", "/runs?skill=s7&status=ok", "/runs/2020"),
        ("a run's page", &local, "the output"),
    ];
    for (work, path, shown) in pages {
        // The slower of the first request, and one after the state branch has arrived.
        let row = series.row(work, Via::Dashboard, LIST, |site| {
            dashboard(site, |it| {
                let first = timed(|| it.get(path)).0;
                it.settled("/runs");
                let (later, page) = timed(|| it.get(path));
                assert!(page.contains(shown));
                if first.wall > later.wall { first } else { later }
            })
        });
        row.goal(Target::AtMost(100.0));
    }
    for via in [Via::Cli, Via::Action] {
        series.row("one more run", via, LIST, |site| via.run(site));
    }
    receipts();
}

/// `place` is 0 for this machine, and 1 for the state branch.
fn id(n: usize, place: u8) -> String {
    format!("20200101T{n:09}Z-{place}")
}

/// Copies of one real run under other ids and skills: as many as the size on this machine, and as many on the branch.
fn past_runs(site: &mut Site) {
    let names = (0..SKILLS).map(|n| format!("s{n}")).chain(["job".into()]);
    names.for_each(|name| _ = site.script(&name, "schedule: \"0 8 * * *\"", "echo the output"));
    site.commit();
    Via::Cli.run(site);
    let real = site.record()["id"].as_str().unwrap().to_owned();
    let day = site.path(".skillgate/state/runs").read_dir().unwrap().next().unwrap().unwrap().path();
    let copy = |text: &str, n: usize, place| {
        text.replace(&real, &id(n, place)).replace("\"job\"", &format!("\"s{}\"", n % SKILLS))
    };
    let summary = site.read(day);
    for place in [1, 0] {
        for day in 0..SKILLS {
            let lines: String = (day..site.size).step_by(SKILLS).map(|n| copy(&summary, n, place)).collect();
            site.write(format!(".skillgate/state/runs/2020-01-{}.jsonl", day + 10), lines);
        }
        if place == 1 {
            site.publish_state();
        }
    }
    for (name, text) in ["run.json", "audit.jsonl", "output.md"].map(|name| (name, site.run_file(name))) {
        (0..site.size).for_each(|n| _ = site.write(format!(".skillgate/runs/{}/{name}", id(n, 0)), copy(&text, n, 0)));
    }
}

fn receipts() {
    let series = Series::new((1000, "receipts"), |site| {
        let receipt = |n: usize| {
            json!({
                "id": format!("{n:012x}"), "at": "2026-02-01T08:00:00Z", "run": id(n, 0), "var_mark": "e3b0",
                "rules": ["POST api.test/pay"], "kind": "pay", "outcome": "sent", "status": 200,
            })
        };
        for skill in 0..SKILLS {
            let intents: Vec<_> = (skill..site.size).step_by(SKILLS).map(receipt).collect();
            let document = json!({ "version": 1, "skill": format!("s{skill}"), "intents": intents });
            site.write(format!(".skillgate/state/effects/s{skill}.json"), document.to_string());
        }
    });
    let jq = Floor("`jq`", |site| site.shell("jq -c . .skillgate/state/effects/*"));
    series.row("`effects --all`", Via::Cli, jq, |site| {
        site.reports(&["effects", "--all"], |it| site.fills(&it["effects"]))
    });
}
