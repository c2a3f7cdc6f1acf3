//! Requests that the runner itself makes to a service in the permit: an MCP server, or web search. Their host and
//! secrets are not the sandbox's to use, and their caller has decided whether they change anything.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::{Request, Response};

use super::audit::Audit;
use super::canonical::{self, Canonical};
use super::exchange::own_fault;
use super::gate::Outcome;
use super::inject::{Filled, Injector};
use super::tape::{self, Take};
use super::{Body, Broker, Caller, Miss, address, coding};
use crate::error::{Error, Result, causes};
use crate::http::Reuse;
use crate::permit::{Permit, PermittedSecret};
use crate::secret::VariableName;

/// A request that nothing will refuse any more.
pub struct Ready<'a> {
    broker: &'a Broker,
    request: Canonical,
    filled: Filled,
    addresses: Vec<IpAddr>,
}

pub struct NoReply {
    pub error: Error,
    pub may_have_arrived: bool,
}

impl Broker {
    /// Fills in `secrets`, each in its bound place alone, and checks the host's address.
    pub async fn for_service(
        &self,
        request: Request<Bytes>,
        secrets: &BTreeMap<VariableName, PermittedSecret>,
    ) -> Result<Ready<'_>, Miss> {
        let scope = &self.0.scope;
        let permit = Permit { secrets: secrets.clone(), ..scope.permit.clone() };
        let ready = async {
            let request = canonical::canonical(request).await?;
            let injector = Injector { permit: &permit, vault: &scope.vault, caller: Caller::Trusted };
            let filled = injector.fill(&request, request.url.clone())?;
            Ok(Ready { addresses: address::checked(self, &filled.url).await?, broker: self, request, filled })
        };
        ready.await.map_err(|miss| self.report(miss))
    }
}

impl Ready<'_> {
    /// Sends it once, on a fresh connection. The reply is scrubbed.
    pub async fn send(self) -> Result<Response<Body>, NoReply> {
        let (broker, scope) = (self.broker, &self.broker.0.scope);
        if let Some(playback) = &scope.playback {
            let (outcome, reply) = tape::play(broker, &**playback, &self.request, self.filled.secrets);
            let may_have_arrived = outcome != Outcome::NotSent;
            return reply.map_err(|miss| NoReply { error: broker.report(miss).into(), may_have_arrived });
        }
        let take = Take::begin(scope, &self.request, &self.filled.secrets);
        let (reply, may_have_arrived) = match self.send_live().await {
            Ok(reply) => (Ok(reply), true),
            Err(NoReply { error, may_have_arrived }) => (Err(own_fault(error)), may_have_arrived),
        };
        take.end(reply).map_err(|miss| NoReply { error: miss.into(), may_have_arrived })
    }

    async fn send_live(self) -> Result<Response<Body>, NoReply> {
        let Self { broker, request, filled: Filled { url, headers, body, secrets }, addresses } = self;
        let scope = &broker.0.scope;
        let sending = scope.http.request_at(request.method.clone(), &url, &addresses, Reuse::Never);
        let sending = sending.map_err(|error| NoReply { error, may_have_arrived: false })?;
        let mut audit = Audit::begin(broker, &request, body.len(), secrets);
        let mut upstream = sending.headers(headers).body(body).send().await.map_err(|error| {
            let may_have_arrived = !error.is_connect() && !error.is_builder();
            let message = format!("no reply from {}: {}", audit.request.host, causes(&error.without_url()));
            NoReply { error: Error::failed("broker.no-reply", message), may_have_arrived }
        })?;
        let (status, mut headers) = (upstream.status(), std::mem::take(upstream.headers_mut()));
        audit.request.status = Some(status.as_u16());
        let body = upstream.bytes_stream().map_err(|error| io::Error::other(error.without_url()));
        let body = coding::decode(&mut headers, body.inspect_ok(move |piece| audit.count(piece.len())).boxed()).await;
        let body = body.map_err(|finding| NoReply { error: Miss::Failed(finding).into(), may_have_arrived: true })?;
        // With no fixed window held back: a server may leave its stream open after its answer.
        let pieces = stream::try_unfold(Some((body, scope.redactor.scrubber())), |state| async {
            let Some((mut body, mut scrubber)) = state else { return Ok(None) };
            Ok(Some(match body.try_next().await? {
                Some(piece) => (Bytes::from(scrubber.push(&piece)), Some((body, scrubber))),
                None => (scrubber.finish().into(), None),
            }))
        });
        let mut reply = Response::new(pieces.boxed());
        (*reply.status_mut(), *reply.headers_mut()) = (status, super::scrub::scrubbed_headers(scope, headers));
        Ok(reply)
    }
}

/// All of `body`, unless it is over `limit` bytes.
pub async fn read(body: Body, limit: usize) -> Result<Bytes> {
    let broken = |why: String| Error::failed("broker.bad-reply", format!("the reply {why}"));
    let whole = coding::collect(body, limit).await.map_err(|error| broken(format!("broke off: {}", causes(&error))))?;
    whole.ok_or_else(|| broken(format!("is over {}", bytesize::ByteSize(limit as u64))))
}
