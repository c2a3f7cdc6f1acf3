//! What Actions says about the job, in its variables.

use serde::{Deserialize, Serialize};

use crate::env::Env;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// `OWNER/REPO`.
    pub repository: String,
    pub server_url: String,
    pub api_url: String,
    pub run_id: String,
    pub attempt: String,
    pub event: String,
    pub actor: Option<String>,
    pub sha: Option<String>,
}

impl Job {
    /// Absent outside Actions.
    pub fn of(env: &Env) -> Option<Self> {
        env.get("GITHUB_ACTIONS").filter(|value| *value == "true").map(|_| {
            let or = |name, default: &str| env.get(name).unwrap_or(default).trim_end_matches('/').to_owned();
            Self {
                repository: or("GITHUB_REPOSITORY", ""),
                server_url: or("GITHUB_SERVER_URL", "https://github.com"),
                api_url: super::site::api_url(env).trim_end_matches('/').to_owned(),
                run_id: or("GITHUB_RUN_ID", ""),
                attempt: or("GITHUB_RUN_ATTEMPT", "1"),
                event: or("GITHUB_EVENT_NAME", "unknown"),
                actor: env.get("GITHUB_ACTOR").map(str::to_owned),
                sha: env.get("GITHUB_SHA").map(str::to_owned),
            }
        })
    }

    pub fn run_url(&self) -> String {
        format!("{}/{}/actions/runs/{}", self.server_url, self.repository, self.run_id)
    }
}
