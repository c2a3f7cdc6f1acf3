//! Which scheduled skills are owed, and the claim that makes each slot run once.

mod claim;
mod cron;
mod due;

pub use claim::{Claim, SLOT_TAKEN, finish, hold, keep, lost_slot};
pub use cron::Schedule;
pub use due::{DEFAULT_CATCH_UP, due, rests_until};
