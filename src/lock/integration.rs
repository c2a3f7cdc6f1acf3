//! An MCP server as the lock keeps it: names and digests, and no value. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::integrations::{Piece, Server, Template, printable};
use crate::text::sha256;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Integration {
    enabled: bool,
    transport: String,
    target: String,
    variables: BTreeSet<String>,
    /// Of its command and arguments or its URL, and of every setting that is not in `passed`.
    definition: String,
    /// The variables and headers that hand it a value from outside. Only without these is it narrower: a fixed setting
    /// may be what restrains it.
    passed: BTreeMap<String, String>,
}

crate::words! {
    Standing, "standing" { Approved = "approved", Narrower = "narrower", Broader = "broader", Unknown = "unknown" }
}

impl Integration {
    pub fn of(server: &Server) -> Self {
        let is_passed = |value: &Template| {
            let pieces = value.pieces();
            pieces.iter().any(|piece| matches!(piece, Piece::Variable { default: None, .. } | Piece::Editor(_)))
        };
        let (passed, fixed): (Vec<_>, Vec<_>) = server.settings().iter().partition(|(_, value)| is_passed(value));
        let pairs = |pairs: Vec<(&String, &Template)>| {
            pairs.into_iter().map(|(name, value)| json!([name, value.as_written()])).collect::<Vec<_>>()
        };
        let address: Vec<_> = server.address().into_iter().map(Template::as_written).collect();
        Self {
            enabled: server.enabled,
            transport: server.transport_name(),
            target: server.target(),
            variables: server.variables(),
            definition: sha256(json!([address, pairs(fixed), pairs(server.others.iter().collect())]).to_string()),
            passed: passed.into_iter().map(|(name, value)| (printable(name), sha256(value.as_written()))).collect(),
        }
    }

    pub fn in_words(&self) -> String {
        format!("{} {}", self.transport, self.target)
    }

    /// How `now` stands to this, and why. A change that is not surely narrower counts as broader.
    pub fn compare(&self, now: &Self) -> (Standing, Vec<String>) {
        let mut broader = Vec::new();
        if self.in_words() != now.in_words() {
            broader.push(format!("is now {}, and was {}", now.in_words(), self.in_words()));
        } else if self.definition != now.definition {
            broader.push("has other arguments, URL or settings".to_owned());
        }
        broader.extend((now.enabled && !self.enabled).then(|| "is now enabled".to_owned()));
        let gained: Vec<_> = now.variables.difference(&self.variables).collect();
        broader.extend(gained.iter().map(|name| format!("is now also given {name}")));
        let other = now.passed.iter().filter(|(name, digest)| self.passed.get(*name) != Some(digest));
        let other = other.filter(|(name, _)| !gained.contains(name));
        broader.extend(other.map(|(name, _)| format!("now has another value for {name}")));
        let lost = self.passed.keys().filter(|name| !now.passed.contains_key(*name));
        let lost = lost.map(|name| format!("is no longer given {name}"));
        let narrower: Vec<_> =
            lost.chain((self.enabled && !now.enabled).then(|| "is now disabled".to_owned())).collect();
        let standing = match (broader.is_empty(), narrower.is_empty()) {
            (false, _) => Standing::Broader,
            (true, false) => Standing::Narrower,
            (true, true) => Standing::Approved,
        };
        (standing, [broader, narrower].concat())
    }
}
