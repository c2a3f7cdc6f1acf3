//! What every step of one run shares.

use std::path::PathBuf;

use crate::env::Env;
use crate::event::Events;
use crate::http::Http;
use crate::permit::Permit;
use crate::secret::{Redactor, Vault};

pub struct Scope {
    /// The run's id, which is also the name of its folder.
    pub id: String,
    /// The repository on the host, as a canonical path.
    pub repository: PathBuf,
    pub permit: Permit,
    /// The run's grant, and the folder of the config that trusts it.
    pub grant: Option<(crate::grant::Stated, PathBuf)>,
    /// A dry run sends reads, and only shows all else.
    pub dry_run: bool,
    /// The schedule slot that the run serves.
    pub slot: Option<jiff::Timestamp>,
    pub env: Env,
    pub vault: Vault,
    pub redactor: Redactor,
    pub events: Events,
    pub http: Http,
}
