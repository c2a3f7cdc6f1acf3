//! The JSON Schema of `skillgate.yml`. Its keys and their descriptions come from the config's own types. The values
//! that are written as text are described here.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{
    Access, Api, Channel, Config, DataClass, Delivery, Duration, EffectKind, GitHubAction, GrantId, McpTool, ModelName,
    NotifyEntry, OnError, Permission, Repo, SearchService, SignerKey, Size, Trigger,
};
use crate::pattern::{HostPattern, HostRoute, METHODS, PathPattern, Route};
use crate::secret::{Place, VariableName, catalog};
use crate::skill::{Egress, Engine, Flag, List, Mode, Requirement};

// The patterns keep to what ECMAScript, Python and Rust read alike, and refuse nothing that the parsers accept.
const NAME: &str = "[A-Za-z_][A-Za-z0-9_]*";
const HOST: &str = r"(?:\*|(?:\*\.)?[^\s,/\\:*@?#]+|\[[0-9A-Fa-f:.]+\])(?::\+?[0-9]+)?";
const ROUTE: &str = r"/[^\s?#]*(?:\s+\S+)?";
pub const URL: &str = r"^\s*[A-Za-z][A-Za-z0-9+.-]*:";

/// In draft 7, which editors know best.
pub fn schema() -> Schema {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(RecursiveTransform(for_editors)).into_generator().into_root_schema_for::<Config>()
}

fn for_editors(schema: &mut Schema) {
    let Some(keys) = schema.as_object_mut() else { return };
    // These speak of Rust's types.
    keys.retain(|key, _| key != "format" && key != "default");
    if let Some(Value::String(description)) = keys.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    // A key with nothing after it is an empty list or map.
    let needs_content = ["required", "minItems", "oneOf"].iter().any(|key| keys.contains_key(*key));
    if let Some(kind) = keys.get_mut("type").filter(|kind| !needs_content && (**kind == "array" || **kind == "object"))
    {
        *kind = json!([kind, "null"]);
    }
}

/// A value that is written as text.
pub trait Form {
    /// Matches it, without anchors.
    fn pattern() -> String;

    /// The usual spellings, which an editor offers.
    fn choices() -> Vec<String> {
        Vec::new()
    }

    /// Matches several, with commas or spaces between them.
    fn several() -> String {
        format!(r"^[\s,]*(?:(?:{})(?:[\s,]+|$))*$", Self::pattern())
    }
}

fn text<T: Form>() -> Schema {
    let any = json_schema!({ "type": "string", "pattern": format!(r"^\s*(?:{})\s*$", T::pattern()) });
    match T::choices() {
        choices if choices.is_empty() => any,
        choices => json_schema!({ "anyOf": [{ "type": "string", "enum": choices }, any] }),
    }
}

/// Matches each of `words` in any letter case, and with `_` for `-`.
fn any_case(words: &[&str]) -> String {
    let class =
        |c: char| if c == '-' { "[-_]".to_owned() } else { format!("[{}{}]", c.to_uppercase(), c.to_lowercase()) };
    let words: Vec<String> = words.iter().map(|word| word.chars().map(class).collect()).collect();
    format!("(?:{})", words.join("|"))
}

macro_rules! forms {
    ($($type:ty => $pattern:expr $(, $method:ident = $value:expr)*;)+) => {$(
        impl Form for $type {
            fn pattern() -> String {
                $pattern.into()
            }
            $(forms!(@$method $value);)*
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                text::<Self>()
            }
        }
    )+};
    (@choices $value:expr) => {
        fn choices() -> Vec<String> {
            $value.into_iter().map(|choice| choice.to_string()).collect()
        }
    };
    (@several $value:expr) => {
        fn several() -> String {
            $value.into()
        }
    };
    ($($words:ty),+) => {
        forms!($($words => any_case(Self::WORDS), choices = Self::WORDS;)+);
    };
}

forms!(Access, Api, Channel, DataClass, Delivery, EffectKind, Engine, GitHubAction, Mode, OnError, Permission);
forms!(SearchService);
forms! {
    Duration => r"\+?(?:[Pp][Tt]?)?[0-9].*[A-Za-z:].*";
    Egress => HOST, choices = catalog::presets();
    GrantId => "[0-9A-Fa-f]{32}";
    HostPattern => HOST;
    HostRoute => format!(r"{}\s+(?:https://)?{HOST}{ROUTE}", any_case(&METHODS));
    McpTool => r"[^\s*/]+/[^\s*]+";
    ModelName => r"[^\s/][^/]*/.*\S";
    PathPattern => r"[^\s\\!][^\\]*", several = r"^[\s,]*(?:[^\s,\\!][^\\]*)?$";
    Place => format!(
        r"{}(?:\s*:)?|{}\s*:\s*\S.*|{}\s*:\s*/.*\{{\}}.*",
        any_case(&["url"]), any_case(&["header", "query", "body"]), any_case(&["path"])
    );
    Repo => r"[A-Za-z0-9_.-]+/(?:\*(?:\.git)?|[A-Za-z0-9_.-]+)";
    Requirement => format!(r"{NAME}\??");
    Route => format!(r"{}\s+{ROUTE}", any_case(&METHODS));
    SignerKey => r"\S+\s+[A-Za-z0-9+/=]{40,}(?:\s[\s\S]*)?";
    Size => r"[0-9.]+\s*(?:[KkMmGgTtPpEe][Ii]?[Bb]?|[Bb])";
    Trigger => format!(r"repository_dispatch\.[A-Za-z0-9_-]+|{}", Self::all().join("|").replace('.', r"\.")),
        choices = Self::all();
    VariableName => NAME;
}

impl Form for String {
    fn pattern() -> String {
        r"[\s\S]*".to_owned()
    }

    fn several() -> String {
        Self::pattern()
    }
}

impl<T: Form + JsonSchema> JsonSchema for List<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("List_of_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["array", "string", "null"], "items": T::json_schema(generator), "pattern": T::several() })
    }
}

impl JsonSchema for Flag {
    fn schema_name() -> Cow<'static, str> {
        "Flag".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["boolean", "string"], "pattern": format!(r"^\s*{}\s*$", any_case(&Self::WORDS.concat())) })
    }
}

pub fn flag_or_entry(generator: &mut SchemaGenerator) -> Schema {
    let mut entry = NotifyEntry::json_schema(generator);
    entry.insert("type".to_owned(), json!(["object"]));
    json_schema!({ "anyOf": [Flag::json_schema(generator), entry] })
}

/// For free text: YAML takes `5` and `true` for other types, and skillgate reads them as they are typed.
pub fn scalar(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": ["string", "number", "boolean", "null"] })
}

/// A chain's `on_error` has a second spelling.
pub fn with_on_error_alias(chain: &mut Schema) {
    if let Some(Value::Object(keys)) = chain.get_mut("properties") {
        keys.extend(keys.get("on_error").cloned().map(|schema| ("on-error".to_owned(), schema)));
    }
}

/// An effect has one of `request`, `mcp` and `github`, and the keys that go with that one.
pub fn with_one_target(effect: &mut Schema) {
    let set = |key: &str| json!({ "required": [key], "properties": { key: { "type": "string" } } });
    let alone = json!({ "properties": { "repos": false, "only-trigger": { "type": "null" } } });
    effect.insert("oneOf".to_owned(), json!([set("request"), set("mcp"), set("github")]));
    effect.insert("anyOf".to_owned(), json!([set("github"), { "allOf": [set("kind"), alone] }]));
}
