//! Requests to GitHub: what is never allowed, what would show a hidden file, and the named effects. `exchange` holds
//! those steps, in order. Only `hiding`, `lookup` and `push` do more than decide.

pub mod clients;
mod deed;
mod forbidden;
mod graphql;
mod hidden;
mod hiding;
mod lookup;
mod place;
mod push;
mod reply;
mod rest;

use std::collections::HashMap;

use std::sync::{Arc, Mutex, MutexGuard};

use hyper::Response;
use hyper::header::{CONTENT_TYPE, HeaderValue, RANGE};
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use super::canonical::Canonical;
use super::classify::{Class, Outgoing, classify};
use super::exchange::{self, Named};
use super::inject::Injector;
use super::{Body, Broker, Caller, Miss, lacks};
use crate::config::GitHubAction;
use crate::error::Context;
use crate::finding::Finding;
use crate::mutex::locked;
use crate::permit::Permit;
use crate::scope::Scope;

use deed::Ask;
use hidden::Exposure;
use hiding::Hiding;
use lookup::{Facts, Lookup};
pub use place::Place;
use place::{Owner, Service};
#[cfg(fuzzing)]
pub use push::fuzz;

/// What one run has learnt and done.
#[derive(Default)]
pub struct GitHub {
    repositories: Mutex<HashMap<String, Facts>>,
    hiding: OnceCell<Option<Hiding>>,
    pub pushes: push::Pushes,
}

impl GitHub {
    fn repositories(&self) -> MutexGuard<'_, HashMap<String, Facts>> {
        locked(&self.repositories)
    }

    /// Absent where the run may see every committed file.
    async fn hiding(&self, scope: &Arc<Scope>) -> Result<Option<&Hiding>, Miss> {
        let find = || async {
            let scope = scope.clone();
            tokio::task::spawn_blocking(move || Hiding::find(&scope)).await.context("git stopped").flatten()
        };
        self.hiding.get_or_try_init(find).await.map(Option::as_ref).map_err(push::one_finding)
    }
}

/// `classify` judges a request that has no name here.
pub async fn exchange(
    broker: &Broker,
    mut request: Canonical,
    url: Url,
    place: Place,
    caller: Caller,
) -> Result<Response<Body>, Miss> {
    let scope = &broker.0.scope;
    let caller = clients::caller(scope, &request.headers, caller);
    let lookup = Lookup::new(broker, &request, caller);
    let outgoing = request.outgoing(&url);
    let mut document = if place.service == Service::GraphQl { graphql::read(&outgoing)? } else { Default::default() };

    forbidden::check(&outgoing, &place, &document)?;
    let exposure = |hides_some| hidden::exposure(&outgoing, &place, &document, &scope.permit.paths, hides_some);
    // Finding out reads the history, and most requests could show no file in any case.
    let hiding = if exposure(true) == Exposure::None { None } else { broker.0.github.hiding(scope).await? };
    let exposes = match exposure(hiding.is_some()) {
        _ if !place.is_home => false,
        Exposure::None => false,
        Exposure::IfHere => is_here(&place, &lookup, &scope.permit, hiding.is_some()).await?,
        Exposure::Anywhere => true,
    };
    if exposes {
        return Err(hidden::refusal(&scope.permit, hiding).into());
    }
    let is_push = hidden::is_push(&outgoing, &place);
    if place.service == Service::Web && (is_push || place.loose().iter().any(|it| it.contains("git-receive-pack"))) {
        return push::exchange(broker, request, &place, is_push, &lookup, caller).await;
    }

    let listed = classify(&outgoing, &scope.permit)
        .map_err(|finding| if url == request.url { finding } else { exchange::without_path(&finding, &request) })
        .map_err(|finding| {
            lacks::explain(finding, &request, &url, &Injector { permit: &scope.permit, vault: &scope.vault, caller })
        });
    let ask = match place.service {
        Service::GraphQl => std::mem::take(&mut document.ask),
        Service::Rest if !request.method.is_safe() => rest::ask(&outgoing, &place),
        _ => Ask::default(),
    };
    if listed != Ok(Class::Read) {
        forbidden::secrets(&request.outgoing(&request.url), &document, &scope.redactor)?;
    }
    if matches!(place.service, Service::GraphQl) || !ask.deeds.is_empty() {
        as_it_was_read(&mut request);
    }
    let (class, named) = match listed {
        listed if ask.deeds.is_empty() || !place.is_home => (listed?, None),
        Ok(Class::Effect(rules)) if stands(&rules, &ask, &scope.permit) => (Class::Effect(rules), None),
        listed => match &ask.excess {
            Some(how) => return Err(excess(&ask, how, listed.err()).into()),
            None => name(&ask, &lookup, &scope.permit).await?,
        },
    };
    if place.service == Service::Rest {
        // A part of a reply could not be searched for a token's name.
        request.headers.remove(RANGE);
    }
    let reply = exchange::carry(broker, request, url, class, caller, named).await?;
    if place.service == Service::Rest { reply::without_clone_tokens(reply).await } else { Ok(reply) }
}

