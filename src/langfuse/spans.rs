//! Events as spans, in the attributes that Langfuse reads. Only `content` lets a run's own text into one.

use serde_json::{Value, json};

use super::otlp::Span;
use crate::error::Status;
use crate::event::{Content, EffectOutcome, Event, Stamped, Tokens};
use crate::github::Job;
use crate::record::Record;
use crate::scope::Scope;
use crate::text::sha256;

const MAX_CONTENT: usize = 64 << 10;
const INPUT: &str = "langfuse.observation.input";
const OUTPUT: &str = "langfuse.observation.output";
const DETAIL: &str = "langfuse.observation.metadata.detail";

pub struct Spans {
    /// With what Langfuse wants on every span of a trace.
    template: Span,
    began_ns: u64,
    with_content: bool,
    /// The names of the permit's tools. Any other name is the model's own text.
    tools: Vec<String>,
    /// The messages that the model has been given since its last reply.
    news: Vec<Value>,
    said: Option<String>,
    /// The input of the call that is under way.
    call: Option<String>,
    /// What a model is asked after the end is for a score.
    has_ended: bool,
}

pub fn trace_id(run: &str) -> String {
    sha256(run)[..32].to_owned()
}

impl Spans {
    pub fn new(scope: &Scope, began: jiff::Timestamp, with_content: bool) -> Self {
        let permit = &scope.permit;
        let mut template = Span::of_trace(hex::decode(trace_id(&scope.id)).expect("it is hex"));
        template.parent_span_id = template.trace_id[..8].to_vec();
        let session = Job::of(&scope.env).map_or(scope.id.clone(), |job| format!("{}/{}", job.repository, job.run_id));
        template
            .set("langfuse.trace.name", &*scope.redactor.text(&permit.skill))
            .set("langfuse.session.id", &*scope.redactor.text(&session))
            .set("langfuse.release", env!("CARGO_PKG_VERSION"))
            .set("langfuse.trace.metadata.run", &scope.id);
        let tags = [permit.engine.to_string(), permit.mode.to_string(), permit.data_class.to_string()];
        template.set_list("langfuse.trace.tags", tags.into_iter().chain(scope.dry_run.then(|| "dry-run".to_owned())));
        Self {
            template,
            began_ns: began.as_nanosecond() as u64,
            with_content,
            tools: permit.tools.iter().map(ToString::to_string).collect(),
            news: Vec::new(),
            said: None,
            call: None,
            has_ended: false,
        }
    }

    pub fn of(&mut self, Stamped { at_ms, event }: &Stamped) -> Option<Span> {
        let at_ms = *at_ms;
        Some(match event {
            Event::Turn(turn) => {
                let mut span = self.generation(at_ms, turn.millis, &turn.model, turn.tokens, turn.usd);
                let (input, output) = (std::mem::take(&mut self.news), self.said.take());
                self.content(&mut span, INPUT, || Value::from(input).to_string());
                self.content(&mut span, OUTPUT, || output.unwrap_or_default());
                span
            }
            Event::Search { model, tokens, usd } => {
                let mut span = self.generation(at_ms, 0, model, *tokens, *usd);
                span.name = "search".to_owned();
                span
            }
            Event::BrokenTurn { model, tokens, usd } => {
                flagged(self.generation(at_ms, 0, model, *tokens, *usd), "ERROR", "the reply broke off")
            }
            Event::ToolResult { tool, ok, millis, content, .. } => {
                let is_known = self.with_content || self.tools.contains(tool);
                let mut span = self.span(if is_known { tool } else { "tool" }, "tool", at_ms, *millis);
                let (input, output) = (self.call.take(), content.as_deref().unwrap_or(""));
                self.content(&mut span, INPUT, || input.unwrap_or_default());
                self.content(&mut span, OUTPUT, || output.to_owned());
                self.news.extend(self.with_content.then(|| json!({ "role": "tool", "content": output })));
                if *ok { span } else { flagged(span, "WARNING", "the call did not succeed") }
            }
            Event::Refusal(finding) => {
                flagged(self.point("refusal", at_ms, || finding.to_string()), "WARNING", &finding.rule)
            }
            Event::Screened { rule, .. } => flagged(self.span("screened", "event", at_ms, 0), "WARNING", rule),
            Event::Effect(effect) => {
                let span = self.point(&format!("effect {}", effect.kind), at_ms, || effect.request.clone());
                let went_wrong = matches!(effect.outcome, EffectOutcome::Failed | EffectOutcome::Unknown);
                flagged(span, if went_wrong { "ERROR" } else { "DEFAULT" }, &effect.outcome.to_string())
            }
            _ => {
                self.note(event);
                return None;
            }
        })
    }

