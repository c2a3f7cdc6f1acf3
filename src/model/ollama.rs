//! Ollama leaves out the oldest messages of a long prompt, the skill first, and does not say so. Its window depends on
//! the machine, so it has to be asked.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use super::reply::text_of;
use super::{Model, wire};
use crate::http::{self, Http};

/// The `system_fingerprint` of its replies.
pub const FINGERPRINT: &str = "fp_ollama";
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY: usize = 1 << 20;

/// The window with which the model is loaded. A model in Ollama's cloud has none to tell.
pub async fn window(model: &Model, http: &Http) -> Option<u64> {
    let mut url = model.provider.endpoint.clone();
    url.set_path(&format!("{}/api/ps", model.provider.endpoint.path().strip_suffix("/v1/chat/completions")?));
    let response = wire::request(http, &model.provider, Method::GET, &url).ok()?.timeout(TIMEOUT).send().await.ok()?;
    let running: Value = serde_json::from_slice(&http::read(response, MAX_REPLY).await.ok()?).ok()?;
    let short = |name: &str| name.trim_end_matches(":latest").to_lowercase();
    let loaded = running["models"].as_array()?.iter().find(|it| short(text_of(&it["name"])) == short(model.id()))?;
    loaded["context_length"].as_u64().filter(|tokens| *tokens > 0)
}
