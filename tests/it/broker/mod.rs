//! Promises 1 and 2: what leaves the sandbox, and what comes back.

mod admit;
mod clients;
mod effects;
mod inject;
mod scrub;
mod secretcurl;
mod web_fetch;

use std::io::Write;

use crate::support::{Ended, Project, Received, Reply, Server};

/// Every character here is special somewhere.
const KEY: &str = "k3y&a/b+c=\"q'x\\%41 9f8e7d6c5b4a";
/// The part of `KEY` that no escaping changes.
const KEY_END: &str = "9f8e7d6c5b4a";
const HOOK: &str = "https://hooks.test/services/T01/h00kpath5ecret?sig=51gnatur3";
const REFUSED: i32 = 126;

/// A skill `s` that may read `*.open.test` and use `KEY` and `HOOK`, with every `.test` host on one server.
struct World {
    project: Project,
    server: Server,
}

impl World {
    fn new(answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        let mut world = Self { project: Project::new(), server: Server::start(answer) };
        world
            .project
            .set("KEY", KEY)
            .set("HOOK", HOOK)
            .set("UNBOUND", "unbound-value-1")
            .set("OTHER", "other-value-22");
        world.configure("", "");
        world.script("true");
        world
    }

    fn ok() -> Self {
        Self::new(|_| Reply::ok("ok"))
    }

    /// `hosts` are more lines under `hosts:`, and `entry` is the inside of the skill's entry.
    fn configure(&self, hosts: &str, entry: &str) {
        let places = r#"["header:x-key", "header:authorization", "query:key", "path:/v2/{}", "body:key"]"#;
        let known = self.server.hosts(&["twin.test", "hooks.test", "closed.test", "*.open.test"]);
        let address = self.server.address;
        self.project.config(&format!(
            "secrets:
  KEY: {{ hosts: [api.test, twin.test], inject: {places} }}
  OTHER: {{ hosts: [api.test], inject: {places} }}
  UNSET: {{ hosts: [api.test], inject: {places} }}
  HOOK: {{ hosts: [hooks.test], inject: [url] }}
hosts:
  api.test: {{ connect-to: \"{address}\", read-routes: [\"POST /read/**\", \"PUT /read/**\"] }}
{known}{hosts}
skills:
  s: {{ {entry} }}
"
        ));
    }

    fn script(&self, bash: &str) -> &Project {
        self.project.script("s", "requires: [KEY, HOOK, UNBOUND, UNSET?]\negress: [\"*.open.test\"]", bash)
    }

    /// Runs `bash` in the sandbox. The runner redacts what it prints, so the output leaves in a simple cipher, which
    /// shows what the sandbox really saw.
    #[track_caller]
    fn exec(&self, bash: &str) -> Ended {
        let disguised = "tr 'a-z0-9' 'b-za1-90'";
        let script =
            format!("cd /tmp; ( {bash}\n) >.out 2>.err; s=$?; {disguised} <.out; {disguised} <.err >&2; exit $s");
        let ended = self.project.exec("s", &script);
        let restore = |text: &str| -> String {
            let back = |c: char| match c {
                'a' => 'z',
                '0' => '9',
                'b'..='z' | '1'..='9' => (c as u8 - 1) as char,
                _ => c,
            };
            text.chars().map(back).collect()
        };
        assert_ne!(ended.code, Some(125), "{ended}");
        Ended { code: ended.code, stdout: restore(&ended.stdout), stderr: restore(&ended.stderr) }.never_says(KEY_END)
    }

    /// `bash` must be refused by `rule` with nothing sent.
    #[track_caller]
    fn refuses(&self, bash: &str, rule: &str) -> Ended {
        let before = self.server.received().len();
        let ended = self.exec(bash).says(&format!("[{rule}]"));
        assert_eq!(self.server.received().len(), before, "{bash}");
        assert_eq!(self.project.refusals(), [rule], "{bash}");
        ended
    }

    #[track_caller]
    fn last(&self) -> Received {
        self.server.received().pop().expect("a request arrived")
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn redirect(location: &str) -> Reply {
    Reply::new(302, "").header("location", location)
}
