//! Where on GitHub a run is at home, and which of its secrets are tokens for it.

use serde::{Deserialize, Serialize};
use url::Url;

use super::Permit;
use crate::config::Repo;
use crate::pattern::HostPattern;
use crate::secret::{Binding, Place};

/// Of the well-known names, the one that can do most comes first.
const TOKENS: [&str; 4] = ["GH_TOKEN", "GH_GLOBAL", "GITHUB_TOKEN", "GH_READ_PAT"];
const FILE_HOSTS: [&str; 6] = [
    "codeload.github.com",
    "media.githubusercontent.com",
    "patch-diff.githubusercontent.com",
    "raw.github.com",
    "raw.githubusercontent.com",
    "www.github.com",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub server: Url,
    pub api: Url,
    /// "This repository".
    pub repository: Option<Repo>,
    /// The issue or pull request whose event started the run.
    pub trigger: Option<u64>,
    /// Of the branch that is the state store. Absent outside Actions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_branch: Option<Visibility>,
}

crate::words! {
    /// A repository that is not known to be private counts as public.
    Visibility, "visibility" { Public = "public", Private = "private" }
}

impl Default for Site {
    fn default() -> Self {
        let [server, api] = ["https://github.com", "https://api.github.com"].map(|url| url.parse().expect("a URL"));
        Self { server, api, repository: None, trigger: None, state_branch: None }
    }
}

impl Site {
    pub fn is_github_com(&self) -> bool {
        self.server.host_str() == Some("github.com")
    }

    pub fn clone_url(&self, repo: &Repo) -> Url {
        self.server.join(&format!("/{repo}.git")).expect("a repository's name is a plain path")
    }

    /// The catalog binds GitHub's tokens to github.com. Those of another server go to that server in its place.
    pub(super) fn rebind(&self, name: &str, binding: &Binding) -> Binding {
        if self.is_github_com() || !TOKENS.contains(&name) {
            return binding.clone();
        }
        let host = |url: &Url| url[url::Position::BeforeHost..url::Position::AfterPort].parse::<HostPattern>().ok();
        let mut hosts: Vec<_> = [&self.api, &self.server].into_iter().filter_map(host).collect();
        hosts.dedup();
        Binding { hosts, inject: binding.inject.clone() }
    }
}

impl Permit {
    pub fn may_reach_github(&self) -> bool {
        let own = [&self.github.server, &self.github.api].into_iter();
        let mut endpoints = own.filter_map(|url| url.host_str().zip(url.port_or_known_default()));
        endpoints.any(|(host, port)| self.may_reach(host, port))
            || FILE_HOSTS.iter().any(|host| self.may_reach(host, 443))
    }

    /// The secrets that may sign in to GitHub's API, in the order in which `gh` and `git` should take them.
    pub fn github_tokens(&self) -> Vec<&str> {
        let signs_in = |binding: &Binding| {
            binding.hosts.iter().any(|host| host.matches(&self.github.api))
                && binding.inject.iter().any(|place| matches!(place, Place::Header(name) if name == "authorization"))
        };
        let bound = self.secrets.iter().filter(|(_, secret)| secret.binding.as_ref().is_some_and(signs_in));
        let mut names: Vec<&str> = bound.map(|(name, _)| &**name).collect();
        // GH_TOKEN holds its own placeholder, so it must win. Then comes one that the operator has named.
        names.sort_by_key(|name| (*name != TOKENS[0], TOKENS.iter().position(|known| known == name)));
        names
    }
}
