//! Keyless signing, and storing the bundle with GitHub.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::StatusCode;
use serde_json::json;
use sigstore_sign::{SigningContext, SigningServices, fulcio, rekor, tsa};
use sigstore_types::Bundle;

use super::identity::Identity;
use super::{BUNDLE_FILE, instance, statement};
use crate::error::{Context, Error, Result, Status, causes};
use crate::github::{self, Api, api};
use crate::http::{self, Fault};
use crate::record::{self, Record};
use crate::scope::Scope;
use crate::text::sha256;

const RETRIES: usize = 3;
const TIME_LIMIT: Duration = Duration::from_mins(1);
const LACKS_RIGHTS: &str = "give the job `attestations: write`; a private repository needs a plan that has them";

pub struct Signer {
    api: Api,
}

impl Signer {
    /// Before the model is called: finds out whether signing is possible. Absent where the run attests nothing.
    pub async fn prepare(scope: &Scope) -> Result<Option<Self>> {
        if !scope.permit.attest || scope.dry_run {
            return Ok(None);
        }
        let (identity, _) = credentials(scope).await.map_err(|error| error.with_status(Status::Blocked))?;
        let api = Api::new(&scope.env, &scope.http, &scope.events)?;
        if !api.has_token() {
            return Err(Error::blocked("attest.no-token", "there is no GITHUB_TOKEN to store the attestation with")
                .fix("pass GITHUB_TOKEN, and give the job `permissions:` with `attestations: write`"));
        }
        // GitHub checks the token's rights before the body, so a request with no bundle asks and stores nothing.
        let path = path_in(&identity.claims.repository);
        match api.post_once(&path, &json!({})).await {
            Err(error) if is_denied(&error) => {
                let error = api::explained(&error, "attest.may-not-store", "GitHub would not store the attestation");
                Err(error.fix(LACKS_RIGHTS).with_status(Status::Blocked))
            }
            _ => Ok(Some(Self { api })),
        }
    }

    /// Signs the final `output.md` and `run.json` in `run_dir`, and gives the path of the bundle beside them.
    pub async fn sign(&self, scope: &Scope, run_dir: &Path) -> Result<PathBuf> {
        let signed = scope.overdue.bound(self.sign_and_store(scope, run_dir)).await;
        signed.unwrap_or_else(|why| Err(not_signed(why)))
    }

    async fn sign_and_store(&self, scope: &Scope, run_dir: &Path) -> Result<PathBuf> {
        let bytes = std::fs::read(run_dir.join(record::RECORD_FILE)).context("cannot read the record")?;
        let record: Record = serde_json::from_slice(&bytes).context("cannot read the record")?;
        let (identity, services) = credentials(scope).await.map_err(|error| error.with_status(Status::Failed))?;
        let server = github::server(&scope.env).origin().ascii_serialization();
        let statement = statement::build(&server, &identity.claims, &record, &sha256(&bytes)).to_string();

        let context = SigningContext::new(services).with_http_client(scope.http.client()?);
        let signer = context.signer(identity.token.clone());
        let bundle = http::retry(&scope.events, "Sigstore", RETRIES, || async {
            match tokio::time::timeout(TIME_LIMIT, signer.sign_raw_statement(statement.as_bytes())).await {
                Ok(signed) => signed.map_err(|error| fault(&error, &identity)),
                Err(_) => Err(Fault { passing: true, ..not_signed("Sigstore did not answer within a minute").into() }),
            }
        })
        .await?;

        // Stored first: a failure rewrites the record, and no bundle may be left that vouches for the old one.
        self.store(&identity.claims.repository, &bundle).await?;
        let file = run_dir.join(BUNDLE_FILE);
        record::write_private(&file, (bundle.to_json().context("cannot encode the bundle")? + "\n").as_bytes())?;
        Ok(file)
    }

    async fn store(&self, repository: &str, bundle: &Bundle) -> Result<()> {
        let (path, body) = (path_in(repository), json!({ "bundle": bundle }));
        self.api.post(&path, &body).await.map(drop).map_err(|error| {
            let fix = if is_denied(&error) { LACKS_RIGHTS } else { "run it again; the output is kept" };
            api::explained(&error, "attest.store-failed", "cannot store the attestation").fix(fix)
        })
    }
}

fn path_in(repository: &str) -> String {
    format!("repos/{repository}/attestations")
}

fn is_denied(error: &Error) -> bool {
    error.has_rule(api::DENIED) || error.has_rule(api::NOT_FOUND)
}

async fn credentials(scope: &Scope) -> Result<(Identity, SigningServices)> {
    let identity = Identity::fetch(scope).await?;
    let visibility = identity.claims.repository_visibility.as_deref();
    let services = instance::choose(&scope.env, visibility, scope.permit.data_class)?;
    Ok((identity, services))
}

fn not_signed(cause: &str) -> Error {
    Error::failed("attest.sign-failed", format!("cannot sign the output: {}", api::shortened(cause)))
        .fix("run it again; the output is kept")
}

/// Each try has a key of its own, so a second one never collides with the first in the log.
fn fault(cause: &sigstore_sign::Error, identity: &Identity) -> Fault {
    use sigstore_sign::Error::{Fulcio, Rekor, Tsa};
    let error = not_signed(&identity.scrub(&causes(cause)));
    match cause {
        Fulcio(fulcio::Error::Transport(_)) | Rekor(rekor::Error::Transport(_)) | Tsa(tsa::Error::Transport(_)) => {
            Fault { passing: true, ..error.into() }
        }
        Fulcio(fulcio::Error::Status { status, .. })
        | Rekor(rekor::Error::Status { status, .. })
        | Tsa(tsa::Error::Status { status, .. }) => {
            Fault::of_reply(error, StatusCode::from_u16(*status).unwrap_or_default(), &Default::default())
        }
        _ => error.into(),
    }
}
