//! Makes many renames one step.
//!
//! The new files and the plan are put in `.skillgate/delivery` first. Then each old file is moved in there, and each
//! new one out. So what lies in that folder says how far the work has come, and any later run can finish or undo it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, RenameFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::changes::{Entry, Version, identify};
use crate::error::{Context, Error, Result};
use crate::event::Event;
use crate::fault;
use crate::finding::{Finding, Severity};
use crate::record::{private_folder, write_private};
use crate::scope::Scope;
use crate::stage::objects::{Id, Kind};
use crate::stage::{Folder, Node, split};

const VERSION: u32 = 1;
const FOLDER: &str = "delivery";
const PLAN: &str = "plan.json";
const SEAL: &str = "seal";
const SYNCED_TOGETHER: usize = 32;

/// A mode as git writes it, and the content's id.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct State(u32, Id);

impl From<&Version> for State {
    fn from(version: &Version) -> Self {
        Self(version.kind as u32, version.id)
    }
}

pub fn state_of(node: &Node) -> io::Result<Option<State>> {
    Ok(identify(node)?.map(|(kind, id)| State(kind as u32, id)))
}

#[derive(Serialize, Deserialize)]
struct Plan {
    version: u32,
    run: String,
    /// The inode and change time of the seal. A checkout could bring a plan, but could not know those.
    seal: (u64, i64, i64),
    steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    path: Vec<u8>,
    before: Option<State>,
    after: Option<State>,
}

impl Step {
    fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }
}

pub struct Journal {
    path: PathBuf,
    folder: Folder,
    host: Folder,
    plan: Plan,
}

/// A journal that binds nobody yet.
pub struct Draft {
    journal: Journal,
    /// New files that may not have reached the disk.
    unsynced: Vec<File>,
}

pub enum Outcome {
    Applied,
    /// With no cause, the host's file was not what the plan expected.
    Undone {
        path: PathBuf,
        cause: Option<io::Error>,
    },
}

pub fn is_left(scope: &Scope) -> bool {
    scope.repository.join(".skillgate").join(FOLDER).symlink_metadata().is_ok()
}

/// Ends what a killed run began. The caller holds the lock.
pub fn recover(scope: &Scope) -> Result<()> {
    if !is_left(scope) {
        return Ok(());
    }
    let path = private_folder(&scope.repository, FOLDER)?;
    if !path.join(PLAN).is_file() {
        return std::fs::remove_dir_all(&path).context("cannot clear an unfinished delivery");
    }
    let plan = crate::input::bytes(&path.join(PLAN), crate::input::MAX_STORED).ok();
    let plan = plan.and_then(|plan| serde_json::from_slice::<Plan>(&plan).ok());
    let Some(plan) = plan.filter(|plan| plan.version == VERSION && seal(&path).ok() == Some(plan.seal)) else {
        let message = "this version of skillgate did not write .skillgate/delivery in this place";
        return Err(
            Error::blocked("deliver.foreign-journal", message).fix("look at `git status`, then remove that folder")
        );
    };
    let run = plan.run.clone();
    let message = match Journal::open(scope, path, plan)?.carry_out(scope)? {
        Outcome::Applied => format!("run {run} was killed as it delivered; its change is now complete"),
        Outcome::Undone { path, .. } => format!(
            "run {run} was killed as it delivered, and {} is in the way; its change is undone, and kept in its folder",
            path.display()
        ),
    };
    scope.events.emit(Event::Notice(Finding::new(Severity::Medium, "deliver.recovered", message)));
    Ok(())
}

fn seal(folder: &Path) -> io::Result<(u64, i64, i64)> {
    folder.join(SEAL).symlink_metadata().map(|seal| (seal.ino(), seal.ctime(), seal.ctime_nsec()))
}

impl Draft {
    pub fn begin(scope: &Scope) -> Result<Self> {
        let path = private_folder(&scope.repository, FOLDER)?;
        let seal = File::create_new(path.join(SEAL)).and_then(|_| seal(&path)).context("cannot start the delivery")?;
        let plan = Plan { version: VERSION, run: scope.id.clone(), seal, steps: Vec::new() };
        Ok(Self { journal: Journal::open(scope, path, plan)?, unsynced: Vec::new() })
    }

