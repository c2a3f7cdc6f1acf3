//! An MCP server that is a process in the skill's sandbox.

use std::ffi::OsString;
use std::path::Path;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;

use super::client::{Heard, MAX_MESSAGE, broken, hear};
use crate::error::{Error, Result};
use crate::guest::layout::{PROXY_PORT, WORKSPACE};
use crate::http::call::USER;
use crate::sandbox::{Job, Piece, Sandbox, Stream, ended};
use crate::scope::Scope;

const MAX_LAST_WORDS: usize = 1000;

pub struct Stdio<'a> {
    scope: &'a Scope,
    name: String,
    job: Job<'a>,
    input: Sender,
    /// What it has yet to be sent, and what it has sent that is not yet read.
    unsent: Vec<u8>,
    unread: Vec<u8>,
    /// The end of its standard error.
    last_words: Vec<u8>,
    /// Why it is of no more use.
    ending: Option<Error>,
}

impl<'a> Stdio<'a> {
    pub fn start(
        name: &str,
        scope: &'a Scope,
        sandbox: &'a Sandbox,
        argv: Vec<String>,
        env: Vec<(String, String)>,
    ) -> Result<Self> {
        // As this user, its placeholders are filled as secretcurl's are.
        let proxy = format!("http://{USER}:@127.0.0.1:{PROXY_PORT}");
        let proxies = ["https_proxy", "HTTPS_PROXY"].map(|name| (name.to_owned(), proxy.clone()));
        let assignments = env.into_iter().chain(proxies).map(|(name, value)| format!("{name}={value}"));
        let argv: Vec<_> =
            ["env", "--"].map(String::from).into_iter().chain(assignments).chain(argv).map(OsString::from).collect();
        let (job, input) = sandbox.converse(&argv, Path::new(WORKSPACE))?;
        let (unsent, unread, last_words) = Default::default();
        Ok(Self { scope, name: format!("mcp {name}"), job, input, unsent, unread, last_words, ending: None })
    }

    pub fn require_alive(&self) -> Result<()> {
        self.ending.clone().map_or(Ok(()), Err)
    }

    /// The answer to `message`, or null for a notification. Dropping it at an await leaves no message in part.
    pub async fn exchange(&mut self, message: &Value) -> Result<Value> {
        self.queue(message);
        let (id, mut searched) = (&message["id"], 0);
        loop {
            self.require_alive()?;
            while let Some(end) = memchr::memchr(b'\n', &self.unread[searched..]) {
                let heard = hear(self.unread.drain(..=searched + end).as_slice(), id);
                searched = 0;
                match heard {
                    Heard::Answer(answer) => return Ok(answer),
                    Heard::Question(reply) => self.queue(&reply),
                    Heard::Nothing => {}
                }
            }
            searched = self.unread.len();
            if id.is_null() && self.unsent.is_empty() {
                return Ok(Value::Null);
            }
            tokio::select! {
                // A process that takes no more input is about to end, or to time out.
                written = self.input.write(&self.unsent), if !self.unsent.is_empty() => {
                    self.unsent.drain(..written.unwrap_or(self.unsent.len()));
                }
                piece = self.job.next() => self.take(piece?),
            }
        }
    }

    fn queue(&mut self, message: &Value) {
        self.unsent.extend(self.scope.redactor.bytes(format!("{message}\n").as_bytes()));
    }

    fn take(&mut self, piece: Piece) {
        match piece {
            Piece::Output(Stream::Out, _) if self.unread.len().max(self.unsent.len()) > MAX_MESSAGE => {
                self.job.kill();
                self.ending = Some(broken("was stopped over a message of more than 8 MiB"));
            }
            Piece::Output(Stream::Out, bytes) => self.unread.extend(bytes),
            Piece::Output(Stream::Err, bytes) => {
                self.last_words.extend(bytes);
                self.last_words.drain(..self.last_words.len().saturating_sub(MAX_LAST_WORDS));
            }
            Piece::Ended(exit) => {
                self.scope.events.emit(ended(&self.name, exit));
                let message = format!("ended with {exit}: {}", String::from_utf8_lossy(&self.last_words).trim());
                let fix = "try its command with `skillgate exec`; one that fetches itself, as npx does, needs `egress`";
                self.ending = Some(Error::failed("mcp.died", message).fix(fix));
            }
        }
    }
}
