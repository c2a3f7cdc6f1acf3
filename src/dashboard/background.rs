//! A value that is slow to make, such as what a fetch brings. No page waits long for it.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::mutex::locked;

pub struct Background<T>(Arc<Shared<T>>);

struct Shared<T> {
    make: Box<dyn Fn() -> T + Send + Sync>,
    known: Mutex<Known<T>>,
    made: Condvar,
}

struct Known<T> {
    last: Option<(Instant, Arc<T>)>,
    busy: bool,
}

pub struct Latest<T> {
    /// Absent until the first is made.
    pub value: Option<Arc<T>>,
    /// A newer one is on its way.
    pub busy: bool,
}

impl<T: Send + Sync + 'static> Background<T> {
    pub fn new(make: impl Fn() -> T + Send + Sync + 'static) -> Self {
        let known = Mutex::new(Known { last: None, busy: false });
        Self(Arc::new(Shared { make: Box::new(make), known, made: Condvar::new() }))
    }

    /// The same, and it begins at once.
    pub fn start(make: impl Fn() -> T + Send + Sync + 'static) -> Self {
        let background = Self::new(make);
        background.latest(Duration::ZERO, Duration::ZERO);
        background
    }

    /// Has a new one made if the last is older than `max_age`, and waits for it no longer than `patience`.
    pub fn latest(&self, max_age: Duration, patience: Duration) -> Latest<T> {
        let mut known = locked(&self.0.known);
        if !known.busy && known.last.as_ref().is_none_or(|(made, _)| made.elapsed() > max_age) {
            known.busy = true;
            let shared = self.0.clone();
            std::thread::spawn(move || {
                let value = Arc::new((shared.make)());
                *locked(&shared.known) = Known { last: Some((Instant::now(), value)), busy: false };
                shared.made.notify_all();
            });
        }
        let waited = self.0.made.wait_timeout_while(known, patience, |known| known.busy);
        let (known, _) = waited.unwrap_or_else(PoisonError::into_inner);
        Latest { value: known.last.as_ref().map(|(_, value)| value.clone()), busy: known.busy }
    }
}
