//! GitHub: the Actions job that a run is part of, and the runner's own calls to the API.

pub mod api;
pub mod fork;
mod job;

pub use api::{Api, Fault, Repeat};
pub use job::Job;
