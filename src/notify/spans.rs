//! Markdown as runs of plain text, each with a style. Pure. No channel ever sees the message's own markup.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use url::Url;

use crate::http::notify::{Level, Message};

/// A link must fit in one part with room to spare. A longer one stays text.
const MAX_URL_BYTES: usize = 900;
const MAX_INDENT: usize = 6;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Style {
    pub bold: bool,
    pub italic: bool,
    pub strike: bool,
    pub code: bool,
    /// A code block, which has no other style.
    pub block: bool,
    pub link: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub text: String,
    pub style: Style,
}

pub fn of_message(message: &Message) -> Vec<Span> {
    let mut writer = Writer::default();
    let mark = match message.severity {
        Level::Info => "",
        Level::Success => "✅ ",
        Level::Warn => "⚠️ ",
        Level::Critical => "🚨 ",
    };
    writer.put(mark, Style::default());
    if !message.title.trim().is_empty() {
        writer.put(&one_line(&message.title), Style { bold: true, ..Style::default() });
        writer.breaks = 2;
    }
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES;
    let text = message.text.replace("\r\n", "\n");
    pulldown_cmark::TextMergeStream::new(Parser::new_ext(&text, options)).for_each(|event| writer.take(event));
    if let Some(link) = &message.link {
        writer.breaks = 2;
        writer.put(link.as_str(), Style { link: target(link.as_str()), ..Style::default() });
    }
    writer.spans
}

pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[derive(Default)]
struct Writer {
    spans: Vec<Span>,
    /// The style inside each open tag.
    open: Vec<Style>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    quotes: usize,
    /// Line breaks that are owed, if more text comes.
    breaks: usize,
    /// What goes before the next text: an item's bullet, or the bar between cells.
    lead: String,
}

impl Writer {
    fn take(&mut self, event: Event<'_>) {
        let style = self.open.last().cloned().unwrap_or_default();
        match event {
            Event::Start(tag) => self.start(&tag, style),
            Event::End(tag) => self.end(tag),
            Event::Text(text) if style.block => self.put(text.strip_suffix('\n').unwrap_or(&text), style),
            Event::Text(text) if style.link.is_none() => self.put_linking(&text, &style),
            Event::Text(text) | Event::InlineHtml(text) => self.put(&text, style),
            Event::Html(line) => {
                self.put_linking(line.trim_end(), &style);
                self.breaks = 1;
            }
            Event::Code(text) => self.put(&text, Style { code: style.link.is_none(), ..style }),
            Event::SoftBreak | Event::HardBreak => self.breaks = 1,
            Event::Rule => {
                self.put("———", Style::default());
                self.breaks = 2;
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: &Tag<'_>, mut style: Style) {
        match tag {
            Tag::Strong | Tag::Heading { .. } | Tag::TableHead => style.bold = true,
            Tag::Emphasis => style.italic = true,
            Tag::Strikethrough => style.strike = true,
            // An image would be fetched, so it becomes a link.
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => style.link = style.link.or(target(dest_url)),
            Tag::CodeBlock(_) => {
                style = Style { block: true, ..Style::default() };
                self.breaks = self.breaks.max(1);
            }
            Tag::BlockQuote(_) => self.quotes += 1,
            Tag::List(first) => self.lists.push(*first),
            Tag::Item => {
                let indent = "  ".repeat(self.lists.len().saturating_sub(1).min(MAX_INDENT));
                self.lead = match self.lists.last_mut() {
                    Some(Some(next)) => format!("{indent}{}. ", std::mem::replace(next, *next + 1)),
                    _ => format!("{indent}• "),
                };
                self.breaks = self.breaks.max(1);
            }
            _ => {}
        }
        self.open.push(style);
    }

    fn end(&mut self, tag: TagEnd) {
        let style = self.open.pop().unwrap_or_default();
        match tag {
            TagEnd::Link | TagEnd::Image if self.spans.last().is_none_or(|span| span.style.link != style.link) => {
                self.put(&style.link.clone().unwrap_or_default(), style);
            }
            TagEnd::BlockQuote(_) => self.quotes -= 1,
            TagEnd::List(_) => {
                self.lists.pop();
                self.breaks = if self.lists.is_empty() { 2 } else { 1 };
            }
            TagEnd::TableCell => self.lead += " | ",
            TagEnd::TableHead | TagEnd::TableRow => (self.breaks, self.lead) = (1, String::new()),
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::CodeBlock | TagEnd::HtmlBlock | TagEnd::Table => {
                self.breaks = 2;
            }
            _ => {}
        }
    }

    /// Bare addresses become links here, since escaping would break them.
    fn put_linking(&mut self, text: &str, style: &Style) {
        for word in text.split_inclusive(char::is_whitespace) {
            let start = word.find("https://").or_else(|| word.find("http://")).unwrap_or(word.len());
            let closes =
                |c: char| c.is_whitespace() || ".,;:!?'\">]".contains(c) || c == ')' && !word[start..].contains('(');
            let address = word[start..].trim_end_matches(closes);
            self.put(&word[..start], style.clone());
            self.put(address, Style { link: target(address), ..style.clone() });
            self.put(&word[start + address.len()..], style.clone());
        }
    }

    fn put(&mut self, text: &str, style: Style) {
        if text.is_empty() {
            return;
        }
        let breaks = std::mem::take(&mut self.breaks);
        let mut lead = if self.spans.is_empty() { String::new() } else { "\n".repeat(breaks) };
        if self.quotes > 0 && !style.block && (breaks > 0 || self.spans.is_empty()) {
            lead += "▎ ";
        }
        lead += &std::mem::take(&mut self.lead);
        self.push(&lead, Style::default());
        self.push(&text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}"), style);
    }

    fn push(&mut self, text: &str, style: Style) {
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if last.style == style => last.text += text,
            _ => self.spans.push(Span { text: text.to_owned(), style }),
        }
    }
}

/// Web addresses only: other schemes can name a user, as `tg://user` does.
fn target(address: &str) -> Option<String> {
    let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    Some(String::from(url).replace('\\', "%5C")).filter(|url| url.len() <= MAX_URL_BYTES)
}
