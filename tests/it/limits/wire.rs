//! Requests and replies: of the model, the broker, MCP and the dashboard. Pushes are in `github::push`.

use std::io::{BufRead, BufReader, Read, Write};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use super::{CPU_SECONDS, MEMORY, MIB, capped, ends, numbered, padded, with_job};
use crate::support::model::{Model, call};
use crate::support::{Project, Reply, Server};

fn endless(head: &'static str) -> Reply {
    Reply::raw(move |wire| {
        write!(wire, "HTTP/1.1 200 OK\r\n{head}")?;
        std::iter::repeat(()).try_for_each(|()| wire.write_all(&[b'a'; 1 << 16]))
    })
}

#[test]
fn a_models_reply_that_never_ends_is_cut_off() {
    let (mut project, server) = (Project::new(), Server::start(|_| endless("\r\ndata: ")));
    Model::script(&mut project, []);
    project.set("ANTHROPIC_BASE_URL", server.url()).skill("job", "", "Go.");
    ends(&project, "run job").exits(1).says("32 MiB");
}

#[test]
fn the_broker_bounds_heads_and_bodies_and_streams_a_reply_however_it_is_compressed() {
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    member.write_all(&vec![0; MIB]).unwrap();
    let member = member.finish().unwrap();
    let server = Server::start(move |request| match request.path() {
        "/head" => endless("x-long: "),
        "/bomb" => {
            let member = member.clone();
            Reply::raw(move |wire| {
                write!(wire, "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\ncontent-encoding: gzip\r\n\r\n")?;
                // 10 GiB in all.
                (0..10 << 10).try_for_each(|_| wire.write_all(&member))
            })
        }
        _ => Reply::ok("ok"),
    });
    let mut project = Project::new();
    let model = Model::script(&mut project, [call("WebFetch", json!({ "url": "https://a.test/bomb" }))]);
    project.skill("job", "egress: a.test", "Go.").config(&format!("hosts:\n{}", server.hosts(&["a.test"])));
    let exec = |script: &str| capped(&project, &["exec", "job", "--", "bash", "-c", script]).finish();
    let headers = |count| format!("seq -f 'x-%g: a' {count} | curl -sS -w '%{{http_code}}' -H @- https://a.test/");
    exec(&headers(50)).prints("ok200");
    exec(&headers(150)).prints("431");
    exec("curl -sS https://a.test/head").says("broker.no-reply");
    exec("curl -s https://a.test/bomb | head -c 4M | wc -c").prints("4194304\n");
    let post = "head -c 1M /dev/zero | gzip >/tmp/a; for i in {1..1000}; do echo /tmp/a; done | xargs cat \
        | curl -sS -H 'Content-Encoding: gzip' --data-binary @- https://a.test/";
    exec(post).says("broker.body-too-large");
    ends(&project, "run job").exits(0);
    assert!(model.results()[0].len() < 32_000);
}

#[test]
fn an_mcp_message_is_bounded_in_both_directions() {
    let ping = |length| padded(&json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" }).to_string(), length) + "\n";
    let serve = |input: String| capped(&Project::new(), &["mcp", "serve"]).input(input);
    serve(ping(8 * MIB) + &ping(100)).exits(0).says("\"result\"");
    serve(ping(8 * MIB + 1)).exits(2).says("mcp.message-too-large");

    let mut project = Project::new();
    let _model = Model::script(&mut project, []);
    let server = json!({ "command": "sh", "args": ["-c", "tr '\\0' a </dev/zero"] });
    project.write(".mcp.json", json!({ "mcpServers": { "loud": server } }).to_string());
    project.config("mcp: { loud: { reads: ['*'] } }").skill("job", "mcp: loud", "Go.");
    ends(&project, "run job").says("8 MiB");
}

#[test]
fn a_request_to_the_dashboard_is_bounded() {
    let project = with_job();
    let mut dashboard = project.command(&["dashboard", "--port", "0"]).spawn();
    for (resource, cap) in [(Resource::Cpu, CPU_SECONDS), (Resource::Data, MEMORY)] {
        prlimit(Some(Pid::from_child(&dashboard)), resource, Rlimit { current: Some(cap), maximum: Some(cap) })
            .unwrap();
    }
    let line = BufReader::new(dashboard.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let host = line.split(' ').find_map(|word| word.strip_prefix("http://")).unwrap();
    let status = |headers: &str, length: usize| {
        let form = format!("skill=job&enabled=true&{}", "a".repeat(length));
        let mut wire = std::net::TcpStream::connect(host).ok()?;
        let request = format!(
            "POST /enabled HTTP/1.1\r\nHost: {host}\r\nOrigin: http://{host}\r\n{headers}\
             Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n{form}",
            form.len()
        );
        // It may answer before it has read all.
        let _ = wire.write_all(request.as_bytes());
        let mut start = [0; 12];
        wire.read_exact(&mut start).ok().map(|()| String::from_utf8_lossy(&start[9..]).into_owned())
    };
    let statuses = [status("", 60_000), status("", 64 << 10), status(&numbered(150, "x-#: a\r\n"), 0)];
    dashboard.kill().unwrap();
    dashboard.wait().unwrap();
    assert_eq!(statuses.map(Option::unwrap), ["303", "413", "431"]);
}

#[test]
fn graphql_and_json_rpc_past_their_limits_are_not_taken_for_reads() {
    let (project, server) = (Project::new(), Server::start(|_| Reply::ok("ok")));
    project.script("job", "egress: a.test", "true").config(&format!("hosts:\n{}", server.hosts(&["a.test"])));
    let query = |text: String| json!({ "query": text });
    let fields = |count| query(format!("{{ {} }}", numbered(count, "f# ")));
    let nested = |depth| query(format!("{}a{}", "{a".repeat(depth), "}".repeat(depth)));
    let tokens = |count: usize| query(format!("{{a{{{}}}}}", "b ".repeat(count / 2)));
    let calls = |count| Value::from(vec![json!({ "jsonrpc": "2.0", "id": 1, "method": "eth_chainId" }); count]);
    let cases = [
        ("graphql", fields(1000), fields(1001)),
        ("graphql", nested(90), nested(300_000)),
        ("graphql", tokens(49_000), tokens(1_000_000)),
        ("graphql", query(padded("{a}", MIB)), query(padded("{a}", MIB + 1))),
        ("rpc", calls(1000), calls(1001)),
    ];
    for (sent, (path, within, past)) in cases.into_iter().enumerate() {
        let curl = format!("exec job -- curl -sS --json @body https://a.test/{path}");
        ends(project.write("body", within.to_string()), &curl).prints("ok");
        ends(project.write("body", past.to_string()), &curl).says("effect.not-listed");
        assert_eq!(server.received().len(), sent + 1);
    }
}
