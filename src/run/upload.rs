//! Sends a run's output to a one-time URL. The URL is a credential, so no message or event holds more than its host.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use url::Url;

use crate::error::{Error, Result};
use crate::event::{Event, Request};
use crate::http::{Reuse, authority};
use crate::permit::Permit;
use crate::scope::Scope;
use crate::secret::Secret;

const MAX_URL_BYTES: usize = 8 << 10;
const TIME_LIMIT: Duration = Duration::from_mins(2);

/// It has no `Debug` or `Clone`, and sending uses it up.
pub struct Upload(Url);

impl Upload {
    pub fn admit(address: &Secret, permit: &Permit) -> Result<Self> {
        let url = Some(address.expose()).filter(|text| text.len() <= MAX_URL_BYTES).and_then(|text| text.parse().ok());
        let is_fit = |url: &Url| url.scheme() == "https" && url.username().is_empty() && url.password().is_none();
        let url = url.filter(is_fit).ok_or_else(|| {
            Error::invalid("upload.bad-url", "the upload URL cannot be used")
                .fix("give an https URL of up to 8 KiB, with no login in it")
        })?;
        if !permit.upload.iter().any(|host| host.matches(&url)) {
            return Err(Error::blocked(
                "upload.host",
                format!("the output may not be uploaded to {}", authority(&url)),
            )
            .fix("the operator lists the host under the skill's `upload` in skillgate.yml, and issues a new grant"));
        }
        Ok(Self(url))
    }

    /// One PUT, never repeated or redirected. The reply's body is not read: servers quote the URL in it.
    pub async fn send(self, scope: &Arc<Scope>, output: &[u8]) -> Result<()> {
        let (host, body) = (authority(&self.0).to_owned(), scope.redactor.bytes(output));
        if scope.dry_run {
            scope.events.emit(Event::Preview { title: format!("would upload the output to {host}"), content: None });
            return Ok(());
        }
        crate::validity::require(scope).await?;
        let sent_bytes = body.len() as u64;
        let request = scope.http.request_at(Method::PUT, &self.0, &[], Reuse::Never)?.timeout(TIME_LIMIT);
        let request = request.header(CONTENT_TYPE, "text/markdown; charset=utf-8").header(CONTENT_LENGTH, sent_bytes);
        let reply = request.body(body).send().await.map(|reply| reply.status());
        scope.events.emit(Event::Request(Request {
            method: Method::PUT.to_string(),
            host: host.clone(),
            route: "(a one-time URL)".to_owned(),
            status: reply.as_ref().ok().map(|status| status.as_u16()),
            sent_bytes,
            received_bytes: 0,
            secrets: Vec::new(),
        }));
        let problem = match reply {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) => format!("it answered {}", status.as_u16()),
            Err(error) => crate::error::causes(&error.without_url()),
        };
        Err(Error::failed("upload.failed", format!("the upload to {host} failed: {problem}"))
            .fix("the URL is not tried again; the output is in the run's folder"))
    }
}
