//! A run that is under way, followed with no script: the page's HTML keeps arriving, a row for each new event, and
//! its last line loads the finished page.

use std::convert::Infallible;
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{Html, IntoResponse, Response};
use futures_util::{StreamExt, stream};
use maud::{Markup, html};

use super::timeline::{self, MAX_BYTES, MAX_ROWS};
use crate::dashboard::App;
use crate::history::RunFolder;
use crate::record::AUDIT_FILE;

/// Where the rows go. No text can spell it, since text is escaped.
pub const ROWS: &str = "<!--rows-->";
const PAUSE: Duration = Duration::from_millis(100);

struct Tail {
    app: Arc<App>,
    folder: RunFolder,
    offset: u64,
    rows: usize,
    is_over: bool,
}

pub fn follow(app: Arc<App>, folder: RunFolder, document: &str) -> Response {
    let (head, rest) = document.split_once(ROWS).unwrap_or((document, ""));
    let reload = html! { meta http-equiv="refresh" content="0"; };
    let rows = stream::unfold(Tail { app, folder, offset: 0, rows: 0, is_over: false }, |mut tail| async move {
        while !tail.is_over {
            let looked = tokio::task::spawn_blocking(move || (tail.look(), tail)).await.ok()?;
            tail = looked.1;
            if !looked.0.0.is_empty() {
                return Some((super::redacted(&tail.app, &looked.0), tail));
            }
            tokio::time::sleep(PAUSE).await;
        }
        None
    });
    let chunks = stream::iter([head.to_owned()]).chain(rows).chain(stream::iter([reload.0 + rest]));
    ([("x-accel-buffering", "no")], Html(Body::from_stream(chunks.map(Ok::<_, Infallible>)))).into_response()
}

impl Tail {
    /// The rows of the whole lines that have come since the last look.
    fn look(&mut self) -> Markup {
        self.is_over = !self.folder.is_running();
        if self.rows >= MAX_ROWS {
            return Markup::default();
        }
        let mut bytes = Vec::new();
        // A log that cannot be read yet has no rows. The finished page says so, if that lasts.
        let _ = self.folder.open(AUDIT_FILE).and_then(|mut log| {
            log.seek(SeekFrom::Start(self.offset))?;
            log.take(MAX_BYTES).read_to_end(&mut bytes)
        });
        let whole = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let lines: Vec<_> = whole.take(MAX_ROWS - self.rows).collect();
        self.offset += lines.iter().map(|line| line.len() as u64).sum::<u64>();
        self.rows += lines.len();
        html! { (timeline::rows(&lines)) @if self.rows >= MAX_ROWS { (timeline::cut()) } }
    }
}
