//! The bodies of the requests that carry a message to each channel. Pure.
//!
//! Slack and Telegram take text and style apart, so there nothing is parsed as markup. Discord's is escaped.

use serde_json::{Value, json};
use url::Url;

use super::spans::{Span, Style, one_line};
use super::split::split;

/// That of a block's text.
const SLACK_LIMIT: usize = 3000;
const DISCORD_LIMIT: usize = 2000;
/// After entities are parsed.
const TELEGRAM_LIMIT: usize = 4096;
const SUPPRESS_EMBEDS: u32 = 1 << 2;
const PREVIEW_CHARS: usize = 150;
/// Neither is seen. The first keeps a name from being a mention, and the second keeps marks apart.
const JOINER: char = '\u{2060}';
const GAP: char = '\u{200b}';

/// UTF-16 units: Telegram's measure, and never less than the others' characters.
fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

pub fn plain(spans: &[Span]) -> String {
    spans.iter().map(|span| span.text.as_str()).collect()
}

/// For where a link can only be text.
fn with_address(Span { text, style }: &Span) -> String {
    match &style.link {
        Some(url) if url.trim_end_matches('/') != text.trim_end_matches('/') => format!("{text} ({url})"),
        _ => text.clone(),
    }
}

fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// An address like `me@example.com` stays as it is.
fn without_mentions(text: &str) -> String {
    let mut defused = String::new();
    for c in text.chars() {
        let starts_word = !defused.ends_with(|last: char| last.is_ascii_alphanumeric());
        defused.push(c);
        defused.extend((c == '@' && starts_word).then_some(JOINER));
    }
    defused
}

pub fn slack(spans: &[Span]) -> Vec<Value> {
    let cost = |span: &Span| length(&span.text) + span.style.link.as_ref().map_or(0, String::len);
    let element = |Span { text, style }: &Span| {
        let marks = json!({ "bold": style.bold, "italic": style.italic, "strike": style.strike, "code": style.code });
        match &style.link {
            Some(url) => json!({ "type": "link", "url": url, "text": text, "style": marks }),
            None => json!({ "type": "text", "text": text, "style": marks }),
        }
    };
    let section = |spans: &[Span]| {
        let kind = if spans[0].style.block { "rich_text_preformatted" } else { "rich_text_section" };
        json!({ "type": kind, "elements": spans.iter().map(element).collect::<Vec<_>>() })
    };
    let body = |part: Vec<Span>| {
        let sections: Vec<_> = part.chunk_by(|a, b| a.style.block == b.style.block).map(section).collect();
        let preview: String = one_line(&plain(&part)).chars().take(PREVIEW_CHARS).collect();
        json!({
            "text": escape_html(&without_mentions(&preview)),
            "blocks": [{ "type": "rich_text", "elements": sections }],
            "mrkdwn": false,
            "unfurl_links": false,
            "unfurl_media": false,
        })
    };
    split(spans, SLACK_LIMIT, cost).into_iter().map(body).collect()
}

pub fn telegram(spans: &[Span], chat: &str) -> Vec<Value> {
    // Telegram refuses a whole message over one link to a host with no dot, such as localhost.
    let is_refused = |url: &str| Url::parse(url).is_ok_and(|url| url.domain().is_some_and(|host| !host.contains('.')));
    let fit = |span: &Span| match span.style.link.as_deref().is_some_and(is_refused) {
        true => Span { text: with_address(span), style: Style { link: None, ..span.style.clone() } },
        false => span.clone(),
    };
    let spans: Vec<_> = spans.iter().map(fit).collect();
    // Telegram finds mentions in any text but code.
    let shown =
        |Span { text, style }: &Span| if style.code || style.block { text.clone() } else { without_mentions(text) };
    let body = |part: Vec<Span>| {
        let (mut text, mut entities) = (String::new(), Vec::new());
        for span in &part {
            let (style, piece) = (&span.style, shown(span));
            let entity = |kind: &str| json!({ "type": kind, "offset": length(&text), "length": length(&piece) });
            let kinds = match (style.block, style.code) {
                (true, _) => vec![(true, "pre")],
                (_, true) => vec![(true, "code")],
                _ => vec![(style.bold, "bold"), (style.italic, "italic"), (style.strike, "strikethrough")],
            };
            entities.extend(kinds.into_iter().filter(|(on, _)| *on).map(|(_, kind)| entity(kind)));
            if let Some(url) = &style.link {
                let mut link = entity("text_link");
                link["url"] = json!(url);
                entities.push(link);
            }
            text += &piece;
        }
        json!({ "chat_id": chat, "text": text, "entities": entities, "link_preview_options": { "is_disabled": true } })
    };
    split(&spans, TELEGRAM_LIMIT, |span| length(&shown(span))).into_iter().map(body).collect()
}

