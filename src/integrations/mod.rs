//! The MCP servers that a repository's files define.

mod parse;
mod template;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::error::Result;
use crate::finding::Span;
use crate::secret::formats;
use crate::text::Source;

pub use parse::parse;
pub use template::{Piece, Template};

const MAX_SERVERS: usize = 1000;

/// It holds the file's values, so it cannot be printed. `target` and `variables` give what can.
#[derive(Clone)]
pub struct Server {
    pub id: String,
    /// The path of the file that defines it.
    pub source: String,
    /// Of its id. It has no excerpt.
    pub span: Span,
    pub enabled: bool,
    pub transport: Transport,
    /// The keys that are not read here, such as `cwd`, `envFile` or `headersHelper`, each as JSON.
    pub others: BTreeMap<String, Template>,
}

#[derive(Clone)]
pub enum Transport {
    Stdio { command: Template, args: Vec<Template>, env: BTreeMap<String, Template> },
    Remote { protocol: Protocol, url: Template, headers: BTreeMap<String, Template> },
}

crate::words! {
    Protocol, "transport" { Http = "http", Sse = "sse", WebSocket = "ws" }
}

/// The paths of the MCP files that the repository has. `.mcp.json` comes first.
pub fn files(repository: &Path) -> Vec<String> {
    let entries = repository.join(".claude").read_dir().into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name().display().to_string());
    let settings: BTreeSet<_> = names.filter(|name| name.starts_with("settings") && name.ends_with(".json")).collect();
    let paths = [".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json"].map(str::to_owned).into_iter();
    let paths = paths.chain(settings.iter().map(|name| format!(".claude/{name}")));
    paths.chain([".codex/config.toml".to_owned()]).filter(|path| repository.join(path).is_file()).collect()
}

/// One of `files`.
pub fn read(repository: &Path, path: &str) -> Result<Vec<Server>> {
    parse(&Source::read(&repository.join(path), path)?)
}

/// Every server, in the order of `files`. Two files may define the same id.
pub fn load(repository: &Path) -> Result<Vec<Server>> {
    Ok(files(repository).iter().map(|path| read(repository, path)).collect::<Result<Vec<_>>>()?.concat())
}

impl Server {
    pub fn transport_name(&self) -> String {
        match &self.transport {
            Transport::Stdio { .. } => "stdio".to_owned(),
            Transport::Remote { protocol, .. } => protocol.to_string(),
        }
    }

    /// The command and its arguments, or the URL.
    pub fn address(&self) -> Vec<&Template> {
        match &self.transport {
            Transport::Stdio { command, args, .. } => [command].into_iter().chain(args).collect(),
            Transport::Remote { url, .. } => vec![url],
        }
    }

    /// Its environment, or its headers.
    pub fn settings(&self) -> &BTreeMap<String, Template> {
        match &self.transport {
            Transport::Stdio { env, .. } => env,
            Transport::Remote { headers, .. } => headers,
        }
    }

    /// The names of the variables that it is given or refers to.
    pub fn variables(&self) -> BTreeSet<String> {
        let values = self.address().into_iter().chain(self.settings().values()).chain(self.others.values());
        let given = self.settings().keys().filter(|_| matches!(self.transport, Transport::Stdio { .. }));
        values.flat_map(Template::variables).chain(given.map(String::as_str)).map(without_keys).collect()
    }

    /// The program or the host, without arguments, login, path, query or a variable's default.
    pub fn target(&self) -> String {
        let bare = |piece| match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Variable { name, .. } | Piece::Editor(name) => format!("${{{name}}}"),
        };
        let text: String = self.address()[0].pieces().into_iter().map(bare).collect();
        let target = match self.transport {
            // Some write a whole command line here. After an assignment, no word is sure not to be part of its value.
            Transport::Stdio { .. } => text.split_whitespace().next().filter(|word| !word.contains("://")),
            Transport::Remote { .. } => host_of(&text),
        };
        let is_plain = |text: &&str| text.chars().all(|c| c.is_alphanumeric() || "-_.:/\\[]${}~+@".contains(c));
        target.filter(is_plain).map_or(NOT_SHOWN.to_owned(), without_keys)
    }
}

const NOT_SHOWN: &str = "(not shown)";

fn host_of(url: &str) -> Option<&str> {
    let rest = url.trim().split_once("://").map(|(_, rest)| rest).or(url.starts_with("${").then_some(url))?;
    let (authority, after) = rest.split_at(rest.find(['/', '?', '#', '\\']).unwrap_or(rest.len()));
    // A password with a slash in it makes the login look like the host.
    let is_doubtful = after.contains('@') && (authority.contains([':', '@']) || !authority.contains('.'));
    authority.rsplit('@').next().filter(|_| !is_doubtful)
}

/// Some services put the key in the host's name, and some people where a variable's name belongs.
fn without_keys(name: &str) -> String {
    let name = printable(name);
    let is_key = |part: &&str| part.len() >= 20 && part.contains(|c: char| c.is_ascii_digit());
    let keys = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_key);
    keys.fold(name.clone(), |name, key| name.replace(key, "*"))
}

/// A name, unless someone has pasted a value in its place.
pub fn printable(name: &str) -> String {
    let is_value = name.contains('=') || name.contains(": ") || !formats::find(name.as_bytes()).is_empty();
    if is_value { NOT_SHOWN.to_owned() } else { name.replace(char::is_control, "\u{fffd}") }
}
