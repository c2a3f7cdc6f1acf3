//! Signs what a run produced, and verifies it.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::scope::Scope;

pub struct Signer {}

impl Signer {
    /// Before the model is called: finds out whether signing is possible. Absent where the run attests nothing.
    pub async fn prepare(scope: &Scope) -> Result<Option<Self>> {
        Ok(None)
    }

    /// Signs the final `output.md` and `run.json` in `run_dir`, and gives the path of the bundle beside them.
    pub async fn sign(&self, scope: &Scope, run_dir: &Path) -> Result<PathBuf> {
        todo!()
    }
}
