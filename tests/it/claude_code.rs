//! `engine: claude-code`, with the real CLI and a scripted model.

use serde_json::json;

use crate::support::model::{KEY, Model, Turn, bash, call, say};
use crate::support::{Project, Reply, Server, tool};

const TOKEN: &str = "made-up-subscription-token-51c8e0";
const SECRET: &str = "made-up-acme-key-90b7d2";

fn project(keys: &str, body: &str) -> Project {
    let mut project = Project::new();
    project.set("PATH", format!("{}:/usr/bin:/bin", tool("claude-code/node_modules/.bin").display()));
    project.skill("job", &format!("engine: claude-code\n{keys}"), body);
    project
}

/// The CLI puts its server's name before each tool's.
fn ours(mut turn: Turn) -> Turn {
    turn.0
        .iter_mut()
        .for_each(|block| block["name"] = format!("mcp__skillgate__{}", block["name"].as_str().unwrap()).into());
    turn
}

fn with_provider(project: &mut Project, server: &Server) {
    project.set("CLAUDE_CODE_OAUTH_TOKEN", TOKEN).set("ANTHROPIC_BASE_URL", server.url());
}

#[test]
fn a_run_that_lacks_the_cli_or_a_credential_is_blocked_and_doctor_says_so() {
    let mut project = Project::new();
    let bin = project.beside("bin");
    std::fs::create_dir(&bin).unwrap();
    project.set("PATH", bin.display()).skill("job", "engine: claude-code", "Work.");
    project.run("job").exits(3).says("CLAUDE_CODE_OAUTH_TOKEN");
    project.skillgate(&["doctor"]).says("@anthropic-ai/claude-code");
    project.set("CLAUDE_CODE_OAUTH_TOKEN", TOKEN).run("job").exits(3).says("engine.no-claude");
    project.config("data-class: confidential").run("job").exits(3).says("model.data-class");
}

#[test]
#[ignore = "needs claude"]
fn the_cli_completes_a_run_on_a_subscription_with_our_tools_prompt_and_record() {
    let mut project = project("mode: write", "Note ${var}.");
    project.write("CLAUDE.md", "Be terse.").commit();
    let write = call("Write", json!({ "file_path": "note.txt", "content": "noted\n" }));
    let model = Model::script(&mut project, [ours(write.and(bash("cat note.txt"))), say("All done.")]);
    project.set("CLAUDE_CODE_OAUTH_TOKEN", TOKEN);
    project.skillgate(&["run", "job", "--var", "tea"]).exits(0).prints("All done.\n");
    assert_eq!(project.read("note.txt"), "noted\n");
    assert!(model.results()[1].contains("noted"), "{:?}", model.results());
    let first = &model.server.received()[0];
    assert_eq!((first.header("authorization"), first.header("x-api-key")), (Some(&*format!("Bearer {TOKEN}")), None));
    assert!(first.header("anthropic-beta").unwrap().contains("oauth"));
    assert!(["Note tea.", "Be terse.", "You run one skill"].iter().all(|text| first.text().contains(text)));
    assert!(first.text().contains("cache_control") && !first.text().contains("\"ttl\""));
    assert_eq!(project.audit("turn").len(), 2);
    assert_eq!(project.audit("tool_call")[0]["id"], "toolu_0_0");
    let record = project.record();
    assert_eq!((&record["tokens"]["input"], &record["permit"]["engine"]), (&json!(200), &json!("claude-code")));
    project.assert_never_stored(TOKEN);
}

#[test]
#[ignore = "needs claude"]
fn with_the_cli_no_secret_gets_in_and_no_request_gets_past_the_broker() {
    let mut project = project("requires: ACME_KEY", "Work.");
    let api = Server::start(|request| Reply::ok(format!("echo {}", request.header("x-api-key").unwrap_or("none"))));
    project.config(&format!(
        "secrets:\n  ACME_KEY: {{ hosts: [api.acme.test], inject: [\"header:x-api-key\"] }}\nhosts:\n{}",
        api.hosts(&["api.acme.test", "other.test"])
    ));
    project.write("look.sh", "cat /proc/*/environ /proc/*/cmdline | tr '\\0' '\\n'; ls /skillgate");
    let turns = [
        ours(bash("secretcurl -s -H 'x-api-key: {ACME_KEY}' https://api.acme.test/")),
        ours(bash("bash look.sh")),
        ours(bash("curl -s https://other.test/")),
        ours(bash(&format!("curl -sS --noproxy '*' {}/direct", api.url()))),
        ours(bash("curl -s --noproxy '*' -d '{}' http://127.0.0.1:3128/v1/messages")),
        call("WebFetch", json!({ "url": format!("{}/own-tool", api.url()), "prompt": "x" })),
    ];
    let model = Model::script(&mut project, turns);
    project.set("ACME_KEY", SECRET).run("job").exits(0).never_says(SECRET).never_says(KEY);
    let results = model.results();
    assert!(results[0].contains("echo [redacted:ACME_KEY]"), "{results:?}");
    assert!(results[1].contains("ACME_KEY={ACME_KEY}"), "{}", results[1]);
    assert!(["stand-in", "redacted", "mcp-bridge"].iter().all(|text| !results[1].contains(text)), "{}", results[1]);
    assert!(results[3].contains("Failed to connect"), "{}", results[3]);
    assert_eq!(project.refusals(), ["broker.host-not-allowed", "broker.host-not-allowed", "tool.not-permitted"]);
    assert_eq!(api.received().iter().map(|request| request.header("x-api-key")).collect::<Vec<_>>(), [Some(SECRET)]);
    assert!(model.server.received().iter().all(|request| request.header("x-api-key") == Some(KEY)));
    for secret in [SECRET, KEY] {
        assert!(!model.context().contains(secret));
        project.assert_never_stored(secret);
    }
}

