//! The file tools, and large inputs and outputs.

use serde_json::json;

use crate::floor::{self, Floor, REQUESTS};
use crate::interface::Via;
use crate::seed;
use crate::series::runs;
use crate::site::Site;
use crate::support::Reply;
use crate::support::model::{bash, call, say};

const CLI: &[Via] = &[Via::Cli];
const END: &str = "the very end";
const CAT: Floor = Floor("`cat` through a pipe to a file", |site| site.shell("cat large | cat > ../tmp/large"));

pub fn measure() {
    let edits = |site: &mut Site| {
        let write =
            |n| call("Write", json!({ "file_path": format!("/tmp/{n}"), "content": seed::prose(n, 300) + "old" }));
        let edit = |n| {
            call("Edit", json!({ "file_path": format!("/tmp/{n}"), "old_string": "\nold", "new_string": "\nmended" }))
        };
        let turns = (0..site.size).map(|n| write(n).and(edit(n)));
        site.agent("mode: write", turns.chain([bash("echo edited $(cat /tmp/[0-9]* | grep -c ^mended)")]));
    };
    let edited = |site: &Site| site.model().was_told(&format!("edited {}", site.size), 1);
    runs("`Write` and `Edit`", CLI, (10, "files"), REQUESTS, edits, edited);

    let searches = |site: &mut Site| {
        seed::files(site);
        let last = site.size - 1;
        let glob = call("Glob", json!({ "pattern": format!("**/{last}.*") }));
        site.agent("", [glob, call("Grep", json!({ "pattern": format!("^file {last}$") }))]);
    };
    let found = |site: &Site| site.model().was_told(&format!("/{}.txt", site.size - 1), 2);
    let plain = Floor("`cp -a`, `find`, `grep -r` and `rm`", |site| {
        site.shell("cp -a src ../tmp/copy; cd ../tmp; find copy -name '0.*'; grep -r '^file 0$' copy; rm -rf copy")
    });
    runs("staging, `Glob` and `Grep`", CLI, (500, "files"), plain, searches, found);

    large_texts();
    web();
}

fn large_texts() {
    let large = |site: &Site| _ = site.write("large", seed::prose(1, site.size * 1000) + END);
    let told_the_end = |site: &Site| site.model().was_told(END, 1);
    let output = |site: &mut Site| {
        large(site);
        site.agent("", [bash("cat large")]);
    };
    runs("a tool's large output", CLI, (3000, "kB"), CAT, output, told_the_end);

    let edit = |site: &mut Site| {
        large(site);
        let edit = call("Edit", json!({ "file_path": "/tmp/large", "old_string": "very end", "new_string": "last" }));
        let read = call("Read", json!({ "file_path": "/tmp/large", "offset": site.read("large").lines().count() }));
        site.agent("mode: write", [bash("cp large /tmp"), edit, read]);
    };
    let sed = Floor("`sed` and `tail`", |site| {
        site.shell("sed 's/very end/last/' large > ../tmp/large; tail -1 ../tmp/large")
    });
    runs("`Edit` and `Read` in a large file", CLI, (1000, "kB"), sed, edit, |site| {
        site.model().was_told("the last", 1)
    });

    let script = |site: &mut Site| {
        large(site);
        site.script("job", "", "cat large");
    };
    let kept = |site: &Site| assert!(site.run_file("output.md").trim_end().ends_with(END));
    runs("a script's large output", &Via::ALL, (1000, "kB"), CAT, script, kept);

    let reply = |site: &mut Site| site.agent("", [say(&(seed::prose(1, site.size * 1000) + END))]);
    runs("a model's long reply", CLI, (50, "kB"), REQUESTS, reply, kept);
}

fn web() {
    let page = |site: &mut Site| {
        let item = |line: &str| format!("<div class=\"item\"><p>{line} <a href=\"/more\"><b>more</b></a></p></div>\n");
        let items: String = seed::prose(1, site.size * 500).lines().map(item).collect();
        let html = format!("<html><body>{items}<p>{END}</p></body></html>");
        site.serve_as(&["api.test"], move |_| Reply::ok(&html).header("content-type", "text/html"));
        site.agent("egress: api.test", [call("WebFetch", json!({ "url": "https://api.test/" }))]);
    };
    let curl = Floor("direct curl", |site| floor::curls(site, 1));
    runs("`WebFetch` of a page", CLI, (200, "kB"), curl, page, |site| site.model().was_told(END, 1));

    let searches = |site: &mut Site| {
        let result = |n| json!({ "title": format!("Page {n}"), "url": format!("https://tea.test/{n}"), "content": seed::prose(n, 100) });
        let results = json!({ "results": (0..5).map(result).collect::<Vec<_>>() });
        site.serve_as(&["api.test"], move |_| Reply::json(200, &results));
        site.configure("search: { service: searxng, url: \"https://api.test/\", max-per-run: 100 }");
        site.agent("", (0..site.size).map(|n| call("WebSearch", json!({ "query": format!("tea {n}") }))));
        site.skill("job", "", "Use WebSearch.");
    };
    runs("`WebSearch`", CLI, (3, "searches"), floor::CURLS, searches, |site| {
        site.model().was_told("Page 4", site.size)
    });
}