/// What is known of a REST request with no run: that it is never allowed, or its named effects, if it has any.
pub fn foresee(request: &Outgoing<'_>, permit: &Permit) -> Result<Vec<GitHubAction>, Finding> {
    let Some(place) = Place::of(request.url, &permit.github) else { return Ok(Vec::new()) };
    forbidden::check(request, &place, &Default::default())?;
    Ok(rest::ask(request, &place).deeds.iter().map(|deed| deed.action).collect())
}

/// Whether the `request` entries that match decide, where the change also has a name. They cannot loosen a named
/// entry, nor make a merge reversible.
fn stands(rules: &[usize], ask: &Ask, permit: &Permit) -> bool {
    rules.iter().all(|index| permit.effects[*index].kind.is_irreversible())
        || !ask.merges() && (ask.excess.is_some() || !ask.is_named_in(permit))
}

async fn name(ask: &Ask, lookup: &Lookup<'_>, permit: &Permit) -> Result<(Class, Option<Named>), Miss> {
    let (mut rules, mut titles) = (Vec::new(), Vec::new());
    for deed in &ask.deeds {
        let target = lookup.target(&deed.subject).await?;
        rules.push(deed::rule_for(deed.action, &target, permit)?);
        titles.push(format!("github: {} {target}", deed.action));
    }
    Ok((Class::Effect(rules), Some(Named { title: titles.join(", "), outcome: reply::outcome })))
}

fn excess(ask: &Ask, how: &str, unlisted: Option<Finding>) -> Finding {
    let action = ask.deeds[0].action;
    let otherwise = unlisted.and_then(|finding| finding.fix).map(|fix| format!("; {fix}")).unwrap_or_default();
    Finding::high("github.more-than-named", format!("the request does more than `github: {action}`: it {how}"))
        .fix(format!("leave that out{otherwise}"))
}

/// Writes a JSON body afresh, so that no other parser finds in it what ours did not.
fn as_it_was_read(request: &mut Canonical) {
    if let Ok(body) = serde_json::from_slice::<Value>(&request.body) {
        request.body = body.to_string().into();
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
}

/// Forks share their objects, and a repository answers to its former names.
async fn is_here(place: &Place, lookup: &Lookup<'_>, permit: &Permit, hides_some: bool) -> Result<bool, Miss> {
    let here = permit.github.repository.as_ref();
    if here.is_some() && place.repo() == here {
        return Ok(true);
    }
    let Some(owner) = place.owner.as_ref().filter(|_| hides_some) else { return Ok(false) };
    // Without a token a request gets only what is public, and GitHub would answer few lookups.
    if lookup.token.is_none() {
        return Ok(here.is_some_and(|here| place.repo().is_none_or(|repo| repo.name == here.name)));
    }
    let Some(here) = here else { return Ok(true) };
    Ok(lookup.repository(owner).await?.network == lookup.repository(&Owner::Named(here.clone())).await?.network)
}
