//! The ledger as the broker's gate.

use futures_util::future::BoxFuture;

use super::ledger::{Act, Decision, Ledger};
use super::pass::Pass;
use crate::broker::classify::Outgoing;
use crate::broker::gate::{Admission, Gate, Outcome, Ticket};
use crate::finding::Finding;
use crate::state::Fate;

impl Gate for Ledger {
    fn admit<'a>(
        &'a self,
        title: String,
        request: &'a Outgoing<'a>,
        rules: &'a [usize],
    ) -> BoxFuture<'a, Result<Admission, Finding>> {
        // Headers are left out: a fresh idempotency key or date does not make another request of it.
        let detail = request.url.query().unwrap_or_default();
        let act = Act { title, rules, detail, content: request.body };
        Box::pin(async move {
            Ok(match self.ask(act).await? {
                Decision::Go(pass) => Admission::Send(Box::new(pass)),
                Decision::Withhold(finding) => Admission::Withhold(finding),
            })
        })
    }
}

impl Ticket for Pass {
    fn settle(self: Box<Self>, outcome: Outcome) -> BoxFuture<'static, ()> {
        let (fate, status) = match outcome {
            Outcome::NotSent => (Fate::NotSent, None),
            Outcome::Unknown => (Fate::Unknown, None),
            Outcome::Answered(status @ (200..=299 | 303)) => (Fate::Sent, Some(status)),
            Outcome::Answered(status @ (307 | 308 | 400..=498)) | Outcome::Declined(status) => {
                (Fate::Failed, Some(status))
            }
            // A server can act and then fail, or redirect; and 499 is a proxy's word for giving up.
            Outcome::Answered(status) => (Fate::Unknown, Some(status)),
        };
        Box::pin(self.end(fate, status))
    }
}
