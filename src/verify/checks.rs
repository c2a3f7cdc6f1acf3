//! The specifications that put one of skillgate's own checks behind a strict input.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Check, bad_input, inside, unable};
use crate::attest::{self, Expected, Subject};
use crate::error::{Error, Result, Status};
use crate::finding::{Finding, Severity};
use crate::record::RECORD_FILE;
use crate::scan::{self, lint};
use crate::skill::find;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkillLint {
    /// A skill's name. Without it, all of the repository's.
    skill: Option<String>,
}

impl Check for SkillLint {
    const ID: &str = "skill-lint@1";
    const ABOUT: &str = "Loads the repository's skills, and gives each one's permit and findings.";

    fn check(self, repository: &Path) -> Result<Answer> {
        let files = match &self.skill {
            Some(name) => vec![find::named(repository, name)?],
            None => find::all(repository)?,
        };
        let paths: Vec<_> = files.iter().map(|file| find::shown(repository, file)).collect();
        paths.iter().try_for_each(|path| inside(repository, path).map(drop).map_err(unable))?;
        if paths.is_empty() {
            return Err(Error::blocked("verify.no-skills", "there is no skill to check"));
        }
        let report = lint::lint(repository, if self.skill.is_some() { &paths } else { &[] }).map_err(unable)?;
        let status = if report.status() == Status::Ok { Status::Ok } else { Status::Failed };
        let fact = |skill: &lint::Checked| json!({ "name": skill.name, "path": skill.path, "permit": skill.permit });
        let facts = json!({ "skills": report.skills.iter().map(fact).collect::<Value>() });
        let findings = report.skills.into_iter().flat_map(|skill| skill.findings).chain(report.findings).collect();
        Ok(Answer { status, findings, facts })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecurityScan {
    /// The folder to scan, from the top of the repository. Without it, the top.
    path: Option<String>,
    /// The least severity that fails the scan. Without it, high.
    #[schemars(with = "Option<String>", extend("enum" = ["info", "low", "medium", "high", null]))]
    fail_on: Option<Severity>,
}

impl Check for SecurityScan {
    const ID: &str = "security-scan@1";
    const ABOUT: &str = "Scans skills, config, workflows, MCP files and stored runs for security faults.";

    fn check(self, repository: &Path) -> Result<Answer> {
        let folder = inside(repository, self.path.unwrap_or_default())?;
        if !folder.is_dir() {
            return Err(bad_input("`path` is not a folder"));
        }
        let scan::Report { skills, findings, waived, .. } = scan::scan(&folder);
        let facts = json!({ "skills": skills, "waived": waived });
        Ok(Answer::judged(findings, self.fail_on.unwrap_or(Severity::High), facts))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct LockDrift {}

impl Check for LockDrift {
    const ID: &str = "lock-drift@1";
    const ABOUT: &str = "Compares the repository with the approved state in skillgate.lock.";

    fn check(self, repository: &Path) -> Result<Answer> {
        let Some(changes) = crate::lock::drift(repository).map_err(unable)? else {
            let finding = Finding::high("verify.no-lock", "there is no skillgate.lock, so nothing is approved");
            return Err(Error::new(Status::Undecidable, finding.fix("run `skillgate lock`")));
        };
        let findings = changes.iter().map(|change| change.finding()).collect();
        Ok(Answer::judged(findings, Severity::Info, json!({ "changes": changes })))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attestation {
    /// The signed file, from the top of the repository.
    file: String,
    /// Its Sigstore bundle, from the top of the repository.
    bundle: String,
    /// OWNER/REPO, whose workflow must have signed it.
    repo: String,
    /// A file of the Sigstore instances to trust. Without it, the public one and GitHub's.
    trusted_root: Option<String>,
    /// The workflow that must have signed it, like skillgate.yml.
    workflow: Option<String>,
    /// The commit that must have started the workflow, in full.
    commit: Option<String>,
}

impl Check for Attestation {
    const ID: &str = "attestation@1";
    const ABOUT: &str = "Checks offline that a repository's workflow signed a file.";

    fn check(self, repository: &Path) -> Result<Answer> {
        let Self { file, bundle, repo, trusted_root, workflow, commit } = self;
        let expected =
            Expected { repository: repo.parse().map_err(|cause: String| bad_input(&cause))?, workflow, commit };
        let (file, bundle) = (inside(repository, file)?, inside(repository, bundle)?);
        let root = trusted_root.map(|root| inside(repository, root)).transpose()?;
        if let Some(record) = Some(file.with_file_name(RECORD_FILE)).filter(|record| record.exists()) {
            inside(repository, find::shown(repository, &record))?;
        }
        let subject = Subject::read(&file).map_err(unable)?;
        let roots = attest::trusted_roots(root.as_deref()).map_err(unable)?;
        let verified = attest::verify(&subject, &attest::read_bundles(&bundle)?, &roots, &expected)?;
        Ok(Answer { status: Status::Ok, findings: Vec::new(), facts: json!(verified) })
    }
}
