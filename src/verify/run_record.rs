//! `run-record@1`: whether a run's record, output and audit log agree.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Check, read, read_json};
use crate::error::{Error, Result, Status};
use crate::finding::{Finding, Severity};
use crate::record::{self, AUDIT_FILE, OUTPUT_FILE, RECORD_FILE};
use crate::text::sha256;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunRecord {
    /// The run's folder, from the top of the repository: its record's `run_dir`.
    run_dir: String,
}

impl Check for RunRecord {
    const ID: &str = "run-record@1";
    const ABOUT: &str = "Checks a run's output and audit log against the digests in its record.";

    fn check(self, repository: &Path) -> Result<Answer> {
        let folder = Path::new(&self.run_dir);
        let record = read_json(repository, folder.join(RECORD_FILE))?;
        if record["schema"] != record::SCHEMA {
            let message = format!("{RECORD_FILE} is not a record of the schema {}", record::SCHEMA);
            return Err(Error::blocked("verify.unknown-schema", message));
        }
        if record["finished_at"].is_null() {
            let finding = Finding::high("verify.unfinished", "the run is under way, or it was killed");
            return Err(Error::new(Status::Undecidable, finding));
        }
        let output = sha256(read(repository, folder.join(OUTPUT_FILE))?);
        let mut findings = Vec::new();
        if record["output"]["sha256"] != *output {
            findings.push(Finding::high("verify.output-changed", format!("{OUTPUT_FILE} is not what the run wrote")));
        }
        let broken = check_log(&read(repository, folder.join(AUDIT_FILE))?, &record).err();
        findings.extend(broken.map(|problem| Finding::high("verify.audit-changed", format!("{AUDIT_FILE} {problem}"))));
        let facts = json!({
            "run": { "id": record["id"], "profile": record["profile"], "status": record["status"] },
            "output_sha256": output,
            "audit": record["audit"],
        });
        Ok(Answer::judged(findings, Severity::High, facts))
    }
}

fn check_log(log: &[u8], record: &Value) -> Result<(), String> {
    let (mut events, mut previous, mut last) = (0, Value::Null, Value::Null);
    for line in log.strip_suffix(b"\n").unwrap_or(log).split(|byte| *byte == b'\n') {
        events += 1;
        last = serde_json::from_slice(line).unwrap_or_default();
        if last.get("previous") != Some(&previous) {
            return Err(format!("is broken at line {events}"));
        }
        if events == 1 && last["run"] != record["id"] {
            return Err("is another run's".to_owned());
        }
        previous = sha256(line).into();
    }
    if record["audit"] != json!({ "events": events, "sha256": previous }) {
        return Err("does not end where the record says".to_owned());
    }
    // A step after the log's end, such as signing, can fail a run. None can make it succeed.
    if record["status"] == "ok" && last["status"] != "ok" {
        return Err("does not say that the run ended well, and the record does".to_owned());
    }
    Ok(())
}
