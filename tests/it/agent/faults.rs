//! Providers that fail.

use serde_json::{Value, json};

use super::fake::{Api, BOTH, Fake, error, say, sse};
use crate::support::model::KEY;
use crate::support::{Reply, Server};

const HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";

/// A reply with a whole call, less its ending.
fn unfinished(api: Api) -> Vec<Value> {
    let mut events = say("lost").bash("true").events(api);
    events.truncate(events.len() - api.pick(2, 3));
    events
}

#[test]
fn a_busy_provider_is_tried_again_after_the_time_that_it_names() {
    for api in BOTH {
        let fake = Fake::new(api, move |number, _| match number {
            0 => error(api.pick(529, 503), json!({ "message": "Overloaded" })),
            1 => {
                error(429, json!({ "type": "rate_limit_error", "message": "Slow down" })).header("retry-after", "0.123")
            }
            _ => say("done").reply(api),
        });
        fake.run().exits(0).prints("done\n");
        let waits: Vec<_> =
            fake.project.audit("retry").iter().map(|retry| retry["wait_ms"].as_u64().unwrap()).collect();
        assert!(matches!(waits[..], [500..=1000, 123]), "{waits:?}");
    }
}

#[test]
fn retries_end_and_a_wait_of_hours_is_not_begun() {
    for api in BOTH {
        for (status, wait, rule, requests) in
            [(429, 0, "model.busy", 8), (500, 0, "model.unavailable", 4), (429, 7200, "model.busy", 1)]
        {
            let fake = Fake::new(api, move |_, _| Reply::new(status, "<p>Not now</p>").header("retry-after", wait));
            fake.fails_by(rule).says("Not now");
            assert_eq!(fake.requests().len(), requests);
        }
    }
}

#[test]
fn spent_credit_is_told_from_a_bad_login_and_neither_is_retried() {
    let cases = [
        (401, json!({ "type": "authentication_error", "message": "invalid x-api-key" }), "model.login"),
        (403, json!({ "type": "permission_error", "message": "not allowed" }), "model.login"),
        (429, json!({ "type": "insufficient_quota", "message": "You exceeded your current quota" }), "model.quota"),
        (429, json!({ "code": "project_spend_limit_exceeded", "message": "Limit reached" }), "model.quota"),
        (
            429,
            json!({ "type": "rate_limit_error", "details": { "error_code": "enforced_spend_limit_reached" } }),
            "model.quota",
        ),
        (400, json!({ "type": "invalid_request_error", "message": "Your credit balance is too low" }), "model.quota"),
        (400, json!({ "message": "You have reached your specified API usage limits" }), "model.quota"),
        (402, json!({ "code": 402, "message": "This needs more credits, or fewer max_tokens" }), "model.quota"),
        (403, json!({ "code": 403, "message": "Key limit exceeded" }), "model.quota"),
        (403, json!({ "code": 403, "message": "Budget limit exceeded (monthly limit)" }), "model.quota"),
        (404, json!("model 'm' not found"), "model.rejected"),
    ];
    for api in BOTH {
        for (status, body, rule) in cases.clone() {
            let fake = Fake::new(api, move |_, _| error(status, body.clone()));
            fake.fails_by(rule);
            assert_eq!(fake.requests().len(), 1);
        }
    }
}

#[test]
fn a_key_that_the_provider_echoes_is_not_shown_even_where_the_message_is_cut() {
    for padding in [0, 370] {
        let message = format!("{}{KEY}{}", "x".repeat(padding), "y".repeat(5000));
        let fake = Fake::new(Api::OpenAi, move |_, _| error(401, json!({ "message": message })));
        fake.fails_by("model.login").says("[redacted").never_says(&KEY[..16]).never_says(&"y".repeat(500));
        fake.project.assert_never_stored(&KEY[..16]);
    }
    let fake = Fake::script(Api::Anthropic, [say(&format!("It is {KEY}."))]);
    fake.run().exits(0).says("It is [redacted").never_says(KEY);
}

#[test]
fn nothing_of_a_reply_that_breaks_off_is_used_and_it_is_asked_for_again() {
    for api in BOTH {
        let overloaded = api.pick(
            json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } }),
            json!({ "error": { "code": 502, "message": "Provider disconnected" }, "choices": [{ "finish_reason": "error" }] }),
        );
        for ending in [Some(overloaded), Some("{not json".into()), None] {
            let fake = Fake::first(api, unfinished(api).into_iter().chain(ending).collect());
            fake.run().exits(0).prints("done\n");
            assert_eq!(fake.requests()[0]["messages"], fake.requests()[1]["messages"]);
            assert_eq!(fake.project.record()["tool_calls"], 0);
        }
        let fake = Fake::new(api, move |number, _| if number == 0 { Reply::hang_up() } else { say("done").reply(api) });
        fake.run().exits(0).prints("done\n");
    }
}

