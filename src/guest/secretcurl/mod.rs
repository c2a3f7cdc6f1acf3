//! `secretcurl`: the real curl, with placeholders that the broker fills.

mod arguments;

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::layout::PROXY_PORT;
use crate::http::call::{NOTES_HOST, Note, NoteKind, REFUSED, USER};

/// What curl makes of a broker that had no reply to pass on: an HTTP error, an empty reply or a reset.
const SYMPTOMS: [u8; 3] = [22, 52, 56];

pub fn main() -> ExitCode {
    ExitCode::from(call().unwrap_or_else(|error| {
        say(&error.to_string());
        REFUSED
    }))
}

fn call() -> io::Result<u8> {
    let plan = arguments::plan(std::env::args_os().skip(1)).map_err(io::Error::other)?;
    let login = format!("{USER}:{}", crate::text::random_hex(8));
    let proxy = format!("http://{login}@127.0.0.1:{PROXY_PORT}");
    // Variables, unlike options, outlast `--next`.
    let mut curl = Command::new("curl");
    curl.args(plan.arguments).envs(["http_proxy", "https_proxy", "all_proxy"].map(|name| (name, &proxy)));
    let ended = curl.status().map_err(|error| io::Error::other(format!("cannot run curl: {error}")))?;
    let status = ended.code().or(ended.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;

    let notes =
        notes(&login).map_err(|error| io::Error::other(format!("cannot ask the broker how it went: {error}")))?;
    let shown = notes.iter().filter(|note| plan.shows_errors || !matches!(note.kind, NoteKind::Failed(_)));
    shown.for_each(|note| say(&note.text));
    Ok(match notes.last().map(|note| note.kind) {
        _ if notes.iter().any(|note| note.kind == NoteKind::Refused) => REFUSED,
        Some(NoteKind::Failed(fault)) if status == 0 || SYMPTOMS.contains(&status) => fault,
        _ => status,
    })
}

fn notes(login: &str) -> io::Result<Vec<Note>> {
    let login = BASE64_STANDARD.encode(login);
    super::runner::ask(&format!("GET http://{NOTES_HOST}/ HTTP/1.0\r\nproxy-authorization: Basic {login}\r\n\r\n"))
}

fn say(text: &str) {
    let _ = writeln!(io::stderr(), "secretcurl: {text}");
}
