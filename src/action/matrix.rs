//! Which skills this workflow run is for, and in which job each runs.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::input;
use crate::config::Config;
use crate::env::Env;
use crate::error::Result;
use crate::finding::{Finding, Severity};
use crate::github::{Job, fork};
use crate::text::Source;
use crate::{schedule, yaml};

#[derive(Serialize)]
struct Row {
    skill: String,
    slot: Option<jiff::Timestamp>,
}

pub struct Matrix {
    rows: Vec<Row>,
    /// Each job's skills, where the workflow has more than one kind of job.
    jobs: Option<BTreeMap<String, Vec<String>>>,
    pub findings: Vec<Finding>,
}

impl Matrix {
    /// The skill that was asked for; or on a tick, those that are owed; or those whose `on` names the event.
    pub fn find(env: &Env, repository: &Path) -> Result<Self> {
        let read = |text: String| {
            let source = Source::decode(text.as_bytes(), "the input `jobs`")?;
            yaml::parse(&source, &source.text, "action.input")
        };
        let jobs = input::<String>(env, "jobs")?.map(read).transpose();
        let jobs = jobs.map_err(|error| error.fix("write `JOB: [SKILL, SKILL]` on each line"))?;
        let event =
            Job::of(env).map(|job| job.event).filter(|event| !matches!(&**event, "schedule" | "workflow_dispatch"));
        let (rows, findings) = match (input(env, "skill")?, event) {
            (Some(skill), _) => (vec![Row { skill, slot: None }], Vec::new()),
            (None, Some(event)) => (triggered(env, repository, &event)?, Vec::new()),
            (None, None) => owed(env, repository)?,
        };
        let mut matrix = Self { rows, jobs, findings };
        matrix.findings.extend(matrix.without_a_job());
        Ok(matrix)
    }

    fn without_a_job(&self) -> Vec<Finding> {
        let Some(jobs) = &self.jobs else { return Vec::new() };
        let strays = self.rows.iter().filter(|row| !jobs.values().any(|skills| skills.contains(&row.skill)));
        let finding = |row: &Row| {
            let message = format!("`{}` should run, and the workflow has no job for it", row.skill);
            Finding::new(Severity::Medium, "action.no-job-for-skill", message).fix("run `skillgate init`, and commit")
        };
        strays.map(finding).collect()
    }

    pub fn skills(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().map(|row| row.skill.as_str())
    }

    pub fn outputs(&self) -> Vec<(&'static str, String)> {
        let include = |wanted: Option<&Vec<String>>| {
            let rows = self.rows.iter().filter(|row| wanted.is_none_or(|skills| skills.contains(&row.skill)));
            json!({ "include": rows.collect::<Vec<_>>() })
        };
        let jobs: BTreeMap<_, _> =
            self.jobs.iter().flatten().map(|(job, skills)| (job, include(Some(skills)))).collect();
        vec![("status", "ok".to_owned()), ("matrix", include(None).to_string()), ("jobs", json!(jobs).to_string())]
    }
}

fn owed(env: &Env, repository: &Path) -> Result<(Vec<Row>, Vec<Finding>)> {
    let due = schedule::due(repository, env, jiff::Timestamp::now())?;
    Ok((due.include.into_iter().map(|owed| Row { skill: owed.skill, slot: Some(owed.slot) }).collect(), due.findings))
}

fn triggered(env: &Env, repository: &Path, event: &str) -> Result<Vec<Row>> {
    let base = fork::Base::of(env, repository)?;
    let config = Config::load(base.as_ref().map_or(repository, |base| &base.folder))?;
    let payload = fork::event(env)?;
    let wanted = config.skills.into_iter().filter(|(_, entry)| {
        entry.enabled.is_none_or(|flag| flag.0)
            && entry.on.0.iter().any(|on| on.matches(event, payload["action"].as_str()))
    });
    Ok(wanted.map(|(skill, _)| Row { skill, slot: None }).collect())
}
