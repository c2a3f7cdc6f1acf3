//! A model that gives the same turns in each run. It parses no request, so it is never what a run waits for.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::memory;
use crate::support::model::{Turn, say};
use crate::support::{Received, Reply, Server};

pub const TASK: &str = "Do as you are told, until you are told to stop.";
/// Its output differs from it, so the last request proves that each call ran.
pub const ECHO: &str = "echo hi 4''2";
pub const ECHOED: &str = "hi 42";

pub struct Scripted {
    server: Server,
    session: Arc<Mutex<Session>>,
}

/// What the model knows of the latest run.
#[derive(Default)]
pub struct Session {
    pub requests: Vec<Vec<u8>>,
    /// The most memory at any request. It is measured only once this is set, since that takes time.
    pub peak_mib: Option<f64>,
}

impl Scripted {
    pub fn start(turns: Vec<Turn>) -> Self {
        let session = Arc::new(Mutex::new(Session::default()));
        let shared = session.clone();
        Self { server: Server::start(move |request| answer(request, &turns, &mut shared.lock().unwrap())), session }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    pub fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().unwrap()
    }

    pub fn rewind(&self) {
        *self.session() = Session::default();
    }

    #[track_caller]
    pub fn was_told(&self, text: &str, times: usize) {
        let last = String::from_utf8_lossy(self.session().requests.last().expect("the model was asked")).into_owned();
        let end = &last[last.floor_char_boundary(last.len().saturating_sub(1500))..];
        assert_eq!(last.matches(text).count(), times, "{text:?} in a request that ends: {end}");
    }
}

fn answer(request: &Received, turns: &[Turn], session: &mut Session) -> Reply {
    if request.method != "POST" || !["/v1/messages", "/v1/responses"].contains(&request.path()) {
        return Reply::new(404, "");
    }
    let number = session.requests.len();
    session.requests.push(request.body.clone());
    session.peak_mib = session.peak_mib.map(|peak| peak.max(memory::of_all()));
    match request.path() {
        "/v1/messages" => turns.get(number).unwrap_or(&say("done")).reply(number),
        _ => responses_reply(number, turns.get(number).map(|turn| &turn.0[0]["input"]["command"])),
    }
}

/// A shell call or the end, in OpenAI's Responses protocol, the only one that Codex speaks.
fn responses_reply(number: usize, command: Option<&Value>) -> Reply {
    let item = if let Some(command) = command {
        let arguments = json!({ "cmd": command, "login": false }).to_string();
        json!({ "type": "function_call", "call_id": format!("call_{number}"), "name": "exec_command", "arguments": arguments })
    } else {
        json!({ "type": "message", "role": "assistant", "id": "m", "content": [{ "type": "output_text", "text": "done" }] })
    };
    let response = json!({ "id": format!("response_{number}") });
    let events = [
        json!({ "type": "response.created", "response": response }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": response }),
    ];
    Reply::ok(events.map(|event| format!("data: {event}\n\n")).concat()).header("content-type", "text/event-stream")
}
