//! The only way out of the sandbox: admit, classify, inject, scrub.

pub mod classify;
pub mod gate;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::Result;
use crate::scope::Scope;

/// Cheap to clone.
#[derive(Clone)]
pub struct Broker {}

impl Broker {
    pub fn new(scope: Arc<Scope>, gate: Arc<dyn gate::Gate>) -> Result<Self> {
        Ok(Self {})
    }

    /// The run's certificate authority, in PEM.
    pub fn authority(&self) -> String {
        String::new()
    }

    /// What programs in the sandbox need to find and trust the broker, and each set secret's placeholder.
    pub fn guest_variables(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// Serves in the background until `stop`.
    pub fn serve(&self, listener: std::net::TcpListener) -> Result<()> {
        Ok(())
    }

    /// Takes no more requests, and ends once each one under way is audited and each effect settled.
    pub async fn stop(&self) {}
}
