//! OpenAI Chat Completions, and the dialects of it that OpenRouter, Ollama, llama.cpp and others speak.

use serde_json::{Map, Value, json};

use super::conversation::{Input, Tool};
use super::fault::Fault;
use super::reply::{self, Call, NOTHING_SAID, Reader, Reply, Said, Stop, Usage, append, text_of};
use crate::event::Tokens;

pub const TOKEN_NAMES: [&str; 2] = ["prompt_tokens", "completion_tokens"];

pub fn tool(tool: &Tool) -> Value {
    let function = json!({ "name": tool.name, "description": tool.description, "parameters": tool.input_schema });
    json!({ "type": "function", "function": function })
}

pub fn opening(system: &str) -> String {
    format!(r#""messages":[{},"#, json!({ "role": "system", "content": system }))
}

/// `names` are what the API calls the tokens of the prompt and of the reply.
pub fn usage(usage: &Value, names: [&str; 2]) -> Usage {
    let number = |value: &Value| value.as_u64().unwrap_or(0);
    let ([prompt, reply], details) = (names.map(|name| number(&usage[name])), &usage[format!("{}_details", names[0])]);
    let (cache_read, cache_write) = (number(&details["cached_tokens"]), number(&details["cache_write_tokens"]));
    // Some servers count reasoning in the total alone.
    let output = reply.max(number(&usage["total_tokens"]).saturating_sub(prompt));
    let input = prompt.saturating_sub(cache_read).saturating_sub(cache_write);
    // With the user's own key at OpenRouter, `cost` is only OpenRouter's fee.
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| usage["is_byok"] == true);
    let usd = usage["cost"].as_f64().map(|cost| cost + upstream.unwrap_or(0.0)).filter(|usd| *usd >= 0.0);
    Usage { tokens: Tokens { input, output, cache_read, cache_write }, usd }
}

/// A user message, or a tool message for each result.
pub fn input(input: &Input) -> String {
    match input {
        Input::Text(text) => json!({ "role": "user", "content": text }).to_string(),
        Input::Results(answers) => answers
            .iter()
            .map(|answer| json!({ "role": "tool", "tool_call_id": answer.id, "content": answer.text() }).to_string())
            .collect::<Vec<_>>()
            .join(","),
    }
}

#[derive(Default)]
pub struct Completion {
    text: String,
    refusal: String,
    /// `reasoning` or `reasoning_content`, under the name that the server uses.
    reasoning: Map<String, Value>,
    reasoning_details: Vec<Value>,
    calls: Vec<PartialCall>,
    reason: String,
    usage: Usage,
    is_from_ollama: bool,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    /// Where Gemini keeps its thought signature.
    extra_content: Option<Value>,
}

