//! Claude Code's own CLI in charge of the conversation. It runs in a sandbox apart, which has no stage, no secret and
//! one way out: the `door`, behind which are the run's tools and the provider's Messages route.

mod door;
mod launch;
mod tools;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use hyper::{Method, Request, Response, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Task, agent, prompt};
use crate::config::Config;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::finding::Finding;
use crate::guest::layout;
use crate::model::{Model, Relay, Relayed, Stop};
use crate::sandbox::{Exit, Piece, Sandbox, Stream, Streams, ended, find_program};
use crate::scope::Scope;
use crate::text::random_hex;
use crate::tools::Toolbox;
use door::{Door, Knock};

const PROGRAM: &str = "claude";
/// Of each of the CLI's streams. Its last line says how it ended.
const KEPT: usize = 4 << 20;
const MAX_QUOTED: usize = 600;

pub struct ClaudeCode {
    program: PathBuf,
    pub model: Model,
}

impl ClaudeCode {
    pub fn choose(scope: &Scope, config: &Config) -> Result<Self> {
        let model = Model::for_claude_code(scope, config)?;
        Ok(Self { program: find(&scope.env, &scope.repository)?, model })
    }
}

pub fn find(env: &Env, repository: &Path) -> Result<PathBuf> {
    find_program(env, repository, PROGRAM).ok_or_else(|| {
        Error::blocked("engine.no-claude", "`engine: claude-code` needs `claude` on PATH, outside the repository")
            .fix("run `npm install -g @anthropic-ai/claude-code`")
    })
}

/// It may be dropped at any await, so `output` holds the best text so far.
pub async fn run(task: &Task<'_>, claude: &ClaudeCode, tools: &Toolbox<'_>, output: &mut Vec<u8>) -> Result<()> {
    let scope = task.scope;
    let stand_in = format!("stand-in-{}", random_hex(16));
    let system = prompt::system(task, &format!("{} {}", tools::naming(), tools.framing()));
    let (sandbox, listener) = Sandbox::start(scope, launch::setup(claude, &system, &stand_in)?).await?;
    let mut door = Door::open(listener)?;
    let (argv, folder) = (launch::command(&claude.model), Path::new(layout::WORKSPACE));
    let mut job = sandbox.spawn_with(&argv, prompt::skill(task).as_bytes(), folder, Streams::Apart)?;
    let mut talk = Talk {
        scope,
        model: &claude.model,
        relay: Relay::new(&claude.model, scope),
        offered: tools.specs().iter().map(|spec| tools::full_name(&spec.name)).collect(),
        stand_in,
        message: String::new(),
        stop: None,
        rejection: None,
    };
    let mut printed = [Vec::new(), Vec::new()];
    let exit = loop {
        tokio::select! {
            piece = job.next() => match piece? {
                Piece::Output(stream, bytes) => keep_end(&mut printed[stream as usize], &bytes),
                Piece::Ended(exit) => break exit,
            },
            // One at a time, and in order: a later call may rest on an earlier one.
            knock = door.next() => match knock {
                Knock::Http(request, answer) => drop(answer.send(talk.answer(request, output).await?)),
                Knock::Mcp(message, answer) => drop(answer.send(tools::answer(scope, tools, &message).await)),
            },
        }
    };
    scope.events.emit(ended(PROGRAM, exit));
    sandbox.stop().await;
    talk.verdict(exit, &printed[Stream::Out as usize], &printed[Stream::Err as usize])
}

fn keep_end(kept: &mut Vec<u8>, bytes: &[u8]) {
    kept.extend_from_slice(bytes);
    if kept.len() > 2 * KEPT {
        kept.drain(..kept.len() - KEPT);
    }
}

/// The CLI's dealings with the model. The run's facts come from here, not from what the CLI says of itself.
struct Talk<'a> {
    scope: &'a Scope,
    model: &'a Model,
    relay: Relay<'a>,
    offered: Vec<String>,
    stand_in: String,
    /// The text of the message under way, which a cut or a pause spreads over several replies.
    message: String,
    /// Of the latest reply.
    stop: Option<Stop>,
    /// Why the provider turned down the latest request.
    rejection: Option<Error>,
}

#[derive(Deserialize)]
struct Asked {
    model: String,
    #[serde(default)]
    tools: Vec<Value>,
    #[serde(default)]
    mcp_servers: Vec<Value>,
}

