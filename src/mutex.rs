//! The one way to take a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Also after a holder has panicked, so that one panic does not spread to all that shares its data.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
