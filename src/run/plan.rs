//! Reads what a run is made from, and decides its permit.

use std::sync::Arc;

use super::granted::{self, Policy};
use super::{Request, Tape};
use crate::config::{self, Config};
use crate::env::Env;
use crate::error::{Error, Result, Status};
use crate::event::{Event, Events};
use crate::finding::{Finding, Severity};
use crate::github::fork::Base;
use crate::github::{self, Job};
use crate::http::Http;
use crate::lock;
use crate::permit::{self, Decision, Permit};
use crate::record::{self, FileDigest, Profile, Record, SkillDigest, Trigger};
use crate::sandbox;
use crate::scan::lint;
use crate::scan::stored::Persisted;
use crate::scope::Scope;
use crate::secret::{Redactor, Vault};
use crate::skill::{Engine, Instructions, Skill, find};
use crate::text::Source;

pub struct Plan {
    pub scope: Arc<Scope>,
    pub config: Config,
    pub tape: Tape,
    pub skill: Skill,
    pub instructions: Instructions,
    /// Redacted, since it goes into the sandbox.
    pub var: String,
    pub started_at: jiff::Timestamp,
    /// What the operator should know about the skill and its permit.
    pub findings: Vec<Finding>,
    /// How it differs from the lock.
    drift: Vec<Finding>,
    /// Present for a step of a chain.
    pub handover: Option<super::chain::Handover>,
    /// Holds the skill's files, where the checkout's own are not to be trusted.
    _base: Option<Base>,
}

/// Ids sort by time.
pub fn new_id(started_at: jiff::Timestamp) -> String {
    format!("{}-{}", started_at.strftime("%Y%m%dT%H%M%S%3fZ"), crate::text::random_hex(4))
}

/// With no network, grant or recording.
fn offline_scope(
    request: &Request,
    env: &Env,
    permit: Permit,
    (vault, redactor): (Vault, Redactor),
    started_at: jiff::Timestamp,
) -> Scope {
    Scope {
        id: new_id(started_at),
        repository: request.repository.clone(),
        http: Http::offline(),
        unstaged: Default::default(),
        playback: None,
        events: Events::new(redactor.clone()),
        overdue: Default::default(),
        idle_store: Default::default(),
        permit,
        grant: None,
        dry_run: request.dry_run,
        slot: request.slot,
        env: env.clone(),
        vault,
        redactor,
    }
}

impl Plan {
    pub fn load(request: &Request, env: &Env) -> Result<Self> {
        Self::taped(request, Tape::Off, env)
    }

    pub fn taped(request: &Request, tape: Tape, env: &Env) -> Result<Self> {
        let env = &tape.env(env)?;
        let repository = &request.repository;
        let base = if tape.player().is_some() { None } else { Base::of(env, repository)? };
        let policy = base.as_ref().map_or(repository, |base| &base.folder);
        let persisted = Persisted::require_clean(policy)?;
        let config = Config::load(policy)?;
        let file = find::one(policy, &request.skill)?;
        base.iter().try_for_each(|base| base.require_inside(&file))?;
        let skill = Skill::load(policy, &file)?;
        let instructions = Instructions::load(policy)?;
        let decide = |site| permit::decide_at(site, &skill, &config, &instructions, &request.choices);
        let mut decision = decide(github::site(env, repository, false))?;
        // Asking git takes a process, which most runs can do without.
        if decision.permit.github.repository.is_none() && decision.permit.may_reach_github() {
            decision = decide(github::site(env, repository, true))?;
        }
        let Decision { mut permit, mut findings } = decision;
        findings.extend(lint::misspelt_entry(policy, &config, &skill.name));

        let made_from = lock::Run {
            repository: policy,
            config: &config,
            instructions: &instructions,
            skill: &skill,
            choices: &request.choices,
            env,
        };
        let drift = made_from.drift();

        let env = &tape.with_stand_ins(env, &config, &permit);

        let required = permit.all_secrets().map(|(name, _)| name);
        let vault = Vault::collect(env, config.secret_names().chain(required.clone())).required(required);
        let redactor = Redactor::new(&vault);
        persisted.require_free_of(&redactor)?;
        // Only now, so that a secret which the grant takes away is still redacted.
        let sources = Policy { folder: policy, config: &config, skill: &skill, instructions: &instructions };
        let grant = match tape.player() {
            Some(_) => None,
            None => granted::apply(request, env, &sources, &mut permit, &mut findings)?,
        };
        let var = request.var.clone().or_else(|| config.keys_for(&skill).var).unwrap_or_default();
        let var = redactor.text(&var).to_string();
        if permit.engine != Engine::Script {
            skill.require_room_for(&var)?;
        }
        let started_at = tape.player().map_or_else(jiff::Timestamp::now, |player| player.recording.started_at);
        let scope = Arc::new(Scope {
            http: if tape.player().is_some() { Http::offline() } else { Http::new(env, &config.hosts) },
            unstaged: tape.unstaged(repository),
            playback: tape.player().map(|player| player.clone() as _),
            grant: grant.map(|grant| (grant, policy.clone())),
            ..offline_scope(request, env, permit, (vault, redactor), started_at)
        });
        let findings = skill.findings.iter().cloned().chain(findings).chain(base.as_ref().map(Base::notice)).collect();
        Ok(Self {
            var,
            scope,
            config,
            skill,
            instructions,
            started_at,
            findings,
            drift,
            tape,
            handover: None,
            _base: base,
        })
    }

