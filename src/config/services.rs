//! What the operator says of MCP servers and of web search.

use schemars::JsonSchema;
use serde::Deserialize;

use super::DataClass;
use crate::skill::List;

/// About one server of `.mcp.json`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SearchEntry {
    /// The default is `provider`: the model's own.
    pub service: SearchService,
    /// The address of a SearXNG instance.
    #[schemars(with = "Option<String>", pattern(super::schema::URL))]
    pub url: Option<url::Url>,
    /// The data classes whose runs may search. A query can carry what a run has read.
    pub accepts: Option<Vec<DataClass>>,
    /// How many searches a run may make.
    pub max_per_run: Option<u32>,
}
