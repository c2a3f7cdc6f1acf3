//! Other people's readings of the two protocols.

use serde_json::json;

use super::fake::{Api, BOTH};
use crate::support::model::KEY;
use crate::support::{Ended, Project, tool};

/// Runs `job` beside a server on port 8080, with only loopback for a network and the project's environment.
fn run_beside(project: &mut Project, api: Api, server: &[&str]) -> Ended {
    const SCRIPT: &str = r#"
        skillgate=$1; shift
        "$@" > "$HOME/server.log" 2>&1 &
        trap 'kill $!; wait' EXIT
        curl -fs --retry 120 --retry-delay 1 --retry-all-errors -o /dev/null http://127.0.0.1:8080/health ||
            { cat "$HOME/server.log" >&2; exit 99; }
        "$skillgate" run job"#;
    project.set(api.pick("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), KEY);
    project.set(api.pick("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"), "http://127.0.0.1:8080");
    let mut command = project.program("bwrap");
    command.args(["--dev-bind", "/", "/", "--unshare-net", "bash", "-c", SCRIPT, "-", env!("CARGO_BIN_EXE_skillgate")]);
    command.args(server).output().unwrap().into()
}

#[test]
#[ignore = "needs llmock"]
fn a_tool_call_completes_against_llmock() {
    for api in BOTH {
        let mut project = Project::new();
        let calls = [1, 7]
            .map(|factor| json!({ "name": "Bash", "arguments": { "command": format!("echo n=$((6 * {factor}))") } }));
        let fixtures = json!({ "fixtures": [
            { "match": { "toolResultContains": "n=42" }, "response": { "content": "The answer is 42." } },
            { "match": { "userMessage": "Multiply.", "hasToolResult": false }, "response": { "toolCalls": calls } },
        ] });
        project.skill("job", "", "Multiply.").write("fixtures.json", fixtures.to_string());
        let llmock = tool("llmock/node_modules/.bin/llmock").canonicalize().unwrap();
        let server = ["node", llmock.to_str().unwrap(), "--port", "8080", "--fixtures", "fixtures.json", "--strict"];
        run_beside(&mut project, api, &server).exits(0).prints("The answer is 42.\n");
        assert_eq!(project.record()["tool_calls"], 2);
    }
}

fn ask_llama(api: Api, question: &str) -> (Project, Ended) {
    let mut project = Project::new();
    project.skill("job", "allowed-tools: Read", question);
    project.config(&format!("model: {}/smol\nlimits: {{ tokens: 4000 }}", api.pick("anthropic", "openai")));
    let (program, model) = (tool("llama/env/bin/llama-server"), tool("llama/model.gguf"));
    let options =
        ["--port", "8080", "--ctx-size", "2048", "--parallel", "1", "--threads", "1", "--temp", "0", "--offline"];
    let server = [&[program.to_str().unwrap(), "--model", model.to_str().unwrap()], &options[..]].concat();
    let ended = run_beside(&mut project, api, &server);
    (project, ended)
}

#[test]
#[ignore = "needs llama-server and a model"]
fn a_turn_completes_against_llama_server() {
    for api in BOTH {
        let (project, ended) = ask_llama(api, "What is the capital of France? Answer in one sentence.");
        ended.exits(0).says("Paris").never_says("reports no usage");
        assert!(project.record()["tokens"]["input"].as_u64().unwrap() > 100);
    }
}

#[test]
#[ignore = "needs llama-server and a model"]
fn llama_servers_words_for_a_full_context_are_understood() {
    for api in BOTH {
        let (project, ended) = ask_llama(api, &"1 2 3 ".repeat(1000));
        assert_eq!(project.record()["findings"][0]["rule"], "model.context", "{ended}");
    }
}
