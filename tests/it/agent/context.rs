//! A long run stays inside the context window. The fake refuses a call that has lost its result.

use serde_json::{Value, json};

use super::fake::{Api, BOTH, Fake, bash, delta, error, message, say, stream};
use crate::support::{Project, Reply, Server};

const BIG: &str = "seq 1000 2000";

fn dropped(fake: &Fake) -> Vec<bool> {
    fake.results().iter().map(|result| result.contains("dropped this result")).collect()
}

fn tokens(request: &Value) -> u64 {
    request.to_string().len() as u64 / 4
}

#[test]
fn the_oldest_results_go_before_a_known_window_is_full() {
    for api in BOTH {
        for (context, drops) in [(12_000, true), (100_000, false)] {
            let fake = Fake::new(api, move |number, request| {
                if number < 12 { bash(BIG) } else { say("done") }.tokens(tokens(request), 10).reply(api)
            });
            let model = api.pick("anthropic/m", "openai/m");
            let fake = fake.config(&format!(
                "model: {model}\nprices: {{ {model}: {{ input: 1, output: 1, context: {context} }} }}"
            ));
            fake.run().exits(0).prints("done\n");
            assert!(fake.requests().iter().all(|request| tokens(request) + api.ceiling(request) <= context));
            let dropped = dropped(&fake);
            assert_eq!((dropped.len(), dropped[0], dropped[11]), (12, drops, false));
            assert!(dropped.iter().rev().is_sorted());
            assert_eq!(fake.notices("model.results-dropped") > 0, drops);
        }
    }
}

#[test]
fn a_prompt_that_the_provider_finds_too_long_is_sent_again_shorter() {
    let complaints = [
        (400, json!({ "type": "invalid_request_error", "message": "prompt is too long: 9 tokens > 8 maximum" })),
        (400, json!({ "code": "context_length_exceeded", "message": "Input tokens exceed the configured limit" })),
        (400, json!({ "type": "exceed_context_size_error", "message": "request exceeds the available context size" })),
        (413, json!({ "message": "Too large" })),
    ];
    for api in BOTH {
        for (status, complaint) in complaints.clone() {
            let fake = Fake::new(api, move |number, _| match number {
                0..3 => bash(BIG).reply(api),
                3 => error(status, complaint.clone()),
                _ => say("done").reply(api),
            });
            fake.run().exits(0).prints("done\n");
            assert_eq!(dropped(&fake), [true, true, false]);
        }
    }
}

#[test]
fn a_reply_that_fills_the_window_is_asked_for_again_with_more_room() {
    let full = say("lost").bash("true").stop("model_context_window_exceeded");
    let fake = Fake::script(Api::Anthropic, [bash(BIG), bash(BIG), full, say("done")]);
    fake.run().exits(0).prints("done\n");
    assert_eq!(dropped(&fake), [true, false]);
}

#[test]
fn the_run_fails_where_nothing_is_left_to_drop() {
    for api in BOTH {
        let fake = Fake::new(api, move |number, _| match number {
            0 => bash(BIG).reply(api),
            _ => error(400, json!({ "message": "prompt is too long" })),
        });
        fake.fails_by("model.context");
        assert_eq!((fake.requests().len(), dropped(&fake)), (3, vec![true]));
    }
}

#[test]
fn claudes_thinking_goes_when_what_it_was_signed_over_changes() {
    for api in BOTH {
        let fake = Fake::new(api, move |number, _| match (number, api) {
            (0..2, Api::Anthropic) => {
                let thinking = json!({ "type": "thinking", "thinking": "Hm.", "signature": "SIGNED" });
                let call = json!({ "type": "tool_use", "id": format!("t{number}"), "name": "Bash", "input": { "command": BIG } });
                stream(&message(vec![(thinking, vec![]), (call, vec![])], "tool_use", json!({ "input_tokens": 9 }), 9))
            }
            (0..2, Api::OpenAi) => {
                let detail = json!({ "type": "reasoning.text", "text": "Hm.", "signature": "SIGNED", "format": "anthropic-claude-v1" });
                stream(&[vec![delta(json!({ "reasoning_details": [detail] }))], bash(BIG).events(api)].concat())
            }
            (2, _) => error(400, json!({ "message": "prompt is too long" })),
            _ => say("done").reply(api),
        });
        fake.run().exits(0);
        let signatures = fake.requests().into_iter().map(|request| request.to_string().matches("SIGNED").count());
        assert_eq!(signatures.collect::<Vec<_>>(), [0, 1, 2, 0]);
    }
}

#[test]
fn ollama_is_asked_for_its_window_and_never_left_to_cut_the_skill_off() {
    let run = |window: u64, body: &str| {
        let server = Server::start(move |request| {
            if request.path() == "/api/ps" {
                let other = json!({ "name": "other:latest", "context_length": 9 });
                return Reply::json(
                    200,
                    &json!({ "models": [other, { "name": "m:latest", "context_length": window }] }),
                );
            }
            let turn = if request.text().matches("tool_call_id").count() < 6 { bash(BIG) } else { say("done") };
            let mut events = turn.tokens(tokens(&request.json()).min(window), 10).events(Api::OpenAi);
            events[0]["system_fingerprint"] = "fp_ollama".into();
            stream(&events)
        });
        let project = Project::new();
        project.config(&format!(
            "model: local/m\nproviders: {{ local: {{ api: openai, url: \"{}/v1\" }} }}",
            server.url()
        ));
        let ended = project.skill("job", "", body).run("job");
        let prompts = server.received().into_iter().filter(|request| request.method == "POST");
        (ended, prompts.map(|request| tokens(&request.json())).max().unwrap())
    };
    for (window, longest) in [(4096, 0..4096), (32_768, 8000..32_768)] {
        let (ended, prompt) = run(window, "Do the job.");
        ended.exits(0).prints("done\n");
        assert!(longest.contains(&prompt), "{prompt} in {window}");
    }
    run(4096, &"Do the job. ".repeat(2000)).0.exits(1).says("OLLAMA_CONTEXT_LENGTH");
}
