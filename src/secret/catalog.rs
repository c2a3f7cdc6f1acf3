//! Well-known secrets, facts about their hosts, and egress presets.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{Binding, VariableName};
use crate::pattern::{HostFacts, HostPattern};

#[derive(Deserialize)]
struct Catalog {
    secrets: BTreeMap<VariableName, Binding>,
    hosts: BTreeMap<HostPattern, HostFacts>,
    presets: BTreeMap<String, Vec<HostPattern>>,
}

static CATALOG: LazyLock<Catalog> =
    LazyLock::new(|| yaml_serde::from_str(include_str!("catalog.yml")).expect("the catalog is tested"));

/// Every name that is a secret wherever it is set, bound or not.
pub fn names() -> impl Iterator<Item = &'static str> {
    CATALOG.secrets.keys().map(|name| &**name)
}

pub fn binding(name: &str) -> Option<&'static Binding> {
    CATALOG.secrets.get(name)
}

pub fn hosts() -> &'static BTreeMap<HostPattern, HostFacts> {
    &CATALOG.hosts
}

pub fn preset(name: &str) -> Option<&'static [HostPattern]> {
    CATALOG.presets.get(name).map(Vec::as_slice)
}
