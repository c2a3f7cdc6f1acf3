//! Streams a run's trace to Langfuse over OTLP/HTTP. Nothing here can fail a run, or make it wait.

mod otlp;
mod settings;
mod spans;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use prost::Message;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::error::Error;
use crate::event::{Detail, Event};
use crate::finding::{Finding, Severity};
use crate::http::Fault;
use crate::mutex::locked;
use crate::record::{self, Record};
use crate::scope::Scope;
use crate::score::Score;
use settings::Settings;
use spans::Spans;

pub use settings::{KEYS, SETTINGS};

const INTERVAL: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// With the exit itself, it stays under a second.
const LAST_WAIT: Duration = Duration::from_millis(900);
const MAX_QUEUE: usize = 4 << 20;
const MAX_BATCH: usize = 1 << 20;

pub struct Trace {
    shared: Arc<Shared>,
    spans: Arc<Mutex<Spans>>,
    end: oneshot::Sender<()>,
    streaming: JoinHandle<()>,
}

struct Shared {
    scope: Arc<Scope>,
    settings: Settings,
    queue: Arc<Mutex<Queue>>,
}

#[derive(Default)]
struct Queue {
    /// Encoded, oldest first. Each stays until Langfuse has answered for it.
    waiting: VecDeque<Vec<u8>>,
    bytes: usize,
    lost: usize,
    fault: Option<String>,
}

impl Trace {
    /// Absent where tracing is off.
    pub fn start(scope: &Arc<Scope>, began: jiff::Timestamp) -> Option<Self> {
        let settings = Settings::of(&scope.env, scope.permit.data_class).unwrap_or_else(|problem| {
            let message = format!("this run is not traced: {problem}");
            scope.events.emit(Event::Notice(Finding::new(Severity::Medium, "langfuse.settings", message)));
            None
        })?;
        if settings.with_content {
            scope.events.want(Detail::Words);
        }
        let spans = Arc::new(Mutex::new(Spans::new(scope, began, settings.with_content)));
        let (queue, maker) = (Arc::<Mutex<Queue>>::default(), spans.clone());
        let shared = Arc::new(Shared { scope: scope.clone(), settings, queue: queue.clone() });
        scope.events.subscribe(move |stamped| {
            if let Some(span) = locked(&maker).of(stamped) {
                locked(&queue).offer(&span);
            }
        });
        let (end, ended) = oneshot::channel();
        Some(Self { streaming: tokio::spawn(shared.clone().stream(ended)), shared, spans, end })
    }

    /// Sends the rest, and says so if something has not arrived.
    pub async fn finish(self, record: &Record, output: &[u8], score: Option<&Score>) {
        let Self { shared, spans, end, mut streaming } = self;
        let root = locked(&spans).root(record, output);
        shared.queue().push(&root);
        let _ = end.send(());
        let mut is_scored = score.is_none();
        let scoring = async {
            let Some(score) = score else { return };
            match shared.send_score(score).await {
                Ok(()) => is_scored = true,
                Err(fault) => shared.queue().fault = Some(record::reason(&fault.error)),
            }
        };
        let _ = tokio::time::timeout(LAST_WAIT, async { tokio::join!(&mut streaming, scoring) }).await;
        streaming.abort();
        let mut queue = shared.queue();
        let (lost, fault) = (queue.lost + queue.waiting.len(), queue.fault.take());
        drop(queue);
        if lost > 0 || !is_scored {
            let what = if lost > 0 { format!("{lost} of the trace's spans") } else { "the score".to_owned() };
            let message = format!("Langfuse may lack {what}: {}", fault.as_deref().unwrap_or("it was too slow"));
            shared.scope.events.emit(Event::Notice(Finding::new(Severity::Medium, "langfuse.undelivered", message)));
        }
    }
}

impl Queue {
    fn offer(&mut self, span: &otlp::Span) {
        if self.bytes >= MAX_QUEUE { self.lost += 1 } else { self.push(span) }
    }

    /// Takes off the oldest, once Langfuse has answered for them.
    fn settle(&mut self, count: usize) {
        self.bytes -= self.waiting.drain(..count).map(|span| span.len()).sum::<usize>();
    }

    fn push(&mut self, span: &otlp::Span) {
        let encoded = span.encode_to_vec();
        self.bytes += encoded.len();
        self.waiting.push_back(encoded);
    }

    fn batch(&self) -> Vec<Vec<u8>> {
        let mut bytes = 0;
        let fits = |span: &&Vec<u8>| {
            bytes += span.len();
            bytes - span.len() < MAX_BATCH
        };
        self.waiting.iter().take_while(fits).cloned().collect()
    }
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        locked(&self.queue)
    }

    async fn stream(self: Arc<Self>, mut ended: oneshot::Receiver<()>) {
        loop {
            let is_last = tokio::time::timeout(INTERVAL, &mut ended).await.is_ok();
            self.flush().await;
            if is_last {
                return;
            }
        }
    }

    /// After a fault that may pass, the spans wait for the next flush.
    async fn flush(&self) {
        loop {
            let batch = self.queue().batch();
            let count = batch.len();
            if count == 0 {
                return;
            }
            let with_body = |request: RequestBuilder| {
                request.header(CONTENT_TYPE, "application/x-protobuf").body(otlp::export(batch))
            };
            let sent = self.post("otel/v1/traces", with_body).await;
            let mut queue = self.queue();
            if let Err(fault) = sent {
                queue.fault = Some(record::reason(&fault.error));
                if fault.passing {
                    return;
                }
                queue.lost += count;
            }
            queue.settle(count);
        }
    }

    async fn send_score(&self, score: &Score) -> Result<(), Fault> {
        let label = format!("Graded by the model {}.", score.model);
        let trace = spans::trace_id(&self.scope.id);
        let body = json!({
            "id": format!("{trace}-quality"),
            "traceId": trace,
            "name": "model-graded-quality",
            "dataType": "NUMERIC",
            "value": score.value,
            "comment": if self.settings.with_content { format!("{label} {}", score.reason) } else { label },
        });
        self.post("scores", |request| request.json(&body)).await
    }

    async fn post(&self, route: &str, with_body: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Result<(), Fault> {
        let Settings { public_key, secret_key, .. } = &self.settings;
        let request = self.scope.http.request(Method::POST, &self.settings.url(route))?;
        let request = request.basic_auth(public_key, Some(secret_key.expose())).timeout(REQUEST_TIMEOUT);
        // Without it, Langfuse shows a trace only after some minutes.
        let reply = with_body(request.header("x-langfuse-ingestion-version", "4")).send().await?;
        let status = reply.status();
        let hint =
            if status.as_u16() == 401 { "; check the keys, and that LANGFUSE_BASE_URL names their region" } else { "" };
        let refusal = || Error::failed("langfuse.undelivered", format!("it answered {status}{hint}"));
        if status.is_success() { Ok(()) } else { Err(Fault::of_reply(refusal(), status, reply.headers())) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_counts_new_spans_as_lost_until_a_batch_has_left() {
        let (mut queue, mut span) = (Queue::default(), otlp::Span::default());
        span.set("content", "x".repeat(64 << 10));
        (0..100).for_each(|_| queue.offer(&span));
        assert_eq!((queue.waiting.len(), queue.lost, queue.batch().len()), (64, 36, 16));
        queue.settle(16);
        (0..17).for_each(|_| queue.offer(&span));
        assert_eq!((queue.waiting.len(), queue.lost), (64, 37));
    }
}
