//! The `Bash` tool.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use serde::Deserialize;

use super::capture::{DEFAULT_TIMEOUT, capture};
use super::{Outcome, Toolbox, bad_input};
use crate::error::Result;
use crate::guest::layout;
use crate::mutex::locked;
use crate::sandbox::{Exit, NOTES, Sandbox, Spare, Streams, ended};
use crate::scope::Scope;
use crate::shell::{Analysis, Analyzer};
use crate::text::commas;

#[derive(Deserialize)]
pub struct Input {
    command: String,
    /// In milliseconds.
    timeout: Option<u64>,
}

pub struct Call {
    input: Input,
    analysis: Analysis,
}

/// What lasts from one call to the next.
#[derive(Default)]
pub struct Shell<'a> {
    analyzer: Mutex<Option<Analyzer>>,
    folder: Mutex<Option<PathBuf>>,
    spare: Mutex<Option<Spare<'a>>>,
}

/// It knows every secret that the skill declares or the runner holds.
pub fn analyzer(scope: &Scope) -> Analyzer {
    let declared = scope.permit.secrets.keys().map(|name| -> &str { name });
    Analyzer::new(scope.permit.mode, declared.chain(scope.vault.iter().map(|(name, _)| name)))
}

impl<'a> Shell<'a> {
    /// Starts the shell for the next call. If that fails, the call starts its own and reports why.
    pub fn prepare(&self, sandbox: &'a Sandbox) {
        *locked(&self.spare) = sandbox.spare_shell().ok();
    }

    pub fn read(&self, scope: &Scope, input: Input) -> Result<Call> {
        if input.command.contains('\0') {
            return Err(bad_input("`command` holds a NUL character"));
        }
        let mut slot = locked(&self.analyzer);
        let analysis = slot.get_or_insert_with(|| analyzer(scope)).analyze(&input.command, "command", 1);
        Ok(Call { input, analysis })
    }
}

impl Call {
    pub fn subject(&self) -> String {
        commas(&self.analysis.programs)
    }
}

impl Toolbox<'_> {
    pub(super) async fn bash(&self, Call { input, analysis }: Call) -> Result<Outcome> {
        if !analysis.findings.is_empty() {
            return Err(self.refuse(analysis.findings));
        }
        let start = locked(&self.shell.folder).clone().unwrap_or_else(|| layout::WORKSPACE.into());
        let script = format!("trap '{{ builtin pwd >&{NOTES}; }} 2>/dev/null' EXIT; {}", input.command);
        let timeout = input.timeout.filter(|millis| *millis > 0).map_or(DEFAULT_TIMEOUT, Duration::from_millis);
        let fresh = || self.sandbox.shell("bash", &script, &start, Streams::Merged);
        let spare = locked(&self.shell.spare).take();
        let was_spare = spare.is_some();
        let mut job = spare.map_or_else(fresh, |spare| spare.run(&script, &start))?;
        self.shell.prepare(self.sandbox);
        let mut captured = capture(self.sandbox, &mut job, timeout).await?;
        if was_spare && !job.has_read() {
            job = fresh()?;
            captured = capture(self.sandbox, &mut job, timeout).await?;
        }
        let (mut outcome, exit) = captured;
        self.scope.events.emit(ended("bash", exit));
        if let Some(reached) = job.notes().filter(|reached| reached.starts_with('/')) {
            *locked(&self.shell.folder) = Some(reached.into());
        }
        outcome.remarks.extend((exit != Exit::SUCCESS).then(|| format!("The command ended with {exit}.")));
        Ok(outcome)
    }
}
