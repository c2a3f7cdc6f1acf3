//! Whether a bundle vouches for a file, and what it then says. All that is reported is covered by a signature.

use std::path::{Path, PathBuf};

use serde::Serialize;
use sigstore_trust_root::TrustedRoot;
use sigstore_types::{ArtifactDigest, Bundle, Sha256Hash, SignatureContent};
use sigstore_verify::crypto::{CertificateInfo, Sha256Hasher};
use sigstore_verify::{VerificationPolicy, VerificationResult, Verifier};

use super::statement::{self, Facts};
use crate::error::{Error, Result, Status, causes};
use crate::record::RECORD_FILE;

const ISSUER: &str = "https://token.actions.githubusercontent.com";
const SERVER: &str = "https://github.com/";

/// `OWNER/REPO`.
#[derive(Clone, Debug)]
pub struct Repository(String);

impl std::str::FromStr for Repository {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().trim_start_matches(SERVER).trim_end_matches('/').trim_end_matches(".git");
        let is_part = |part: &str| {
            !matches!(part, "" | "." | "..") && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
        };
        match name.split_once('/') {
            Some((owner, repository)) if is_part(owner) && is_part(repository) => Ok(Self(name.to_owned())),
            _ => Err(format!("`{text}` is not OWNER/REPO")),
        }
    }
}

impl std::fmt::Display for Repository {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

/// Who must have signed.
pub struct Expected {
    pub repository: Repository,
    pub workflow: Option<String>,
    pub commit: Option<String>,
}

/// The file in question.
pub struct Subject {
    path: PathBuf,
    digest: Sha256Hash,
    /// Of a `run.json` in the same folder.
    pub(super) record: Option<String>,
}

impl Subject {
    pub fn read(path: &Path) -> Result<Self> {
        let record = path.with_file_name(RECORD_FILE);
        let record = record.is_file().then(|| digest(&record)).transpose()?;
        Ok(Self { path: path.to_owned(), digest: digest(path)?, record: record.map(|digest| digest.to_hex()) })
    }

