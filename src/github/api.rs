//! The runner's own calls to GitHub's REST API.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use url::Url;

use crate::env::Env;
use crate::error::{Error, Result, causes};
use crate::http::{self, Http};
use crate::secret::Secret;

const MAX_REPLY_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Api {
    http: Http,
    base: Url,
    token: Option<Secret>,
}

/// Whether a request that may have arrived can be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Harmless,
    /// It is sent again only if the server cannot have acted on it.
    Harmful,
}

/// A call that did not succeed.
#[derive(Debug)]
pub struct Fault {
    /// Absent where no reply came.
    pub status: Option<u16>,
    /// With the server's own words.
    pub message: String,
    /// No connection was made, or a rate limit turned it away.
    not_acted_on: bool,
}

impl Api {
    /// Calls `GITHUB_API_URL`, with `GITHUB_TOKEN` or `GH_TOKEN` if one is set.
    pub fn new(env: &Env, http: &Http) -> Result<Self> {
        let base = env.get("GITHUB_API_URL").unwrap_or("https://api.github.com");
        let base = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Error::invalid("github.api-url", "GITHUB_API_URL is not a URL").fix("write it like https://api.github.com")
        })?;
        let token = env.get("GITHUB_TOKEN").or(env.get("GH_TOKEN")).map(Secret::new);
        Ok(Self { http: http.clone(), base, token })
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// `path` is like `repos/O/R/pulls`. It and `query` are encoded here.
    pub async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, Fault> {
        let mut url = self.url(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        call(Repeat::Harmless, || self.request(Method::GET, &url)).await
    }

    pub async fn send(&self, method: Method, path: &str, body: &Value, repeat: Repeat) -> Result<Value, Fault> {
        let url = self.url(path);
        call(repeat, || Ok(self.request(method.clone(), &url)?.json(body))).await
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL").pop_if_empty().extend(path.trim_start_matches('/').split('/'));
        url
    }

    fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder> {
        let request = self.http.request(method, url)?;
        let request =
            request.header("accept", "application/vnd.github+json").header("x-github-api-version", "2022-11-28");
        Ok(self.token.iter().fold(request, |request, token| request.bearer_auth(token.expose())))
    }
}

/// Whether the same request could get another answer in a moment.
pub fn is_passing(status: u16) -> bool {
    matches!(status, 408 | 429 | 500..)
}

/// Sends a request to one of GitHub's services, and gives the JSON of its reply.
pub async fn call(repeat: Repeat, request: impl Fn() -> Result<RequestBuilder>) -> Result<Value, Fault> {
    let body = download(repeat, request).await?;
    let body = if body.is_empty() { b"null" } else { &body[..] };
    serde_json::from_slice(body).map_err(|error| Fault::new(Some(200), format!("the reply is not JSON: {error}")))
}

/// The same, for a reply of any kind.
pub async fn download(repeat: Repeat, request: impl Fn() -> Result<RequestBuilder>) -> Result<Vec<u8>, Fault> {
    let again = |fault: &Fault| fault.not_acted_on || repeat == Repeat::Harmless && fault.status.is_none_or(is_passing);
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(3).with_jitter();
    (|| async { once(request()?).await }).retry(backoff).when(again).await
}

async fn once(request: RequestBuilder) -> Result<Vec<u8>, Fault> {
    let reply = request.timeout(TIMEOUT).send().await?;
    let status = reply.status();
    let limited = status == 429 || status == 403 && reply.headers().contains_key("retry-after");
    let body = http::read(reply, MAX_REPLY_BYTES).await.map_err(|fault| {
        // A reply that broke off counts as none.
        Fault::new((!fault.passing).then_some(status.as_u16()), fault.error.to_string())
    })?;
    if status.is_success() {
        return Ok(body);
    }
    Err(Fault { not_acted_on: limited, ..Fault::new(Some(status.as_u16()), format!("{status}: {}", words(&body))) })
}

/// GitHub puts the summary in `message` and the cause in `errors`.
fn words(body: &[u8]) -> String {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let details = reply["errors"].as_array().into_iter().flatten();
    let details = details.filter_map(|error| error.as_str().or(error["message"].as_str()).or(error["code"].as_str()));
    shortened(&match reply["message"].as_str() {
        Some(message) => std::iter::once(message).chain(details).collect::<Vec<_>>().join(": "),
        None => String::from_utf8_lossy(body).into_owned(),
    })
}

/// A service's words on one short line. It is cut between words only: half of a secret would pass the redactor.
pub fn shortened(text: &str) -> String {
    let mut length = 0;
    let fits = |word: &&str| {
        length += word.len() + 1;
        length <= 500
    };
    text.split_whitespace().take_while(fits).collect::<Vec<_>>().join(" ")
}

impl Fault {
    fn new(status: Option<u16>, message: String) -> Self {
        Self { status, message, not_acted_on: false }
    }

    /// `doing` is like `cannot open the pull request`.
    pub fn into_error(self, rule: &str, doing: &str) -> Error {
        Error::failed(rule, format!("{doing}: {}", self.message))
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        Self { not_acted_on: error.is_connect(), ..Self::new(None, causes(&error.without_url())) }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(None, error.to_string())
    }
}
