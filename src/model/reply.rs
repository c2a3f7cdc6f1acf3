//! A model's reply, in terms that both protocols share.

use serde_json::Value;

use super::fault::Fault;
use crate::event::Tokens;

pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
    pub stop: Stop,
    /// The provider's own word for `stop`.
    pub reason: String,
    pub(super) said: Said,
}

/// A reply as the provider wants it handed back, in JSON.
pub struct Said {
    pub message: String,
    /// The same without thinking whose signature covers all that came before it. Absent where there is none.
    pub unsigned: Option<String>,
}

/// Stands in for an empty reply, which providers send but do not take back.
pub const NOTHING_SAID: &str = "(no reply)";

pub struct Call {
    pub id: String,
    pub name: String,
    /// An object, or why the arguments are not one.
    pub input: Result<Value, String>,
}

impl Call {
    /// Local servers leave ids out or repeat them, and a result finds its call by nothing else.
    pub(super) fn new(id: &str, name: &str, arguments: &str, earlier: &[Self]) -> Self {
        let is_usable = !id.is_empty() && earlier.iter().all(|call| call.id != id);
        let id = if is_usable { id.to_owned() } else { format!("call_{}", crate::text::random_hex(8)) };
        let input = match serde_json::from_str(if arguments.trim().is_empty() { "{}" } else { arguments }) {
            Ok(object @ Value::Object(_)) => Ok(object),
            Ok(_) => Err("its arguments are not a JSON object".to_owned()),
            Err(error) => Err(format!("its arguments are not valid JSON: {error}")),
        };
        Self { id, name: name.to_owned(), input }
    }

    /// What to hand back as its arguments: servers refuse a history that holds broken ones.
    pub(super) fn handed_back<'a>(&self, arguments: &'a str) -> &'a str {
        if self.input.is_ok() && !arguments.trim().is_empty() { arguments } else { "{}" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Some servers say this of a reply that calls tools, too.
    Finished,
    ToolUse,
    /// It reached the limit on one reply.
    Cut,
    Paused,
    ContextFull,
    Refused,
    Unknown,
}

impl Stop {
    /// Gateways pass on one protocol's words in the other, so there is one list.
    pub(super) fn of(reason: &str) -> Result<Self, Fault> {
        Ok(match reason.to_lowercase().as_str() {
            "end_turn" | "stop_sequence" | "stop" | "eos" => Self::Finished,
            "tool_use" | "tool_calls" | "function_call" => Self::ToolUse,
            "max_tokens" | "length" => Self::Cut,
            "pause_turn" => Self::Paused,
            "model_context_window_exceeded" | "model_length" => Self::ContextFull,
            "refusal" | "content_filter" => Self::Refused,
            "" => return Err(Fault::broken("the reply broke off")),
            "error" | "schema_enforcement_failed" | "insufficient_system_resource" => {
                return Err(Fault::broken(format!("the reply ended with `{reason}`")));
            }
            _ => Self::Unknown,
        })
    }
}

/// What the provider has said of a call's cost so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub tokens: Tokens,
    pub usd: Option<f64>,
}

impl Usage {
    /// The prompt's tokens, if the provider has counted them.
    pub fn prompt(self) -> Option<u64> {
        Some(Tokens { output: 0, ..self.tokens }.total()).filter(|tokens| *tokens > 0)
    }
}

/// Puts one reply together from what arrives.
pub trait Reader: Send {
    /// Takes one event's data, and tells whether it was the last.
    fn event(&mut self, data: &str) -> Result<bool, Fault>;
    /// Takes the body of a server that does not stream.
    fn whole(&mut self, body: &str) -> Result<(), Fault>;
    fn usage(&self) -> Usage;
    fn finish(&mut self) -> Result<Reply, Fault>;
    fn is_from_ollama(&self) -> bool {
        false
    }
}

pub fn bound_calls(count: usize) -> Result<(), Fault> {
    const MAX_CALLS: usize = 256;
    if count > MAX_CALLS { Err(Fault::rejected(format!("the reply has over {MAX_CALLS} tool calls"))) } else { Ok(()) }
}

/// An event or a body, which is an object in both protocols.
pub fn parse(data: &str) -> Result<Value, Fault> {
    match serde_json::from_str::<Value>(data) {
        Ok(object) if object.is_object() => Ok(object),
        _ => Err(Fault::broken(format!("the reply is not a JSON object: {data}"))),
    }
}

pub fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

/// Adds a streamed piece to a string that may not be there yet.
pub fn append(whole: &mut Value, piece: &Value) {
    match (whole, piece) {
        (Value::String(whole), Value::String(piece)) => whole.push_str(piece),
        (whole, Value::String(_)) => *whole = piece.clone(),
        _ => {}
    }
}
