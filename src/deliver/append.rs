//! An addition that the runner itself makes to a log. It meets the same check and delivery as a run's change.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::branch::Branch;
use super::{Sent, announce, apply, blocking, keep, lock, warn_if_it_vanishes};
use crate::changes::{self, Change, Entry, Host, Version};
use crate::config::Delivery;
use crate::error::{Context, Error, Result};
use crate::scope::Scope;
use crate::stage::objects::Kind;
use crate::stage::{Folder, Node, Stage};

pub async fn append(scope: &Arc<Scope>, stage: &Arc<Stage>, run_dir: &Path, path: PathBuf, text: String) -> Result<()> {
    let (stage, run_dir) = (stage.clone(), run_dir.to_owned());
    let sent = blocking(scope, move |scope| {
        // The log is read under the lock, so that many runs at once each add to what the one before left.
        let held = lock(scope)?;
        let change = Change { entries: vec![entry(scope, path, &text)?], faults: Vec::new() };
        keep(scope, &change, &run_dir)?;
        let change = changes::check(change, &scope.permit, &scope.redactor, &Host::new(scope, &stage)?)?;
        if scope.dry_run {
            return Ok(Sent::Nothing);
        }
        if scope.permit.deliver == Delivery::Apply {
            apply::under_lock(scope, &change)?;
            warn_if_it_vanishes(scope, "in the working tree");
            return Ok(Sent::Files);
        }
        drop(held);
        let branch = Branch::checked_out(scope)?;
        match scope.permit.deliver {
            Delivery::Commit => branch.commit(&stage, &change),
            _ => branch.propose(&stage, &change),
        }
    });
    announce(scope, sent.await?).await
}

fn entry(scope: &Scope, path: PathBuf, text: &str) -> Result<Entry> {
    let (doing, mut bytes) = (format!("cannot read {}", path.display()), Vec::new());
    let before = match Folder::open(&scope.repository).and_then(|host| host.node_at(&path)).context(&doing)? {
        Node::Absent => None,
        Node::File(file, metadata) => {
            file.take(scope.permit.limits.change.0).read_to_end(&mut bytes).context(&doing)?;
            Some(Version::new(Kind::of_file(std::os::unix::fs::MetadataExt::mode(&metadata)), bytes.clone()))
        }
        _ => return Err(Error::blocked("deliver.host-edit", format!("{} is not a plain file", path.display()))),
    };
    bytes.extend(text.bytes());
    let kind = before.as_ref().map_or(Kind::of_file(0o644), |before| before.kind);
    Ok(Entry { path, before, after: Some(Version::new(kind, bytes)) })
}
