use std::path::Path;

use serde_json::json;

use super::*;
use crate::config::Config;
use crate::skill::{Instructions, Skill};
use crate::text::Source;

/// A skill that may read `a.test`. `effects` and `facts` are YAML.
fn permit(effects: &str, facts: &str) -> Permit {
    let source = |text: &str| Source::decode(text.as_bytes(), "file").unwrap();
    let skill = Skill::parse(
        source("---\negress: a.test rpc.a.test mainnet.base.org ntfy.sh\n---\n"),
        Path::new("/skills/s/SKILL.md"),
    )
    .unwrap();
    let config = format!("hosts: {{ a.test: {{ {facts} }} }}\nskills: {{ s: {{ effects: [{effects}] }} }}");
    let instructions = Instructions::load(tempfile::tempdir().unwrap().path()).unwrap();
    let config = Config::parse(source(&config)).unwrap();
    crate::permit::decide(&skill, &config, &instructions, &Default::default()).unwrap().permit
}

fn typed(permit: &Permit, line: &str, media: &str, body: &str) -> Result<Class, Finding> {
    let (method, target) = line.split_once(' ').unwrap();
    let url = Url::parse("https://a.test").unwrap().join(target).unwrap();
    let headers = [(hyper::header::CONTENT_TYPE, media.parse().unwrap())].into_iter().collect();
    classify(
        &Outgoing { method: &method.parse().unwrap(), url: &url, headers: &headers, body: body.as_bytes() },
        permit,
    )
}

fn class(permit: &Permit, line: &str, body: &str) -> String {
    typed(permit, line, "application/json", body).map_or_else(|finding| finding.rule, |class| format!("{class:?}"))
}

fn query(text: &str) -> String {
    json!({ "query": text }).to_string()
}

fn call(method: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": [] }).to_string()
}

const REFUSED: &str = "effect.not-listed";

