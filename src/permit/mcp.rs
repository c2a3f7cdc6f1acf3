//! Which servers of `.mcp.json` a run may use, and which of their tools.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Permit, PermittedSecret};
use crate::config::{Config, Duration, MCP_FILE};
use crate::error::{Error, Result};
use crate::finding::{Finding, Severity};
use crate::integrations::{self, Piece, Protocol, Server, Template, Transport};
use crate::secret::{Binding, Place, VariableName, catalog};
use crate::skill::Requirement;

const TIMEOUT: Duration = Duration(std::time::Duration::from_mins(2));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    /// The run goes on without it, where it cannot be had.
    pub optional: bool,
    /// Its host or its program. Absent where `.mcp.json` does not define it.
    pub target: Option<String>,
    pub reads: Vec<String>,
    /// Those of a remote server, which the sandbox cannot use.
    pub secrets: BTreeMap<VariableName, PermittedSecret>,
    pub timeout: Duration,
    /// It may hold a pasted secret, so no record has it.
    #[serde(skip)]
    pub way: Option<Way>,
}

#[derive(Clone, PartialEq)]
pub enum Way {
    Stdio {
        argv: Vec<Template>,
        env: BTreeMap<String, Template>,
    },
    /// `endpoint` is `url` with each variable as its placeholder.
    Remote {
        endpoint: Url,
        url: Template,
        headers: BTreeMap<String, Template>,
    },
}

impl fmt::Debug for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Way")
    }
}

/// What the operator has said of a tool. A server's own annotations count for nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum ToolRule {
    Read,
    /// An index into the permit's `effects`.
    Effect(usize),
}

impl Permit {
    /// An entry of `effects` wins over a pattern of `reads`, and an irreversible one over all.
    pub fn mcp_rule(&self, server: &str, tool: &str) -> Option<ToolRule> {
        let listed = self.effects.iter().enumerate();
        let listed = listed.filter(|(_, rule)| rule.mcp().is_some_and(|it| it.server == server && it.tool == tool));
        let effect = listed.min_by_key(|(_, rule)| !rule.kind.is_irreversible());
        let is_read = self.mcp.get(server)?.reads.iter().any(|pattern| matches(pattern, tool));
        effect.map(|(index, _)| ToolRule::Effect(index)).or(is_read.then_some(ToolRule::Read))
    }

