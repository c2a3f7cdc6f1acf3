//! The other skills' last status and output, as files for the stage.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::config::{Chain, Config, DataClass};
use crate::error::{Result, Status};
use crate::permit::{OUTPUTS_FOLDER, STATUS_FILE};
use crate::scope::Scope;
use crate::skill::{Mode, find};
use crate::state::{LastOutput, Standing, Store};

const MAX_OUTPUT_BYTES: usize = 64 << 10;

/// What the state store is to keep of a run that ended well.
pub fn shared_output(scope: &Scope, output: &[u8]) -> Option<LastOutput> {
    let permit = &scope.permit;
    permit
        .memory
        .share_output
        .then(|| LastOutput { class: Some(permit.data_class), text: super::excerpt(output, MAX_OUTPUT_BYTES) })
}

/// By their paths in the stage. `handed` are the outputs that a chain hands on, which are newer than the store's.
pub async fn fellows(
    scope: &Arc<Scope>,
    config: &Config,
    handed: &BTreeMap<String, Vec<u8>>,
) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    if !scope.permit.memory.fellows {
        return Ok(Vec::new());
    }
    let (config, handed) = (config.clone(), handed.clone());
    Store::with(scope, move |store, Scope { repository, permit, redactor, .. }| {
        // Both count: the class that it ran with, and the one that it has now.
        let may_see = |ran_as: Option<DataClass>| ran_as.is_some_and(|class| class <= permit.data_class);
        let skills: BTreeSet<_> = find::all(repository)?.iter().map(|file| find::folder_name(file)).collect();
        let skills: Vec<_> =
            skills.iter().map(String::as_str).filter(|it| may_see(Some(config.class_of(it)))).collect();
        let chains: Vec<_> = config.chains.keys().map(|name| Chain::label(repository, name)).collect();
        let labels: Vec<_> = skills.iter().copied().chain(chains.iter().map(String::as_str)).collect();
        let names = skills.iter().map(ToString::to_string).chain(config.chains.keys().map(|it| format!("chain:{it}")));

        let state = store.look()?;
        let mut status = BTreeMap::new();
        for (name, standing) in names.zip(state.each::<Standing>(&labels)?) {
            let standing = Standing::or_fresh(standing)?;
            status
                .extend(may_see(standing.last.as_ref().and_then(|last| last.class)).then(|| (name, entry(&standing))));
        }
        // A damaged output counts as none: it is written without waiting for the disk.
        let outputs = skills.iter().zip(state.each::<LastOutput>(&skills)?);
        let outputs = outputs.filter_map(|(name, output)| Some((name, output.ok().filter(|it| may_see(it.class))?)));
        let mut outputs: BTreeMap<_, _> = outputs.map(|(name, it)| (name.to_string(), it.text.into_bytes())).collect();
        outputs.extend(handed);
        if permit.mode == Mode::Write {
            // It may write its own.
            outputs.remove(&permit.skill);
        }
        let files = outputs.into_iter().map(|(name, text)| (Path::new(OUTPUTS_FOLDER).join(name + ".md"), text));
        let files = files.chain([(STATUS_FILE.into(), format!("{:#}\n", json!(status)).into_bytes())]);
        Ok(files.map(|(path, text)| (path, redactor.bytes(&text))).collect())
    })
    .await
}

/// In the shape of Aeon's `cron-state.json`.
fn entry(standing: &Standing) -> Value {
    let Standing { last, failures, last_ok, last_failed, runs, successes, last_rule } = standing;
    let time = |time: &Option<Timestamp>| time.map(|time| format!("{time:.0}"));
    json!({
        "last_status": last.as_ref().map(|last| if last.status == Status::Ok { "success" } else { "failed" }),
        "last_dispatch": time(&last.as_ref().map(|last| last.started_at)),
        "last_success": time(last_ok),
        "last_failed": time(last_failed),
        "total_runs": runs,
        "total_successes": successes,
        "total_failures": runs.saturating_sub(*successes),
        "consecutive_failures": failures,
        "success_rate": (f64::from(*successes) / f64::from((*runs).max(1)) * 100.0).round() / 100.0,
        "last_quality_score": null,
        "last_error": last_rule,
    })
}
