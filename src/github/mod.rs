//! GitHub: the Actions job that a run is part of, and the runner's own calls to the API.

pub mod api;
pub mod fork;
mod job;
mod site;

pub use api::{Api, Repeat};
pub use job::Job;
pub use site::{name_in, site};
