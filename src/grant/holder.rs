//! Who is running, on what and where. `docs/grants.md` says how far each can be trusted.

use std::path::Path;

#[cfg(unix)]
use super::writers::Accounts;
use crate::env::Env;
use crate::text::sha256;

#[derive(Clone, Debug)]
pub struct Holder {
    pub actor: String,
    pub project: String,
    pub machine: String,
}

#[cfg(unix)]
impl Holder {
    pub fn here(env: &Env, repository: &Path) -> Self {
        let variable = |name| env.get(name).unwrap_or_default();
        if variable("GITHUB_ACTIONS") == "true" {
            return Self {
                actor: format!("github:{}", variable("GITHUB_ACTOR")),
                project: format!("github:{}", variable("GITHUB_REPOSITORY")),
                machine: match variable("RUNNER_ENVIRONMENT") {
                    "github-hosted" => "github-hosted".to_owned(),
                    _ => format!("runner:{}", variable("RUNNER_NAME")),
                },
            };
        }
        let user = rustix::process::geteuid().as_raw();
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        // The id itself is meant to stay on the machine.
        let id = std::fs::read_to_string("/etc/machine-id").ok().filter(|id| !id.trim().is_empty());
        Self {
            actor: Accounts::read().name_of(user).map_or_else(|| format!("uid:{user}"), |name| format!("user:{name}")),
            project: format!("path:{}", repository.display()),
            machine: id.map_or_else(
                || format!("host:{host}"),
                |id| format!("id:{}", &sha256(format!("skillgate {}", id.trim()))[..32]),
            ),
        }
    }
}
