//! What a model can do, and the checks around each call.

mod bash;
mod capture;
mod files;
mod mcp;
mod own;
mod screen;
mod specs;
mod web_fetch;
mod web_search;

use std::time::Instant;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::broker::Broker;
use crate::effects::Ledger;
use crate::error::{Error, Result, Status};
use crate::event::Event;
use crate::finding::{Finding, Lack};
use crate::model::Model;
use crate::permit::Tool;
use crate::sandbox::Sandbox;
use crate::scope::Scope;
use crate::secret::Redacted;
use crate::skill::Skill;
use crate::text::{commas, shortened};
use capture::Capture;
use screen::{Frame, screen};

pub use bash::analyzer;
pub use mcp::VERSION as MCP_VERSION;

const MAX_SUBJECT: usize = 200;
const MAX_ERROR: usize = 8000;

pub struct Toolbox<'a> {
    scope: &'a Scope,
    sandbox: &'a Sandbox,
    broker: &'a Broker,
    skill: &'a Skill,
    shell: bash::Shell<'a>,
    frame: Frame,
    servers: mcp::Servers<'a>,
    searcher: web_search::Searcher<'a>,
}

/// A tool as a model is told of it.
#[derive(Clone)]
pub struct Spec {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}

/// What goes back to the model: capped, redacted, screened and framed.
pub struct Reply {
    pub text: Redacted,
    pub is_error: bool,
}

/// A call that has been read and has done nothing yet.
enum Call {
    Bash(bash::Call),
    File(files::Call),
    Fetch(String),
    Search(web_search::Input),
    Mcp(mcp::Call),
}

/// What a tool brought back.
struct Outcome {
    /// Redacted and capped, and not to be trusted.
    data: String,
    /// The runner's own words, which follow the frame.
    remarks: Vec<String>,
    is_error: bool,
    /// Before the cap.
    bytes: u64,
}

impl<'a> Toolbox<'a> {
    pub fn new(scope: &'a Scope, sandbox: &'a Sandbox, broker: &'a Broker, skill: &'a Skill) -> Self {
        let (shell, servers, searcher) = Default::default();
        Self { scope, sandbox, broker, skill, shell, frame: Frame::new(), servers, searcher }
    }

    /// Adds the permit's MCP servers, and the search of the model's provider.
    pub async fn connect(mut self, ledger: &'a Ledger, model: &'a Model) -> Result<Self> {
        self.searcher.model = Some(model);
        if self.scope.permit.tools.contains(&Tool::Bash) {
            self.shell.prepare(self.sandbox);
        }
        self.connect_servers(ledger).await?;
        Ok(self)
    }

    /// The permit's tools.
    pub fn specs(&self) -> Vec<Spec> {
        self.scope.permit.tools.iter().copied().map(specs::of).chain(self.servers.specs()).collect()
    }

    /// What the system prompt must say about how results are framed.
    pub fn framing(&self) -> String {
        self.frame.explanation()
    }

    /// Makes one call, and emits its events. A refusal or a bad input is a reply that says why.
    pub async fn call(&self, id: &str, name: &str, input: &Value) -> Reply {
        let (began, events) = (Instant::now(), &self.scope.events);
        let (id, tool) = (self.cut(id, MAX_SUBJECT), self.cut(name, MAX_SUBJECT));
        let call = self.read(&tool, input);
        let subject = call.as_ref().map_or(String::new(), |call| self.cut(&call.subject(), MAX_SUBJECT));
        events.emit(Event::ToolCall { id: id.clone(), tool: tool.clone(), subject, content: Some(input.clone()) });
        // Any other refusal can quote where a server or a link led, and a failure what a server or the sandbox said.
        let refuses_by_input_alone = matches!(call, Err(_) | Ok(Call::Bash(_)));
        let outcome = match call {
            Ok(Call::Bash(call)) => self.bash(call).await,
            Ok(Call::File(call)) => self.file_tool(call).await,
            Ok(Call::Fetch(url)) => self.fetch(&url).await,
            Ok(Call::Search(input)) => self.search(input).await,
            Ok(Call::Mcp(call)) => self.mcp(call).await,
            Err(error) if error.status == Status::Blocked => Err(self.refuse(error.findings)),
            Err(error) => Err(error),
        };
        let (text, is_error, bytes) = match outcome {
            Ok(outcome) => (self.present(&tool, &outcome), outcome.is_error, outcome.bytes),
            Err(error) => {
                let text = self.screened(&tool, &self.cut(&error.to_string(), MAX_ERROR));
                let is_own = refuses_by_input_alone && error.status != Status::Failed;
                (if is_own { text } else { self.frame.wrap(&text) }, true, 0)
            }
        };
        let (text, millis) = (self.scope.redactor.text(&text), began.elapsed().as_millis() as u64);
        events.emit(Event::ToolResult { id, tool, ok: !is_error, bytes, millis, content: Some(text.to_string()) });
        Reply { text, is_error }
    }

