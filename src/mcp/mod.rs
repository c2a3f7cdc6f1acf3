//! The MCP server, on standard input and output. Nothing else is written to standard output while it runs.

mod run_skill;

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::env::Env;
use crate::error::{Context, Error, Result, Status};
use crate::secret::Redactor;
use crate::verify::{SPECS, Spec};

/// Calls that are worked on at one time. Further ones wait.
const MAX_CALLS: u32 = 4;
const MAX_MESSAGE: usize = 8 << 20;

/// What the operator starts the server with. No caller can change any of it.
pub struct Setup {
    /// Canonical.
    pub repository: PathBuf,
    pub env: Env,
    /// A grant, or a folder of them.
    pub grant: Option<PathBuf>,
    /// Called for each result, since the config may name new secrets while the server lives.
    pub redactor: Box<dyn Fn() -> Redactor + Send + Sync>,
}

#[derive(Clone)]
struct Server {
    setup: Arc<Setup>,
    uploads: Arc<run_skill::UsedUrls>,
    turns: Arc<Semaphore>,
    /// Ends every run.
    gone: CancellationToken,
}

/// Serves until the client goes away or a signal comes, and then until each run has left its record.
pub async fn serve(setup: Setup) -> Result<()> {
    let (closing, turns) = (CancellationToken::new(), Arc::new(Semaphore::new(MAX_CALLS as usize)));
    // A run's handlers outlast it, so without its own the server would be deaf to signals after the first.
    #[cfg(unix)]
    {
        let (mut signals, on_signal) = (crate::run::Signals::listen()?, closing.clone());
        tokio::spawn(async move {
            signals.next().await;
            on_signal.cancel();
        });
    }
    let gone = closing.child_token();
    let server = Server { setup: setup.into(), uploads: Arc::default(), turns: turns.clone(), gone: gone.clone() };
    let overlong = CancellationToken::new();
    let transport = (standard_input(gone.clone(), overlong.clone()), tokio::io::stdout());
    let ended = match server.serve_with_ct(transport, closing.child_token()).await {
        Ok(running) => running.waiting().await.map(drop).context("the server stopped"),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
        Err(error) => Err(error).context("the client did not start an MCP session"),
    };
    closing.cancel();
    drop(turns.acquire_many(MAX_CALLS).await);
    if overlong.is_cancelled() {
        let message = format!("a message from the client is over the limit of {} MiB", MAX_MESSAGE >> 20);
        return Err(Error::invalid("mcp.message-too-large", message).fix("pass a file's path, not its content"));
    }
    ended
}

/// Read by a thread of its own: tokio's would keep the process alive for as long as a read is pending.
fn standard_input(gone: CancellationToken, overlong: CancellationToken) -> impl AsyncRead + Send + Unpin {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    std::thread::spawn(move || {
        let (_at_the_end, mut buffer) = (gone.drop_guard(), [0; 16 << 10]);
        let mut line = 0;
        loop {
            match io::stdin().read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(count @ 1..) => {
                    let chunk = &buffer[..count];
                    if line + memchr::memchr(b'\n', chunk).unwrap_or(count) > MAX_MESSAGE {
                        return overlong.cancel();
                    }
                    line = memchr::memrchr(b'\n', chunk).map_or(line + count, |end| count - end - 1);
                    if sender.blocking_send(Bytes::copy_from_slice(chunk)).is_err() {
                        return;
                    }
                }
                _ => return,
            }
        }
    });
    let chunks =
        futures_util::stream::poll_fn(move |task| receiver.poll_recv(task).map(|chunk| chunk.map(io::Result::Ok)));
    tokio_util::io::StreamReader::new(chunks)
}

/// `skill-lint@1` is `skill_lint_v1`: clients allow few characters in a tool's name.
fn tool_name(spec: &Spec) -> String {
    spec.id.replace('-', "_").replace('@', "_v")
}

fn tool(name: String, about: &'static str, mut schema: schemars::Schema, annotations: ToolAnnotations) -> Tool {
    // Those are the Rust type's.
    let schema = schema.ensure_object();
    schema.retain(|key, _| key != "title" && key != "description");
    Tool::new(name, about, schema.clone()).with_annotations(annotations)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("skillgate", env!("CARGO_PKG_VERSION")))
            .with_instructions("Each result states its profile. Only one of the verification profile is evidence.")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let harmless = || ToolAnnotations::new().read_only(true).idempotent(true).open_world(false);
        let checks = SPECS.iter().map(|spec| tool(tool_name(spec), spec.about, (spec.input_schema)(), harmless()));
        let acts = ToolAnnotations::new().read_only(false).destructive(true).open_world(true);
        let run = tool(run_skill::NAME.to_owned(), run_skill::ABOUT, schemars::schema_for!(run_skill::Arguments), acts);
        Ok(ListToolsResult::with_all_items(checks.chain([run]).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let spec = SPECS.iter().find(|spec| tool_name(spec) == request.name);
        if spec.is_none() && request.name != run_skill::NAME {
            return Err(ErrorData::invalid_params("there is no such tool", None));
        }
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let turn = context.ct.run_until_cancelled(self.turns.clone().acquire_owned()).await;
        let turn = turn.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?;
        let (server, cancel) = (self.clone(), self.gone.child_token());
        // The work has a thread of its own, so that it ends in order even if this call is dropped.
        let _if_dropped = cancel.clone().drop_guard();
        let cancelled = cancel.clone();
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let mut result = match spec {
                Some(spec) => json!(spec.run(&server.setup.repository, arguments)),
                None => run_skill::call(&server.setup, &server.uploads, arguments, cancelled),
            };
            (server.setup.redactor)().json(&mut result);
            result
        });
        let result = context.ct.run_until_cancelled(work).await.and_then(Result::ok);
        let result = result.ok_or_else(|| ErrorData::internal_error("the call did not end", None))?;
        // A check that finds something has worked. A run that fails has not.
        let is_answer =
            result["status"] == json!(Status::Ok) || spec.is_some() && result["status"] == json!(Status::Failed);
        Ok(if is_answer { CallToolResult::structured(result) } else { CallToolResult::structured_error(result) }.into())
    }
}
