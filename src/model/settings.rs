//! The part of a request that is not the conversation. It bends to what a server says that it cannot take. Pure.

use serde_json::{Value, json};

use super::{Model, anthropic};
use crate::config::Api;

const LONGEST_REPLY: u64 = 32_000;
const LONGEST_REPLY_OF_UNKNOWN_MODEL: u64 = 16_000;
const LOWEST_CEILING: u64 = 1000;
const OLD_CEILING_FIELD: &str = "max_tokens";
const NEW_CEILING_FIELD: &str = "max_completion_tokens";

pub struct Settings {
    fields: Value,
    /// The most tokens that a reply may have.
    pub ceiling: u64,
    ceiling_field: &'static str,
    /// The other name for it, until that has been tried.
    spare_field: Option<&'static str>,
}

impl Settings {
    pub fn new(model: &Model) -> Self {
        let provider = &model.provider;
        let mut fields = json!({ "model": model.name.name, "stream": true });
        if provider.api == Api::OpenAi {
            fields["stream_options"] = json!({ "include_usage": true });
        }
        // The other makers' models cache unasked.
        if provider.is("openrouter") && model.name.name.contains("anthropic/") {
            fields["cache_control"] = anthropic::cache_mark();
        }
        let (ceiling_field, spare_field) = match provider.api {
            Api::Anthropic => (OLD_CEILING_FIELD, None),
            Api::OpenAi if provider.is("openai") => (NEW_CEILING_FIELD, Some(OLD_CEILING_FIELD)),
            // Ollama passes over the new name in silence.
            Api::OpenAi => (OLD_CEILING_FIELD, Some(NEW_CEILING_FIELD)),
        };
        let longest = model.tariff.and_then(|tariff| tariff.longest_reply);
        let ceiling = longest.unwrap_or(LONGEST_REPLY_OF_UNKNOWN_MODEL).min(LONGEST_REPLY);
        let ceiling = model.context().map_or(ceiling, |context| ceiling.min(context.div_ceil(4)));
        Self { fields, ceiling, ceiling_field, spare_field }
    }

    pub fn for_reply_of(&self, allowance: u64) -> Value {
        let mut fields = self.fields.clone();
        fields[self.ceiling_field] = allowance.min(self.ceiling).into();
        fields
    }

    /// Changes what `complaint` is about, and tells how. Each change can be made only so often.
    pub fn adapt(&mut self, complaint: &str) -> Option<String> {
        let complaint = complaint.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| complaint.contains(phrase));
        if says(&["stream_options"]) && self.fields.as_object_mut()?.remove("stream_options").is_some() {
            return Some("leaving out stream_options".to_owned());
        }
        // For GPT-5.6, tools and reasoning exclude each other in this API.
        if says(&["reasoning_effort"]) && self.fields.get("reasoning_effort").is_none() {
            self.fields["reasoning_effort"] = "none".into();
            return Some("turning reasoning off".to_owned());
        }
        let is_unknown = says(&["unsupported", "not supported", "unrecognized", "unknown", "not permitted"]);
        if let Some(spare) = self.spare_field.take_if(|_| is_unknown && says(&[self.ceiling_field])) {
            self.ceiling_field = spare;
            return Some(format!("sending {spare}"));
        }
        if says(&[self.ceiling_field, "in the completion", "in the output", "output tokens"])
            && !is_unknown
            && self.ceiling > LOWEST_CEILING
        {
            self.ceiling = (self.ceiling / 2).max(LOWEST_CEILING);
            return Some(format!("asking for replies of at most {} tokens", self.ceiling));
        }
        None
    }
}
