//! The job's OIDC token, which stands in for a signing key.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::Method;
use serde::Deserialize;
use sigstore_oidc::IdentityToken;
use url::Url;

use crate::error::{Error, Result};
use crate::github::api;
use crate::scope::Scope;

/// It is a credential: it goes to Fulcio, and nowhere else.
pub struct Identity {
    pub token: IdentityToken,
    pub claims: Claims,
}

/// What the token says of the job. Fulcio checks its signature, and GitHub compares the predicate with the result.
#[derive(Deserialize)]
pub struct Claims {
    pub repository: String,
    pub repository_id: String,
    pub repository_owner_id: String,
    pub repository_visibility: Option<String>,
    #[serde(rename = "ref")]
    pub git_ref: String,
    pub sha: String,
    pub workflow_ref: String,
    pub job_workflow_ref: String,
    pub event_name: String,
    pub run_id: String,
    pub run_attempt: String,
    pub runner_environment: String,
}

impl Identity {
    /// A new one for each use, since a token lasts only minutes.
    pub async fn fetch(scope: &Scope) -> Result<Self> {
        let address = scope.env.get("ACTIONS_ID_TOKEN_REQUEST_URL").and_then(|address| Url::parse(address).ok());
        let Some((mut url, bearer)) = address.zip(scope.env.get("ACTIONS_ID_TOKEN_REQUEST_TOKEN")) else {
            let fix = match scope.env.get("GITHUB_ACTIONS") {
                Some(_) => "give the job `permissions:` with `id-token: write` and `attestations: write`",
                None => "run it in GitHub Actions, pass --dry-run, or set the skill's `attest: false` in skillgate.yml",
            };
            let message = "the run is to be attested, and there is no OIDC token to sign with";
            return Err(Error::blocked("attest.no-identity", message).fix(fix));
        };
        url.query_pairs_mut().append_pair("audience", "sigstore");
        let reply = api::download(&scope.events, || Ok(scope.http.request(Method::GET, &url)?.bearer_auth(bearer)));
        let failed = |error| api::explained(&error, "attest.no-identity", "cannot get the job's OIDC token");
        let reply: serde_json::Value = serde_json::from_slice(&reply.await.map_err(failed)?).unwrap_or_default();
        reply["value"].as_str().and_then(Self::parse).ok_or_else(|| {
            Error::failed("attest.no-identity", "ACTIONS_ID_TOKEN_REQUEST_URL gave no OIDC token of an Actions job")
        })
    }

    fn parse(jwt: &str) -> Option<Self> {
        let claims = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?).ok()?;
        Some(Self { token: IdentityToken::from_jwt(jwt).ok()?, claims })
    }

    /// The run's redactor was made before the token was, and a service may echo it.
    pub fn scrub(&self, text: &str) -> String {
        let parts = self.token.expose_secret().split('.').skip(1).filter(|part| !part.is_empty());
        parts.fold(text.to_owned(), |text, part| text.replace(part, "[redacted:OIDC_TOKEN]"))
    }
}
