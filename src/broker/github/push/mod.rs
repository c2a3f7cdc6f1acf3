//! `github: push`. The sandbox's pack is never forwarded: the runner unpacks it, checks it, and packs what passed.

mod commits;
mod scratch;
mod wire;

#[cfg(fuzzing)]
#[path = "../../../../fuzz/subjects/push.rs"]
pub mod fuzz;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Response};
use tokio::sync::Mutex;

use super::deed::{self, Target};
use super::forbidden::secret_in;
use super::lookup::{self, Lookup};
use super::place::{Owner, Place};
use super::{clients, reply};
use crate::broker::canonical::Canonical;
use crate::broker::classify::{Class, classify};
use crate::broker::exchange::{self, Named};
use crate::broker::gate::Outcome;
use crate::broker::inject::Injector;
use crate::broker::{Body, Broker, Caller, Miss, coding};
use crate::config::{GitHubAction, Repo};
use crate::error::{Context, Error, Result};
use crate::event::Event;
use crate::finding::{Finding, Severity};
use crate::git::{self, Remote};
use crate::scope::Scope;
use crate::stage::{self, Stage};
use commits::Graft;
use scratch::{DEPTH, Scratch};
use wire::{NONE, Push, Update};

/// Refused ones leave their packs on disk, so they count too.
const MAX_SENT_BYTES: usize = 512 << 20;

#[derive(Default)]
pub struct Pushes {
    /// With the id of its one commit.
    stage: OnceLock<(Arc<Stage>, String)>,
    /// Held for the whole of a push.
    done: Mutex<Done>,
}

#[derive(Clone, Default)]
struct Done {
    sent_bytes: usize,
    /// The real commit that stands for the stage's.
    base: Option<String>,
    /// What the sandbox calls each rewritten commit, by its id on GitHub.
    known_as: HashMap<String, String>,
    /// The branches that this run has made, and where it left each.
    made: HashMap<(Repo, String), String>,
}

impl Pushes {
    /// Gives the stage its `origin`. Call it before the sandbox starts.
    pub fn attach(&self, scope: &Scope, stage: &Arc<Stage>) -> Result<()> {
        if clients::token(scope).is_some() {
            let site = &scope.permit.github;
            let root = stage.link_to(site.repository.as_ref().map(|repo| site.clone_url(repo)).as_ref())?;
            self.stage.get_or_init(|| (stage.clone(), root));
        }
        Ok(())
    }
}

/// `is_plain`: the path is spelt as git spells it.
pub async fn exchange(
    broker: &Broker,
    request: Canonical,
    place: &Place,
    is_plain: bool,
    lookup: &Lookup<'_>,
    caller: Caller,
) -> Result<Response<Body>, Miss> {
    let (permit, pushes, url) = (&broker.0.scope.permit, &broker.0.github.pushes, request.url.clone());
    let unreadable = || {
        Finding::high("github.push-unreadable", "this is not a plain push to the run's own GitHub")
            .fix("use `git push`, with no signature and no push options")
    };
    let repo = place.repo().filter(|_| is_plain && place.is_home).ok_or_else(unreadable)?;
    // The list of refs, and the empty push with which git tries its credentials.
    if classify(&request.outgoing(&url), permit) == Ok(Class::Read) && request.body.len() <= 4 {
        let lists = request.method == Method::GET && permit.github.repository.as_ref() == Some(repo);
        let reply = exchange::carry(broker, request, url, Class::Read, caller, None).await?;
        let Some((_, root)) = pushes.stage.get().filter(|_| lists && reply.status() == 200) else { return Ok(reply) };
        let reply = coding::whole(reply).await?;
        let listed = wire::advertise(reply.body(), root, &pushes.done.lock().await.known_as).ok_or_else(unreadable)?;
        return Ok(reply::with_body(reply, listed));
    }
    let is_post = request.method == Method::POST && url.query().is_none();
    let push = Push::parse(&request.body).filter(|_| is_post).ok_or_else(unreadable)?;
    let (accepted, miss) = match send(broker, request, repo, &push, lookup, caller).await {
        Ok(reply) => return Ok(reply),
        Err(miss) => (matches!(miss, Miss::Withheld(_)), broker.report(miss)),
    };
    let (Miss::Refused(finding) | Miss::Withheld(finding) | Miss::Failed(finding)) = miss;
    let mut reply = Response::new(Bytes::new());
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-git-receive-pack-result"));
    Ok(reply::with_body(reply, push.report(accepted, &format!("skillgate: {finding}"))))
}

