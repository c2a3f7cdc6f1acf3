//! One request, from the canonical form to the scrubbed reply. Nothing else in the broker sends, and the sandbox has
//! no other way out, so promise 2 can be checked here.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use hyper::{Request, Response};
use url::Url;

use super::audit::Audit;
use super::canonical::{self, Canonical};
use super::classify::{Class, classify};
use super::gate::{Admission, Outcome, Ticket};
use super::inject::{Filled, Injector};
use super::range::Wanted;
use super::tape::{self, Take};
use super::{Body, Broker, Caller, address, coding, github, lacks, scrub};
use crate::error::{Error, Status, causes};
use crate::finding::Finding;
use crate::http::{self, Reuse};
use crate::permit::Permit;

/// How long a run that is ending waits for the answer to an effect.
const LAST_WAIT: Duration = Duration::from_secs(10);

/// For the body that says how a named effect went.
const BODY_WAIT: Duration = Duration::from_mins(1);

/// Why a request got no reply from its host.
#[derive(Debug)]
pub enum Miss {
    Refused(Finding),
    /// A listed effect that is not sent: this is a dry run, or it has gone before.
    Withheld(Finding),
    Failed(Finding),
}

/// An effect whose protocol is known.
pub struct Named {
    /// What the record calls it.
    pub title: String,
    /// From the reply's status and body.
    pub outcome: fn(u16, &[u8]) -> Outcome,
}

impl From<Finding> for Miss {
    fn from(finding: Finding) -> Self {
        Self::Refused(finding)
    }
}

impl From<Miss> for Error {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::Refused(finding) | Miss::Withheld(finding) => Self::new(Status::Blocked, finding),
            Miss::Failed(finding) => Self::new(Status::Failed, finding),
        }
    }
}

pub async fn exchange(broker: &Broker, request: Request<Bytes>, caller: Caller) -> Result<Response<Body>, Miss> {
    let scope = &broker.0.scope;
    let injector = Injector { permit: &scope.permit, vault: &scope.vault, caller };
    let mut request = canonical::canonical(request).await?;
    // From here on `request.url` is fit to show, and `url` is where it goes. They differ for a secret URL alone.
    let url = injector.whole_url(&mut request)?;

    let explain = |finding| lacks::explain(finding, &request, &url, &injector);
    admit(&url, &scope.permit).map_err(explain)?;
    if let Some(place) = github::Place::of(&url, &scope.permit.github) {
        return github::exchange(broker, request, url, place, caller).await;
    }
    let class = classify(&request.outgoing(&url), &scope.permit)
        .map_err(|finding| if url == request.url { finding } else { without_path(&finding, &request) })
        .map_err(explain)?;
    carry(broker, request, url, class, caller, None).await
}

/// The rest of the way, for a request that is admitted and classified.
pub async fn carry(
    broker: &Broker,
    request: Canonical,
    url: Url,
    class: Class,
    caller: Caller,
    named: Option<Named>,
) -> Result<Response<Body>, Miss> {
    let scope = &broker.0.scope;
    let injector = Injector { permit: &scope.permit, vault: &scope.vault, caller };
    let filled =
        injector.fill(&request, url.clone()).map_err(|finding| lacks::explain(finding, &request, &url, &injector))?;
    let take = Take::begin(scope, &request, &filled.secrets);
    let addresses = match address::checked(broker, &filled.url).await {
        Err(Miss::Refused(finding)) => return take.end(Err(finding.into())),
        found => found,
    };
    match class {
        Class::Read => take.end(read(broker, &request, filled, addresses).await),
        // A task of its own, so that the ticket is settled even if the caller goes away.
        Class::Effect(rules) => {
            let task = tokio::spawn(effect(broker.clone(), request, rules, named, filled, addresses, take));
            task.await.map_err(|error| Miss::Failed(Finding::high("system.fault", error.to_string())))?
        }
    }
}

/// By name alone, before any lookup: a lookup is itself a message to whoever runs the name's server.
pub fn admit(url: &Url, permit: &Permit) -> Result<(), Finding> {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    if permit.may_reach(host, port) {
        return Ok(());
    }
    let endpoint = http::authority(url);
    Err(Finding::high("broker.host-not-allowed", format!("{endpoint} is not a host that this skill may reach"))
        .fix(format!("add {endpoint} to the `egress` of the skill {}", permit.skill)))
}

/// The classifier's words may quote the path, which is part of the secret.
pub fn without_path(finding: &Finding, request: &Canonical) -> Finding {
    let (method, host) = (&request.method, http::authority(&request.url));
    Finding::high(&finding.rule, format!("{method} to a secret URL on {host} is not a read or a listed effect")).fix(
        format!(
            "in skillgate.yml, list `{{ request: \"{method} {host}/**\", kind: send }}` under the skill's `effects`"
        ),
    )
}

async fn read(
    broker: &Broker,
    request: &Canonical,
    filled: Filled,
    addresses: Result<Vec<IpAddr>, Miss>,
) -> Result<Response<Body>, Miss> {
    if let Some(playback) = &broker.0.scope.playback {
        return tape::play(broker, &**playback, request, filled.secrets).1;
    }
    let (audit, wanted, sending) = prepare(broker, request, filled, addresses?, Reuse::Briefly)?;
    scrub::reply(&broker.0.scope, sending.send().await.map_err(no_reply)?, request, wanted, audit).await
}

