//! A run's audit log, an event a row. What this release has no words for shows as it is stored.

use std::collections::HashMap;

use maud::{Markup, html};
use serde_json::Value;

use super::parts::{self, number, prose, size};
use crate::dashboard::markdown::web_address;
use crate::event::{EffectOutcome, Event, Stamped};
use crate::finding::{Finding, Severity};
use crate::history::{cost, duration};

pub const MAX_ROWS: usize = 2000;
pub const MAX_BYTES: u64 = 2 << 20;

/// A tool's result joins the row of its call, if both are among `lines`.
pub fn rows(lines: &[&[u8]]) -> Markup {
    let events: Vec<_> = lines.iter().map(|line| serde_json::from_slice::<Stamped>(line).ok()).collect();
    let (mut open, mut results) = (HashMap::new(), HashMap::new());
    for (index, event) in events.iter().enumerate().filter_map(|(index, event)| Some((index, &event.as_ref()?.event))) {
        match event {
            Event::ToolCall { id, .. } => drop(open.insert(id, index)),
            Event::ToolResult { id, .. } => {
                results.extend(open.remove(id).map(|call| [(call, event), (index, event)]).into_iter().flatten())
            }
            _ => {}
        }
    }
    html! {
        @for (index, (line, stamped)) in lines.iter().zip(&events).enumerate() {
            @match stamped {
                Some(Stamped { event: Event::ToolResult { .. }, .. }) if results.contains_key(&index) => {}
                Some(stamped) => {
                    (Row::of(&stamped.event, results.get(&index).copied()).unwrap_or_else(|| Row::raw(line)).at(Some(stamped.at_ms)))
                }
                None => (Row::raw(line).at(serde_json::from_slice::<Value>(line).ok().and_then(|event| event["at_ms"].as_u64()))),
            }
        }
    }
}

pub fn cut() -> Markup {
    Row::new("plain", "more", html! { "The timeline stops here. " code { "audit.jsonl" } " has every event." }).at(None)
}

struct Row {
    tone: &'static str,
    label: String,
    text: Markup,
    aside: String,
}

impl Row {
    fn new(tone: &'static str, label: &str, text: Markup) -> Self {
        Self { tone, label: label.to_owned(), text, aside: String::new() }
    }

    fn aside(self, aside: String) -> Self {
        Self { aside, ..self }
    }

