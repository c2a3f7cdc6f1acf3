//! What each fault of a service over HTTP leads to.

use serde_json::{Value, json};

use super::matrix::{Case, OUTAGE_BEGINS, Scenario};
use super::outage::Fault::{self, Broken, Drop, Garbage, Hang, Refuse, TooMany};
use super::outage::{FAULTS, Outage};
use super::{PAY, PAY_ENTRY, aftermath};
use crate::agent::fake::{self, Api};
use crate::support::model::{Model, bash, call};
use crate::support::{Project, Received, Reply};

pub const SCENARIOS: &[Scenario] = &[
    ("Anthropic's protocol", |fault| model(fault, Api::Anthropic)),
    ("OpenAI's protocol", |fault| model(fault, Api::OpenAi)),
    ("Fleet Watcher before the run", |fault| fleet(fault, "").ends(|_| (3, "fleet.no-decision")).and(works_if_ok)),
    ("Fleet Watcher after the run", |fault| fleet(fault, OUTAGE_BEGINS).ends(|_| (0, "fleet.unconfirmed"))),
    ("Slack", |fault| channel(fault, "hooks.slack.com", &[("SLACK_WEBHOOK_URL", SLACK)])),
    ("Discord", |fault| channel(fault, "discord.com", &[("DISCORD_WEBHOOK_URL", DISCORD)])),
    ("Telegram", |fault| channel(fault, "api.telegram.org", TELEGRAM)),
    ("Resend", |fault| channel(fault, "api.resend.com", RESEND)),
    ("Langfuse", langfuse),
    ("an MCP server at the start", mcp_start),
    ("an MCP server at a payment", mcp_payment),
    ("a host at a payment", payment),
];

const SLACK: &str = "https://hooks.slack.com/services/T1/B1/madeupslackhook";
const DISCORD: &str = "https://discord.com/api/webhooks/1/madeupdiscordhook";
const TELEGRAM: &[(&str, &str)] = &[("TELEGRAM_BOT_TOKEN", "12:madeuptelegram"), ("TELEGRAM_CHAT_ID", "-100777")];
const RESEND: &[(&str, &str)] = &[("RESEND_API_KEY", "re_madeupresend"), ("NOTIFY_EMAIL_TO", "ops@example.com")];

/// The skill prints `worked` if the run ends well, and does not get that far otherwise.
pub fn works_if_ok(case: &Case, record: &Value) {
    assert_eq!(case.project.run_file("output.md"), if record["status"] == "ok" { "worked\n" } else { "" });
}

fn model(fault: Option<Fault>, api: Api) -> Case {
    let mut case = Case::new(Project::new(), Outage::of(fault, move |_| fake::say("worked").reply(api)));
    let provider = api.pick("ANTHROPIC", "OPENAI");
    case.project.set(&format!("{provider}_API_KEY"), "madeup-model-key-52");
    case.project.set(&format!("{provider}_BASE_URL"), case.outage.url()).skill("job", "", "Work.");
    if fault == Some(Hang) {
        case.config = format!("providers: {{ {}: {{ idle-timeout: 1s }} }}", provider.to_lowercase());
        case.has_short_limit = true;
    }
    case.and(works_if_ok).ends(|fault| match fault {
        Hang | Refuse | Drop | Garbage | Broken => (1, "model.unavailable"),
        TooMany => (1, "model.busy"),
    })
}

fn fleet(fault: Option<Fault>, script: &str) -> Case {
    let outage = Outage::of(fault, |request| match request.path().ends_with("/preflight") {
        true => Reply::json(200, &json!({ "allow": true, "auditRef": "audit-7" })),
        false => Reply::json(201, &json!({ "eventId": "event-9", "chainsDetected": [] })),
    });
    let mut case = Case::new(Project::new(), outage);
    case.project.set("FLEET_ENDPOINT", case.outage.url()).set("FLEET_TOKEN", "madeup-fleet-token-51");
    case.project.script("job", "", &format!("{script}\necho worked"));
    case.has_short_limit = true;
    case
}

