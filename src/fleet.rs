//! Fleet Watcher: asked before a run, and told after it.

use std::path::Path;

use crate::env::Env;
use crate::error::{Result, Status};
use crate::scope::Scope;

pub struct Fleet {}

impl Fleet {
    /// Absent where it is off. One of its two variables without the other is an error.
    pub fn from_env(env: &Env) -> Result<Option<Self>> {
        Ok(None)
    }

    pub async fn preflight(&mut self, scope: &Scope, var: &str) -> Result<()> {
        todo!()
    }

    /// Keeps the reply in `run_dir`, and gives what the operator should know of it. It never changes the status.
    pub async fn postflight(
        &self,
        scope: &Scope,
        status: Status,
        summary: &str,
        run_dir: &Path,
    ) -> Vec<crate::finding::Finding> {
        todo!()
    }
}
