//! The secrets' values.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};

use super::catalog;
use crate::env::Env;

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
}

impl Vault {
    /// Takes from `env` the catalog's secrets, and those that the config or the skill `declared`.
    pub fn collect<'a>(env: &Env, declared: impl IntoIterator<Item = &'a str>) -> Self {
        let names = declared.into_iter().chain(catalog::names().map(|name| -> &'a str { name }));
        Self { secrets: names.filter_map(|name| Some((name.to_owned(), Secret::new(env.get(name)?)))).collect() }
    }

    pub fn get(&self, name: &str) -> Option<&Secret> {
        self.secrets.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.secrets.iter().map(|(name, secret)| (name.as_str(), secret))
    }
}
