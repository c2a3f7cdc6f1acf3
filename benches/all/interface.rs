//! The four ways in.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::OPTIONS;
use crate::measure::{Cost, ran, succeeded, timed};
use crate::site::{Site, excerpt};

#[derive(Clone, Copy)]
pub enum Via {
    Cli,
    Action,
    Mcp,
    Dashboard,
}

impl Via {
    pub const ALL: [Self; 4] = [Self::Cli, Self::Action, Self::Mcp, Self::Dashboard];

    /// As in a run's record.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cli => "cli",
            Self::Action => "action",
            Self::Mcp => "mcp",
            Self::Dashboard => "dashboard",
        }
    }

    /// Commits the site's files, and gives it what a run through this interface needs.
    pub fn prepare(self, site: &Site) {
        if let Self::Mcp = self {
            site.trust_a_key();
            succeeded(&mut site.ours(&["grant", "issue", "job", "--key", "../key", "-o", ".."]));
        }
        site.commit();
        if matches!(self, Self::Action) || site.beside("origin").exists() {
            site.publish();
        }
    }

    /// Runs `job`, which must end well. The dashboard has only dry runs, and is timed until it shows the end.
    #[track_caller]
    pub fn run(self, site: &Site) -> Cost {
        site.rewind();
        let before = site.run_dirs().len();
        let ended_well = |command: &mut Command| {
            let (cost, ended) = ran(command);
            assert_eq!(ended.code, Some(0), "{}", excerpt(&ended));
            cost
        };
        let cost = match self {
            Self::Cli => ended_well(&mut site.ours(&["run", "job"])),
            Self::Action => ended_well(step(site).env("SKILLGATE_INPUT_SKILL", "job")),
            Self::Mcp => mcp(site, "run_skill", &json!({ "skill": "job" })).0,
            Self::Dashboard => dashboard(site, |it| timed(|| it.post("/dry-run", "skill=job")).0),
        };
        let record = site.record();
        assert!(site.run_dirs().len() > before, "there was no run");
        assert!(record["status"] == "ok" && record["interface"] == self.name(), "{}", record["findings"]);
        assert_eq!(record["refusal_count"], 0, "{}", record["refusals"]);
        cost
    }
}

/// The action's step, in a new workflow run. Its outputs go to `../outputs`.
pub fn step(site: &Site) -> Command {
    static RUN: AtomicUsize = AtomicUsize::new(1);
    site.write("../outputs", "").write("../summary", "").write("../event", "{}");
    let mut step = site.program(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/action"));
    let files = [("GITHUB_OUTPUT", "outputs"), ("GITHUB_STEP_SUMMARY", "summary"), ("GITHUB_EVENT_PATH", "event")];
    step.envs(files.map(|(name, file)| (name, site.beside(file))));
    step.envs([("GITHUB_ACTIONS", "true"), ("GITHUB_REPOSITORY", "octo/demo"), ("GITHUB_EVENT_NAME", "schedule")]);
    step.env("GITHUB_RUN_ID", RUN.fetch_add(1, Ordering::SeqCst).to_string());
    step.env("SKILLGATE_INPUT_BINARY", OPTIONS.binary());
    step
}

/// One call to a server that has just been greeted, and its structured result.
pub fn mcp(site: &Site, tool: &str, arguments: &Value) -> (Cost, Value) {
    serving(site.ours(&["mcp", "serve", "--grant", ".."]), |server| {
        let mut ask = |id: Option<u32>, method: &str, params: Value| {
            let mut message = json!({ "jsonrpc": "2.0", "method": method, "params": params });
            id.inspect(|id| message["id"] = json!(id));
            server.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
            id.map(|_| server.line())
        };
        let client = json!({ "name": "bench", "version": "1" });
        ask(
            Some(1),
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        );
        ask(None, "notifications/initialized", json!({}));
        let (cost, line) = timed(|| ask(Some(2), "tools/call", json!({ "name": tool, "arguments": arguments })));
        let mut answer: Value = serde_json::from_str(&line.unwrap()).unwrap();
        assert_eq!(answer["result"]["isError"], false, "{:.1500}", answer.to_string());
        (cost, answer["result"]["structuredContent"].take())
    })
}

/// Visits a dashboard that has just started, so nothing is in its caches.
pub fn dashboard(site: &Site, visit: impl FnOnce(&Dashboard) -> Cost) -> Cost {
    let visited = serving(site.ours(&["dashboard", "--port", "0"]), |server| {
        let url = server.line().split_whitespace().find(|word| word.starts_with("http://")).unwrap().to_owned();
        (visit(&Dashboard { url, client: Client::new() }), ())
    });
    visited.0
}

/// The time is that which `work` reports. The CPU time is that of the server's whole life.
fn serving<T>(mut command: Command, work: impl FnOnce(&mut Serving) -> (Cost, T)) -> (Cost, T) {
    let (whole, (cost, result)) = timed(|| {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        work(&mut Serving { stdout: BufReader::new(child.stdout.take().unwrap()), child })
    });
    (Cost { cpu: whole.cpu, ..cost }, result)
}

struct Serving {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Serving {
    fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.stdout.read_line(&mut line).unwrap() > 0, "the server has ended");
        line
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ =
            rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), rustix::process::Signal::TERM);
        let _ = self.child.wait();
    }
}

pub struct Dashboard {
    url: String,
    client: Client,
}

impl Dashboard {
    pub fn get(&self, path: &str) -> String {
        self.client.send(self.client.http.get(format!("{}{path}", self.url)))
    }

    /// The whole of the page to which the form leads.
    pub fn post(&self, path: &str, form: &'static str) -> String {
        let post = self.client.http.post(format!("{}{path}", self.url)).header("origin", &self.url);
        self.client.send(post.header("content-type", "application/x-www-form-urlencoded").body(form))
    }

    /// The page, once nothing more is on its way to it.
    pub fn settled(&self, path: &str) -> String {
        let mut page = String::new();
        crate::support::wait_until("the page settles", || {
            page = self.get(path);
            !page.contains("http-equiv=\"refresh\"") && !page.contains("Asking origin")
        });
        page
    }
}

pub struct Client {
    pub http: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl Client {
    pub fn new() -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { http, runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap() }
    }

    /// The body of a good answer.
    pub fn send(&self, request: reqwest::RequestBuilder) -> String {
        self.runtime.block_on(async { request.send().await?.error_for_status()?.text().await }).unwrap()
    }
}