    pub fn sha256(&self) -> String {
        self.digest.to_hex()
    }
}

fn digest(path: &Path) -> Result<Sha256Hash> {
    let mut hasher = Sha256Hasher::new();
    sigstore_verify::crypto::hash_reader(crate::input::open_named(path)?, std::slice::from_mut(&mut hasher))
        .map_err(|error| Error::invalid("file.unreadable", format!("cannot read {}: {error}", path.display())))?;
    Ok(hasher.finalize())
}

#[derive(Serialize)]
pub struct Verified {
    pub sha256: String,
    pub repository: String,
    /// The one that signed, as `OWNER/REPO/PATH@REF`.
    pub workflow: String,
    /// The one that started the workflow.
    pub commit: Option<String>,
    pub signed_at: Option<jiff::Timestamp>,
    /// Whether a transparency log has it. If not, a timestamp authority vouches for the time.
    pub logged: bool,
    /// Whether a `run.json` lies beside the file. It is then the signed one.
    pub record_checked: bool,
    /// Absent where the workflow signed the file by other means than a skillgate run.
    pub run: Option<Facts>,
}

/// One bundle that passes is enough: runs that print the same bytes have one each. A run's is preferred.
pub fn verify(subject: &Subject, bundles: &[String], roots: &[TrustedRoot], expected: &Expected) -> Result<Verified> {
    let (mut other, mut findings) = (None, Vec::new());
    for bundle in bundles {
        match verify_one(subject, bundle, roots, expected) {
            Ok(verified) if verified.run.is_some() => return Ok(verified),
            Ok(verified) => other = Some(verified),
            Err(error) => findings.extend(error.findings),
        }
    }
    findings.dedup();
    other.ok_or(Error { status: Status::Failed, findings })
}

fn verify_one(subject: &Subject, bundle: &str, roots: &[TrustedRoot], expected: &Expected) -> Result<Verified> {
    let malformed = |cause: String| Error::failed("attest.bad-bundle", format!("the bundle cannot be used: {cause}"));
    let bundle = Bundle::from_json(bundle).map_err(|error| malformed(causes(&error)))?;
    let result = check_signature(subject, &bundle, roots)?;
    let certificate = result.certificate().ok_or_else(|| malformed("it has no certificate".to_owned()))?;
    let (repository, workflow, commit) = check_signer(certificate, expected)?;
    let run = match &bundle.content {
        SignatureContent::DsseEnvelope(envelope) => {
            let statement = serde_json::from_slice(envelope.payload.as_bytes()).map_err(|error| error.to_string());
            statement.and_then(|statement| statement::facts(&statement)).map_err(malformed)?
        }
        _ => None,
    };
    let records = run.as_ref().zip(subject.record.as_ref());
    if let Some((run, _)) = records.filter(|(run, beside)| run.record_sha256 != **beside) {
        let message =
            format!("the {RECORD_FILE} beside {} is not the record of run {}", subject.path.display(), run.id);
        return Err(Error::failed("attest.record-changed", message).fix("if it is another run's, move it away"));
    }
    Ok(Verified {
        sha256: subject.sha256(),
        repository,
        workflow,
        commit,
        signed_at: result.verified_timestamps().iter().min().copied(),
        logged: result.tlog_verified(),
        record_checked: records.is_some(),
        run,
    })
}

/// The root decides whether a log is required, never the bundle: else dropping its entry would pass.
fn check_signature(subject: &Subject, bundle: &Bundle, roots: &[TrustedRoot]) -> Result<VerificationResult> {
    let has_logs = |root: &TrustedRoot| !root.tlogs.is_empty() || !root.ctlogs.is_empty();
    let mut roots: Vec<_> = roots.iter().collect();
    // The likeliest root goes last, since it is its objection that is reported.
    roots.sort_by_key(|root| has_logs(root) != bundle.verification_material.tlog_entries.is_empty());
    let mut objection = String::new();
    for root in roots {
        let policy = VerificationPolicy::any_identity();
        let policy = if has_logs(root) { policy } else { policy.skip_tlog_unsafe().skip_sct() };
        let artifact = ArtifactDigest::sha256(subject.digest);
        match Verifier::new(root).and_then(|verifier| verifier.verify(artifact, bundle, &policy)) {
            Ok(result) => return Ok(result),
            Err(error) => objection = causes(&error),
        }
    }
    let message = format!("the bundle does not vouch for {}: {objection}", subject.path.display());
    Err(Error::failed("attest.not-verified", message).fix(
        "if the file is unchanged, the keys may be newer: leave out --bundle, or pass --trusted-root with what \
         `gh attestation trusted-root` prints",
    ))
}

/// Gives the repository, the workflow and the commit that the certificate names.
fn check_signer(certificate: &CertificateInfo, expected: &Expected) -> Result<(String, String, Option<String>)> {
    let differs = |what: &str, found: &str, wanted: &str| {
        Err(Error::failed(&format!("attest.wrong-{what}"), format!("the signer's {what} is `{found}`, not `{wanted}`")))
    };
    let issuer = certificate.issuer.as_deref().unwrap_or_default();
    // An enterprise may add its name to the issuer.
    if !format!("{issuer}/").starts_with(&format!("{ISSUER}/")) {
        return differs("issuer", issuer, ISSUER);
    }
    let claims = &certificate.ci_claims;
    let identity = certificate.identity.as_ref().map_or("", |identity| identity.as_str());
    // A reusable workflow signs under its own name, so that counts only in old certificates, which have nothing else.
    let source = (claims.source_repository_uri.clone())
        .or_else(|| Some(format!("{SERVER}{}", claims.deprecated_github.workflow_repository.as_ref()?)))
        .unwrap_or_else(|| identity.split_once("/.github/workflows/").unwrap_or_default().0.to_owned());
    let wanted = &expected.repository.0;
    let Some(repository) = source.strip_prefix(SERVER).filter(|name| name.eq_ignore_ascii_case(wanted)) else {
        return differs("repository", &source, &format!("{SERVER}{wanted}"));
    };
    let workflow = identity.strip_prefix(SERVER).unwrap_or(identity);
    if let Some(wanted) = expected.workflow.as_ref().filter(|wanted| !is_workflow(workflow, repository, wanted)) {
        return differs("workflow", workflow, wanted);
    }
    let commit = claims.source_repository_digest.clone().or_else(|| claims.deprecated_github.workflow_sha.clone());
    let found = commit.as_deref().unwrap_or_default();
    if let Some(wanted) = expected.commit.as_ref().filter(|wanted| !found.eq_ignore_ascii_case(wanted)) {
        return differs("commit", found, wanted);
    }
    Ok((repository.to_owned(), workflow.to_owned(), commit))
}

/// `wanted` is a file's name or path in `repository`, or `OWNER/REPO/PATH`; with `@REF` or without.
fn is_workflow(signer: &str, repository: &str, wanted: &str) -> bool {
    let wanted = match wanted.split('@').next().unwrap_or_default() {
        name if !name.contains('/') => format!("{repository}/.github/workflows/{wanted}"),
        path if path.starts_with(".github/") => format!("{repository}/{wanted}"),
        _ => wanted.to_owned(),
    };
    signer == wanted || !wanted.contains('@') && signer.split('@').next() == Some(&wanted)
}
