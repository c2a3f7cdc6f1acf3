//! One run, top to bottom. It returns values and never prints.

mod chain;
mod given;
mod granted;
mod plan;
mod refusal;
mod replay;
mod stop;
mod tape;
mod upload;
mod workspace;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use crate::attest::Signer;
use crate::deliver;
use crate::effects;
use crate::env::Env;
use crate::error::{Result, Status};
use crate::event::{Event, Sink};
use crate::finding::{Finding, Severity};
use crate::fleet::Fleet;
use crate::langfuse::Trace;
use crate::memory;
use crate::permit::Choices;
use crate::record::{Interface, Record, Recorder};
use crate::recording::Recording;
use crate::schedule::{self, Claim};
use crate::score::{self, Score};
use crate::secret::Secret;
use crate::validity;
pub use chain::{Chain, ChainOutcome, ChainRecord};
use plan::Plan;
pub use replay::{Replayed, replay};
pub use stop::Signals;
use stop::Stop;
pub use tape::Tape;
use upload::Upload;
use workspace::{Driver, Product, Workspace};

#[derive(Clone)]
pub struct Request {
    /// Canonical.
    pub repository: PathBuf,
    /// A name or a path.
    pub skill: String,
    pub var: Option<String>,
    pub dry_run: bool,
    pub choices: Choices,
    pub slot: Option<jiff::Timestamp>,
    pub interface: Interface,
    /// A program to run in place of the engine.
    pub command: Option<Vec<OsString>>,
    /// A grant's file, or a folder of grants.
    pub grant: Option<PathBuf>,
    /// A one-time URL for the output.
    pub upload: Option<Secret>,
    /// Ends the run as a signal would.
    pub cancel: CancellationToken,
}

impl Request {
    /// A plain run of `skill`, as the config has it.
    pub fn new(repository: &Path, skill: String, interface: Interface) -> Self {
        Self {
            repository: repository.to_owned(),
            skill,
            var: None,
            dry_run: false,
            choices: Choices::default(),
            slot: None,
            interface,
            command: None,
            grant: None,
            upload: None,
            cancel: CancellationToken::new(),
        }
    }
}

/// All of it is redacted.
pub struct Outcome {
    pub record: Record,
    pub output: Vec<u8>,
    /// The status of `Request::command`, if it ran to its end.
    pub exit_code: Option<u8>,
    pub bundle: Option<PathBuf>,
    /// Absent where the tape is off.
    pub recording: Option<Recording>,
}

/// What the steps leave for the ending, wherever they stop.
#[derive(Default)]
struct Leavings {
    product: Product,
    fleet: Option<Fleet>,
    claim: Option<Claim>,
    signer: Option<Signer>,
}

/// An error means that no run began, or that its record could not be kept. Every other ending is in the record.
pub async fn run(request: Request, env: &Env, watcher: Sink) -> Result<Outcome> {
    taped(request, Tape::Off, env, watcher).await
}

/// Like `run`, but it makes or follows a recording.
pub async fn taped(request: Request, tape: Tape, env: &Env, watcher: Sink) -> Result<Outcome> {
    let is_replay = tape.player().is_some();
    let plan = match Plan::taped(&request, tape, env) {
        Ok(plan) => plan,
        Err(error) if is_replay => return Err(error),
        Err(error) => return refusal::record(error, &request, env, watcher),
    };
    let env = plan.scope.env.clone();
    run_plan(plan, request, &env, watcher).await
}