    /// Enough for the record of a run that is refused. Its config may hold a secret or not parse, so that neither the
    /// config's text nor a `var`, which could not be redacted with certainty, is taken.
    pub fn refused(request: &Request, env: &Env) -> Result<Self> {
        let repository = &request.repository;
        let base = Base::of(env, repository)?;
        let policy = base.as_ref().map_or(repository, |base| &base.folder);
        let skill = Skill::load(policy, &find::one(policy, &request.skill)?)?;
        let mut config = Config::load(policy).unwrap_or_default();
        config.source = config.source.or_else(|| Source::read(&policy.join(config::FILE), config::FILE).ok());
        let vault = Vault::collect(env, config.secret_names());
        let (redactor, started_at) = (Redactor::new(&vault), jiff::Timestamp::now());
        let permit = Permit::nothing(&skill, config.class_of(&skill.name));
        let scope = Arc::new(offline_scope(request, env, permit, (vault, redactor), started_at));
        Ok(Self {
            var: String::new(),
            scope,
            config,
            skill,
            instructions: Instructions::load(policy).unwrap_or_default(),
            started_at,
            findings: Vec::new(),
            drift: Vec::new(),
            tape: Tape::Off,
            handover: None,
            _base: base,
        })
    }

    /// Blocks a run that differs from the lock. A dry run or a replay only says so.
    pub fn require_approval(&self) -> Result<()> {
        let blocks = |finding: &Finding| {
            finding.severity == Severity::High && !self.scope.dry_run && self.scope.playback.is_none()
        };
        let (findings, notices): (Vec<_>, Vec<_>) = self.drift.iter().cloned().partition(blocks);
        for notice in notices {
            self.scope
                .events
                .emit(Event::Notice(Finding { severity: notice.severity.min(Severity::Medium), ..notice }));
        }
        if findings.is_empty() { Ok(()) } else { Err(Error { status: Status::Blocked, findings }) }
    }

    /// Blocks a run that lacks a secret which it cannot do without, or has one that cannot be redacted.
    pub fn require_secrets(&self) -> Result<()> {
        let Scope { permit, vault, .. } = &*self.scope;
        let missing = permit.all_secrets().filter(|(name, optional)| !optional && vault.get(name).is_none());
        let findings: Vec<_> = missing
            .map(|(name, _)| {
                Finding::high("secret.missing", format!("{name} is required, and is unset or empty")).fix(format!(
                    "set {name} in skillgate's environment (no .env file is read), or write `{name}?` if the skill can do without"
                ))
            })
            .chain(permit.all_secrets().filter_map(|(name, _)| vault.unfit(name)))
            .chain(self.secret_in_the_sandboxs_words())
            .collect();
        if findings.is_empty() { Ok(()) } else { Err(Error { status: Status::Blocked, findings }) }
    }

    fn secret_in_the_sandboxs_words(&self) -> Option<Finding> {
        let name = self.scope.redactor.find(sandbox::own_words().as_bytes())?;
        let message = format!("the value of {name} is a word that the sandbox itself needs");
        Some(Finding::high("secret.keyword", message).fix("set it to the real secret or to another word, or unset it"))
    }

    pub fn start_record(&self, request: &Request) -> Record {
        let scope = &self.scope;
        let run_dir = format!(".skillgate/runs/{}", scope.id);
        let job = Job::of(&scope.env);
        let event = job.as_ref().map_or("manual", |job| &job.event).to_owned();
        Record {
            schema: record::SCHEMA.to_owned(),
            id: scope.id.clone(),
            status: Status::Undecidable,
            reason: Some("the run has not ended: it is under way, or it was killed".to_owned()),
            findings: Vec::new(),
            output: FileDigest { path: format!("{run_dir}/{}", record::OUTPUT_FILE), sha256: crate::text::sha256("") },
            run_dir,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            profile: Profile::Workspace,
            interface: request.interface,
            dry_run: scope.dry_run,
            started_at: self.started_at,
            finished_at: None,
            skill: SkillDigest { name: self.skill.name.clone(), file: (&self.skill.source).into() },
            config: self.config.source.as_ref().map(Into::into),
            instructions: self.instructions.files.iter().map(Into::into).collect(),
            var: self.var.clone(),
            permit: scope.permit.clone(),
            grant: scope.grant.clone().map(|(grant, _)| grant),
            limits: scope.permit.limits,
            commit: None,
            trigger: Trigger { event, slot: scope.slot, job },
            tally: Default::default(),
            audit: Default::default(),
        }
    }
}
