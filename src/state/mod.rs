//! What must outlast a runner: claimed slots, effect intents and receipts, and run summaries. All of it blocks.
//!
//! The branch is as public as the repository, so it holds no text of a request or a `var`, and an output only where
//! the permit shares it.

mod branch;
mod documents;
mod folder;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::env::Env;
use crate::error::{Context, Error, Result};
use crate::git::{self, Remote, Unanswered};
use crate::github::Job;
use crate::input::Versioned;
use crate::mutex::locked;
use crate::overdue::Overdue;
use crate::pattern::{HostFacts, HostPattern};
use crate::scope::Scope;
use branch::Branch;
use folder::Folder;

pub use documents::{Attempt, ChainTry, Fate, Intent, Intents, LastOutput, SlotClaim, Slots, Standing, Summary};

const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Folder,
    Branch,
}

impl Place {
    pub fn usual(env: &Env) -> Self {
        if Job::of(env).is_some() { Self::Branch } else { Self::Folder }
    }
}

/// Whether a change must survive a loss of power. On the branch every change does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Synced,
    Cached,
}

/// One kind of thing that is kept for each skill. A skill that has none yet has the default.
pub trait Document: Serialize + DeserializeOwned + Default {
    const FOLDER: &str;
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    skill: String,
    #[serde(flatten)]
    content: T,
}

/// The store's files at one moment.
trait Files {
    fn list(&self, folder: &str) -> Result<Vec<String>>;
    fn read(&self, paths: &[String]) -> Result<Vec<Option<Vec<u8>>>>;
}

struct Edit {
    path: String,
    bytes: Vec<u8>,
    append: bool,
}

pub struct Store(Backend);

enum Backend {
    Folder(Folder),
    Branch(Box<Branch>),
}

impl Store {
    pub fn open(place: Place, env: &Env, repository: &Path, hosts: &BTreeMap<HostPattern, HostFacts>) -> Result<Self> {
        Ok(Self(match place {
            Place::Folder => Backend::Folder(Folder::of(repository)),
            Place::Branch => Backend::Branch(Box::new(Branch::open(env, Remote::origin(env, repository, hosts)?)?)),
        }))
    }

    /// For a run, which waits less for origin once it is overdue.
    pub fn until(mut self, overdue: &Overdue) -> Self {
        if let Backend::Branch(branch) = &mut self.0 {
            branch.remote = branch.remote.clone().until(overdue);
        }
        self
    }

    /// Does `work` with a run's store, off the runtime's thread. It stays open, so the next use fetches only what is new.
    pub async fn with<T: Send + 'static>(
        scope: &Arc<Scope>,
        work: impl FnOnce(&mut Self, &Scope) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let scope = scope.clone();
        let task = tokio::task::spawn_blocking(move || {
            let slot = || locked(&scope.idle_store);
            let idle = slot().take().and_then(|store| store.downcast::<Self>().ok());
            let open = || Self::open(Place::usual(&scope.env), &scope.env, scope.home(), &scope.permit.hosts);
            let mut store = match idle {
                Some(store) => store,
                None => Box::new(open()?.until(&scope.overdue)),
            };
            // After a failure it is dropped, with any lock that a killed git has left in it.
            let value = work(&mut store, &scope)?;
            *slot() = Some(store);
            Ok(value)
        });
        task.await.context("the state store stopped")?
    }

    /// The latest state. It takes no lock, and writes nothing.
    pub fn look(&mut self) -> Result<View<'_>> {
        Ok(View(match &mut self.0 {
            Backend::Folder(folder) => folder,
            Backend::Branch(branch) => {
                git::retry(|| branch.refresh())?;
                &**branch
            }
        }))
    }

    /// Keeps what `change` puts, unless it fails, and no other change comes between its reads and its writes. After a
    /// lost race `change` is called again.
    pub fn update<T>(
        &mut self,
        durability: Durability,
        title: &str,
        mut change: impl FnMut(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut decide = |files: &dyn Files| {
            let mut transaction = Transaction { view: View(files), edits: Vec::new() };
            change(&mut transaction).map(|value| (value, transaction.edits))
        };
        match &mut self.0 {
            Backend::Folder(folder) => {
                let _lock = folder.lock()?;
                let (value, edits) = decide(folder)?;
                folder.apply(&edits, durability).map(|()| value)
            }
            Backend::Branch(branch) => {
                let mut unanswered = Unanswered::default();
                git::retry(|| {
                    branch.refresh()?;
                    if let Some(value) = branch.tip.as_ref().and_then(|tip| unanswered.landed(&branch.remote, tip)) {
                        return Ok(value);
                    }
                    let (value, edits) = decide(&**branch)?;
                    if edits.is_empty() {
                        return Ok(value);
                    }
                    unanswered.push(&branch.remote, &branch.commit(&edits, title)?, branch::NAME, value)
                })
            }
        }
    }
}

