//! A skill's output as HTML. Its structure shows; nothing in it loads, runs or poses as part of the page.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use url::Url;

pub fn render(markdown: &str) -> Markup {
    let mut closers = Vec::new();
    let trusted = |markup: Markup| Event::InlineHtml(markup.into_string().into());
    let events =
        Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            // A language would become a class, and an alignment a style.
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            Event::Start(Tag::Heading { level, .. }) => Event::Start(Tag::Heading {
                level: below_ours(level),
                id: None,
                classes: Vec::new(),
                attrs: Vec::new(),
            }),
            Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(below_ours(level))),
            Event::Start(Tag::Image { dest_url, .. }) => {
                closers.push(html! { "] " code { (dest_url) } });
                Event::Text("[image: ".into())
            }
            Event::Start(Tag::Link { dest_url, .. }) => match web_address(&dest_url) {
                Some(url) => {
                    closers
                        .push(html! { (PreEscaped("</a>")) " " small.host { (url.host_str().unwrap_or_default()) } });
                    trusted(html! { (PreEscaped("<a rel=\"noreferrer nofollow\" href=\"")) (url) (PreEscaped("\">")) })
                }
                None => {
                    closers.push(html! { " " code { (dest_url) } });
                    Event::Text("".into())
                }
            },
            Event::End(TagEnd::Image | TagEnd::Link) => trusted(closers.pop().unwrap_or_default()),
            event => event,
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    PreEscaped(html)
}

pub fn web_address(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn below_ours(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6)
}
