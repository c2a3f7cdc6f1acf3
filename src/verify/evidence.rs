//! `evidence@1`: takes a stored result as evidence only if computing it again gives the same.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Check, PROFILE, SCHEMA, Spec, VERSION, read_json, unable};
use crate::error::{Error, Result, Status};
use crate::finding::Finding;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    /// The stored result, from the top of the repository.
    file: String,
    /// The specification that it must be a result of, such as security-scan@1.
    spec: String,
}

impl Check for Evidence {
    const ID: &str = "evidence@1";
    const ABOUT: &str = "Accepts a stored verification result only if it can be computed again. Rejects a run's.";

    fn check(self, repository: &Path) -> Result<Answer> {
        let Self { file, spec } = self;
        if spec == Self::ID {
            return Err(super::bad_input("evidence of evidence is none: give the result that it was about"));
        }
        let (spec, stored) = (Spec::named(&spec)?, read_json(repository, &file)?);
        if stored["profile"] != PROFILE {
            let what = if stored["profile"] == "workspace" { "a workspace result" } else { "no verification result" };
            return Err(Error::failed("verify.wrong-profile", format!("{file} is {what}, so it is not evidence"))
                .fix(format!("store what `skillgate verify {} --json` prints", spec.id)));
        }
        if stored["schema"] != SCHEMA {
            return Err(unable(Error::failed(
                "verify.unknown-schema",
                format!("{file} is not of the schema {SCHEMA}"),
            )));
        }
        if stored["spec"] != spec.id {
            return Err(Error::failed("verify.wrong-spec", format!("{file} is not a result of {}", spec.id)));
        }
        if stored["version"] != VERSION {
            let finding = Finding::high("verify.other-version", format!("{file} is not from skillgate {VERSION}"));
            return Err(Error::new(Status::Undecidable, finding.fix("check it with the release that it names")));
        }
        let again = spec.run(repository, stored["input"].clone());
        if json!(again) != stored {
            return Err(Error::failed(
                "verify.not-reproduced",
                format!("{} gives another result than {file}", spec.id),
            )
            .fix("the result or the files that it is about have changed: verify them again"));
        }
        // True evidence of a failure is a failure.
        let facts = json!({ "reproduced": true, "spec": spec.id, "input": again.input });
        Ok(Answer { status: again.status, findings: again.findings, facts })
    }
}
