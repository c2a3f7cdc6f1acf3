//! What the model is sent. Each message is encoded once, and only redacted text or the model's own can be added.

use serde_json::Value;

use super::budget::Prompt;
use super::reply::{Reply, Said};
use super::{anthropic, openai};
use crate::config::Api;
use crate::secret::Redacted;

const DROPPED: &str = "[skillgate dropped this result to fit the context window. \
    If you need it, read it again in smaller parts; do not repeat a call that changed something.]";

pub struct Tool {
    pub name: String,
    pub description: Redacted,
    pub input_schema: Value,
}

pub struct ToolResult {
    /// Of the call that it answers.
    pub id: String,
    pub text: Redacted,
    pub is_error: bool,
}

/// Our side of one exchange.
pub enum Input {
    Text(Redacted),
    Results(Vec<Answer>),
}

pub struct Answer {
    pub id: String,
    pub is_error: bool,
    /// Absent once it is dropped.
    text: Option<Redacted>,
}

impl Answer {
    pub fn text(&self) -> &str {
        match self.text.as_deref() {
            None => DROPPED,
            // Some servers refuse an empty message.
            Some("") => "(no output)",
            Some(text) => text,
        }
    }
}

enum Entry {
    Ours { input: Input, encoded: String },
    Theirs(Said),
}

impl Entry {
    fn encoded(&self) -> &str {
        match self {
            Self::Ours { encoded, .. } => encoded,
            Self::Theirs(said) => &said.message,
        }
    }
}

pub struct Conversation {
    api: Api,
    /// The request from its tools and system text up to its first message.
    opening: String,
    entries: Vec<Entry>,
    measured: Measure,
}

/// The latest request that the provider has counted.
#[derive(Clone, Copy, Default)]
struct Measure {
    entries: usize,
    bytes: usize,
    tokens: u64,
}

impl Conversation {
    pub(super) fn new(api: Api, system: &Redacted, tools: &[Tool]) -> Self {
        let (spec, opening): (fn(&Tool) -> Value, _) = match api {
            Api::Anthropic => (anthropic::tool, anthropic::opening(system)),
            Api::OpenAi => (openai::tool, openai::opening(system)),
        };
        let opening = match tools {
            [] => opening,
            _ => format!(r#""tools":{},{opening}"#, Value::from_iter(tools.iter().map(spec))),
        };
        Self { api, opening, entries: Vec::new(), measured: Measure::default() }
    }

    pub fn say(&mut self, text: Redacted) {
        self.push(Input::Text(text));
    }

    /// Keeps the model's message as it came, thinking and all.
    pub fn hear(&mut self, reply: Reply) {
        self.entries.push(Entry::Theirs(reply.said));
    }

    /// `results` answers every call of the latest reply.
    pub fn answer(&mut self, results: Vec<ToolResult>) {
        let answers =
            results.into_iter().map(|ToolResult { id, text, is_error }| Answer { id, is_error, text: Some(text) });
        self.push(Input::Results(answers.collect()));
    }

    fn push(&mut self, input: Input) {
        self.entries.push(Entry::Ours { encoded: encode(self.api, &input), input });
    }

    /// The body of a request. `settings` is an object with all that is not the conversation.
    pub(super) fn request(&self, settings: &Value) -> String {
        let mut body = settings.to_string();
        body.pop();
        body.reserve(self.size() + self.entries.len() + 128);
        body.extend([",", &self.opening]);
        // The newest mark writes the cache. The one before finds the last turn's entry, however many calls lie between.
        let marked_from = self.entries.len().saturating_sub(3);
        for (index, entry) in self.entries.iter().enumerate() {
            body.push_str(if index > 0 { "," } else { "" });
            match entry {
                Entry::Ours { input, .. } if self.api == Api::Anthropic && index >= marked_from => {
                    body.push_str(&anthropic::input(input, true));
                }
                _ => body.push_str(entry.encoded()),
            }
        }
        body + "]}"
    }

    fn size(&self) -> usize {
        self.opening.len() + self.entries.iter().map(|entry| entry.encoded().len()).sum::<usize>()
    }

    pub(super) fn measure(&mut self, tokens: u64) {
        self.measured = Measure { entries: self.entries.len(), bytes: self.size(), tokens };
    }

    /// The next prompt's tokens: the provider's count for the last one, and a guess for what has changed since.
    pub(super) fn estimate(&self) -> Prompt {
        let (size, Measure { entries, bytes, tokens }) = (self.size(), self.measured);
        let likely = match size.checked_sub(bytes) {
            Some(new) => Prompt::grown(tokens, new).likely,
            None => (tokens as f64 * size as f64 / bytes as f64) as u64,
        };
        // What was dropped may have held few tokens, so it does not lower the most.
        let added = match entries {
            0 => size,
            _ => self.entries[entries..].iter().map(|entry| entry.encoded().len()).sum(),
        };
        Prompt { likely, ..Prompt::grown(tokens, added) }
    }

    /// Drops the oldest results until `share` of the size is left, and tells how many went. Each call keeps an answer.
    /// The model has not seen the newest results, so they go only where nothing else can.
    pub(super) fn shrink(&mut self, share: f64) -> usize {
        let mut excess = (self.size() as f64 * (1.0 - share)) as usize;
        let (newest, mut dropped) = (self.entries.len().saturating_sub(1), 0);
        for (index, entry) in self.entries.iter_mut().enumerate() {
            let Entry::Ours { input, encoded } = entry else { continue };
            let Input::Results(answers) = input else { continue };
            if excess == 0 || (index == newest && dropped > 0) {
                break;
            }
            for answer in answers.iter_mut().filter(|answer| answer.text().len() > DROPPED.len()) {
                if excess > 0 {
                    excess = excess.saturating_sub(answer.text().len() - DROPPED.len());
                    answer.text = None;
                    dropped += 1;
                }
            }
            *encoded = encode(self.api, input);
        }
        if dropped > 0 {
            self.forget_signed_thinking();
        }
        dropped
    }

    /// Claude refuses thinking that follows a message which has changed since.
    fn forget_signed_thinking(&mut self) {
        for entry in &mut self.entries {
            if let Entry::Theirs(said) = entry
                && let Some(unsigned) = said.unsigned.take()
            {
                said.message = unsigned;
            }
        }
    }
}

fn encode(api: Api, input: &Input) -> String {
    match api {
        Api::Anthropic => anthropic::input(input, false),
        Api::OpenAi => openai::input(input),
    }
}
