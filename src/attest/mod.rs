//! Signs what a run produced, and verifies it.

mod identity;
mod instance;
mod sign;
mod sources;
mod statement;
mod verify;

pub use sign::Signer;
pub use sources::{current_roots, fetch_bundles, read_bundles, trusted_roots};
pub use verify::{Expected, Repository, Subject, Verified, verify};

/// gh reads a bundle only under a name that ends in `.json` or `.jsonl`.
pub const BUNDLE_FILE: &str = "attestation.sigstore.json";
