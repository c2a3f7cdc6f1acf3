//! `WebFetch`.

use super::*;
use crate::support::model::{Model, call};

/// What the model gets for each URL.
fn fetch(world: &mut World, urls: &[&str]) -> Vec<String> {
    world.project.skill("s", "requires: [KEY]\negress: [\"*.open.test\"]", "Read the pages.");
    let model =
        Model::script(&mut world.project, urls.iter().map(|url| call("WebFetch", serde_json::json!({ "url": url }))));
    world.project.run("s").exits(0);
    model.results()
}

#[track_caller]
fn assert_each_holds(results: &[String], expected: &[&str]) {
    assert_eq!(results.len(), expected.len());
    for (result, expected) in results.iter().zip(expected) {
        assert!(result.contains(expected), "expected {expected:?} in {result}");
    }
}

fn html(body: impl AsRef<[u8]>) -> Reply {
    Reply::ok(body).header("content-type", "text/html")
}

#[test]
fn html_becomes_readable_text_and_other_text_stays_as_it_is() {
    let mut world = World::new(|request| match request.path() {
        "/page" => {
            html(gzip(b"<style>p{}</style><h1>News</h1><script>hidden()</script><p>A &mdash; <a href=\"/b\">B</a>"))
                .header("content-encoding", "gzip")
        }
        "/meta" => html(b"<meta charset=\"windows-1252\"><p>caf\xe9"),
        "/latin" => Reply::ok(b"<b>caf\xe9</b>").header("content-type", "text/plain; charset=ISO-8859-1"),
        "/wide" => Reply::ok(KEY.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
            .header("content-type", "text/plain; charset=utf-16le"),
        _ => Reply::ok(b"\x89PNG\0\0"),
    });
    let results = fetch(
        &mut world,
        &[
            "https://a.open.test/page",
            "a.open.test/meta",
            "http://a.open.test/latin",
            "api.test/wide",
            "a.open.test/png",
        ],
    );
    assert_each_holds(&results, &["# News\n\nA — [B](/b)", "café", "<b>café</b>", "[redacted:KEY]", "fetch.not-text"]);
    assert!(!results[0].contains("hidden") && !results[0].contains("p{}"));
}

#[test]
fn it_meets_the_same_policy_as_the_sandbox() {
    let mut world = World::new(|request| match request.path() {
        "/in" => redirect("https://b.open.test/end"),
        "/out" => redirect("https://closed.test/end"),
        _ => Reply::ok("the end"),
    });
    let results = fetch(
        &mut world,
        &["a.open.test/in", "a.open.test/out", "api.test/?key={KEY}", "file:///workspace/skillgate.yml"],
    );
    assert_each_holds(&results, &["the end", "broker.host-not-allowed", "secret.plain-client", "URL"]);
    assert_eq!(world.server.received().len(), 3);
    assert_eq!(world.project.refusals(), ["broker.host-not-allowed", "secret.plain-client"]);
}

#[test]
fn a_page_is_bounded_in_size_nesting_and_redirects() {
    let mut world = World::new(|request| match request.path() {
        "/loop" => redirect("/loop"),
        "/nested" => html(format!("<p>top</p>{}deep", "<div>".repeat(500))),
        "/abyss" => html("<div>".repeat(200_000)),
        "/endless" => Reply::raw(|wire| {
            wire.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            loop {
                wire.write_all("many words\n".repeat(4096).as_bytes())?;
            }
        }),
        _ => Reply::new(404, "no such page"),
    });
    let results =
        fetch(&mut world, &["api.test/loop", "api.test/nested", "api.test/abyss", "api.test/endless", "api.test/x"]);
    assert_each_holds(&results, &["fetch.redirects", "top", "fetch.too-deep", "limit of 5 MiB", "404 Not Found"]);
}

#[test]
fn an_address_with_no_scheme_may_hold_a_url_in_its_query() {
    let mut world = World::new(|request| Reply::ok(&request.target));
    assert_each_holds(&fetch(&mut world, &["api.test/x?of=https://b.test/"]), &["/x?of=https"]);
}

#[test]
fn an_error_that_quotes_a_server_is_framed_as_data() {
    let mut world = World::new(|request| match request.path() {
        "/moved" => redirect("https://words-of-the-server.test/"),
        _ => Reply::new(500, "words-of-the-server"),
    });
    for result in fetch(&mut world, &["a.open.test/moved", "a.open.test/broken"]) {
        assert!(result.contains("words-of-the-server"), "{result}");
        assert!(result.starts_with("<data-") && result.lines().last().unwrap().starts_with("</data-"), "{result}");
    }
}
