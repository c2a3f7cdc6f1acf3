//! The bundles that GitHub keeps for a file.

use reqwest::Method;
use url::Url;

use super::{MAX_BYTES, Repository, Subject, statement};
use crate::env::Env;
use crate::error::{Context, Error, Result};
use crate::event::Events;
use crate::github::api::{self, Api, Query};
use crate::http::Http;
use crate::secret::{Redactor, Vault};

const FAILED: &str = "attest.fetch-failed";
const PER_PAGE: usize = 100;
const MAX_PAGES: usize = 10;

/// Every run that prints the same bytes adds a bundle for them, so they come a page at a time.
pub struct Stored {
    api: Api,
    http: Http,
    events: Events,
    repository: Repository,
    sha256: String,
    /// The digest and the query of each page that is still to be asked for, the next one last.
    pages: Vec<(String, Query)>,
    asked: usize,
}

impl Stored {
    pub fn new(env: &Env, http: &Http, repository: &Repository, subject: &Subject) -> Result<Self> {
        let query = [("per_page", PER_PAGE.to_string()), ("predicate_type", statement::PREDICATE_TYPE.to_owned())];
        let query = Vec::from(query.map(|(name, value)| (name.to_owned(), value)));
        // A record is one run's alone, so it finds that run's bundle among any number.
        let (sha256, events) = (subject.sha256(), Events::new(Redactor::new(&Vault::default())));
        let digests = [Some(&sha256), subject.record.as_ref().filter(|record| **record != sha256)];
        let pages = digests.into_iter().flatten().map(|digest| (digest.clone(), query.clone())).collect();
        let api = Api::new(env, http, &events)?;
        Ok(Self { api, http: http.clone(), events, repository: repository.clone(), sha256, pages, asked: 0 })
    }

    pub async fn first(&mut self) -> Result<Vec<String>> {
        self.next().await?.ok_or_else(|| {
            let Self { repository, sha256, .. } = self;
            Error::failed("attest.not-found", format!("{repository} has no attestation for sha256:{sha256}"))
                .fix("check that the file is unchanged; set GITHUB_TOKEN for a private repository; or pass --bundle")
        })
    }

    /// Never an empty page.
    pub async fn next(&mut self) -> Result<Option<Vec<String>>> {
        while let Some((digest, query)) = self.pages.pop().filter(|_| self.asked < MAX_PAGES) {
            self.asked += 1;
            let path = format!("repos/{}/attestations/sha256:{digest}", self.repository);
            let (listed, next) = match self.api.get(&path, &query).await {
                Err(error) if error.has_rule(api::NOT_FOUND) => continue,
                reply => reply.map_err(|error| api::explained(&error, FAILED, "cannot fetch attestations"))?,
            };
            self.pages.extend(next.map(|query| (digest, query)));
            let mut bundles = Vec::new();
            for entry in listed["attestations"].as_array().into_iter().flatten().take(PER_PAGE) {
                bundles.push(match entry["bundle_url"].as_str().filter(|_| entry["bundle"].is_null()) {
                    Some(address) => self.download(address).await?,
                    None => entry["bundle"].to_string(),
                });
            }
            if !bundles.is_empty() {
                return Ok(Some(bundles));
            }
        }
        Ok(None)
    }

    /// The address is signed and on another host, so the token stays behind. The body is compressed with Snappy.
    async fn download(&self, address: &str) -> Result<String> {
        let url = Url::parse(address).context("cannot read a bundle's address")?;
        let packed = api::download(&self.events, || self.http.request(Method::GET, &url)).await;
        let packed = packed.map_err(|error| api::explained(&error, FAILED, "cannot fetch a bundle"))?;
        if snap::raw::decompress_len(&packed).is_ok_and(|length| length > MAX_BYTES) {
            return Err(Error::failed("attest.bad-bundle", "a stored bundle is over the limit of 16 MiB"));
        }
        let bytes = snap::raw::Decoder::new().decompress_vec(&packed).context("cannot unpack a stored bundle")?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
