//! The script engine.

use crate::support::Project;

/// The first block's code begins on line 7.
fn with_blocks(blocks: &[&str]) -> Project {
    let project = Project::new();
    let body: String = blocks.iter().map(|code| format!("```bash\n{code}\n```\nSome text.\n")).collect();
    project.skill("job", "engine: script", &body);
    project
}

#[test]
fn blocks_run_in_order_in_one_shell() {
    let project = with_blocks(&["set -eu; x='é \\n'; say() { echo \"$x $PWD\"; }; cd /tmp", "cat; say", "echo oh >&2"]);
    project.run("job").exits(0).prints("é \\n /tmp\n").says("oh\n");
    assert_eq!(project.run_file("output.md"), "é \\n /tmp\n");
    assert_eq!(project.audit("process")[0]["code"], 0);
}

#[test]
fn a_block_that_fails_ends_the_run_with_its_status_and_line() {
    let project = with_blocks(&["false; echo one", "no-such-program\n(exit 7)", "echo never"]);
    project.run("job").exits(1).prints("one\n").says("line 11 ended with status 7").says("SKILL.md: line 11: no-such");
    assert_eq!(project.audit("process")[0]["code"], 7);
    with_blocks(&["true", "set -e\nfalse\necho never"])
        .run("job")
        .exits(1)
        .prints("")
        .says("line 11 ended with status 1");
    with_blocks(&["kill -9 $$"]).run("job").exits(1).says("line 7 ended with signal 9");
    with_blocks(&["exit 0", "echo never"]).run("job").exits(0).prints("");
}

#[test]
fn a_denied_block_stops_the_run_before_any_block_runs() {
    let project = with_blocks(&["echo first", "echo \"$ANTHROPIC_API_KEY\""]);
    project.run("job").exits(3).prints("");
    assert_eq!(project.audit("refusal")[0]["span"]["line"], 11);
    assert!(project.audit("process").is_empty());
    with_blocks(&["echo first", "echo \"${ANTHROPIC_API_KEY:+set}\""]).run("job").exits(0).prints("first\n\n");
}

#[test]
fn a_skill_without_a_bash_block_is_invalid() {
    with_blocks(&[]).run("job").exits(2).says("script.no-blocks");
}

#[test]
fn a_script_may_be_longer_than_one_argument() {
    let block = format!("wc -c <<'EOF'\n{}EOF", "123456789\n".repeat(20_000));
    with_blocks(&[&block]).run("job").exits(0).prints("200000\n");
}

#[test]
fn var_is_a_variable_and_never_code() {
    let ended = with_blocks(&["echo \"${var}\""]).skillgate(&["run", "job", "--var", "$(echo x)'; echo \"y"]);
    ended.exits(0).prints("$(echo x)'; echo \"y\n");
}

#[test]
fn output_is_bounded() {
    assert_eq!(with_blocks(&["head -c 1M /dev/zero"]).run("job").exits(0).stdout.len(), 1 << 20);
    let ended = with_blocks(&["head -c 17M /dev/zero"]).run("job");
    assert!(ended.code == Some(1) && ended.stderr.contains("limit.output"), "{}", ended.stderr);
}

#[test]
fn stderr_is_redacted_and_shown_in_whole_lines() {
    let mut project = with_blocks(&["{ printf 'a made-up-'; sleep 0.1; printf 'key-123456 b\\nlast'; } >&2"]);
    project
        .set("OPENAI_API_KEY", "made-up-key-123456")
        .run("job")
        .exits(0)
        .says("a [redacted:OPENAI_API_KEY] b\nlast\n");
}

#[test]
fn a_background_child_that_holds_stdout_does_not_hang_the_run() {
    with_blocks(&["sleep 600 &", "echo end"]).run("job").exits(0).prints("end\n");
}
