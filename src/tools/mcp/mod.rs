//! The tools of the permit's MCP servers. Each is a read or a listed effect, or it is not called.

mod client;
mod fit;
mod listing;
mod remote;
mod stdio;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Outcome, Spec, Toolbox, bad_input};
use crate::effects::{Act, Decision, Ledger};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::finding::{Finding, Lack, Severity};
use crate::permit::{McpServer, ToolRule, undefined_mcp_server};
use crate::state::Fate;
use crate::text::commas;
use client::{Client, Failure};

pub use client::VERSION;

const MAX_OFFERED: usize = 120;
const MAX_NAMED: usize = 40;

#[derive(Default)]
pub struct Servers<'a> {
    clients: Vec<(&'a str, Mutex<Client<'a>>)>,
    tools: Vec<Tool>,
    ledger: Option<&'a Ledger>,
}

struct Tool {
    /// An index into `clients`.
    client: usize,
    /// As its server knows it.
    name: String,
    /// Absent where the operator has not listed it. Then the model is not told of it.
    rule: Option<ToolRule>,
    spec: Spec,
    aliases: fit::Aliases,
}

pub struct Call {
    tool: usize,
    arguments: Value,
}

impl Servers<'_> {
    pub fn specs(&self) -> impl Iterator<Item = Spec> {
        self.tools.iter().filter(|tool| tool.rule.is_some()).map(|tool| tool.spec.clone())
    }

    /// Absent where no server has a tool of that name.
    pub fn read(&self, name: &str, input: &Value) -> Option<Result<Call>> {
        let tool = self.tools.iter().position(|tool| tool.spec.name == name)?;
        let arguments = input.as_object().map(|input| fit::arguments(input, &self.tools[tool].aliases));
        Some(arguments.map(|arguments| Call { tool, arguments }).ok_or_else(|| bad_input("not an object")))
    }
}

impl<'a> Toolbox<'a> {
    /// Starts or reaches each server, and learns its tools. It fails if one that is not optional cannot be had.
    pub(super) async fn connect_servers(&mut self, ledger: &'a Ledger) -> Result<()> {
        self.servers.ledger = Some(ledger);
        let (scope, this) = (self.scope, &*self);
        let opening =
            scope.permit.mcp.iter().map(|(name, server)| async move { (name, server, this.open(name, server).await) });
        for (name, server, opened) in futures_util::future::join_all(opening).await {
            match opened {
                Ok((client, listed)) => self.adopt(name, client, &listed),
                Err(error) if !server.optional => return Err(error),
                // The permit's findings have said so.
                Err(_) if server.way.is_none() => {}
                Err(error) => error.findings.into_iter().for_each(|finding| {
                    scope.events.emit(Event::Notice(Finding { severity: Severity::Medium, ..finding }));
                }),
            }
        }
        if self.servers.specs().count() > MAX_OFFERED {
            return Err(Error::blocked("mcp.too-many", format!("the run would have over {MAX_OFFERED} MCP tools"))
                .fix("name fewer under `mcp.SERVER.reads` in skillgate.yml"));
        }
        Ok(())
    }

    async fn open(&self, name: &'a str, server: &'a McpServer) -> Result<(Client<'a>, Vec<Value>)> {
        let way = server.way.as_ref();
        let way = way.ok_or_else(|| Error::new(crate::error::Status::Blocked, undefined_mcp_server(name, false)))?;
        let mut client = Client::new(name, server, way, self.scope, self.sandbox, self.broker)?;
        client.initialize().await?;
        let listed = client.tools().await?;
        Ok((client, listed))
    }

