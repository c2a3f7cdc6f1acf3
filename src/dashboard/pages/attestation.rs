//! Whether a run's output is signed. Only a bundle that verifies here and now counts as verified.

use maud::{Markup, html};
use serde_json::Value;

use super::parts::{self, badge, prose};
use crate::attest::{self, BUNDLE_FILE, Expected, Subject, Verified};
use crate::error::{Error, Result};
use crate::history::RunFolder;
use crate::record::{self, OUTPUT_FILE, RECORD_FILE};

pub fn status(folder: &RunFolder, record: &Value) -> Markup {
    if folder.open(BUNDLE_FILE).is_err() {
        let why = match (record["permit"]["attest"] == true, record["dry_run"] == true) {
            (_, true) => "A dry run attests nothing.",
            (true, _) if record["status"] == "ok" => {
                "The permit asks for one, but its bundle is not in the run's folder."
            }
            (true, _) => "Only a run that ends ok is attested.",
            (false, _) => "To sign this skill's runs in Actions, set `attest: true`.",
        };
        return html! { (badge("plain", "not attested")) p.muted { (prose(why)) } };
    }
    match verify(folder, record) {
        Ok(verified) => html! {
            (badge("good", "verified"))
            p.muted {
                "Signed by " code { (verified.workflow) } " of " code { (verified.repository) }
                @if let Some(time) = verified.signed_at { " at " (parts::utc(time)) } "."
            }
        },
        Err(error) => html! {
            (badge("bad", "not verified"))
            p.muted { "There is a bundle, but " (prose(&record::reason(&error))) "." }
            p.muted { (prose("For another Sigstore instance, use `skillgate attestation verify --trusted-root`.")) }
        },
    }
}

fn verify(folder: &RunFolder, record: &Value) -> Result<Verified> {
    let unfit = |message: &str| Error::invalid("attest.no-subject", message);
    let repository = record["trigger"]["job"]["repository"].as_str().and_then(|name| name.parse().ok());
    let repository = repository.ok_or_else(|| unfit("the record names no repository"))?;
    folder.open(OUTPUT_FILE).and(folder.open(RECORD_FILE)).map_err(|_| unfit("the signed files are not beside it"))?;
    let subject = Subject::read(&folder.path.join(OUTPUT_FILE))?;
    let bundles = attest::read_bundles(&folder.path.join(BUNDLE_FILE))?;
    let expected = Expected { repository, workflow: None, commit: None };
    let verified = attest::verify(&subject, &bundles, &attest::trusted_roots(None)?, &expected)?;
    if verified.record_checked { Ok(verified) } else { Err(unfit("it does not vouch for this run's record")) }
}
