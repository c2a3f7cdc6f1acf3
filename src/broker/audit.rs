//! The one event of each request that was forwarded.

use tokio::sync::watch;

use super::Broker;
use super::canonical::Canonical;
use crate::event::{Event, Events, Request};
use crate::http;

const MAX_ROUTE: usize = 300;

/// Emits the event when it is dropped, so however the request ends.
pub struct Audit {
    pub request: Request,
    events: Events,
    /// Makes `Broker::stop` wait for the event.
    _under_way: watch::Receiver<bool>,
}

impl Audit {
    pub fn begin(broker: &Broker, request: &Canonical, sent: usize, secrets: Vec<String>) -> Self {
        let request = Request {
            method: request.method.to_string(),
            host: http::authority(&request.url).to_owned(),
            route: route(request.url.path()),
            status: None,
            sent_bytes: sent as u64,
            received_bytes: 0,
            secrets,
        };
        Self { request, events: broker.0.scope.events.clone(), _under_way: broker.0.stopping.subscribe() }
    }

    pub fn count(&mut self, received: usize) {
        self.request.received_bytes += received as u64;
    }
}

impl Drop for Audit {
    fn drop(&mut self) {
        self.events.emit(Event::Request(self.request.clone()));
    }
}

/// The path, with `*` for each segment that may be a one-time token.
fn route(path: &str) -> String {
    let segments: Vec<_> = path.split('/').map(|segment| if may_be_token(segment) { "*" } else { segment }).collect();
    segments.join("/").replace("%7B", "{").replace("%7D", "}").chars().take(MAX_ROUTE).collect()
}

fn may_be_token(segment: &str) -> bool {
    let has = |run: &str, kind: fn(&u8) -> bool| run.as_bytes().iter().any(kind);
    let runs = |part_of: fn(char) -> bool| segment.split(move |c| !part_of(c));
    let random = |run: &str| has(run, u8::is_ascii_digit) && has(run, u8::is_ascii_alphabetic);
    let mixed_case = |run: &str| has(run, u8::is_ascii_lowercase) && has(run, u8::is_ascii_uppercase);
    runs(|c| c.is_ascii_alphanumeric()).any(|run| run.len() >= 20 && (random(run) || mixed_case(run)))
        || runs(|c| c.is_ascii_hexdigit() || c == '-').any(|run| run.len() >= 32)
        || runs(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            .any(|run| run.len() >= 32 && random(run) && mixed_case(run))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_keeps_its_words_and_loses_its_tokens() {
        assert_eq!(route("/v2/%7BACME_KEY%7D/ten-ways-to-do-10-things"), "/v2/{ACME_KEY}/ten-ways-to-do-10-things");
        assert_eq!(route("/reset/Zk3jQ9xW2mPv8RtY5nBc7Ld/go"), "/reset/*/go");
        assert_eq!(route("/d/123e4567-e89b-12d3-a456-426614174000"), "/d/*");
    }
}
