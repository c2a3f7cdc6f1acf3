//! Traces and scores, against a collector on loopback.

use serde_json::{Value, json};

use crate::support::model::{self, Model, bash, say};
use crate::support::{self, Ended, Project, Reply, Server, wait_until};

const SECRET_KEY: &str = "sk-lf-made-up-5b8e21";
const TRACES: &str = "/api/public/otel/v1/traces";
const GRADE: &str = "```json\n{\"score\": 4, \"reason\": \"reason-words\"}\n```";

fn traced(config: &str, collector: &Server) -> Project {
    let mut project = Project::new();
    project.skill("s", "", "skill-words").config(config);
    project.set("LANGFUSE_HOST", collector.url() + "/");
    project.set("LANGFUSE_PUBLIC_KEY", "pk-lf-1").set("LANGFUSE_SECRET_KEY", SECRET_KEY);
    project
}

fn healthy() -> Server {
    Server::start(|_| Reply::ok(""))
}

fn work() -> [model::Turn; 3] {
    let refused = bash("curl -s http://host-words.test/");
    [bash("echo call-words | tr a-z A-Z").and(refused), say("output-words"), say(GRADE)]
}

fn all(collector: &Server) -> String {
    collector.received().iter().map(|request| request.text()).collect()
}

#[test]
fn content_goes_only_where_the_data_class_and_the_operator_allow() {
    for (class, switch, is_sent) in [
        ("public", "", true),
        ("public", "0", false),
        ("private", "", false),
        ("private", "1", true),
        ("confidential", "1", false),
    ] {
        let collector = healthy();
        let config =
            format!("data-class: {class}\nscoring: true\nproviders: {{ anthropic: {{ accepts: [{class}] }} }}");
        let mut project = traced(&config, &collector);
        let _model = Model::script(project.set("LANGFUSE_LOG_CONTENT", switch), work());
        project.skillgate(&["run", "s", "--var", &format!("var-words {SECRET_KEY}")]).exits(0).never_says("langfuse.");
        let sent = all(&collector);
        for words in
            ["skill-words", "call-words", "CALL-WORDS", "host-words", "output-words", "var-words", "reason-words"]
        {
            assert_eq!(sent.contains(words), is_sent, "{words} of {class} data, with `{switch}`");
        }
        assert!(sent.contains("broker.host-not-allowed") && sent.contains("claude-sonnet-5"));
        assert!(!sent.contains(SECRET_KEY) && !sent.contains(model::KEY));
    }
}

#[test]
fn a_tool_name_that_the_model_made_up_is_content() {
    for (class, is_sent) in [("public", true), ("private", false)] {
        let collector = healthy();
        let mut project = traced(&format!("data-class: {class}"), &collector);
        let _model = Model::script(&mut project, [model::call("name-words", json!({}))]);
        project.run("s").exits(0).never_says("langfuse.");
        assert_eq!(all(&collector).contains("name-words"), is_sent, "{class}");
    }
}

