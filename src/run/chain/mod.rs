//! A chain: whole runs, in order or side by side, each under its own permit.

mod record;
mod resume;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;

use super::plan::Plan;
use super::stop::Stop;
use super::{Request, run_plan};
use crate::config::{self, Config, DataClass, OnError, Step};
use crate::env::Env;
use crate::error::{Context, Error, Result, Status};
use crate::event::Sink;
use crate::finding::{Finding, Severity};
use crate::github::fork::Base;
use crate::overdue::Overdue;
use crate::record::{FileDigest, OUTPUT_FILE, Record};
use crate::scan::stored::Persisted;
use crate::schedule::{self, SLOT_TAKEN};
use crate::skill::find;
use crate::state::{Attempt, ChainTry, Place, Store};
use crate::text::near_miss;
pub use record::{ChainRecord, StepRecord};

/// A chain has no timeout of its own: its steps' bound it.
const NO_TIMEOUT: config::Duration = config::Duration(Duration::from_hours(24 * 366));

/// What a step is given by its chain.
#[derive(Default)]
pub struct Handover {
    /// By the skill that printed each.
    pub outputs: BTreeMap<String, Vec<u8>>,
    /// The skills that it consumes, and that did not end well.
    pub missing: Vec<String>,
}

pub struct Chain<'a> {
    /// Its `skill` is the chain's label.
    request: Request,
    env: &'a Env,
    config: Config,
    shape: config::Chain,
    overdue: Overdue,
}

/// All of it is redacted.
pub struct ChainOutcome {
    pub record: ChainRecord,
    /// The outputs of the last step that ran.
    pub output: Vec<u8>,
}

type Outputs = BTreeMap<String, (DataClass, Vec<u8>)>;

impl<'a> Chain<'a> {
    /// Absent unless `request.skill` names a chain. A skill of that name comes first.
    pub fn find(request: &Request, env: &'a Env) -> Result<Option<Self>> {
        let Request { repository, skill: wanted, .. } = request;
        if wanted.contains('/') || find::exists(repository, wanted) {
            return Ok(None);
        }
        let base = Base::of(env, repository)?;
        let policy = base.as_ref().map_or(repository, |base| &base.folder);
        // The parser's error would show its line, and a secret on it.
        let config = Config::load(policy).map_err(|error| Persisted::require_clean(policy).err().unwrap_or(error))?;
        let name = config::Chain::name_in(wanted);
        let Some(shape) = config.chains.get(name).cloned() else {
            let meant = near_miss(name, config.chains.keys().map(String::as_str));
            return meant.map_or(Ok(None), |meant| {
                find::one(policy, wanted).map(|_| None).map_err(|error| error.fix(format!("write `{meant}`")))
            });
        };
        let request = Request { skill: config::Chain::label(policy, name), ..request.clone() };
        Ok(Some(Self { request, env, config, shape, overdue: Overdue::default() }))
    }

    /// An error means that no step began, or that the chain's record could not be kept.
    pub async fn run(&self, watcher: impl Fn() -> Sink) -> Result<ChainOutcome> {
        let longest = match self.longest() {
            Err(error) if error.status != Status::Blocked => return Err(error),
            longest => longest,
        };
        let is_admitted = longest.is_ok();
        let mut stop = Stop::after(NO_TIMEOUT, self.request.cancel.clone(), &self.overdue)?;
        let mut outcome = ChainOutcome { record: self.start_record(), output: Vec::new() };
        outcome.record.save(&self.request.repository, b"")?;

        let claimed = async { self.claim(&outcome.record.id, longest?).await }.await;
        let ending = match &claimed {
            Ok(_) => self.steps(&mut outcome, &mut stop, watcher).await,
            Err(error) => Err(error.clone()),
        };
        let record = &mut outcome.record;
        record.finished_at = Some(Timestamp::now());
        record.status = ending.as_ref().map_or_else(|error| error.status, |()| Status::Ok);
        record.reason = ending.as_ref().err().map(crate::record::reason);
        record.findings = ending.err().map(|error| error.findings).unwrap_or_default();
        if is_admitted && !self.request.dry_run && !record.findings.iter().any(|finding| finding.rule == SLOT_TAKEN) {
            record.notices.extend(self.keep(record, claimed.unwrap_or(false)).await.err().map(|error| {
                let message = format!("the chain's summary is not kept: {}", crate::record::reason(&error));
                Finding::new(Severity::Medium, "chain.not-kept", message)
            }));
        }
        record.save(&self.request.repository, &outcome.output)?;
        Ok(outcome)
    }

