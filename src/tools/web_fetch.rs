//! `WebFetch`: a page as readable text, through the broker.

use crate::broker::Broker;
use crate::error::Result;

/// The error is `blocked` for a refusal, which the broker has already emitted, and `failed` for all else.
pub async fn fetch(broker: &Broker, url: &str) -> Result<String> {
    todo!()
}