    /// `host_mode` is that of the file which it replaces, and is kept but for the right to execute.
    pub fn add(&mut self, entry: &Entry, host_mode: Option<u32>) -> Result<()> {
        if self.unsynced.len() == SYNCED_TOGETHER {
            self.sync()?;
        }
        let Self { journal: Journal { folder, plan, .. }, unsynced } = self;
        if let Some(after) = &entry.after {
            let (name, bytes) = (format!("new-{}", plan.steps.len()), after.bytes()?);
            let mut write = || -> io::Result<()> {
                if after.is_link() {
                    return Ok(rustix::fs::symlinkat(&*bytes, &*folder, &name)?);
                }
                let mut file = folder.create(name.as_ref(), if after.kind == Kind::File { 0o666 } else { 0o777 })?;
                file.write_all(&bytes)?;
                let mode = host_mode.map(|mode| match (Kind::of_file(mode) == after.kind, after.kind) {
                    (true, _) => mode & 0o777,
                    (false, Kind::Executable) => mode & 0o777 | (mode & 0o444) >> 2 | 0o100,
                    (false, _) => mode & 0o666,
                });
                mode.map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(mode)))?;
                unsynced.push(file);
                Ok(())
            };
            write().context(format_args!("cannot write the new {}", entry.path.display()))?;
        }
        let [before, after] = [&entry.before, &entry.after].map(|version| version.as_ref().map(State::from));
        plan.steps.push(Step { path: entry.path.as_os_str().as_bytes().to_owned(), before, after });
        fault::point("apply.drafted");
        Ok(())
    }

    /// Clears away one that could not be finished, so that no later run carries it out. The plan goes first.
    pub fn discard(scope: &Scope) {
        if let Ok(path) = private_folder(&scope.repository, FOLDER) {
            let _ = std::fs::remove_file(path.join(PLAN));
            let _ = std::fs::remove_dir_all(path);
        }
    }

    /// All at once, so that they share their waits for the disk.
    fn sync(&mut self) -> Result<()> {
        let synced = std::thread::scope(|threads| {
            let start = |file: File| std::thread::Builder::new().spawn_scoped(threads, move || file.sync_all());
            let syncs: Vec<_> = self.unsynced.drain(..).map(start).collect();
            syncs.into_iter().try_for_each(|sync| sync?.join().expect("syncing does not panic"))
        });
        synced.context("cannot write the new files")
    }

    pub fn commit(mut self) -> Result<Journal> {
        self.sync()?;
        let Journal { path, plan, .. } = &self.journal;
        write_private(&path.join(PLAN), &serde_json::to_vec(plan).context("cannot encode the delivery")?)?;
        let sync = |path: &Path| File::open(path)?.sync_all();
        sync(&path.join(PLAN)).and_then(|()| sync(path)).context("cannot start the delivery")?;
        fault::point("apply.committed");
        Ok(self.journal)
    }
}

impl Journal {
    fn open(scope: &Scope, path: PathBuf, plan: Plan) -> Result<Self> {
        let open = |path: &Path| Folder::open(path).context(format_args!("cannot open {}", path.display()));
        Ok(Self { folder: open(&path)?, host: open(&scope.repository)?, path, plan })
    }

    /// Goes on from wherever it was left. If one step cannot be taken, all are taken back.
    pub fn carry_out(self, scope: &Scope) -> Result<Outcome> {
        let steps = || self.plan.steps.iter().enumerate();
        let folders_of = |side: fn(&Step) -> Option<State>| -> BTreeSet<_> {
            steps()
                .filter(|(_, step)| side(step).is_some())
                .flat_map(|(_, step)| step.path().ancestors().skip(1))
                .collect()
        };
        let needed = folders_of(|step| step.after);
        let stop = steps().find_map(|(number, step)| match self.forward(number, step, &needed) {
            Ok(true) => None,
            other => Some(Outcome::Undone { path: step.path().to_owned(), cause: other.err() }),
        });
        let mut is_whole = true;
        if stop.is_some() {
            let needed = folders_of(|step| step.before);
            for (number, step) in steps().rev() {
                let doing =
                    format_args!("cannot undo the delivery of {}; the next run will try", step.path().display());
                is_whole &= self.back(number, step, &needed).context(doing)?;
            }
        }
        fault::point("apply.finished");
        std::fs::remove_file(self.path.join(PLAN)).context("cannot end the delivery")?;
        fault::point("apply.closed");
        if is_whole {
            std::fs::remove_dir_all(&self.path).context("cannot end the delivery")?;
        } else {
            let kept = format!("{FOLDER}-{}", self.plan.run);
            std::fs::rename(&self.path, self.path.with_file_name(&kept)).context("cannot end the delivery")?;
            let message = format!("files that were edited meanwhile stay; what they replaced is in .skillgate/{kept}");
            scope.events.emit(Event::Notice(Finding::new(Severity::Medium, "deliver.host-edit", message)));
        }
        Ok(stop.unwrap_or(Outcome::Applied))
    }

