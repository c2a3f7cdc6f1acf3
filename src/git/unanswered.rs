//! Pushes that got no clear answer. One that has landed after all must not be built and pushed again.

use std::collections::BTreeMap;

use super::Remote;
use super::retry::UNREACHABLE;
use crate::error::{Error, Result};
use crate::finding::Finding;

/// Each commit, with what its caller has gained if it has landed. It lasts over the attempts of one `retry`.
pub struct Unanswered<T>(BTreeMap<String, T>);

impl<T> Default for Unanswered<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Unanswered<T> {
    pub fn push(&mut self, remote: &Remote, commit: &str, branch: &str, gain: T) -> Result<T> {
        let Err(error) = remote.push(commit, branch) else { return Ok(gain) };
        if error.has_rule(UNREACHABLE) {
            self.0.insert(commit.to_owned(), gain);
        }
        Err(error)
    }

    /// The gain of the one that a freshly fetched `tip` holds.
    pub fn landed(&mut self, remote: &Remote, tip: &str) -> Option<T> {
        let commit = self.0.keys().find(|commit| remote.holds(tip, commit))?.clone();
        self.0.remove(&commit)
    }

    /// Adds to the error that ends all attempts that the remote may have changed nonetheless.
    pub fn confess(&self, mut error: Error) -> Error {
        if !self.0.is_empty() {
            let commits = self.0.keys().cloned().collect::<Vec<_>>().join(" or ");
            let finding = Finding::high("git.in-doubt", format!("the commit {commits} may have landed all the same"));
            error.findings.push(finding.fix("look for it on origin before you apply the patch or run the skill again"));
        }
        error
    }
}
