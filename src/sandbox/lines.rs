//! Regroups a stream into whole lines, so that no character or workflow command is split between two pieces.

/// A longer line is broken.
const MAX_LINE: usize = 64 << 10;

#[derive(Default)]
pub struct Lines {
    held: Vec<u8>,
}

impl Lines {
    /// The lines that `bytes` completes, each with its line break.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.held.extend_from_slice(bytes);
        if let Some(last) = memchr::memrchr(b'\n', bytes) {
            return self.take(self.held.len() - bytes.len() + last + 1);
        }
        if self.held.len() <= MAX_LINE {
            return String::new();
        }
        let starts_character = |at: &usize| self.held[*at] & 0xc0 != 0x80;
        let end = (self.held.len() - 4..self.held.len()).rfind(starts_character).unwrap_or(self.held.len());
        self.take(end) + "\n"
    }

    /// The last line, with a line break added, if the stream ended without one.
    pub fn finish(&mut self) -> String {
        if self.held.is_empty() { String::new() } else { self.push(b"\n") }
    }

    fn take(&mut self, length: usize) -> String {
        String::from_utf8_lossy(self.held.drain(..length).as_slice()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_line_is_broken_between_characters() {
        let (text, mut lines) = ("€".repeat(MAX_LINE), Lines::default());
        let pieces: Vec<_> = text.as_bytes().chunks(1000).map(|chunk| lines.push(chunk)).collect();
        assert!(pieces.iter().all(|piece| piece.is_empty() || piece.ends_with('\n')));
        let last = lines.finish();
        assert!(last.len() <= MAX_LINE + 1);
        assert_eq!((pieces.concat() + &last).replace('\n', ""), text);
    }
}