pub struct View<'a>(&'a dyn Files);

impl View<'_> {
    /// Each line of the history: a skill's name and a run's summary. One that is damaged does not spoil the others.
    pub fn logged(&self) -> Result<Vec<Result<(String, Summary)>>> {
        let paths = self.0.list("runs")?;
        let mut logged = Vec::new();
        for (file, path) in self.0.read(&paths)?.iter().zip(&paths) {
            let lines = file.as_deref().unwrap_or_default().split(|byte| *byte == b'\n');
            let decoded = lines.filter(|line| !line.trim_ascii().is_empty()).map(|line| decode(path, line));
            logged.extend(decoded.map(|stored| stored.map(|stored| (stored.skill, stored.content))));
        }
        Ok(logged)
    }

    pub fn get<D: Document>(&self, skill: &str) -> Result<D> {
        self.each(&[skill])?.pop().expect("one for each skill")
    }

    /// One for each skill, in order. One that is damaged does not spoil the others.
    pub fn each<D: Document>(&self, skills: &[&str]) -> Result<Vec<Result<D>>> {
        let paths: Vec<_> = skills.iter().map(|skill| path::<D>(skill)).collect();
        let files = self.0.read(&paths)?.into_iter().zip(&paths);
        Ok(files.map(|(file, path)| file.map_or(Ok(D::default()), |file| Ok(decode(path, &file)?.content))).collect())
    }

    /// Those of every skill that has one, by its name.
    pub fn all<D: Document>(&self) -> Result<BTreeMap<String, D>> {
        let mut paths = self.0.list(D::FOLDER)?;
        paths.retain(|path| path.ends_with(".json"));
        let files = self.0.read(&paths)?.into_iter().zip(&paths).filter_map(|(file, path)| Some((file?, path)));
        files.map(|(file, path)| decode(path, &file).map(|stored| (stored.skill, stored.content))).collect()
    }
}

pub struct Transaction<'a> {
    /// As it was before the transaction.
    pub view: View<'a>,
    edits: Vec<Edit>,
}

impl Transaction<'_> {
    pub fn put<D: Document>(&mut self, skill: &str, document: &D) {
        self.edits.push(Edit { path: path::<D>(skill), bytes: encode(skill, document), append: false });
    }

    /// Adds a line to the history. A file for each day keeps both a push and a look at the latest runs small.
    pub fn log(&mut self, skill: &str, summary: &Summary) {
        let path = format!("runs/{}.jsonl", summary.finished_at.strftime("%Y-%m-%d"));
        self.edits.push(Edit { path, bytes: encode(skill, summary), append: true });
    }
}

fn path<D: Document>(skill: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    let name = utf8_percent_encode(skill, ESCAPED).to_string();
    format!("{}/{}.json", D::FOLDER, if name.len() > 200 { crate::text::sha256(skill) } else { name })
}

fn encode(skill: &str, content: impl Serialize) -> Vec<u8> {
    let stored = Stored { version: VERSION, skill: skill.to_owned(), content };
    let mut line = serde_json::to_vec(&stored).expect("documents have string keys");
    line.push(b'\n');
    line
}

fn decode<D: DeserializeOwned>(path: &str, file: &[u8]) -> Result<Stored<D>> {
    let damaged = |error| {
        Error::blocked(DAMAGED, format!("{path} in the state store cannot be read: {error}"))
            .fix("restore it; removing it makes skillgate forget what that skill has claimed or sent")
    };
    match serde_json::from_slice::<Versioned>(file).map_err(damaged)?.version {
        VERSION => serde_json::from_slice(file).map_err(damaged),
        other => {
            let message = format!("{path} in the state store has version {other}; this skillgate reads {VERSION}");
            Err(Error::blocked("state.version", message).fix("upgrade skillgate"))
        }
    }
}

const DAMAGED: &str = "state.damaged";
