//! Which requests leave, and in what form.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;

use super::*;

#[test]
fn only_a_permitted_host_and_port_is_reached() {
    let world = World::ok();
    world.exec("curl -sS https://a.open.test/ http://a.open.test/ https://API.test./").exits(0).prints("okokok");
    let rule = "broker.host-not-allowed";
    world.refuses("curl -sS https://closed.test/", rule).says("add closed.test to the `egress`");
    world.refuses("curl -sS http://closed.test/", rule);
    world.refuses("curl -sS https://a.open.test:8443/", rule).says("add a.open.test:8443");
    world.refuses("curl -sS https://api.test@closed.test/", rule);
    world.refuses("secretcurl -s https://closed.test/", rule).exits(REFUSED).prints("");
}

#[test]
fn a_named_port_is_reached_through_connect_to() {
    let world = World::ok();
    world.configure("", "egress: [\"a.open.test:8443\"]");
    world.exec("curl -sS https://a.open.test:8443/").prints("ok");
    assert_eq!(world.last().header("host"), Some("a.open.test:8443"));
}

#[test]
fn each_redirect_is_a_new_request() {
    let world = World::new(|request| {
        request.path().strip_prefix("/to/").map_or(Reply::ok("ok"), |host| redirect(&format!("https://{host}/")))
    });
    world.exec("curl -sSL https://a.open.test/to/b.open.test").prints("ok");
    world.exec("curl -sSL https://a.open.test/to/closed.test").says("broker.host-not-allowed");
    assert!(world.server.received().iter().all(|request| request.header("host") != Some("closed.test")));
}

#[test]
fn the_tunnel_tls_and_the_host_header_must_agree() {
    let world = World::ok();
    world.exec("curl -sS -H 'Host: A.open.test:443' https://a.open.test/").prints("ok");
    for arguments in [
        "-H 'Host: closed.test' https://a.open.test/",
        "-H 'Host: b.open.test' http://a.open.test/",
        "--connect-to ::a.open.test:443 https://closed.test/",
        "--connect-to ::a.open.test:443 -H 'Host: a.open.test' https://closed.test/",
        "--request-target https://b.open.test/ https://a.open.test/",
    ] {
        world.refuses(&format!("curl -sS {arguments}"), "broker.host-mismatch");
    }
}

#[test]
fn the_runners_loopback_is_out_of_reach_until_the_operator_opens_it() {
    let world = World::ok();
    let port = world.server.address.port();
    world.exec(&format!("curl -sS --noproxy '*' http://127.0.0.1:{port}/")).exits(7);
    for host in ["localhost", "127.0.0.1"] {
        let call = format!("curl -sS --noproxy '' http://{host}:{port}/");
        world.configure("", "egress: \"*\"");
        world.refuses(&call, "broker.host-not-allowed");
        let egress = format!("egress: [\"{host}:{port}\"]");
        world.configure("", &egress);
        world.refuses(&call, "broker.private-address").says("allow-private-address: true");
        world.configure(&format!("  {host}: {{ allow-private-address: true }}"), &egress);
        world.exec(&format!("curl -sS http://{host}:{port}/ https://{host}:{port}/")).prints("okok");
    }
}

#[test]
fn the_path_that_is_matched_is_the_path_that_is_sent() {
    let world = World::ok();
    world.exec("curl -sS --path-as-is -d x https://api.test/x/../%72ead/a%2fb").prints("ok");
    assert_eq!(world.last().target, "/read/a%2Fb");
    world.refuses("curl -sS --path-as-is -d x https://api.test/read/%2e%2e/pay", "effect.not-listed");
    world.refuses("curl -sS -d x https://api.test/read/..%2fpay", "broker.malformed");
}

#[test]
fn a_method_cannot_be_overridden() {
    let world = World::ok();
    world.exec("curl -sS -d method=POST 'https://api.test/read/?method=track.search'").prints("ok");
    for arguments in [
        "-H 'X-HTTP-Method-Override: DELETE' https://api.test/",
        "-H 'x_method_override: DELETE' https://api.test/",
        "'https://api.test/?a=1&%5Fmethod=DELETE'",
        "'https://api.test/?method=delete'",
        "-d 'a=1&_method=DELETE' https://api.test/read/",
        "-F _method=DELETE https://api.test/read/",
        "--json '{\"_method\":\"DELETE\"}' https://api.test/read/",
    ] {
        world.refuses(&format!("curl -sS {arguments}"), "broker.method-override");
    }
}

#[test]
fn upgrades_are_refused_and_hop_headers_dropped() {
    let world = World::ok();
    world.refuses("curl -sS -H 'Connection: upgrade' -H 'Upgrade: websocket' https://api.test/", "broker.upgrade");
    let headers =
        "-H 'Connection: x-hop' -H 'x-hop: 1' -H 'X-Forwarded-Host: b' -H 'X-Original-URL: /b' -H 'x-kept: 1'";
    world.exec(&format!("secretcurl -sS {headers} http://api.test/")).prints("ok");
    let mut names: Vec<_> = world.last().headers.into_iter().map(|(name, _)| name).collect();
    names.sort();
    assert_eq!(names, ["accept", "host", "user-agent", "x-kept"]);
}

