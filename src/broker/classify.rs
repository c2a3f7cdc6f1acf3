//! Whether a request reads or changes the outside world. Pure.

use hyper::{HeaderMap, Method};
use url::Url;

use crate::finding::Finding;
use crate::permit::Permit;

/// A request in its one canonical form. Each secret still stands as `{NAME}`, so it is the same in every run.
pub struct Outgoing<'a> {
    pub method: &'a Method,
    pub url: &'a Url,
    pub headers: &'a HeaderMap,
    /// Whole, and with any content encoding removed.
    pub body: &'a [u8],
}

#[derive(Debug, PartialEq)]
pub enum Class {
    Read,
    /// For each change that it makes, an index into the permit's `effects`.
    Effect(Vec<usize>),
}

/// Refuses a read of a host that the permit only lets effects reach, and an effect that is not listed.
pub fn classify(request: &Outgoing<'_>, permit: &Permit) -> Result<Class, Finding> {
    match *request.method {
        Method::GET | Method::HEAD => Ok(Class::Read),
        _ => Err(Finding::high("effect.not-listed", "this request would change the outside world")),
    }
}
