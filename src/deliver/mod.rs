//! Takes a checked change out of the stage, whole or not at all.

mod append;
mod apply;
mod branch;
mod commit;
mod journal;
mod merge;
mod pull_request;
mod store;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use crate::changes::patch::Patch;
use crate::changes::{self, Change, Checked, Host};
use crate::config::Delivery;
use crate::error::{Context, Error, Result};
use crate::event::{Content, Detail, Event};
use crate::fault;
use crate::finding::{Finding, Severity};
use crate::github::Job;
use crate::record::write_private;
use crate::scope::Scope;
use crate::skill::Mode;
use crate::stage::Stage;
pub use append::append;
use branch::Branch;
use pull_request::Forge;

pub const PATCH_FILE: &str = "change.patch";
const MAX_PREVIEW: usize = 256 << 10;
/// A disk with less counts as full.
const LEAST_ROOM: u64 = 64 << 10;

/// Ends a delivery that a killed run left half done.
pub async fn recover(scope: &Arc<Scope>) -> Result<()> {
    if journal::is_left(scope) { blocking(scope, |scope| lock(scope).map(drop)).await } else { Ok(()) }
}

/// Before staging: finds out whether this run's delivery could work, so that no model is paid for nothing.
pub async fn prepare(scope: &Arc<Scope>) -> Result<()> {
    if scope.permit.mode == Mode::ReadOnly || scope.dry_run || scope.permit.deliver == Delivery::Apply {
        return Ok(());
    }
    blocking(scope, move |scope| {
        if scope.permit.deliver == Delivery::PullRequest {
            Forge::of(scope)?;
        }
        Branch::checked_out(scope)?.probe()
    })
    .await
}

/// After the sandbox has stopped: finds the change, checks it, and delivers or previews it.
pub async fn check_and_deliver(scope: &Arc<Scope>, stage: &Arc<Stage>, run_dir: &Path) -> Result<()> {
    if scope.permit.mode == Mode::ReadOnly {
        return Ok(());
    }
    let (staged, run_dir) = (stage.clone(), run_dir.to_owned());
    let target = blocking(scope, move |scope| match checked(scope, &staged, &run_dir)? {
        Some(change) if !scope.dry_run && scope.playback.is_none() => send(scope, &staged, &change),
        _ => Ok(Sent::Nothing),
    });
    announce(scope, target.await?).await
}

/// Opens the pull request, if there is to be one, and says where the change went.
async fn announce(scope: &Scope, sent: Sent) -> Result<()> {
    let target = match sent {
        Sent::Nothing => return Ok(()),
        Sent::Files => None,
        Sent::Commit(id) => Some(id),
        Sent::Proposal { head, base } => Some(Forge::of(scope)?.open(scope, &head, &base).await?),
    };
    scope.events.emit(Event::Delivered { how: scope.permit.deliver.to_string(), target });
    fault::point("deliver.done");
    Ok(())
}

/// After an engine that did not succeed: keeps the redacted patch in the run's folder, and delivers nothing.
pub fn keep_undelivered(scope: &Scope, stage: &Stage, run_dir: &Path) {
    if scope.permit.mode == Mode::ReadOnly {
        return;
    }
    let change = Host::new(scope, stage).and_then(|host| changes::find(scope, stage, &host));
    let message = match change.and_then(|change| keep(scope, &change, run_dir).map(|()| change)) {
        Ok(change) if change.entries.is_empty() => return,
        Ok(_) => format!("the run's changes are not delivered, and are kept in {}", patch_path(scope)),
        Err(error) => format!("the run's changes are not delivered, and could not be kept: {error}"),
    };
    scope.events.emit(Event::Notice(Finding::new(Severity::Medium, "deliver.undelivered", message)));
}

enum Sent {
    Nothing,
    Files,
    Commit(String),
    /// A pushed branch, which still needs its pull request.
    Proposal {
        head: String,
        base: String,
    },
}

/// Absent where nothing has changed.
fn checked(scope: &Scope, stage: &Stage, run_dir: &Path) -> Result<Option<Checked>> {
    let host = Host::new(scope, stage)?;
    let change = changes::find(scope, stage, &host)?;
    if change.is_empty() {
        return Ok(None);
    }
    keep(scope, &change, run_dir)?;
    require_whole_files(stage)?;
    let checked = changes::check(change, &scope.permit, &scope.redactor, &host)?;
    fault::point("deliver.checked");
    Ok(Some(checked))
}

