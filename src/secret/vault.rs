//! The secrets' values.

use std::collections::{BTreeMap, BTreeSet};

use secrecy::{ExposeSecret, SecretString};

use super::{catalog, parts};
use crate::env::Env;
use crate::finding::Finding;

/// No shorter text can be redacted without shredding all output.
const MIN_BYTES: usize = 4;

const PROXIES: &[&str] = &["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

/// It cannot be printed or serialised. Each call of `expose` is a place for an auditor to read.
#[derive(Clone, Debug)]
pub struct Secret(SecretString);

impl Secret {
    pub fn new(value: &str) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

/// Every secret that the runner holds, whether or not the skill may use it.
#[derive(Debug, Default)]
pub struct Vault {
    secrets: BTreeMap<String, Secret>,
    /// The names that the skill requires.
    required: BTreeSet<String>,
    /// Addresses, of which only the login is secret.
    proxies: Vec<(&'static str, Secret)>,
}

impl Vault {
    /// Takes from `env` the catalog's secrets, and those that the config or the skill `declared`.
    pub fn collect<'a>(env: &Env, declared: impl IntoIterator<Item = &'a str>) -> Self {
        let names = declared.into_iter().chain(catalog::names().map(|name| -> &'a str { name }));
        let secrets = names.filter_map(|name| Some((name.to_owned(), Secret::new(env.get(name)?)))).collect();
        let proxies = PROXIES.iter().filter_map(|&name| Some((name, Secret::new(env.get(name)?)))).collect();
        Self { secrets, required: BTreeSet::new(), proxies }
    }

    /// A skill may really send these, so no value of theirs is taken for a stand-in.
    pub fn required<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { required: names.into_iter().map(str::to_owned).collect(), ..self }
    }

    /// The length of the longest value, or 0.
    pub fn longest(&self) -> usize {
        self.iter().map(|(_, secret)| secret.expose().len()).max().unwrap_or(0)
    }

    pub fn get(&self, name: &str) -> Option<&Secret> {
        self.secrets.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.secrets.iter().map(|(name, secret)| (name.as_str(), secret))
    }

    /// Why no skill may use `name`, if its value could not be kept out of a reply.
    pub fn unfit(&self, name: &str) -> Option<Finding> {
        self.get(name).filter(|secret| secret.expose().len() < MIN_BYTES).map(|_| {
            Finding::high("secret.too-short", format!("{name} is under {MIN_BYTES} bytes, too short to redact")).fix(
                "set it to the real secret or unset it; if it is a setting, list it under the skill's `env` in skillgate.yml",
            )
        })
    }

    /// What the redactor looks for, by name: the value first, then its parts.
    pub(super) fn hidden_texts(&self) -> impl Iterator<Item = (&str, Vec<String>)> {
        let whole = |value: &str| [vec![value.to_owned()], parts::of(value)].concat();
        let secrets = self.iter().map(move |(name, secret)| (name, whole(secret.expose())));
        let proxies = self.proxies.iter().map(|(name, address)| (*name, parts::of_proxy(address.expose())));
        secrets.chain(proxies).map(|(name, mut texts)| {
            let required = self.required.contains(name);
            texts.retain(|text| if required { text.len() >= MIN_BYTES } else { !is_stand_in(text) });
            (name, texts)
        })
    }
}

/// Such as `x` or `ollama`, which people set for a server that wants no key. `sk-1234` is a key, if a poor one.
fn is_stand_in(text: &str) -> bool {
    text.len() < if parts::is_mixed(text) { 6 } else { 8 }
}