    fn adopt(&mut self, server: &'a str, client: Client<'a>, listed: &[Value]) {
        let (permit, index) = (&self.scope.permit, self.servers.clients.len());
        self.servers.clients.push((server, Mutex::new(client)));
        let mut withheld = Vec::new();
        for (name, listed) in listed.iter().filter_map(|listed| Some((listed["name"].as_str()?, listed))) {
            let known = &self.servers.tools;
            if known.iter().any(|tool| tool.client == index && tool.name == name) {
                continue;
            }
            let shown = fit::name(server, name, |shown| known.iter().any(|tool| tool.spec.name == shown));
            let rule = permit.mcp_rule(server, name);
            withheld.extend(rule.is_none().then(|| self.cut(name, fit::MAX_NAME)));
            // What the model never reads cannot mislead it, so it is not screened.
            let (spec, aliases) = self.spec(shown, if rule.is_some() { listed } else { &Value::Null });
            self.servers.tools.push(Tool { client: index, name: name.to_owned(), rule, spec, aliases });
        }
        let notice = |severity, rule, message, fix: String| {
            self.scope.events.emit(Event::Notice(Finding::new(severity, rule, message).fix(fix)));
        };
        let has = |name: &str| listed.iter().any(|listed| listed["name"] == name);
        for tool in
            permit.effects.iter().filter_map(|rule| rule.mcp()).filter(|it| it.server == server && !has(&it.tool))
        {
            let message = format!("`effects` lists {tool}, and the server has no such tool");
            notice(Severity::Medium, "mcp.no-such-tool", message, "correct its name in skillgate.yml".to_owned());
        }
        if !withheld.is_empty() {
            let severity = if withheld.len() == listed.len() { Severity::Medium } else { Severity::Low };
            let (count, names) = (withheld.len(), commas(withheld.iter().take(MAX_NAMED)));
            let message = format!("{count} tools of `{server}` are not listed, so not offered: {names}");
            notice(severity, "mcp.unlisted", message, self.how_to_list(server, "TOOL"));
        }
    }

    fn how_to_list(&self, server: &str, tool: &str) -> String {
        format!(
            "if it is meant, the operator adds under `skills.{}` in skillgate.yml: \
             `effects: [{{ mcp: {server}/{tool}, kind: send, max-per-run: 1 }}]`, with the true kind; \
             if it changes nothing, its name goes in `mcp.{server}.reads`",
            self.scope.permit.skill
        )
    }

    pub(super) async fn mcp(&self, Call { tool, mut arguments }: Call) -> Result<Outcome> {
        let Tool { client, name, rule, .. } = &self.servers.tools[tool];
        let (server, client) = &self.servers.clients[*client];
        let title = format!("mcp {server}/{name}");
        let (Some(rule), Some(ledger)) = (rule, self.servers.ledger) else {
            let entry = json!({ "mcp": format!("{server}/{name}"), "kind": "send" });
            let message = format!("{title} may change the outside world, and is not a listed effect");
            return Err(self.refuse(vec![
                Finding::high("effect.not-listed", message)
                    .fix(self.how_to_list(server, name))
                    .lacking(Lack::Effect { entry }),
            ]));
        };
        self.scope.redactor.json(&mut arguments);
        // Keys are sorted, so equal arguments are equal bytes.
        let content = arguments.to_string();
        let params = json!({ "name": name, "arguments": arguments });
        let mut client = client.lock().await;
        let ToolRule::Effect(rule) = *rule else {
            return Ok(self.result_of(&client.read("tools/call", &params).await?));
        };

        let request = client.prepare("tools/call", &params).await?;
        let act = Act { title, rules: &[rule], detail: "", content: content.as_bytes() };
        let pass = match ledger.ask(act).await.map_err(|finding| self.refuse(vec![finding]))? {
            Decision::Go(pass) => pass,
            Decision::Withhold(finding) => {
                return Ok(Outcome { remarks: vec![format!("Nothing was sent: {finding}")], ..self.outcome_of("") });
            }
        };
        // All that a stdio server does outside is a request to the broker, which needs the ledger for itself.
        if client.is_in_sandbox() {
            pass.end(Fate::Sent, None).await;
            return Ok(self.result_of(&client.send(request).await?));
        }
        let answer = client.send(request).await;
        let is_irreversible = self.scope.permit.effects[rule].kind.is_irreversible();
        let fate = match &answer {
            Ok(result) if result["isError"] != true => Fate::Sent,
            // A tool can act and then fail, as a server that answers 500 can.
            Ok(_) if is_irreversible => Fate::Unknown,
            Ok(_) => Fate::Failed,
            Err(Failure { fate, .. }) => *fate,
        };
        pass.end(fate, client.status()).await;
        Ok(self.result_of(&answer?))
    }

    fn result_of(&self, result: &Value) -> Outcome {
        Outcome { is_error: result["isError"] == true, ..self.outcome_of(&listing::text(result)) }
    }
}
