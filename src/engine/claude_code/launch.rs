//! How the CLI is started: with no tool, setting, memory or traffic of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde_json::json;

use super::ClaudeCode;
use super::tools::SERVER;
use crate::error::{Context, Result};
use crate::guest::layout::{MCP_BRIDGE, PROXY_PORT};
use crate::model::{Model, SUBSCRIPTION};
use crate::sandbox::Setup;
use crate::stage::Mount;

const PROGRAM: &str = "/skillgate/claude";
const SYSTEM_FILE: &str = "/skillgate/system.md";
const MCP_FILE: &str = "/skillgate/mcp.json";
/// In milliseconds, near the most that a JavaScript timer takes. The run's own timeouts come first.
const NEVER: &str = "2000000000";

const VARIABLES: &[(&str, &str)] = &[
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // Otherwise `@/path` in a prompt sends that file.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_MAX_RETRIES", "0"),
    // On a subscription it would cache for an hour, which costs more than the price table says.
    ("FORCE_PROMPT_CACHING_5M", "1"),
    ("ENABLE_TOOL_SEARCH", "false"),
    ("MCP_CONNECTION_NONBLOCKING", "false"),
    // Results are capped already.
    ("MAX_MCP_OUTPUT_TOKENS", "1000000"),
    ("CLAUDE_ENABLE_STREAM_WATCHDOG", "0"),
    ("API_FORCE_IDLE_TIMEOUT", "0"),
    // It gets each reply whole, and would give up after 5 minutes. It takes no more than these 30.
    ("CLAUDE_STREAM_IDLE_TIMEOUT_MS", "1800000"),
    ("API_TIMEOUT_MS", NEVER),
    ("CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS", NEVER),
    ("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", NEVER),
    ("MCP_TOOL_TIMEOUT", NEVER),
    ("MCP_TIMEOUT", "120000"),
    ("MCP_CONNECT_TIMEOUT_MS", "120000"),
];

pub fn setup(claude: &ClaudeCode, system: &str, stand_in: &str) -> Result<Setup> {
    let own = std::env::current_exe().context("cannot find skillgate's own binary")?;
    let mounts = [(claude.program.clone(), PROGRAM), (own, MCP_BRIDGE)];
    let credential = if claude.model.is_by_subscription() { SUBSCRIPTION } else { "ANTHROPIC_API_KEY" };
    let base = format!("http://127.0.0.1:{PROXY_PORT}");
    let for_run =
        [("ANTHROPIC_BASE_URL", &*base), (credential, stand_in), ("ANTHROPIC_DEFAULT_HAIKU_MODEL", claude.model.id())];
    let variables = VARIABLES.iter().copied().chain(for_run);
    let servers = json!({ "mcpServers": { SERVER: { "command": MCP_BRIDGE } } });
    Ok(Setup {
        mounts: mounts.map(|(source, target)| Mount { source, target: target.into(), writable: false }).into(),
        variables: variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect::<BTreeMap<_, _>>(),
        files: vec![(SYSTEM_FILE.to_owned(), system.into()), (MCP_FILE.to_owned(), servers.to_string().into())],
        ..Setup::default()
    })
}

pub fn command(model: &Model) -> Vec<OsString> {
    let (model, allowed) = (format!("--model={}", model.id()), format!("mcp__{SERVER}"));
    let words: [&[&str]; 6] = [
        &[PROGRAM, "--print", &model, "--system-prompt-file", SYSTEM_FILE],
        &["--tools", "", "--mcp-config", MCP_FILE, "--strict-mcp-config"],
        &["--allowedTools", &allowed, "--permission-mode", "dontAsk"],
        &["--setting-sources", "", "--disable-slash-commands"],
        &["--no-session-persistence"],
        &["--output-format", "json"],
    ];
    words.concat().into_iter().map(OsString::from).collect()
}
