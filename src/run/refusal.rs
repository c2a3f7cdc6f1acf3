//! The record of a run that is blocked before it has any authority. It writes the run's folder, and tells nobody.

use super::plan::Plan;
use super::{Outcome, Request};
use crate::env::Env;
use crate::error::{Error, Result, Status};
use crate::event::Sink;
use crate::record::Recorder;

/// Gives `refusal` back where there is no run to speak of: the usage or the skill is invalid.
pub fn record(refusal: Error, request: &Request, env: &Env, watcher: Sink) -> Result<Outcome> {
    if refusal.status != Status::Blocked {
        return Err(refusal);
    }
    let Ok(plan) = Plan::refused(request, env) else { return Err(refusal) };
    plan.scope.events.subscribe(watcher);
    let kept = Recorder::start(plan.scope.clone(), plan.start_record(request))
        .and_then(|mut recorder| recorder.finish(Err(refusal.clone()), b"").map(|()| recorder.record().clone()));
    match kept {
        Ok(record) => Ok(Outcome { record, output: Vec::new(), exit_code: None, bundle: None, recording: None }),
        Err(fault) => Err(Error { findings: [refusal.findings, fault.findings].concat(), ..refusal }),
    }
}
