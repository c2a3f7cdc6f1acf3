//! Whether a run may search the web, and where.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Permit, PermittedSecret};
use crate::config::{Config, DataClass, SearchService};
use crate::error::{Error, Result};
use crate::finding::{Finding, Severity};
use crate::secret::{VariableName, catalog};
use crate::skill::{Engine, Skill};

const ACCEPTED_BY_DEFAULT: &[DataClass] = &[DataClass::Public, DataClass::Private];
const PROVIDERS_THAT_SEARCH: [&str; 3] = ["anthropic", "openai", "openrouter"];
const MAX_PER_RUN: u32 = 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub service: SearchService,
    /// Absent for the provider's own search.
    pub url: Option<Url>,
    /// The service's key, which the sandbox cannot use.
    pub secrets: BTreeMap<VariableName, PermittedSecret>,
    pub max_per_run: u32,
}

/// A query is one more way to tell the outside things, so only a skill that speaks of searching gets it.
pub fn is_wanted(skill: &Skill) -> bool {
    let text = skill.body().to_ascii_lowercase();
    ["websearch", "web search", "search the web"].iter().any(|words| text.contains(words))
}

/// For a skill that wants it. Where it cannot have it, a finding says why.
pub fn decide(permit: &Permit, config: &Config, findings: &mut Vec<Finding>) -> Result<Option<Search>> {
    let (entry, class) = (&config.search, permit.data_class);
    let by_service = "set `search: { service: brave }` (or tavily, exa or searxng) in skillgate.yml";
    let provider = permit.model.as_ref().map(|model| &*model.provider);
    let lack = match entry.service {
        SearchService::Off => Some((Severity::Low, "search is turned off".to_owned(), by_service.to_owned())),
        _ if !entry.accepts.as_deref().unwrap_or(ACCEPTED_BY_DEFAULT).contains(&class) => Some((
            Severity::Medium,
            format!("a query could carry {class} data outside"),
            format!("if that is acceptable, list {class} in `search.accepts` in skillgate.yml"),
        )),
        // A subscription's token is for the CLI's own requests alone.
        SearchService::Provider if permit.engine == Engine::ClaudeCode => {
            Some((Severity::Medium, "this engine has no search of the provider's".to_owned(), by_service.to_owned()))
        }
        SearchService::Provider => provider
            .filter(|provider| !PROVIDERS_THAT_SEARCH.contains(provider))
            .map(|provider| (Severity::Medium, format!("the provider `{provider}` has none"), by_service.to_owned())),
        _ => None,
    };
    if let Some((severity, why, fix)) = lack {
        let message = format!("the skill wants WebSearch and will not have it: {why}");
        findings.push(Finding::new(severity, "permit.no-search", message).fix(fix));
        return Ok(None);
    }
    if entry.url.is_some() != (entry.service == SearchService::SearXng) {
        return Err(Error::invalid("config.invalid", "`search.url` goes with `service: searxng`, which needs one")
            .at(config.locate(&["search"]))
            .fix("write it like `search: { service: searxng, url: \"https://search.example.com\" }`"));
    }
    let (url, key) = match entry.service {
        SearchService::Brave => ("https://api.search.brave.com/res/v1/web/search".parse().ok(), Some("BRAVE_API_KEY")),
        SearchService::Tavily => ("https://api.tavily.com/search".parse().ok(), Some("TAVILY_API_KEY")),
        SearchService::Exa => ("https://api.exa.ai/search".parse().ok(), Some("EXA_API_KEY")),
        _ => (entry.url.clone().map(searxng_endpoint), None),
    };
    let secret = |name: &str| {
        Some((name.parse().ok()?, PermittedSecret { optional: false, binding: catalog::binding(name).cloned() }))
    };
    let (secrets, max_per_run) = (key.and_then(secret).into_iter().collect(), entry.max_per_run.unwrap_or(MAX_PER_RUN));
    Ok(Some(Search { service: entry.service, url, secrets, max_per_run }))
}

/// People write the instance's address with or without `/search`.
fn searxng_endpoint(mut url: Url) -> Url {
    url.set_path(&format!("{}/search", url.path().trim_end_matches('/').trim_end_matches("/search")));
    url
}
