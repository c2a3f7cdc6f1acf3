//! Irreversible effects across runs: the intent before, the receipt after, and the operator's word where none came.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::config::{EffectKind, EffectRule};
use crate::error::{Error, Result, Status};
use crate::finding::Finding;
use crate::scope::Scope;
use crate::skill::Mode;
use crate::state::{Attempt, Durability, Fate, Intent, Intents, Place, Standing, Store};

/// Actions can re-run a workflow for 30 days.
const RECEIPTS_KEPT: SignedDuration = SignedDuration::from_hours(90 * 24);
/// For how long a run by hand counts as another try at one that sent something and did not end well.
pub const SECOND_TRY: SignedDuration = SignedDuration::from_hours(6);
/// For how long an intent with no receipt is as likely to be on its way as to be lost.
const UNDER_WAY: SignedDuration = SignedDuration::from_mins(2);
const MARK_DIGITS: usize = 4;
pub(super) const UNLISTED: &str = "effect.payment-unlisted";

/// Before a run begins, so that no model is paid for a run that could send nothing.
pub async fn require_settled(scope: &Arc<Scope>) -> Result<()> {
    if scope.dry_run || !scope.permit.effects.iter().any(|rule| rule.kind.is_irreversible()) {
        return Ok(());
    }
    Store::with(scope, |store, scope| all_settled(scope, &store.look()?.get(&scope.permit.skill)?)).await
}

fn all_settled(scope: &Scope, kept: &Intents) -> Result<()> {
    let open = kept.intents.iter().filter(|intent| intent.outcome == Fate::Unknown && intent.run != scope.id);
    let findings: Vec<_> = open
        .map(|Intent { id, at, run, rules, status, .. }| {
            let message = format!("the run {run} began to send {}, and its outcome is unknown", rules.join(", "));
            let is_young = status.is_none() && Timestamp::now().duration_since(*at) < UNDER_WAY;
            let wait = if is_young { "if that run is still going, let it end and run again; if not, " } else { "" };
            Finding::high("effect.unsettled", message).fix(format!("{wait}{}", how_to_settle(scope, id)))
        })
        .collect();
    if findings.is_empty() { Ok(()) } else { Err(Error { status: Status::Undecidable, findings }) }
}

pub(super) fn how_to_settle(scope: &Scope, id: &str) -> String {
    let command = settle_command(scope, id);
    let list =
        if scope.permit.mode == Mode::Write { "; the skill's own list of what it has sent may lack it" } else { "" };
    format!("the operator asks the service whether it arrived, then runs `{command}` with --sent or --not-sent{list}")
}

fn settle_command(scope: &Scope, id: &str) -> String {
    let branch = if Place::usual(&scope.env) == Place::Branch { " --branch" } else { "" };
    format!("skillgate effects settle {id}{branch}")
}

/// `rules` are the irreversible entries that the request with this `digest` uses.
pub(super) fn draft(scope: &Scope, var: &str, digest: &str, kind: EffectKind, rules: &[&EffectRule]) -> Intent {
    let mut rules: Vec<_> = rules.iter().map(|rule| name(scope, rule)).collect();
    rules.dedup();
    Intent {
        id: crate::text::random_hex(6),
        at: Timestamp::now(),
        run: scope.id.clone(),
        workflow: Attempt::of(&scope.env),
        slot: scope.slot,
        var_mark: var_mark(var),
        request_mark: (scope.permit.mode == Mode::Write).then(|| digest[..MARK_DIGITS].to_owned()),
        rules,
        kind,
        outcome: Fate::Unknown,
        status: None,
        settled_at: None,
        unlisted: kind == EffectKind::Pay && scope.permit.mode == Mode::Write,
    }
}

pub fn var_mark(var: &str) -> String {
    crate::text::sha256(var)[..MARK_DIGITS].to_owned()
}

fn name(scope: &Scope, rule: &EffectRule) -> String {
    scope.redactor.text(&rule.target.to_string()).to_string()
}

/// Makes `intent` durable, unless earlier runs may have sent the like for the same occasion: then it gives theirs.
/// `known` are the earlier intents of which this run has been told.
pub(super) async fn open(scope: &Arc<Scope>, intent: Intent, known: HashSet<String>) -> Result<Vec<Intent>> {
    Store::with(scope, move |store, scope| {
        let skill = &scope.permit.skill;
        let listed: Vec<_> = scope.permit.effects.iter().map(|rule| name(scope, rule)).collect();
        store.update(Durability::Synced, &format!("Intend the effect {} of {skill}", intent.id), |state| {
            let mut kept = state.view.get::<Intents>(skill)?;
            all_settled(scope, &kept)?;
            let last_ok = Standing::or_fresh(state.view.get(skill))?.last_ok;
            // An entry that has been reworded since could be any of today's.
            let is_like = |earlier: &Intent| {
                earlier.rules.iter().any(|rule| intent.rules.contains(rule) || !listed.contains(rule))
            };
            let earlier = kept.intents.iter().filter(|earlier| is_like(earlier) && repeats(&intent, earlier, last_ok));
            let earlier: Vec<_> = earlier.cloned().collect();
            if !earlier.is_empty() {
                return Ok(earlier);
            }
            let mut unknown = kept.intents.iter().filter(|earlier| is_like(earlier) && !known.contains(&earlier.id));
            if let Some(Intent { id, run, .. }) = unknown.find(|earlier| may_pay_again(&intent, earlier)) {
                let message = format!("this payment is not sent: the run {run} paid and has not ended well, so the skill's files may not show that");
                let fix = format!(
                    "bring the files up to date, as by that run's change.patch, then run `{} --sent`",
                    settle_command(scope, id)
                );
                return Err(Error::blocked(UNLISTED, message).fix(fix));
            }
            kept.intents.retain(|old| old.id != intent.id && intent.at.duration_since(old.at) < RECEIPTS_KEPT);
            kept.intents.push(intent.clone());
            state.put(skill, &kept);
            Ok(Vec::new())
        })
    })
    .await
}