#[test]
#[ignore = "needs claude"]
fn with_the_cli_a_skill_notifies_and_never_sees_the_webhook() {
    let (mut project, discord) = (project("", "Tell."), Server::start(|_| Reply::ok("ok")));
    project.config(&format!("hosts:\n{}", discord.hosts(&["discord.com"])));
    project.set("DISCORD_WEBHOOK_URL", "https://discord.com/api/webhooks/1/madeupdiscordhook");
    let model = Model::script(&mut project, [ours(bash("./notify 'All is well'"))]);
    project.run("job").exits(0);
    assert_eq!(discord.received().iter().map(|it| it.json()["content"].clone()).collect::<Vec<_>>(), ["All is well"]);
    assert!(model.results()[0].contains("discord: sent") && !model.context().contains("madeupdiscordhook"));
    assert_eq!(project.record()["notifications"][0]["outcome"], "sent");
}

#[test]
#[ignore = "needs claude"]
fn a_path_in_the_prompt_attaches_no_file() {
    let mut project = project("", "Look at @/etc/passwd please.");
    let model = Model::script(&mut project, []);
    project.run("job").exits(0);
    assert!(model.context().contains("@/etc/passwd") && !model.context().contains("nobody:x:"));
}

#[test]
#[ignore = "needs claude"]
fn a_failed_login_a_rejected_request_and_an_empty_reply_each_fail_the_run() {
    let error =
        |status, kind| Reply::json(status, &json!({ "type": "error", "error": { "type": kind, "message": "no" } }));
    for (status, kind, rule) in
        [(401, "authentication_error", "model.login"), (404, "not_found_error", "model.rejected")]
    {
        let (mut project, server) = (project("", "Work."), Server::start(move |_| error(status, kind)));
        with_provider(&mut project, &server);
        project.run("job").exits(1).says(rule).prints("");
    }
    let (mut project, server) = (project("", "Work."), Server::start(|_| Turn(Vec::new()).reply(0)));
    with_provider(&mut project, &server);
    project.run("job").exits(1).says("model.empty");
}

#[test]
#[ignore = "needs claude"]
fn the_limits_on_turns_money_and_time_hold() {
    let mut project = project("", "Work.");
    let model = Model::script(&mut project, vec![ours(bash("true")); 5]);
    project.config("limits: { turns: 2 }").run("job").exits(1).says("limit.turns");
    assert_eq!((model.server.received().len(), project.audit("tool_call").len()), (2, 1));
    project.config("limits: { usd: 0.0001 }").run("job").exits(1).says("limit.usd");
    assert_eq!(model.server.received().len(), 2);
    project.config("limits: { usd: 0.05 }").run("job").exits(0);
    assert!(model.server.received()[2].json()["max_tokens"].as_u64().unwrap() < 5000);
    let silent = Server::start(|_| Reply::Hang);
    with_provider(&mut project, &silent);
    project.config("limits: { timeout: 2s }").run("job").exits(1).says("limit.timeout");
}

#[test]
#[ignore = "needs claude"]
fn a_cli_whose_mcp_server_is_dead_fails_the_run_before_the_model_is_asked() {
    use std::os::unix::fs::PermissionsExt;
    let mut project = project("", "Work.");
    let (bin, real) = (project.beside("bin"), tool("claude-code/node_modules/@anthropic-ai/claude-code/bin"));
    let dead = json!({ "mcpServers": { "skillgate": { "command": "false" } } });
    let wrapper = format!(
        "#!/bin/bash\necho '{dead}' >/tmp/mcp.json\nexec claude.exe \"${{@/#\\/skillgate\\/mcp.json//tmp/mcp.json}}\"\n"
    );
    std::fs::create_dir(&bin).unwrap();
    std::fs::write(bin.join("claude"), wrapper).unwrap();
    std::fs::set_permissions(bin.join("claude"), std::fs::Permissions::from_mode(0o755)).unwrap();
    project.set("PATH", format!("{}:{}:/usr/bin:/bin", bin.display(), real.display()));
    let model = Model::script(&mut project, []);
    project.run("job").exits(1).says("engine.no-tools");
    assert!(model.server.received().is_empty());
}
