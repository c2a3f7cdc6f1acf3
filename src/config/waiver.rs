//! A finding of the scan that the operator accepts. Only the scan reads these, so none widens a permit.

use std::path::Path;

use serde::Deserialize;

use crate::pattern::{PathPattern, PathSet};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Entry")]
pub struct Waiver {
    pub rule: String,
    pub path: PathPattern,
    pub reason: String,
    paths: PathSet,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    rule: String,
    path: PathPattern,
    reason: Option<String>,
}

impl TryFrom<Entry> for Waiver {
    type Error = &'static str;

    fn try_from(Entry { rule, path, reason }: Entry) -> Result<Self, Self::Error> {
        let reason = reason.filter(|reason| !reason.trim().is_empty()).ok_or("a waiver needs a `reason`")?;
        Ok(Self { paths: [path.clone()].into_iter().collect(), rule, path, reason: reason.trim().to_owned() })
    }
}

impl Waiver {
    pub fn covers(&self, rule: &str, path: &Path) -> bool {
        self.rule == rule && self.paths.covers(path)
    }
}