    /// Gives false where the host is not as the plan expects. Folders that are `needed` stay, even if empty.
    fn forward(&self, number: usize, step: &Step, needed: &BTreeSet<&Path>) -> io::Result<bool> {
        let (old, new) = (format!("old-{number}"), format!("new-{number}"));
        if step.before.is_some() {
            // It is compared once it is out of reach, so no edit can slip in between.
            if !self.holds(&old)? && !self.take(step.path(), &old)? || self.state(&old)? != step.before {
                return Ok(false);
            }
            fault::point("apply.taken");
        }
        if step.after.is_none() {
            self.prune(step.path(), needed);
        } else if self.holds(&new)? && !self.put(&new, step.path())? {
            return Ok(false);
        }
        fault::point("apply.placed");
        Ok(true)
    }

    /// Gives false where an old file cannot go back without replacing someone's edit.
    fn back(&self, number: usize, step: &Step, needed: &BTreeSet<&Path>) -> io::Result<bool> {
        let (old, new) = (format!("old-{number}"), format!("new-{number}"));
        let on_host = || state_of(&self.host.node_at(step.path())?);
        if step.after.is_some() && !self.holds(&new)? && on_host()? == step.after {
            self.take(step.path(), &new)?;
            self.prune(step.path(), needed);
        }
        fault::point("apply.undoing");
        Ok(!self.holds(&old)? || self.put(&old, step.path())? || on_host()? == self.state(&old)?)
    }

    fn holds(&self, name: &str) -> io::Result<bool> {
        Ok(self.folder.stat(name.as_ref())?.is_some())
    }

    fn state(&self, name: &str) -> io::Result<Option<State>> {
        state_of(&self.folder.node(name.as_ref())?)
    }

    /// Moves a file off the host. Gives false where there is none.
    fn take(&self, path: &Path, name: &str) -> io::Result<bool> {
        let (parent, file) = split(path);
        let Some(parent) = self.host.below(parent)? else { return Ok(false) };
        match rustix::fs::renameat(&parent, file, &self.folder, name) {
            Err(Errno::NOENT) => Ok(false),
            other => Ok(other.map(|()| true)?),
        }
    }

    /// Moves a file onto the host. Gives false where something is in the way.
    fn put(&self, name: &str, path: &Path) -> io::Result<bool> {
        let (parent, file) = split(path);
        let parent = match self.host.make(parent) {
            Err(error) if error.kind() == ErrorKind::NotADirectory => return Ok(false),
            other => other?,
        };
        match rustix::fs::renameat_with(&self.folder, name, &parent, file, RenameFlags::NOREPLACE) {
            Err(Errno::EXIST) => Ok(false),
            // NFS and the shared folders of virtual machines do not know the flag.
            Err(Errno::INVAL) if parent.stat(file)?.is_some() => Ok(false),
            Err(Errno::INVAL) => Ok(rustix::fs::renameat(&self.folder, name, &parent, file).map(|()| true)?),
            other => Ok(other.map(|()| true)?),
        }
    }

    /// Removes the folders above `path` that are now empty, as git does.
    fn prune(&self, path: &Path, needed: &BTreeSet<&Path>) {
        for folder in path.ancestors().skip(1).take_while(|it| it.file_name().is_some() && !needed.contains(it)) {
            let (parent, name) = split(folder);
            if let Ok(Some(parent)) = self.host.below(parent) {
                let _ = rustix::fs::unlinkat(&parent, name, AtFlags::REMOVEDIR);
            }
        }
    }
}
