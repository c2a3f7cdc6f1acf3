//! What the same work costs with no runner, no checks and no record.

use std::process::Command;

use crate::interface::Client;
use crate::measure::{Cost, succeeded, timed};
use crate::model::ECHO;
use crate::site::Site;
use crate::support::{Reply, Server};

/// Its name, and a round of it.
#[derive(Clone, Copy)]
pub struct Floor(pub &'static str, pub fn(&Site) -> Cost);

pub const SHELLS: Floor = Floor("one bare bwrap, and a `bash` each", |site| {
    let shell = |_| _ = succeeded(site.program("/bin/bash").args(["-c", ECHO]));
    timed(|| (succeeded(&mut bwrap(site)), (0..site.size).for_each(shell))).0
});

pub const REQUESTS: Floor = Floor("one bare bwrap, and the same requests to the model", |site| {
    let (server, client) = (Server::start(|_| Reply::ok("")), Client::new());
    let requests = site.model().session().requests.clone();
    assert!(!requests.is_empty());
    let send = |body| _ = client.send(client.http.post(server.url()).body(body));
    timed(|| (succeeded(&mut bwrap(site)), requests.into_iter().for_each(send))).0
});

pub const CURLS: Floor = Floor("a direct curl each", |site| curls(site, site.size));

pub const HASH_SKILLS: Floor =
    Floor("`sha256sum` of the files", |site| site.shell("find skills -type f -exec sha256sum {} + >/dev/null"));

pub fn bwrap(site: &Site) -> Command {
    let mut bwrap = site.program("bwrap");
    bwrap.args(["--unshare-all", "--ro-bind", "/", "/", "true"]);
    bwrap
}

/// With a CA file of one certificate, which is the least that curl can load.
pub fn curls(site: &Site, count: usize) -> Cost {
    site.shell(&format!("for _ in {{1..{count}}}; do curl $DIRECT -fsS -o /dev/null https://api.test/; done"))
}

/// `cp -a` of `src`. Removing the copy is not timed.
pub fn copy(site: &Site) -> Cost {
    let cost = site.shell("cp -a src ../tmp/copy");
    site.shell("rm -rf ../tmp/copy");
    cost
}
