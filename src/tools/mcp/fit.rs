//! A tool's name and schema, in the forms that providers take: one that they do not take fails every request. Pure.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::text::sha256;

/// The least that providers take, of a tool's name and of an argument's.
pub const MAX_NAME: usize = 64;

/// The server's own name for each argument that the model knows by another.
pub type Aliases = BTreeMap<String, String>;

/// `mcp__server__tool`, unlike any other tool's.
pub fn name(server: &str, tool: &str, is_taken: impl Fn(&str) -> bool) -> String {
    plain(&format!("mcp__{server}__{tool}"), "-", &format!("{server}/{tool}"), is_taken)
}

/// `wanted` in letters, digits, `_` and `marks`. Where that will not do, it ends in a digest of `identity`.
fn plain(wanted: &str, marks: &str, identity: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && !marks.contains(c), "_");
    if (1..=MAX_NAME).contains(&name.len()) && !is_taken(&name) {
        return name;
    }
    format!("{name:.55}_{:.8}", sha256(identity))
}

/// A plain object at the top. The server still checks what is left out.
pub fn schema(mut schema: Map<String, Value>) -> (Value, Aliases) {
    schema.retain(|key, _| !["oneOf", "anyOf", "allOf", "not", "enum", "$schema"].contains(&key.as_str()));
    let own = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let (mut properties, mut aliases) = (Map::new(), Aliases::new());
    for (key, property) in &own {
        let shown = plain(key, "-.", key, |name| name != key && own.contains_key(name) || aliases.contains_key(name));
        if shown != *key {
            let required = schema.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten();
            required.filter(|name| **name == **key).for_each(|name| *name = json!(shown));
            aliases.insert(shown.clone(), key.clone());
        }
        properties.insert(shown, property.clone());
    }
    schema.extend([("type".to_owned(), "object".into()), ("properties".to_owned(), properties.into())]);
    let mut schema = schema.into();
    add_items(&mut schema);
    (schema, aliases)
}

/// OpenAI refuses an array that does not say what it holds.
fn add_items(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(add_items),
        Value::Object(fields) => {
            let is_array = |kind: &Value| kind == "array";
            if fields.get("type").is_some_and(|it| is_array(it) || it.as_array().into_iter().flatten().any(is_array)) {
                fields.entry("items").or_insert(json!({}));
            }
            fields.values_mut().for_each(add_items);
        }
        _ => {}
    }
}

/// `arguments` under the server's own names.
pub fn arguments(arguments: &Map<String, Value>, aliases: &Aliases) -> Value {
    arguments.iter().map(|(name, value)| (aliases.get(name).unwrap_or(name).clone(), value.clone())).collect()
}
