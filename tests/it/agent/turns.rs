//! The loop: calls, and each way in which a reply can end.

use serde_json::json;

use super::fake::{Api, BOTH, Fake, bash, delta, say};
use crate::support::model::KEY;

#[test]
fn several_calls_run_in_order_and_only_the_last_message_is_the_output() {
    for api in BOTH {
        let calls = say("Let me look.").bash("echo é$((6 * 7)) > /tmp/n").bash("cat /tmp/n");
        let fake = Fake::script(api, [calls, say("It is 42 🎉")]);
        fake.run().exits(0).prints("It is 42 🎉\n");
        assert!(fake.results()[1].contains("é42"), "{:?}", fake.results());
        let record = fake.project.record();
        assert_eq!((&record["turns"], &record["tool_calls"]), (&json!(2), &json!(2)));
        assert_eq!(record["tokens"], json!({ "input": 200, "output": 20, "cache_read": 0, "cache_write": 0 }));

        let request = &fake.server.received()[0];
        assert_eq!(request.path(), api.pick("/v1/messages", "/v1/chat/completions"));
        let (name, value) = api.pick(("x-api-key", KEY.to_owned()), ("authorization", format!("Bearer {KEY}")));
        assert_eq!(request.header(name), Some(&*value));
        assert_eq!(request.header("anthropic-version"), api.pick(Some("2023-06-01"), None));
        assert_eq!(request.json()["stream"], true);
    }
}

#[test]
fn a_call_with_malformed_arguments_is_answered_and_its_neighbour_runs() {
    for api in BOTH {
        let calls = say("").arguments(r#"{"command": "echo"#).arguments("[1]").bash("echo $((6 * 7))");
        let fake = Fake::script(api, [calls, say("done")]);
        fake.run().exits(0);
        let results = fake.results();
        assert!(results[0].contains("not valid JSON") && results[1].contains("not a JSON object"), "{results:?}");
        assert!(results[2].contains("42"));
        Fake::script(api, [say("").arguments("{")]).fails_by("model.bad-call");
    }
}

#[test]
fn a_call_that_the_length_limit_cut_is_not_run_even_if_it_parses() {
    for api in BOTH {
        for cut in [r#"{"command": "echo cu"#, r#"{"command": "echo cut"}"#, ""] {
            let turn = bash("echo $((6 * 7))").arguments(cut).stop(api.pick("max_tokens", "length"));
            let fake = Fake::script(api, [turn, say("done")]);
            fake.run().exits(0);
            assert!(fake.results()[0].contains("42") && fake.results()[1].contains("length limit"));
            assert_eq!(fake.project.record()["tool_calls"], 1);
        }
    }
}

#[test]
fn text_that_the_length_limit_cut_is_continued_but_not_for_ever() {
    for api in BOTH {
        let cut = say("The first ha").stop(api.pick("max_tokens", "length"));
        Fake::script(api, [cut.clone(), say("lf and the second.")])
            .run()
            .exits(0)
            .prints("The first half and the second.\n");
        Fake::script(api, [cut]).fails_by("model.cut-off");
    }
}

#[test]
fn a_paused_turn_is_handed_back_with_nothing_added() {
    let fake = Fake::script(Api::Anthropic, [say("One, ").stop("pause_turn"), say("two.").stop("stop_sequence")]);
    fake.run().exits(0).prints("One, two.\n");
    assert_eq!(fake.requests()[1]["messages"].as_array().unwrap().last().unwrap()["role"], "assistant");
}

#[test]
fn a_refusal_or_an_unknown_stop_fails_the_run_and_its_calls_are_not_run() {
    for api in BOTH {
        for (stop, rule) in [(api.pick("refusal", "content_filter"), "model.refused"), ("new_reason", "model.stopped")]
        {
            let fake = Fake::script(api, [bash("true").stop(stop)]);
            fake.fails_by(rule).says(stop);
            assert_eq!(fake.project.record()["tool_calls"], 0);
        }
    }
    let events = [vec![delta(json!({ "refusal": "I cannot." }))], say("").events(Api::OpenAi)].concat();
    Fake::first(Api::OpenAi, events).fails_by("model.refused").says("I cannot.");
}

#[test]
fn a_reply_that_the_provider_disowns_is_asked_for_again() {
    for api in BOTH {
        let fake = Fake::script(api, [bash("true").stop(api.pick("schema_enforcement_failed", "error")), say("done")]);
        fake.run().exits(0).prints("done\n");
        assert_eq!(fake.project.record()["tool_calls"], 0);
    }
}

#[test]
fn an_empty_reply_is_prodded_and_never_passes_for_a_result() {
    for api in BOTH {
        let promise = say("I will call it.").stop(api.pick("tool_use", "tool_calls"));
        Fake::script(api, [say(" \n"), promise, say("done")]).run().exits(0).prints("done\n");
        Fake::script(api, [say("Looking.").bash("true"), say("")]).fails_by("model.empty");
    }
}

#[test]
fn a_reply_may_not_hold_endless_calls() {
    for api in BOTH {
        let with = |count| Fake::script(api, [(0..count).fold(say(""), |turn, _| turn.arguments("{")), say("done")]);
        with(256).run().exits(0);
        with(257).fails_by("model.rejected").says("over 256 tool calls");
    }
}

#[test]
fn all_turns_share_one_connection() {
    for api in BOTH {
        // The server gives each connection a thread.
        let threads = std::sync::Arc::new(std::sync::Mutex::new(std::collections::HashSet::new()));
        let seen = threads.clone();
        let fake = Fake::new(api, move |number, _| {
            seen.lock().unwrap().insert(std::thread::current().id());
            let turn = if number < 5 { bash("true") } else { say("done") };
            crate::support::Reply::ok(super::fake::sse(&turn.events(api)))
        });
        fake.run().exits(0);
        assert_eq!((fake.requests().len(), threads.lock().unwrap().len()), (6, 1));
    }
}