    /// Keeps what a later span needs.
    fn note(&mut self, event: &Event) {
        match event {
            Event::Finished { .. } => (self.has_ended, self.news) = (true, Vec::new()),
            _ if !self.with_content => {}
            Event::ToolCall { content, .. } => self.call = content.as_ref().map(Value::to_string),
            Event::Content { content: Content::Prompt { system, user } } => {
                self.news =
                    vec![json!({ "role": "system", "content": system }), json!({ "role": "user", "content": user })];
            }
            Event::Content { content: Content::Said(said) } => {
                let calls: Vec<_> =
                    said.calls.iter().map(|call| json!({ "name": call.tool, "arguments": call.input })).collect();
                self.said = Some(json!({ "role": "assistant", "content": said.text, "tool_calls": calls }).to_string());
            }
            _ => {}
        }
    }

    /// The span of the whole run. `record` and `output` are redacted.
    pub fn root(&self, record: &Record, output: &[u8]) -> Span {
        let millis = record.finished_at.map_or(0, |end| end.duration_since(record.started_at).as_millis() as u64 + 1);
        let mut span = self.span(&record.skill.name, "agent", millis, millis);
        span.span_id = std::mem::take(&mut span.parent_span_id);
        span.set("langfuse.trace.metadata.status", record.status.to_string());
        self.content(&mut span, INPUT, || record.var.clone());
        self.content(&mut span, OUTPUT, || String::from_utf8_lossy(output).into_owned());
        if record.status == Status::Ok {
            return span;
        }
        self.content(&mut span, DETAIL, || record.reason.clone().unwrap_or_default());
        flagged(span, "ERROR", record.findings.first().map_or("", |finding| &finding.rule))
    }

    fn span(&self, name: &str, kind: &str, end_ms: u64, millis: u64) -> Span {
        let mut span = self.template.clone();
        span.span_id = fastrand::u64(1..).to_be_bytes().to_vec();
        span.name = name.to_owned();
        span.start_time_unix_nano = self.began_ns + end_ms.saturating_sub(millis) * 1_000_000;
        span.end_time_unix_nano = self.began_ns + end_ms * 1_000_000;
        span.set("langfuse.observation.type", kind);
        span
    }

    fn point(&self, name: &str, at_ms: u64, detail: impl FnOnce() -> String) -> Span {
        let mut span = self.span(name, "event", at_ms, 0);
        self.content(&mut span, DETAIL, detail);
        span
    }

    /// Langfuse adds up the kinds of tokens, so each token is in one. A price that we lack is left to its own table.
    fn generation(&self, end_ms: u64, millis: u64, model: &str, tokens: Tokens, usd: Option<f64>) -> Span {
        let mut span = self.span(if self.has_ended { "score" } else { "turn" }, "generation", end_ms, millis);
        let (provider, model) = model.split_once('/').unwrap_or(("", model));
        let usage = json!({
            "input": tokens.input,
            "output": tokens.output,
            "input_cache_read": tokens.cache_read,
            "input_cache_creation": tokens.cache_write,
            "total": tokens.total(),
        });
        span.set("langfuse.observation.model.name", model)
            .set("langfuse.observation.metadata.provider", provider)
            .set("langfuse.observation.usage_details", usage.to_string());
        if let Some(usd) = usd {
            span.set("langfuse.observation.cost_details", json!({ "total": usd }).to_string());
        }
        span
    }

    fn content(&self, span: &mut Span, key: &str, text: impl FnOnce() -> String) {
        if self.with_content {
            span.set(key, crate::text::shortened(&text(), MAX_CONTENT));
        }
    }
}

fn flagged(mut span: Span, level: &str, message: &str) -> Span {
    span.set("langfuse.observation.level", level).set("langfuse.observation.status_message", message);
    if level == "ERROR" {
        span.fail();
    }
    span
}