async fn send(
    broker: &Broker,
    mut request: Canonical,
    repo: &Repo,
    push: &Push,
    lookup: &Lookup<'_>,
    caller: Caller,
) -> Result<Response<Body>, Miss> {
    let (scope, pushes, url) = (&broker.0.scope, &broker.0.github.pushes, request.url.clone());
    let rule = deed::rule_for(GitHubAction::Push, &Target { repo: repo.clone(), number: None }, &scope.permit)?;
    let Some((stage, root)) = pushes.stage.get().cloned() else {
        return Err(Finding::high("github.no-token", "a push needs write mode and a GitHub token")
            .fix("give the skill `mode: write` and `requires: [GITHUB_TOKEN]`")
            .into());
    };
    let [update] = &push.updates[..] else {
        return Err(bad_ref("it updates several refs", &scope.permit.skill).into());
    };
    secret_in(update.name.as_bytes(), "the branch's name", &scope.redactor)?;
    let facts = lookup.repository(&Owner::Named(repo.clone())).await?;
    if facts.name != *repo {
        return Err(lookup::unknown(&repo.to_string(), "it has another name now"));
    }
    let mut done = pushes.done.lock().await;
    let key = (repo.clone(), update.name.clone());
    let branch = branch(update, &facts.default_branch, done.made.contains_key(&key), &scope.permit.skill)?.to_owned();
    done.sent_bytes += push.pack.len();
    if done.sent_bytes > MAX_SENT_BYTES {
        let finding = Finding::high("github.push-too-large", "this run's pushes add up to over 512 MiB");
        return Err(finding.fix("push less in one run; refused pushes count too").into());
    }

    // The runner's fetch may use the token only if this very request may.
    Injector { permit: &scope.permit, vault: &scope.vault, caller }
        .fill(&Canonical { body: Bytes::new(), ..request.clone() }, url.clone())?;
    let job = Job {
        scope: scope.clone(),
        token: lookup.token.map(str::to_owned),
        repo: repo.clone(),
        default_branch: facts.default_branch,
        update: update.clone(),
        pack: push.pack.clone(),
        hides_some: broker.0.github.hiding(scope).await?.is_some(),
        stage,
        root,
    };
    let mut next = done.clone();
    let checked = tokio::task::spawn_blocking(move || job.check(&mut next).map(|checked| (checked, next))).await;
    let ((update, pack), next) = checked.context("the check stopped").flatten().map_err(one_finding)?;
    *done = next;

    request.body = push.request(&update, &pack).into();
    request.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-git-receive-pack-request"));
    let named = Named { title: format!("github: push {repo} {branch}"), outcome: wire::outcome };
    let reply = exchange::carry(broker, request, url, Class::Effect(vec![rule]), caller, Some(named)).await?;
    let reply = coding::whole(reply).await?;
    // Once someone else has added to a branch, it is no longer the run's to rewrite.
    let is_all_ours = update.old == NONE || done.made.get(&key) == Some(&update.old);
    if is_all_ours && wire::outcome(reply.status().as_u16(), reply.body()) == Outcome::Answered(200) {
        done.made.insert(key, update.new);
    }
    Ok(reply.map(coding::once))
}

/// The branch's name, if the skill may push to it. That it is new is for the server to hold: `old` is its condition.
fn branch<'a>(update: &'a Update, default: &str, is_made_here: bool, skill: &str) -> Result<&'a str, Finding> {
    let name = update.name.strip_prefix("refs/heads/").ok_or_else(|| bad_ref("it is not to a branch", skill))?;
    let (lower, is_own) = (name.to_lowercase(), name.starts_with(&prefix(skill)));
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with(['.', '-'])
            && part.chars().all(|c| c.is_alphanumeric() || "-_.+@#".contains(c))
    };
    let first = lower.split('/').next().unwrap_or_default();
    let why = if update.new == NONE {
        "it deletes a branch"
    } else if lower == default.to_lowercase() {
        "it is to the default branch"
    } else if !name.split('/').all(is_plain) || matches!(first, "head" | "refs" | "heads" | "tags" | "origin") {
        "the branch's name could be taken for something else"
    } else if matches!(first, "skillgate" | "skillgate-state") && !is_own {
        "the name is kept for skillgate or another skill"
    } else if update.old != NONE && !is_own && !is_made_here {
        "the branch exists, and is not this skill's"
    } else {
        return Ok(name);
    };
    Err(bad_ref(why, skill))
}

