//! The runner's own calls to GitHub's REST API.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, LINK, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;
use url::Url;

use crate::env::Env;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::http::{self, Fault, Http};
use crate::secret::Secret;

/// The rules of a call's error: the token lacks a right, the thing is missing or kept from it, or anything else.
pub const DENIED: &str = "github.denied";
pub const NOT_FOUND: &str = "github.not-found";
const FAILED: &str = "github.failed";

const MAX_REPLY_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: usize = 3;
/// What GitHub asks for after a secondary rate limit that names no time.
const SECONDARY_WAIT: Duration = Duration::from_mins(1);

pub type Query = Vec<(String, String)>;

pub struct Api {
    http: Http,
    events: Events,
    base: Url,
    token: Option<Secret>,
}

impl Api {
    /// Calls the API of the run's own GitHub, with `GITHUB_TOKEN` or `GH_TOKEN` if one is set.
    pub fn new(env: &Env, http: &Http, events: &Events) -> Result<Self> {
        let base = Url::parse(&super::site::api_url(env)).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            Error::invalid("github.api-url", "GITHUB_API_URL is not a URL").fix("write it like https://api.github.com")
        })?;
        let token = super::JOB_TOKENS.iter().find_map(|name| env.get(name)).map(Secret::new);
        Ok(Self { http: http.clone(), events: events.clone(), base, token })
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }

    /// One page, and the query for the next if there is one. `path` is like `repos/O/R/pulls`, and is encoded here.
    pub async fn get(&self, path: &str, query: &Query) -> Result<(Value, Option<Query>)> {
        let mut url = self.url(path);
        url.query_pairs_mut().extend_pairs(query);
        let (headers, body) = send(&self.events, RETRIES, || self.request(Method::GET, &url)).await?;
        Ok((json(&body)?, next_page(&headers)))
    }

    /// For what does no harm if it arrives twice.
    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.post_with(RETRIES, path, body).await
    }

    pub async fn post_once(&self, path: &str, body: &Value) -> Result<Value> {
        self.post_with(0, path, body).await
    }

    async fn post_with(&self, retries: usize, path: &str, body: &Value) -> Result<Value> {
        let url = self.url(path);
        json(&send(&self.events, retries, || Ok(self.request(Method::POST, &url)?.json(body))).await?.1)
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL").pop_if_empty().extend(path.split('/'));
        url
    }

    fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder> {
        let request = self.http.request(method, url)?;
        let request =
            request.header("accept", "application/vnd.github+json").header("x-github-api-version", "2022-11-28");
        Ok(self.token.iter().fold(request, |request, token| request.bearer_auth(token.expose())))
    }
}

/// The body of a reply from one of GitHub's other services.
pub async fn download(events: &Events, request: impl Fn() -> Result<RequestBuilder>) -> Result<Vec<u8>> {
    Ok(send(events, RETRIES, request).await?.1)
}

async fn send(
    events: &Events,
    retries: usize,
    request: impl Fn() -> Result<RequestBuilder>,
) -> Result<(HeaderMap, Vec<u8>)> {
    http::retry(events, "GitHub", retries, || async {
        let reply = request()?.timeout(TIMEOUT).send().await?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let body = http::read(reply, MAX_REPLY_BYTES).await?;
        if status.is_success() { Ok((headers, body)) } else { Err(fault(status, &headers, &body, SystemTime::now())) }
    })
    .await
}

fn json(body: &[u8]) -> Result<Value> {
    serde_json::from_slice(if body.is_empty() { b"null" } else { body })
        .map_err(|error| Error::failed(FAILED, format!("the reply is not JSON: {error}")))
}

/// A rate limit comes as 403 or as 429, and says in one of three ways how long it lasts.
fn fault(status: StatusCode, headers: &HeaderMap, body: &[u8], now: SystemTime) -> Fault {
    let words = words(body);
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let since_epoch = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let primary = reset.map(|reset| Duration::from_secs(reset).saturating_sub(since_epoch));
    let pause = primary.or(words.to_lowercase().contains("secondary rate limit").then_some(SECONDARY_WAIT));
    let is_limited = matches!(status.as_u16(), 403 | 429) && (pause.is_some() || headers.contains_key(RETRY_AFTER));
    let rule = match status.as_u16() {
        401..=403 if !is_limited => DENIED,
        404 => NOT_FOUND,
        _ => FAILED,
    };
    let fault = Fault::of_reply(Error::failed(rule, format!("{status}: {words}")), status, headers);
    if is_limited { Fault { passing: true, wait: fault.wait.or(pause), ..fault } } else { fault }
}

/// Only the link's query is taken, so a reply cannot send the token elsewhere.
fn next_page(headers: &HeaderMap) -> Option<Query> {
    let mut links = headers.get(LINK)?.to_str().ok()?.split('<').filter_map(|link| link.split_once('>'));
    let (address, _) = links.find(|(_, parameters)| parameters.contains("rel=\"next\""))?;
    Some(Url::parse(address).ok()?.query_pairs().into_owned().collect())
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

/// A call's error under the caller's own rule. `doing` is like `cannot open the pull request`.
pub fn explained(error: &Error, rule: &str, doing: &str) -> Error {
    let causes = crate::text::commas(error.findings.iter().map(|finding| &finding.message));
    Error::failed(rule, format!("{doing}: {causes}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_waited_out_and_is_no_lack_of_rights() {
        let judge = |status, headers: &[(&'static str, &str)], message: &str| {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            let (body, now) = (format!(r#"{{"message": "{message}"}}"#), Duration::from_secs(1000));
            let status = StatusCode::from_u16(status).unwrap();
            let fault = fault(status, &headers, body.as_bytes(), SystemTime::UNIX_EPOCH + now);
            (fault.passing, fault.wait.map(|wait| wait.as_secs()), fault.error.has_rule(DENIED))
        };
        let left = |count| [("x-ratelimit-remaining", count), ("x-ratelimit-reset", "1030")];
        let secondary = "You have exceeded a secondary rate limit";
        for status in [403, 429] {
            assert_eq!(judge(status, &left("0"), ""), (true, Some(30), false));
            assert_eq!(judge(status, &left("9"), secondary), (true, Some(60), false));
            assert_eq!(judge(status, &[("retry-after", "7")], secondary), (true, Some(7), false));
        }
        assert_eq!(judge(403, &left("9"), "Resource not accessible by integration"), (false, None, true));
        assert_eq!(judge(422, &left("0"), ""), (false, None, false));
        assert_eq!(judge(502, &[], ""), (true, None, false));
    }
}