    /// How long the steps may take. It loads every skill, so that a broken one stops the chain before it starts.
    fn longest(&self) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for step in &self.shape.steps {
            let timeouts = step.skills().map(|skill| Ok(self.plan(step, skill)?.1.scope.permit.limits.timeout.0));
            total += timeouts.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or_default();
        }
        Ok(total)
    }

    fn plan(&self, step: &Step, skill: &str) -> Result<(Request, Plan)> {
        let var = step.var.clone().or_else(|| self.request.var.clone());
        let request = Request { skill: skill.to_owned(), var, ..self.request.clone() };
        Plan::load(&request, self.env).map(|plan| (request, plan))
    }

    async fn steps(&self, outcome: &mut ChainOutcome, stop: &mut Stop, watcher: impl Fn() -> Sink) -> Result<()> {
        // A signal may have come during the claim.
        stop.guard(async { Ok(()) }).await?;
        let (earlier, mut outputs, mut failures) = (self.earlier_tries()?, Outputs::new(), Vec::<Error>::new());
        let mut position = 0;
        for step in &self.shape.steps {
            let runs = step.skills().map(|skill| async {
                match earlier.get(skill) {
                    Some(run) => resume::reuse(&self.request.repository, skill, run),
                    None => self.run_skill(step, skill, &outputs, watcher()).await,
                }
            });
            let ended = join_all(runs).await;
            outcome.output.clear();
            for (skill, ended) in step.skills().zip(ended) {
                let entry = &mut outcome.record.steps[position];
                position += 1;
                let (record, output) = match ended {
                    Ok(ended) => ended,
                    Err(error) => {
                        failures.push(error);
                        continue;
                    }
                };
                outcome.output.extend(outcome.output.last().filter(|last| **last != b'\n').map(|_| b'\n'));
                outcome.output.extend(&output);
                match failure(&record) {
                    Some(error) => failures.push(error),
                    None => drop(outputs.insert(skill.to_owned(), (record.permit.data_class, output))),
                }
                (entry.record, entry.reused) = (Some(record), earlier.contains_key(skill));
            }
            outcome.record.save(&self.request.repository, &outcome.output)?;
            let is_last = position == outcome.record.steps.len();
            let cancelled = stop.guard(async { Ok(()) }).await.err().filter(|_| !is_last);
            let goes_on =
                |error: &Error| self.shape.on_error == OnError::Continue && error.status != Status::Undecidable;
            if cancelled.is_some() || !failures.iter().all(goes_on) {
                failures.extend(cancelled);
                break;
            }
        }
        let statuses = || failures.iter().map(|error| error.status);
        let Some(status) = statuses().find(|status| *status == Status::Undecidable).or(statuses().next()) else {
            return Ok(());
        };
        Err(Error { status, findings: failures.into_iter().flat_map(|error| error.findings).collect() })
    }

    async fn run_skill(&self, step: &Step, skill: &str, outputs: &Outputs, watcher: Sink) -> Result<(Record, Vec<u8>)> {
        let (request, mut plan) = self.plan(step, skill)?;
        let mut handover = Handover::default();
        for source in &step.consume.0 {
            match outputs.get(source) {
                // The config has been checked, but it may have changed since that output was made.
                Some((class, _)) if *class > plan.scope.permit.data_class => {
                    let message = format!("`{skill}` may not be handed the {class} output of `{source}`");
                    return Err(Error::blocked("chain.lower-class", message).fix("raise its `data-class`"));
                }
                Some((_, output)) => drop(handover.outputs.insert(source.clone(), plan.scope.redactor.bytes(output))),
                None => handover.missing.push(source.clone()),
            }
        }
        plan.handover = Some(handover);
        run_plan(plan, request, self.env, watcher).await.map(|outcome| (outcome.record, outcome.output))
    }

    fn store(&self) -> Result<Store> {
        let store = Store::open(Place::usual(self.env), self.env, &self.request.repository, &self.config.hosts)?;
        Ok(store.until(&self.overdue))
    }

    /// Off the runtime's thread, so that a signal is heard while origin keeps it waiting.
    async fn update(&self, work: impl FnOnce(&mut Store, &str) -> Result<()> + Send + 'static) -> Result<()> {
        let (mut store, label) = (self.store()?, self.request.skill.clone());
        tokio::task::spawn_blocking(move || work(&mut store, &label)).await.context("the state store stopped")?
    }

    /// Whether it now holds a slot.
    async fn claim(&self, id: &str, longest: Duration) -> Result<bool> {
        let Some(slot) = self.request.slot.filter(|_| !self.request.dry_run) else { return Ok(false) };
        let (id, env) = (id.to_owned(), self.env.clone());
        self.update(move |store, label| schedule::hold(store, label, &id, slot, longest, &env)).await.map(|()| true)
    }

    fn earlier_tries(&self) -> Result<BTreeMap<String, String>> {
        let Request { skill: label, var, slot, dry_run, .. } = &self.request;
        if *dry_run || Place::usual(self.env) == Place::Branch {
            return Ok(BTreeMap::new());
        }
        let (now, var_mark) = (Timestamp::now(), crate::effects::var_mark(var.as_deref().unwrap_or_default()));
        let skills: Vec<_> = self.shape.skills().collect();
        resume::begin(
            &mut self.store()?,
            label,
            &skills,
            ChainTry { first: now, latest: now, var_mark },
            slot.is_none(),
        )
    }

    async fn keep(&self, record: &ChainRecord, claimed: bool) -> Result<()> {
        let class = self.shape.skills().map(|skill| self.config.class_of(skill)).max();
        let summary = record.summary(class, Attempt::of(self.env));
        self.update(move |store, label| schedule::keep(store, label, &summary, None, &[], claimed)).await
    }

    fn start_record(&self) -> ChainRecord {
        let started_at = Timestamp::now();
        let id = super::plan::new_id(started_at);
        let run_dir = format!(".skillgate/chains/{id}");
        let steps =
            self.shape.skills().map(|skill| StepRecord { skill: skill.to_owned(), record: None, reused: false });
        ChainRecord {
            schema: record::SCHEMA,
            id,
            chain: config::Chain::name_in(&self.request.skill).to_owned(),
            status: Status::Undecidable,
            reason: Some("the chain has not ended: it is under way, or it was killed".to_owned()),
            findings: Vec::new(),
            output: FileDigest { path: format!("{run_dir}/{OUTPUT_FILE}"), sha256: String::new() },
            run_dir,
            dry_run: self.request.dry_run,
            slot: self.request.slot,
            started_at,
            finished_at: None,
            steps: steps.collect(),
            notices: Vec::new(),
        }
    }
}

fn failure(record: &Record) -> Option<Error> {
    let Record { skill, status, reason, run_dir, .. } = record;
    let message = format!("`{}` ended {status}: {}", skill.name, reason.as_deref().unwrap_or_default());
    let fix = record.findings.iter().find_map(|finding| finding.fix.clone()).unwrap_or(format!("see {run_dir}"));
    (*status != Status::Ok).then(|| Error::failed("chain.step-failed", message).fix(fix).with_status(*status))
}
