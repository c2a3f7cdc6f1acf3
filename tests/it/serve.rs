//! `skillgate mcp serve`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::grants::{issue, trusting};
use crate::support::{self, Ended, Project, Reply, Server};

/// A client that takes every line of standard output for a message of the protocol.
struct Client {
    server: Child,
    lines: Lines<BufReader<ChildStdout>>,
    id: u32,
}

impl Client {
    fn start(project: &Project, flags: &[&str]) -> Self {
        let mut serve = project.command(&[&["mcp", "serve"], flags].concat());
        serve.command.stdin(Stdio::piped());
        let mut server = serve.spawn();
        let mut client = Self { lines: BufReader::new(server.stdout.take().unwrap()).lines(), server, id: 0 };
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        client.ask("initialize", hello);
        client.answer();
        client.send(json!({ "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) {
        self.id += 1;
        self.send(json!({ "id": self.id, "method": method, "params": params }));
    }

    fn answer(&mut self) -> Value {
        let mut messages = self.lines.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == self.id).unwrap()["result"].take()
    }

    fn run(&mut self, arguments: Value) -> Value {
        self.ask("tools/call", json!({ "name": "run_skill", "arguments": arguments }));
        let mut result = self.answer();
        assert_eq!(result["isError"], result["structuredContent"]["status"] != "ok", "{result}");
        result["structuredContent"].take()
    }

    /// Closes its input, and waits for it.
    fn leave(self) -> Ended {
        Ended::from(self.server).exits(0)
    }
}

fn rule(result: &Value) -> &str {
    result["findings"][0]["rule"].as_str().unwrap_or_else(|| panic!("{result}"))
}

#[test]
fn run_skill_is_blocked_without_a_trusted_grant_whatever_the_config() {
    let project = trusting("");
    project.script("job", "", "echo \"ran $var\"").script("other", "", "echo ran");
    issue(&project, "job", &[]);
    let mut client = Client::start(&project, &["--grant", ".."]);
    let result = client.run(json!({ "skill": "job", "var": "well" }));
    assert_eq!(
        [&result["output"], &result["profile"], &result["record"]["interface"]],
        ["ran well\n", "workspace", "mcp"]
    );
    assert_eq!(rule(&client.run(json!({ "skill": "other" }))), "grant.missing");

    project.config("");
    assert_eq!(rule(&client.run(json!({ "skill": "job" }))), "grant.untrusted-signer");
    client.leave();
    let mut client = Client::start(&project, &[]);
    let result = client.run(json!({ "skill": "job", "dry_run": true }));
    assert_eq!([result["status"].as_str().unwrap(), rule(&result)], ["blocked", "grant.missing"]);
    assert!(result["findings"][0]["fix"].as_str().unwrap().contains("grants.signers"));
    client.leave();
    assert_eq!((project.run_dirs().len(), &project.record()["status"]), (4, &json!("blocked")));
}

#[test]
fn no_argument_names_a_path_or_changes_the_permit() {
    let project = trusting("");
    project.script("job", "mode: write", "echo x >file");
    project.write("loose/SKILL.md", project.read("skills/job/SKILL.md"));
    issue(&project, "job", &[]);
    issue(&project, "loose", &[]);
    let mut client = Client::start(&project, &["--grant", ".."]);
    for skill in ["loose", "skills/job", "../repo/skills/job", project.path("skills/job").to_str().unwrap(), "", "."] {
        assert_eq!(rule(&client.run(json!({ "skill": skill }))), "skill.not-found");
    }
    for key in ["grant", "engine", "model", "mode", "command"] {
        assert_eq!(rule(&client.run(json!({ "skill": "job", key: "x" }))), "mcp.bad-arguments");
    }
    let dry = client.run(json!({ "skill": "job", "dry_run": true, "var": "--engine agent\nmode: write" }));
    assert!(dry["status"] == "ok" && !project.path("file").exists());
    assert_eq!(client.run(json!({ "skill": "job" }))["record"]["permit"], dry["record"]["permit"]);
    assert_eq!(project.read("file"), "x\n");
    client.leave();
}

#[test]
fn results_hold_no_secret() {
    const TOKEN: &str = "made-up-token-5d1e77a0";
    let mut project = trusting("");
    project.set("GITHUB_TOKEN", TOKEN).script("job", "", "echo \"$var\"");
    issue(&project, "job", &[]);
    let mut client = Client::start(&project, &["--grant", ".."]);
    let ran = client.run(json!({ "skill": "job", "var": TOKEN })).to_string();
    client.ask("tools/call", json!({ "name": "run_record_v1", "arguments": { "run_dir": TOKEN } }));
    for result in [ran, client.answer().to_string()] {
        assert!(result.contains("GITHUB_TOKEN") && !result.contains(TOKEN), "{result}");
    }
    client.leave();
}

#[test]
fn cancelling_leaving_and_a_signal_each_end_a_run_and_leave_its_record() {
    for how in ["cancel", "leave", "signal"] {
        let server = Server::start(|_| Reply::Hang);
        let project = trusting(&format!("hosts:\n{}", server.hosts(&["a.test"])));
        project.script("job", "egress: a.test\nmode: write", "echo x >file; [ -n \"$var\" ] || curl https://a.test/");
        issue(&project, "job", &[]);
        let mut client = Client::start(&project, &["--grant", ".."]);
        client.ask("tools/call", json!({ "name": "run_skill", "arguments": { "skill": "job" } }));
        support::wait_until("the run is under way", || !server.received().is_empty());
        match how {
            "cancel" => {
                client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": client.id } }))
            }
            "leave" => drop(client.server.stdin.take()),
            _ => terminate(&client.server),
        }
        support::wait_until("the run has ended", || !project.record()["finished_at"].is_null());
        assert!(rule(&project.record()) == "run.cancelled" && !project.path("file").exists(), "{how}");
        if how == "cancel" {
            // It serves on, and still hears a signal when no run is listening.
            assert_eq!(client.run(json!({ "skill": "job", "var": "quick" }))["status"], "ok");
            terminate(&client.server);
        }
        support::wait_until("the server has ended", || client.server.try_wait().unwrap().is_some());
        client.leave();
    }
}

fn terminate(child: &Child) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), rustix::process::Signal::TERM).unwrap();
}

