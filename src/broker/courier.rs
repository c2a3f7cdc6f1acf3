//! The one narrow interface through which the broker hands on what `notify` posts.

use futures_util::future::BoxFuture;

use crate::http::notify::Answer;

pub trait Courier: Send + Sync {
    /// `request` is the body as the sandbox sent it.
    fn carry<'a>(&'a self, request: &'a [u8]) -> BoxFuture<'a, Answer>;
}
