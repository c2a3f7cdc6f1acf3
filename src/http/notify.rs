//! What `notify` and the runner agree on. No promise rests on it: any process in the sandbox can speak it.

use serde::{Deserialize, Serialize};

/// A POST of a `Message` to this host, by way of the broker, is answered with an `Answer`.
pub const HOST: &str = "notify.invalid";
pub const MAX_TEXT_BYTES: usize = 32 << 10;

crate::words! {
    #[derive(Default)]
    Level, "severity" { #[default] Info = "info", Success = "success", Warn = "warn", Critical = "critical" }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Message {
    /// Markdown.
    pub text: String,
    pub title: String,
    pub severity: Level,
    pub link: Option<url::Url>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    /// What `notify` exits with.
    pub status: u8,
    pub lines: Vec<String>,
}
