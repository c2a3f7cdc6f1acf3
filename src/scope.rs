//! What every step of one run shares.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::env::Env;
use crate::error::Result;
use crate::event::{Answer, Content, Detail, Events, Payload, Said, Sent, Tokens};
use crate::finding::Finding;
use crate::http::Http;
use crate::overdue::Overdue;
use crate::permit::Permit;
use crate::secret::{Redactor, Vault};

pub struct Scope {
    /// The run's id, which is also the name of its folder.
    pub id: String,
    /// The repository on the host, as a canonical path.
    pub repository: PathBuf,
    pub permit: Permit,
    /// The run's grant, and the folder of the config that trusts it.
    pub grant: Option<(crate::grant::Stated, PathBuf)>,
    /// A dry run sends reads, and only shows all else.
    pub dry_run: bool,
    /// The schedule slot that the run serves.
    pub slot: Option<jiff::Timestamp>,
    pub env: Env,
    pub vault: Vault,
    pub redactor: Redactor,
    pub events: Events,
    pub http: Http,
    pub overdue: Overdue,
    /// The `state::Store` between two uses. That module imports this one, so its type cannot be named here.
    pub idle_store: Mutex<Option<Box<dyn Any + Send>>>,
    /// Left out of the stage, though the permit does not hide them.
    pub unstaged: crate::pattern::PathSet,
    /// Present in a replay, which sends and delivers nothing.
    pub playback: Option<Arc<dyn Playback>>,
}

/// A recording, in place of the world.
pub trait Playback: Send + Sync {
    /// The model's next reply, and what it cost.
    fn turn(&self) -> Result<(Said, Tokens, Option<f64>)>;
    fn answer(&self, sent: Sent) -> Answer;
    /// Scratch space that goes with the replay.
    fn folder(&self) -> &Path;
    /// For the sandbox.
    fn variables(&self) -> Vec<(String, String)>;
}

impl Scope {
    /// The folder whose `.skillgate` holds the run's record and the state.
    pub fn home(&self) -> &Path {
        self.playback.as_ref().map_or(&self.repository, |playback| playback.folder())
    }

    /// For what the runner asks of the world on a run's behalf, other than through the broker. A recording keeps it as
    /// a request to `skillgate://NAME`, and a replay takes the answer from there and never starts `live`.
    pub async fn taped<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        request: &str,
        live: impl Future<Output = Result<T, Finding>>,
    ) -> Result<T, Finding> {
        let sent = || Sent {
            method: "CALL".to_owned(),
            url: format!("skillgate://{name}"),
            secrets: Vec::new(),
            body: self.redactor.text(request).to_string().into(),
        };
        if let Some(playback) = &self.playback {
            let text = match playback.answer(sent()) {
                Answer::Reply { body: Payload::Text(text), .. } => text.0,
                Answer::Reply { .. } => String::new(),
                Answer::Refused(finding) | Answer::Failed(finding) => return Err(finding),
            };
            return serde_json::from_str(&text).map_err(|error| {
                Finding::high("recording.invalid", format!("the recorded answer of {name} cannot be read: {error}"))
            });
        }
        let result = live.await;
        self.events.tell(Detail::Bodies, || {
            let answer = result.as_ref().map_or_else(
                |finding| Answer::Failed(finding.clone()),
                |value| {
                    let mut value = serde_json::json!(value);
                    self.redactor.json(&mut value);
                    let body = Payload::Text(format!("{value:#}").into());
                    Answer::Reply { status: 200, headers: Vec::new(), body, broken: false }
                },
            );
            Content::Exchange { sent: sent(), answer, millis: 0 }
        });
        result
    }
}
