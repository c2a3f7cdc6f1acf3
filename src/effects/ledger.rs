//! The one path that every effect takes, whatever carries it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::RwLock;

use super::intents;
use super::pass::{Pass, Turn};
use super::tally::Tally;
use crate::config::EffectKind;
use crate::error::{Context, Error, Result, Status};
use crate::event::{Effect, EffectOutcome, Event};
use crate::finding::{Finding, Severity};
use crate::mutex::locked;
use crate::record::reason;
use crate::scope::Scope;
use crate::skill::Mode;
use crate::stage::Stage;
use crate::state::{Fate, Intent};
use crate::{changes, fault};

const PREVIEW_BYTES: usize = 16 << 10;

/// Something that a run wants done.
pub struct Act<'a> {
    /// What the record calls it. It holds no content.
    pub title: String,
    /// For each change that it makes, an index into the permit's `effects`.
    pub rules: &'a [usize],
    /// With the title and the content, this tells one act from another.
    pub detail: &'a str,
    pub content: &'a [u8],
}

pub enum Decision {
    Go(Pass),
    Withhold(Finding),
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Ledger {
    pub(super) scope: Arc<Scope>,
    stage: Arc<Stage>,
    var: Arc<str>,
    screened: Arc<AtomicBool>,
    tally: Arc<Mutex<Tally>>,
    /// Updates share it. An irreversible effect has it alone, so nothing goes beside it or before its outcome.
    turn: Arc<RwLock<()>>,
}

impl Ledger {
    pub fn new(scope: Arc<Scope>, stage: Arc<Stage>, var: &str) -> Self {
        let screened = Arc::new(AtomicBool::new(false));
        let flag = screened.clone();
        scope.events.subscribe(move |stamped| {
            flag.fetch_or(matches!(stamped.event, Event::Screened { .. }), Ordering::SeqCst);
        });
        Self { scope, stage, var: var.into(), screened, tally: Arc::default(), turn: Arc::default() }
    }

    /// After the broker has stopped: `undecidable` if an irreversible effect's outcome is unknown, and `failed` if
    /// one failed.
    pub fn verdict(&self) -> Result<()> {
        self.tally().halt.clone().map_or(Ok(()), Err)
    }

    pub async fn ask(&self, act: Act<'_>) -> Result<Decision, Finding> {
        let listed = &self.scope.permit.effects;
        let irreversible: Vec<_> =
            act.rules.iter().map(|index| &listed[*index]).filter(|rule| rule.kind.is_irreversible()).collect();
        let Some(kind) = irreversible.first().map(|rule| rule.kind) else { return self.update(&act).await };

        let turn = self.turn.clone().write_owned().await;
        self.tally().require_running()?;
        let digest = crate::text::sha256([act.title.as_bytes(), act.detail.as_bytes(), act.content].join(&0));
        if !self.scope.dry_run && self.tally().seen.contains(&digest) {
            self.report(&act.title, kind, None, EffectOutcome::AlreadySent, None);
            return Ok(Decision::Withhold(already_sent(&act.title, "this run has sent the very same request")));
        }
        let mut next = self.tally().after(listed, act.rules)?;
        self.require_clean().await?;
        self.require_granted().await?;
        next.seen.insert(digest.clone());
        *self.tally() = next;
        if self.scope.dry_run {
            return Ok(self.preview(&act, kind));
        }

        let intent = intents::draft(&self.scope, &self.var, &digest, kind, &irreversible);
        let id = Some(intent.id.clone());
        // From here the run is undecidable until something better is known, even if this call is dropped.
        self.tally().halt = Some(self.unknown(&act.title, &intent.id, None));
        fault::point("effect.before-intent");
        let known = self.tally().matched.clone();
        match intents::open(&self.scope, intent.clone(), known).await {
            Ok(earlier) if earlier.is_empty() => {
                fault::point("effect.after-intent");
                let turn = Turn::Alone { _held: turn };
                Ok(Decision::Go(Pass::new(self, &act.title, kind, id, turn)))
            }
            Ok(earlier) => self.repeated(&act.title, &intent, earlier),
            Err(error) if error.status == Status::Undecidable || error.has_rule(intents::UNLISTED) => {
                Err(self.stop(error))
            }
            Err(mut error) => {
                for finding in &mut error.findings {
                    finding.message =
                        format!("{} was not sent, as its intent cannot be kept: {}", act.title, finding.message);
                }
                Err(self.stop(error))
            }
        }
    }

    async fn update(&self, act: &Act<'_>) -> Result<Decision, Finding> {
        let turn = Turn::Shared { _held: self.turn.clone().read_owned().await };
        let kind = EffectKind::Update;
        self.tally().require_running()?;
        self.require_granted().await?;
        {
            let mut tally = self.tally();
            tally.require_running()?;
            *tally = tally.after(&self.scope.permit.effects, act.rules)?;
        }
        if self.scope.dry_run {
            return Ok(self.preview(act, kind));
        }
        Ok(Decision::Go(Pass::new(self, &act.title, kind, None, turn)))
    }

