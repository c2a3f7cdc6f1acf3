//! Runs that talk to other services: MCP servers, the channels, Langfuse, Fleet Watcher and a grading model.

use serde_json::json;

use super::calls::{echoed, echoes};
use crate::OPTIONS;
use crate::floor::{self, Floor, REQUESTS, SHELLS};
use crate::interface::Via;
use crate::measure::race;
use crate::model::{ECHO, ECHOED};
use crate::report::{Target, attempt, goal};
use crate::series::runs;
use crate::site::Site;
use crate::support::model::{bash, call, say};
use crate::support::{Received, Reply};

const CLI: &[Via] = &[Via::Cli];
const CHANNELS: [(&str, &str); 6] = [
    ("SLACK_WEBHOOK_URL", "https://hooks.slack.com/services/T1/B1/madeupslackhook"),
    ("DISCORD_WEBHOOK_URL", "https://discord.com/api/webhooks/1/madeupdiscordhook"),
    ("TELEGRAM_BOT_TOKEN", "12:madeuptelegram"),
    ("TELEGRAM_CHAT_ID", "-100777"),
    ("RESEND_API_KEY", "re_madeupresend"),
    ("NOTIFY_EMAIL_TO", "ops@example.com"),
];
const STDIO_SERVER: &str = r#"
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
while read -r line; do
  [[ $line =~ \"id\":([0-9]+) ]] && id=${BASH_REMATCH[1]}
  case $line in
    *'"initialize"'*) answer '{"protocolVersion":"2025-06-18"}' ;;
    *tools/list*) answer '{"tools":[{"name":"get"}]}' ;;
    *tools/call*) answer '{"content":[{"type":"text","text":"hi 42"}]}' ;;
  esac
done"#;

pub fn measure() {
    mcp_client();
    notify();
    let traced = |site: &mut Site| traced(site, "1", |_| Reply::ok(""));
    runs("Langfuse, with content", CLI, (20, "calls"), SHELLS, traced, |site| assert!(site.served() > 0));
    attempt("what Langfuse adds", langfuse);
    fleet_and_score();
}

fn mcp_client() {
    let shop = |site: &mut Site, server| {
        site.write(".mcp.json", json!({ "mcpServers": { "shop": server } }).to_string());
        site.configure("mcp: { shop: { reads: [get] } }");
        site.agent("mcp: shop", (0..site.size).map(|n| call("mcp__shop__get", json!({ "item": n }))));
    };
    let remote = |site: &mut Site| {
        site.serve_as(&["api.test"], remote_server);
        shop(site, json!({ "type": "http", "url": "https://api.test/mcp" }));
    };
    runs("a remote MCP server's tool", CLI, (20, "calls"), REQUESTS, remote, echoed);
    let stdio = |site: &mut Site| {
        site.write("server.sh", STDIO_SERVER);
        shop(site, json!({ "command": "bash", "args": ["server.sh"] }));
    };
    runs("a stdio MCP server's tool", CLI, (20, "calls"), REQUESTS, stdio, echoed);
}

fn remote_server(request: &Received) -> Reply {
    let message = request.json();
    let result = match message["method"].as_str() {
        Some("initialize") => json!({ "protocolVersion": "2025-06-18" }),
        Some("tools/list") => json!({ "tools": [{ "name": "get" }] }),
        Some("tools/call") => json!({ "content": [{ "type": "text", "text": ECHOED }] }),
        _ => return Reply::new(202, ""),
    };
    Reply::json(200, &json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
}

/// One message of one part. Further ones would time the pauses that the channels ask for.
fn notify() {
    let build = |site: &mut Site| {
        site.serve_as(&["hooks.slack.com", "discord.com", "api.telegram.org", "api.resend.com"], |_| Reply::ok("ok"));
        CHANNELS.iter().for_each(|(name, value)| _ = site.set(name, value));
        site.write("report.md", crate::seed::prose(1, site.size));
        site.script("job", "", "notify --title Report \"**News** $(<report.md)\"");
    };
    let curls = Floor("a direct curl for each channel", |site| floor::curls(site, 4));
    let sent = |site: &Site| assert_eq!(site.served(), 4);
    runs("`notify` to four channels", CLI, (120, "bytes"), curls, build, sent);
}

fn traced(site: &mut Site, content: &str, collector: fn(&Received) -> Reply) {
    echoes(site);
    let url = site.serve(collector).url();
    site.set("LANGFUSE_HOST", url).set("LANGFUSE_LOG_CONTENT", content);
    site.set("LANGFUSE_PUBLIC_KEY", "pk-lf-1").set("LANGFUSE_SECRET_KEY", "sk-lf-made-up-5b8e21");
}

fn langfuse() {
    let calls = OPTIONS.scaled(20);
    let plain = Site::new(calls, echoes);
    let [bare, with_content] =
        ["0", "1"].map(|content| Site::new(calls, |site| traced(site, content, |_| Reply::ok(""))));
    let hung = Site::new(calls, |site| traced(site, "0", |_| Reply::Hang));
    let run = |site: &Site| {
        let cost = Via::Cli.run(site);
        assert!(site.served() > 0, "a traced run sent nothing");
        cost
    };
    let times = race(2.0, &[&|| Via::Cli.run(&plain), &|| run(&bare), &|| run(&with_content), &|| run(&hung)]);
    let cases =
        [("", Target::Within(1.05)), (", with content", Target::Within(1.05)), (" that hangs", Target::Adds(1000.0))];
    for ((case, target), cost) in cases.into_iter().zip(&times[1..]) {
        let work = format!("{calls} calls traced to a Langfuse{case}");
        goal(&work, cost.wall, "ms", ("no tracing", Ok(times[0].wall)), target);
    }
}

fn fleet_and_score() {
    let build = |site: &mut Site| {
        let ending = [say("done"), say(r#"{"score": 4, "reason": "Fine."}"#)];
        site.agent("", vec![bash(ECHO); site.size].into_iter().chain(ending));
        let fleet = site.serve(|request| match request.path() {
            "/api/aeon/preflight" => {
                Reply::json(200, &json!({ "allow": true, "reason": "", "auditRef": "a", "ref": "r" }))
            }
            _ => Reply::json(201, &json!({ "eventId": "e", "chainsDetected": [] })),
        });
        let url = fleet.url();
        site.set("FLEET_ENDPOINT", url).set("FLEET_TOKEN", "made-up-fleet-token-51c8");
        site.configure("scoring: true");
    };
    let graded = |site: &Site| assert!(site.served() == 2 && site.run_file("score.json").contains("Fine."));
    runs("Fleet Watcher and a score", CLI, (2, "calls"), SHELLS, build, graded);
}