impl Talk<'_> {
    /// An error ends the run.
    async fn answer(&mut self, request: Request<Bytes>, output: &mut Vec<u8>) -> Result<Response<String>> {
        let credential = [header::AUTHORIZATION.as_str(), "x-api-key"].map(|name| request.headers().get(name));
        let is_known = credential.iter().flatten().any(|value| value.as_bytes().ends_with(self.stand_in.as_bytes()));
        if !is_known || request.method() != Method::POST || request.uri().path() != "/v1/messages" {
            return Ok(complaint(StatusCode::NOT_FOUND, "skillgate passes on POST /v1/messages alone"));
        }
        self.admit(request.body())?;
        let passed = self.relay.pass(request.uri().query(), request.headers(), request.body()).await;
        let Relayed { reply, content_type, body } = match passed {
            // The CLI may mend these, by leaving out a feature or by compacting the conversation.
            Err(error) if error.findings.iter().all(|it| matches!(&*it.rule, "model.rejected" | "model.context")) => {
                return Ok(complaint(StatusCode::BAD_REQUEST, &self.rejection.insert(error).to_string()));
            }
            passed => passed?,
        };
        self.rejection = None;
        if !matches!(self.stop.replace(reply.stop), Some(Stop::Cut | Stop::Paused)) {
            self.message.clear();
        }
        self.message.push_str(&reply.text);
        agent::keep(&self.message, output);
        if matches!(reply.stop, Stop::Refused | Stop::Unknown) {
            return Err(agent::stopped(reply.stop, &reply.reason));
        }
        if !reply.calls.is_empty() {
            self.stop = Some(Stop::ToolUse);
            // No call is run whose result the model could never be shown.
            self.relay.may_ask()?;
        }
        // The CLI turns these down itself.
        for call in reply.calls.iter().filter(|call| !self.offered.contains(&call.name)) {
            let message = format!("this run has no tool `{:.200}`", call.name);
            self.scope.events.emit(Event::Refusal(Finding::high("tool.not-permitted", message)));
        }
        Ok(response(StatusCode::OK, content_type, body))
    }

    /// Only the permit's model, and only our tools: a provider's own would reach the network unchecked.
    fn admit(&self, body: &[u8]) -> Result<()> {
        let unfit = |what: &str| {
            Error::failed("engine.bad-request", format!("Claude Code's request {what}"))
                .fix("name the model by its full, current id, and use a release of the CLI that the docs name")
        };
        let asked: Asked = serde_json::from_slice(body).map_err(|_| unfit("is not a Messages request"))?;
        if asked.model != self.model.id() {
            return Err(unfit(&format!("is for the model {:.100}, not for {}", asked.model, self.model.id())));
        }
        let is_ours = |tool: &Value| {
            tool.get("type").is_none_or(|kind| kind == "custom")
                && self.offered.iter().any(|name| tool["name"] == **name)
        };
        if !asked.mcp_servers.is_empty() || !asked.tools.iter().all(is_ours) {
            return Err(unfit("offers a tool that is not the run's"));
        }
        // With a dead MCP server the CLI carries on, and ends as if all were well.
        if self.stop.is_none() && asked.tools.len() < self.offered.len() {
            return Err(Error::failed("engine.no-tools", "Claude Code did not take up the run's tools")
                .fix("run it again; if that does not help, use a release of the CLI that the docs name"));
        }
        Ok(())
    }

    fn verdict(self, exit: Exit, out: &[u8], err: &[u8]) -> Result<()> {
        self.rejection.map_or(Ok(()), Err)?;
        let mut events = out.rsplit(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        let result = events.find(|event: &Value| event["type"] == "result").unwrap_or_default();
        // Its `subtype` says `success` of a failed login too.
        if exit != Exit::SUCCESS || result["is_error"] != false {
            let err = String::from_utf8_lossy(err);
            let words = result["result"].as_str().or(result["subtype"].as_str()).unwrap_or(err.trim());
            return Err(Error::failed("engine.failed", format!("Claude Code failed ({exit}): {words:.MAX_QUOTED$}"))
                .fix("check that `claude --version` works, and is a release that the docs name"));
        }
        match self.stop {
            Some(Stop::Finished) if !self.message.trim().is_empty() => Ok(()),
            _ => Err(Error::failed("model.empty", "Claude Code ended before the model had given a result")
                .fix("have the skill ask for less at a time, and say what its output is")),
        }
    }
}

fn complaint(status: StatusCode, message: &str) -> Response<String> {
    let body = json!({ "type": "error", "error": { "type": "invalid_request_error", "message": message } });
    response(status, "application/json", body.to_string())
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}
