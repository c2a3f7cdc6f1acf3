//! One MCP file's text, read into servers. Pure. No error quotes a value.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{MAX_SERVERS, Protocol, Server, Template, Transport, printable};
use crate::error::{Error, Result};
use crate::finding::Span;
use crate::text::Source;

/// What each kind of file calls its table of servers.
const TABLES: [&str; 3] = ["mcpServers", "servers", "mcp_servers"];

type Read<T> = Result<T, String>;

pub fn parse(source: &Source) -> Result<Vec<Server>> {
    let invalid = |problem: &str, at: usize| {
        Error::invalid("mcp.invalid", format!("{}: {problem}", source.path)).at(span(source, at, 1))
    };
    let document: Result<Value, _> = if source.path.ends_with(".toml") {
        toml::from_str(&source.text).map_err(|error| ("TOML", error.span().map_or(0, |span| span.start)))
    } else {
        jsonc_parser::parse_to_serde_value(&source.text, &Default::default())
            .map_err(|error| ("JSON", error.range().start))
    };
    let mut document = match document {
        Ok(Value::Object(document)) => document,
        Ok(Value::Null) => Map::new(),
        Ok(_) => return Err(invalid("this is not an object", 0).fix("write {\"mcpServers\": {…}}")),
        Err((format, at)) => {
            return Err(invalid(&format!("this is not valid {format}"), at)
                .fix("look for a missing quote or bracket, or a repeated key, at that place"));
        }
    };
    // A plugin's `.mcp.json` is the table itself.
    let is_server = |entry: &Value| entry.get("command").or(entry.get("url")).is_some_and(Value::is_string);
    if source.path.ends_with("mcp.json") && document.values().any(is_server) {
        document = Map::from_iter([(TABLES[0].to_owned(), Value::Object(document))]);
    }
    let mut servers: Vec<Server> = Vec::new();
    for name in TABLES {
        let start = source.text.find(name).unwrap_or(0);
        let entries = table(&mut document, name).map_err(|problem| invalid(&problem, start))?;
        if entries.len() > MAX_SERVERS {
            return Err(invalid(&format!("it has over {MAX_SERVERS} servers"), start).fix("remove some"));
        }
        for (id, entry) in entries {
            let written = [format!("\"{id}\""), format!(".{id}]"), id.clone()];
            let at = written.iter().find_map(|key| source.text[start..].find(key)).map_or(start, |at| start + at);
            let (place, id) = (span(source, at, id.len() + 2), printable(&id));
            let read = match servers.iter().any(|server| server.id == id) {
                true => Err("it is defined twice".to_owned()),
                false => server(id.clone(), entry, place),
            };
            servers.push(read.map_err(|problem| {
                invalid(&format!("the server `{id}`: {problem}"), at)
                    .fix("give it once, with `command`, `args` and `env`, or with `url` and `headers`")
            })?);
        }
    }
    Ok(servers)
}

fn span(source: &Source, at: usize, length: usize) -> Span {
    Span { excerpt: None, ..Span::of(&source.path, &source.text, at..at + length) }
}

fn server(id: String, entry: Value, span: Span) -> Read<Server> {
    let Value::Object(mut entry) = entry else { return Err("it is not an object".to_owned()) };
    let entry = &mut entry;
    let switches = [entry.remove("enabled") == Some(false.into()), entry.remove("disabled") == Some(true.into())];
    let kind = text(entry, "type")?.map(|kind| kind.as_written().trim().to_lowercase());
    let transport = match (text(entry, "command")?, text(entry, "url")?, kind.as_deref()) {
        (Some(command), None, None | Some("stdio")) => stdio(command, entry)?,
        (None, Some(url), None | Some("http" | "streamable-http" | "streamablehttp" | "streamable_http")) => {
            remote(Protocol::Http, url, entry)?
        }
        (None, Some(url), Some("sse")) => remote(Protocol::Sse, url, entry)?,
        (None, Some(url), Some("ws")) => remote(Protocol::WebSocket, url, entry)?,
        (None, None, _) => return Err("it has no `command` and no `url`".to_owned()),
        (Some(_), Some(_), _) => return Err("it has both `command` and `url`".to_owned()),
        _ => return Err("its `type` must be stdio with a command, or http, sse or ws with a URL".to_owned()),
    };
    let others = entry.iter().map(|(key, value)| (key.clone(), Template::new(value.to_string()))).collect();
    Ok(Server { id, source: span.path.clone(), span, enabled: !switches.contains(&true), transport, others })
}

fn stdio(command: Template, entry: &mut Map<String, Value>) -> Read<Transport> {
    let mut env = texts(entry, "env")?;
    // Codex lists the variables that it passes on, each as a name or as a table with one.
    for item in entry.get_mut("env_vars").and_then(Value::as_array_mut).into_iter().flatten() {
        *item = item.get("name").unwrap_or(item).clone();
    }
    env.extend(list(entry, "env_vars")?.iter().map(|name| (name.as_written().to_owned(), reference("", name))));
    Ok(Transport::Stdio { command, args: list(entry, "args")?, env })
}

fn remote(protocol: Protocol, url: Template, entry: &mut Map<String, Value>) -> Read<Transport> {
    let mut headers = texts(entry, "headers")?;
    // Codex's three ways to set one.
    headers.extend(texts(entry, "http_headers")?);
    headers.extend(texts(entry, "env_http_headers")?.into_iter().map(|(header, name)| (header, reference("", &name))));
    let bearer = text(entry, "bearer_token_env_var")?;
    headers.extend(bearer.map(|name| ("Authorization".to_owned(), reference("Bearer ", &name))));
    Ok(Transport::Remote { protocol, url, headers })
}

fn reference(before: &str, name: &Template) -> Template {
    Template::new(format!("{before}${{{}}}", name.as_written()))
}

fn scalar(value: Value, key: &str) -> Read<Template> {
    match value {
        Value::String(text) => Ok(Template::new(text)),
        Value::Number(_) | Value::Bool(_) => Ok(Template::new(value.to_string())),
        _ => Err(format!("`{key}` holds something other than text")),
    }
}

fn text(entry: &mut Map<String, Value>, key: &str) -> Read<Option<Template>> {
    entry.remove(key).filter(|value| !value.is_null()).map(|value| scalar(value, key)).transpose()
}

fn list(entry: &mut Map<String, Value>, key: &str) -> Read<Vec<Template>> {
    match entry.remove(key).unwrap_or_default() {
        Value::Null => Ok(Vec::new()),
        Value::Array(items) => items.into_iter().map(|item| scalar(item, key)).collect(),
        _ => Err(format!("`{key}` is not a list")),
    }
}

fn table(entry: &mut Map<String, Value>, key: &str) -> Read<Map<String, Value>> {
    match entry.remove(key).unwrap_or_default() {
        Value::Null => Ok(Map::new()),
        Value::Object(table) => Ok(table),
        _ => Err(format!("`{key}` is not an object")),
    }
}

fn texts(entry: &mut Map<String, Value>, key: &str) -> Read<BTreeMap<String, Template>> {
    let set = table(entry, key)?.into_iter().filter(|(_, value)| !value.is_null());
    set.map(|(name, value)| Ok((name, scalar(value, key)?))).collect()
}
