//! GitHub: the Actions job that a run is part of.

mod job;

pub use job::Job;
