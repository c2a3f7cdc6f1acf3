//! One request to a provider, and its reply as a stream of events or as one body.

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, Response};

use super::anthropic;
use super::fault::Fault;
use super::provider::{Provider, SUBSCRIPTION};
use super::reply::Reader;
use crate::config::{Api, Duration};
use crate::error::{Error, Result};
use crate::http::{self, Http};

/// Over twice the longest reply that is asked for, with each token in an event of its own.
const MAX_REPLY: usize = 32 << 20;
const MAX_ERROR: usize = 256 << 10;
/// How long a finished stream is given to close, so that its connection can serve the next turn.
const LINGER: std::time::Duration = std::time::Duration::from_millis(250);

pub fn request(http: &Http, provider: &Provider) -> Result<RequestBuilder> {
    request_to(http, provider, &provider.endpoint)
}

/// `url` is on the provider's own host.
pub fn request_to(http: &Http, provider: &Provider, url: &url::Url) -> Result<RequestBuilder> {
    let mut request = http.request(Method::POST, url)?.header(CONTENT_TYPE, "application/json");
    if provider.api == Api::Anthropic {
        request = request.header("anthropic-version", anthropic::VERSION);
    }
    let Some((variable, key)) = &provider.key else { return Ok(request) };
    let (name, scheme) = match provider.api {
        Api::Anthropic if variable != SUBSCRIPTION => (HeaderName::from_static("x-api-key"), ""),
        Api::Anthropic | Api::OpenAi => (AUTHORIZATION, "Bearer "),
    };
    let mut value = HeaderValue::try_from(format!("{scheme}{}", key.expose())).map_err(|_| {
        Error::failed("model.login", format!("{variable} holds a line break or a control character"))
            .fix("set it to the key alone")
    })?;
    value.set_sensitive(true);
    Ok(request.header(name, value))
}

pub async fn send(request: RequestBuilder, patience: Duration) -> Result<Response, Fault> {
    within(patience, request.send()).await
}

/// Feeds `reader` until the reply ends.
pub async fn receive(mut response: Response, patience: Duration, reader: &mut dyn Reader) -> Result<(), Fault> {
    let status = response.status();
    if !status.is_success() {
        // The status says enough where the body cannot be had.
        let body = tokio::time::timeout(patience.0, http::read(response, MAX_ERROR)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        return Err(Fault::of_status(status.as_u16(), &String::from_utf8_lossy(&body)));
    }
    let mut body = Body::default();
    while let Some(chunk) = within(patience, response.chunk()).await? {
        if body.push(&chunk, reader)? {
            let _ = tokio::time::timeout(LINGER, http::read(response, MAX_ERROR)).await;
            return Ok(());
        }
    }
    body.finish(reader)
}

async fn within<T>(patience: Duration, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Fault> {
    match tokio::time::timeout(patience.0, step).await {
        Ok(done) => done.map_err(|error| Fault::of_network(error.into())),
        Err(_) => Err(Fault::broken(format!("nothing came within its `idle-timeout` of {patience}"))),
    }
}

/// Tells a stream from a whole body by its first byte, since servers mislabel both.
#[derive(Default)]
struct Body {
    received: usize,
    is_stream: Option<bool>,
    /// The line under way, or all of a whole body.
    held: Vec<u8>,
    /// The data of the event under way.
    data: String,
}

impl Body {
    /// Tells whether the last event has come.
    fn push(&mut self, chunk: &[u8], reader: &mut dyn Reader) -> Result<bool, Fault> {
        self.received += chunk.len();
        if self.received > MAX_REPLY {
            return Err(Fault::rejected(format!("the reply has not ended after {} MiB", MAX_REPLY >> 20)));
        }
        let first = || chunk.iter().find(|byte| byte.is_ascii_graphic());
        self.is_stream = self.is_stream.or_else(|| first().map(|first| !b"{[<".contains(first)));
        match self.is_stream {
            None => {}
            Some(false) => self.held.extend_from_slice(chunk),
            Some(true) => {
                for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                    self.held.extend_from_slice(piece);
                    if piece.ends_with(b"\n") && self.end_line(reader)? {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    fn end_line(&mut self, reader: &mut dyn Reader) -> Result<bool, Fault> {
        let line = std::mem::take(&mut self.held);
        let line = String::from_utf8_lossy(&line);
        let line = line.trim_start_matches('\u{feff}').trim();
        if let Some(data) = line.strip_prefix("data:") {
            self.data.extend([data, "\n"]);
        }
        if !line.is_empty() {
            return Ok(false);
        }
        match std::mem::take(&mut self.data).trim() {
            "" => Ok(false),
            data => reader.event(data),
        }
    }

    fn finish(mut self, reader: &mut dyn Reader) -> Result<(), Fault> {
        if self.is_stream == Some(false) {
            return reader.whole(String::from_utf8_lossy(&self.held).trim_start_matches('\u{feff}'));
        }
        // The last event may lack its line break, and the blank line after that.
        self.end_line(reader)?;
        self.end_line(reader).map(drop)
    }
}
