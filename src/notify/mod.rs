//! Sends what a skill hands to `notify` to the operator's channels.

mod render;
mod rerun;
mod spans;
mod split;
mod target;

#[cfg(fuzzing)]
#[path = "../../fuzz/subjects/notify.rs"]
pub mod fuzz;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;

use crate::broker::Courier;
use crate::config::Channel;
use crate::error::Result;
use crate::event::{EffectOutcome, Event, Events, Notification};
use crate::finding::{Finding, Severity};
use crate::http::call::REFUSED;
use crate::http::notify::{Answer, Level, MAX_TEXT_BYTES, Message};
use crate::scope::Scope;
use crate::state::Attempt;
use crate::text::commas;
use target::Target;

const SKIPPED: &str = "nothing was sent";
const MAX_TITLE_CHARS: usize = 256;
/// Of one message on one channel. Markup can make a message many times longer than its text.
const MAX_PARTS: usize = 40;

pub struct Notifier {
    scope: Arc<Scope>,
    /// Held for the whole of a message, so that the parts of two do not mix.
    history: Mutex<History>,
    sent_before: OnceCell<BTreeSet<String>>,
}

#[derive(Default)]
struct History {
    count: u32,
    channels: BTreeMap<Channel, Line>,
}

impl History {
    fn count_one(&mut self, limit: u32) -> Result<(), Finding> {
        if self.count >= limit {
            let message = format!("this run has reached its limit of {limit} notifications");
            return Err(Finding::high("notify.over-limit", message).fix("raise `notify.max-per-run` in skillgate.yml"));
        }
        self.count += 1;
        Ok(())
    }
}

/// What has gone to one channel.
#[derive(Default)]
struct Line {
    free_at: Option<Instant>,
    /// By each message's mark.
    messages: BTreeMap<String, Progress>,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    sent: usize,
    /// Whether the next part may have arrived as well.
    in_doubt: bool,
}

impl Courier for Notifier {
    fn carry<'a>(&'a self, request: &'a [u8]) -> BoxFuture<'a, Answer> {
        async move {
            self.notify(request).await.unwrap_or_else(|finding| {
                let lines = vec![finding.to_string()];
                self.scope.events.emit(Event::Refusal(finding));
                Answer { status: REFUSED, lines }
            })
        }
        .boxed()
    }
}

impl Notifier {
    pub fn new(scope: Arc<Scope>) -> Self {
        Self { scope, history: Mutex::default(), sent_before: OnceCell::new() }
    }

    async fn notify(&self, request: &[u8]) -> Result<Answer, Finding> {
        let (scope, message) = (&self.scope, self.read(request)?);
        if scope.permit.notify.channels.is_empty() {
            return self.deliver(message).await;
        }
        let answer = scope.taped("notify", &format!("{:#}", serde_json::json!(message)), self.deliver(message)).await?;
        let has_counted = scope.dry_run || !answer.lines.iter().any(|line| line.starts_with(SKIPPED));
        if scope.playback.is_some() && has_counted {
            self.history.lock().await.count_one(scope.permit.notify.max_per_run)?;
        }
        Ok(answer)
    }

    async fn deliver(&self, message: Message) -> Result<Answer, Finding> {
        let Scope { permit, env, events, dry_run, .. } = &*self.scope;
        let skipped = |why: String| Ok(Answer { status: 0, lines: vec![format!("{SKIPPED}: {why}")] });
        let least = env.get("NOTIFY_MIN_SEVERITY").and_then(|level| level.parse().ok());
        if least.is_some_and(|least| least > Level::Success && message.severity < least) {
            return skipped(format!("{} is below NOTIFY_MIN_SEVERITY", message.severity));
        }
        let targets = Target::all(&self.scope);
        if permit.notify.channels.is_empty() || targets.is_empty() && !dry_run {
            let finding = no_channel(&permit.notify.channels);
            events.emit(Event::Notice(finding.clone()));
            return skipped(format!("{}. Go on, and put what matters in your output", finding.message));
        }
        let spans = spans::of_message(&message);
        if let Some(name) = self.scope.redactor.find(render::plain(&spans).as_bytes()) {
            let message = format!("the message is not sent: without its markup it holds the value of {name}");
            return Err(Finding::high("notify.secret", message).fix("leave the secret out"));
        }
        let bodies: Vec<_> = targets.iter().map(|target| target.bodies(&spans, &message.title)).collect();
        if bodies.iter().any(|parts| parts.len() > MAX_PARTS) {
            return Err(too_large(format!("it would take over {MAX_PARTS} parts")));
        }

        let mut history = self.history.lock().await;
        history.count_one(permit.notify.max_per_run)?;
        if *dry_run {
            let to = commas(targets.iter().map(|target| target.channel));
            let title =
                format!("a notification for {}", if to.is_empty() { "no channel, as none is set" } else { &to });
            events.emit(Event::Preview { title, content: Some(render::email(&spans).0) });
            return skipped("this is a dry run, so it was only shown".to_owned());
        }
        let sent_before = self.sent_before.get_or_init(|| rerun::sent_before(&self.scope)).await;
        for (target, parts) in targets.iter().zip(&bodies) {
            let (line, mark) = (history.channels.entry(target.channel).or_default(), target.mark(parts));
            if sent_before.contains(&mark) {
                line.messages.insert(mark, Progress { sent: parts.len(), in_doubt: false });
            }
        }
        // Both are in the channels' order.
        let work = targets.iter().zip(&bodies).zip(history.channels.values_mut());
        let reports = join_all(work.map(|((target, parts), line)| send(&self.scope, target, parts, line))).await;
        Ok(Answer {
            status: reports.iter().any(|report| report.error.is_some()).into(),
            lines: reports.iter().map(ToString::to_string).collect(),
        })
    }

