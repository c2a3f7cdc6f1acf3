//! Which files a run sees, and which it may change.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::finding::{Finding, Lack};
use crate::pattern::{PathPattern, PathSet};
use crate::text::commas;

/// Paths are relative to the top of the repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PathRules {
    /// Above the run's data class. Files named like `.env` are hidden too.
    pub hidden: PathSet,
    /// Ignored by git, yet visible, read-only.
    pub share: PathSet,
    pub protected: PathSet,
    /// In read-only mode, at most the log that the runner writes.
    pub write: PathSet,
    /// Protected, yet open to a pull request.
    pub proposes: PathSet,
    /// A grant's bounds on all of the above.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<Range>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub read: PathSet,
    pub write: PathSet,
}

impl PathRules {
    pub fn hides(&self, path: &Path) -> bool {
        is_env_file(path) || self.withholds(path)
    }

    /// Whether reads of GitHub must not show this committed file. The operator can vouch for a `.env` file by its path.
    pub fn hides_on_github(&self, path: &Path) -> bool {
        let is_vouched_for = || self.share.patterns().contains(&PathPattern::literal(&path.to_string_lossy()));
        is_env_file(path) && !is_vouched_for() || self.withholds(path)
    }

    fn withholds(&self, path: &Path) -> bool {
        self.hidden.covers_in_any_case(path) || self.range.as_ref().is_some_and(|range| !range.read.covers(path))
    }

    /// Why the run may not add, change or delete `path`.
    pub fn check_write(&self, path: &Path) -> Result<(), Finding> {
        let shown = path.display();
        if self.range.as_ref().is_some_and(|range| !range.read.covers(path) || !range.write.covers(path)) {
            return Err(Finding::high("change.outside-grant", format!("{shown} is outside the grant's file range"))
                .fix("write inside the range, or ask for a grant that covers this file"));
        }
        if self.hides(path) {
            return Err(Finding::high("change.hidden-path", format!("{shown} is hidden from this run"))
                .fix("write another file: `.env` files and `paths` above the run's data class cannot be changed"));
        }
        if path.iter().any(|part| part.eq_ignore_ascii_case(".git")) || path.starts_with(".skillgate") {
            return Err(Finding::high("change.protected-path", format!("{shown} is protected"))
                .fix("write another file: nothing in .git or .skillgate can be changed"));
        }
        if self.proposes.covers(path) {
            return Ok(());
        }
        if self.protected.covers_in_any_case(path) {
            return Err(Finding::high("change.protected-path", format!("{shown} is protected"))
                .fix("leave it as it is, or list it under `proposes` in skillgate.yml, with `deliver: pull-request`")
                .lacking(Lack::Proposal { path: shown.to_string() }));
        }
        if !self.write.covers(path) {
            let owned = commas(self.write.patterns());
            return Err(Finding::high(
                "change.outside-write-paths",
                format!("{shown} is outside `write-paths` ({owned})"),
            )
            .fix("write inside those paths, or add this one to `write-paths`")
            .lacking(Lack::WritePath { path: shown.to_string() }));
        }
        Ok(())
    }
}

/// `.env`, `.env.production`, `prod.env` and `.envrc`, but not `.env.example` and its kin.
fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_env = name == ".envrc"
        || name.ends_with(".env")
        || [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with(start));
    is_env && !name.split(['.', '-', '_']).any(|word| ["example", "sample", "template", "dist"].contains(&word))
}