fn prefix(skill: &str) -> String {
    format!("skillgate/{}/", git::name_part(skill))
}

fn bad_ref(why: &str, skill: &str) -> Finding {
    Finding::high("github.push-ref", format!("the push is not allowed: {why}"))
        .fix(format!("push one new branch, or add to one that this run made or that starts with {}", prefix(skill)))
}

pub fn one_finding(Error { mut findings, .. }: Error) -> Miss {
    let mut first = findings.remove(0);
    if !findings.is_empty() {
        first.message += &format!(" (and {} more)", findings.len());
    }
    first.into()
}

/// The blocking part of one push.
struct Job {
    scope: Arc<Scope>,
    stage: Arc<Stage>,
    root: String,
    token: Option<String>,
    repo: Repo,
    default_branch: String,
    update: Update,
    pack: Bytes,
    hides_some: bool,
}

impl Job {
    /// Gives the update in GitHub's ids, and a pack of the commits that passed.
    fn check(&self, done: &mut Done) -> Result<(Update, Vec<u8>)> {
        let Self { scope, stage, repo, update, .. } = self;
        let Scope { env, permit, .. } = &**scope;
        let is_here = permit.github.repository.as_ref() == Some(repo);
        if is_here && stage::work_tree(&scope.repository).is_some_and(|top| top != scope.repository) {
            return Err(Error::blocked("github.push-subfolder", "this run's rules for paths start in a subfolder")
                .fix("run from the top of the repository, or use `deliver: pull-request`"));
        }
        let folder = stage.scratch().join("push").join(&repo.owner).join(&repo.name);
        let scratch = Scratch::open(env, folder, is_here.then(|| stage.objects()))?;
        let token = self.token.as_ref().and_then(|name| scope.vault.get(name));
        let (url, with) = (permit.github.clone_url(repo), self.token.as_deref().unwrap_or("no token"));
        let message = format!("to check a push, the runner fetches the branches of {url} with {with}");
        scope.events.emit(Event::Notice(Finding::new(Severity::Info, "github.fetch", message)));
        Remote::at(env, &scratch.git_dir(), url, token, &permit.hosts).fetch_branches(DEPTH)?;
        scratch.unpack(&self.pack, self.hides_some && is_here)?;

        if is_here && done.base.is_none() {
            done.base = Some(self.base(&scratch)?);
        }
        let graft = done.base.as_ref().filter(|_| is_here).map(|base| Graft { root: &self.root, base });
        let pairs = commits::check(scope, &scratch, &update.new, graft)?;
        let new = pairs.last().map_or(&update.new, |(_, real)| real).clone();
        let old = done.known_as.iter().find(|(_, alias)| **alias == update.old).map_or(&update.old, |(real, _)| real);
        let update = Update { old: old.clone(), new, name: update.name.clone() };
        let may_rewrite =
            update.old == NONE || done.made.get(&(repo.clone(), update.name.clone())) == Some(&update.old);
        if !may_rewrite && scratch.git(&["merge-base", "--is-ancestor", &update.old, &update.new], b"").is_err() {
            return Err(Error::blocked("github.push-force", "the push would drop commits that this run did not make")
                .fix("fetch the branch and commit on top of it, or push a new one"));
        }
        let rewritten = pairs.into_iter().filter(|(sent, real)| sent != real && *sent != self.root);
        done.known_as.extend(rewritten.map(|(sent, real)| (real, sent)));
        let wanted = format!("{}\n--not\n{}\n", update.new, scratch.line(&["rev-parse", "--branches"], b"")?);
        Ok((update, scratch.git(&["pack-objects", "--stdout", "--revs", "--quiet", "--threads=1"], wanted.as_bytes())?))
    }

    /// The commit that was checked out, if it is on one of GitHub's branches, or else a branch's tip.
    fn base(&self, scratch: &Scratch) -> Result<String> {
        let is_published = |commit: &&str| {
            scratch.line(&["rev-list", "-1", commit, "--not", "--branches"], b"").is_ok_and(|own| own.is_empty())
        };
        let tip = |branch: &str| scratch.line(&["rev-parse", "--verify", &format!("refs/heads/{branch}")], b"");
        let checked_out = self.stage.commit().filter(is_published).map(str::to_owned);
        checked_out.or_else(|| tip(self.stage.branch.as_ref()?).ok()).map_or_else(|| tip(&self.default_branch), Ok)
    }
}
