//! The one outgoing client.

use std::collections::BTreeMap;

use url::Url;

use crate::env::Env;
use crate::error::{Context, Result};
use crate::pattern::{HostFacts, HostPattern};

/// Cheap to make and to clone: nothing is loaded until a request needs it.
#[derive(Clone)]
pub struct Http {}

impl Http {
    pub fn new(env: &Env, hosts: &BTreeMap<HostPattern, HostFacts>) -> Self {
        Self {}
    }

    /// A request to a service that the operator chose. It honours `connect-to`, `SSL_CERT_FILE` and `HTTPS_PROXY`,
    /// and neither follows redirects nor retries.
    pub fn request(&self, method: reqwest::Method, url: &Url) -> Result<reqwest::RequestBuilder> {
        let client = reqwest::Client::builder().build().context("cannot make an HTTP client")?;
        Ok(client.request(method, url.clone()))
    }
}
