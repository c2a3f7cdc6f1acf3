//! A run's hold on its slot, and the summary that it leaves.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::config::EffectKind;
use crate::env::Env;
use crate::error::{Error, Result, Status};
use crate::finding::{Finding, Severity};
use crate::record::Record;
use crate::scope::Scope;
use crate::state::{Attempt, Durability, Intents, LastOutput, SlotClaim, Slots, Standing, Store, Summary};

pub const SLOT_TAKEN: &str = "schedule.slot-taken";
const CLAIMS_KEPT: usize = 16;
/// A skill that kills its runner would otherwise be paid for again at each expiry.
const MAX_TRIES: u32 = 3;
/// Delivery and signing come after the run's timeout. They get as long again, up to this.
const LONGEST_GRACE: Duration = Duration::from_mins(15);

/// Whether a run or a chain ended because another has its slot.
pub fn lost_slot(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.rule == SLOT_TAKEN)
}

/// A run's hold on its schedule slot.
pub struct Claim(());

impl Claim {
    /// Absent for a run that serves no slot, and for a dry run. The error's rule is `schedule.slot-taken` where
    /// another run has the slot.
    pub async fn take(scope: &Arc<Scope>) -> Result<Option<Self>> {
        let Some(slot) = scope.slot.filter(|_| !scope.dry_run) else { return Ok(None) };
        Store::with(scope, move |store, Scope { id, permit, env, .. }| {
            hold(store, &permit.skill, id, slot, permit.limits.timeout.0, env)
        })
        .await?;
        Ok(Some(Self(())))
    }
}

/// Claims `slot` for the run `id` of a skill or a chain, which may take `timeout`.
pub fn hold(store: &mut Store, skill: &str, id: &str, slot: Timestamp, timeout: Duration, env: &Env) -> Result<()> {
    let workflow = Attempt::of(env);
    store.update(Durability::Synced, &format!("Claim {slot} for {skill}"), |state| {
        let (mut slots, now) = (state.view.get::<Slots>(skill)?, Timestamp::now());
        let earlier = slots.claims.iter().find(|claim| claim.slot == slot);
        if earlier.is_some_and(|claim| claim.run == id) {
            return Ok(());
        }
        if let Some(why) = taken(&slots, slot, now, workflow.as_ref()) {
            return Err(Error::blocked(SLOT_TAKEN, format!("the slot {slot} of `{skill}` {why}"))
                .fix("nothing: each slot runs once. To run the skill anyway, leave out --slot"));
        }
        let tries = earlier.map_or(1, |claim| claim.tries.saturating_add(1));
        let expires = now + timeout + timeout.min(LONGEST_GRACE);
        slots.claims.retain(|claim| claim.slot != slot);
        slots.claims.push(SlotClaim {
            slot,
            run: id.to_owned(),
            workflow: workflow.clone(),
            expires,
            tries,
            status: None,
        });
        slots.claims.sort_by_key(|claim| claim.slot);
        slots.claims.drain(..slots.claims.len().saturating_sub(CLAIMS_KEPT));
        state.put(skill, &slots);
        Ok(())
    })
}

/// Why `slot` is not to be had at `now`, by a run that is part of `asker`.
pub(super) fn taken(slots: &Slots, slot: Timestamp, now: Timestamp, asker: Option<&Attempt>) -> Option<String> {
    let Some(claim) = slots.claims.iter().find(|claim| claim.slot == slot) else {
        let forgotten = slots.claims.len() >= CLAIMS_KEPT && slots.claims.iter().all(|claim| claim.slot > slot);
        return forgotten.then(|| format!("is older than its last {CLAIMS_KEPT} claims, and may have run"));
    };
    // Actions starts a later attempt only when the earlier one is over.
    let is_rerun = (claim.workflow.as_ref().zip(asker))
        .is_some_and(|(holder, asker)| holder.id == asker.id && holder.attempt < asker.attempt);
    match claim.status {
        status if is_rerun && status != Some(Status::Ok) => None,
        Some(status) => Some(format!("has been served by the run {}, which ended {status}", claim.run)),
        None if now < claim.expires => Some(format!("is held by the run {}", claim.run)),
        None => (claim.tries >= MAX_TRIES).then(|| format!("has had {} runs that died", claim.tries)),
    }
}

/// Whatever way the run ended: ends its claim, and keeps its summary in the state store. A fault is only a notice.
pub async fn finish(
    scope: &Arc<Scope>,
    claim: Option<Claim>,
    record: &Record,
    output: Option<LastOutput>,
) -> Result<()> {
    let rule = record.findings.first().map(|finding| finding.rule.clone());
    if scope.dry_run || lost_slot(&record.findings) {
        return Ok(());
    }
    let summary = Summary {
        run: scope.id.clone(),
        status: record.status,
        rule,
        class: Some(scope.permit.data_class),
        started_at: record.started_at,
        finished_at: record.finished_at.unwrap_or(record.started_at),
        slot: scope.slot,
        workflow: Attempt::of(&scope.env),
        tokens: record.tally.tokens.total(),
        cost_usd: record.tally.cost_usd,
        changes: record.tally.changes.len(),
        effects: record.tally.effects.len(),
        refusals: record.tally.refusal_count,
        notified: record.tally.notifications.iter().filter_map(|message| message.mark.clone()).collect(),
    };
    let claimed = claim.is_some();
    let payments = record.tally.effects.iter().filter(|effect| effect.kind == EffectKind::Pay.to_string());
    let listed: Vec<_> =
        payments.filter(|_| record.status == Status::Ok).filter_map(|effect| effect.id.clone()).collect();
    let kept = Store::with(scope, move |store, scope| {
        keep(store, &scope.permit.skill, &summary, output.as_ref(), &listed, claimed)
    })
    .await;
    kept.map_err(|mut error| {
        let (severity, loss) = match claimed {
            true => (Severity::Medium, "the run's claim stays open, so its slot may run again"),
            false => (Severity::Low, "the run's summary is not kept"),
        };
        for finding in &mut error.findings {
            (finding.severity, finding.message) = (severity, format!("{loss}: {}", finding.message));
        }
        error
    })
}

/// `listed` are the ids of the payments that the run knew of, if its files were delivered.
pub fn keep(
    store: &mut Store,
    skill: &str,
    summary: &Summary,
    output: Option<&LastOutput>,
    listed: &[String],
    claimed: bool,
) -> Result<()> {
    let durability = if claimed || !listed.is_empty() { Durability::Synced } else { Durability::Cached };
    store.update(durability, &format!("Record a run of {skill}: {}", summary.status), |state| {
        let before = Standing::or_fresh(state.view.get(skill))?;
        if before.last.as_ref().is_some_and(|last| last.run == summary.run) {
            return Ok(());
        }
        if claimed {
            let mut slots = state.view.get::<Slots>(skill)?;
            let own = slots.claims.iter_mut().filter(|claim| claim.run == summary.run);
            own.for_each(|claim| claim.status = Some(summary.status));
            state.put(skill, &slots);
        }
        if !listed.is_empty() {
            let mut kept = state.view.get::<Intents>(skill)?;
            kept.intents.iter_mut().for_each(|intent| intent.unlisted &= !listed.contains(&intent.id));
            state.put(skill, &kept);
        }
        state.put(skill, &before.after(summary));
        output.into_iter().for_each(|output| state.put(skill, output));
        state.log(skill, summary);
        Ok(())
    })
}
