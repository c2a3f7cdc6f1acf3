//! Anthropic Messages.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::conversation::{Input, Tool};
use super::fault::Fault;
use super::reply::{self, Call, NOTHING_SAID, Reader, Reply, Said, Stop, Usage, append, text_of};
use crate::event::Tokens;

pub const VERSION: &str = "2023-06-01";

pub fn cache_mark() -> Value {
    json!({ "type": "ephemeral" })
}

pub fn tool(tool: &Tool) -> Value {
    json!({ "name": tool.name, "description": tool.description, "input_schema": tool.input_schema })
}

pub fn opening(system: &str) -> String {
    format!(r#""system":{},"messages":["#, json!([{ "type": "text", "text": system }]))
}

/// Adds what a `usage` says. The counts are running totals, and a later event may leave some out.
pub fn count(tokens: &mut Tokens, usage: &Value) {
    let Tokens { input, output, cache_read, cache_write } = tokens;
    let counts = [
        (input, "input_tokens"),
        (output, "output_tokens"),
        (cache_read, "cache_read_input_tokens"),
        (cache_write, "cache_creation_input_tokens"),
    ];
    for (count, name) in counts {
        *count = usage[name].as_u64().unwrap_or(0).max(*count);
    }
}

/// One user message. `marked` asks for all up to its end to be cached.
pub fn input(input: &Input, marked: bool) -> String {
    let mut blocks: Vec<_> = match input {
        Input::Text(text) => vec![json!({ "type": "text", "text": text })],
        Input::Results(answers) => answers
            .iter()
            .map(|answer| json!({ "type": "tool_result", "tool_use_id": answer.id, "content": answer.text(), "is_error": answer.is_error }))
            .collect(),
    };
    if let Some(last) = blocks.last_mut().filter(|_| marked) {
        last["cache_control"] = cache_mark();
    }
    json!({ "role": "user", "content": blocks }).to_string()
}

#[derive(Default)]
pub struct Message {
    blocks: BTreeMap<u64, Block>,
    reason: String,
    explanation: String,
    tokens: Tokens,
}

struct Block {
    /// An object. It is kept whole, so that a kind or a field that is new to us goes back as it came.
    fields: Value,
    /// The pieces of its `input`.
    arguments: String,
}

impl Message {
    fn open(&mut self, index: u64, fields: Value) {
        if fields["type"].is_string() {
            self.blocks.insert(index, Block { fields, arguments: String::new() });
        }
    }

    fn start(&mut self, message: &Value) {
        for (index, block) in (0..).zip(message["content"].as_array().into_iter().flatten()) {
            self.open(index, block.clone());
        }
        self.note(message, &message["usage"]);
    }

    fn note(&mut self, ending: &Value, usage: &Value) {
        if let Some(reason) = ending["stop_reason"].as_str() {
            self.reason = reason.to_owned();
            self.explanation = text_of(&ending["stop_details"]["explanation"]).to_owned();
        }
        count(&mut self.tokens, usage);
    }
}

impl Block {
    fn extend(&mut self, delta: &Value) {
        match text_of(&delta["type"]) {
            "text_delta" => append(&mut self.fields["text"], &delta["text"]),
            "thinking_delta" => append(&mut self.fields["thinking"], &delta["thinking"]),
            "signature_delta" => self.fields["signature"] = delta["signature"].clone(),
            "input_json_delta" => self.arguments.push_str(text_of(&delta["partial_json"])),
            "citations_delta" => match &mut self.fields["citations"] {
                Value::Array(citations) => citations.push(delta["citation"].clone()),
                none => *none = json!([delta["citation"]]),
            },
            _ => {}
        }
    }

    /// Its JSON, and the call that it is. The input goes back letter for letter, since later signatures cover it.
    fn close(mut self, earlier: &[Call]) -> (String, Option<Call>) {
        let is_call = self.fields["type"] == "tool_use";
        if !is_call && self.arguments.is_empty() {
            return (self.fields.to_string(), None);
        }
        let given = self.fields.as_object_mut().and_then(|fields| fields.remove("input"));
        if let Some(given) = given.filter(|_| self.arguments.is_empty()) {
            self.arguments = given.to_string();
        }
        let call = Call::new(text_of(&self.fields["id"]), text_of(&self.fields["name"]), &self.arguments, earlier);
        if is_call {
            self.fields["id"] = call.id.as_str().into();
        }
        let others = self.fields.to_string();
        (format!(r#"{{"input":{},{}"#, call.handed_back(&self.arguments), &others[1..]), is_call.then_some(call))
    }
}

impl Reader for Message {
    fn event(&mut self, data: &str) -> Result<bool, Fault> {
        if data == "[DONE]" {
            return Ok(true);
        }
        let mut event = reply::parse(data)?;
        Fault::check(&event)?;
        let index = event["index"].as_u64().unwrap_or(0);
        match text_of(&event["type"]) {
            "message_start" => self.start(&event["message"]),
            "content_block_start" => self.open(index, event["content_block"].take()),
            "content_block_delta" => {
                let block = self.blocks.get_mut(&index);
                block
                    .ok_or_else(|| Fault::broken("the reply adds to a block that it never began"))?
                    .extend(&event["delta"]);
            }
            "message_delta" => self.note(&event["delta"], &event["usage"]),
            "message_stop" => return Ok(true),
            _ => {}
        }
        Ok(false)
    }

    fn whole(&mut self, body: &str) -> Result<(), Fault> {
        let message = reply::parse(body)?;
        Fault::check(&message)?;
        if !message["content"].is_array() {
            return Err(Fault::foreign(body));
        }
        self.start(&message);
        Ok(())
    }

    fn usage(&self) -> Usage {
        Usage { tokens: self.tokens, usd: None }
    }

    fn finish(&mut self) -> Result<Reply, Fault> {
        let stop = Stop::of(&self.reason)?;
        reply::bound_calls(self.blocks.values().filter(|block| block.fields["type"] == "tool_use").count())?;
        let (mut text, mut calls, mut all, mut plain) = (String::new(), Vec::new(), Vec::new(), Vec::new());
        for block in std::mem::take(&mut self.blocks).into_values() {
            let kind = text_of(&block.fields["type"]).to_owned();
            let words = if kind == "text" { text_of(&block.fields["text"]) } else { "" };
            text.push_str(words);
            // The API sends these two, and refuses them when they come back.
            let is_blank = kind == "text" && words.trim().is_empty();
            let is_unfinished =
                kind == "thinking" && stop == Stop::Cut && text_of(&block.fields["signature"]).is_empty();
            if is_blank || is_unfinished {
                continue;
            }
            let (json, call) = block.close(&calls);
            calls.extend(call);
            if !matches!(kind.as_str(), "thinking" | "redacted_thinking") {
                plain.push(json.clone());
            }
            all.push(json);
        }
        if plain.is_empty() {
            plain.push(json!({ "type": "text", "text": NOTHING_SAID }).to_string());
            all.extend(plain.clone());
        }
        if stop == Stop::Refused {
            text.push_str(&self.explanation);
        }
        let message = |blocks: &[String]| format!(r#"{{"role":"assistant","content":[{}]}}"#, blocks.join(","));
        let said = Said { message: message(&all), unsigned: (plain.len() < all.len()).then(|| message(&plain)) };
        Ok(Reply { text, calls, stop, reason: self.reason.clone(), said })
    }
}
