//! A change in the form that `git apply` takes, with no secret in it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::{Change, Item, Version};
use crate::error::{Context, Result};
use crate::secret::{Redactor, formats};
use crate::stage::objects::{blob_id, zlib};

/// A larger file is given whole, as a binary one is.
const MAX_TEXT: u64 = 8 << 20;
/// After this the differences are still right, and no longer the shortest.
const DIFF_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Patch {
    pub whole: String,
    /// Without the content of binary files.
    pub readable: String,
}

impl Patch {
    pub fn of(change: &Change, redactor: &Redactor) -> Result<Self> {
        let mut writer = Writer { patch: Self::default(), redactor, deadline: Instant::now() + DIFF_TIME };
        for item in change.items() {
            if item.before.zip(item.after).is_some_and(|(before, after)| before.is_link() != after.is_link()) {
                writer.item(&Item { after: None, ..item })?;
                writer.item(&Item { before: None, ..item })?;
            } else {
                writer.item(&item)?;
            }
        }
        Ok(writer.patch)
    }
}

struct Writer<'a> {
    patch: Patch,
    redactor: &'a Redactor,
    deadline: Instant,
}

impl Writer<'_> {
    fn item(&mut self, item: &Item) -> Result<()> {
        let (old, new) = (self.name("a/", item.from.unwrap_or(item.path)), self.name("b/", item.path));
        self.line(&format!("diff --git {old} {new}"));
        match (item.before.map(|before| before.kind as u32), item.after.map(|after| after.kind as u32)) {
            (None, Some(mode)) => self.line(&format!("new file mode {mode:o}")),
            (Some(mode), None) => self.line(&format!("deleted file mode {mode:o}")),
            (Some(old), Some(new)) if old != new => self.line(&format!("old mode {old:o}\nnew mode {new:o}")),
            _ => {}
        }
        if let Some(from) = item.from {
            self.line(&format!("rename from {}\nrename to {}", self.name("", from), self.name("", item.path)));
        }
        if item.before.map(|before| before.id) == item.after.map(|after| after.id) {
            return Ok(());
        }

        // Each side is redacted whole: in a patch, a secret of several lines is broken up by the marks.
        let is_short = item.before.iter().chain(&item.after).all(|version| version.size() <= MAX_TEXT);
        let (before, after) = (self.content(item.before.filter(|_| is_short))?, self.content(item.after)?);
        let (Some(before), Some(after)) = (text(&before), text(&after).filter(|_| is_short)) else {
            let ids = [item.before.map(|before| before.id), item.after.map(|_| blob_id(&after))];
            return self.binary(&ids.map(|id| hex::encode(id.unwrap_or_default())).join(".."), &after);
        };
        if before != after {
            // The tab ends a name that has spaces in it.
            let side = |name: String, version: Option<_>| match version {
                Some(_) if name.contains(' ') => name + "\t",
                Some(_) => name,
                None => "/dev/null".to_owned(),
            };
            self.line(&format!("--- {}\n+++ {}", side(old, item.before), side(new, item.after)));
            self.hunks(before, after);
        }
        Ok(())
    }

    fn hunks(&mut self, before: &str, after: &str) {
        // To git, only a line feed ends a line.
        let [before, after] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let diff = similar::TextDiff::configure().deadline(self.deadline).diff_slices(&before, &after);
        for hunk in diff.unified_diff().iter_hunks() {
            self.line(&hunk.header().to_string());
            for change in hunk.iter_changes() {
                match change.value().strip_suffix('\n') {
                    Some(line) => self.line(&format!("{}{line}", change.tag())),
                    None => self.line(&format!("{}{}\n\\ No newline at end of file", change.tag(), change.value())),
                }
            }
        }
    }

    fn binary(&mut self, ids: &str, content: &[u8]) -> Result<()> {
        const LENGTHS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        const DIGITS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
        self.patch.readable += &format!("Binary or large file, now {} bytes\n", content.len());
        let (whole, mut stream) = (&mut self.patch.whole, Vec::new());
        zlib(content, content.len() as u64, |bytes| std::io::Write::write_all(&mut stream, bytes))
            .context("cannot write the patch")?;
        *whole += &format!("index {ids}\nGIT binary patch\nliteral {}\n", content.len());
        for line in stream.chunks(LENGTHS.len()) {
            whole.push(LENGTHS[line.len() - 1].into());
            for group in line.chunks(4) {
                let number = u32::from_be_bytes(std::array::from_fn(|at| group.get(at).copied().unwrap_or(0)));
                whole.extend((0..5).rev().map(|power| char::from(DIGITS[(number / 85u32.pow(power) % 85) as usize])));
            }
            whole.push('\n');
        }
        whole.push('\n');
        Ok(())
    }

    fn content(&self, version: Option<&Version>) -> Result<Vec<u8>> {
        Ok(version.map(Version::bytes).transpose()?.map(|bytes| self.redact(&bytes)).unwrap_or_default())
    }

    fn redact(&self, bytes: &[u8]) -> Vec<u8> {
        mask_tokens(&self.redactor.bytes(bytes))
    }

    /// Quoted as git does it, where it must be.
    fn name(&self, prefix: &str, path: &Path) -> String {
        let bytes = self.redact(path.as_os_str().as_bytes());
        let escape = |&byte: &u8| match byte {
            b'"' | b'\\' => format!("\\{}", char::from(byte)),
            b' '..=b'~' => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        let name: String = bytes.iter().map(escape).collect();
        if name.len() == bytes.len() { format!("{prefix}{name}") } else { format!("\"{prefix}{name}\"") }
    }

    fn line(&mut self, line: &str) {
        for text in [&mut self.patch.whole, &mut self.patch.readable] {
            text.extend([line, "\n"]);
        }
    }
}

fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// `bytes` without the tokens of well-known formats.
pub fn mask_tokens(bytes: &[u8]) -> Vec<u8> {
    let (mut masked, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for token in formats::find(bytes) {
        if token.range.start >= done {
            masked.extend(&bytes[done..token.range.start]);
            masked.extend(format!("[redacted:{}]", token.kind).bytes());
        }
        done = done.max(token.range.end);
    }
    masked.extend(&bytes[done..]);
    masked
}