#[test]
fn an_error_in_mid_stream_that_will_not_pass_ends_the_run() {
    for api in BOTH {
        let spent = json!({ "type": "error", "error": { "type": api.pick("billing_error", "insufficient_quota"), "message": "No" } });
        let fake = Fake::first(api, [unfinished(api), vec![spent]].concat());
        fake.fails_by("model.quota").never_says("lost");
        assert_eq!(fake.requests().len(), 1);
    }
}

#[test]
fn a_stalled_reply_is_given_up_and_a_finished_one_need_not_close() {
    for api in BOTH {
        let fake = Fake::new(api, move |number, _| {
            let events = if number == 1 { unfinished(api) } else { say("done").events(api) };
            let then_silence = Reply::raw(move |out| {
                write!(out, "{HEAD}{}", sse(&events))?;
                std::thread::sleep(std::time::Duration::from_secs(300));
                Ok(())
            });
            if number == 0 { Reply::Hang } else { then_silence }
        });
        let fake =
            fake.config(&format!("providers: {{ {}: {{ idle-timeout: 1s }} }}", api.pick("anthropic", "openai")));
        fake.run().exits(0).prints("done\n");
        let retries = fake.project.audit("retry");
        assert!(retries[..2].iter().all(|retry| retry["reason"].as_str().unwrap().contains("idle-timeout")));
    }
}

#[test]
fn an_endless_reply_ends_the_run() {
    for api in BOTH {
        let fake = Fake::new(api, |_, _| {
            Reply::raw(|out| {
                write!(out, "{HEAD}data: ")?;
                loop {
                    out.write_all(&[b'a'; 1 << 16])?;
                }
            })
        });
        fake.fails_by("model.rejected").says("32 MiB");
    }
}

#[test]
fn the_runs_timeout_cuts_a_reply_short_and_keeps_its_known_cost() {
    let api = Api::Anthropic;
    let fake = Fake::new(api, move |number, _| match number {
        0 => say("So far.").bash("true").reply(api),
        _ => Reply::raw(move |out| {
            write!(out, "{HEAD}{}", sse(&unfinished(api)))?;
            loop {
                std::thread::sleep(std::time::Duration::from_millis(100));
                out.write_all(b"event: ping\ndata: {\"type\":\"ping\"}\n\n")?;
            }
        }),
    });
    let fake = fake.config("limits: { timeout: 8s }");
    fake.run().exits(1);
    assert_eq!(fake.project.run_file("output.md"), "So far.\n");
    assert_eq!(fake.project.record()["tokens"]["input"], 200);
}

#[test]
fn a_redirect_is_not_followed_and_another_apis_reply_is_named() {
    for api in BOTH {
        let elsewhere = Server::start(move |_| say("done").reply(api));
        let url = elsewhere.url();
        Fake::new(api, move |_, _| Reply::new(307, "").header("location", &url)).fails_by("model.rejected").says("307");
        assert!(elsewhere.received().is_empty());
        Fake::new(api, |_, _| Reply::json(200, &json!({ "hello": 1 }))).fails_by("model.rejected").says("`api`");
    }
}

#[test]
fn the_providers_own_word_on_retrying_is_obeyed() {
    let held = json!({ "code": 402, "message": "Wait", "metadata": { "limit_source": "openrouter_in_flight_budget" } });
    let fake = Fake::new(Api::OpenAi, move |number, _| match number {
        0 => error(402, held.clone()).header("retry-after", 100).header("retry-after-ms", 125),
        _ => say("done").reply(Api::OpenAi),
    });
    fake.run().exits(0).prints("done\n");
    assert_eq!(fake.project.audit("retry")[0]["wait_ms"], 125);

    let fake = Fake::new(Api::Anthropic, |_, _| Reply::new(500, "No").header("x-should-retry", false));
    fake.fails_by("model.unavailable");
    assert_eq!(fake.requests().len(), 1);
}

#[test]
fn a_fault_in_llama_cpps_error_field_is_not_taken_for_the_end_of_a_reply() {
    let fake = Fake::new(Api::OpenAi, |number, _| {
        let (start, fault) =
            (sse(&say("lost").events(Api::OpenAi)[..1]), json!({ "code": 500, "message": "It broke" }));
        match number {
            0 => Reply::ok(format!("{start}error: {fault}\n\ndata: [DONE]\n\n")),
            _ => say("done").reply(Api::OpenAi),
        }
    });
    fake.run().exits(0).prints("done\n").says("It broke");
}
