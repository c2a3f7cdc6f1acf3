//! The patterns that policy is written in: hosts, routes and paths.

mod host;
mod path;
mod route;

pub use host::{HostFacts, HostPattern};
pub use path::{PathPattern, PathSet};
pub use route::{HostRoute, METHODS, Route};