#[test]
fn cached_tokens_are_counted_once_each() {
    let usage = json!({ "input_tokens": 100, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 300 });
    let events = [
        json!({ "type": "message_start", "message": { "role": "assistant", "content": [], "usage": usage } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": "done" } }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 10 } }),
        json!({ "type": "message_stop" }),
    ];
    let stream = events.map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).concat();
    let provider = Server::start(move |_| Reply::ok(stream.clone()).header("content-type", "text/event-stream"));
    let collector = healthy();
    let mut project = traced("", &collector);
    project.set("ANTHROPIC_API_KEY", model::KEY).set("ANTHROPIC_BASE_URL", provider.url());
    project.run("s").exits(0).never_says("langfuse.");
    let usage =
        json!({ "input": 100, "output": 10, "input_cache_read": 2000, "input_cache_creation": 300, "total": 2410 });
    assert!(all(&collector).contains(&usage.to_string()), "{}", all(&collector));
}

#[test]
fn tracing_is_off_when_switched_off_or_badly_set() {
    let collector = healthy();
    let project = traced("", &collector);
    project.script("s", "", "echo hi");
    let run = |name, value| project.command(&["run", "s"]).env(name, value).finish().exits(0);
    run("LANGFUSE_TRACING", "0").never_says("langfuse.");
    run("LANGFUSE_SECRET_KEY", "").says("only one of");
    run("LANGFUSE_BASE_URL", "ftp://127.0.0.1").says("LANGFUSE_BASE_URL is not an address");
    assert!(collector.received().is_empty());
    run("LANGFUSE_BASE_URL", &format!("{}/lf/api/public/otel", collector.url()));
    assert_eq!(collector.received()[0].path(), format!("/lf{TRACES}"));
}

#[test]
fn spans_stream_while_the_run_goes_on_and_wait_out_a_passing_fault() {
    let is_first = std::sync::atomic::AtomicBool::new(true);
    let collector = Server::start(move |_| {
        Reply::new(if is_first.swap(false, std::sync::atomic::Ordering::SeqCst) { 503 } else { 200 }, "")
    });
    let mut project = traced("", &collector);
    let _model = Model::script(&mut project, [bash("sleep 80")]);
    let child = project.command(&["run", "s"]).spawn();
    wait_until("a second try", || collector.received().len() == 2);
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
    Ended::from(child).exits(1).never_says("langfuse.");
    let sent = collector.received();
    assert!(sent[0].body == sent[1].body && sent[2].text().contains("run.cancelled"));
}

#[test]
fn a_langfuse_that_refuses_the_keys_changes_nothing_but_a_notice() {
    let collector = Server::start(|_| Reply::new(401, ""));
    let project = traced("", &collector);
    project.script("s", "", "echo hi");
    project.run("s").exits(0).prints("hi\n").says("langfuse.undelivered").says("check the keys");
}

#[test]
fn a_score_lies_beside_the_record_and_goes_to_langfuse() {
    let collector = healthy();
    let mut project = traced("scoring: true", &collector);
    let model = Model::script(&mut project, work());
    let printed = project.skillgate(&["run", "s", "--json"]).exits(0).json();
    let asked = model.server.received()[2].json();
    assert_eq!((&asked["model"], &asked["tools"]), (&json!("claude-haiku-4-5"), &Value::Null));
    assert!(asked["messages"][0]["content"][0]["text"].as_str().unwrap().contains(">\noutput-words\n\n</output-"));
    let score: Value = serde_json::from_str(&project.run_file("score.json")).unwrap();
    assert_eq!((&score["value"], &score["graded_by"]), (&json!(4), &json!("model")));
    assert_eq!((&printed, &printed["turns"], project.audit("turn").len()), (&project.record(), &json!(2), 2));
    let sent = collector.received().into_iter().find(|request| request.path() == "/api/public/scores").unwrap().json();
    assert_eq!(
        (&sent["value"], &sent["name"], &sent["dataType"]),
        (&json!(4), &json!("model-graded-quality"), &json!("NUMERIC"))
    );
}

#[test]
fn scoring_needs_the_operator_the_skill_and_an_eligible_model_and_changes_no_status() {
    for (config, keys, grade, asked, notice) in [
        ("", "", GRADE, 0, ""),
        ("scoring: true", "scorable: false", GRADE, 0, ""),
        ("scoring: true\ndata-class: confidential", "", GRADE, 0, "does not accept confidential data"),
        ("scoring: true\nscoring-model: anthropic/own", "", "{\"score\": 9}", 1, "anthropic/own gave no grade"),
    ] {
        let mut project = Project::new();
        project.config(config).script("s", keys, "echo hi");
        let model = Model::script(&mut project, [say(grade)]);
        project.run("s").exits(0).says(notice);
        assert_eq!(model.server.received().len(), asked, "{config}");
        assert!(!project.run_dirs()[0].join("score.json").exists());
    }
}

#[test]
fn the_workflow_passes_the_variables_by_name() {
    let project = Project::new();
    project.script("s", "", "echo hi").skillgate(&["init", "--action", "./"]).exits(0);
    let workflow = project.read(".github/workflows/skillgate.yml");
    for line in ["LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}", "LANGFUSE_HOST: ${{ vars.LANGFUSE_HOST }}"]
    {
        assert!(workflow.contains(line), "{workflow}");
    }
}

const DECODE: &str = "
import sys
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
body = open(sys.argv[1], 'rb').read()
request = ExportTraceServiceRequest.FromString(body)
request.DiscardUnknownFields()
assert request.ByteSize() == len(body)
print(MessageToJson(request))
";

#[test]
#[ignore = "needs opentelemetry-proto"]
fn a_trace_decodes_with_the_official_types_and_has_the_attributes_that_langfuse_reads() {
    use base64::Engine;
    let collector = healthy();
    let mut project = traced("data-class: public\nscoring: true", &collector);
    project.set("GITHUB_ACTIONS", "true").set("GITHUB_REPOSITORY", "o/r").set("GITHUB_RUN_ID", "77");
    let _model = Model::script(&mut project, work());
    project.skillgate(&["run", "s", "--dry-run"]).exits(0);
    let (batches, scores): (Vec<_>, Vec<_>) =
        collector.received().into_iter().partition(|request| request.path() == TRACES);
    for batch in &batches {
        assert_eq!(batch.header("authorization"), Some("Basic cGstbGYtMTpzay1sZi1tYWRlLXVwLTViOGUyMQ=="));
        assert_eq!(batch.header("content-type"), Some("application/x-protobuf"));
        assert_eq!(batch.header("x-langfuse-ingestion-version"), Some("4"));
    }
    project.write("trace.bin", batches.iter().flat_map(|batch| batch.body.clone()).collect::<Vec<_>>());
    let mut python = project.program("bwrap");
    python
        .args(["--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "env", "-i"])
        .arg(support::tool("opentelemetry/bin/python"));
    let decoded = Ended::from(python.args(["-c", DECODE, "trace.bin"]).output().unwrap()).exits(0).json();
    let resources = decoded["resourceSpans"].as_array().unwrap().iter();
    let spans: Vec<_> = resources.flat_map(|resource| resource["scopeSpans"][0]["spans"].as_array().unwrap()).collect();
    let get = |span: &Value, key: &str| {
        let found = span["attributes"].as_array().unwrap().iter().find(|pair| pair["key"] == format!("langfuse.{key}"));
        found.unwrap_or_else(|| panic!("no {key} in {span}"))["value"]["stringValue"].as_str().unwrap().to_owned()
    };
    let kinds: Vec<_> = spans
        .iter()
        .map(|span| format!("{} {}", get(span, "observation.type"), span["name"].as_str().unwrap()))
        .collect();
    let expected = "generation turn, tool Bash, event refusal, tool Bash, generation turn, generation score, agent s";
    assert_eq!(kinds.join(", "), expected);
    let (root, children) = spans.split_last().unwrap();
    let trace = base64::prelude::BASE64_STANDARD.decode(root["traceId"].as_str().unwrap()).unwrap();
    assert_eq!((trace.len(), &root["parentSpanId"]), (16, &Value::Null));
    assert_eq!(scores[0].json()["traceId"], hex::encode(trace));
    for span in children {
        assert_eq!((&span["traceId"], &span["parentSpanId"]), (&root["traceId"], &root["spanId"]));
        assert_eq!((get(span, "session.id"), get(span, "trace.name")), ("o/r/77".into(), "s".into()));
        assert!(span["startTimeUnixNano"].as_str() >= root["startTimeUnixNano"].as_str());
    }
    let details = |key| serde_json::from_str::<Value>(&get(spans[0], key)).unwrap();
    let usage = json!({ "input": 100, "output": 10, "input_cache_read": 0, "input_cache_creation": 0, "total": 110 });
    assert_eq!(details("observation.usage_details"), usage);
    assert_eq!(details("observation.cost_details")["total"], project.audit("turn")[0]["usd"]);
    assert_eq!(get(spans[0], "observation.model.name"), "claude-sonnet-5");
    assert_eq!(get(spans[2], "observation.level"), "WARNING");
    assert_eq!(get(root, "observation.output"), "output-words\n");
}
