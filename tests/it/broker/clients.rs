//! Other people's HTTP clients, with no options of their own.

use super::*;

/// `call` prints the page at `$U`, or says why not.
fn reads_allowed_hosts_only(world: &World, call: &str) {
    for url in ["https://a.open.test/", "http://a.open.test/"] {
        world.exec(&format!("export U={url}; {call}")).exits(0).prints("ok");
        assert_eq!(world.last().tls, url.starts_with("https"));
    }
    world.refuses(&format!("export U=https://closed.test/; {call}"), "broker.host-not-allowed");
}

const URLLIB: &str = "import os, urllib.request as r; print(r.urlopen(os.environ['U']).read().decode(), end='')";

#[test]
fn python_reads_an_allowed_host() {
    reads_allowed_hosts_only(&World::ok(), &format!("python3 -c \"{URLLIB}\""));
}

#[test]
#[ignore = "needs Python 3.13"]
fn the_certificates_pass_pythons_strict_checks() {
    let mut world = World::ok();
    world.project.set("PATH", format!("{}:/usr/bin:/bin", crate::support::tool("python/bin").display()));
    reads_allowed_hosts_only(&world, &format!("python3.13 -c \"{URLLIB}\""));
}

#[test]
fn node_reads_an_allowed_host() {
    for program in [
        "fetch(process.env.U).then(r => r.text()).then(text => process.stdout.write(text))",
        "require(process.env.U.split(':')[0]).get(process.env.U, r => r.pipe(process.stdout))",
    ] {
        reads_allowed_hosts_only(&World::ok(), &format!("node -e \"{program}\""));
    }
}

#[test]
fn a_server_in_the_sandbox_is_reached_directly() {
    let world = World::ok();
    let program = "http.createServer((_, r) => r.end('inside')).listen(8080, '127.0.0.1', () => \
        fetch('http://127.0.0.1:8080/').then(r => r.text()).then(text => { console.log(text); process.exit() }))";
    world.exec(&format!("node -e \"{program}\"")).prints("inside\n");
}

#[test]
fn wget_reads_an_allowed_host() {
    reads_allowed_hosts_only(&World::ok(), "wget -O - $U");
}

#[test]
fn plain_curl_shows_the_hosts_status_and_not_the_tunnels() {
    World::new(|_| Reply::new(404, ""))
        .exec("curl -sI https://api.test/ | head -1")
        .prints("HTTP/1.1 404 Not Found\r\n");
}
