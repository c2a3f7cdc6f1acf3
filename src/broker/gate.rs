//! The one narrow interface through which the broker asks whether an effect may go.

use futures_util::future::BoxFuture;

use super::classify::Outgoing;
use crate::finding::Finding;

pub trait Gate: Send + Sync {
    /// `rules` are indexes into the permit's `effects`. Ask last, when nothing else can refuse the request.
    fn admit<'a>(
        &'a self,
        title: String,
        request: &'a Outgoing<'a>,
        rules: &'a [usize],
    ) -> BoxFuture<'a, Result<Admission, Finding>>;
}

pub enum Admission {
    /// Send it once, on a fresh connection, and settle the ticket even if the caller has gone away.
    Send(Box<dyn Ticket>),
    /// Send nothing, and tell the caller this: it is a dry run, or the request has been sent before.
    Withhold(Finding),
}

/// One that is dropped unsettled counts as `Outcome::Unknown`.
pub trait Ticket: Send {
    fn settle(self: Box<Self>, outcome: Outcome) -> BoxFuture<'static, ()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// No byte of it left: no address, no connection, or no handshake.
    NotSent,
    Answered(u16),
    /// The status says that it went well, and the body that nothing was done.
    Declined(u16),
    /// It may have arrived, and no status came back.
    Unknown,
}