    /// Redacted, before any escape could hide a secret from the redactor.
    fn read(&self, request: &[u8]) -> Result<Message, Finding> {
        let malformed = || Finding::high("notify.malformed", "this is not a message").fix("use the notify command");
        let mut message: Value = serde_json::from_slice(request).map_err(|_| malformed())?;
        if message["text"].as_str().is_some_and(|text| text.len() > MAX_TEXT_BYTES)
            || request.len() > 8 * MAX_TEXT_BYTES
        {
            return Err(too_large(format!("it is over {} KiB", MAX_TEXT_BYTES >> 10)));
        }
        self.scope.redactor.json(&mut message);
        let message: Message = serde_json::from_value(message).map_err(|_| malformed())?;
        if message.title.chars().count() > MAX_TITLE_CHARS {
            return Err(too_large(format!("its title is over {MAX_TITLE_CHARS} characters")));
        }
        Ok(message)
    }
}

/// Goes on from where an earlier call with the same message stopped, unless a part of that may have arrived.
async fn send(scope: &Scope, target: &Target<'_>, parts: &[Value], line: &mut Line) -> Notification {
    let (events, mark) = (&scope.events, target.mark(parts));
    let progress = line.messages.entry(mark.clone()).or_default();
    let error = Some("the call was cut short".to_owned());
    let (channel, outcome) = (target.channel.to_string(), EffectOutcome::Unknown);
    let mut entry = Entry {
        events,
        report: Notification { channel, outcome, parts: parts.len(), sent: progress.sent, error, mark: None },
    };
    let report = &mut entry.report;
    if progress.in_doubt {
        report.error = Some("an earlier call may have delivered it".to_owned());
        return report.clone();
    }
    let outcome = if progress.sent == parts.len() { EffectOutcome::AlreadySent } else { EffectOutcome::Sent };
    for part in &parts[progress.sent..] {
        if let Some(free_at) = line.free_at {
            tokio::time::sleep_until(free_at).await;
        }
        progress.in_doubt = true;
        let posted = target.post(part).await;
        line.free_at = Some(Instant::now() + target.pace());
        progress.in_doubt = posted.as_ref().is_err_and(|error| error.has_rule(target::UNKNOWN));
        if let Err(error) = posted {
            report.outcome = if progress.in_doubt { EffectOutcome::Unknown } else { EffectOutcome::Failed };
            report.error = Some(crate::record::reason(&error));
            return report.clone();
        }
        progress.sent += 1;
        report.sent += 1;
    }
    (report.outcome, report.error) = (outcome, None);
    report.mark = Attempt::of(&scope.env).map(|_| mark);
    report.clone()
}

/// Emits its event when dropped, so that a call which is cut short is recorded too.
struct Entry<'a> {
    events: &'a Events,
    report: Notification,
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.events.emit(Event::Notification(self.report.clone()));
    }
}

fn no_channel(permitted: &[Channel]) -> Finding {
    if permitted.is_empty() {
        return Finding::new(Severity::Low, "notify.off", "this skill may notify no channel")
            .fix("list `notify.channels` in skillgate.yml; confidential data also needs `notify.confidential: true`");
    }
    let variables: Vec<_> = permitted.iter().map(|channel| channel.secrets().join(" and ")).collect();
    Finding::new(Severity::Low, "notify.no-channel", "no channel is set")
        .fix(format!("set {}", variables.join(", or ")))
}

fn too_large(why: String) -> Finding {
    Finding::high("notify.too-large", format!("the message is not sent: {why}")).fix("send a summary, with --link")
}