async fn run_plan(plan: Plan, request: Request, env: &Env, watcher: Sink) -> Result<Outcome> {
    let scope = &plan.scope;
    let upload = request.upload.as_ref().map(|url| Upload::admit(url, &scope.permit)).transpose();
    let mut stop = Stop::after(scope.permit.limits.timeout, request.cancel.clone(), &scope.overdue)?;
    let record = plan.start_record(&request).redacted(&scope.redactor);
    let (upload, record) = match validity::require(scope).await.and_then(|()| Ok((upload?, record?))) {
        Ok(admitted) => admitted,
        Err(error) => return refusal::record(error, &request, env, watcher),
    };
    let mut left = Leavings { fleet: Fleet::from_env(env)?, ..Leavings::default() };
    scope.events.subscribe(watcher);
    let capture = plan.tape.start(&plan, &request)?;
    let mut recorder = Recorder::start(scope.clone(), record)?;
    let is_own_run = request.command.is_none() && scope.playback.is_none();
    let trace = if is_own_run { Trace::start(scope, plan.started_at) } else { None };
    plan.findings.iter().for_each(|finding| scope.events.emit(Event::Notice(finding.clone())));

    let ending = steps(&plan, request.command, &mut stop, &mut recorder, &mut left).await;
    let ending = match upload.filter(|_| ending.is_ok()) {
        Some(upload) => stop.guard(upload.send(scope, &left.product.output)).await,
        None => ending,
    };

    let output = scope.redactor.bytes(&left.product.output);
    let mut kept = recorder.finish(ending, &output);
    let mut bundle = None;
    if let Some(signer) = left.signer.filter(|_| kept.is_ok() && recorder.record().status == Status::Ok) {
        match signer.sign(scope, recorder.folder()).await {
            Ok(path) => bundle = Some(path),
            Err(error) => kept = recorder.overturn(error),
        }
    }
    let record = recorder.record().clone();
    let recording =
        capture.map(|capture| capture.finish(scope, &record, &output).and_then(|made| plan.tape.keep(scope, made)));
    let shared = memory::shared_output(scope, &output).filter(|_| record.status == Status::Ok);
    let mut notices =
        schedule::finish(scope, left.claim, &record, shared).await.err().map_or(Vec::new(), |error| error.findings);
    if let Some(fleet) = &left.fleet {
        let summary = record.reason.as_deref().unwrap_or("the run ended well");
        notices.extend(fleet.postflight(scope, record.status, summary, recorder.folder()).await);
    }
    notices.into_iter().for_each(|notice| scope.events.emit(Event::Notice(notice)));
    let score = if is_own_run { grade(&plan, &mut stop, &recorder, &output).await } else { None };
    if let Some(trace) = trace {
        trace.finish(&record, &output, score.as_ref()).await;
    }
    let recording = recording.transpose()?;
    kept.map(|()| Outcome { record, output, recording, exit_code: left.product.exit_code, bundle })
}

/// It comes after the record is closed and signed, and a failure is only a notice.
async fn grade(plan: &Plan, stop: &mut Stop, recorder: &Recorder, output: &[u8]) -> Option<Score> {
    let Plan { scope, config, skill, .. } = plan;
    if !score::is_due(config, skill, recorder.record(), output) {
        return None;
    }
    let graded = stop.guard(score::grade(scope, config, skill, recorder, output)).await;
    let notice = |error| {
        let message = format!("the output is not scored: {}", crate::record::reason(&error));
        scope.events.emit(Event::Notice(Finding::new(Severity::Medium, "score.failed", message)));
    };
    graded.map_err(notice).ok()
}

async fn steps(
    plan: &Plan,
    command: Option<Vec<OsString>>,
    stop: &mut Stop,
    recorder: &mut Recorder,
    left: &mut Leavings,
) -> Result<()> {
    let scope = &plan.scope;
    // Neither is cut short: a repair or a claim that is under way must be seen through.
    deliver::recover(scope).await?;
    plan.require_approval()?;
    // A chain holds the slot for its steps.
    if plan.handover.is_none() {
        left.claim = Claim::take(scope).await?;
    }
    stop.guard(effects::require_settled(scope)).await?;
    plan.require_secrets()?;
    let is_exec = command.is_some();
    let driver = Driver::choose(plan, command)?;
    if let Some(fleet) = &mut left.fleet {
        stop.guard(fleet.preflight(scope, &plan.var)).await?;
    }
    if scope.playback.is_none() {
        left.signer = stop.guard(Signer::prepare(scope)).await?;
        deliver::prepare(scope).await?;
    }

    let workspace = stop.guard(Workspace::open(plan)).await?;
    recorder.set_commit(workspace.stage.commit().map(str::to_owned));
    let driven = stop
        .guard(async {
            tokio::select! {
                biased;
                error = recorder.lost() => Err(error),
                result = workspace.drive(plan, &driver, &mut left.product) => result,
            }
        })
        .await;
    // An effect whose outcome is unknown matters more than why the engine stopped.
    let mut ended = workspace.close().await.and(driven);
    if ended.is_ok() {
        ended = validity::require(scope).await;
    }

    if ended.is_ok() && !is_exec && scope.playback.is_none() {
        memory::log(scope, &workspace.stage, recorder.folder(), plan.started_at, &left.product.output).await;
    }
    if ended.is_ok() {
        return deliver::check_and_deliver(scope, &workspace.stage, recorder.folder()).await;
    }
    deliver::keep_undelivered(scope, &workspace.stage, recorder.folder());
    ended
}
