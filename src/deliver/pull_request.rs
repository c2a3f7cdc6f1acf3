//! Opens a pull request for a pushed branch.

use serde_json::json;

use crate::error::{Error, Result};

use crate::github::{self, Api, Job, api};
use crate::scope::Scope;

const FAILED: &str = "deliver.pull-request";

pub struct Forge {
    api: Api,
    /// `OWNER/REPO`.
    repository: String,
}

impl Forge {
    pub fn of(scope: &Scope) -> Result<Self> {
        let Scope { env, http, events, .. } = scope;
        let api = Api::new(env, http, events)?;
        if !api.has_token() {
            return Err(Error::blocked("deliver.no-token", "`deliver: pull-request` needs GITHUB_TOKEN")
                .fix("set it; in Actions, give the job `contents: write` and `pull-requests: write`"));
        }
        let server = github::server(env);
        let hosts = [server.host_str().unwrap_or_default(), api.host().strip_prefix("api.").unwrap_or(api.host())];
        let named = github::origin_name(env, &scope.repository, &hosts);
        let repository = named.or(env.get("GITHUB_REPOSITORY").map(str::to_owned)).ok_or_else(|| {
            Error::blocked("deliver.not-github", "`origin` does not name a repository on GitHub")
                .fix("set GITHUB_REPOSITORY to OWNER/REPO, or use `deliver: commit`")
        })?;
        Ok(Self { api, repository })
    }

    /// Gives its address. No text of the run's making goes into it.
    pub async fn open(&self, scope: &Scope, head: &str, base: &str) -> Result<String> {
        scope.overdue.bound(self.ask(scope, head, base)).await.unwrap_or_else(|why| {
            let message = format!("the branch {head} is pushed, and may have no pull request: {why}");
            Err(Error::failed(FAILED, message).fix("look on GitHub, and open it by hand"))
        })
    }

    async fn ask(&self, scope: &Scope, head: &str, base: &str) -> Result<String> {
        let path = format!("repos/{}/pulls", self.repository);
        let job = Job::of(&scope.env).map(|job| format!("\n\n{}", job.run_url())).unwrap_or_default();
        let body = format!("An unattended skill made this change, in skillgate's run `{}`.{job}", scope.id);
        let title = format!("Run the skill {}", scope.permit.skill);
        let request = json!({ "title": title, "head": head, "base": base, "body": body });
        // GitHub takes one pull request for a branch, so asking again cannot make two.
        let opened = match self.api.post(&path, &request).await {
            Ok(opened) => opened,
            Err(error) => {
                let owned = format!("{}:{head}", self.repository.split('/').next().unwrap_or_default());
                let found = self.api.get(&path, &vec![("head".to_owned(), owned)]).await.ok();
                found.and_then(|(found, _)| found.get(0).cloned()).ok_or_else(|| {
                    let doing = format!("the branch {head} is pushed, but its pull request is not opened");
                    api::explained(&error, FAILED, &doing).fix(
                        "open it by hand; in Actions, give the job `pull-requests: write`, and let Actions create pull \
                         requests in the repository's settings",
                    )
                })?
            }
        };
        let address = opened["html_url"].as_str().map(str::to_owned);
        address.ok_or_else(|| Error::failed(FAILED, format!("GitHub's reply names no pull request for {head}")))
    }
}
