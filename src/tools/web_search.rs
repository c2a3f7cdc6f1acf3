//! `WebSearch`: by the model's provider, or by a service through the broker.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use hyper::{Request, header};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Outcome, Toolbox, bad_input};
use crate::broker::service;
use crate::config::SearchService;
use crate::error::{Context, Error, Result};
use crate::finding::Finding;
use crate::model::{Findings, Model, Page};
use crate::permit::Search;

const MAX_QUERY: usize = 400;
const RESULTS: usize = 10;
const MAX_PAGES: usize = 30;
const MAX_EXCERPT: usize = 800;
const MAX_REPLY: usize = 8 << 20;
const MAX_TIME: Duration = Duration::from_mins(5);

#[derive(Deserialize)]
pub struct Input {
    query: String,
}

#[derive(Default)]
pub struct Searcher<'a> {
    pub model: Option<&'a Model>,
    made: AtomicU32,
}

impl Toolbox<'_> {
    pub(super) async fn search(&self, Input { query }: Input) -> Result<Outcome> {
        let query = self.scope.redactor.text(query.trim());
        if !(1..=MAX_QUERY).contains(&query.chars().count()) {
            return Err(bad_input(&format!("`query` must have 1 to {MAX_QUERY} characters")));
        }
        let absent = || Error::failed("search.failed", "this run has nothing to search with");
        let search = self.scope.permit.search.as_ref().ok_or_else(absent)?;
        if self.searcher.made.fetch_add(1, Ordering::Relaxed) >= search.max_per_run {
            let finding =
                Finding::high("search.limit", format!("the run has made its {} searches", search.max_per_run));
            return Err(
                self.refuse(vec![finding.fix("go on without; the limit is `search.max-per-run` in skillgate.yml")])
            );
        }
        let found = tokio::time::timeout(MAX_TIME, async {
            match &search.url {
                Some(url) => self.ask_service(search, url.clone(), &query).await,
                None => {
                    let search = self.searcher.model.ok_or_else(absent)?.search(self.scope, &query);
                    let live = async { search.await.map_err(|mut error| error.findings.swap_remove(0)) };
                    let found = self.scope.taped("search", &query, live).await;
                    found.map_err(|finding| Error::new(crate::error::Status::Failed, finding))
                }
            }
        });
        let Findings { summary, mut pages } =
            found.await.map_err(|_| Error::failed("search.failed", "the search took over 5 minutes"))??;
        let mut seen = BTreeSet::new();
        pages.retain(|page| seen.insert(page.url.clone()));
        let pages = pages.iter().take(MAX_PAGES).map(|Page { title, url, excerpt }| {
            format!("{}\n{url}\n{}", self.cut(title, MAX_EXCERPT), self.cut(excerpt, MAX_EXCERPT)).trim().to_owned()
        });
        let text = [summary].into_iter().chain(pages).collect::<Vec<_>>().join("\n\n");
        Ok(self.outcome_of(Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or("No results.")))
    }

    async fn ask_service(&self, search: &Search, url: Url, query: &str) -> Result<Findings> {
        let ready = self.broker.for_service(request(search.service, url, query)?, &search.secrets).await?;
        let (parts, body) = ready.send().await.map_err(|miss| miss.error)?.into_parts();
        let body = service::read(body, MAX_REPLY).await?;
        let answer = serde_json::from_slice::<Value>(&body).ok().filter(|_| parts.status.is_success());
        let results = answer.as_ref().and_then(|answer| match search.service {
            // Brave leaves `web` out where it finds nothing.
            SearchService::Brave if answer["type"] == "search" && answer["web"].is_null() => Some(&[][..]),
            SearchService::Brave => answer["web"]["results"].as_array().map(Vec::as_slice),
            _ => answer["results"].as_array().map(Vec::as_slice),
        });
        let Some(results) = results else {
            let start = self.cut(&String::from_utf8_lossy(&body), MAX_EXCERPT);
            let message = format!("{} answered {} with no list of results: {start}", search.service, parts.status);
            return Err(Error::failed("search.failed", message).fix(match search.service {
                SearchService::SearXng => "check that `json` is among the instance's `search.formats`",
                _ => "check the service's key and quota",
            }));
        };
        Ok(Findings { pages: results.iter().filter_map(Page::of).take(RESULTS).collect(), ..Findings::default() })
    }
}

fn request(service: SearchService, mut url: Url, query: &str) -> Result<Request<Bytes>> {
    let mut get = |more: &[(&str, &str)]| {
        url.query_pairs_mut().append_pair("q", query).extend_pairs(more);
        (Request::get(url.as_str()), Bytes::new())
    };
    let post = |url: &Url, body: Value| {
        (Request::post(url.as_str()).header(header::CONTENT_TYPE, "application/json"), body.to_string().into())
    };
    let ((request, body), key) = match service {
        SearchService::Brave => {
            let more = [("count", &*RESULTS.to_string()), ("text_decorations", "false")];
            (get(&more), Some(("x-subscription-token", "{BRAVE_API_KEY}")))
        }
        SearchService::Tavily => {
            let body = json!({ "query": query, "max_results": RESULTS });
            (post(&url, body), Some(("authorization", "Bearer {TAVILY_API_KEY}")))
        }
        SearchService::Exa => {
            let body = json!({ "query": query, "numResults": RESULTS, "contents": { "highlights": true } });
            (post(&url, body), Some(("x-api-key", "{EXA_API_KEY}")))
        }
        _ => (get(&[("format", "json")]), None),
    };
    let headers = key.into_iter().chain([("accept", "application/json")]);
    headers.fold(request, |request, (name, value)| request.header(name, value)).body(body).context("cannot search")
}
