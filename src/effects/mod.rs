//! Lets listed effects out: within their counts, and the irreversible ones at most once.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::broker::classify::Outgoing;
use crate::broker::gate::{Admission, Gate};
use crate::error::Result;
use crate::finding::Finding;
use crate::scope::Scope;
use crate::stage::Stage;

pub struct Ledger {}

impl Ledger {
    pub fn new(scope: Arc<Scope>, stage: Arc<Stage>) -> Self {
        Self {}
    }

    /// After the broker has stopped: `undecidable` if an irreversible effect's outcome is unknown, and `failed` if
    /// one failed.
    pub fn verdict(&self) -> Result<()> {
        Ok(())
    }
}

impl Gate for Ledger {
    fn admit<'a>(&'a self, request: &'a Outgoing<'a>, rules: &'a [usize]) -> BoxFuture<'a, Result<Admission, Finding>> {
        todo!()
    }
}
