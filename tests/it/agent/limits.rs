//! Turns, dollars and tokens.

use serde_json::json;

use super::fake::{Api, BOTH, Fake, bash, say, stream};

/// A dollar for each 100,000 tokens of prompt or 10,000 of reply.
fn priced(api: Api, limits: &str) -> String {
    let model = api.pick("anthropic/m", "openai/m");
    format!("model: {model}\nprices: {{ {model}: {{ input: 10, output: 100 }} }}\nlimits: {limits}")
}

#[test]
fn a_run_has_its_turns_and_no_more() {
    for api in BOTH {
        let turns = [bash("true"), bash("true"), say("done")];
        Fake::script(api, turns.clone()).config("limits: { turns: 3 }").run().exits(0);
        let fake = Fake::script(api, turns).config("limits: { turns: 2 }");
        fake.fails_by("limit.turns");
        assert_eq!((fake.requests().len(), fake.project.audit("tool_call").len()), (2, 1));
    }
}

#[test]
fn no_call_starts_whose_prompt_would_pass_the_dollar_limit() {
    for api in BOTH {
        let turns = [bash("true").tokens(100_000, 0), bash("true").tokens(100_000, 0), say("done").tokens(100_000, 0)];
        Fake::script(api, turns.clone()).config(&priced(api, "{ usd: 3.1 }")).run().exits(0);
        let fake = Fake::script(api, turns).config(&priced(api, "{ usd: 2.9 }"));
        fake.fails_by("limit.usd");
        fake.assert_cost(2.0);
        // $0.90 is left after the second prompt.
        assert!((8900..9000).contains(&api.ceiling(&fake.requests()[1])));

        let fake = Fake::script(api, [say("done")]).config(&priced(api, "{ usd: 0.001 }"));
        fake.fails_by("limit.usd");
        assert!(fake.requests().is_empty());
    }
}

#[test]
fn a_lost_cache_cannot_take_a_run_past_the_dollar_limit() {
    let run = |usd: f64| {
        let fake = Fake::new(Api::Anthropic, |number, _| {
            if number > 0 {
                return say("done").tokens(100_000, 0).reply(Api::Anthropic);
            }
            let mut events = bash("true").tokens(0, 0).events(Api::Anthropic);
            events[0]["message"]["usage"] = json!({ "input_tokens": 0, "cache_read_input_tokens": 100_000 });
            stream(&events)
        });
        let prices = "prices: { anthropic/m: { input: 10, output: 100, cache-read: 1 } }";
        fake.config(&format!("model: anthropic/m\n{prices}\nlimits: {{ usd: {usd} }}"))
    };
    let (enough, short) = (run(1.2), run(1.0));
    enough.run().exits(0);
    enough.assert_cost(1.1);
    short.fails_by("limit.usd");
    short.assert_cost(0.1);
}

#[test]
fn attempts_that_fail_count_against_the_limit() {
    for api in BOTH {
        let fake = Fake::new(api, move |_, _| {
            let mut events = say("lost").tokens(100_000, 0).events(api);
            *events.last_mut().unwrap() = json!({ "type": "error", "error": { "message": "It broke" } });
            stream(&events)
        });
        let fake = fake.config(&priced(api, "{ usd: 1.5 }"));
        fake.fails_by("limit.usd");
        fake.assert_cost(2.0);
        assert_eq!((fake.requests().len(), &fake.project.record()["turns"]), (2, &json!(0)));
    }
}

#[test]
fn the_built_in_table_prices_cached_tokens_and_long_prompts() {
    let mut events = say("done").tokens(0, 1000).events(Api::Anthropic);
    events[0]["message"]["usage"] =
        json!({ "input_tokens": 1000, "cache_read_input_tokens": 100_000, "cache_creation_input_tokens": 10_000 });
    let fake = Fake::first(Api::Anthropic, events);
    fake.run().exits(0);
    fake.assert_cost(0.002 + 0.02 + 0.025 + 0.01);

    for (prompt, usd) in [(200_000, 0.5 + 0.05 + 0.03), (300_000, 2.0 + 0.1 + 0.045)] {
        let mut events = say("done").tokens(prompt, 1000).events(Api::OpenAi);
        events[2]["usage"]["prompt_tokens_details"] = json!({ "cached_tokens": 100_000 });
        events[2]["usage"]["cost"] = 0.into();
        let fake = Fake::first(Api::OpenAi, events);
        fake.run().exits(0);
        fake.assert_cost(usd);
        assert_eq!(fake.notices("model.price-unknown"), 0);
    }
}

#[test]
fn an_unknown_price_is_said_once_and_tokens_bound_the_run() {
    for api in BOTH {
        let turns = [bash("true").tokens(4000, 0), bash("true").tokens(4000, 0), say("done").tokens(4000, 0)];
        let config = |tokens| format!("model: {}/m\nlimits: {{ tokens: {tokens} }}", api.pick("anthropic", "openai"));
        let fake = Fake::script(api, turns.clone()).config(&config(13_000));
        fake.run().exits(0).says("is unknown");
        assert_eq!((fake.notices("model.price-unknown"), &fake.project.record()["cost_usd"]), (1, &json!(null)));
        let fake = Fake::script(api, turns).config(&config(11_000));
        fake.fails_by("limit.tokens");
        assert_eq!(fake.requests().len(), 2);
    }
}

#[test]
fn a_free_model_is_never_out_of_money() {
    let fake = Fake::script(Api::OpenAi, [bash("true").tokens(9_000_000, 9), say("done")]);
    let fake = fake.config("model: openai/m\nprices: { openai/m: { input: 0, output: 0 } }");
    fake.run().exits(0);
    fake.assert_cost(0.0);
}

#[test]
fn openrouters_bill_bounds_a_model_that_the_table_lacks() {
    let fake = Fake::new(Api::OpenAi, |_, _| {
        let mut events = bash("true").events(Api::OpenAi);
        events.iter_mut().rev().nth(1).unwrap()["usage"]["cost"] = 2.into();
        stream(&events)
    });
    let fake = fake.at_openrouter("model: openrouter/maker/m");
    fake.fails_by("limit.usd");
    fake.assert_cost(4.0);
    assert_eq!(fake.notices("model.price-unknown"), 0);
}

#[test]
fn text_of_one_token_a_byte_cannot_take_a_run_past_the_dollar_limit() {
    let run = |usd: f64| {
        let fake = Fake::new(Api::Anthropic, |number, request| {
            let turn = if number == 0 { bash("printf %29000s | tr ' ' x") } else { say("done") };
            turn.tokens(request.to_string().len() as u64, 0).reply(Api::Anthropic)
        });
        fake.config(&priced(Api::Anthropic, &format!("{{ usd: {usd} }}")))
    };
    run(0.45).run().exits(0);
    let short = run(0.25);
    short.fails_by("limit.usd");
    assert!(short.project.record()["cost_usd"].as_f64().unwrap() < 0.25);
}

#[test]
fn the_latest_claude_models_have_a_price() {
    for (model, usd) in [("opus-5-6", 0.0006), ("sonnet-5-6", 0.0003)] {
        let fake = Fake::script(Api::Anthropic, [say("done")]).config(&format!("model: anthropic/claude-{model}"));
        fake.run().exits(0);
        fake.assert_cost(usd);
    }
}
