//! The one stream: every event is redacted before any view sees it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Event;
use crate::finding::Finding;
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
}

impl Events {
    pub fn new(redactor: Redactor) -> Self {
        Self { began: Instant::now(), redactor, sinks: Arc::default() }
    }

    pub fn subscribe(&self, sink: impl FnMut(&Stamped) + Send + 'static) {
        self.sinks.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(sink));
    }

    pub fn emit(&self, event: Event) {
        let event = self.redact(&event);
        let mut sinks = self.sinks.lock().unwrap_or_else(PoisonError::into_inner);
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