#[test]
fn gets_and_read_routes_are_reads_less_effect_routes_in_any_spelling() {
    let permit = permit("", r#"read-routes: ["POST /search", "GET /do/status"], effect-routes: ["GET /do/*"]"#);
    for line in ["GET /x", "HEAD /x", "POST /search", "GET /do/status", "GET /docs/graphql?tab=1"] {
        assert_eq!(class(&permit, line, ""), "Read", "{line}");
    }
    let spellings = ["GET /do/it", "HEAD /do/it", "GET /DO/it/", "GET /%64o/it", "GET /do//it", "GET /do/a%2Fb"];
    for line in spellings.into_iter().chain(["GET /x/..%2Fdo/it", "GET /do;x/it", "POST /x", "PUT /search"]) {
        assert_eq!(class(&permit, line, ""), REFUSED, "{line}");
    }
}

#[test]
fn graphql_goes_by_operation_and_root_field() {
    let permit = permit(r#"{ request: "POST a.test/graphql addComment", kind: update }"#, "");
    for (text, expected) in [
        ("{ viewer { login } }", "Read"),
        ("fragment f on User { login } query mutation { mutation: viewer { ...f } } # mutation", "Read"),
        ("mutation query { viewer: addComment(body: \"{\") { id } __typename }", "Effect([0])"),
        ("mutation { a: addComment { id } ... on Mutation { b: addComment { id } } }", "Effect([0, 0])"),
        ("mutation { ...f ...f } fragment f on Mutation { addComment { id } ...f }", "Effect([0])"),
        ("mutation addComment { addComment: mergePullRequest { id } }", REFUSED),
        ("mutation { addComment { id } ...f } fragment f on Mutation { deleteIssue { id } }", REFUSED),
        ("query a { viewer { id } } mutation b { deleteIssue { id } }", REFUSED),
        ("subscription { events }", REFUSED),
        ("{ viewer { login }", "effect.unreadable"),
        ("mutation { ...f } fragment f on M { addComment } fragment f on M { deleteIssue }", "effect.unreadable"),
        ("{ a } # \u{2028} mutation { deleteIssue }", "effect.unreadable"),
        (&"{ a ".repeat(20_000), "effect.unreadable"),
    ] {
        assert_eq!(class(&permit, "POST /graphql", &query(text)), expected, "{text:.80}");
    }
}

#[test]
fn graphql_that_a_server_could_read_another_way_is_an_effect() {
    let permit = permit("", r#"read-routes: ["POST /graphql"]"#);
    let (read, write) = (query("{ a }"), query("mutation { b }"));
    assert_eq!(class(&permit, "POST /graphql", &format!("[{read}, {read}]")), "Read");
    assert_eq!(class(&permit, "GET /graphql?query={a}", ""), "Read");
    for (line, body) in [
        ("POST /graphql", write.as_str()),
        ("POST /graphql", &format!("[{read}, {write}]")),
        ("POST /graphql", r#"{"query": "mutation { b }", "query": "{ a }"}"#),
        ("POST /graphql", r#"{"query": "{ a }", "Query": "mutation { b }"}"#),
        ("POST /graphql", r#"{"query": "{ a }", "extensions": {"persistedQuery": {"sha256Hash": "1"}}}"#),
        ("POST /graphql", r#"[["{ a }", null, null, null]]"#),
        ("POST /graphql?query=mutation{b}", &read),
        ("GET /graphql?query={a}&query=mutation{b}", ""),
        ("GET /graphql?extensions={}", ""),
        ("GET /graphql", &write),
        ("GET /other?query=mutation{b}", ""),
    ] {
        assert_eq!(class(&permit, line, body), REFUSED, "{line} {body}");
    }
    let (form, both) = ("application/x-www-form-urlencoded", r#"{"query":"{a}","variables":"&query=mutation{b}&"}"#);
    assert!(typed(&permit, "POST /graphql", form, &read).is_ok());
    assert!(typed(&permit, "POST /graphql", form, both).is_err());
    assert!(typed(&permit, "POST /graphql", "application/json; charset=utf-7", &read).is_err());
}

#[test]
fn json_rpc_goes_by_method() {
    let permit = permit("", r#"read-routes: ["POST /node trace_block", "POST / eth_call", "POST /v2/* eth_call"]"#);
    let (read, write) = (call("eth_call"), call("eth_sendRawTransaction"));
    for (line, body, expected) in [
        ("POST /", read.as_str(), "Read"),
        ("POST /rpc", &read, "Read"),
        ("POST /?api-key={NODE_KEY}", &call("getBalance"), "Read"),
        ("POST /v2/{NODE_KEY}", &format!("[{read},{read}]"), "Read"),
        ("POST /node", &format!("[{read},{}]", call("trace_block")), "Read"),
        ("POST /node", &write, REFUSED),
        ("POST /", &format!("[{read},{write}]"), REFUSED),
        ("POST /", &call("requestAirdrop"), REFUSED),
        ("POST /", r#"{"jsonrpc":"2.0","method":"eth_sendTransaction","method":"eth_call"}"#, REFUSED),
        ("POST /", "[]", REFUSED),
        ("GET /api?module=proxy&action=eth_call", "", "Read"),
        ("GET /api?module=proxy&action=eth_sendRawTransaction", "", REFUSED),
        ("GET /?jsonrpc=2.0&method=eth_sendTransaction", "", REFUSED),
    ] {
        assert_eq!(class(&permit, line, body), expected, "{line} {body}");
    }
}

#[test]
fn a_body_that_looks_like_a_read_does_not_make_one_of_an_ordinary_post() {
    let permit = permit("", "");
    let unnamed = ["POST /", "POST /v1/{TOPIC}", "POST /{HOOK}", "POST /?Action=Run"];
    for line in ["POST /v1/payments", "POST /topics/graphql", "POST /queues/rpc"].into_iter().chain(unnamed) {
        for body in [query("{ a }"), call("eth_call")] {
            assert_eq!(class(&permit, line, &body), REFUSED, "{line} {body}");
        }
    }
    assert_eq!(class(&permit, "POST /graphql", r#"{"query": "{ a }", "text": "hello"}"#), REFUSED);
    for line in ["POST //rpc.a.test/", "POST //mainnet.base.org/"] {
        assert_eq!(class(&permit, line, &call("eth_call")), "Read", "{line}");
        assert_eq!(class(&permit, line, &call("eth_sendRawTransaction")), REFUSED, "{line}");
    }
}

#[test]
fn a_host_that_is_known_to_publish_any_post_gets_none_as_a_read() {
    let permit = permit("", "");
    assert_eq!(class(&permit, "POST //ntfy.sh/graphql", &query("{ a }")), REFUSED);
    assert_eq!(class(&permit, "POST //ntfy.sh/rpc", &call("eth_call")), REFUSED);
    assert_eq!(class(&permit, "GET //ntfy.sh/topic/publish?message=a", ""), REFUSED);
    assert_eq!(class(&permit, "GET //ntfy.sh/topic/json?poll=1", ""), "Read");
}

#[test]
fn git_goes_by_service() {
    let permit = permit(r#"{ request: "POST a.test/r.git/git-receive-pack", kind: update }"#, "");
    let git = |path: &str, service: &str, body: &str| {
        let media = format!("application/x-git-{service}-pack-request");
        typed(&permit, &format!("POST {path}/git-{service}-pack"), &media, body).ok()
    };
    assert_eq!(git("/r.git", "upload", "0014command=ls-refs\n00010000"), Some(Class::Read));
    assert_eq!(git("/r.git", "upload", "hello"), None);
    assert_eq!(git("/r.git", "receive", "0000"), Some(Class::Read));
    assert_eq!(git("/r.git", "receive", "0008a b\n0000PACK"), Some(Class::Effect(vec![0])));
    assert_eq!(git("/other.git", "receive", "0008a b\n0000PACK"), None);
}

#[test]
fn a_listed_effect_is_never_a_read_and_the_irreversible_entry_wins() {
    let effects = r#"{ request: "POST a.test/v1/*", kind: update }, { request: "POST a.test/v1/pay", kind: pay },
        { request: "POST a.test/graphql", kind: send }, { request: "GET a.test/fire", kind: deploy },
        { request: "POST b.test/x", kind: send }"#;
    let permit = permit(effects, r#"read-routes: ["POST /**"]"#);
    for (line, expected) in [
        ("POST /v1/note", "Effect([0])"),
        ("POST /v1/pay", "Effect([1])"),
        ("POST /v1/p%61y", "Effect([1])"),
        ("POST /v1/PAY", REFUSED),
        ("POST /v1/pay.json", REFUSED),
        ("POST /v1/a%2F..%2Fpay", REFUSED),
        ("POST /graphql", "Effect([2])"),
        ("GET /fire", "Effect([3])"),
        ("HEAD /fire", REFUSED),
        ("POST //b.test/x", "Effect([4])"),
        ("GET //b.test/x", "effect.host-only"),
    ] {
        assert_eq!(class(&permit, line, &query("{ a }")), expected, "{line}");
    }
}

#[test]
fn the_fix_of_a_refusal_is_the_line_that_allows_it() {
    for (line, body) in [
        ("POST /v1/a**b/{KEY}/x%2Fy?q=1", ""),
        ("DELETE //a.test:8443/items/1", ""),
        ("POST /graphql", &query("mutation { a x: a b }")),
        ("POST /", &call("eth_sendRawTransaction")),
    ] {
        let fix = typed(&permit("", ""), line, "application/json", body).unwrap_err().fix.unwrap();
        let entries = fix.split_once("`effects: [").unwrap().1.split_once("]`").unwrap().0;
        assert!(class(&permit(entries, ""), line, body).starts_with("Effect"), "{fix}");
    }
}
