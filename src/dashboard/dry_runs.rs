//! The dry runs that the dashboard starts. Each is a thread of this process, so none outlives it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::App;
use crate::error::{Context, Error, Result};
use crate::event::{Event, Stamped};
use crate::mutex::locked;
use crate::record::Interface;
use crate::run::{self, Request};

const MAX_AT_ONCE: u32 = 4;
const MAX_REMEMBERED: usize = 20;
const MAX_SHOWN_BYTES: usize = 256 << 10;
const TIME_TO_CLOSE: Duration = Duration::from_secs(10);

pub struct DryRuns {
    places: Arc<Semaphore>,
    shown: Mutex<VecDeque<(String, Arc<Mutex<Shown>>)>>,
}

/// What a dry run shows its operator, and the audit log leaves out. It is kept in memory only.
#[derive(Clone, Default)]
pub struct Shown {
    /// Titles and bodies.
    pub previews: Vec<(String, String)>,
    pub stderr: String,
    pub is_cut: bool,
    bytes: usize,
}

impl Shown {
    fn fit<'a>(&mut self, text: &'a str) -> &'a str {
        let fitting = &text[..text.floor_char_boundary(MAX_SHOWN_BYTES - self.bytes)];
        self.bytes += fitting.len();
        self.is_cut |= fitting.len() < text.len();
        fitting
    }

    fn keep(&mut self, event: &Event) {
        match event {
            _ if self.is_cut => {}
            Event::Preview { title, content: Some(content) } => {
                let preview = (self.fit(title).to_owned(), self.fit(content).to_owned());
                self.previews.push(preview);
            }
            Event::Stderr { content: Some(content) } => {
                let text = self.fit(content);
                self.stderr.push_str(text);
            }
            _ => {}
        }
    }
}

impl Default for DryRuns {
    fn default() -> Self {
        Self { places: Arc::new(Semaphore::new(MAX_AT_ONCE as usize)), shown: Mutex::default() }
    }
}

impl DryRuns {
    /// Blocks until the run has a record, and gives its id.
    pub fn start(&self, app: &App, skill: String, var: Option<String>) -> Result<String> {
        let place = self.places.clone().try_acquire_owned().map_err(|_| {
            Error::blocked("dashboard.busy", format!("{MAX_AT_ONCE} dry runs are under way already"))
                .fix("wait for one to end")
        })?;
        let plain = Request::new(&app.repository, skill, Interface::Dashboard);
        let request = Request { var, dry_run: true, grant: app.grant.clone(), ..plain };
        let (tell, told) = mpsc::channel();
        let shown = Arc::new(Mutex::new(Shown::default()));
        let (began, kept, env) = (tell.clone(), shown.clone(), app.env.clone());
        let watcher = Box::new(move |stamped: &Stamped| match &stamped.event {
            Event::Started { run, .. } => drop(began.send(Ok(run.clone()))),
            event => locked(&kept).keep(event),
        });
        // The sandbox dies with the thread that made it, so the run needs one that lasts.
        let work = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start");
            if let Err(error) = runtime.and_then(|runtime| runtime.block_on(run::run(request, &env, watcher))) {
                let _ = tell.send(Err(error));
            }
            drop(place);
        };
        std::thread::Builder::new().stack_size(8 << 20).spawn(work).context("cannot start the run")?;
        let id = told.recv().context("the run stopped before it began")??;
        let mut remembered = locked(&self.shown);
        remembered.truncate(MAX_REMEMBERED - 1);
        remembered.push_front((id.clone(), shown));
        Ok(id)
    }

    pub fn shown(&self, id: &str) -> Shown {
        locked(&self.shown)
            .iter()
            .find(|(run, _)| run == id)
            .map(|(_, shown)| locked(shown).clone())
            .unwrap_or_default()
    }

    /// Lets no more begin, and waits a little for those under way.
    pub async fn close(&self) {
        let _all = tokio::time::timeout(TIME_TO_CLOSE, self.places.acquire_many(MAX_AT_ONCE)).await;
        self.places.close();
    }
}
