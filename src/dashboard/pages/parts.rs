//! Pieces that several pages share.

use jiff::Timestamp;
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::finding::{Finding, Severity};
use crate::history::State;

/// The class that gives a status its colour.
pub fn tone(status: State) -> &'static str {
    match status {
        State::Ok => "good",
        State::Failed | State::Invalid | State::Killed => "bad",
        State::Blocked | State::Undecidable => "warn",
        State::Running => "live",
        State::Unreadable => "plain",
    }
}

pub fn badge(tone: &str, text: impl maud::Render) -> Markup {
    html! { span.badge.(tone) { (text) } }
}

pub fn status(status: State) -> Markup {
    badge(tone(status), status.to_string())
}

pub fn severity(severity: Severity) -> (&'static str, &'static str) {
    match severity {
        Severity::High => ("bad", "high"),
        Severity::Medium => ("warn", "medium"),
        Severity::Low => ("plain", "low"),
        Severity::Info => ("plain", "info"),
    }
}

pub fn findings<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Markup {
    let items: Vec<_> = findings.into_iter().map(|each| finding(each, None)).collect();
    html! { @if !items.is_empty() { ul.findings { @for item in items { (item) } } } }
}

/// It never shows the line itself, which may hold a pasted secret.
pub fn finding(finding: &Finding, waived_for: Option<&str>) -> Markup {
    let (tone, word) = severity(finding.severity);
    html! {
        li {
            (badge(tone, word))
            div {
                p { (prose(&finding.message)) }
                @if let Some(fix) = &finding.fix { p.muted { b { "Fix: " } (prose(fix)) } }
                @if let Some(reason) = waived_for { p.muted { b { "Waived: " } (reason) } }
                p.where {
                    span { (finding.rule) }
                    @if let Some(span) = &finding.span { span { (span.path) ":" (span.line) ":" (span.column) } }
                }
            }
        }
    }
}

/// A message, with what it has in backticks set as code.
pub fn prose(text: &str) -> Markup {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } }
        } @else { (text) }
    }
}

pub fn empty(title: &str, advice: &str) -> Markup {
    html! { section.card.empty { h2 { (title) } p { (prose(advice)) } } }
}

pub fn permit(lines: &[(&str, String)]) -> Markup {
    html! { dl.facts { @for (label, text) in lines { dt { (label) } dd { (text) } } } }
}

pub fn figure(label: &str, value: impl maud::Render) -> Markup {
    html! { div { dt { (label) } dd { (value) } } }
}

pub fn utc(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// How far from now, or the date once that says more.
pub fn when(time: Timestamp) -> Markup {
    let seconds = Timestamp::now().duration_since(time).as_secs();
    let span = match seconds.unsigned_abs() / 60 {
        0 => Some("under a minute".to_owned()),
        minutes @ 1..60 => Some(format!("{minutes} min")),
        minutes @ 60..2880 => Some(format!("{} h", minutes / 60)),
        minutes @ 2880..20160 => Some(format!("{} days", minutes / 1440)),
        _ => None,
    };
    let text = match span {
        Some(span) if seconds < 0 => format!("in {span}"),
        Some(_) if seconds < 60 => "just now".to_owned(),
        Some(span) => format!("{span} ago"),
        None => time.strftime("%Y-%m-%d").to_string(),
    };
    html! { time datetime=(format!("{time:.0}")) title=(utc(time)) { (text) } }
}

/// With commas between the thousands.
pub fn number(value: u64) -> String {
    if value < 1000 { value.to_string() } else { format!("{},{:03}", number(value / 1000), value % 1000) }
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// For one part of an address.
pub fn encoded(text: &str) -> String {
    const KEPT: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, KEPT).to_string()
}

pub fn run_address(id: &str) -> String {
    format!("/runs/{}", encoded(id))
}
