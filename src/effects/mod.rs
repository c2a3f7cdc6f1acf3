//! Lets listed effects out: within their counts, and the irreversible ones at most once.

mod http;
mod intents;
mod ledger;
mod pass;
mod tally;

pub use intents::{Listed, list, require_settled, settle};
pub use ledger::Ledger;
