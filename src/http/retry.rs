//! Reading a reply within a bound, and trying again after a fault that passes.

use std::time::{Duration, SystemTime};

use backon::{ExponentialBuilder, Retryable};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Response, StatusCode};

use crate::error::{Error, Result, causes};
use crate::event::{Event, Events};

/// A service that asks for a longer wait is not tried again.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Why one attempt failed. `?` makes a lasting one of an `Error`, and a passing one of a network error.
#[derive(Debug)]
pub struct Fault {
    pub error: Error,
    /// Whether another attempt may fare better.
    pub passing: bool,
    /// How long the service asked us to wait.
    pub wait: Option<Duration>,
}

impl Fault {
    /// `error`, judged by the status and the `retry-after` of the reply that it is about.
    pub fn of_reply(error: Error, status: StatusCode, headers: &HeaderMap) -> Self {
        let passing = matches!(status.as_u16(), 408 | 429 | 500 | 502..=504 | 520..=529);
        Self { error, passing, wait: asked_wait(headers) }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, passing: false, wait: None }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}

impl From<reqwest::Error> for Fault {
    /// Only the host is named, since a URL can hold a secret.
    fn from(error: reqwest::Error) -> Self {
        let host = error.url().and_then(|url| url.host_str()).unwrap_or("the service").to_owned();
        let malformed = error.is_builder();
        let cause = causes(&error.without_url());
        let passing = !malformed && !cause.contains("invalid peer certificate");
        Self { error: Error::failed("http.no-reply", format!("no reply from {host}: {cause}")), passing, wait: None }
    }
}

/// The whole body, unless it is over `limit` bytes.
pub async fn read(mut reply: Response, limit: usize) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await? {
        if body.len() + chunk.len() > limit {
            let (host, limit) = (reply.url().host_str().unwrap_or_default(), bytesize::ByteSize(limit as u64));
            return Err(Error::failed("http.too-large", format!("the reply from {host} is over {limit}")).into());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Calls `attempt` again, up to `retries` times, while its fault is a passing one. Waits start at half a second and
/// double, with jitter, unless the service names one.
pub async fn retry<T, F: Future<Output = Result<T, Fault>>>(
    events: &Events,
    service: &str,
    retries: usize,
    attempt: impl FnMut() -> F,
) -> Result<T> {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(500))
        .with_max_delay(Duration::from_secs(30))
        .with_max_times(retries)
        .with_jitter_seed(fastrand::u64(..))
        .with_jitter();
    let attempts = attempt
        .retry(backoff)
        .when(|fault| fault.passing && fault.wait.is_none_or(|wait| wait <= LONGEST_WAIT))
        .adjust(|fault, planned| planned.map(|planned| fault.wait.unwrap_or(planned)))
        .notify(|fault, wait| {
            let reason = fault.error.findings.first().map(|finding| finding.message.clone()).unwrap_or_default();
            events.emit(Event::Retry { service: service.to_owned(), reason, wait_ms: wait.as_millis() as u64 });
        });
    Ok(attempts.await?)
}

/// How long a reply asks its client to wait. Some model providers say it in milliseconds.
pub fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let millis = headers.get("retry-after-ms").and_then(|millis| millis.to_str().ok()?.trim().parse::<f64>().ok());
    let exact = millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok());
    exact.or_else(|| retry_after(headers, SystemTime::now()))
}

fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(httpdate::parse_http_date(text).ok()?.duration_since(now).unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:37 GMT").unwrap();
        let wait = |text: &str| retry_after(&[(RETRY_AFTER, text.parse().unwrap())].into_iter().collect(), now);
        assert_eq!(wait("1.5"), Some(Duration::from_millis(1500)));
        assert_eq!(wait("Sun, 06 Nov 1994 08:49:47 GMT"), Some(Duration::from_secs(10)));
        assert_eq!(wait("Sun, 06 Nov 1994 08:00:00 GMT"), Some(Duration::ZERO));
        assert_eq!((wait("-1"), wait("NaN"), wait("soon")), (None, None, None));
    }
}
