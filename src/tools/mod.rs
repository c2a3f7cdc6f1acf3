//! What a model can do, and the checks around each call.

mod screen;
mod web_fetch;

use std::sync::Arc;

use crate::broker::Broker;
use crate::sandbox::Sandbox;
use crate::scope::Scope;
use crate::secret::Redacted;

pub struct Toolbox<'a> {
    scope: &'a Scope,
}

/// A tool as a model is told of it.
pub struct Spec {
    pub name: String,
    pub description: String,
    pub input_schema: serde_json::Value,
}

/// What goes back to the model: capped, redacted, screened and framed.
pub struct Reply {
    pub text: Redacted,
    pub is_error: bool,
}

impl<'a> Toolbox<'a> {
    pub fn new(scope: &'a Scope, sandbox: &'a Sandbox, broker: &'a Broker, skill: &'a crate::skill::Skill) -> Self {
        Self { scope }
    }

    /// The permit's tools.
    pub fn specs(&self) -> Vec<Spec> {
        todo!()
    }

    /// What the system prompt must say about how results are framed.
    pub fn framing(&self) -> String {
        todo!()
    }

    /// Makes one call, and emits its events. A refusal or a bad input is a reply that says why.
    pub async fn call(&self, id: &str, name: &str, input: &serde_json::Value) -> Reply {
        todo!()
    }
}
