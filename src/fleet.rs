//! Fleet Watcher: asked before a run, and told after it.

use std::path::Path;
use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::config::DataClass;
use crate::env::Env;
use crate::error::{Error, Result, Status};
use crate::event::Event;
use crate::finding::{Finding, Severity};
use crate::github::Job;
use crate::http::{self, Fault};
use crate::record::write_private;
use crate::scope::Scope;
use crate::secret::Secret;

const PREFLIGHT_TIMEOUT: Duration = Duration::from_secs(10);
/// Actions kills a cancelled step after ten seconds.
const POSTFLIGHT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: usize = 256 << 10;
const MAX_SUMMARY_CHARS: usize = 1000;
const MAX_QUOTE_CHARS: usize = 300;

pub struct Fleet {
    endpoint: Url,
    token: Secret,
    preflight: Option<Reply>,
}

/// It is redacted. A body that is not JSON is kept as a string.
#[derive(Serialize)]
struct Reply {
    status: u16,
    body: Value,
    /// What the body says under `allow`, if it is an object that says so exactly once.
    #[serde(skip)]
    allow: Option<bool>,
}

impl Fleet {
    /// Absent where it is off. One of its two variables without the other is an error.
    pub fn from_env(env: &Env) -> Result<Option<Self>> {
        let half = |set: &str, unset: &str| {
            Error::invalid("fleet.half-set", format!("{set} is set, but {unset} is unset or empty"))
                .fix("set both to use Fleet Watcher, or neither")
        };
        let (endpoint, token) = match (env.get("FLEET_ENDPOINT"), env.get("FLEET_TOKEN")) {
            (Some(endpoint), Some(token)) => (endpoint, Secret::new(token)),
            (Some(_), None) => return Err(half("FLEET_ENDPOINT", "FLEET_TOKEN")),
            (None, Some(_)) => return Err(half("FLEET_TOKEN", "FLEET_ENDPOINT")),
            (None, None) => return Ok(None),
        };
        let plain = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
        // The value is left out: it may be the token, pasted into the wrong variable.
        let endpoint = Url::parse(endpoint).ok().filter(plain).ok_or_else(|| {
            Error::invalid("fleet.bad-endpoint", "FLEET_ENDPOINT is not the URL of a server")
                .fix("write it like https://fleet.example.com, with no user name or password")
        })?;
        Ok(Some(Self { endpoint, token, preflight: None }))
    }

    /// Blocks the run, unless Fleet Watcher plainly allows it.
    pub async fn preflight(&mut self, scope: &Scope, var: &str) -> Result<()> {
        let target = if is_confidential(scope) { "" } else { var };
        let fields = json!({ "target": target, "context": run_facts(scope) });
        let undecided = |why: String| {
            Error::blocked("fleet.no-decision", format!("Fleet Watcher gave no decision: {why}"))
                .fix("check the service, FLEET_ENDPOINT and FLEET_TOKEN")
        };
        let reply = self.call(scope, "pre", fields, PREFLIGHT_TIMEOUT).await.map_err(undecided)?;
        let reply = self.preflight.insert(reply);
        let audit = quote(&reply.body["auditRef"]);
        match reply.allow.filter(|_| reply.status == StatusCode::OK) {
            Some(true) => {
                let message = format!("Fleet Watcher allowed the run (audit {audit})");
                scope.events.emit(Event::Notice(Finding::new(Severity::Info, "fleet.allowed", message)));
                Ok(())
            }
            Some(false) => {
                let reason = quote(&reply.body["reason"]);
                Err(Error::blocked("fleet.blocked", format!("Fleet Watcher blocked the run: {reason} (audit {audit})"))
                    .fix("review the decision in Fleet Watcher"))
            }
            None => Err(undecided(reply.describe())),
        }
    }

    /// Keeps the reply in `run_dir`, and gives what the operator should know of it. It never changes the status.
    pub async fn postflight(&self, scope: &Scope, status: Status, summary: &str, run_dir: &Path) -> Vec<Finding> {
        let word = match status {
            Status::Ok => "ok",
            Status::Blocked => "blocked",
            Status::Failed | Status::Invalid | Status::Undecidable => "error",
        };
        let summary = if is_confidential(scope) { "withheld: the run is confidential" } else { summary };
        let audit = self.preflight.as_ref().map(|reply| &reply.body["auditRef"]).filter(|audit| !audit.is_null());
        let fields = json!({
            "status": word,
            "summary": cut(&scope.redactor.text(summary), MAX_SUMMARY_CHARS),
            "auditRef": audit.unwrap_or(&json!("")),
            "metadata": run_facts(scope),
        });
        let reply = self.call(scope, "post", fields, POSTFLIGHT_TIMEOUT).await;
        let mut findings = vec![judge_postflight(&reply)];

        let kept = json!({ "schema": "skillgate.fleet/1", "preflight": self.preflight, "postflight": reply.ok() });
        let saved = write_private(&run_dir.join("fleet.json"), format!("{kept:#}\n").as_bytes());
        findings.extend(saved.err().into_iter().flat_map(|error| error.findings));
        findings
    }

