//! A run's folder, which only its owner can read.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::audit::AuditLog;
use super::{AUDIT_FILE, OUTPUT_FILE, RECORD_FILE, Record, Tally};
use crate::error::{Context, Error, Result, Status};
use crate::event::Event;
use crate::mutex::locked;
use crate::private::{private_folder, write_private};
use crate::scope::Scope;
use crate::text::sha256;

/// Room that is set aside at the start, so that a disk which fills up still takes the final record.
const RESERVE: usize = 64 << 10;

/// Keeps a run's record, from its start to its end.
pub struct Recorder {
    scope: Arc<Scope>,
    folder: PathBuf,
    record: Record,
    views: Arc<Mutex<Views>>,
    lost: Arc<tokio::sync::Notify>,
    /// The folder, locked: that tells a run which is under way from one that was killed.
    _alive: File,
    reserve: Option<File>,
}

struct Views {
    /// Absent once the record is closed.
    audit: Option<AuditLog>,
    tally: Tally,
    fault: Option<Error>,
}

impl Recorder {
    /// Writes the start record, and from then on logs each event.
    pub fn start(scope: Arc<Scope>, record: Record) -> Result<Self> {
        let path = format!("runs/{}", scope.id);
        let begun = scope.home().join(".skillgate").join(&path);
        let started = private_folder(scope.home(), &path).and_then(|folder| Self::start_in(folder, scope, record));
        started.inspect_err(|_| drop(std::fs::remove_dir_all(begun)))
    }

    fn start_in(folder: PathBuf, scope: Arc<Scope>, record: Record) -> Result<Self> {
        let reserve =
            tempfile::tempfile_in(&folder).and_then(|mut file| file.write_all(&vec![0; RESERVE]).map(|()| file));
        let reserve = Some(reserve.context(format_args!("cannot keep a record in {}", folder.display()))?);
        let _alive = File::open(&folder).and_then(|file| file.lock().map(|()| file)).context("cannot lock the run")?;
        let log = File::options().append(true).create_new(true).mode(0o600).open(folder.join(AUDIT_FILE));
        let audit = Some(AuditLog::new(log.context("cannot start the audit log")?));
        let views = Arc::new(Mutex::new(Views { audit, tally: Tally::default(), fault: None }));
        let mut recorder = Self { scope, folder, record, views: views.clone(), lost: Arc::default(), _alive, reserve };
        recorder.save()?;
        let lost = recorder.lost.clone();
        recorder.scope.events.subscribe(move |stamped| {
            let mut views = locked(&views);
            views.tally.count(&stamped.event);
            if let Some(Err(fault)) =
                views.audit.as_mut().map(|log| log.append(stamped).context("cannot write the audit log"))
            {
                views.fault.get_or_insert(fault);
                lost.notify_one();
            }
        });
        let Scope { id, permit, dry_run, events, .. } = &*recorder.scope;
        events.emit(Event::Started { run: id.clone(), skill: permit.skill.clone(), dry_run: *dry_run });
        Ok(recorder)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn set_commit(&mut self, commit: Option<String>) {
        self.record.commit = commit;
    }

    /// Resolves only if an event could not be logged: a run that is not audited must not go on.
    pub async fn lost(&self) -> Error {
        loop {
            self.lost.notified().await;
            if let Some(fault) = locked(&self.views).fault.clone() {
                return fault;
            }
        }
    }

    /// Writes the output, closes the audit log and writes the final record. `output` is already redacted.
    pub fn finish(&mut self, ending: Result<()>, output: &[u8]) -> Result<()> {
        self.record.output.sha256 = sha256(output);
        let kept = write_private(&self.folder.join(OUTPUT_FILE), output);
        self.reserve = None;
        if kept.is_err() {
            self.record.output.sha256 = sha256("");
            let _ = write_private(&self.folder.join(OUTPUT_FILE), b"");
        }
        let fault = locked(&self.views).fault.take();
        self.set_ending(ending.and(kept).and(fault.map_or(Ok(()), Err)));
        self.scope.events.emit(Event::Finished { status: self.record.status, reason: self.record.reason.clone() });
        let mut views = locked(&self.views);
        self.record.tally = std::mem::take(&mut views.tally);
        self.record.audit = views.audit.take().map(|log| log.chain).unwrap_or_default();
        drop(views);
        self.record.finished_at = Some(jiff::Timestamp::now());
        self.save()
    }

    /// For a step that needs the final record, and then fails.
    pub fn overturn(&mut self, error: Error) -> Result<()> {
        self.set_ending(Err(error));
        self.save()
    }

    fn set_ending(&mut self, ending: Result<()>) {
        let error = ending.err();
        self.record.status = error.as_ref().map_or(Status::Ok, |error| error.status);
        self.record.reason = error.as_ref().map(super::reason);
        self.record.findings = error.map(|error| error.findings).unwrap_or_default();
    }

    fn save(&mut self) -> Result<()> {
        self.record = self.record.redacted(&self.scope.redactor)?;
        let mut text = serde_json::to_vec_pretty(&self.record).context("cannot encode the record")?;
        text.push(b'\n');
        write_private(&self.folder.join(RECORD_FILE), &text)
    }
}
