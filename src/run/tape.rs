//! What a run does with a recording: nothing, make one, or follow one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Request;
use super::given::{JOB_VARIABLES, trigger_event};
use super::plan::Plan;
use crate::config::{Config, DataClass};
use crate::env::Env;
use crate::error::{Context, Error, Result};
use crate::event::Event;
use crate::finding::{Finding, Severity};
use crate::pattern::{PathPattern, PathSet};
use crate::permit::Permit;
use crate::recording::{self, Capture, Opening, Player, Recording};
use crate::scope::{Playback, Scope};
use crate::skill::Engine;

/// All that a replay takes from the runner's environment: where the programs and the scratch space are.
const MACHINE: &[&str] = &["PATH", "HOME", "TMPDIR", "XDG_CONFIG_HOME", "RUSTUP_HOME", "CARGO_HOME"];

/// Each `file` is absolute.
pub enum Tape {
    Off,
    Record { file: PathBuf, scripted: bool },
    Replay { file: PathBuf, player: Arc<Player> },
}

impl Tape {
    pub(super) fn player(&self) -> Option<&Arc<Player>> {
        if let Self::Replay { player, .. } = self { Some(player) } else { None }
    }

    /// The recordings to keep out of the stage, where a replay would find one that the recorded run did not.
    pub(super) fn unstaged(&self, repository: &Path) -> PathSet {
        let (Self::Record { file, .. } | Self::Replay { file, .. }) = self else { return PathSet::default() };
        let own = inside(repository, file).map(|path| PathPattern::literal(&path.to_string_lossy()));
        own.into_iter().chain(recording::USUAL_PLACES.parse()).collect()
    }

    /// A replay's has the machine's places, and the facts of the recorded job.
    pub(super) fn env(&self, env: &Env) -> Result<Env> {
        let Some(player) = self.player() else { return Ok(env.clone()) };
        let Recording { variables, event, .. } = &*player.recording;
        let file = player.folder().join("event.json").display().to_string();
        let written = event.as_ref().map(|event| std::fs::write(&file, event.as_bytes())).transpose();
        let event = written.context("cannot write the recorded event")?.map(|()| ("GITHUB_EVENT_PATH", &*file));
        let job = JOB_VARIABLES.iter().filter_map(|name| Some((*name, variables.get(*name)?.as_str())));
        Ok(env.pick(MACHINE).chain(job).chain(event).collect())
    }

    /// A recording may be anyone's, so it sets only what today's permit passes in.
    pub(super) fn with_stand_ins(&self, env: &Env, config: &Config, permit: &Permit) -> Env {
        let Some(player) = self.player() else { return env.clone() };
        let Recording { stand_ins, variables, .. } = &*player.recording;
        let keys = crate::model::key_names(config, permit.model.as_ref());
        let keys = keys.iter().map(|key| (&**key, "standin0for0the0models0key"));
        let keys = keys.filter(|(key, _)| !permit.secrets.contains_key(*key));
        let secrets = permit.all_secrets().filter_map(|(name, _)| Some((name, stand_ins.get(name)?.as_str())));
        let settings = passed_in(permit).filter_map(|name| Some((name, variables.get(name)?.as_str())));
        let added = keys.chain(secrets).chain(settings).filter(|(name, _)| !is_the_runners(name));
        added.chain(env.names().filter_map(|name| Some((name, env.get(name)?)))).collect()
    }

    /// Before the run, so that no model is paid for a recording that cannot be kept.
    pub(super) fn start(&self, plan: &Plan, request: &Request) -> Result<Option<Capture>> {
        let scope = &plan.scope;
        let scripted = match self {
            Self::Off => return Ok(None),
            Self::Record { file, scripted } => check_place(scope, file).map(|()| *scripted)?,
            Self::Replay { .. } => false,
        };
        if scope.permit.engine == Engine::ClaudeCode {
            return Err(Error::invalid(
                "recording.engine",
                "a run of the claude-code engine cannot be recorded or replayed",
            )
            .fix("record it with `--engine agent`"));
        }
        let variables = passed_in(&scope.permit).filter_map(|name| Some((name.into(), scope.env.get(name)?.into())));
        let (engine, variables, event) = (request.choices.engine, variables.collect(), trigger_event(plan)?);
        Ok(Some(Capture::start(scope, Opening { scripted, engine, variables, event })))
    }

    pub(super) fn keep(&self, scope: &Scope, recording: Recording) -> Result<Recording> {
        let Self::Record { file, .. } = self else { return Ok(recording) };
        if recording.course.truncated {
            let message = "the recording cannot be replayed: a reply is over 8 MiB, or all of the run over 32 MiB";
            scope.events.emit(Event::Notice(Finding::new(Severity::Medium, "recording.truncated", message)));
        }
        recording.save(file).map(|()| recording)
    }
}

fn passed_in(permit: &Permit) -> impl Iterator<Item = &str> {
    JOB_VARIABLES.iter().copied().chain(permit.env.iter().map(|name| &**name))
}

/// Whether the runner itself would act on the variable.
fn is_the_runners(name: &str) -> bool {
    ["GITHUB_ACTIONS", "GITHUB_EVENT_PATH"].iter().chain(MACHINE).any(|own| *own == name)
        || ["FLEET_", "LANGFUSE_", "GIT_"].iter().any(|start| name.starts_with(start))
}

fn check_place(scope: &Scope, file: &Path) -> Result<()> {
    let is_exposed = inside(&scope.repository, file).is_some_and(|path| !path.starts_with(".skillgate"));
    if is_exposed && scope.permit.data_class == DataClass::Confidential {
        return Err(Error::blocked(
            "recording.confidential",
            "a recording of confidential data could be committed there",
        )
        .fix("put it outside the repository, or under .skillgate/"));
    }
    let refuse = |problem: &dyn std::fmt::Display| {
        Error::invalid("recording.unwritable", format!("cannot write {}: {problem}", file.display()))
            .fix("give the path of a new file or of a recording, in a folder that you can write")
    };
    if file.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(refuse(&"it is not a plain file"));
    }
    if file.metadata().is_ok_and(|found| found.len() > 0) && !recording::is_one(file) {
        return Err(refuse(&"it holds something other than a recording"));
    }
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder)
        .and_then(|()| tempfile::tempfile_in(folder))
        .map(drop)
        .map_err(|error| refuse(&error))
}

/// The path of `file`, which need not exist, from the top of the repository.
fn inside(repository: &Path, file: &Path) -> Option<PathBuf> {
    let real = file.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(file.strip_prefix(part).ok()?)))?;
    Some(real.strip_prefix(repository).ok()?.components().collect())
}
