//! A model that follows a script, in the Anthropic Messages protocol.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{Project, Reply, Server};

pub const KEY: &str = "made-up-model-key-7f3a9c";

/// One reply of the model: its content blocks.
#[derive(Clone)]
pub struct Turn(pub Vec<Value>);

pub fn say(text: &str) -> Turn {
    Turn(vec![json!({ "type": "text", "text": text })])
}

pub fn call(tool: &str, input: Value) -> Turn {
    Turn(vec![json!({ "type": "tool_use", "name": tool, "input": input })])
}

pub fn bash(command: &str) -> Turn {
    call("Bash", json!({ "command": command }))
}

impl Turn {
    /// Both in one reply.
    pub fn and(self, more: Self) -> Self {
        Self([self.0, more.0].concat())
    }

    /// As a stream of events. `number` keeps the ids of tool calls apart.
    pub fn reply(&self, number: usize) -> Reply {
        let usage = json!({ "input_tokens": 100, "output_tokens": 1 });
        let message = json!({
            "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": "claude-sonnet-5", "content": [], "usage": usage,
        });
        let mut events = vec![json!({ "type": "message_start", "message": message })];
        for (index, block) in self.0.iter().enumerate() {
            let (start, delta) = if block["type"] == "text" {
                (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": block["text"] }))
            } else {
                let start = json!({ "type": "tool_use", "id": format!("toolu_{number}_{index}"), "name": block["name"], "input": {} });
                (start, json!({ "type": "input_json_delta", "partial_json": block["input"].to_string() }))
            };
            events.push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
            events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let stop = if self.0.iter().any(|block| block["type"] == "tool_use") { "tool_use" } else { "end_turn" };
        events.push(
            json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": { "output_tokens": 10 } }),
        );
        events.push(json!({ "type": "message_stop" }));
        let stream: String = events
            .iter()
            .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
            .collect();
        Reply::ok(stream).header("content-type", "text/event-stream")
    }
}

pub struct Model {
    pub server: Server,
}

impl Model {
    /// Gives `turns` in order and then says "done". `project` is pointed at it.
    pub fn script(project: &mut Project, turns: impl IntoIterator<Item = Turn>) -> Self {
        let (turns, asked): (Vec<_>, _) = (turns.into_iter().collect(), AtomicUsize::new(0));
        let server = Server::start(move |_| {
            let number = asked.fetch_add(1, Ordering::SeqCst);
            turns.get(number).unwrap_or(&say("done")).reply(number)
        });
        project.set("ANTHROPIC_API_KEY", KEY).set("ANTHROPIC_BASE_URL", server.url());
        Self { server }
    }

    /// The text of each tool result in the latest request.
    pub fn results(&self) -> Vec<String> {
        let request = self.server.received().last().expect("the model was asked").json();
        let blocks = request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|message| message["content"].as_array())
            .flatten();
        let text =
            |block: &Value| block["content"].as_str().or(block["content"][0]["text"].as_str()).unwrap_or("").to_owned();
        blocks.filter(|block| block["type"] == "tool_result").map(text).collect()
    }

    /// All that the model was sent.
    pub fn context(&self) -> String {
        self.server.received().iter().map(|request| request.text()).collect()
    }
}
