//! Staging a repository, finding what a run has changed, and delivering it.

use serde_json::json;

use crate::floor::{self, Floor};
use crate::interface::Via;
use crate::measure::{Cost, median};
use crate::report::{Target, goal};
use crate::seed;
use crate::series::{Series, runs};
use crate::site::Site;
use crate::support::Reply;

/// Another change in each round.
const APPEND: &str = "for file in src/*/*/*; do echo $EPOCHREALTIME >> $file; done";
const COMMIT: Floor = Floor("the same edits, `git commit` and `git push`", |site| {
    site.shell(&format!("{APPEND}; git commit -qam Edit; git push -q origin main"))
});

pub fn measure() {
    stage();
    let all = [Via::Cli, Via::Mcp];
    for (delivery, vias) in [("apply", &all[..]), ("commit", &[Via::Cli, Via::Action]), ("pull-request", &[Via::Cli])] {
        let build = |site: &mut Site| {
            seed::files(site);
            let github = site.serve(|request| match &*request.method {
                "POST" => Reply::json(201, &json!({ "html_url": "https://github.test/octo/demo/pull/7" })),
                _ => Reply::json(200, &json!([])),
            });
            let url = github.url();
            site.set("GITHUB_API_URL", url).set("GITHUB_REPOSITORY", "octo/demo");
            site.set("GITHUB_TOKEN", "made-up-token-91c4e7").script("job", "mode: write", APPEND);
            site.configure(&format!("skills: {{ job: {{ deliver: {delivery} }} }}")).commit();
            site.publish();
        };
        let delivered = |site: &Site| {
            let record = site.record();
            assert!(site.fills(&record["changes"]) && record["delivered"].is_object(), "{}", record["delivered"]);
        };
        runs(&format!("edited files, `deliver: {delivery}`"), vias, (50, "files"), COMMIT, build, delivered);
    }
    patch();
}

fn dry_run(site: &Site) -> Cost {
    site.reports(&["run", "job", "--dry-run"], |record| record["status"] == "ok" && record["changes"][0].is_object())
}

fn stage() {
    let series = Series::new((5000, "files"), |site| {
        seed::files(site);
        site.script("job", "mode: write", "echo changed >> src/0/0/0.txt").commit();
    });
    let row = series.row("a dry run that changes one file", Via::Cli, Floor("`cp -a`", floor::copy), dry_run);
    // From the run's start to the moment when it reports the change: like `cp -a`, without removing the copy.
    if let Some(measured) = row.measured {
        let site = &series.sites()[1];
        let found = |folder: &std::path::PathBuf| {
            let log = site.read(folder.join("audit.jsonl"));
            let mut events = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
            events.find(|event| event["event"] == "change").unwrap()["at_ms"].as_f64().unwrap()
        };
        let work = format!("staging {} files and finding a one-file change", crate::report::count(site.size));
        let ours = median(site.run_dirs().iter().map(found));
        goal(&work, ours, "ms", (row.floor, Ok(measured.floor.wall)), Target::Within(1.2));
    }
}

fn patch() {
    let series = Series::new((300, "kB"), |site| {
        site.write("large", seed::prose(1, site.size * 1000));
        site.script("job", "mode: write", "sed -i '0~10s/^/edited /' large").commit();
    });
    let diff = Floor("`sed` and `git diff`", |site| {
        site.shell(
            "sed '0~10s/^/edited /' large > ../tmp/large; ! git diff --no-index large ../tmp/large > ../tmp/diff",
        )
    });
    series.row("a dry run that edits each tenth line", Via::Cli, diff, dry_run);
}
