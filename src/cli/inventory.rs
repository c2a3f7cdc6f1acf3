//! `skillgate mcp inventory`.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::json;

use super::Invocation;
use super::table::table;
use crate::error::{Result, Status};
use crate::integrations::{self, Server, Transport};
use crate::lock::{Lock, Standing};
use crate::text::commas;

const HEAD: [&str; 6] = ["ID", "SOURCE", "TRANSPORT", "COMMAND OR HOST", "DRIFT", "VARIABLES"];

#[derive(Serialize)]
struct Row {
    id: String,
    source: String,
    transport: String,
    command: Option<String>,
    host: Option<String>,
    variables: BTreeSet<String>,
    enabled: bool,
    /// Absent where there is no lock.
    drift: Option<Standing>,
}

pub fn main(invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, console, .. } = invocation;
    let (mut rows, mut findings) = (Vec::new(), Vec::new());
    let lock = Lock::load(repository).map_err(|error| findings.extend(error.findings)).ok().flatten();
    for path in integrations::files(repository) {
        match integrations::read(repository, &path) {
            Ok(servers) => rows.extend(servers.iter().map(|server| row(server, lock.as_ref()))),
            Err(error) => findings.extend(error.findings),
        }
    }
    if invocation.json {
        console.json(&json!({ "servers": rows, "findings": findings }));
    } else {
        findings.iter().for_each(|finding| console.finding(finding));
        match rows.is_empty() {
            true => console.note("No MCP server was found."),
            false => console.say(&table(HEAD, rows.iter().map(cells))),
        }
    }
    Ok(if findings.is_empty() { Status::Ok } else { Status::Invalid }.exit_code())
}

fn row(server: &Server, lock: Option<&Lock>) -> Row {
    let is_local = matches!(server.transport, Transport::Stdio { .. });
    Row {
        id: server.id.clone(),
        source: server.source.clone(),
        transport: server.transport_name(),
        command: is_local.then(|| server.target()),
        host: (!is_local).then(|| server.target()),
        variables: server.variables(),
        enabled: server.enabled,
        drift: lock.map(|lock| lock.standing(server)),
    }
}

fn cells(row: &Row) -> [String; 6] {
    [
        format!("{}{}", row.id, if row.enabled { "" } else { " (disabled)" }),
        row.source.clone(),
        row.transport.clone(),
        commas(row.command.iter().chain(&row.host)),
        row.drift.map_or("no lock".to_owned(), |drift| drift.to_string()),
        commas(&row.variables),
    ]
}
