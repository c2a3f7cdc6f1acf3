//! The run's tools, as the MCP server that Claude Code is given.

use serde_json::{Value, json};

use crate::scope::Scope;
use crate::tools::{MCP_VERSION, Toolbox};

pub const SERVER: &str = "skillgate";
const UNKNOWN_METHOD: i32 = -32601;
/// Past its own, lower limit the CLI would put a result in a file, which none of our tools can read.
const MAX_RESULT: usize = 500_000;

/// What the CLI calls one of our tools.
pub fn full_name(tool: &str) -> String {
    format!("mcp__{SERVER}__{tool}")
}

/// For the system prompt, since skills name tools as the built-in loop does.
pub fn naming() -> String {
    format!("Where the skill names a tool X, call {}.", full_name("X"))
}

pub async fn answer(scope: &Scope, tools: &Toolbox<'_>, message: &Value) -> Option<Value> {
    let (id, method, params) = (message.get("id")?, message["method"].as_str()?, &message["params"]);
    let result = match method {
        "initialize" => json!({
            "protocolVersion": MCP_VERSION,
            "capabilities": { "tools": {} },
            "serverInfo": { "name": SERVER, "version": env!("CARGO_PKG_VERSION") },
        }),
        "ping" => json!({}),
        "tools/list" => {
            let listed = tools.specs().into_iter().map(|spec| {
                json!({
                    "name": spec.name,
                    "description": &*scope.redactor.text(&spec.description),
                    "inputSchema": spec.input_schema,
                    "_meta": { "anthropic/maxResultSizeChars": MAX_RESULT },
                })
            });
            json!({ "tools": Value::from_iter(listed) })
        }
        "tools/call" => {
            let call = params["_meta"]["claudecode/toolUseId"].as_str().map_or_else(|| id.to_string(), str::to_owned);
            let input = params.get("arguments").cloned().unwrap_or_else(|| json!({}));
            let reply = tools.call(&call, params["name"].as_str().unwrap_or_default(), &input).await;
            json!({ "content": [{ "type": "text", "text": &*reply.text }], "isError": reply.is_error })
        }
        _ => {
            let error = json!({ "code": UNKNOWN_METHOD, "message": "Method not found" });
            return Some(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
        }
    };
    Some(json!({ "jsonrpc": "2.0", "id": id, "result": result }))
}
