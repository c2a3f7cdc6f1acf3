//! Talks to a model, in Anthropic Messages or OpenAI Chat Completions. Every exchange passes through `Session::ask`.

mod anthropic;
mod budget;
mod conversation;
mod fault;
mod openai;
mod price;
mod provider;
mod reply;
mod session;
mod settings;
mod wire;

use crate::config::{Config, ModelName};
use crate::error::Result;
use crate::scope::Scope;
use price::Tariff;
use provider::Provider;

pub use conversation::{Conversation, Tool, ToolResult};
pub use provider::key_names;
pub use reply::{Call, Reply, Stop};
pub use session::Session;

pub struct Model {
    name: ModelName,
    provider: Provider,
    /// Absent where neither the built-in table nor the config knows the model.
    tariff: Option<Tariff>,
}

impl Model {
    /// The permit's model, or that of the first built-in provider with a key. It sends nothing, and is `blocked`
    /// where the provider has no key or does not accept the run's data class.
    pub fn choose(scope: &Scope, config: &Config) -> Result<Self> {
        let name = scope.permit.model.clone().map_or_else(|| provider::default_model(scope, config), Ok)?;
        let provider = Provider::admit(&name.provider, scope, config)?;
        Ok(Self { tariff: Tariff::of(&name, config), provider, name })
    }

    /// How many tokens its context window holds, where that is known.
    fn context(&self) -> Option<u64> {
        self.tariff?.price.context
    }
}
