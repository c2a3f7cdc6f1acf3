//! In place of `drafted` on Windows, which lacks the broker that an import asks about each request.

use std::path::Path;

use crate::error::Result;
use crate::finding::Finding;
use crate::skill::Engine;

#[derive(serde::Serialize)]
pub enum Drafted {}

impl Drafted {
    pub fn write(repository: &Path, _: Option<Engine>) -> Result<Option<Self>> {
        if repository.join("aeon.yml").exists() {
            return Err(crate::platform::needs_unix("importing aeon.yml"));
        }
        Ok(None)
    }

    pub fn not_carried(&self) -> &[Finding] {
        match *self {}
    }

    pub fn is_the_config(&self) -> bool {
        match *self {}
    }
}
