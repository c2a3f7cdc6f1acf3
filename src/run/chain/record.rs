//! The facts of one run of a chain: `chain.json`, beside its `output.md`.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use crate::config::DataClass;
use crate::error::{Context, Result, Status};
use crate::finding::Finding;
use crate::record::{FileDigest, OUTPUT_FILE, Record, private_folder, write_private};
use crate::state::{Attempt, Summary};

pub const SCHEMA: &str = "skillgate.chain/1";
const FILE: &str = "chain.json";

#[derive(Serialize)]
pub struct ChainRecord {
    pub schema: &'static str,
    pub id: String,
    pub chain: String,
    /// `undecidable` until the chain ends.
    pub status: Status,
    pub reason: Option<String>,
    pub findings: Vec<Finding>,
    pub run_dir: String,
    pub output: FileDigest,
    pub dry_run: bool,
    pub slot: Option<Timestamp>,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    /// One for each skill, in the config's order.
    pub steps: Vec<StepRecord>,
    pub notices: Vec<Finding>,
}

#[derive(Serialize)]
pub struct StepRecord {
    pub skill: String,
    /// Absent where the skill did not run.
    pub record: Option<Record>,
    /// Whether the record is that of an earlier try, which has sent an irreversible effect.
    pub reused: bool,
}

impl ChainRecord {
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.steps.iter().flat_map(|step| &step.record)
    }

    pub(super) fn save(&mut self, repository: &Path, output: &[u8]) -> Result<()> {
        let folder = private_folder(repository, &format!("chains/{}", self.id))?;
        self.output.sha256 = crate::text::sha256(output);
        write_private(&folder.join(OUTPUT_FILE), output)?;
        let text = serde_json::to_string_pretty(self).context("cannot encode the chain's record")? + "\n";
        write_private(&folder.join(FILE), text.as_bytes())
    }

    /// Puts each step's files under `steps/SKILL` in the chain's folder, so that one artifact holds them all.
    pub fn gather(&self, repository: &Path) -> Result<()> {
        for record in self.records() {
            let folder = private_folder(repository, &format!("chains/{}/steps/{}", self.id, record.skill.name))?;
            let files = repository.join(&record.run_dir).read_dir().context("cannot list a step's files")?;
            for file in files.flatten().filter(|file| file.path().is_file()) {
                std::fs::hard_link(file.path(), folder.join(file.file_name())).context("cannot link a step's file")?;
            }
        }
        Ok(())
    }

    /// It counts no tokens or changes: each step's own summary has those.
    pub(super) fn summary(&self, class: Option<DataClass>, workflow: Option<Attempt>) -> Summary {
        Summary {
            run: self.id.clone(),
            status: self.status,
            rule: self.findings.first().map(|finding| finding.rule.clone()),
            class,
            started_at: self.started_at,
            finished_at: self.finished_at.unwrap_or(self.started_at),
            slot: self.slot,
            workflow,
            tokens: 0,
            cost_usd: None,
            changes: 0,
            effects: 0,
            refusals: 0,
            notified: Vec::new(),
        }
    }
}
