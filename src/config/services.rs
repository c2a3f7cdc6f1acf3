//! What the operator says of MCP servers and of web search.

use serde::Deserialize;

use super::DataClass;
use crate::skill::List;

/// About one server of `.mcp.json`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpEntry {
    /// The tools that change nothing. `*` in a name stands for any text.
    pub reads: List<String>,
    /// How long one request may take.
    pub timeout: Option<super::Duration>,
}

crate::words! {
    #[derive(Default)]
    SearchService, "search service" {
        #[default] Provider = "provider", Brave = "brave", Tavily = "tavily", Exa = "exa", SearXng = "searxng",
        Off = "none",
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SearchEntry {
    pub service: SearchService,
    /// Of a SearXNG instance.
    pub url: Option<url::Url>,
    pub accepts: Option<Vec<DataClass>>,
    pub max_per_run: Option<u32>,
}
