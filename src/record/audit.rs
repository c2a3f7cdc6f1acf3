//! The audit log: one event a line, each line chained to the one before.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};

use crate::event::{Event, Stamped};
use crate::private::append_whole;
use crate::text::sha256;

/// Where a log ends. Each line's `previous` is the SHA-256 of the line before it, so the last line's covers them all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chain {
    pub events: u64,
    pub sha256: Option<String>,
}

pub struct AuditLog {
    file: File,
    pub chain: Chain,
}

impl AuditLog {
    pub fn new(file: File) -> Self {
        Self { file, chain: Chain::default() }
    }

    /// One write for each line, so that a killed run leaves whole lines.
    pub fn append(&mut self, stamped: &Stamped) -> io::Result<()> {
        if matches!(stamped.event, Event::Stderr { .. } | Event::Content { .. }) {
            return Ok(());
        }
        let serde_json::Value::Object(mut fields) = serde_json::to_value(stamped)? else { return Ok(()) };
        fields.remove("content");
        fields.insert("previous".to_owned(), self.chain.sha256.clone().into());
        if self.chain.events == 0 {
            fields.insert("schema".to_owned(), "skillgate.audit/1".into());
        }
        let mut line = serde_json::to_vec(&fields)?;
        let digest = sha256(&line);
        line.push(b'\n');
        append_whole(&mut self.file, &line)?;
        self.chain = Chain { events: self.chain.events + 1, sha256: Some(digest) };
        Ok(())
    }
}