#[test]
fn an_upload_url_is_used_once_on_an_allowed_host_and_is_told_to_nobody() {
    const SIGNED: &str = "s1gnature0f0ne0upl0ad";
    let server = Server::start(|request| match request.path().rsplit('/').next().unwrap() {
        "moved" => Reply::new(307, &request.target).header("location", "/good"),
        "busy" => Reply::new(503, &request.target),
        "dead" => Reply::hang_up(),
        _ => Reply::ok(&request.target),
    });
    let hosts = server.hosts(&["up.test", "other.test"]);
    let project = trusting(&format!("skills: {{ job: {{ upload: [up.test] }} }}\nhosts:\n{hosts}"));
    project.script("job", "", "echo ran; [ -z \"$var\" ]");
    issue(&project, "job", &[]);
    let mut client = Client::start(&project, &["--grant", ".."]);
    let mut upload = |origin: &str, name: &str, mut arguments: Value| {
        let before = server.received().len();
        arguments["skill"] = "job".into();
        arguments["upload_url"] = format!("{origin}/{SIGNED}/{name}?sig={SIGNED}").into();
        let result = client.run(arguments);
        assert!(!result.to_string().contains(SIGNED), "{result}");
        format!("{} {}", if result["status"] == "ok" { "ok" } else { rule(&result) }, server.received().len() - before)
    };
    assert_eq!(upload("https://up.test", "good", json!({ "dry_run": true })), "ok 0");
    assert_eq!(upload("https://up.test", "good", json!({})), "ok 1");
    assert_eq!([server.received()[0].method.clone(), server.received()[0].text()], ["PUT", "ran\n"]);
    assert_eq!(upload("https://UP.test:443", "good", json!({})), "upload.used 0");
    for name in ["moved", "busy", "dead"] {
        assert_eq!(upload("https://up.test", name, json!({})), "upload.failed 1");
    }
    assert!(upload("https://up.test", "failing", json!({ "var": "x" })).ends_with("failed 0"));
    assert_eq!(upload("https://other.test", "good", json!({})), "upload.host 0");
    assert_eq!(upload("http://up.test", "good", json!({})), "upload.bad-url 0");
    issue(&project, "job", &["--no-effects"]);
    assert_eq!(upload("https://up.test", "ungranted", json!({})), "upload.host 0");
    client.leave().never_says(SIGNED);
    project.assert_never_stored(SIGNED);
}

const PYTHON_CLIENT: &str = r#"
import asyncio, json, os, sys
from mcp import Client, StdioServerParameters, stdio_client

async def main():
    server = StdioServerParameters(command=sys.argv[1], args=["mcp", "serve", "--grant", ".."], env=dict(os.environ))
    async with Client(stdio_client(server), mode=sys.argv[2]) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        async def call(name, **arguments):
            result = await client.call_tool(name, arguments)
            return result.structured_content
        ran = await call("run_skill", skill="job", var="x")
        results = [
            ran,
            await call("run_skill", skill="other"),
            await call("skill_lint_v1"),
            await call("run_record_v1", run_dir=ran["record"]["run_dir"]),
            await call("evidence_v1", file=ran["record"]["run_dir"] + "/run.json", spec="skill-lint@1"),
        ]
        print(json.dumps({"tools": tools, "results": [f"{it['profile']} {it['status']}" for it in results]}))

asyncio.run(main())
"#;

#[test]
#[ignore = "needs the official Python MCP client"]
fn the_official_python_client_drives_the_server() {
    let project = trusting("");
    project.script("job", "", "echo ran").script("other", "", "echo ran");
    issue(&project, "job", &[]);
    for mode in ["auto", "legacy"] {
        let mut python = project.program(support::tool("mcp/bin/python"));
        python.args(["-c", PYTHON_CLIENT, env!("CARGO_BIN_EXE_skillgate"), mode]);
        let expected = json!({
            "tools": ["skill_lint_v1", "security_scan_v1", "lock_drift_v1", "attestation_v1", "run_record_v1", "evidence_v1", "run_skill"],
            "results": ["workspace ok", "workspace blocked", "verification ok", "verification ok", "verification failed"],
        });
        assert_eq!(Ended::from(python.output().unwrap()).exits(0).json(), expected);
    }
}
