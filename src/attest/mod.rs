//! Signs what a run produced, and verifies it.

mod identity;
mod instance;
mod sign;
mod sources;
mod statement;
mod stored;
mod verify;

pub use sign::Signer;
pub use sources::{current_roots, read_bundles, trusted_roots};
pub use stored::Stored;
pub use verify::{Expected, Repository, Subject, Verified, verify};

/// gh reads a bundle only under a name that ends in `.json` or `.jsonl`.
pub const BUNDLE_FILE: &str = "attestation.sigstore.json";
/// Of a file of bundles or roots, and of a stored bundle.
const MAX_BYTES: usize = 16 << 20;
