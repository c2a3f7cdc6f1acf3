//! Hides what the scrubber holds back. It holds what could be the start of a secret, so a host that sent a guess and
//! paused could learn a secret byte by byte from what reaches the sandbox. Here the amount that is held back depends
//! on the stream alone.

use std::collections::VecDeque;

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::scope::Scope;
use crate::secret::Scrubber;

/// More than the longest spelling of one byte: wrapped hex, with each character in the deepest escapes.
const WINDOW_PER_BYTE: usize = 4096;
/// To reach past it, a guess must start with 256 bytes of the secret.
const MAX_WINDOW: usize = 1 << 20;

pub struct Paced {
    scrubber: Scrubber,
    window: usize,
    /// Scrubbed, and not yet passed on.
    ready: VecDeque<u8>,
    /// Used again for each release: fresh memory costs more than the copy into it.
    outgoing: BytesMut,
    /// The bytes that have come since the end of a record, and the latest two.
    open: usize,
    latest: [u8; 2],
}

impl Paced {
    pub fn new(scope: &Scope) -> Self {
        let window = (scope.vault.longest() * WINDOW_PER_BYTE).min(MAX_WINDOW);
        let (ready, outgoing, open, latest) = Default::default();
        Self { scrubber: scope.redactor.scrubber(), window, ready, outgoing, open, latest }
    }

    pub fn push(&mut self, piece: &[u8]) {
        let before = |at: usize| match at {
            0 => self.latest,
            1 => [self.latest[1], piece[0]],
            _ => [piece[at - 2], piece[at - 1]],
        };
        let record_end = memchr::memrchr_iter(b'\n', piece).find(|at| ends_record(before(*at)));
        self.open = record_end.map_or(self.open.saturating_add(piece.len()), |at| piece.len() - at - 1);
        self.latest = before(piece.len());
        self.ready.extend(&self.scrubber.push(piece));
    }

    /// What may be passed on now.
    pub fn release(&mut self) -> Bytes {
        let kept = self.open.min(self.window).saturating_sub(self.scrubber.held());
        let length = self.ready.len().saturating_sub(kept);
        self.outgoing.reserve(length);
        self.outgoing.put((&mut self.ready).take(length));
        self.outgoing.split().freeze()
    }

    pub fn finish(mut self) -> Bytes {
        self.ready.extend(&self.scrubber.finish());
        Vec::from(self.ready).into()
    }

    pub fn found_secret(&self) -> bool {
        self.scrubber.found().is_some()
    }
}

/// Whether a line feed after these bytes ends a server-sent event or a line of JSON. No guess stays open across one,
/// so such streams need not wait.
fn ends_record(before: [u8; 2]) -> bool {
    matches!(before, [_, b'\n' | b'}' | b']'] | [b'\n' | b'}' | b']', b'\r'])
}
