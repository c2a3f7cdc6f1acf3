//! The view of the event stream that becomes a recording.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use regex::Regex;
use url::Url;

use super::{Call, Course, MAX_FILE, Model, Recording, Request, SCHEMA, Turn, mask};
use crate::error::{Context, Result};
use crate::event::{Answer, Content, Detail, Event, Payload, Said, Stamped};
use crate::mutex::locked;
use crate::record::Record;
use crate::scope::Scope;
use crate::skill::Engine;
use crate::text::sha256;

/// It leaves room in the file for the indentation, the output and the patch.
const MAX_KEPT: usize = MAX_FILE / 2;

/// What a recording holds that neither the events nor the record do.
pub struct Opening {
    pub scripted: bool,
    pub engine: Option<Engine>,
    pub variables: BTreeMap<String, String>,
    pub event: Option<Vec<u8>>,
}

pub struct Capture {
    opening: Opening,
    reel: Arc<Mutex<Reel>>,
}

#[derive(Default)]
struct Reel {
    course: Course,
    bytes: usize,
    in_call: bool,
    /// When the latest exchange ended.
    quiet_from_ms: u64,
}

impl Capture {
    pub fn start(scope: &Scope, opening: Opening) -> Self {
        let reel = Arc::<Mutex<Reel>>::default();
        let shared = reel.clone();
        scope.events.want(Detail::Bodies);
        scope.events.subscribe(move |stamped| locked(&shared).take(stamped));
        Self { opening, reel }
    }

    pub fn finish(self, scope: &Scope, record: &Record, output: &[u8]) -> Result<Recording> {
        let Opening { scripted, engine, variables, event } = self.opening;
        let mut course = std::mem::take(&mut locked(&self.reel).course);
        course.requests.sort_by(|a, b| (a.turn, &a.sent.url).cmp(&(b.turn, &b.sent.url)));
        course.effects.sort();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned().into();
        let name = record.tally.model.as_ref().and_then(|name| name.parse().ok());
        let recording = Recording {
            schema: SCHEMA.to_owned(),
            skill: record.skill.file.path.clone(),
            skill_sha256: record.skill.file.sha256.clone(),
            data_class: scope.permit.data_class,
            model: name.map(|name| Model { name, scripted }),
            engine,
            dry_run: scope.dry_run,
            started_at: record.started_at,
            finished_at: record.finished_at.unwrap_or(record.started_at),
            var: record.var.clone(),
            stand_ins: stand_ins(scope),
            variables,
            event: event.as_deref().map(text),
            course,
            output: text(output),
            status: record.status,
            findings: record.findings.clone(),
        };
        let mut value = serde_json::to_value(recording).context("cannot encode the recording")?;
        scope.redactor.json(&mut value);
        mask::json(&mut value);
        serde_json::from_value(value).context("a secret equals a word of the recording, so it is withheld")
    }
}

impl Reel {
    fn take(&mut self, Stamped { at_ms, event }: &Stamped) {
        if matches!(event, Event::Content { .. } | Event::ToolResult { .. } | Event::Refusal(_) | Event::Effect(_)) {
            self.bytes += serde_json::to_vec(event).map_or(0, |json| json.len());
        }
        if self.bytes > MAX_KEPT {
            self.course.truncated = true;
            return;
        }
        match event {
            Event::Content { content } => self.content(content, *at_ms),
            Event::Turn(facts) => {
                if let Some(turn) = self.course.turns.last_mut() {
                    (turn.tokens, turn.usd) = (facts.tokens, facts.usd);
                }
            }
            Event::ToolCall { .. } => self.in_call = true,
            Event::ToolResult { content, .. } => {
                static FRAME: LazyLock<Regex> =
                    LazyLock::new(|| Regex::new(r"(?m)^</?data-[0-9a-f]{12}>\n?").expect("the pattern is valid"));
                if let Some(call) = self.call() {
                    call.result = Some(FRAME.replace_all(content.as_deref().unwrap_or(""), "").into_owned().into());
                }
                self.in_call = false;
            }
            Event::Refusal(finding) => match self.call() {
                Some(call) => call.refusals.push(finding.clone()),
                None => self.course.refusals.push(finding.clone()),
            },
            Event::Effect(effect) => {
                self.course.effects.push(format!("{} {}: {}", effect.kind, effect.request, effect.outcome));
            }
            Event::Change(change) => {
                self.course.binaries.extend(change.sha256.clone().map(|digest| (change.path.clone(), digest)));
            }
            _ => {}
        }
    }

    fn content(&mut self, content: &Content, at_ms: u64) {
        let course = &mut self.course;
        match content.clone() {
            Content::Prompt { .. } => {}
            Content::Said(Said { text, calls, stop }) => {
                let calls = calls.into_iter().map(|asked| Call { asked, refusals: Vec::new(), result: None }).collect();
                course.turns.push(Turn { text: text.into(), calls, stop, tokens: Default::default(), usd: None });
            }
            Content::Exchange { sent, answer, millis } => {
                course.truncated |= matches!(answer, Answer::Reply { body: Payload::TooLarge(_), .. });
                // Both figures are rounded down.
                let parallel = at_ms.saturating_sub(millis) + 1 < self.quiet_from_ms;
                self.quiet_from_ms = at_ms;
                course.requests.last_mut().into_iter().for_each(|last| last.parallel |= parallel);
                course.requests.push(Request { turn: course.turns.len(), parallel, sent, answer });
            }
            Content::Patch(patch) => {
                let files = patch.split("\ndiff --git ").filter(|file| file.contains("\nBinary or large file"));
                let headings: Vec<_> = files.filter_map(|file| file.lines().next()).collect();
                // A name that git quotes is not looked for.
                let names =
                    |heading: &&str, path: &str| heading.ends_with(&format!(" b/{path}")) || heading.ends_with('"');
                course.binaries.retain(|path, _| headings.iter().any(|heading| names(heading, path)));
                course.patch = patch.into();
            }
        }
    }

    /// The call that is under way. They are made in order.
    fn call(&mut self) -> Option<&mut Call> {
        let turn = self.course.turns.last_mut().filter(|_| self.in_call)?;
        turn.calls.iter_mut().find(|call| call.result.is_none() && call.asked.malformed.is_none())
    }
}

/// Each is made from the secret's name. That of a URL keeps its host, and takes a path that the same effect lists.
fn stand_ins(scope: &Scope) -> BTreeMap<String, String> {
    let stand_in = |name: &str, value: &str| {
        let word = format!("standin{}", &sha256(name)[..20]);
        let Some(url) = Url::parse(value).ok().filter(|url| url.scheme() == "https") else { return word };
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let listed = scope.permit.effects.iter().filter_map(|effect| effect.request());
        let mut listed = listed.filter(|request| request.host.matches_endpoint(host, port));
        let path = listed.next().map_or("/*", |request| &request.route.path);
        format!("https://{}{}", crate::http::authority(&url), path.replace("**", "*").replace('*', &word))
    };
    let set = scope.permit.all_secrets().filter_map(|(name, _)| Some((name, scope.vault.get(name)?)));
    set.map(|(name, secret)| (name.to_string(), stand_in(name, secret.expose()))).collect()
}