#[test]
fn a_request_body_is_bounded_and_read_decoded() {
    let world = World::ok();
    let post =
        "curl -sS -H 'Content-Encoding: gzip' -H 'Transfer-Encoding: chunked' --data-binary @- https://api.test/read/";
    world.exec(&format!("printf a=1 | gzip | {post}")).prints("ok");
    assert_eq!((world.last().text().as_str(), world.last().header("content-encoding")), ("a=1", None));
    world.refuses(&format!("printf _method=PUT | gzip | {post}"), "broker.method-override");
    world.refuses(&format!("head -c 65M /dev/zero | gzip -1 | {post}"), "broker.body-too-large");
    world.refuses("truncate -s 65M big; curl -sS -T big https://api.test/read/big", "broker.body-too-large");
}

#[test]
fn a_host_with_an_untrusted_certificate_gets_no_secret() {
    let mut world = World::ok();
    let stranger = rcgen::generate_simple_self_signed(["stranger.test".to_owned()]).unwrap();
    std::fs::write(world.project.beside("stranger.pem"), stranger.cert.pem()).unwrap();
    let call = "secretcurl -sSk -H 'x-key: {KEY}' https://api.test/";
    world.exec(call).prints("ok");
    let roots = world.project.beside("stranger.pem");
    world.project.set("SSL_CERT_FILE", roots.display());
    world.exec(call).exits(60).says("broker.bad-certificate");
    assert_eq!(world.server.received().len(), 1);
}

#[test]
fn the_operators_proxy_carries_all_but_connect_to() {
    let (mut world, proxy) = (World::ok(), Server::start(|_| Reply::ok("proxied")));
    world.configure("  far.test: { allow-private-address: true }", "egress: [far.test]");
    world.project.set("HTTP_PROXY", format!("http://me:pw@{}", proxy.address));
    world.exec("curl -sS http://far.test/a http://api.test/").prints("proxiedok");
    let seen = proxy.received().pop().unwrap();
    assert_eq!(
        (seen.target.as_str(), seen.header("proxy-authorization")),
        ("http://far.test/a", Some("Basic bWU6cHc="))
    );
}

/// A proxy that leads every tunnel to `target`, and the heads of the requests that it got.
fn tunnelling_proxy(target: SocketAddr) -> (SocketAddr, mpsc::Receiver<String>) {
    let (listener, (heard, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            heard.send(lines.collect::<Vec<_>>().join("\n")).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let host = TcpStream::connect(target).unwrap();
            for (from, to) in [(&client, &host), (&host, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    (address, heads)
}

#[test]
fn https_is_tunnelled_through_the_operators_proxy_which_sees_no_secret() {
    let mut world = World::ok();
    let (proxy, heads) = tunnelling_proxy(world.server.address);
    world.project.set("HTTPS_PROXY", format!("http://me:pw@{proxy}")).config(
        "secrets: { KEY: { hosts: [far.test], inject: [\"header:x-key\"] } }\nhosts: { far.test: { allow-private-address: true } }",
    );
    world.exec("secretcurl -sS -H 'x-key: {KEY}' https://far.test/a").exits(0).prints("ok");
    let (head, arrived) = (heads.try_recv().unwrap(), world.last());
    assert!(head.starts_with("CONNECT far.test:443 ") && head.contains("Basic bWU6cHc="), "{head}");
    assert!(!head.contains(KEY_END), "{head}");
    assert_eq!((arrived.tls, arrived.header("x-key"), arrived.header("proxy-authorization")), (true, Some(KEY), None));
    world.refuses("curl -sS https://closed.test/", "broker.host-not-allowed");
    assert!(heads.try_recv().is_err());
}

#[test]
fn a_skills_own_egress_does_not_open_the_runners_loopback_with_or_without_a_proxy() {
    let (mut world, proxy) = (World::ok(), Server::start(|_| Reply::ok("proxied")));
    let port = world.server.address.port();
    let asks =
        format!("egress: localhost:{port} 127.0.0.1:{port}\nhosts: {{ localhost: {{ allow-private-address: true }} }}");
    world.project.script("s", &asks, "true");
    for proxy in [String::new(), proxy.url()] {
        world.project.set("HTTP_PROXY", proxy);
        for host in ["localhost", "127.0.0.1", "2130706433"] {
            world.refuses(&format!("curl -sS --noproxy '' http://{host}:{port}/"), "broker.private-address");
        }
    }
    world.configure("  localhost: { allow-private-address: true }", "");
    world.exec(&format!("curl -sS http://localhost:{port}/")).prints("ok");
    assert!(proxy.received().is_empty());
}

#[test]
fn the_audit_log_has_the_facts_and_no_query_body_or_secret() {
    let world = World::ok();
    world.exec("secretcurl -sS -d private-body 'https://api.test/read/x?key={KEY}&q=private-query' --next https://api.test/v2/{KEY} {HOOK}");
    let facts = |event: &serde_json::Value| {
        ["method", "host", "route", "status", "sent_bytes", "received_bytes", "secrets"]
            .map(|key| event[key].to_string())
            .join(" ")
    };
    let facts: Vec<_> = world.project.audit("request").iter().map(facts).collect();
    assert_eq!(
        facts,
        [
            r#""POST" "api.test" "/read/x" 200 12 2 ["KEY"]"#,
            r#""GET" "api.test" "/v2/{KEY}" 200 0 2 ["KEY"]"#,
            r#""GET" "hooks.test" "/{HOOK}" 200 0 2 ["HOOK"]"#,
        ]
    );
    for text in ["private-query", "private-body", KEY_END, "h00kpath"] {
        world.project.assert_never_stored(text);
    }
}
