//! `WebFetch`: a page as readable text, through the broker.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use futures_util::TryStreamExt;
use htmd::options::{NestingDepthLimit, Options};
use hyper::header::{self, HeaderMap};
use hyper::{Request, Response};
use url::Url;

use crate::broker::{Body, Broker, Caller};
use crate::error::{Context, Error, Result};

const MAX_REDIRECTS: usize = 10;
const MAX_BYTES: usize = 5 << 20;
const MAX_TIME: Duration = Duration::from_secs(60);
const MAX_NESTING: usize = 128;
const MAX_UNCLOSED: usize = 4096;
const NOT_TEXT: [&str; 7] = ["script", "style", "template", "svg", "iframe", "canvas", "object"];

/// The error is `blocked` for a refusal, which the broker has already emitted, and `failed` for all else.
pub async fn fetch(broker: &Broker, url: &str) -> Result<String> {
    let page = tokio::time::timeout(MAX_TIME, page(broker, url.trim())).await;
    page.map_err(|_| Error::failed("fetch.timeout", "the page took over 60 seconds"))?
}

async fn page(broker: &Broker, url: &str) -> Result<String> {
    let has_scheme = url.split_once("://").is_some_and(|(start, _)| !start.contains(['/', '?', '#']));
    let asked = if has_scheme { Url::parse(url) } else { Url::parse(&format!("https://{url}")) };
    let asked = asked.map_err(bad_url)?;
    let (url, reply) = follow(broker, asked.clone()).await?;
    let (parts, mut body) = reply.into_parts();
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_BYTES
        && let Some(piece) = body.try_next().await.context("the page broke off")?
    {
        bytes.extend_from_slice(&piece);
    }
    drop(body);
    let cut = if bytes.len() > MAX_BYTES { "\n\n[The page goes on past the limit of 5 MiB.]" } else { "" };
    bytes.truncate(MAX_BYTES);
    let text =
        tokio::task::spawn_blocking(move || readable(&parts.headers, &bytes)).await.context("cannot read the page")?;
    if !parts.status.is_success() {
        let start: String = text.unwrap_or_default().chars().take(1000).collect();
        let host = url.host_str().unwrap_or_default();
        return Err(Error::failed("fetch.status", format!("{host} answered {}\n{start}", parts.status)));
    }
    let moved = if url == asked { String::new() } else { format!("[Redirected to {url}]\n\n") };
    Ok(format!("{moved}{}{cut}", text?))
}

/// Each redirect is a new request, which the broker judges like the first.
async fn follow(broker: &Broker, mut url: Url) -> Result<(Url, Response<Body>)> {
    for _ in 0..=MAX_REDIRECTS {
        let request = Request::get(url.as_str())
            .header(header::ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8")
            .header(header::ACCEPT_ENCODING, "gzip, br, zstd");
        let reply = broker.send(request.body(Bytes::new()).map_err(bad_url)?, Caller::Plain).await?;
        match reply.headers().get(header::LOCATION).filter(|_| reply.status().is_redirection()) {
            Some(location) => url = url.join(&String::from_utf8_lossy(location.as_bytes())).map_err(bad_url)?,
            None => return Ok((url, reply)),
        }
    }
    Err(Error::failed("fetch.redirects", format!("the page redirects more than {MAX_REDIRECTS} times")))
}

fn bad_url(error: impl std::fmt::Display) -> Error {
    Error::failed("fetch.bad-url", format!("this is not a URL: {error}")).fix("write it like https://example.com/page")
}

fn readable(headers: &HeaderMap, bytes: &[u8]) -> Result<String> {
    let lower = |bytes: &[u8]| String::from_utf8_lossy(bytes).to_ascii_lowercase();
    let kind = headers.get(header::CONTENT_TYPE).map(|kind| lower(kind.as_bytes())).unwrap_or_default();
    let start = lower(&bytes[..bytes.len().min(1024)]);
    let is_html =
        kind.contains("html") || (kind.is_empty() && (start.contains("<html") || start.contains("<!doctype html")));
    let own_charset = charset(&start).filter(|_| is_html).map(Encoding::output_encoding);
    let (text, ..) = charset(&kind).or(own_charset).unwrap_or(UTF_8).decode(bytes);
    if text.contains('\0') || text.starts_with("%PDF-") {
        return Err(
            Error::failed("fetch.not-text", "this is a binary file, not a page").fix("download it with `curl -o FILE`")
        );
    }
    if !is_html {
        return Ok(text.into_owned());
    }
    if unclosed(&text) > MAX_UNCLOSED {
        return Err(Error::failed("fetch.too-deep", "the page's HTML is nested too deeply to read")
            .fix("download it with `curl -o FILE`"));
    }
    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Omit(MAX_NESTING),
        pad_table_cells: false,
        ..Options::default()
    };
    let converter =
        htmd::HtmlToMarkdown::builder().options(options).scripting_enabled(false).skip_tags(NOT_TEXT.to_vec());
    converter.build().convert(&*text).context("cannot read the page's HTML")
}

/// About the most elements that are open at once. The parser's time grows with the square of it.
fn unclosed(html: &str) -> usize {
    const CLOSE_THEMSELVES: &str =
        "area base br col dd dt embed hr img input li link meta option p source td th tr wbr";
    let (mut open, mut total, mut most) = (HashMap::<String, usize>::new(), 0, 0);
    for tag in
        html.split('<').skip(1).filter_map(|rest| Some(rest.split_once('>')?.0)).filter(|tag| !tag.ends_with('/'))
    {
        let name = tag
            .trim_start_matches('/')
            .split([' ', '\t', '\r', '\n', '/'])
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        if !name.starts_with(|first: char| first.is_ascii_alphabetic())
            || CLOSE_THEMSELVES.split(' ').any(|known| known == name)
        {
            continue;
        }
        let count = open.entry(name).or_default();
        match (tag.starts_with('/'), *count) {
            (false, _) => (*count, total) = (*count + 1, total + 1),
            (true, 0) => {}
            (true, _) => (*count, total) = (*count - 1, total - 1),
        }
        most = most.max(total);
    }
    most
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}