    /// The remote server that might take a request to `url` as its own, however it reads a path.
    pub fn mcp_server_at(&self, url: &Url) -> Option<&str> {
        let segments = |url: &Url| -> Vec<String> {
            let path = percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
            path.split(['/', '\\']).filter(|segment| !segment.is_empty()).map(str::to_owned).collect()
        };
        let covers = |endpoint: &Url| {
            let (own, asked) = (segments(endpoint), segments(url));
            let starts = |(own, asked): (&String, &String)| own.contains('{') || asked.starts_with(own);
            endpoint.host() == url.host() && own.len() <= asked.len() && own.iter().zip(&asked).all(starts)
        };
        let is_there =
            |server: &McpServer| matches!(&server.way, Some(Way::Remote { endpoint, .. }) if covers(endpoint));
        self.mcp.iter().find(|(_, server)| is_there(server)).map(|(name, _)| name.as_str())
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let mut pieces: Vec<_> = rest.split('*').collect();
    let middle = name.strip_prefix(start).and_then(|name| name.strip_suffix(pieces.pop()?));
    middle.and_then(|middle| pieces.iter().try_fold(middle, |left, piece| Some(left.split_once(piece)?.1))).is_some()
}

/// `wanted` are the names under the skill's `mcp`. A stdio server shares the skill's sandbox, so its secrets are added
/// to `requires`. The operator's `settings` are passed in as they are.
pub fn decide(
    wanted: &[String],
    config: &Config,
    settings: &[VariableName],
    requires: &mut Vec<Requirement>,
    findings: &mut Vec<Finding>,
) -> Result<BTreeMap<String, McpServer>> {
    let file = config.mcp_file.clone().filter(|_| !wanted.is_empty()).transpose()?;
    let defined = file.map_or(Ok(Vec::new()), |file| integrations::parse(&file))?;
    let mut servers = BTreeMap::new();
    for word in wanted {
        let (name, optional) = word.strip_suffix('?').map_or((&**word, false), |name| (name, true));
        let entry = config.mcp.get(name).cloned().unwrap_or_default();
        let (reads, timeout) = (entry.reads.0, entry.timeout.unwrap_or(TIMEOUT));
        let mut server = McpServer { optional, target: None, reads, secrets: BTreeMap::new(), timeout, way: None };
        match defined.iter().find(|server| server.id == name && server.enabled) {
            Some(found) => {
                let way = way(found)?;
                let needs = needs(found).filter(|need| !settings.contains(&need.name));
                match &way {
                    Way::Stdio { .. } => {
                        requires.extend(needs.map(|it| Requirement { optional: optional || it.optional, ..it }))
                    }
                    Way::Remote { endpoint, headers, .. } => {
                        for Requirement { name, optional } in needs {
                            let binding = Some(bind(&name, found, endpoint, headers, config)?);
                            server.secrets.entry(name).or_insert(PermittedSecret { optional, binding }).optional &=
                                optional;
                        }
                    }
                }
                (server.target, server.way) = (Some(found.target()), Some(way));
            }
            None => findings.push(undefined(name, optional)),
        }
        servers.insert(name.to_owned(), server);
    }
    Ok(servers)
}

pub fn undefined(name: &str, optional: bool) -> Finding {
    let severity = if optional { Severity::Low } else { Severity::Medium };
    Finding::new(severity, "mcp.undefined", format!("the skill lists the MCP server `{name}`, which {MCP_FILE} lacks"))
        .fix(format!("define it there, or write `{name}?` if the skill can do without"))
}

fn unusable(server: &Server, problem: &str) -> Error {
    Error::invalid("mcp.unusable", format!("the MCP server `{}` {problem}", server.id)).at(server.span.clone())
}

fn way(server: &Server) -> Result<Way> {
    let values = || server.address().into_iter().chain(server.settings().values());
    if values().flat_map(Template::pieces).any(|piece| matches!(piece, Piece::Editor(_))) {
        return Err(unusable(server, "has a value that only an editor can fill in").fix("write ${NAME} or the value"));
    }
    if let Some(key) = ["headersHelper", "envFile", "cwd"].iter().find(|key| server.others.contains_key(**key)) {
        return Err(unusable(server, &format!("has `{key}`, which skillgate does not follow"))
            .fix("use `headers`, `env` and `args`, with ${NAME} for a secret"));
    }
    match server.transport.clone() {
        Transport::Stdio { command, args, env } => Ok(Way::Stdio { argv: [vec![command], args].concat(), env }),
        Transport::Remote { protocol: Protocol::Http, url, headers } => {
            let marked = url.expand(|name| Some(format!("{{{name}}}"))).ok().and_then(|url| url.parse::<Url>().ok());
            let is_fixed = |url: &Url| {
                matches!(url.scheme(), "http" | "https") && url.host_str().is_some_and(|host| !host.contains('{'))
            };
            let endpoint = marked.filter(is_fixed).ok_or_else(|| {
                unusable(server, "has no URL with a fixed host")
                    .fix("write out https:// and the host; a ${NAME} may stand in the path, the query or a header")
            })?;
            Ok(Way::Remote { endpoint, url, headers })
        }
        Transport::Remote { protocol, .. } => Err(unusable(
            server,
            &format!("has the transport `{protocol}`; skillgate speaks streamable HTTP, not legacy SSE or WebSockets"),
        )
        .fix("use `\"type\": \"http\"` with the server's streamable endpoint, which often ends in /mcp")),
    }
}

fn needs(server: &Server) -> impl Iterator<Item = Requirement> {
    let values = server.address().into_iter().chain(server.settings().values());
    values.flat_map(Template::pieces).filter_map(|piece| match piece {
        Piece::Variable { name, default } => {
            Some(Requirement { name: name.parse().ok()?, optional: default.is_some() })
        }
        _ => None,
    })
}

/// A secret goes to the server's host, in the places where the operator's `.mcp.json` has it. One that the config or
/// the catalog knows goes only where they say.
fn bind(
    name: &VariableName,
    server: &Server,
    endpoint: &Url,
    headers: &BTreeMap<String, Template>,
    config: &Config,
) -> Result<Binding> {
    let host = &endpoint[url::Position::BeforeHost..url::Position::AfterPort];
    if catalog::is_runners_own(name) {
        return Err(unusable(server, &format!("asks for {name}, which is the runner's own")).fix("give it its own"));
    }
    let known = config.secrets.get(name).or_else(|| catalog::binding(name));
    if let Some(binding) = known.filter(|binding| binding.hosts.iter().any(|host| host.matches(endpoint))) {
        return Ok(binding.clone());
    }
    if config.knows_secret(name) {
        return Err(unusable(server, &format!("asks for {name}, which is not for {host}"))
            .fix(format!("if it is meant, add {host} to `secrets.{name}.hosts` in skillgate.yml")));
    }
    let mark = format!("{{{name}}}");
    let in_headers = headers.iter().filter(|(_, value)| value.variables().any(|used| used == &**name));
    let in_query = endpoint.query_pairs().filter(|(_, value)| *value == mark);
    let in_path = endpoint.path().split_once(&format!("%7B{name}%7D"));
    let inject = (in_headers.map(|(header, _)| Place::Header(header.to_lowercase())))
        .chain(in_query.map(|(field, _)| Place::Query(field.into_owned())))
        .chain(in_path.map(|(before, _)| Place::Path(format!("{before}{{}}"))));
    let host = host.parse().map_err(|problem: String| unusable(server, &problem))?;
    Ok(Binding { hosts: vec![host], inject: inject.collect() })
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_text_and_all_else_for_itself() {
        assert!(matches("get_*", "get_a") && matches("*", "a") && matches("a*b*c", "abxc") && matches("a", "a"));
        assert!(!matches("get_*", "forget_a") && !matches("a", "ab") && !matches("ab*bc", "abc"));
    }
}