    async fn require_granted(&self) -> Result<(), Finding> {
        crate::validity::require(&self.scope).await.map_err(|error| self.stop(error))
    }

    /// What must hold of the run before it does something that cannot be taken back.
    async fn require_clean(&self) -> Result<(), Finding> {
        if self.screened.load(Ordering::SeqCst) {
            let message = "this run has read text that tried to instruct the model, so it may do nothing irreversible";
            return Err(Finding::high("effect.after-injection", message)
                .fix("report it, and end the run; the audit log's `screened` events say where the text came from"));
        }
        if self.scope.permit.mode != Mode::Write {
            return Ok(());
        }
        let (scope, stage) = (self.scope.clone(), self.stage.clone());
        let checked = tokio::task::spawn_blocking(move || changes::check_so_far(&scope, &stage)).await;
        checked.context("the check stopped").flatten().map_err(|error| {
            let message = format!("the changes so far would not be delivered: {}", reason(&error));
            Finding::high("effect.changes-fail", message).fix("undo those changes, then make the request again")
        })
    }

    /// Sends nothing. Each earlier intent answers for one request, so that none is called sent that may not have been.
    fn repeated(&self, title: &str, new: &Intent, earlier: Vec<Intent>) -> Result<Decision, Finding> {
        let identical = earlier.iter().filter(|earlier| intents::is_identical(new, earlier));
        let mut alike =
            identical.chain(earlier.iter().filter(|earlier| new.slot.is_some() || earlier.var_mark == new.var_mark));
        let Some(Intent { id, run, outcome, status, .. }) =
            alike.find(|earlier| self.tally().matched.insert(earlier.id.clone())).cloned()
        else {
            let message = format!("{title} may repeat a request that the run {} has sent", earlier[0].run);
            let fix = "start a new run, not a re-run, for what is still to be sent";
            return Err(self.stop(Error::blocked("effect.may-repeat", message).fix(fix)));
        };
        if outcome == Fate::Failed {
            let message =
                format!("the run {run} sent {title} for the same workflow run or slot, and it was turned down");
            return Err(self.stop(Error::failed("effect.failed", message).fix("it is never retried: start a new run")));
        }
        self.tally().halt = None;
        self.report(title, new.kind, Some(id), EffectOutcome::AlreadySent, status);
        let finding = already_sent(title, &format!("this run repeats the run {run}, which has sent it"));
        self.scope.events.emit(Event::Notice(finding.clone()));
        Ok(Decision::Withhold(finding))
    }

    fn preview(&self, act: &Act<'_>, kind: EffectKind) -> Decision {
        let content = (!act.content.is_empty()).then(|| {
            // Redacted before it is cut, since half a secret would not be known.
            let text = str::from_utf8(act.content).map(|text| self.scope.redactor.text(text));
            match text {
                Ok(text) if text.len() <= PREVIEW_BYTES => text.to_string(),
                Ok(text) => format!("{}… ({} bytes)", &text[..text.floor_char_boundary(PREVIEW_BYTES)], text.len()),
                Err(_) => format!("({} bytes that are not text)", act.content.len()),
            }
        });
        self.scope.events.emit(Event::Preview { title: format!("would {kind}: {}", act.title), content });
        self.report(&act.title, kind, None, EffectOutcome::DryRun, None);
        let message = format!("this is a dry run, so {} was not sent", act.title);
        Decision::Withhold(Finding::new(Severity::Info, "effect.dry-run", message).fix("go on without its reply"))
    }

    /// Ends the run's effects, and gives the refusal for the one that is asked for.
    fn stop(&self, error: Error) -> Finding {
        let refusal = error.findings.first().cloned().expect("an error has a finding");
        self.tally().halt = Some(error);
        refusal
    }

    pub(super) fn unknown(&self, title: &str, id: &str, status: Option<u16>) -> Error {
        let why = status.map_or("no answer came".to_owned(), |status| format!("the answer was {status}"));
        let finding = Finding::high("effect.unknown", format!("the outcome of {title} is unknown: {why}"));
        Error::new(Status::Undecidable, finding.fix(intents::how_to_settle(&self.scope, id)))
    }

    pub(super) fn report(
        &self,
        title: &str,
        kind: EffectKind,
        id: Option<String>,
        outcome: EffectOutcome,
        status: Option<u16>,
    ) {
        self.scope.events.emit(Event::Effect(Effect {
            id,
            request: title.to_owned(),
            kind: kind.to_string(),
            outcome,
            status,
        }));
    }

    pub(super) fn tally(&self) -> MutexGuard<'_, Tally> {
        locked(&self.tally)
    }
}

fn already_sent(title: &str, why: &str) -> Finding {
    Finding::new(Severity::Medium, "effect.already-sent", format!("{title} is not sent again: {why}"))
        .fix("go on as after a request that went well")
}
