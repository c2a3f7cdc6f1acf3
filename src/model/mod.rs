//! Talks to a model, in Anthropic Messages or OpenAI Chat Completions.

use crate::config::{Config, ModelName};
use crate::error::Result;
use crate::scope::Scope;

pub struct Model {}

impl Model {
    /// The permit's model, or that of the first built-in provider with a key. It sends nothing, and is `blocked`
    /// where the provider has no key or does not accept the run's data class.
    pub fn choose(scope: &Scope, config: &Config) -> Result<Self> {
        todo!()
    }

    pub fn name(&self) -> &ModelName {
        todo!()
    }
}
