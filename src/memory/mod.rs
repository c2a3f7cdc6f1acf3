//! What runs leave for each other: the day's log, and each skill's last status and output.

mod fellows;
mod log;

pub use fellows::{fellows, shared_output};
pub use log::log;

/// At most `limit` bytes of an output, with nothing in it that looks like a credential. `output` is redacted.
fn excerpt(output: &[u8], limit: usize) -> String {
    let masked = crate::changes::patch::mask_tokens(output);
    let text = String::from_utf8_lossy(&masked).replace('\0', "\u{fffd}");
    if text.len() <= limit {
        return text;
    }
    format!("{}\n[cut at {} KiB]\n", &text[..text.floor_char_boundary(limit)], limit >> 10)
}
