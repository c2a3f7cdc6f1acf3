//! `deliver: commit` and `pull-request`: the branch that a change is for, here and on `origin`.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use super::commit::{Builder, Built};
use super::store::Store;
use super::{LEAST_ROOM, Sent, conflict, lock, room_at, warn_if_it_vanishes};
use crate::changes::Checked;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::finding::{Finding, Severity};
use crate::git::{self, Remote, Unanswered};
use crate::scope::Scope;
use crate::stage::{self, Stage};
use crate::text::commas;
use crate::{config, fault};

const CONFLICT: &str = "deliver.conflict";
/// What a file may take beyond its bytes.
const BLOCK: u64 = 4096;

pub struct Branch<'a> {
    scope: &'a Scope,
    top: &'a Path,
    name: String,
    /// Where the run started from.
    commit: String,
    /// Absent where the repository has no `origin`.
    remote: Option<Remote>,
}

impl<'a> Branch<'a> {
    pub fn checked_out(scope: &'a Scope) -> Result<Self> {
        let top = top(scope)?;
        Self::new(scope, top, stage::branch(&scope.env, top)?, stage::commit(&scope.env, top)?)
    }

    pub fn staged(scope: &'a Scope, stage: &Stage) -> Result<Self> {
        Self::new(scope, top(scope)?, stage.branch.clone(), stage.commit().map(str::to_owned))
    }

    fn new(scope: &'a Scope, top: &'a Path, name: Option<String>, commit: Option<String>) -> Result<Self> {
        let Some((name, commit)) = name.zip(commit) else {
            let message = format!("`deliver: {}` needs a branch with a commit checked out", scope.permit.deliver);
            return Err(Error::blocked("deliver.no-branch", message)
                .fix("commit, or switch to a branch; in Actions, give actions/checkout a branch as its `ref`"));
        };
        let has_origin = git::line(&mut git::command(&scope.env, top, ["remote"]))?.lines().any(|it| it == "origin");
        let needs_origin = scope.permit.deliver == config::Delivery::PullRequest;
        let remote = (has_origin || needs_origin).then(|| Remote::origin(&scope.env, top, &scope.permit.hosts));
        Ok(Self { scope, top, name, commit, remote: remote.transpose()?.map(|remote| remote.until(&scope.overdue)) })
    }