async fn effect(
    broker: Broker,
    request: Canonical,
    rules: Vec<usize>,
    named: Option<Named>,
    filled: Filled,
    addresses: Result<Vec<IpAddr>, Miss>,
    take: Take,
) -> Result<Response<Body>, Miss> {
    let mut stopping = broker.0.stopping.subscribe();
    if *stopping.borrow() {
        return Err(ended());
    }
    let outgoing = request.outgoing(&request.url);
    let title = named.as_ref().map_or_else(|| outgoing.route(), |named| named.title.clone());
    let ticket = match broker.0.gate.admit(title, &outgoing, &rules).await? {
        Admission::Send(ticket) => ticket,
        Admission::Withhold(finding) => return Err(Miss::Withheld(finding)),
    };
    if let Some(playback) = &broker.0.scope.playback {
        let (outcome, reply) = tape::play(&broker, &**playback, &request, filled.secrets);
        return take.end(conclude(ticket, outcome, named, async { reply }, stopping).await);
    }
    let addresses = if *stopping.borrow() { Err(ended()) } else { addresses };
    let (audit, wanted, sending) = match addresses.and_then(|to| prepare(&broker, &request, filled, to, Reuse::Never)) {
        Ok(prepared) => prepared,
        Err(miss) => {
            ticket.settle(Outcome::NotSent).await;
            return take.end(Err(miss));
        }
    };
    let too_late = async {
        let _ = stopping.wait_for(|stopping| *stopping).await;
        tokio::time::sleep(LAST_WAIT).await;
    };
    let (outcome, reply) = tokio::select! {
        reply = sending.send() => match reply {
            Ok(reply) => (Outcome::Answered(reply.status().as_u16()), Ok(reply)),
            Err(error) if error.is_connect() || error.is_builder() => (Outcome::NotSent, Err(no_reply(error))),
            Err(error) => (Outcome::Unknown, Err(no_reply(error))),
        },
        () = too_late => (Outcome::Unknown, Err(ended())),
    };
    let scrubbed = async { scrub::reply(&broker.0.scope, reply?, &request, wanted, audit).await };
    take.end(conclude(ticket, outcome, named, scrubbed, stopping).await)
}

fn ended() -> Miss {
    Miss::Failed(Finding::high("broker.stopped", "the run has ended"))
}

/// Settles an effect that has been sent, and gives its reply.
async fn conclude(
    ticket: Box<dyn Ticket>,
    outcome: Outcome,
    named: Option<Named>,
    scrubbed: impl Future<Output = Result<Response<Body>, Miss>>,
    mut stopping: tokio::sync::watch::Receiver<bool>,
) -> Result<Response<Body>, Miss> {
    if let (Some(named), Outcome::Answered(200)) = (named, outcome) {
        let whole = tokio::time::timeout(BODY_WAIT, async { coding::whole(scrubbed.await?).await }).await;
        let whole = whole.unwrap_or_else(|_| Err(Miss::Failed(Finding::high("broker.no-reply", "the reply stalled"))));
        ticket.settle(whole.as_ref().map_or(Outcome::Unknown, |whole| (named.outcome)(200, whole.body()))).await;
        return Ok(whole?.map(coding::once));
    }
    ticket.settle(outcome).await;
    tokio::select! {
        reply = scrubbed => reply,
        _ = stopping.wait_for(|stopping| *stopping) => Err(ended()),
    }
}

/// The request as it leaves, bound to the addresses that were checked.
fn prepare(
    broker: &Broker,
    request: &Canonical,
    Filled { url, mut headers, body, secrets }: Filled,
    addresses: Vec<IpAddr>,
    reuse: Reuse,
) -> Result<(Audit, Option<Wanted>, reqwest::RequestBuilder), Miss> {
    let scope = &broker.0.scope;
    let sending = scope.http.request_at(request.method.clone(), &url, &addresses, reuse).map_err(own_fault)?;
    let wanted = Wanted::widen(&mut headers, &scope.vault);
    if !body.is_empty() || !request.method.is_safe() {
        headers.insert(hyper::header::CONTENT_LENGTH, body.len().into());
    }
    Ok((Audit::begin(broker, request, body.len(), secrets), wanted, sending.headers(headers).body(body)))
}

pub fn own_fault(mut error: Error) -> Miss {
    Miss::Failed(error.findings.swap_remove(0))
}

fn no_reply(error: reqwest::Error) -> Miss {
    let host = error.url().and_then(Url::host_str).unwrap_or_default().to_owned();
    let (unconnected, cause) = (error.is_connect(), causes(&error.without_url()));
    let rule = match unconnected {
        true if cause.contains("invalid peer certificate") => "broker.bad-certificate",
        true => "broker.no-connection",
        false => "broker.no-reply",
    };
    Miss::Failed(Finding::high(rule, format!("no reply from {host}: {cause}")))
}
