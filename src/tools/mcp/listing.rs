//! What a server says of its tools, and what they give, made fit for a model. None of it is trusted.

use serde_json::{Map, Value, json};

use super::fit::{self, Aliases};
use crate::tools::{Spec, Toolbox};

const MAX_DESCRIPTION: usize = 2000;
const MAX_SCHEMA: usize = 16 << 10;

impl Toolbox<'_> {
    pub(super) fn spec(&self, name: String, listed: &Value) -> (Spec, Aliases) {
        let mut description =
            self.screened(&name, &self.cut(listed["description"].as_str().unwrap_or(""), MAX_DESCRIPTION));
        let mut schema = listed["inputSchema"].as_object().cloned().unwrap_or_default();
        if json!(schema).to_string().len() > MAX_SCHEMA {
            description.push_str("\n[Its schema is over 16 KiB, and is left out.]");
            schema.clear();
        }
        // Cleaned first, since a name that the screen has changed must fit too.
        let cleaned = self.cleaned(&name, schema.into());
        let (input_schema, aliases) = fit::schema(cleaned.as_object().cloned().unwrap_or_default());
        (Spec { input_schema, name, description }, aliases)
    }

    fn cleaned(&self, tool: &str, value: Value) -> Value {
        let text = |text: &str| self.screened(tool, &self.scope.redactor.text(text));
        match value {
            Value::String(string) => text(&string).into(),
            Value::Array(items) => items.into_iter().map(|item| self.cleaned(tool, item)).collect(),
            Value::Object(fields) => fields.into_iter().map(|(key, it)| (text(&key), self.cleaned(tool, it))).collect(),
            other => other,
        }
    }
}

/// A call's result. What is not text is named and left out.
pub fn text(result: &Value) -> String {
    let blocks = result["content"].as_array().into_iter().flatten().map(|block| {
        let field = |path: &str| block.pointer(path).and_then(Value::as_str);
        match (field("/text").or(field("/resource/text")), field("/uri")) {
            (Some(text), _) => text.to_owned(),
            (None, Some(uri)) => format!("{} {uri}", field("/name").unwrap_or("link")),
            (None, None) => {
                let kind = field("/mimeType").or(field("/resource/mimeType")).unwrap_or("unknown");
                format!("[Content of the type {kind:.100} is left out.]")
            }
        }
    });
    let mut parts: Vec<_> = blocks.collect();
    // Most servers repeat it as text, and some give only a summary there.
    let structured = result.get("structuredContent").filter(|structured| !structured.is_null());
    let more = structured.filter(|structured| !repeats(&parts, structured)).map(Value::to_string);
    parts.extend(more);
    parts.join("\n")
}

fn repeats(parts: &[String], structured: &Value) -> bool {
    let says = |part: &String, value: &Value| {
        value == part || serde_json::from_str::<Value>(part).is_ok_and(|it| it == *value)
    };
    let is_text = |value: &Value| parts.iter().any(|part| says(part, value));
    // The official SDKs wrap a plain value so, and give each item of a list a block of its own.
    let wrapped = structured.get("result").filter(|_| structured.as_object().map(Map::len) == Some(1));
    let items = wrapped.and_then(Value::as_array).filter(|items| !items.is_empty() && items.len() == parts.len());
    is_text(structured)
        || wrapped.is_some_and(is_text)
        || items.is_some_and(|items| parts.iter().zip(items).all(|(part, item)| says(part, item)))
}
