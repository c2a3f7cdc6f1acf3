//! Talks to a model, in Anthropic Messages or OpenAI Chat Completions. Every turn passes through `Model::call`.

mod anthropic;
mod budget;
mod call;
mod conversation;
mod fault;
mod ollama;
mod openai;
mod price;
mod provider;
mod relay;
mod reply;
mod search;
mod session;
mod settings;
mod tape;
mod wire;

use std::sync::{Mutex, MutexGuard};

use crate::config::{Config, ModelName};
use crate::error::Result;
use crate::mutex::locked;
use crate::scope::Scope;
use budget::Budget;
use price::Tariff;
use provider::Provider;

pub use conversation::{Tool, ToolResult};
pub use provider::{SUBSCRIPTION, key_names};
pub use relay::{Relay, Relayed};
pub use reply::{Call, Stop};
pub use search::{Findings, Page};
pub use session::Session;
#[cfg(fuzzing)]
pub use wire::fuzz;

pub struct Model {
    name: ModelName,
    provider: Provider,
    /// Absent where neither the built-in table nor the config knows the model.
    tariff: Option<Tariff>,
    /// Its turns and its searches draw on the same one.
    budget: Mutex<Budget>,
}

impl Model {
    /// The permit's model, or that of the first built-in provider with a key. It sends nothing, and is `blocked`
    /// where the provider has no key or does not accept the run's data class.
    pub fn choose(scope: &Scope, config: &Config) -> Result<Self> {
        let name = Self::name_for(scope, config)?;
        Self::named(name, scope, config)
    }

    pub fn named(name: ModelName, scope: &Scope, config: &Config) -> Result<Self> {
        let provider = Provider::admit(&name.provider, scope, config)?;
        let tariff = Tariff::of(&name, config);
        Ok(Self { budget: Mutex::new(Budget::new(scope.permit.limits, tariff)), tariff, provider, name })
    }

    fn budget(&self) -> MutexGuard<'_, Budget> {
        locked(&self.budget)
    }

    pub fn name_for(scope: &Scope, config: &Config) -> Result<ModelName> {
        scope.permit.model.clone().map_or_else(|| provider::default_model(scope, config), Ok)
    }

    /// As its provider knows it.
    pub fn id(&self) -> &str {
        &self.name.name
    }

    /// How many tokens its context window holds, where that is known.
    fn context(&self) -> Option<u64> {
        self.tariff?.price.context
    }
}
