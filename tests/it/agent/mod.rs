//! The agent engine, on both protocols.

mod choice;
mod context;
mod dialects;
pub mod fake;
mod faults;
mod independent;
mod limits;
mod prompt;
mod turns;
