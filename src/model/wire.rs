//! One request to a provider, and its reply as a stream of events or as one body.

#[cfg(fuzzing)]
#[path = "../../fuzz/subjects/stream.rs"]
pub mod fuzz;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, Response};

use super::anthropic;
use super::fault::Fault;
use super::provider::{Provider, SUBSCRIPTION};
use super::reply::Reader;
use crate::config::{Api, Duration};
use crate::error::{Error, Result};
use crate::http::{self, Http, sse};

/// Over twice the longest reply that is asked for, with each token in an event of its own.
const MAX_REPLY: usize = 32 << 20;
const MAX_ERROR: usize = 256 << 10;
/// How long a finished stream is given to close, so that its connection can serve the next turn.
const LINGER: std::time::Duration = std::time::Duration::from_millis(250);

/// `url` is on the provider's own host.
pub fn request(http: &Http, provider: &Provider, method: Method, url: &url::Url) -> Result<RequestBuilder> {
    let mut request = http.request(method, url)?.header(CONTENT_TYPE, "application/json");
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

/// What a reply with an error's status says. The status is enough where the body cannot be had.
pub async fn refusal(response: Response, patience: Duration) -> Fault {
    let status = response.status().as_u16();
    let body = tokio::time::timeout(patience.0, http::read(response, MAX_ERROR)).await;
    Fault::of_status(status, &String::from_utf8_lossy(&body.ok().and_then(Result::ok).unwrap_or_default()))
}

/// Feeds `reader` until the reply ends.
pub async fn receive(
    mut response: Response,
    patience: Duration,
    reader: &mut (impl Reader + ?Sized),
) -> Result<(), Fault> {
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
    whole: Vec<u8>,
    events: sse::Parser,
}

impl Body {
    /// Tells whether the last event has come.
    fn push(&mut self, chunk: &[u8], reader: &mut (impl Reader + ?Sized)) -> Result<bool, Fault> {
        self.received += chunk.len();
        if self.received > MAX_REPLY {
            return Err(Fault::rejected(format!("the reply has not ended after {} MiB", MAX_REPLY >> 20)));
        }
        let start = chunk.iter().position(|byte| self.is_stream.is_some() || byte.is_ascii_graphic());
        let chunk = &chunk[start.unwrap_or(chunk.len())..];
        self.is_stream = self.is_stream.or_else(|| chunk.first().map(|first| !b"{[<".contains(first)));
        match self.is_stream {
            None => {}
            Some(false) => self.whole.extend_from_slice(chunk),
            Some(true) => {
                for event in self.events.push(chunk) {
                    if feed(event, reader)? {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    fn finish(mut self, reader: &mut (impl Reader + ?Sized)) -> Result<(), Fault> {
        if self.is_stream == Some(false) {
            return reader.whole(&String::from_utf8_lossy(&self.whole));
        }
        self.events.finish().map_or(Ok(()), |event| feed(event, reader).map(drop))
    }
}

/// Tells whether `event` was the last.
fn feed(event: sse::Event, reader: &mut (impl Reader + ?Sized)) -> Result<bool, Fault> {
    match event.error {
        Some(error) => reader.event(&format!(r#"{{"error":{error}}}"#)),
        None if event.data.is_empty() => Ok(false),
        None => reader.event(event.data.trim_end()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_comes_before_the_first_letter_is_passed_over_wherever_the_reply_is_cut() {
        let choice = r#"{"choices":[{"delta":{"content":"a"},"message":{"content":"a"},"finish_reason":"stop"}]}"#;
        for text in [format!("\u{4}\u{feff}data: {choice}\n\n"), format!("\0\u{feff}\n{choice}")] {
            for size in 1..=text.len() {
                let (mut body, mut reader) = (Body::default(), crate::model::openai::Completion::default());
                assert!(text.as_bytes().chunks(size).all(|chunk| body.push(chunk, &mut reader).is_ok()));
                assert!(body.finish(&mut reader).is_ok());
                assert_eq!(reader.finish().ok().map(|reply| reply.text).as_deref(), Some("a"), "by {size}");
            }
        }
    }
}
