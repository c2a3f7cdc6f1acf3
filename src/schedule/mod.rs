//! Which scheduled skills are owed, and the claim that makes each slot run once.

#[cfg(unix)]
mod claim;
mod cron;
#[cfg(unix)]
mod due;

#[cfg(unix)]
pub use claim::{Claim, SLOT_TAKEN, finish, hold, keep, lost_slot};
pub use cron::Schedule;
#[cfg(unix)]
pub use due::{due, rests_until};

pub const DEFAULT_CATCH_UP: std::time::Duration = std::time::Duration::from_hours(6);