impl Completion {
    /// `part` is `delta` in a stream and `message` in a whole reply. The two have the same fields.
    fn take(&mut self, chunk: &Value, part: &str) -> Result<(), Fault> {
        if chunk["usage"][TOKEN_NAMES[0]].is_u64() {
            self.usage = usage(&chunk["usage"], TOKEN_NAMES);
        }
        self.is_from_ollama |= chunk["system_fingerprint"] == super::ollama::FINGERPRINT;
        let choice = &chunk["choices"][0];
        Fault::check(chunk).and(Fault::check(choice))?;
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.reason = reason.to_owned();
        }
        let part = &choice[part];
        let items = |name: &str| part[name].as_array().into_iter().flatten();
        self.text.push_str(text_of(&part["content"]));
        self.text.extend(items("content").map(|piece| text_of(&piece["text"])));
        self.refusal.push_str(text_of(&part["refusal"]));
        for name in ["reasoning", "reasoning_content"].into_iter().filter(|name| part[name].is_string()) {
            append(self.reasoning.entry(name).or_insert(Value::Null), &part[name]);
        }
        items("reasoning_details").for_each(|piece| self.add_detail(piece));
        items("tool_calls").try_for_each(|piece| {
            self.add_call(piece);
            reply::bound_calls(self.calls.len())
        })
    }

    /// OpenRouter streams a block of reasoning in pieces, its signature last, and wants it back in one.
    fn add_detail(&mut self, piece: &Value) {
        let Some(fields) = piece.as_object() else { return };
        let body = match text_of(&piece["type"]) {
            "reasoning.text" => "text",
            "reasoning.summary" => "summary",
            _ => return self.reasoning_details.push(piece.clone()),
        };
        let continues = |last: &&mut Value| {
            let starts_anew = !text_of(&last["signature"]).is_empty() && !text_of(&piece[body]).is_empty();
            last["type"] == piece["type"] && last["index"] == piece["index"] && !starts_anew
        };
        let Some(last) = self.reasoning_details.last_mut().filter(continues) else {
            return self.reasoning_details.push(piece.clone());
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
            if name == body { append(&mut last[name], value) } else { last[name] = value.clone() }
        }
    }

    /// Some servers give every call the index 0, or none, so a name under a new id also begins a call.
    fn add_call(&mut self, piece: &Value) {
        let (index, id, name) = (piece["index"].as_u64(), text_of(&piece["id"]), text_of(&piece["function"]["name"]));
        let open = self.calls.iter().rposition(|call| call.index == index).filter(|open| {
            let call = &self.calls[*open];
            let is_whole = || call.arguments.trim_end().ends_with('}') && reply::parse(&call.arguments).is_ok();
            name.is_empty() || call.name.is_empty() || ((id.is_empty() || id == call.id) && !is_whole())
        });
        let open = open.unwrap_or_else(|| {
            self.calls.push(PartialCall { index, ..PartialCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[open];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        match &piece["function"]["arguments"] {
            Value::Null => {}
            Value::String(arguments) => call.arguments.push_str(arguments),
            parsed => call.arguments.push_str(&parsed.to_string()),
        }
        call.extra_content = call.extra_content.take().or(piece.get("extra_content").cloned());
    }

    /// The end of a reply is proof enough that it is whole, where a server gives no reason.
    fn end(&mut self) {
        if self.reason.is_empty() {
            self.reason = "stop".to_owned();
        }
    }

    fn said(&self, tool_calls: Vec<Value>) -> Said {
        let mut message = json!({ "role": "assistant", "content": self.text });
        if !tool_calls.is_empty() {
            message["tool_calls"] = tool_calls.into();
        } else if self.text.trim().is_empty() {
            message["content"] = NOTHING_SAID.into();
        }
        let is_claudes = |detail: &Value| text_of(&detail["format"]).starts_with("anthropic");
        let unsigned = self.reasoning_details.iter().any(is_claudes).then(|| message.to_string());
        if self.reasoning_details.is_empty() {
            self.reasoning.iter().for_each(|(name, reasoning)| message[name] = reasoning.clone());
        } else {
            let is_unfinished = |detail: &Value| {
                is_claudes(detail) && detail["type"] == "reasoning.text" && text_of(&detail["signature"]).is_empty()
            };
            message["reasoning_details"] =
                self.reasoning_details.iter().filter(|detail| !is_unfinished(detail)).cloned().collect();
        }
        Said { message: message.to_string(), unsigned }
    }
}

impl Reader for Completion {
    fn event(&mut self, data: &str) -> Result<bool, Fault> {
        if data == "[DONE]" {
            self.end();
            return Ok(true);
        }
        self.take(&reply::parse(data)?, "delta").map(|()| false)
    }

    fn whole(&mut self, body: &str) -> Result<(), Fault> {
        let completion = reply::parse(body)?;
        self.take(&completion, "message")?;
        self.end();
        if completion["choices"].is_array() { Ok(()) } else { Err(Fault::foreign(body)) }
    }

    fn usage(&self) -> Usage {
        self.usage
    }

    fn is_from_ollama(&self) -> bool {
        self.is_from_ollama
    }

    fn finish(&mut self) -> Result<Reply, Fault> {
        if !self.refusal.is_empty() {
            self.reason = "refusal".to_owned();
        }
        let stop = Stop::of(&self.reason)?;
        let (mut calls, mut tool_calls) = (Vec::new(), Vec::new());
        for partial in &self.calls {
            let call = Call::new(&partial.id, &partial.name, &partial.arguments, &calls);
            let function = json!({ "name": call.name, "arguments": call.handed_back(&partial.arguments) });
            let mut tool_call = json!({ "id": call.id, "type": "function", "function": function });
            partial.extra_content.iter().for_each(|extra| tool_call["extra_content"] = extra.clone());
            tool_calls.push(tool_call);
            calls.push(call);
        }
        let text = format!("{}{}", self.text, self.refusal);
        Ok(Reply { text, calls, stop, reason: self.reason.clone(), said: self.said(tool_calls) })
    }
}
