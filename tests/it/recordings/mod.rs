//! `run --recording` and `replay`.

mod shipped;

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::model::{self, Model, bash, call, say};
use crate::support::{Ended, Project, Received, Reply, Server, wait_until};

const FILE: &str = "skills/s/recordings/one.json";
const SECRET: &str = "made-up-acme-key-91d2f7";
const AUTH: &str = "-H 'x-api-key: {ACME_KEY}'";

/// `entry` is the inside of the skill's entry in the config.
fn configure(project: &Project, server: &Server, entry: &str) {
    project.config(&format!(
        "secrets:\n  ACME_KEY: {{ hosts: [api.test], inject: ['header:x-api-key'] }}\nhosts:\n{}skills:\n  s: {{ {entry} }}\n",
        server.hosts(&["api.test", "other.test"])
    ));
}

fn world(entry: &str, serve: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> (Project, Server) {
    let (mut project, server) = (Project::new(), Server::start(serve));
    configure(&project, &server, entry);
    project.set("ACME_KEY", SECRET);
    (project, server)
}

fn echo(request: &Received) -> Reply {
    Reply::ok(format!("you asked for {}\n", request.path()))
}

fn record(project: &Project) -> Ended {
    project.skillgate(&["run", "s", "--recording", FILE])
}

/// With no key.
fn replay(project: &Project, arguments: &[&str]) -> Ended {
    let mut run = project.command(&[&["replay"], arguments].concat());
    run.command.env_remove("ACME_KEY").env_remove("ANTHROPIC_API_KEY").env_remove("ANTHROPIC_BASE_URL");
    run.finish()
}

#[track_caller]
fn divergence(project: &Project) -> Value {
    replay(project, &["--json"]).exits(1).json()["recordings"][0]["divergence"].take()
}

#[test]
fn a_recording_replays_the_same_100_times_with_no_network_and_fails_usefully_under_a_narrower_policy() {
    let (mut project, server) = world("", echo);
    project.skill("s", "requires: ACME_KEY\negress: other.test", "Report.").write("notes.md", "hello\n");
    let turns = [
        bash(&format!("secretcurl -s {AUTH} \"https://api.test/items?at=$(date +%s)\"; date -u +%FT%T; echo $today")),
        call("Grep", json!({ "pattern": "hello" })).and(call("WebFetch", json!({ "url": "https://other.test/page" }))),
        say("All is well."),
    ];
    let model = Model::script(&mut project, turns);
    record(&project).exits(0);
    assert_eq!(project.path(FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    replay(&project, &[FILE]).exits(0).prints("All is well.\n").says("api.test/items: 200");

    let mut offline = project.program("bwrap");
    offline.args([
        "--unshare-user",
        "--unshare-net",
        "--dev-bind",
        "/",
        "/",
        env!("CARGO_BIN_EXE_skillgate"),
        "replay",
    ]);
    offline.args([FILE; 100]).env_remove("ACME_KEY").env_remove("ANTHROPIC_API_KEY");
    Ended::from(offline.output().unwrap()).exits(0).says("100 of 100 replayed the same");
    assert_eq!((server.received().len(), model.server.received().len(), project.run_dirs().len()), (2, 3, 1));

    configure(&project, &server, "egress: []");
    let found = divergence(&project);
    assert_eq!((&found["kind"], &found["turn"]), (&json!("refusal"), &json!(2)), "{found}");
    let ended = replay(&project, &[]).exits(1).says("the call WebFetch(https://other.test/page) is now refused");
    ended.says("broker.host-not-allowed").says("add other.test to the `egress`");
    configure(&project, &server, "limits: { turns: 2 }");
    assert_eq!(divergence(&project)["cause"]["rule"], "limit.turns");
}

#[test]
fn a_recording_holds_no_secret_cookie_or_one_time_url_and_still_replays() {
    let (mut project, _server) = world("", |request| match request.path() {
        "/binary" => Reply::ok([&[0xff, 0xfe], request.header("x-api-key").unwrap().as_bytes()].concat()),
        "/start" => Reply::new(302, "")
            .header("location", "https://other.test/f/Zk3jQ9xW2mPv8RtY5nBc7Ld?X-Amz-Signature=9f8e7d6c5b4a39281706&v=1")
            .header("set-cookie", "sid=c00k1eV4lu3Abcdef; HttpOnly")
            .header("set-cookie", "pin=zebra"),
        _ => Reply::json(200, &json!({ "access_token": "t0k3nFromServer99" })),
    });
    project.skill("s", "requires: ACME_KEY\negress: other.test", "Fetch.");
    let binary = bash(&format!("secretcurl -s {AUTH} https://api.test/binary | wc -c"));
    let _model = Model::script(&mut project, [binary, bash("curl -siL https://api.test/start")]);
    record(&project).exits(0);
    let text = project.read(FILE);
    for hidden in [SECRET, model::KEY, "Zk3jQ9xW2m", "9f8e7d6c5b4a", "c00k1eV4lu3", "zebra", "t0k3nFromServer99"] {
        assert!(!text.contains(hidden), "{hidden} in {text}");
    }
    let recording: Value = serde_json::from_str(&text).unwrap();
    let binary = BASE64_STANDARD.decode(recording["requests"][0]["reply"]["base64"].as_str().unwrap()).unwrap();
    assert_eq!(binary, b"\xff\xfe[redacted:ACME_KEY]");
    assert_eq!(recording["model"]["scripted"], false);
    assert!(!project.run_file("audit.jsonl").contains("access_token"));
    replay(&project, &[]).exits(0);
}

#[test]
fn what_a_server_hands_out_is_masked_in_each_usual_form_and_the_repositorys_text_is_not() {
    const BODY: &str = r#"{"api_key": "hidden1aaaa", "password" : "hidden2bbbb", "SecretAccessKey":"a\/hidden3cccc"}
{"body":"{\"access_token\":\"hidden4dddd\"}", "name": "kept1aaaa", "auth": "Bearer hidden5eeee"}
access_token=hidden6ffff&scope=kept2bbbb
<SessionToken>hidden7gggg</SessionToken> https://user:hidden8hhhh@h.test/?api_key=hidden9iiii
{"token": "550e8400-e29b-41d4-a716-446655440000", "url": "https://h.test:8443/kept4dddd"}
"#;
    let (mut project, _server) = world("", |_| Reply::ok(BODY).header("x-subject-token", "hidden0jjjj"));
    project.skill("s", "egress: other.test", "Fetch.").write("sample.json", r#"{"password": "kept3cccc"}"#);
    let turns = [
        bash("curl -si https://other.test/login; grep kept3cccc sample.json"),
        bash("curl -s https://other.test/as/550e8400-e29b-41d4-a716-446655440000/hidden1aaaa"),
    ];
    let _model = Model::script(&mut project, turns);
    record(&project).exits(0);
    let text = project.read(FILE);
    let hidden = (0..10).map(|number| format!("hidden{number}"));
    for hidden in hidden.chain(["e29b-", "446655440000"].map(String::from)) {
        assert!(!text.contains(&hidden), "{hidden} in {text}");
    }
    assert!(["kept1aaaa", "kept2bbbb", "kept3cccc", "kept4dddd"].iter().all(|kept| text.contains(kept)), "{text}");
    replay(&project, &[]).exits(0);
}

#[test]
fn a_replay_sends_keeps_and_delivers_nothing() {
    let entry = "mode: write, attest: false, effects: [{ request: 'POST api.test/pay', kind: pay }]";
    let (mut project, server) = world(entry, echo);
    let script =
        |amount, note| format!("echo {note} > out.md; secretcurl -s {AUTH} -d amount={amount} https://api.test/pay");
    project.script("s", "requires: ACME_KEY", &script(5, "paid"));
    record(&project).exits(0);
    std::fs::remove_file(project.path("out.md")).unwrap();
    std::fs::remove_dir_all(project.path(".skillgate")).unwrap();
    project.set("FLEET_ENDPOINT", server.url()).set("FLEET_TOKEN", "made-up-fleet-token-1");
    project
        .set("LANGFUSE_HOST", server.url())
        .set("LANGFUSE_PUBLIC_KEY", "pk")
        .set("LANGFUSE_SECRET_KEY", "sk-lf-made-up-1");
    replay(&project, &[FILE]).exits(0).says("pay POST api.test/pay: sent");
    assert_eq!(server.received().len(), 1);
    assert!(["out.md", ".skillgate/state", ".skillgate/runs"].iter().all(|path| !project.path(path).exists()));

    project.script("s", "requires: ACME_KEY", &script(6, "paid"));
    replay(&project, &[]).exits(1).says("-amount=5").says("+amount=6").says("the skill has changed since");
    project.script("s", "requires: ACME_KEY", &script(5, "due"));
    let found = divergence(&project);
    assert!(found["kind"] == "change" && found["diff"].as_str().unwrap().contains("++due"), "{found}");
    project.script("s", "requires: ACME_KEY\nwrite-paths: docs", &script(5, "paid"));
    assert_eq!(divergence(&project)["cause"]["rule"], "effect.changes-fail");
}

#[test]
fn ids_temporary_names_and_the_order_of_parallel_requests_do_not_count_but_a_changed_id_does() {
    let (project, _server) = world("", |request| {
        std::thread::sleep(std::time::Duration::from_millis(if request.path() == "/slow" { 500 } else { 100 }));
        echo(request)
    });
    let script = |id| {
        format!(
            "mktemp; cat /proc/sys/kernel/random/uuid; ls -l /tmp | tail -1 | cut -c 20-
            curl -s \"https://other.test/item/{id}?nonce=$RANDOM$RANDOM\" >/dev/null
            curl -s https://other.test/slow & curl -s https://other.test/quick & wait"
        )
    };
    project.script("s", "egress: other.test", &script("3f2a9c1d"));
    record(&project).exits(0);
    replay(&project, &[FILE; 3]).exits(0);
    project.script("s", "egress: other.test", &script("3f2a9c1e"));
    let found = divergence(&project);
    assert!(
        found["kind"] == "request" && found["diff"].as_str().unwrap().contains("+GET https://other.test/item/3f2a9c1e")
    );
}

#[test]
fn an_old_recording_replays_on_its_own_day() {
    let (project, _server) = world("", echo);
    let script = |days| {
        format!(
            "echo $today; date -u +%A; date -ud 'last monday' +%F; date -u -d 2001-02-03 +%F
            curl -s \"https://other.test/log?since=$(date -u -d '-{days} days' +%F)&real=$(env date -u +%F)\""
        )
    };
    project.script("s", "egress: other.test", &script(7));
    record(&project).exits(0);
    let mut recording: Value = serde_json::from_str(&project.read(FILE)).unwrap();
    (recording["started_at"], recording["finished_at"]) =
        (json!("2024-03-06T10:00:00Z"), json!("2024-03-06T10:00:01Z"));
    recording["requests"][0]["url"] = "https://other.test/log?since=2024-02-28&real=2024-03-06".into();
    recording["output"] = "2024-03-06\nWednesday\n2024-03-04\n2001-02-03\nyou asked for /log\n".into();
    project.write(FILE, recording.to_string());
    replay(&project, &[]).exits(0);
    project.script("s", "egress: other.test", &script(8));
    replay(&project, &[]).exits(1).says("+GET https://other.test/log?since=2024-02-27");
}

#[test]
fn another_result_output_or_missing_request_is_reported() {
    let count = AtomicUsize::new(0);
    let (mut project, _server) =
        world("", move |_| Reply::ok(format!("poll {}\n", count.fetch_add(1, Ordering::SeqCst))));
    let polls = "curl -s https://other.test/job; curl -s https://other.test/job";
    project.script("s", "egress: other.test", polls);
    record(&project).exits(0);
    replay(&project, &[FILE]).exits(0).prints("poll 0\npoll 1\n");
    project.script("s", "egress: other.test", &format!("{polls}; echo more"));
    assert_eq!(divergence(&project)["kind"], "output");
    project.script("s", "egress: other.test", "echo poll 0; echo poll 1");
    replay(&project, &[]).exits(1).says("no longer makes the request GET https://other.test/job");

    project.skill("s", "", "Read.").write("notes.md", "old\n");
    let _model = Model::script(&mut project, [bash("cat notes.md")]);
    record(&project).exits(0);
    project.write("notes.md", "new\n");
    replay(&project, &[]).exits(1).says("in turn 1, the call Bash(cat notes.md) has another result").says("+new");
}

#[test]
fn a_notification_is_compared_and_never_sent_again() {
    let (mut project, server) = world("", |_| Reply::ok("ok"));
    let hosts = format!("hosts:\n{}", server.hosts(&["hooks.slack.com"]));
    project.set("SLACK_WEBHOOK_URL", "https://hooks.slack.com/services/T1/B2/a8Kd93jfLw02mZx7");
    project.config(&hosts).script("s", "", "notify 'all well'");
    record(&project).exits(0);
    replay(&project, &[]).exits(0);
    project.script("s", "", "notify 'all bad'");
    replay(&project, &[]).exits(1).says("skillgate://notify").says("all bad");
    assert_eq!(server.received().len(), 1);
}

#[test]
fn a_remote_mcp_server_is_answered_from_the_recording() {
    let (mut project, server) = world("", |request| {
        let result = match request.method.as_str() {
            "POST" if request.json()["id"].is_null() => return Reply::new(202, ""),
            "POST" if request.json()["method"] == "initialize" => {
                json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} } })
            }
            "POST" => {
                json!({ "tools": [{ "name": "look", "inputSchema": {} }], "content": [{ "type": "text", "text": "seen" }] })
            }
            _ => return Reply::new(405, ""),
        };
        Reply::json(200, &json!({ "jsonrpc": "2.0", "id": request.json()["id"], "result": result }))
    });
    project.write(".mcp.json", r#"{"mcpServers": {"docs": {"type": "http", "url": "https://other.test/mcp"}}}"#);
    project.config(&format!("hosts:\n{}mcp: {{ docs: {{ reads: [look] }} }}", server.hosts(&["other.test"]))).skill(
        "s",
        "mcp: docs",
        "Look.",
    );
    let _model = Model::script(&mut project, [call("mcp__docs__look", json!({}))]);
    record(&project).exits(0);
    let asked = server.received().len();
    assert!(project.read(FILE).contains(r#""result": "seen"#), "{}", project.read(FILE));
    replay(&project, &[]).exits(0);
    assert_eq!(server.received().len(), asked);
}

#[test]
fn a_secret_url_gets_a_stand_in() {
    let (mut project, server) = world("", echo);
    project.config(&format!(
        "secrets:\n  HOOK: {{ hosts: [api.test], inject: [url] }}\nhosts:\n{}skills:\n  s: {{ effects: [{{ request: 'POST api.test/hooks/**', kind: send }}] }}",
        server.hosts(&["api.test"])
    ));
    project.script("s", "requires: HOOK", "secretcurl -s -o /dev/null -w '%{http_code}' -d hi '{HOOK}'");
    project.set("HOOK", "https://api.test/hooks/T123/a8Kd93jfLw02mZx7");
    record(&project).exits(0).prints("200");
    assert!(!project.read(FILE).contains("a8Kd93"));
    project.set("HOOK", "");
    replay(&project, &[FILE]).exits(0).prints("200");
}

#[test]
fn a_recording_is_written_however_the_run_ends() {
    let (mut project, server) =
        world("", |request| if request.path() == "/hang" { Reply::Hang } else { Reply::new(400, "no") });
    project.skill("s", "", "Go.");
    project.set("ANTHROPIC_API_KEY", model::KEY).set("ANTHROPIC_BASE_URL", server.url());
    record(&project).exits(1);
    replay(&project, &[]).exits(0);

    project.script("s", "egress: other.test", "curl -s https://other.test/hang");
    let child = project.command(&["run", "s", "--recording", FILE]).spawn();
    wait_until("the request", || server.received().iter().any(|request| request.path() == "/hang"));
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
    Ended::from(child).exits(1);
    replay(&project, &[]).exits(2).says("ended with run.cancelled");
}

#[test]
fn a_recording_is_bounded_and_kept_from_where_confidential_data_could_be_committed() {
    let (project, server) = world("", |_| Reply::ok(vec![b'a'; 9 << 20]));
    project.script("s", "egress: other.test", "curl -s https://other.test/large | wc -c");
    record(&project).exits(0).says("recording.truncated");
    assert!(project.read(FILE).len() < 10_000);
    replay(&project, &[]).exits(2).says("recording.truncated");

    configure(&project, &server, "data-class: confidential");
    project.script("s", "", "echo hi");
    record(&project).exits(3).says("recording.confidential");
    project.skillgate(&["run", "s", "--recording", ".skillgate/one.json"]).exits(0);
    assert!(project.read(".skillgate/one.json").contains(r#""data_class": "confidential""#));
    replay(&project, &[".skillgate/one.json"]).exits(0).prints("hi\n");
    project.skillgate(&["run", "s", "--recording", "../home"]).exits(2).says("recording.unwritable");
}

#[test]
fn what_is_no_recording_is_refused_with_a_remedy() {
    let project = Project::new();
    project.script("s", "", "echo hi");
    replay(&project, &[]).exits(2).says("no skill has a recording");
    replay(&project, &["absent.json"]).exits(2).says("recording.not-found");
    record(&project).exits(0);
    let text = project.read(FILE);
    for (content, code, words) in [
        (format!("\u{feff}{}", text.replace('\n', "\r\n")), 0, "same"),
        (text.replace("recording/1", "recording/2"), 2, "upgrade skillgate"),
        (text[..text.len() / 2].to_owned(), 2, "recording.invalid"),
    ] {
        replay(project.write(FILE, content), &[]).exits(code).says(words);
    }
}
