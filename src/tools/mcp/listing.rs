//! What a server says of its tools, and what they give, made fit for a model. None of it is trusted.

use serde_json::{Map, Value, json};

use crate::text::sha256;
use crate::tools::{Spec, Toolbox};

/// The least that providers take.
pub const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 2000;
const MAX_SCHEMA: usize = 16 << 10;

/// `mcp__server__tool`, in the letters that providers take, and unlike any other tool's.
pub fn name(server: &str, tool: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let name = format!("mcp__{server}__{tool}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.len() <= MAX_NAME && !is_taken(&name) {
        return name;
    }
    format!("{name:.55}_{:.8}", sha256(format!("{server}/{tool}")))
}

impl Toolbox<'_> {
    pub(super) fn spec(&self, name: String, listed: &Value) -> Spec {
        let mut description =
            self.screened(&name, &self.cut(listed["description"].as_str().unwrap_or(""), MAX_DESCRIPTION));
        let mut schema = listed["inputSchema"].as_object().cloned().unwrap_or_default();
        if json!(schema).to_string().len() > MAX_SCHEMA {
            description.push_str("\n[Its schema is over 16 KiB, and is left out.]");
            schema.clear();
        }
        // Providers take only a plain object at the top. The server still checks the rest.
        schema.retain(|key, _| !["oneOf", "anyOf", "allOf", "not", "enum", "$schema"].contains(&key.as_str()));
        schema.insert("type".to_owned(), "object".into());
        schema.entry("properties").or_insert(Map::new().into());
        Spec { input_schema: self.cleaned(&name, schema.into()), name, description }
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
    let is_repeated = |structured: &&Value| {
        // The official SDKs wrap a plain value so.
        let wrapped =
            structured.get("result").filter(|_| structured.as_object().map(Map::len) == Some(1) && !parts.is_empty());
        wrapped.is_some()
            || parts.iter().any(|part| serde_json::from_str::<Value>(part).is_ok_and(|it| it == **structured))
    };
    let more = structured.filter(|structured| !is_repeated(structured)).map(Value::to_string);
    parts.extend(more);
    parts.join("\n")
}
