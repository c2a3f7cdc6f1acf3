//! What a sandbox is given besides the repository's files: variables, the event, and what other runs left.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::plan::Plan;
use crate::error::Result;
use crate::guest::layout;
use crate::permit::{OUTPUTS_FOLDER, STATUS_FILE};

/// They come from the state store, which a replay does not have.
pub async fn fellows(plan: &Plan, handed: &BTreeMap<String, Vec<u8>>) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let scope = &plan.scope;
    if !scope.permit.memory.fellows || !scope.events.wants(crate::event::Detail::Bodies) {
        return crate::memory::fellows(scope, &plan.config, handed).await;
    }
    let live = async {
        let files = crate::memory::fellows(scope, &plan.config, handed).await;
        let files = files.map_err(|mut error| error.findings.swap_remove(0))?.into_iter();
        Ok(files.map(|(path, bytes)| (path, String::from_utf8_lossy(&bytes).into_owned())).collect::<Vec<_>>())
    };
    let files = scope.taped("memory", "", live).await.map_err(crate::broker::Miss::Failed)?.into_iter();
    // A recording may be anyone's, and must not choose where a file is written.
    let is_ours = |path: &Path| {
        path == STATUS_FILE || path.parent() == Some(OUTPUTS_FOLDER.as_ref()) && path.extension() == Some("md".as_ref())
    };
    Ok(files.filter(|(path, _)| is_ours(path)).map(|(path, text)| (path, text.into_bytes())).collect())
}

pub fn today(plan: &Plan) -> jiff::civil::Date {
    jiff::tz::Offset::UTC.to_datetime(plan.started_at).date()
}

/// Facts about an Actions job that skills expect to find, none of them secret.
pub const JOB_VARIABLES: &[&str] = &[
    "GITHUB_REPOSITORY",
    "GITHUB_REPOSITORY_OWNER",
    "GITHUB_SERVER_URL",
    "GITHUB_RUN_ID",
    "GITHUB_RUN_ATTEMPT",
    "GITHUB_EVENT_NAME",
    "GITHUB_SHA",
    "GITHUB_REF",
    "GITHUB_REF_NAME",
    "GITHUB_ACTOR",
];

pub fn variables(plan: &Plan, skill_dir: &Path, has_event: bool) -> BTreeMap<String, String> {
    let scope = &plan.scope;
    let (today, skill_dir) = (today(plan).to_string(), skill_dir.to_string_lossy());
    let settings = scope.permit.env.iter().filter_map(|name| Some((&**name, scope.env.get(name)?)));
    let own =
        [("var", plan.var.as_str()), ("today", &today), ("SKILL_NAME", &plan.skill.name), ("SKILL_DIR", &skill_dir)];
    let event = has_event.then_some(("GITHUB_EVENT_PATH", layout::EVENT_FILE));
    let dry_run = scope.dry_run.then_some(("SKILLGATE_DRY_RUN", "1"));
    let all = scope.env.pick(JOB_VARIABLES).chain(settings).chain(own).chain(event).chain(dry_run);
    // A setting can hold a secret by mistake, as a URL with a token in it does.
    all.map(|(name, value)| (name.to_owned(), scope.redactor.text(value).to_string()))
        .chain(scope.playback.iter().flat_map(|playback| playback.variables()))
        .collect()
}

pub fn trigger_event(plan: &Plan) -> Result<Option<Vec<u8>>> {
    let Some(path) = plan.scope.env.get("GITHUB_EVENT_PATH") else { return Ok(None) };
    let event = crate::github::fork::event_bytes(path)?;
    Ok(Some(plan.scope.redactor.bytes(&event)))
}
