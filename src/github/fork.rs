//! Where a job may have a stranger's commit checked out, policy comes from a commit of the repository's own.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Job;
use crate::env::Env;
use crate::error::{Context, Error, Result, Status};
use crate::finding::{Finding, Severity};
use crate::git::{self, Remote};
use crate::stage::Temp;

/// Those after which workflows check out a pull request's head.
const EVENTS: [&str; 6] = [
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "pull_request_target",
    "workflow_run",
    "issue_comment",
];

/// A copy of the trusted commit's files, for as long as this lives.
pub struct Base {
    /// Where the config, the skills and `CLAUDE.md` are. Canonical.
    pub folder: PathBuf,
    commit: String,
    _scratch: Temp,
}

impl Base {
    /// Absent where no fork is involved. It goes by the event alone: a workflow can lay a fork's files over any HEAD.
    pub fn of(env: &Env, repository: &Path) -> Result<Option<Self>> {
        let Some(job) = Job::of(env).filter(|job| EVENTS.contains(&&*job.event)) else { return Ok(None) };
        let base = event(env).and_then(|event| trusted_commit(&job, &event));
        base.and_then(|commit| commit.map(|commit| Self::export(env, repository, commit)).transpose()).map_err(
            |error| {
                let message = "the checkout may be a fork's, and its base's policy and skills cannot be read";
                let finding =
                    Finding::high("fork.no-base", message).fix("check out with `fetch-depth: 0`, or pass GITHUB_TOKEN");
                Error { status: Status::Blocked, findings: [vec![finding], error.findings].concat() }
            },
        )
    }

    fn export(env: &Env, repository: &Path, commit: String) -> Result<Self> {
        let scratch = Temp::create(env)?;
        let top = scratch.path().canonicalize().context("cannot make a folder")?;
        let tree = top.join("tree");
        std::fs::create_dir(&tree).context("cannot make a folder")?;
        let here = |arguments: &[&str]| git::command(env, repository, arguments);
        let prefix = git::line(&mut here(&["rev-parse", "--show-prefix"]))?;
        let read_tree =
            ["-c", "core.sparseCheckout=false", "read-tree", "-u", "--reset", "--no-recurse-submodules", &commit];
        let mut unpack = if git::line(&mut here(&["cat-file", "-e", &commit])).is_ok() {
            here(&read_tree)
        } else {
            // `origin` may be the fork, which cannot change what a commit's id stands for.
            let remote = Remote::origin(env, repository, &Default::default())?.apart(&top.join("git"))?;
            remote.fetch_commit(&commit)?;
            remote.git(&read_tree)
        };
        unpack.env("GIT_WORK_TREE", &tree).env("GIT_INDEX_FILE", top.join("index")).env("GIT_LFS_SKIP_SMUDGE", "1");
        git::output(&mut unpack, b"")?;
        Ok(Self { folder: tree.join(prefix).components().collect(), commit, _scratch: scratch })
    }

    /// A skill that is given by path could be the fork's.
    pub fn require_inside(&self, file: &Path) -> Result<()> {
        if file.canonicalize().is_ok_and(|file| file.starts_with(&self.folder)) {
            return Ok(());
        }
        Err(Error::blocked("fork.foreign-skill", format!("{} is not in the base commit", file.display()))
            .fix("give the skill's name, or its path from the top of the repository"))
    }

    pub fn notice(&self) -> Finding {
        let message = format!("the checkout may be a fork's, so policy and skills come from {}", self.commit);
        Finding::new(Severity::Info, "fork.policy-from-base", message)
    }
}

/// The payload of the event that started the job.
pub fn event(env: &Env) -> Result<Value> {
    let bytes = event_bytes(env.get("GITHUB_EVENT_PATH").unwrap_or_default())?;
    serde_json::from_slice(&bytes).context("the event is not JSON")
}

pub fn event_bytes(path: &str) -> Result<Vec<u8>> {
    /// GitHub sends no payload that is over 25 MB.
    const MAX_BYTES: u64 = 32 << 20;
    crate::input::bytes(Path::new(path), MAX_BYTES).context(format_args!("cannot read GITHUB_EVENT_PATH ({path})"))
}

/// What does not say that it is the repository's own counts as a fork's, as the head of a deleted fork does.
fn trusted_commit(job: &Job, event: &Value) -> Result<Option<String>> {
    let is_own =
        |head: &Value| head["full_name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(&job.repository));
    let pull = &event["pull_request"];
    let (own, commit) = match &*job.event {
        "workflow_run" => (is_own(&event["workflow_run"]["head_repository"]), job.sha.as_deref()),
        // The payload does not say whose pull request it is.
        "issue_comment" => (event["issue"]["pull_request"].is_null(), job.sha.as_deref()),
        "pull_request_target" => (is_own(&pull["head"]["repo"]), job.sha.as_deref()),
        // Here GITHUB_SHA is the merge of the fork's commits.
        _ => (is_own(&pull["head"]["repo"]), pull["base"]["sha"].as_str()),
    };
    match commit {
        _ if own => Ok(None),
        Some(id) if matches!(id.len(), 40 | 64) && hex::decode(id).is_ok() => Ok(Some(id.to_owned())),
        _ => Err(Error::failed("fork.no-base", "the event names no base commit")),
    }
}
