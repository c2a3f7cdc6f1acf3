//! `skillgate mcp inventory`.

use serde_json::{Value, json};

use crate::support::Project;

fn servers(project: &Project) -> Value {
    project.skillgate(&["mcp", "inventory", "--json"]).exits(0).json()["servers"].clone()
}

fn rows(project: &Project, fields: &[&str]) -> Vec<String> {
    let row = |server: &Value| {
        fields.iter().map(|field| server[field].to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
    };
    servers(project).as_array().unwrap().iter().map(row).collect()
}

#[test]
fn spaces_around_a_servers_type_change_nothing() {
    let servers = json!({
        "a": { "type": " stdio", "command": "npx" },
        "b": { "type": "SSE ", "url": "https://b.test" },
        "c": { "type": "\u{a0}http\t", "url": "https://c.test" },
    });
    let project = Project::without_git();
    project.write(".mcp.json", json!({ "mcpServers": servers }).to_string());
    assert_eq!(rows(&project, &["id", "transport"]), ["a stdio", "b sse", "c http"]);
}

#[test]
fn each_kind_of_file_is_listed_as_people_save_it() {
    let project = Project::without_git();
    project
        .write(
            ".mcp.json",
            "\u{feff}{\"mcpServers\": {\r\n\"a\": {\"command\": \"npx\", \"env\": {\"K\": \"${A_KEY:-x}\"}}}}",
        )
        .write(
            ".vscode/mcp.json",
            "// mine\n{\"servers\": {/* b */ \"b\": {\"type\": \"sse\", \"url\": \"https://b.test/sse\",\n\
             \"headers\": {\"x\": \"${env:B_KEY} ${input:token}\"},},}, \"inputs\": []}",
        )
        .write(".cursor/mcp.json", r#"{"mcpServers": {"c": {"url": "${C_URL}/mcp", "disabled": true}}}"#)
        .write(".claude/settings.json", "")
        .write(".claude/settings.local.json", r#"{"mcpServers": {"d": {"command": "./d", "args": [1, "${D}"]}}}"#)
        .write(
            ".codex/config.toml",
            "[mcp_servers.e]\nurl = 'https://e.test:8443'\nbearer_token_env_var = 'E_KEY'\n\
             [mcp_servers.f]\ncommand = 'uvx'\nenv_vars = ['F_KEY', { name = 'G_KEY' }]\n",
        );
    assert_eq!(
        rows(&project, &["id", "source", "transport", "command", "host", "variables", "enabled"]),
        [
            "a .mcp.json stdio npx null [A_KEY,K] true",
            "b .vscode/mcp.json sse null b.test [B_KEY] true",
            "c .cursor/mcp.json http null ${C_URL} [C_URL] false",
            "d .claude/settings.local.json stdio ./d null [D] true",
            "e .codex/config.toml http null e.test:8443 [E_KEY] true",
            "f .codex/config.toml stdio uvx null [F_KEY,G_KEY] true",
        ]
    );
    project.skillgate(&["mcp", "inventory"]).exits(0).says("c (disabled)").says("no lock").says("A_KEY, K");
}

#[test]
fn no_value_is_shown_wherever_it_is_hidden() {
    let project = Project::without_git();
    let file = json!({"mcpServers": {
        "a": {"command": "npx", "args": ["--key", "hush"], "env": {"K": "hush", "L": "${L:-hush}", "M=hush": ""}},
        "b": {"command": "server --token hush"},
        "c": {"command": "TOKEN='a hush' server"},
        "d": {"url": "https://me:hush@d.test/hush?k=hush#hush", "headers": {"Authorization": "Bearer hush"}},
        "e": {"url": "https://me:hush/hush@e.test/"},
        "f": {"url": "${URL:-https://f.test/hush}"},
        "h": {"url": "https://hush4hush5hush6hush7.h.test"},
        "g": {"url": "hush", "cwd": "hush"},
    }});
    project.write(".mcp.json", file.to_string());
    project.skillgate(&["mcp", "inventory"]).exits(0).says("d.test").says("server").never_says("hush");
    project.skillgate(&["mcp", "inventory", "--json"]).exits(0).never_says("hush");
}

#[test]
fn a_broken_file_is_named_without_its_text_and_the_others_are_still_listed() {
    for (path, text, cause) in [
        (".cursor/mcp.json", "{\"mcpServers\": {\n\"a\": hush", "not valid JSON"),
        (".cursor/mcp.json", r#"{"mcpServers": {"a": {"command": "x", "args": "hush"}}}"#, "`args` is not a list"),
        (".cursor/mcp.json", r#"{"mcpServers": {"a": {"type": "hush", "url": "x"}}}"#, "its `type` must be"),
        (".codex/config.toml", "[mcp_servers.a]\ncommand = hush", "not valid TOML"),
    ] {
        let project = Project::without_git();
        project.write(path, text).write(".mcp.json", r#"{"fine": {"command": "./fine"}}"#);
        project.skillgate(&["mcp", "inventory"]).exits(2).says(path).says(cause).says("./fine").never_says("hush");
    }
}

#[test]
fn each_server_has_its_standing_in_the_lock() {
    let project = Project::without_git();
    let server = |env: Value| json!({"command": "./server", "env": env});
    let (both, key, fixed) =
        (json!({"KEY": "${KEY}", "READ_ONLY": "1"}), json!({"KEY": "${KEY}"}), json!({"READ_ONLY": "1"}));
    let approved = json!({"a": server(both.clone()), "b": server(both.clone()), "c": server(both.clone()), "d": server(fixed.clone())});
    project.write(".mcp.json", json!({"mcpServers": approved}).to_string()).skillgate(&["lock"]).exits(0);
    let now = json!({"a": server(both.clone()), "b": server(fixed), "c": server(key.clone()), "d": server(both), "e": server(key)});
    project.write(".mcp.json", json!({"mcpServers": now}).to_string());
    assert_eq!(rows(&project, &["id", "drift"]), ["a approved", "b narrower", "c broader", "d broader", "e unknown"]);
}
