//! What each protocol, and each server that speaks it, does in its own way.

use serde_json::{Value, json};

use super::fake::{Api, BOTH, Fake, bash, delta, error, message, say, sse};
use crate::support::Reply;

const ECHO: &str = r#"{"command":"echo $((6 * 7))"}"#;

#[test]
fn thinking_and_unknown_blocks_go_back_as_they_came() {
    let redacted = json!({ "type": "redacted_thinking", "data": "c2VhbGVk" });
    let unknown = json!({ "type": "new_kind", "held": [1, { "a": null }] });
    let thinking = ["Let me ", "think."].map(|piece| json!({ "type": "thinking_delta", "thinking": piece }));
    let signature = json!({ "type": "signature_delta", "signature": "c2ln" });
    let arguments = r#"{"description": "z", "command": "true"}"#;
    let call =
        json!({ "type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}, "caller": { "type": "direct" } });
    let blocks = vec![
        (json!({ "type": "thinking", "thinking": "", "signature": "" }), [&thinking[..], &[signature]].concat()),
        (redacted.clone(), vec![]),
        (unknown.clone(), vec![]),
        (call.clone(), vec![json!({ "type": "input_json_delta", "partial_json": arguments })]),
    ];
    let fake = Fake::first(Api::Anthropic, message(blocks, "tool_use", json!({ "input_tokens": 9 }), 9));
    fake.run().exits(0).prints("done\n").never_says("think.");

    let thinking = json!({ "type": "thinking", "thinking": "Let me think.", "signature": "c2ln" });
    let mut call = call;
    call["input"] = serde_json::from_str(arguments).unwrap();
    assert_eq!(fake.handed_back()[0]["content"], json!([thinking, redacted, unknown, call]));
    assert!(fake.server.received()[1].text().contains(arguments));
}

#[test]
fn the_newest_messages_are_marked_for_the_cache_and_earlier_ones_never_change() {
    let fake = Fake::script(Api::Anthropic, [vec![bash("true"); 6], vec![say("done")]].concat());
    fake.run().exits(0);
    let mut earlier = String::new();
    for request in fake.requests() {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        assert_eq!(last["content"][0]["cache_control"], json!({ "type": "ephemeral" }));
        let prompt = format!("{}{}{}", request["tools"], request["system"], request["messages"]);
        let prompt = prompt.replace(r#""cache_control":{"type":"ephemeral"},"#, "");
        assert!(prompt.starts_with(&earlier));
        earlier = prompt.trim_end_matches(']').to_owned();
    }
}

#[test]
fn openrouter_gets_its_reasoning_back_in_whole_blocks_and_its_bill_is_the_cost() {
    let detail = |text: &str, signature: Value| json!({ "type": "reasoning.text", "text": text, "signature": signature, "format": "anthropic-claude-v1", "index": 0 });
    let sealed = json!({ "type": "reasoning.encrypted", "data": "c2VhbGVk", "index": 0 });
    let pieces =
        [detail("Let me ", Value::Null), detail("think.", "".into()), detail("", "c2ln".into()), sealed.clone()];
    let mut events =
        pieces.map(|piece| delta(json!({ "reasoning": piece["text"], "reasoning_details": [piece] }))).to_vec();
    events.extend(bash("true").events(Api::OpenAi));
    let bill = events.len() - 2;
    events[bill]["usage"] = json!({
        "prompt_tokens": 100, "completion_tokens": 10, "cost": 0.25, "is_byok": true, "cost_details": { "upstream_inference_cost": 1.0 },
    });
    let fake = Fake::first(Api::OpenAi, events).at_openrouter("");
    fake.run().exits(0);

    assert_eq!(fake.handed_back()[0]["reasoning_details"], json!([detail("Let me think.", "c2ln".into()), sealed]));
    let request = &fake.server.received()[0];
    assert_eq!((request.tls, request.path()), (true, "/api/v1/chat/completions"));
    assert_eq!(request.json()["model"], "anthropic/claude-sonnet-5");
    assert_eq!(request.json()["cache_control"], json!({ "type": "ephemeral" }));
    assert_eq!(fake.project.audit("turn")[0]["usd"], 1.25);
}

#[test]
fn calls_are_told_apart_without_an_index_or_an_id_and_run_whatever_the_finish_reason() {
    let call = |index: Value, id: Value, arguments: Value| {
        delta(
            json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": "Bash", "arguments": arguments } }] }),
        )
    };
    let object: Value = serde_json::from_str(ECHO).unwrap();
    let shapes = [
        vec![call(0.into(), "a".into(), ECHO.into()), call(0.into(), "b".into(), ECHO.into())],
        vec![call(Value::Null, Value::Null, object.clone()), call(Value::Null, "".into(), object)],
        vec![call(0.into(), "a".into(), ECHO.into()), call(1.into(), "a".into(), ECHO.into())],
        vec![
            call(0.into(), "a".into(), ECHO[..9].into()),
            call(1.into(), "b".into(), ECHO.into()),
            call(0.into(), "a".into(), ECHO[9..].into()),
        ],
    ];
    for shape in shapes {
        let fake = Fake::first(Api::OpenAi, [shape, say("").events(Api::OpenAi)].concat());
        fake.run().exits(0);
        assert_eq!(fake.results().iter().map(|result| result.contains("42")).collect::<Vec<_>>(), [true, true]);
    }
}

#[test]
fn reasoning_goes_back_under_the_name_that_the_server_gave_it() {
    for name in ["reasoning", "reasoning_content"] {
        let extra = json!({ "google": { "thought_signature": "c2ln" } });
        let call =
            json!({ "index": 0, "id": "a", "function": { "name": "Bash", "arguments": ECHO }, "extra_content": extra });
        let deltas = [json!({ name: "Let me " }), json!({ name: "think." }), json!({ "tool_calls": [call] })];
        let fake = Fake::first(Api::OpenAi, [deltas.map(delta).to_vec(), say("").events(Api::OpenAi)].concat());
        fake.run().exits(0).prints("done\n");
        assert_eq!(fake.handed_back()[0][name], "Let me think.");
        assert_eq!(fake.handed_back()[0]["tool_calls"][0]["extra_content"], extra);
    }
}

#[test]
fn a_server_may_answer_with_plain_json_and_no_usage() {
    for api in BOTH {
        let fake = Fake::new(api, move |number, _| {
            let input: Value = serde_json::from_str(ECHO).unwrap();
            let call = json!({ "id": "a", "type": "function", "function": { "name": "Bash", "arguments": ECHO } });
            let bodies = api.pick(
                [
                    json!({ "content": [{ "type": "tool_use", "id": "a", "name": "Bash", "input": input }], "stop_reason": "tool_use" }),
                    json!({ "content": [{ "type": "text", "text": "done" }], "stop_reason": "end_turn" }),
                ],
                [
                    json!({ "choices": [{ "message": { "content": null, "tool_calls": [call] }, "finish_reason": "tool_calls" }] }),
                    json!({ "choices": [{ "message": { "content": [{ "type": "text", "text": "done" }] } }] }),
                ],
            );
            Reply::ok(format!("\n \n{:#}", bodies[number]))
        });
        fake.run().exits(0).prints("done\n");
        assert!(fake.results()[0].contains("42"));
        assert_eq!(fake.notices("model.usage-unknown"), 1);
        assert!(fake.project.record()["tokens"]["input"].as_u64().unwrap() > 1000);
    }
}

#[test]
fn a_stream_reads_the_same_however_it_is_framed_and_cut() {
    let framings: [fn(String) -> String; 3] = [
        |stream| format!("\u{feff}{}", stream.replace('\n', "\r\n")),
        |stream| stream.replace("data: ", ": PROCESSING\nid: 1\ndata:").trim_end().to_owned(),
        |stream| format!(": PROCESSING\n\n{}", stream.replace("data: {", "data: {\ndata: ")),
    ];
    for api in BOTH {
        for frame in framings {
            let body = frame(sse(&say("süß 🎉").events(api)));
            Fake::new(api, move |_, _| Reply::chunks(body.as_bytes().chunks(1))).run().exits(0).prints("süß 🎉\n");
        }
    }
}

#[test]
fn a_setting_that_the_server_names_in_a_refusal_is_changed_for_the_rest_of_the_run() {
    let fake = Fake::new(Api::OpenAi, |_, request| {
        let complaint = if request.get("max_tokens").is_some() {
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        } else if request.get("stream_options").is_some() {
            "Unrecognized request argument supplied: stream_options"
        } else if request["reasoning_effort"] != "none" {
            "Function tools with reasoning_effort are not supported in /v1/chat/completions."
        } else if request["max_completion_tokens"].as_u64().unwrap() > 4096 {
            "max_completion_tokens is too large"
        } else {
            return if request["messages"][2].is_null() { bash("true") } else { say("done") }.reply(Api::OpenAi);
        };
        error(400, json!({ "message": complaint }))
    });
    let config = format!("model: own/m\nproviders: {{ own: {{ api: openai, url: \"{}\" }} }}", fake.server.url());
    let fake = fake.config(&config);
    fake.run().exits(0).prints("done\n");
    assert_eq!((fake.requests().len(), fake.notices("model.adapted")), (7, 5));

    let stubborn =
        Fake::new(Api::OpenAi, |_, _| error(400, json!({ "message": "unknown: max_tokens, max_completion_tokens" })));
    stubborn.fails_by("model.rejected");
    assert_eq!(stubborn.requests().len(), 2);
}
