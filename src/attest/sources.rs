//! Files of bundles, and the roots that a verifier trusts.

use std::path::Path;
use std::time::Duration;

use sigstore_trust_root::{SigstoreInstance, TrustedRoot, TufConfig};

use super::MAX_BYTES;
use crate::error::{Context, Error, Result, causes};
use crate::finding::{Finding, Severity};
use crate::github::api;
use crate::http::Http;

const INSTANCES: [SigstoreInstance; 2] = [SigstoreInstance::PublicGood, SigstoreInstance::GitHub];
const ROOT_TIME_LIMIT: Duration = Duration::from_secs(20);

/// One bundle, or one on each line as `gh attestation download` writes them.
pub fn read_bundles(file: &Path) -> Result<Vec<String>> {
    documents(&read(file)?).ok_or_else(|| {
        Error::failed("attest.bad-bundle", format!("{} is not a Sigstore bundle: it is not JSON", file.display()))
    })
}

/// Each instance's root of today, by TUF: GitHub's keys change about twice a year. Where one cannot be had, this
/// release's copy stands in, with a warning.
pub async fn current_roots(http: &Http) -> Result<(Vec<TrustedRoot>, Vec<Finding>)> {
    let (mut roots, mut warnings) = (Vec::new(), Vec::new());
    for instance in INSTANCES {
        let config = TufConfig::for_instance(instance).without_cache().with_http_client(http.client()?);
        let cause = match tokio::time::timeout(ROOT_TIME_LIMIT, TrustedRoot::from_tuf(config)).await {
            Ok(Ok(root)) => {
                roots.push(root);
                continue;
            }
            Ok(Err(error)) => api::shortened(&causes(&error)),
            Err(_) => format!("no answer in {} s", ROOT_TIME_LIMIT.as_secs()),
        };
        let message = format!("{} gave no current root, so this release's copy is used: {cause}", instance.tuf_url());
        let fix = "pass --trusted-root with what `gh attestation trusted-root` prints";
        warnings.push(Finding::new(Severity::Medium, "attest.old-root", message).fix(fix));
        roots.push(embedded(instance)?);
    }
    Ok((roots, warnings))
}

fn embedded(instance: SigstoreInstance) -> Result<TrustedRoot> {
    TrustedRoot::from_embedded(instance).context("cannot read a built-in trusted root")
}

/// The roots in `file`, or else this release's copies of the public instance's and GitHub's.
pub fn trusted_roots(file: Option<&Path>) -> Result<Vec<TrustedRoot>> {
    let Some(file) = file else {
        return INSTANCES.into_iter().map(embedded).collect();
    };
    let bad = |cause: String| {
        Error::invalid("attest.bad-root", format!("{} is not a trusted root: {cause}", file.display()))
            .fix("pass what `gh attestation trusted-root` prints")
    };
    let roots = documents(&read(file)?).ok_or_else(|| bad("it is not JSON".to_owned()))?;
    roots.iter().map(|root| TrustedRoot::from_json(root).map_err(|error| bad(error.to_string()))).collect()
}

/// A byte order mark is honoured: PowerShell's `>` saves UTF-16.
fn read(file: &Path) -> Result<String> {
    let bytes = crate::input::read_named(file, MAX_BYTES as u64)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn documents(text: &str) -> Option<Vec<String>> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<&serde_json::value::RawValue>();
    let documents: Vec<_> = values.map(|value| Some(value.ok()?.get().to_owned())).collect::<Option<_>>()?;
    (!documents.is_empty()).then_some(documents)
}
