//! The one stream: every event is redacted before any view sees it.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{Content, Detail, Event};
use crate::finding::Finding;
use crate::mutex::locked;
use crate::secret::Redactor;

/// A redacted event, and when it happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamped {
    /// Milliseconds since the run began.
    pub at_ms: u64,
    #[serde(flatten)]
    pub event: Event,
}

/// A view of the stream. It is called in order, and must neither wait nor emit.
pub type Sink = Box<dyn FnMut(&Stamped) + Send>;

/// Cheap to clone.
#[derive(Clone)]
pub struct Events {
    began: Instant,
    redactor: Redactor,
    sinks: Arc<Mutex<Vec<Sink>>>,
    wanted: Arc<AtomicU8>,
}

impl Events {
    pub fn new(redactor: Redactor) -> Self {
        Self { began: Instant::now(), redactor, sinks: Arc::default(), wanted: Arc::default() }
    }

    pub fn want(&self, detail: Detail) {
        self.wanted.fetch_max(detail as u8, Ordering::Relaxed);
    }

    pub fn wants(&self, detail: Detail) -> bool {
        self.wanted.load(Ordering::Relaxed) >= detail as u8
    }

    /// Emits `content` if a view wants that much. Otherwise it is not even made.
    pub fn tell(&self, detail: Detail, content: impl FnOnce() -> Content) {
        if self.wants(detail) {
            self.emit(Event::Content { content: content() });
        }
    }

    pub fn subscribe(&self, sink: impl FnMut(&Stamped) + Send + 'static) {
        locked(&self.sinks).push(Box::new(sink));
    }

    pub fn emit(&self, event: Event) {
        let event = self.redact(&event);
        let mut sinks = locked(&self.sinks);
        let stamped = Stamped { at_ms: self.began.elapsed().as_millis() as u64, event };
        sinks.iter_mut().for_each(|sink| sink(&stamped));
    }

    /// Goes through JSON, so that no field of any event, present or future, can be missed.
    fn redact(&self, event: &Event) -> Event {
        let redacted = serde_json::to_value(event).and_then(|mut value| {
            self.redactor.document(&mut value);
            serde_json::from_value(value)
        });
        redacted.unwrap_or_else(|_| {
            Event::Notice(Finding::high("event.withheld", "an event is withheld: a secret equals one of its keywords"))
        })
    }
}
