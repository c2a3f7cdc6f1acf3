//! A provider of either protocol that streams in small pieces, and a project that uses it.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::model::KEY;
use crate::support::{Ended, Project, Reply, Server};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Anthropic,
    OpenAi,
}

pub const BOTH: [Api; 2] = [Api::Anthropic, Api::OpenAi];

impl Api {
    pub fn pick<T>(self, anthropic: T, openai: T) -> T {
        if self == Self::Anthropic { anthropic } else { openai }
    }

    pub fn ceiling(self, request: &Value) -> u64 {
        request[self.pick("max_tokens", "max_completion_tokens")].as_u64().unwrap()
    }
}

/// One reply, in no protocol yet.
#[derive(Clone)]
pub struct Turn {
    text: String,
    /// The arguments of each call of Bash.
    calls: Vec<String>,
    stop: Option<&'static str>,
    tokens: (u64, u64),
}

pub fn say(text: &str) -> Turn {
    Turn { text: text.to_owned(), calls: Vec::new(), stop: None, tokens: (100, 10) }
}

pub fn bash(command: &str) -> Turn {
    say("").bash(command)
}

impl Turn {
    pub fn bash(self, command: &str) -> Self {
        self.arguments(&json!({ "command": command }).to_string())
    }

    pub fn arguments(mut self, arguments: &str) -> Self {
        self.calls.push(arguments.to_owned());
        self
    }

    pub fn stop(self, reason: &'static str) -> Self {
        Self { stop: Some(reason), ..self }
    }

    pub fn tokens(self, input: u64, output: u64) -> Self {
        Self { tokens: (input, output), ..self }
    }

    pub fn events(&self, api: Api) -> Vec<Value> {
        let usual =
            if self.calls.is_empty() { api.pick("end_turn", "stop") } else { api.pick("tool_use", "tool_calls") };
        let (stop, (input, output)) = (self.stop.unwrap_or(usual), self.tokens);
        let id = |index| format!("call_{index}_{}", fastrand::u32(..));
        let mut events = Vec::new();
        if api == Api::OpenAi {
            events.extend(pieces(&self.text).map(|piece| delta(json!({ "content": piece }))));
            for (index, arguments) in self.calls.iter().enumerate() {
                let start =
                    json!({ "index": index, "id": id(index), "type": "function", "function": { "name": "Bash" } });
                let more = pieces(arguments).map(|piece| json!({ "index": index, "function": { "arguments": piece } }));
                events.extend([start].into_iter().chain(more).map(|call| delta(json!({ "tool_calls": [call] }))));
            }
            events.push(json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": stop }], "usage": null }));
            events.push(json!({ "choices": [], "usage": { "prompt_tokens": input, "completion_tokens": output } }));
            events.push("[DONE]".into());
            return events;
        }
        let text = pieces(&self.text).map(|piece| json!({ "type": "text_delta", "text": piece }));
        let mut blocks = vec![(json!({ "type": "text", "text": "" }), text.collect())];
        blocks.extend(self.calls.iter().enumerate().map(|(index, arguments)| {
            let deltas = pieces(arguments).map(|piece| json!({ "type": "input_json_delta", "partial_json": piece }));
            (json!({ "type": "tool_use", "id": id(index), "name": "Bash", "input": {} }), deltas.collect())
        }));
        message(blocks, stop, json!({ "input_tokens": input }), output)
    }

    pub fn reply(&self, api: Api) -> Reply {
        stream(&self.events(api))
    }
}

fn pieces(text: &str) -> impl Iterator<Item = String> {
    text.chars().collect::<Vec<_>>().chunks(7).map(String::from_iter).collect::<Vec<_>>().into_iter()
}

/// A chunk of Chat Completions.
pub fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] })
}

