//! The stage's link to the repository that it was copied from.

use std::io::{self, Write};
use std::path::PathBuf;

use url::Url;

use super::Stage;
use crate::error::{Context, Result};

impl Stage {
    /// Names `origin` in the stage's repository, and gives the id of its one commit. It reads what the sandbox could
    /// change, so it is for a stage that none has seen yet.
    pub fn link_to(&self, origin: Option<&Url>) -> Result<String> {
        let (git, branch) = (self.root.join(".git"), self.branch.as_deref().unwrap_or("main"));
        let link = || {
            let commit = std::fs::read_to_string(git.join("refs/heads").join(branch))?;
            if let Some(origin) = origin {
                let mut config = std::fs::File::options().append(true).open(git.join("config"))?;
                write!(
                    config,
                    "[remote \"origin\"]\n\turl = {origin}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n"
                )?;
                let tracking = git.join("refs/remotes/origin").join(branch);
                std::fs::create_dir_all(tracking.parent().unwrap_or(&git))?;
                std::fs::write(tracking, &commit)?;
            }
            io::Result::Ok(commit.trim().to_owned())
        };
        link().context("cannot give the stage an origin")
    }

    /// The folder of that commit's objects, which the sandbox cannot change.
    pub fn objects(&self) -> PathBuf {
        self.scratch().join("objects")
    }
}