pub fn discord(spans: &[Span]) -> Vec<Value> {
    let body = |part: Vec<Span>| {
        let mut content = String::new();
        for piece in part.iter().map(discord_markup) {
            let is_mark = |c: char| "*~`".contains(c);
            content.extend((content.ends_with(is_mark) && piece.starts_with(is_mark)).then_some(GAP));
            content += &piece;
        }
        json!({ "content": content, "allowed_mentions": { "parse": [] }, "flags": SUPPRESS_EMBEDS })
    };
    split(spans, DISCORD_LIMIT, |span| length(&discord_markup(span)) + 1).into_iter().map(body).collect()
}

fn discord_markup(Span { text, style }: &Span) -> String {
    let parted = || text.replace("``", &format!("`{GAP}`")).replace("``", &format!("`{GAP}`"));
    if style.block {
        return format!("```\n{}\n```", parted());
    }
    // A mark does not count with a space on its inner side.
    let (core, before) = (text.trim(), &text[..text.len() - text.trim_start().len()]);
    if core.is_empty() {
        return text.clone();
    }
    let escape = |c: char| ["\\*_~`|<>[]#-".contains(c).then_some('\\'), Some(c)];
    let escaped = || without_mentions(core).chars().flat_map(escape).flatten().collect::<String>();
    let mut markup = match &style.link {
        Some(url) if url == core => format!("<{url}>"),
        Some(url) => format!("[{}](<{}>)", escaped(), url.replace('(', "%28").replace(')', "%29")),
        None if style.code && core.contains('`') => format!("`` {} ``", parted().trim()),
        None if style.code => format!("`{core}`"),
        None => escaped(),
    };
    for (_, mark) in [(style.italic, "*"), (style.bold, "**"), (style.strike, "~~")].iter().filter(|(on, _)| *on) {
        markup = format!("{mark}{markup}{mark}");
    }
    format!("{before}{markup}{}", &text[before.len() + core.len()..])
}

/// As text and as HTML. Neither has anything that a mail reader would fetch.
pub fn email(spans: &[Span]) -> (String, String) {
    let html = |Span { text, style }: &Span| {
        let tags =
            [(style.code, "code"), (style.block, "pre"), (style.italic, "i"), (style.bold, "b"), (style.strike, "s")];
        let text = if style.block { escape_html(text) } else { escape_html(text).replace('\n', "<br>") };
        let html = tags.iter().filter(|(on, _)| *on).fold(text, |html, (_, tag)| format!("<{tag}>{html}</{tag}>"));
        match &style.link {
            Some(url) => format!("<a href=\"{}\">{html}</a>", escape_html(url).replace('"', "&quot;")),
            None => html,
        }
    };
    let html: String = spans.iter().map(html).collect();
    (spans.iter().map(with_address).collect(), format!("<div style=\"white-space:pre-wrap\">{html}</div>"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::notify::Message;
    use crate::notify::spans::of_message;

    #[test]
    fn any_message_is_split_within_each_limit_and_loses_no_text() {
        let long_link = format!("https://a.example/{}", "(_)".repeat(290));
        let pieces = [
            "word ",
            "😀😀",
            "\n",
            "\n\n",
            "**b** ",
            "*",
            "`c`",
            "``",
            "\n```\n",
            "@all ",
            "<&>",
            "\n- ",
            "\n> ",
            "_",
            "\\",
            "[l](https://a.example/x)",
            "https://b.example/a_b ",
            "\n| a | b |\n|-|-|\n",
            &"x".repeat(700),
            &long_link,
        ];
        let mut random = fastrand::Rng::with_seed(7);
        let visible = |text: &str| text.replace(|c: char| c.is_whitespace() || c == JOINER, "");
        for _ in 0..40 {
            let kinds = random.usize(3..=pieces.len());
            let text: String = (0..random.usize(..900)).map(|_| pieces[random.usize(..kinds)]).collect();
            let text = text[..text.floor_char_boundary(12_000)].to_owned();
            let spans = of_message(&Message { text, ..Message::default() });
            let mut sent = String::new();
            for body in telegram(&spans, "1") {
                let (text, entities) = (body["text"].as_str().unwrap(), body["entities"].as_array().unwrap());
                assert!(length(text) <= TELEGRAM_LIMIT && entities.len() <= 100);
                sent += text;
            }
            assert_eq!(visible(&sent), visible(&plain(&spans)));
            for body in discord(&spans) {
                let content = body["content"].as_str().unwrap();
                assert!(length(content) <= DISCORD_LIMIT, "{content}");
                assert!(content.matches("```").count().is_multiple_of(2), "{content}");
            }
        }
    }
}
