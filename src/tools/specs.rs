//! The tools as a model is told of them. Every request carries this text, so it is terse.

use serde_json::{Map, Value, json};

use super::Spec;
use crate::permit::Tool;

pub fn of(tool: Tool) -> Spec {
    let (text, number, flag) = ("string", "integer", "boolean");
    let (description, required, optional): (_, &[_], &[_]) = match tool {
        Tool::Bash => (
            "Run Bash. The working folder and files persist, variables do not. timeout is in ms (default 120000).",
            &["command"],
            &[("timeout", number)],
        ),
        Tool::Read => (
            "Read a text file as numbered lines, from line offset.",
            &["file_path"],
            &[("offset", number), ("limit", number)],
        ),
        Tool::Glob => ("List files that match a glob such as **/*.md.", &["pattern"], &[("path", text)]),
        Tool::Grep => (
            "Search files for a regex. output_mode: content (default), files_with_matches or count.",
            &["pattern"],
            &[("path", text), ("glob", text), ("output_mode", text), ("-i", flag), ("-C", number)],
        ),
        Tool::WebFetch => ("Get a URL as readable text.", &["url"], &[]),
        Tool::WebSearch => ("Search the web.", &["query"], &[]),
        Tool::Write => ("Create or replace a file.", &["file_path", "content"], &[]),
        Tool::Edit => (
            "Replace exact text in a file. old_string must be unique unless replace_all.",
            &["file_path", "old_string", "new_string"],
            &[("replace_all", flag)],
        ),
    };
    let fields = required.iter().map(|name| (*name, text)).chain(optional.iter().copied());
    let properties: Map<String, Value> = fields.map(|(name, kind)| (name.into(), json!({ "type": kind }))).collect();
    let input_schema = json!({ "type": "object", "properties": properties, "required": required });
    Spec { name: tool.to_string(), description: description.to_owned(), input_schema }
}