    /// Whether `origin` has the branch, and takes pushes.
    pub fn probe(&self) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        git::retry(|| remote.may_push(&self.tip(remote)?))
            .map_err(|error| error.with_status(crate::error::Status::Blocked))
    }

    /// The commit goes on `origin`'s tip, so that none of the user's unpushed commits goes along.
    pub fn commit(&self, stage: &Stage, change: &Checked) -> Result<Sent> {
        let builder = self.builder(stage, change)?;
        let Some(remote) = &self.remote else { return self.commit_here(&builder, change) };
        let mut unanswered = Unanswered::default();
        let pushed = git::retry(|| {
            let tip = self.tip(remote)?;
            if let Some(commit) = unanswered.landed(remote, &tip) {
                return Ok((tip, Built::Commit(commit)));
            }
            let built = builder.build(&tip)?;
            if let Built::Commit(commit) = &built {
                fault::point("commit.built");
                unanswered.push(remote, commit, &self.name, commit.clone())?;
            }
            Ok((tip, built))
        });
        let (tip, built) = pushed.map_err(|error| unanswered.confess(error))?;
        let commit = match built {
            Built::Commit(commit) => commit,
            Built::Nothing => tip,
            Built::Conflict(paths) => {
                let error = self.conflict(&paths);
                return Err(match self.set_aside(remote, &builder, &tip) {
                    Ok(Some(aside)) => error.fix(format!("merge the branch {aside} of origin, which has the change")),
                    Ok(None) => error,
                    Err(also) => Error { findings: [error.findings, also.findings].concat(), ..error },
                });
            }
        };
        fault::point("commit.pushed");
        if let Err(error) =
            lock(self.scope).and_then(|_lock| self.require_room(change).and_then(|()| self.fast_forward(&commit)))
        {
            let message = format!("the change is on origin, and not yet in this checkout: {}", first_message(&error));
            let finding = Finding::new(Severity::Medium, "deliver.checkout-behind", message);
            self.scope.events.emit(Event::Notice(finding.fix("run `git pull --rebase`")));
        }
        Ok(Sent::Commit(commit))
    }

    fn commit_here(&self, builder: &Builder, change: &Checked) -> Result<Sent> {
        let _lock = lock(self.scope)?;
        let tip = self.git(&["rev-parse", "--verify", &format!("refs/heads/{}", self.name)])?;
        let commit = match builder.build(&tip)? {
            Built::Commit(commit) => commit,
            Built::Nothing => tip,
            Built::Conflict(paths) => return Err(self.conflict(&paths)),
        };
        fault::point("commit.built");
        self.require_room(change)?;
        self.fast_forward(&commit).map_err(|error| conflict(self.scope, "deliver.host-edit", first_message(&error)))?;
        warn_if_it_vanishes(self.scope, "in a repository that has no `origin`");
        Ok(Sent::Commit(commit))
    }

    /// Pushes a branch of its own. If the change clashes with the tip, the pull request will show that.
    pub fn propose(&self, stage: &Stage, change: &Checked) -> Result<Sent> {
        let (builder, remote) = (self.builder(stage, change)?, self.remote.as_ref().expect("`new` required it"));
        let tip = git::retry(|| self.tip(remote))?;
        let head = match builder.build(&tip)? {
            Built::Commit(commit) => self.push_aside(remote, &commit)?,
            Built::Nothing => {
                let message = format!("{} on origin has this change already, so no pull request is opened", self.name);
                self.scope.events.emit(Event::Notice(Finding::new(Severity::Info, "deliver.nothing-new", message)));
                return Ok(Sent::Nothing);
            }
            Built::Conflict(paths) => self.set_aside(remote, &builder, &tip)?.ok_or_else(|| self.conflict(&paths))?,
        };
        fault::point("commit.pushed");
        Ok(Sent::Proposal { head, base: self.name.clone() })
    }

    /// Commits the change where the run's history and `origin`'s part, and gives the branch that it is pushed to.
    fn set_aside(&self, remote: &Remote, builder: &Builder, tip: &str) -> Result<Option<String>> {
        let Ok(fork) = self.git(&["merge-base", &self.commit, tip]) else { return Ok(None) };
        match builder.build(&fork)? {
            Built::Commit(commit) => self.push_aside(remote, &commit).map(Some),
            Built::Nothing | Built::Conflict(_) => Ok(None),
        }
    }

    fn push_aside(&self, remote: &Remote, commit: &str) -> Result<String> {
        let run = format!("{}-{}", git::name_part(&self.scope.permit.skill), self.scope.id);
        let push = |name: String| git::retry(|| remote.push(commit, &name)).map(|()| name);
        match push(format!("skillgate/{run}")) {
            Err(error) if error.has_rule(git::NAME_TAKEN) => push(format!("skillgate-{run}")),
            pushed => pushed,
        }
    }

    /// Git leaves a checkout half written when the disk fills.
    fn require_room(&self, change: &Checked) -> Result<()> {
        let index = self.top.join(".git/index").metadata().map_or(0, |index| index.len());
        let mut needed = index + LEAST_ROOM;
        for version in change.entries.iter().filter_map(|entry| entry.after.as_ref()) {
            needed += version.bytes()?.len() as u64 + BLOCK;
        }
        if room_at(self.top)? < needed {
            return Err(Error::failed("deliver.no-room", "the disk has no room to check the commit out")
                .fix(format!("free {} on it", bytesize::ByteSize(needed))));
        }
        Ok(())
    }

    /// Git refuses where that would overwrite an edit, and leaves all other edits as they are.
    fn fast_forward(&self, commit: &str) -> Result<()> {
        if stage::branch(&self.scope.env, self.top)?.as_ref() != Some(&self.name) {
            return Err(Error::failed(CONFLICT, format!("{} is no longer checked out", self.name)));
        }
        let own_options = format!("branch.{}.mergeOptions=", self.name);
        let settings = ["-c", "maintenance.auto=false", "-c", "merge.verifySignatures=false", "-c", &own_options];
        let merge = ["merge", "-q", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit];
        // In a group of its own, it finishes even if the runner's whole group is killed.
        git::line(git::command(&self.scope.env, self.top, settings.iter().chain(&merge)).process_group(0)).map(drop)
    }

    fn tip(&self, remote: &Remote) -> Result<String> {
        remote.fetch(&self.name)?.ok_or_else(|| {
            Error::blocked("deliver.unpublished-branch", format!("origin has no branch {}", self.name))
                .fix("push the branch first, or use `deliver: apply`")
        })
    }

    fn builder<'b>(&'b self, stage: &'b Stage, change: &'b Checked) -> Result<Builder<'b>> {
        Builder::new(Store { scope: self.scope, top: self.top, scratch: stage.scratch() }, stage, change)
    }

    fn conflict(&self, paths: &[PathBuf]) -> Error {
        let paths = commas(paths.iter().map(|path| path.display()));
        let message = format!("the change clashes with newer or uncommitted work on {}, in {paths}", self.name);
        conflict(self.scope, CONFLICT, message)
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        git::line(&mut git::command(&self.scope.env, self.top, arguments))
    }
}

fn top(scope: &Scope) -> Result<&Path> {
    stage::work_tree(&scope.repository).ok_or_else(|| {
        Error::blocked("deliver.no-branch", format!("`deliver: {}` needs a git repository", scope.permit.deliver))
            .fix("run in one, or use `deliver: apply`")
    })
}

fn first_message(error: &Error) -> String {
    let message = error.findings.first().map_or("", |finding| &finding.message);
    message.split_whitespace().collect::<Vec<_>>().join(" ")
}