/// A skill may not notice that a write was cut short.
fn require_whole_files(stage: &Stage) -> Result<()> {
    if room_at(stage.scratch())? < LEAST_ROOM {
        return Err(Error::failed("stage.disk-full", "the stage's disk is full, so the run's files may be cut short")
            .fix("make room, or set TMPDIR to a folder that has some"));
    }
    Ok(())
}

/// The free bytes of a folder's disk. Some file systems state no size.
fn room_at(folder: &Path) -> Result<u64> {
    let disk = rustix::fs::statvfs(folder).context("cannot measure the disk")?;
    Ok(if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) })
}

/// Records the change before anything is decided, so that no ending loses it.
fn keep(scope: &Scope, change: &Change, run_dir: &Path) -> Result<()> {
    if change.entries.is_empty() {
        return Ok(());
    }
    for item in change.items() {
        scope.events.emit(Event::Change(item.event()?));
    }
    let Patch { whole, mut readable } = Patch::of(change, &scope.redactor)?;
    write_private(&run_dir.join(PATCH_FILE), whole.as_bytes())?;
    scope.events.tell(Detail::Bodies, || Content::Patch(readable.clone()));
    if scope.dry_run {
        if readable.len() > MAX_PREVIEW {
            readable.truncate(readable.floor_char_boundary(MAX_PREVIEW));
            readable += &format!("\n[the rest is in {}]\n", patch_path(scope));
        }
        let title = format!("the change, for `deliver: {}`", scope.permit.deliver);
        scope.events.emit(Event::Preview { title, content: Some(readable) });
    }
    Ok(())
}

fn send(scope: &Scope, stage: &Stage, change: &Checked) -> Result<Sent> {
    match scope.permit.deliver {
        Delivery::Apply => apply::apply(scope, change).map(|()| {
            warn_if_it_vanishes(scope, "in the working tree");
            Sent::Files
        }),
        Delivery::Commit => Branch::staged(scope, stage)?.commit(stage, change),
        Delivery::PullRequest => Branch::staged(scope, stage)?.propose(stage, change),
    }
}

fn warn_if_it_vanishes(scope: &Scope, place: &str) {
    if Job::of(&scope.env).is_some() {
        let message = format!("the change is only {place}, and will vanish with this runner");
        let fix = "set `deliver: commit` or `deliver: pull-request` in skillgate.yml, unless a later step keeps it";
        scope.events.emit(Event::Notice(Finding::new(Severity::Medium, "deliver.will-vanish", message).fix(fix)));
    }
}

/// Keeps other runs from staging or changing the working tree, which is whole once this returns.
fn lock(scope: &Scope) -> Result<File> {
    let lock = lock_file(scope)?;
    lock.lock().context("cannot wait for another run")?;
    journal::recover(scope).map(|()| lock)
}

/// It blocks. The working tree is whole once this returns, and no run delivers into it until the file is dropped.
pub fn hold_still(scope: &Scope) -> Result<File> {
    let shared = lock_file(scope)?;
    shared.lock_shared().context("cannot wait for another run's delivery")?;
    if !journal::is_left(scope) {
        return Ok(shared);
    }
    // The run that this one waited for was killed.
    drop(shared);
    lock(scope)
}

fn lock_file(scope: &Scope) -> Result<File> {
    // A replay makes none in the repository. Where there is none, no other run is under way.
    let shared = Some(scope.repository.join(".skillgate")).filter(|folder| folder.is_dir());
    File::open(shared.unwrap_or_else(|| scope.home().join(".skillgate"))).context("cannot open .skillgate")
}

fn patch_path(scope: &Scope) -> String {
    format!(".skillgate/runs/{}/{PATCH_FILE}", scope.id)
}

/// A change that cannot land without undoing someone else's.
fn conflict(scope: &Scope, rule: &str, message: String) -> Error {
    Error::blocked(rule, message).fix(format!("run the skill again, or merge {} by hand", patch_path(scope)))
}

async fn blocking<T: Send + 'static>(
    scope: &Arc<Scope>,
    work: impl FnOnce(&Scope) -> Result<T> + Send + 'static,
) -> Result<T> {
    let scope = scope.clone();
    tokio::task::spawn_blocking(move || work(&scope)).await.context("the delivery stopped")?
}
