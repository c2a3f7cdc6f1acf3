//! Well-known secrets, facts about their hosts, and egress presets.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{Binding, Place};
use crate::pattern::{HostFacts, HostPattern};

#[derive(Deserialize)]
#[serde(bound = "'de: 'static")]
struct Catalog {
    secrets: BTreeMap<&'static str, Bound>,
    /// Secrets that go nowhere until the operator binds them.
    unbound: Vec<&'static str>,
    /// Secrets that stand for the runner itself.
    runner: Vec<&'static str>,
    hosts: BTreeMap<HostPattern, HostFacts>,
    presets: BTreeMap<String, Vec<HostPattern>>,
}

#[derive(Deserialize)]
#[serde(from = "Entry")]
struct Bound(Binding);

/// In the file it also has a `source` for readers, and an `example` that the tests send.
#[derive(Deserialize)]
struct Entry {
    hosts: Vec<HostPattern>,
    inject: Vec<Place>,
}

impl From<Entry> for Bound {
    fn from(Entry { hosts, inject }: Entry) -> Self {
        Self(Binding { hosts, inject })
    }
}

/// JSON, since every run parses it.
static CATALOG: LazyLock<Catalog> =
    LazyLock::new(|| serde_json::from_str(include_str!("catalog.json")).expect("the catalog is tested"));

/// Every name that is a secret wherever it is set, bound or not.
pub fn names() -> impl Iterator<Item = &'static str> {
    CATALOG.secrets.keys().chain(&CATALOG.unbound).chain(&CATALOG.runner).copied()
}

/// No skill may use it, whatever the config says.
pub fn is_runners_own(name: &str) -> bool {
    CATALOG.runner.contains(&name)
}

pub fn binding(name: &str) -> Option<&'static Binding> {
    CATALOG.secrets.get(name).map(|bound| &bound.0)
}

pub fn hosts() -> &'static BTreeMap<HostPattern, HostFacts> {
    &CATALOG.hosts
}

pub fn preset(name: &str) -> Option<&'static [HostPattern]> {
    CATALOG.presets.get(name).map(Vec::as_slice)
}

pub fn presets() -> impl Iterator<Item = &'static String> {
    CATALOG.presets.keys()
}
