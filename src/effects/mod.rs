//! Lets listed effects out: within their counts, and the irreversible ones at most once.

mod http;
mod intents;
mod ledger;
mod pass;
mod tally;

pub use intents::{Listed, SECOND_TRY, list, require_settled, settle, var_mark};
pub use ledger::{Act, Decision, Ledger};