    /// `phase` is `pre` or `post`. The error says why there is no reply.
    async fn call(&self, scope: &Scope, phase: &str, mut fields: Value, timeout: Duration) -> Result<Reply, String> {
        let (skill, job) = (&scope.permit.skill, Job::of(&scope.env));
        // A matrix has many skills in one workflow run, and can have one skill twice.
        let attempt = job.as_ref().map_or(String::new(), |job| format!("{}-{}-", job.run_id, job.attempt));
        fields["clientOpId"] = format!("{attempt}{skill}-{}-{phase}", scope.id).into();
        fields["skill"] = skill.as_str().into();
        fields["source"] = job.map_or("local".to_owned(), |job| format!("github-actions:{}", job.repository)).into();
        scope.redactor.json(&mut fields);

        let mut url = self.endpoint.clone();
        url.set_path(&format!("{}/api/aeon/{phase}flight", self.endpoint.path().trim_end_matches('/')));
        let exchange = async {
            let request = scope.http.request(Method::POST, &url)?.bearer_auth(self.token.expose());
            let reply = request.json(&fields).send().await?;
            Ok::<_, Fault>((reply.status(), http::read(reply, MAX_REPLY_BYTES).await?))
        };
        match tokio::time::timeout(timeout, exchange).await {
            Ok(Ok((status, body))) => Ok(Reply::new(scope, status, &body)),
            Ok(Err(fault)) => Err(crate::text::commas(fault.error.findings.iter().map(|finding| &finding.message))),
            Err(_) => Err(format!("no reply within {} seconds", timeout.as_secs())),
        }
    }
}

impl Reply {
    fn new(scope: &Scope, status: StatusCode, bytes: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Decision {
            allow: bool,
        }
        let mut body = serde_json::from_slice(bytes).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(bytes)));
        let decision = serde_json::from_slice::<Decision>(bytes).ok().filter(|_| body.is_object());
        scope.redactor.json(&mut body);
        Self { status: status.as_u16(), body, allow: decision.map(|decision| decision.allow) }
    }

    fn describe(&self) -> String {
        format!("it answered {} with {}", self.status, quote(&self.body))
    }
}

fn judge_postflight(reply: &Result<Reply, String>) -> Finding {
    let lost = |why: &str| {
        let message = format!("Fleet Watcher did not confirm the run's ending: {why}");
        Finding::new(Severity::Medium, "fleet.unconfirmed", message)
    };
    let reply = match reply {
        Ok(reply) if matches!(reply.status, 200 | 201) && reply.body.is_object() => &reply.body,
        Ok(reply) => return lost(&reply.describe()),
        Err(why) => return lost(why),
    };
    let (event, chains) = (quote(&reply["eventId"]), &reply["chainsDetected"]);
    match chains.as_array().map_or(0, Vec::len) {
        0 => Finding::new(Severity::Info, "fleet.recorded", format!("Fleet Watcher recorded the run (event {event})")),
        count => {
            let message = format!("Fleet Watcher detected {count} taint chain(s) (event {event}): {}", quote(chains));
            Finding::new(Severity::Medium, "fleet.chains-detected", message)
                .fix("review them in Fleet Watcher; its whole reply is in the run's fleet.json")
        }
    }
}

fn is_confidential(scope: &Scope) -> bool {
    scope.permit.data_class == DataClass::Confidential
}

fn run_facts(scope: &Scope) -> Value {
    let mut facts = match Job::of(&scope.env) {
        Some(job) => json!({ "runId": job.run_id, "attempt": job.attempt, "runUrl": job.run_url() }),
        None => json!({ "runId": scope.id, "attempt": "1" }),
    };
    facts["dryRun"] = scope.dry_run.into();
    facts
}

/// As JSON, so that the service's words are one line, and plainly not ours.
fn quote(value: &Value) -> String {
    cut(&value.to_string(), MAX_QUOTE_CHARS)
}

fn cut(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
