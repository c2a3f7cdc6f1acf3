//! GitHub: the Actions job that a run is part of, and the runner's own calls to the API.

pub mod api;
mod job;

pub use api::{Api, Fault, Repeat};
pub use job::Job;