/// Whether `new` may be for the occasion that `earlier` has served. Another body is no other occasion: a model rewords.
fn repeats(new: &Intent, earlier: &Intent, last_ok: Option<Timestamp>) -> bool {
    if new.run == earlier.run || earlier.outcome == Fate::NotSent {
        return false;
    }
    let sent_since_ok = earlier.outcome == Fate::Sent && last_ok.is_none_or(|ok| ok < earlier.at);
    // That run delivered no files, so the skill's own list lacks the request, however much later it runs again.
    if (sent_since_ok || is_unlisted(earlier)) && is_identical(new, earlier) {
        return true;
    }
    if let Some((slot, earlier_slot)) = new.slot.zip(earlier.slot) {
        return slot == earlier_slot;
    }
    let same_var = new.var_mark == earlier.var_mark;
    match (&new.workflow, &earlier.workflow) {
        // Two vars in one attempt are two steps. Across attempts they may be one var that is computed afresh.
        (Some(now), Some(then)) => now.id == then.id && (same_var || now.attempt != then.attempt),
        (None, None) if new.slot.is_none() => {
            same_var && sent_since_ok && new.at.duration_since(earlier.settled_at.unwrap_or(earlier.at)) < SECOND_TRY
        }
        _ => false,
    }
}

fn is_unlisted(earlier: &Intent) -> bool {
    earlier.outcome == Fate::Sent && earlier.unlisted
}

/// Whether `new` may be `earlier` in other words, asked for by a skill whose own list of payments was lost with its run.
fn may_pay_again(new: &Intent, earlier: &Intent) -> bool {
    let is_same_try = new.run == earlier.run || new.workflow.is_some() && new.workflow == earlier.workflow;
    new.unlisted && is_unlisted(earlier) && !is_same_try
}

pub(super) fn is_identical(new: &Intent, earlier: &Intent) -> bool {
    new.request_mark.is_some() && new.request_mark == earlier.request_mark && new.rules == earlier.rules
}

/// Turns an intent into its receipt.
pub(super) async fn close(scope: &Arc<Scope>, id: String, outcome: Fate, status: Option<u16>) -> Result<()> {
    Store::with(scope, move |store, scope| {
        let skill = &scope.permit.skill;
        store.update(Durability::Synced, &format!("Record the effect {id} of {skill}: {outcome}"), |state| {
            let mut kept = state.view.get::<Intents>(skill)?;
            // What the operator has said meanwhile gives way to an answer, but not to the lack of one.
            let yields = |intent: &Intent| outcome != Fate::Unknown || intent.settled_at.is_none();
            if let Some(intent) = kept.intents.iter_mut().find(|intent| intent.id == id && yields(intent)) {
                (intent.outcome, intent.status) = (outcome, status);
                state.put(skill, &kept);
            }
            Ok(())
        })
    })
    .await
}

#[derive(Serialize)]
pub struct Listed {
    pub skill: String,
    #[serde(flatten)]
    pub intent: Intent,
}

/// Every skill's intents and receipts, oldest first.
pub fn list(store: &mut Store) -> Result<Vec<Listed>> {
    let mut all = Vec::new();
    for (skill, kept) in store.look()?.all::<Intents>()? {
        all.extend(kept.intents.into_iter().map(|intent| Listed { skill: skill.clone(), intent }));
    }
    all.sort_by_cached_key(|listed| listed.intent.at);
    Ok(all)
}

/// Keeps the operator's word on an outcome that was unknown, or on a payment whose run did not end well.
pub fn settle(store: &mut Store, id: &str, outcome: Fate) -> Result<Listed> {
    store.update(Durability::Synced, &format!("Settle the effect {id}: {outcome}"), |state| {
        for (skill, mut kept) in state.view.all::<Intents>()? {
            let Some(intent) = kept.intents.iter_mut().find(|intent| intent.id == id) else { continue };
            if ![Fate::Unknown, outcome].contains(&intent.outcome) {
                let message = format!("the outcome of {id} is known: {}", intent.outcome);
                return Err(Error::invalid("effect.settled", message).fix("to send it anew, start a new run"));
            }
            if intent.outcome == Fate::Unknown {
                (intent.outcome, intent.settled_at) = (outcome, Some(Timestamp::now()));
            }
            intent.unlisted = false;
            let intent = intent.clone();
            state.put(&skill, &kept);
            return Ok(Listed { skill, intent });
        }
        Err(Error::invalid("effect.not-found", format!("there is no effect `{id}` in the state store"))
            .fix("`skillgate effects` lists the ids; add --branch for runs in Actions"))
    })
}
