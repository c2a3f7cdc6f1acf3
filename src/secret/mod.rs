//! The secrets that the runner holds, where each may be sent, and the one redactor.

mod binding;
pub mod catalog;
mod escape;
pub mod formats;
mod parts;
mod redactor;
mod search;
mod vault;

pub use binding::{Binding, Place, VariableName};
pub use redactor::{Redacted, Redactor, Scrubber};
pub use vault::{Secret, Vault};
