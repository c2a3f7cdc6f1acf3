//! A finding of the scan that the operator accepts. Only the scan reads these, so none widens a permit.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::pattern::{PathPattern, PathSet};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Entry")]
#[schemars(with = "Entry")]
pub struct Waiver {
    pub rule: String,
    pub path: PathPattern,
    pub reason: String,
    paths: PathSet,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Entry {
    /// The id of the finding's rule.
    rule: String,
    /// The files that it is accepted in.
    path: PathPattern,
    /// Why it is accepted.
    #[schemars(with = "String", pattern(r"\S"))]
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
