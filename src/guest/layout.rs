//! Where things are, as seen from inside the sandbox.

/// The stage, and the working folder of every command.
pub const WORKSPACE: &str = "/workspace";
/// A copy of the skill's folder, where that lies outside the stage.
pub const SKILL: &str = "/skillgate/skill";
/// First on `PATH`. It holds a link to this binary for each of `HELPERS`.
pub const BIN: &str = "/skillgate/bin";
/// Also linked at the top of the stage, since skills call them as `./NAME`.
pub const HELPERS: &[&str] = &["notify", "secretcurl"];
/// The run's certificate authority. It is mounted as the system's bundle too.
pub const TRUST_FILE: &str = "/skillgate/ca.pem";
/// The event that triggered the run, where there is one.
pub const EVENT_FILE: &str = "/skillgate/event.json";
/// It holds `NAME.md` for each skill whose output a chain hands on.
pub const INPUTS: &str = "/skillgate/inputs";
/// The broker, on the sandbox's own loopback.
pub const PROXY_PORT: u16 = 3128;
/// This binary, under the name that makes it process 1.
pub const GUEST: &str = "/skillgate/guest";
/// No file is there: the guest takes the name as an order to run a file tool.
pub const FILE_TOOL: &str = "/skillgate/file-tool";
/// This binary in Claude Code's sandbox, under the name that makes it the run's MCP server.
pub const MCP_BRIDGE: &str = "/skillgate/mcp-bridge";
/// Private and empty at the start, as `TMP` is.
pub const HOME: &str = "/home/sandbox";
pub const TMP: &str = "/tmp";
/// Programs that read-only mode replaces with a refusal.
pub const WRITE_MODE_ONLY: &[&str] = &["git", "gh"];
