//! What is signed: an in-toto statement with GitHub's SLSA predicate. Pure.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::identity::Claims;
use crate::record::{FileDigest, OUTPUT_FILE, RECORD_FILE, Record, SkillDigest};

pub const PREDICATE_TYPE: &str = "https://slsa.dev/provenance/v1";
/// The annotation that holds the facts. A new form of them gets a new name.
const FACTS: &str = "skillgate.attestation/1";

/// The part of the record that travels inside the signature, so that the output and its bundle are enough.
#[derive(Debug, Serialize, Deserialize)]
pub struct Facts {
    pub id: String,
    pub version: String,
    pub skill: SkillDigest,
    pub config: Option<FileDigest>,
    /// What was checked out, which need not be the commit that started the workflow.
    pub commit: Option<String>,
    /// Untyped, since the release that reads it may not be the one that wrote it.
    pub permit: Value,
    pub output_sha256: String,
    pub record_sha256: String,
}

/// GitHub's server accepts only its own build type, so the facts go where SLSA has room for them: a byproduct.
pub fn build(server: &str, claims: &Claims, record: &Record, record_sha256: &str) -> Value {
    let repository = format!("{server}/{}", claims.repository);
    let workflow = claims.workflow_ref.strip_prefix(&format!("{}/", claims.repository)).unwrap_or(&claims.workflow_ref);
    let (path, git_ref) = workflow.split_once('@').unwrap_or((workflow, ""));
    let facts = Facts {
        id: record.id.clone(),
        version: record.version.clone(),
        skill: record.skill.clone(),
        config: record.config.clone(),
        commit: record.commit.clone(),
        permit: json!(record.permit),
        output_sha256: record.output.sha256.clone(),
        record_sha256: record_sha256.to_owned(),
    };
    json!({
        "_type": sigstore_types::Statement::TYPE_V1,
        "subject": [
            { "name": OUTPUT_FILE, "digest": { "sha256": record.output.sha256 } },
            { "name": RECORD_FILE, "digest": { "sha256": record_sha256 } },
        ],
        "predicateType": PREDICATE_TYPE,
        "predicate": {
            "buildDefinition": {
                "buildType": "https://actions.github.io/buildtypes/workflow/v1",
                "externalParameters": { "workflow": { "ref": git_ref, "repository": repository, "path": path } },
                "internalParameters": { "github": {
                    "event_name": claims.event_name,
                    "repository_id": claims.repository_id,
                    "repository_owner_id": claims.repository_owner_id,
                    "runner_environment": claims.runner_environment,
                } },
                "resolvedDependencies": [
                    { "uri": format!("git+{repository}@{}", claims.git_ref), "digest": { "gitCommit": claims.sha } },
                ],
            },
            "runDetails": {
                "builder": { "id": format!("{server}/{}", claims.job_workflow_ref) },
                "metadata": {
                    "invocationId": format!("{repository}/actions/runs/{}/attempts/{}", claims.run_id, claims.run_attempt),
                },
                "byproducts": [
                    { "name": RECORD_FILE, "digest": { "sha256": record_sha256 }, "annotations": { FACTS: facts } },
                ],
            },
        },
    })
}

/// The facts in a statement whose signature has been checked. Absent where no skillgate run made it.
pub fn facts(statement: &Value) -> Result<Option<Facts>, String> {
    if statement["predicateType"] != PREDICATE_TYPE {
        return Err(format!("its predicate is {}, not SLSA provenance", statement["predicateType"]));
    }
    let mut byproducts = statement["predicate"]["runDetails"]["byproducts"].as_array().into_iter().flatten();
    let Some(facts) = byproducts.find_map(|byproduct| byproduct["annotations"].get(FACTS)) else { return Ok(None) };
    let facts = Facts::deserialize(facts).map_err(|error| format!("its facts about the run are malformed: {error}"))?;
    let subjects = statement["subject"].as_array().into_iter().flatten().map(|subject| &subject["digest"]["sha256"]);
    if !subjects.eq([&facts.output_sha256, &facts.record_sha256]) {
        return Err("its subjects are not the output and the record of the run that it describes".to_owned());
    }
    Ok(Some(facts))
}