    fn of(event: &Event, result: Option<&Event>) -> Option<Self> {
        let reply = |status: Option<u16>| status.map_or("no reply".to_owned(), |status| status.to_string());
        Some(match event {
            Event::Started { skill, dry_run, .. } => {
                Self::new("plain", "started", html! { (skill) @if *dry_run { ", as a dry run" } })
            }
            Event::Turn(turn) => {
                let facts = [format!("{} tokens", number(turn.tokens.total()))].into_iter().chain(turn.usd.map(cost));
                let facts: Vec<_> = facts.chain([duration(turn.millis)]).collect();
                Self::new("plain", &format!("turn {}", turn.number), html! { span.muted { (turn.model) } })
                    .aside(facts.join(" · "))
            }
            Event::ToolCall { tool, subject, .. } => {
                let call = Self::new("live", tool, html! { code { (subject) } });
                match result.and_then(|result| Self::of(result, None)) {
                    Some(result) if result.tone == "bad" => Self { tone: "bad", ..call }.aside(result.aside),
                    Some(result) => call.aside(result.aside),
                    None => call,
                }
            }
            Event::ToolResult { tool, ok, bytes, millis, .. } => {
                let (tone, word) = if *ok { ("plain", "") } else { ("bad", "failed · ") };
                let aside = format!("{word}{} · {}", size(*bytes), duration(*millis));
                Self::new(tone, "result", html! { span.muted { "of " (tool) } }).aside(aside)
            }
            Event::Request(request) => {
                let tone = if request.status.is_some_and(|status| status < 400) { "good" } else { "warn" };
                let text = html! {
                    code { (request.host) (request.route) } @for secret in &request.secrets { " " span.tag { (secret) } }
                };
                Self::new(tone, &request.method, text).aside(format!(
                    "{} · {}",
                    reply(request.status),
                    size(request.received_bytes)
                ))
            }
            Event::Refusal(finding) => Self::new("bad", "refused", explained(finding)),
            Event::Notice(finding) if finding.severity >= Severity::Medium => {
                Self::new("warn", "warning", explained(finding))
            }
            Event::Notice(finding) => Self::new("plain", "note", explained(finding)),
            Event::Screened { tool, rule } => Self::new(
                "warn",
                "screened",
                html! { "A passage from " (tool) " was withheld from the model" small.where { (rule) } },
            ),
            Event::Retry { service, reason, wait_ms } => Self::new("warn", "retry", html! { (service) ": " (reason) })
                .aside(format!("after {}", duration(*wait_ms))),
            Event::Process(process) => {
                let ending = process.code.map(|code| format!("exit {code}"));
                let ending = ending.or(process.signal.map(|signal| format!("signal {signal}"))).unwrap_or_default();
                let tone = if process.code == Some(0) { "plain" } else { "warn" };
                Self::new(tone, "process", html! { span.muted { (process.name) } }).aside(ending)
            }
            Event::Effect(effect) => {
                let tone = if matches!(effect.outcome, EffectOutcome::Failed | EffectOutcome::Unknown) {
                    "bad"
                } else {
                    "warn"
                };
                let status = effect.status.map(|status| format!(" · {status}")).unwrap_or_default();
                Self::new(tone, "effect", html! { code { (effect.request) } " " span.tag { (effect.kind) } })
                    .aside(format!("{}{status}", effect.outcome))
            }
            Event::Change(change) => Self::new(
                "good",
                &change.kind,
                html! { code { @if let Some(from) = &change.from { (from) " → " } (change.path) } },
            ),
            Event::Delivered { how, target } => {
                let target = target.as_deref().unwrap_or_default();
                let text = html! {
                    "by " (how) " "
                    @if let Some(url) = web_address(target) { a href=(url) rel="noreferrer" { (url) } } @else { code { (target) } }
                };
                Self::new("good", "delivered", text)
            }
            Event::Notification(it) => {
                Self::new(if it.error.is_some() { "bad" } else { "good" }, "notify", html! { (it) })
            }
            Event::Preview { title, .. } => Self::new("warn", "only shown", prose(title)),
            Event::Finished { status, reason } => {
                let text = html! { (status) @if let Some(reason) = reason { ": " (prose(reason)) } };
                Self::new(parts::tone((*status).into()), "ended", text)
            }
            _ => return None,
        })
    }

    fn raw(line: &[u8]) -> Self {
        let Ok(Value::Object(mut fields)) = serde_json::from_slice(line) else {
            return Self::new("bad", "damaged", html! { "A line of the audit log cannot be read." });
        };
        let label = fields.remove("event").and_then(|name| Some(name.as_str()?.replace('_', " "))).unwrap_or_default();
        fields.retain(|name, value| !matches!(name.as_str(), "at_ms" | "previous" | "schema") && !value.is_null());
        let text = html! {
            @for (name, value) in &fields {
                span.muted { (name) } " " code { (value.as_str().map_or_else(|| value.to_string(), str::to_owned)) } " "
            }
        };
        Self::new("plain", &label, text)
    }

    fn at(self, millis: Option<u64>) -> Markup {
        html! {
            li.(self.tone) {
                span.at { @if let Some(millis) = millis { (format!("{}:{:02}.{}", millis / 60_000, millis / 1000 % 60, millis % 1000 / 100)) } }
                b { (self.label) }
                div { (self.text) }
                span.aside { (self.aside) }
            }
        }
    }
}

fn explained(finding: &Finding) -> Markup {
    html! {
        (prose(&finding.message))
        @if let Some(fix) = &finding.fix { small.muted { "Fix: " (prose(fix)) } }
        small.where { (finding.rule) }
    }
}
