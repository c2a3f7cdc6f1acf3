//! A run's events as lines on stderr.

use std::io::Write;

use super::console::Console;
use crate::error::Status;
use crate::event::{Event, Sink};
use crate::finding::Severity;
use crate::record::{Record, Tally};

const DIM: &str = "2";
const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";

pub struct Progress {
    console: Console,
    only_exceptions: bool,
    spent: Tally,
    /// Whether a refusal has already said why the current tool call fails.
    is_explained: bool,
}

impl Progress {
    pub fn new(console: &Console) -> Self {
        Self { console: console.clone(), only_exceptions: false, spent: Tally::default(), is_explained: false }
    }

    /// Leaves stderr to the command, but for what it could not know of.
    pub fn only_exceptions(self) -> Self {
        Self { only_exceptions: true, ..self }
    }

    pub fn into_sink(mut self) -> Sink {
        Box::new(move |stamped| self.show(&stamped.event))
    }

    fn show(&mut self, event: &Event) {
        self.spent.count_spending(event);
        match event {
            Event::Refusal(finding) => {
                self.is_explained = true;
                self.line(RED, "refused", &finding.to_string())
            }
            Event::Notice(finding) if finding.severity >= Severity::Medium => {
                self.line(YELLOW, "warning", &finding.to_string())
            }
            Event::Effect(effect) => {
                self.line(YELLOW, "effect", &format!("{} {}: {}", effect.kind, effect.request, effect.outcome))
            }
            Event::Notification(it) => {
                self.line(if it.error.is_some() { RED } else { GREEN }, "notify", &it.to_string())
            }
            Event::Preview { title, content } => {
                self.line(YELLOW, "dry run", title);
                content.iter().for_each(|content| self.passage(content));
            }
            _ if self.only_exceptions => {}
            Event::Notice(finding) => self.line(DIM, "note", &finding.to_string()),
            Event::Started { skill, dry_run, .. } => self.line(BOLD, if *dry_run { "dry run" } else { "run" }, skill),
            Event::Turn(turn) => {
                self.line(
                    BOLD,
                    &format!("turn {}", turn.number),
                    &format!("{}, {}", turn.model, spending(&self.spent)),
                );
            }
            Event::Retry { service, reason, wait_ms } => {
                self.line(YELLOW, "retry", &format!("{service} in {wait_ms} ms: {reason}"))
            }
            Event::ToolCall { tool, subject, .. } => {
                self.is_explained = false;
                self.line(GREEN, tool, subject)
            }
            Event::ToolResult { tool, ok: false, .. } if !self.is_explained => {
                self.line(YELLOW, "error", &format!("the {tool} call failed"))
            }
            Event::Request(request) => {
                let status = request.status.map_or("no reply".to_owned(), |status| status.to_string());
                self.line(DIM, &request.method, &format!("{}{}: {status}", request.host, request.route));
            }
            Event::Stderr { content } => content.iter().for_each(|content| self.passage(content)),
            Event::Screened { tool, rule } => self.line(YELLOW, "screened", &format!("a passage from {tool} [{rule}]")),
            Event::Change(change) => self.line(GREEN, &change.kind, &change.path),
            Event::Delivered { how, target } => {
                self.line(GREEN, "delivered", format!("{how} {}", target.as_deref().unwrap_or("")).trim())
            }
            _ => {}
        }
    }

    /// The last line: how it ended, what it took, and where the record is.
    pub fn summary(&self, record: &Record) {
        let seconds = record.finished_at.map_or(0.0, |end| end.duration_since(record.started_at).as_secs_f64());
        let mut facts = vec![format!("{seconds:.2} s")];
        facts.extend((record.tally.turns > 0).then(|| spending(&record.tally)));
        facts.extend((record.tally.refusal_count > 0).then(|| format!("{} refused", record.tally.refusal_count)));
        let colour = if record.status == Status::Ok { GREEN } else { RED };
        self.line(colour, &record.status.to_string(), &format!("{}; record in {}", facts.join(", "), record.run_dir));
    }

    fn line(&self, colour: &str, label: &str, text: &str) {
        let label = self.console.inert(&format!("{label:>9}"));
        let text = self.console.inert(&text.replace('\n', "\n          "));
        let line = if self.console.colour {
            format!("\x1b[{colour}m{label}\x1b[0m {text}\n")
        } else {
            format!("{label} {text}\n")
        };
        let _ = std::io::stderr().write_all(line.as_bytes());
    }

    /// Ends with a line break, so that two passages cannot add up to a workflow command.
    fn passage(&self, text: &str) {
        let _ = writeln!(std::io::stderr(), "{}", self.console.inert(text.strip_suffix('\n').unwrap_or(text)));
    }
}

fn spending(Tally { tokens, cost_usd, .. }: &Tally) -> String {
    let cost = cost_usd.map_or("price unknown".to_owned(), |usd| format!("${usd:.4}"));
    format!("{} tokens, {cost}", tokens.total())
}
