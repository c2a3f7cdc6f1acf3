//! The least that a job must have to run one skill. Pure.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::{Access, Chain, Config, DataClass, Delivery, EffectRule, GitHubAction, Permission, Trigger};
use crate::github::JOB_TOKENS;
use crate::langfuse;
use crate::permit::Permit;
use crate::schedule::Schedule;
use crate::skill::Engine;

const FLEET: [&str; 2] = ["FLEET_ENDPOINT", "FLEET_TOKEN"];

pub struct Needs {
    pub skill: String,
    pub schedule: Option<Schedule>,
    pub triggers: Vec<Trigger>,
    pub timeout: std::time::Duration,
    pub means: Means,
}

/// Skills with equal means share a job, since a matrix can vary neither permissions nor secrets.
#[derive(Clone, PartialEq, Eq)]
pub struct Means {
    pub permissions: BTreeMap<Permission, Access>,
    pub secrets: BTreeSet<String>,
    pub settings: BTreeSet<String>,
    /// Whoever can read the repository can download an artifact.
    pub uploads: bool,
    pub needs_grant: bool,
}

impl Needs {
    /// One job runs all of a chain, so it needs what any step does. `skills` are the repository's.
    pub fn of_chain(label: String, chain: &Chain, schedule: Option<Schedule>, skills: &[Self]) -> Option<Self> {
        let (mut permissions, mut secrets, mut settings) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
        let (mut timeout, mut uploads) = (std::time::Duration::ZERO, true);
        for step in &chain.steps {
            let members = step.skills().map(|name| skills.iter().find(|needs| needs.skill == name));
            let members = members.collect::<Option<Vec<_>>>()?;
            timeout += members.iter().map(|needs| needs.timeout).max()?;
            for Self { means, .. } in members {
                widen(&mut permissions, means.permissions.clone());
                secrets.extend(means.secrets.clone());
                settings.extend(means.settings.clone());
                uploads &= means.uploads;
            }
        }
        widen(&mut permissions, schedule.iter().map(|_| (Permission::Contents, Access::Write)));
        let needs_grant = skills.iter().any(|needs| needs.means.needs_grant);
        let means = Means { permissions, secrets, settings, uploads, needs_grant };
        Some(Self { skill: label, schedule, triggers: Vec::new(), timeout, means })
    }

    pub fn of(permit: &Permit, config: &Config, schedule: Option<Schedule>) -> Self {
        let entry = config.entry(&permit.skill);
        let enabled = entry.enabled.is_none_or(|flag| flag.0);
        let schedule = schedule.filter(|_| enabled);
        let mut permissions = BTreeMap::new();
        widen(&mut permissions, derived(permit, schedule.is_some()).into_iter().chain(entry.permissions));
        let keys = (permit.engine != Engine::Script).then(|| crate::model::key_names(config, permit.model.as_ref()));
        let secrets = permit.all_secrets().map(|(name, _)| name.to_owned()).chain(keys.into_iter().flatten());
        let secrets =
            secrets.chain((permit.engine == Engine::ClaudeCode).then(|| crate::model::SUBSCRIPTION.to_owned()));
        let channels = || permit.notify.channels.iter();
        let secrets = secrets.chain(channels().flat_map(|channel| channel.secrets()).map(ToString::to_string));
        let settings = channels().flat_map(|channel| channel.settings()).map(ToString::to_string);
        let grader = config.scoring_model.as_ref().or(permit.model.as_ref());
        let grading = config.scoring.filter(|flag| flag.0).map(|_| crate::model::key_names(config, grader));
        let secrets = secrets.chain(grading.into_iter().flatten()).chain(langfuse::KEYS.map(str::to_owned));
        let settings = settings.chain(langfuse::SETTINGS.map(str::to_owned));
        // Actions sets these itself.
        let is_ours = |name: &String| !["GITHUB_", "RUNNER_", "ACTIONS_"].iter().any(|prefix| name.starts_with(prefix));
        Self {
            skill: permit.skill.clone(),
            schedule,
            triggers: if enabled { entry.on.0 } else { Vec::new() },
            timeout: permit.limits.timeout.0,
            means: Means {
                permissions,
                secrets: secrets.chain(FLEET.map(str::to_owned)).filter(is_ours).collect(),
                settings: permit.env.iter().map(ToString::to_string).chain(settings).filter(is_ours).collect(),
                needs_grant: !config.grants.signers.is_empty(),
                uploads: permit.data_class != DataClass::Confidential,
            },
        }
    }
}

fn widen(permissions: &mut BTreeMap<Permission, Access>, more: impl IntoIterator<Item = (Permission, Access)>) {
    for (permission, access) in more {
        permissions.entry(permission).and_modify(|known| *known = access.max(*known)).or_insert(access);
    }
}

fn derived(permit: &Permit, scheduled: bool) -> Vec<(Permission, Access)> {
    use Permission::{Attestations, Contents, IdToken, Issues, PullRequests};
    let (mut reads, mut writes) = (vec![Contents], Vec::new());
    // Claims, intents and shared outputs are pushed to the state branch.
    let keeps_state =
        scheduled || permit.memory.share_output || permit.effects.iter().any(|effect| effect.kind.is_irreversible());
    if keeps_state || permit.deliver != Delivery::Apply {
        writes.push(Contents);
    }
    if permit.deliver == Delivery::PullRequest {
        writes.push(PullRequests);
    }
    if permit.attest {
        writes.extend([IdToken, Attestations]);
    }
    if JOB_TOKENS.iter().any(|name| permit.secrets.contains_key(*name)) {
        reads.extend([Issues, PullRequests]);
        writes.extend(permit.effects.iter().flat_map(for_effect));
    }
    let reads = reads.into_iter().map(|permission| (permission, Access::Read));
    reads.chain(writes.into_iter().map(|permission| (permission, Access::Write))).collect()
}

/// By the part of the path that follows `/repos/OWNER/REPO`.
fn for_effect(effect: &EffectRule) -> &'static [Permission] {
    use Permission::{Actions, Checks, Contents, Deployments, Issues, PullRequests, Statuses};
    match effect.github().map(|rule| rule.action) {
        Some(GitHubAction::Comment | GitHubAction::Label | GitHubAction::Close) => return &[Issues, PullRequests],
        Some(GitHubAction::OpenIssue) => return &[Issues],
        Some(GitHubAction::Review | GitHubAction::Approve | GitHubAction::OpenPr) => return &[PullRequests],
        Some(GitHubAction::Push) => return &[Contents],
        Some(GitHubAction::Merge) => return &[Contents, PullRequests],
        Some(GitHubAction::Dispatch) => return &[Actions],
        None => {}
    }
    let Some(request) = effect.request().filter(|request| request.host.matches_endpoint("api.github.com", 443)) else {
        return &[];
    };
    let mut parts = request.route.path.split('/').skip(4);
    match (parts.next(), parts.next(), parts.next()) {
        (Some("issues"), None, _) | (Some("labels" | "milestones"), ..) => &[Issues],
        // A pull request's comments and labels are under `issues` too.
        (Some("issues"), ..) => &[Issues, PullRequests],
        (Some("pulls"), _, Some("merge")) => &[Contents, PullRequests],
        (Some("pulls"), ..) => &[PullRequests],
        (Some("contents" | "git" | "releases" | "dispatches" | "merges"), ..) => &[Contents],
        (Some("actions"), ..) => &[Actions],
        (Some("check-runs" | "check-suites"), ..) => &[Checks],
        (Some("deployments"), ..) => &[Deployments],
        (Some("statuses"), ..) => &[Statuses],
        _ => &[],
    }
}
