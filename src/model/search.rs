//! One web search by the model's provider. It is a request apart from the conversation, which holds the query alone,
//! so that what it finds can be screened before the run's model reads it.

use reqwest::{Method, Response};
use serde_json::{Value, json};

use super::budget::Prompt;
use super::fault::Fault;
use super::reply::{self, Usage, text_of};
use super::{Model, anthropic, openai, wire};
use crate::config::Api;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::http;
use crate::scope::Scope;

/// What Anthropic and OpenAI each charge for a search, besides its tokens.
const USD_PER_SEARCH: f64 = 0.01;
const MAX_SEARCHES: u32 = 3;
const MAX_REPLY: usize = 8 << 20;
const LONGEST_REPLY: u64 = 8000;
/// About what the pages of one search add to a prompt.
const EXPECTED_PROMPT: u64 = 15_000;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Findings {
    pub summary: String,
    pub pages: Vec<Page>,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Page {
    pub title: String,
    pub url: String,
    pub excerpt: String,
}

#[derive(Clone, Copy)]
enum Dialect {
    Messages,
    OpenRouter,
    /// OpenAI's ordinary models cannot search in Chat Completions.
    Responses,
}

impl Model {
    pub async fn search(&self, scope: &Scope, query: &str) -> Result<Findings> {
        let provider = &self.provider;
        let dialect = match provider.api {
            Api::Anthropic => Dialect::Messages,
            Api::OpenAi if provider.is("openrouter") => Dialect::OpenRouter,
            Api::OpenAi => Dialect::Responses,
        };
        let allowance = self.budget().allowance(Prompt::grown(EXPECTED_PROMPT, 0))?;
        let body = dialect.request(&self.name.name, &scope.redactor.text(query), allowance.min(LONGEST_REPLY));
        let mut url = provider.endpoint.clone();
        if matches!(dialect, Dialect::Responses) {
            url.set_path(&provider.endpoint.path().replace("/chat/completions", "/responses"));
        }
        let request = || Ok(wire::request(&scope.http, provider, Method::POST, &url)?.body(body.to_string()));
        let read = |response: Response| async {
            let body = http::read(response, MAX_REPLY).await.map_err(Fault::of_network)?;
            reply::parse(&String::from_utf8_lossy(&body)).and_then(|answer| Fault::check(&answer).map(|()| answer))
        };
        let answer = self.call(scope, request, read).await?;
        let (findings, (Usage { tokens, usd }, searches)) = (dialect.findings(&answer), dialect.bill(&answer));
        let usd = self.budget().charge_search(tokens, usd, searches as f64 * USD_PER_SEARCH);
        scope.events.emit(Event::Search { model: self.name.to_string(), tokens, usd });
        // A model that did not search would pass its memory off as news.
        if findings.pages.is_empty() && searches == 0 {
            return Err(Error::failed(
                "search.failed",
                format!("{} made no search: {}", provider.name, findings.summary),
            )
            .fix("try another query; or the operator sets `search.service` in skillgate.yml"));
        }
        Ok(findings)
    }
}

impl Dialect {
    fn request(self, model: &str, query: &str, longest: u64) -> Value {
        let ask =
            format!("Search the web for the query below. Report briefly what the results say, with dates.\n\n{query}");
        let messages = json!([{ "role": "user", "content": ask }]);
        match self {
            Self::Messages => json!({
                "model": model, "max_tokens": longest, "messages": messages,
                "tools": [{ "type": "web_search_20250305", "name": "web_search", "max_uses": MAX_SEARCHES }],
            }),
            Self::OpenRouter => json!({
                "model": model, "max_tokens": longest, "messages": messages,
                "tools": [{ "type": "openrouter:web_search", "parameters": { "max_uses": MAX_SEARCHES } }],
            }),
            Self::Responses => json!({
                "model": model, "max_output_tokens": longest, "input": messages, "store": false,
                "tools": [{ "type": "web_search" }], "max_tool_calls": MAX_SEARCHES,
            }),
        }
    }

    /// What it used, and how many searches it made.
    fn bill(self, answer: &Value) -> (Usage, u64) {
        let usage = &answer["usage"];
        let searches = |field: &str| usage[field]["web_search_requests"].as_u64().unwrap_or(0);
        match self {
            Self::Messages => {
                let mut used = Usage::default();
                anthropic::count(&mut used.tokens, usage);
                (used, searches("server_tool_use"))
            }
            Self::OpenRouter => {
                let searches = searches("server_tool_use_details").max(searches("server_tool_use"));
                (openai::usage(usage, openai::TOKEN_NAMES), searches)
            }
            Self::Responses => {
                let calls = of_type(&answer["output"], "web_search_call").filter(|call| call["status"] != "failed");
                (Usage { usd: None, ..openai::usage(usage, ["input_tokens", "output_tokens"]) }, calls.count() as u64)
            }
        }
    }

    fn findings(self, answer: &Value) -> Findings {
        let (summary, pages): (String, Vec<&Value>) = match self {
            Self::Messages => {
                let results = of_type(&answer["content"], "web_search_tool_result");
                (
                    of_type(&answer["content"], "text").map(|block| text_of(&block["text"])).collect(),
                    results.flat_map(|block| of_type(&block["content"], "web_search_result")).collect(),
                )
            }
            Self::OpenRouter => {
                let message = &answer["choices"][0]["message"];
                let cited = of_type(&message["annotations"], "url_citation").map(|note| &note["url_citation"]);
                (text_of(&message["content"]).to_owned(), cited.collect())
            }
            Self::Responses => {
                let parts =
                    || of_type(&answer["output"], "message").flat_map(|it| of_type(&it["content"], "output_text"));
                (
                    parts().map(|part| text_of(&part["text"])).collect(),
                    parts().flat_map(|part| of_type(&part["annotations"], "url_citation")).collect(),
                )
            }
        };
        Findings { summary, pages: pages.into_iter().filter_map(Page::of).collect() }
    }
}

impl Page {
    /// From a result in the shape that providers and search services share.
    pub fn of(result: &Value) -> Option<Self> {
        let parts = ["/page_age", "/publishedDate", "/published_date", "/description", "/content", "/highlights/0"];
        let parts: Vec<_> = parts.iter().filter_map(|part| result.pointer(part)?.as_str()).collect();
        let (title, url) = (text_of(&result["title"]).to_owned(), result["url"].as_str()?.to_owned());
        Some(Self { title, url, excerpt: parts.join(" - ") })
    }
}

fn of_type<'a>(list: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    list.as_array().into_iter().flatten().filter(move |item| item["type"] == kind)
}