fn channel(fault: Option<Fault>, host: &str, variables: &[(&str, &str)]) -> Case {
    let mut case = Case::new(Project::new(), Outage::of(fault, |_| Reply::ok(r#"{"ok":true}"#))).at(host);
    for (name, value) in variables {
        case.project.set(name, value);
    }
    case.project.script("job", "", "notify hello && echo sent || echo unsent");
    let (outcome, requests) = match fault {
        None | Some(Drop | Garbage) => ("sent", 1),
        Some(Hang | Broken) => ("unknown", 1),
        Some(Refuse) => ("failed", 0),
        Some(TooMany) => ("failed", 4),
    };
    case.ends(|fault| if fault == Hang { (1, "limit.timeout") } else { (0, "") }).and(move |case, record| {
        assert_eq!((record["notifications"][0]["outcome"].as_str(), case.outage.met()), (Some(outcome), requests));
        assert_eq!(case.project.run_file("output.md") == "sent\n", outcome == "sent");
    })
}

fn langfuse(fault: Option<Fault>) -> Case {
    let mut case = Case::new(Project::new(), Outage::of(fault, |_| Reply::ok("{}")));
    case.project.set("LANGFUSE_BASE_URL", case.outage.url()).set("LANGFUSE_PUBLIC_KEY", "pk-lf-1");
    // The run waits for Langfuse for under a second, which a loaded machine can need for the first request.
    case.project.set("LANGFUSE_SECRET_KEY", "sk-lf-madeup-7").script("job", "", "sleep 3; echo worked");
    case.has_short_limit = true;
    case.and(works_if_ok).ends(|fault| (0, if matches!(fault, Drop | Garbage) { "" } else { "langfuse.undelivered" }))
}

fn shop(request: &Received) -> Reply {
    let message = request.json();
    let result = match message["method"].as_str().unwrap() {
        "initialize" => json!({ "protocolVersion": "2025-06-18" }),
        "tools/list" => json!({ "tools": [{ "name": "buy" }] }),
        "tools/call" => json!({ "content": [{ "type": "text", "text": "bought" }] }),
        _ => return Reply::new(202, ""),
    };
    Reply::json(200, &json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
}

/// Its model buys twice, whatever it is told.
fn mcp(fault: Option<Fault>, skill: &str) -> Case {
    let mut case = Case::new(Project::new(), Outage::of(fault, shop)).at("shop.test");
    let headers = json!({ "Authorization": "Bearer ${SHOP_TOKEN}" });
    let server = json!({ "type": "http", "url": "https://shop.test/mcp", "headers": headers });
    case.project.write(".mcp.json", json!({ "mcpServers": { "shop": server } }).to_string());
    case.project.set("SHOP_TOKEN", "madeup-mcp-token-4b").skill("job", "mcp: shop", skill);
    let buy = || call("mcp__shop__buy", json!({}));
    case.others.push(Model::script(&mut case.project, [bash(OUTAGE_BEGINS), buy(), buy()]).server);
    case.entry = "effects: [{ mcp: shop/buy, kind: pay, max-per-run: 2 }]".to_owned();
    case
}

fn mcp_start(fault: Option<Fault>) -> Case {
    let case = mcp(fault, "Buy.").ends(|fault| (1, if fault == Hang { "limit.timeout" } else { "server `shop`" }));
    case.and(move |case, _| assert_eq!(case.others[0].received().is_empty(), fault.is_some()))
}

fn mcp_payment(fault: Option<Fault>) -> Case {
    let outcome = match fault {
        None => "sent",
        Some(Refuse | TooMany) => "failed",
        Some(Hang | Drop | Garbage | Broken) => "unknown",
    };
    pays_at_most_once(mcp(fault, &format!("Run `{OUTAGE_BEGINS}`, and buy.")), outcome)
}

fn payment(fault: Option<Fault>) -> Case {
    let mut case = Case::new(Project::new(), Outage::of(fault, |_| Reply::ok("paid"))).at("bank.test");
    case.project.script("job", "", &format!("{PAY} || true"));
    case.entry = PAY_ENTRY.to_owned();
    let outcome = match fault {
        None | Some(Drop | Garbage) => "sent",
        Some(Refuse | TooMany) => "failed",
        Some(Hang | Broken) => "unknown",
    };
    pays_at_most_once(case, outcome)
}

fn pays_at_most_once(case: Case, outcome: &'static str) -> Case {
    let ending = match outcome {
        "sent" => (0, ""),
        "failed" => (1, "effect.failed"),
        _ => (4, "effect.unknown"),
    };
    case.ends(|_| ending).and(move |case, record| {
        assert_eq!(record["effects"][0]["outcome"], outcome);
        assert_eq!(case.outage.met(), usize::from(case.outage.fault != Some(Refuse)));
        let unsettled = case.project.skillgate(&["effects", "--json"]).json();
        assert_eq!(unsettled["effects"].as_array().unwrap().len(), usize::from(outcome == "unknown"));
    })
}

#[test]
fn each_fault_of_an_mcp_server_in_the_sandbox_ends_the_run_before_the_model_is_asked() {
    let answer = |id, body: &str| format!(r#"read; echo '{{"jsonrpc":"2.0","id":{id},{body}}}'"#);
    let error = |code| answer(1, &format!(r#""error":{{"code":{code},"message":"no"}}"#)) + "; sleep 600";
    let (greeting, tools) = (r#""result":{"protocolVersion":"2025-06-18"}"#, r#""result":{"tools":[]}"#);
    let healthy = format!("{}; read; {}; sleep 600", answer(1, greeting), answer(2, tools));
    std::thread::scope(|threads| {
        for fault in FAULTS.map(Some).into_iter().chain([None]) {
            let (script, rule) = match fault {
                None => (healthy.clone(), ""),
                Some(Hang) => ("sleep 600 & sleep 600".to_owned(), "mcp.timeout"),
                Some(Refuse) => ("exec no-such-program".to_owned(), "mcp.died"),
                Some(Drop) => (r#"read; printf '{"jsonrpc":"2.0","id":1,"res'"#.to_owned(), "mcp.died"),
                Some(Garbage) => (r"printf '\0\377<html>\n{[\n'; sleep 600".to_owned(), "mcp.timeout"),
                Some(TooMany) => (error(429), "mcp.error"),
                Some(Broken) => (error(-32603), "mcp.error"),
            };
            threads.spawn(move || {
                let mut project = Project::new();
                let model = Model::script(&mut project, []);
                let server = json!({ "command": "bash", "args": ["-c", script] });
                project.write(".mcp.json", json!({ "mcpServers": { "shop": server } }).to_string());
                project.config(if rule == "mcp.timeout" { "mcp: { shop: { timeout: 1s } }" } else { "version: 1" });
                let runner = project.skill("job", "mcp: shop", "Buy.").command(&["run", "job", "--json"]).spawn();
                let ended = aftermath::ends_by_itself(runner).exits(fault.is_some().into()).says(rule);
                aftermath::check(&project, &ended);
                assert_eq!(model.server.received().is_empty(), fault.is_some());
            });
        }
    });
}
