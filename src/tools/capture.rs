//! Caps a tool's output to its head and tail, and keeps the whole in a file that the model can read.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use tokio::time::sleep;

use super::Outcome;
use crate::error::Result;
use crate::sandbox::{Exit, Job, Piece, Sandbox};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_mins(2);
/// Of the head, and of the tail.
const HALF: usize = 15_000;
const MAX_KEPT: u64 = 64 << 20;

/// Runs a job to its end, or kills it at `timeout`.
pub async fn capture(sandbox: &Sandbox, job: &mut Job<'_>, timeout: Duration) -> Result<(Outcome, Exit)> {
    let (mut capture, mut is_late) = (Capture::new(sandbox), false);
    let mut deadline = std::pin::pin!(sleep(timeout));
    let exit = loop {
        tokio::select! {
            biased;
            () = &mut deadline, if !is_late => {
                is_late = true;
                job.kill();
            }
            piece = job.next() => match piece? {
                Piece::Output(_, bytes) => capture.push(&bytes),
                Piece::Ended(exit) => break exit,
            },
        }
    };
    let mut outcome = Outcome { is_error: exit != Exit::SUCCESS, ..capture.finish() };
    if is_late && exit == Exit::KILLED {
        outcome.remarks.push(format!("It was stopped at its timeout of {} ms.", timeout.as_millis()));
    }
    Ok((outcome, exit))
}

/// It takes text that is already redacted, so no cut can split a secret.
pub struct Capture<'a> {
    sandbox: &'a Sandbox,
    /// All of it while it fits, and then the head and the tail.
    ends: Vec<u8>,
    total: u64,
    whole: Option<Kept>,
}

struct Kept {
    /// Absent once it is full.
    file: Option<File>,
    path: String,
    bytes: u64,
}

impl<'a> Capture<'a> {
    pub fn new(sandbox: &'a Sandbox) -> Self {
        Self { sandbox, ends: Vec::new(), total: 0, whole: None }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let did_fit = self.total <= 2 * HALF as u64;
        self.total += bytes.len() as u64;
        self.ends.extend_from_slice(bytes);
        if self.ends.len() <= 2 * HALF {
            return;
        }
        if did_fit {
            let file = self.sandbox.create_file("output").ok();
            self.whole = file.map(|(file, path)| Kept { file: Some(file), path, bytes: 0 });
        }
        if let Some(whole) = &mut self.whole {
            whole.add(if did_fit { &self.ends } else { bytes });
        }
        self.ends.drain(HALF..self.ends.len() - HALF);
    }

    pub fn finish(self) -> Outcome {
        let Self { ends, total, whole, .. } = self;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut outcome = Outcome { data: text(&ends), remarks: Vec::new(), is_error: false, bytes: total };
        if total > ends.len() as u64 {
            let (head, tail) = (text(&ends[..HALF]), text(&ends[HALF..]));
            let (head, tail) = (head.trim_end_matches('\u{fffd}'), tail.trim_start_matches('\u{fffd}'));
            outcome.data = format!("{head}\n[{} bytes are left out here.]\n{tail}", total - ends.len() as u64);
            outcome.remarks.push(match whole {
                Some(Kept { path, bytes, .. }) if bytes == total => format!("All {total} bytes are in {path}."),
                Some(Kept { path, bytes, .. }) => format!("The first {bytes} of {total} bytes are in {path}."),
                None => "There was no room in /tmp to keep the rest.".to_owned(),
            });
        }
        outcome
    }
}

impl Kept {
    /// The file is in memory, so a write never waits.
    fn add(&mut self, bytes: &[u8]) {
        let fitting = &bytes[..bytes.len().min((MAX_KEPT - self.bytes) as usize)];
        match self.file.as_mut().map(|file| file.write_all(fitting)) {
            Some(Ok(())) => self.bytes += fitting.len() as u64,
            _ => self.file = None,
        }
    }
}