/// The events of an Anthropic message. Each block is its start and its deltas.
pub fn message(blocks: Vec<(Value, Vec<Value>)>, stop: &str, usage: Value, output: u64) -> Vec<Value> {
    let mut events = vec![json!({ "type": "message_start", "message": { "content": [], "usage": usage } })];
    events.push(json!({ "type": "ping" }));
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        events.extend(
            deltas.iter().map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.push(
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": { "output_tokens": output } }),
    );
    events.push(json!({ "type": "message_stop" }));
    events
}

pub fn sse(events: &[Value]) -> String {
    let event = |event: &Value| match (event.as_str(), event["type"].as_str()) {
        (Some(word), _) => format!("data: {word}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        _ => format!("data: {event}\n\n"),
    };
    events.iter().map(event).collect()
}

pub fn stream(events: &[Value]) -> Reply {
    Reply::chunks(sse(events).as_bytes().chunks(61)).header("content-type", "text/event-stream")
}

pub fn error(status: u16, error: Value) -> Reply {
    Reply::json(status, &json!({ "type": "error", "error": error }))
}

pub struct Fake {
    pub project: Project,
    pub server: Server,
}

impl Fake {
    /// `answer` gets each request's number, from 0, and its body. The skill is `job`.
    pub fn new(api: Api, answer: impl Fn(usize, &Value) -> Reply + Send + Sync + 'static) -> Self {
        let asked = AtomicUsize::new(0);
        let server = Server::start(move |request| match flaw(&request.json()) {
            Some(flaw) => error(400, json!({ "type": "invalid_request_error", "message": flaw })),
            None => answer(asked.fetch_add(1, Ordering::SeqCst), &request.json()),
        });
        let mut project = Project::new();
        project.skill("job", "", "Do the job.");
        project.set(api.pick("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), KEY);
        project.set(api.pick("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"), server.url());
        Self { project, server }
    }

    /// Gives `turns` in order, and then the last for ever.
    pub fn script(api: Api, turns: impl Into<Vec<Turn>>) -> Self {
        let turns = turns.into();
        Self::new(api, move |number, _| turns[number.min(turns.len() - 1)].reply(api))
    }

    /// Gives the events as its first reply, and then says "done".
    pub fn first(api: Api, events: Vec<Value>) -> Self {
        Self::new(api, move |number, _| if number == 0 { stream(&events) } else { say("done").reply(api) })
    }

    /// Makes it OpenRouter, at OpenRouter's own address.
    pub fn at_openrouter(mut self, config: &str) -> Self {
        self.project.set("OPENAI_API_KEY", "").set("OPENROUTER_API_KEY", KEY);
        self.project.config(&format!("{config}\nhosts:\n{}", self.server.hosts(&["openrouter.ai"])));
        self
    }

    pub fn config(self, yaml: &str) -> Self {
        self.project.config(yaml);
        self
    }

    pub fn run(&self) -> Ended {
        self.project.run("job")
    }

    pub fn requests(&self) -> Vec<Value> {
        self.server.received().iter().map(|request| request.json()).collect()
    }

    /// The text of each tool result in the latest request.
    pub fn results(&self) -> Vec<String> {
        let request = self.requests().pop().unwrap();
        let parts = request["messages"].as_array().unwrap().iter().flat_map(parts);
        parts.filter(|part| answered(part).is_some()).map(|part| part["content"].as_str().unwrap().to_owned()).collect()
    }

    /// The model's messages in the latest request.
    pub fn handed_back(&self) -> Vec<Value> {
        let request = self.requests().pop().unwrap();
        request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "assistant")
            .cloned()
            .collect()
    }

    pub fn notices(&self, rule: &str) -> usize {
        self.project.audit("notice").iter().filter(|notice| notice["rule"] == rule).count()
    }

    #[track_caller]
    pub fn fails_by(&self, rule: &str) -> Ended {
        let ended = self.run().exits(1);
        assert_eq!(self.project.record()["findings"][0]["rule"], rule, "{ended}");
        ended
    }

    #[track_caller]
    pub fn assert_cost(&self, usd: f64) {
        let cost = self.project.record()["cost_usd"].as_f64().unwrap();
        assert!((cost - usd).abs() < 1e-9, "it cost {cost}, not {usd}");
    }
}

fn parts(message: &Value) -> Vec<&Value> {
    let lists = [&message["content"], &message["tool_calls"]];
    [message].into_iter().chain(lists.into_iter().filter_map(Value::as_array).flatten()).collect()
}

fn answered(part: &Value) -> Option<&Value> {
    part.get("tool_use_id").or(part.get("tool_call_id"))
}

/// Why a provider would refuse this request.
fn flaw(request: &Value) -> Option<&'static str> {
    let mut open = Vec::new();
    for message in request["messages"].as_array().unwrap() {
        if message["role"] == "assistant" && !open.is_empty() {
            return Some("a call has no result");
        }
        if message["content"] == json!([]) || (message["content"] == "" && message["tool_calls"].is_null()) {
            return Some("a message is empty");
        }
        for part in parts(message) {
            if part["type"] == "text" && part["text"].as_str().unwrap().trim().is_empty() {
                return Some("a text block is empty");
            }
            if part["type"] == "tool_use" || part["type"] == "function" {
                let arguments = part["function"]["arguments"].as_str().and_then(|text| serde_json::from_str(text).ok());
                if !arguments.as_ref().unwrap_or(&part["input"]).is_object() || open.contains(&&part["id"]) {
                    return Some("a call is malformed");
                }
                open.push(&part["id"]);
            }
            if answered(part).is_some_and(|id| open.is_empty() || open.remove(0) != id) {
                return Some("a result has no call");
            }
        }
    }
    if request.to_string().matches("\"cache_control\":").count() > 4 {
        return Some("there are over 4 cache marks");
    }
    (!open.is_empty()).then_some("a call has no result")
}
