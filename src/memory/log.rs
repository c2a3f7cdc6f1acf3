//! A read-only run's entry in the day's log.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use crate::config::LOGS;
use crate::deliver;
use crate::event::Event;
use crate::finding::{Finding, Severity};
use crate::permit::Log;
use crate::scope::Scope;
use crate::stage::Stage;

const MAX_OUTPUT_BYTES: usize = 16 << 10;

/// A fault is only a notice: the work is done, and a failed run would be run again.
pub async fn log(scope: &Arc<Scope>, stage: &Arc<Stage>, run_dir: &Path, began: Timestamp, output: &[u8]) {
    let shown = match scope.permit.memory.log {
        Log::None => return,
        Log::Time => String::new(),
        Log::Output => super::excerpt(&scope.redactor.bytes(output), MAX_OUTPUT_BYTES),
    };
    let mut entry = format!("\n## {} (read-only)\nRan {began:.0} UTC.\n", scope.permit.skill);
    if !shown.trim().is_empty() {
        entry += &format!("\n{}\n", shown.trim_end());
    }
    let path = Path::new(LOGS).join(format!("{}.md", began.strftime("%Y-%m-%d")));
    if let Err(error) = deliver::append(scope, stage, run_dir, path, entry).await {
        let message = format!("the run's entry is not in {LOGS}: {}", crate::record::reason(&error));
        let fix = error.findings.into_iter().find_map(|finding| finding.fix);
        scope
            .events
            .emit(Event::Notice(Finding { fix, ..Finding::new(Severity::Medium, "memory.not-logged", message) }));
    }
}