    fn read(&self, name: &str, input: &Value) -> Result<Call> {
        #[derive(Deserialize)]
        struct Fetch {
            url: String,
        }

        if let Some(call) = self.servers.read(name, input) {
            return call.map(Call::Mcp);
        }
        let tools = &self.scope.permit.tools;
        let Some(tool) = name.parse().ok().filter(|tool| tools.contains(tool)) else {
            let finding = Finding::high("tool.not-permitted", format!("this run has no tool `{name}`"))
                .fix(format!("use one of: {}", commas(self.specs().iter().map(|spec| &spec.name))));
            return Err(Error::new(Status::Blocked, finding.lacking(Lack::Tool { name: name.to_owned() })));
        };
        Ok(match tool {
            Tool::Bash => Call::Bash(self.shell.read(self.scope, parse(input)?)?),
            Tool::Read => Call::File(files::Call::Read(parse(input)?)),
            Tool::Glob => Call::File(files::Call::Glob(parse(input)?)),
            Tool::Grep => Call::File(files::Call::Grep(parse(input)?)),
            Tool::Write => Call::File(files::Call::Write(parse(input)?)),
            Tool::Edit => Call::File(files::Call::Edit(parse(input)?)),
            Tool::WebFetch => Call::Fetch(parse::<Fetch>(input)?.url),
            Tool::WebSearch => Call::Search(parse(input)?),
        })
    }

    async fn fetch(&self, url: &str) -> Result<Outcome> {
        Ok(self.outcome_of(&web_fetch::fetch(self.broker, url).await?))
    }

    fn outcome_of(&self, text: &str) -> Outcome {
        let mut capture = Capture::new(self.sandbox);
        capture.push(self.scope.redactor.text(text).as_bytes());
        capture.finish()
    }

    fn refuse(&self, findings: Vec<Finding>) -> Error {
        findings.iter().for_each(|finding| self.scope.events.emit(Event::Refusal(finding.clone())));
        Error { status: Status::Blocked, findings }
    }

    fn present(&self, tool: &str, outcome: &Outcome) -> String {
        let data = self.screened(tool, &outcome.data);
        outcome.remarks.iter().fold(self.frame.wrap(&data), |text, remark| text + "\n" + remark)
    }

    fn screened(&self, tool: &str, text: &str) -> String {
        let screened = screen(text);
        if !screened.rules.is_empty() && own::is_own(text, self.skill, &self.scope.repository) {
            return text.to_owned();
        }
        for rule in screened.rules {
            self.scope.events.emit(Event::Screened { tool: tool.to_owned(), rule: rule.to_owned() });
        }
        screened.text
    }

    /// Redacts first, so that the cut cannot leave part of a secret.
    fn cut(&self, text: &str, bytes: usize) -> String {
        shortened(&self.scope.redactor.text(text), bytes)
    }
}

impl Call {
    /// For the audit log, so it holds no body and no query.
    fn subject(&self) -> String {
        match self {
            Self::Bash(call) => call.subject(),
            Self::File(call) => call.path().display().to_string(),
            Self::Search(_) | Self::Mcp(_) => String::new(),
            Self::Fetch(url) => {
                url::Url::parse(url).ok().and_then(|url| Some(url.host_str()?.into())).unwrap_or_default()
            }
        }
    }
}

fn parse<T: DeserializeOwned>(input: &Value) -> Result<T> {
    T::deserialize(input).map_err(|error| bad_input(&error.to_string()))
}

fn bad_input(cause: &str) -> Error {
    Error::invalid("tool.bad-input", format!("the input is not valid: {cause}")).fix("follow the tool's schema")
}
