//! GitHub: the Actions job that a run is part of, and the runner's own calls to the API.

pub mod api;
#[cfg(unix)]
pub mod fork;
mod job;
mod site;

pub use api::Api;
pub use job::Job;
#[cfg(unix)]
pub use site::site;
pub use site::{origin_name, server};

/// The names under which a job has its own token.
pub const JOB_TOKENS: [&str; 2] = ["GITHUB_TOKEN", "GH_TOKEN"];
