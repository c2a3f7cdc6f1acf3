//! The runner's side of the file tools. The guest does the work.

use std::path::{Path, PathBuf};

use super::capture::{DEFAULT_TIMEOUT, capture};
use super::{Outcome, Toolbox};
use crate::error::{Context, Error, Result};
use crate::finding::Finding;
use crate::guest::files::{Content, Edit, Page, Request};
use crate::guest::layout::{FILE_TOOL, WORKSPACE};
use crate::guest::search::{Glob, Grep};
use crate::sandbox::{Exit, Job, Streams};

pub enum Call {
    Read(Page),
    Glob(Glob),
    Grep(Grep),
    Write(Content),
    Edit(Edit),
}

impl Call {
    pub fn path(&self) -> &Path {
        match self {
            Self::Read(Page { file_path, .. })
            | Self::Write(Content { file_path, .. })
            | Self::Edit(Edit { file_path, .. }) => file_path,
            Self::Glob(Glob { path, .. }) | Self::Grep(Grep { path, .. }) => path.as_deref().unwrap_or(Path::new(".")),
        }
    }
}

impl Toolbox<'_> {
    pub(super) async fn file_tool(&self, call: Call) -> Result<Outcome> {
        let request = match call {
            Call::Read(page) => Request::Read(page),
            Call::Glob(glob) => Request::Glob(glob),
            Call::Grep(grep) => Request::Grep(grep),
            Call::Write(mut content) => {
                content.file_path = self.writable(content.file_path).await?;
                Request::Write(content)
            }
            Call::Edit(mut edit) => {
                edit.file_path = self.writable(edit.file_path).await?;
                Request::Edit(edit)
            }
        };
        let (outcome, _) = capture(self.sandbox, &mut self.start(&request)?, DEFAULT_TIMEOUT).await?;
        Ok(outcome)
    }

    fn start(&self, request: &Request) -> Result<Job<'_>> {
        let request = serde_json::to_vec(request).context("cannot encode a file tool's input")?;
        // The sandbox would redact it, and the tool would then write or find something else.
        if let Some(name) = self.scope.redactor.find(&request) {
            let finding = Finding::high("tool.secret-in-input", format!("the input holds the value of {name}"));
            return Err(self.refuse(vec![finding.fix("leave it out: no secret enters the sandbox")]));
        }
        self.sandbox.spawn_with(&[FILE_TOOL.into()], &request, Path::new(WORKSPACE), Streams::Merged)
    }

    /// The file that a write to `path` would change, if the run may change it. This tells the model early: the check
    /// of the whole change is what binds. Outside the stage, the mounts decide.
    async fn writable(&self, path: PathBuf) -> Result<PathBuf> {
        let (said, exit) = self.start(&Request::Resolve(path))?.collect().await?;
        let resolved = serde_json::from_slice::<PathBuf>(&said).ok().filter(|_| exit == Exit::SUCCESS);
        let resolved = resolved.ok_or_else(|| Error::failed("tool.bad-path", String::from_utf8_lossy(&said)))?;
        if let Ok(staged) = resolved.strip_prefix(WORKSPACE) {
            self.scope.permit.paths.check_write(staged).map_err(|finding| self.refuse(vec![finding]))?;
        }
        Ok(resolved)
    }
}
