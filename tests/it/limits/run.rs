//! What a run is given, and what it makes.

use serde_json::json;

use super::{MIB, capped, ends, padded, with_job};
use crate::support::Project;
use crate::support::model::{Model, bash, call};

#[test]
fn a_var_is_bounded_alone_and_as_the_prompt_repeats_it() {
    let mut project = Project::new();
    let model = Model::script(&mut project, []);
    let run = |uses: usize, var: usize| {
        project.config(&format!("skills: {{ job: {{ var: {} }} }}", "v".repeat(var)));
        ends(project.skill("job", "", &"${var} ".repeat(uses)), "run job")
    };
    run(140_000, 100_000).exits(2).says("skill.prompt-too-large");
    run(1, 200_000).says("sandbox.variable-too-large");
    assert!(model.server.received().is_empty());
    run(2, 100_000).exits(0);
}

#[test]
fn a_command_is_bounded_in_size_and_nesting() {
    let analyze = |script: String| capped(&Project::new(), &["analyze"]).input(script);
    let nested = |depth| format!("{}a{}", "a $(".repeat(depth), ")".repeat(depth));
    analyze(padded("true", 256 << 10)).exits(0);
    analyze(padded("true", (256 << 10) + 1)).exits(1).says("shell.too-large");
    analyze(nested(10)).exits(0);
    analyze(nested(50_000)).exits(1).says("shell.too-complex");
    analyze(padded("true", 64 * MIB + 1)).exits(2).says("64 MiB");
}

#[test]
fn a_models_calls_are_bounded_and_the_run_goes_on() {
    let mut project = Project::new();
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    let deep = |depth| call("Bash", json!({ "command": "echo shallow", "description": nested(depth) }));
    let turn = bash(&padded("true", MIB)).and(deep(200)).and(call("Read", json!({ "file_path": "/dev/zero" })));
    let model = Model::script(&mut project, [turn.and(bash("head -c 3M /dev/zero | tr '\\0' a"))]);
    ends(project.skill("job", "", "Go."), "run job").exits(0);
    let results = model.results();
    assert!(results[0].contains("shell.too-large") && results[1].contains("not valid JSON"), "{results:?}");
    assert!(results[3].contains("aaaa") && results.iter().all(|result| result.len() < 32_000));
}

#[test]
fn a_change_is_bounded_in_bytes_and_depth() {
    let project = Project::new();
    let run = |script| ends(project.script("job", "mode: write", script), "run job --dry-run");
    run("truncate -s 1M file; mkdir -p $(printf 'd/%.0s' {1..90})").exits(0);
    run("truncate -s 1T file").exits(3).says("change.too-large");
    run("mkdir -p $(printf 'd/%.0s' {1..1000})").exits(3).says("change.too-deep");
}

#[test]
fn ignore_rules_that_a_run_writes_are_heeded_up_to_a_limit() {
    let project = Project::new();
    let run = |folders: usize, rules: usize| {
        let script = format!(
            "for d in $(seq {folders}); do mkdir $d; {{ seq -f '**/a*%g*/?b' {rules}; echo '*'; }} >$d/.gitignore; done"
        );
        ends(project.script("job", "mode: write", &script).config("limits: { change: 1MiB }"), "run job --dry-run")
    };
    run(3, 100).exits(0).never_says(".gitignore");
    run(20, 50_000).exits(3).says("change.too-large");
}

#[test]
fn a_change_is_bounded_in_files_and_in_the_bytes_of_all_together() {
    let project = Project::new();
    let run = |script: &str| ends(project.script("job", "mode: write", script), "run job --dry-run");
    // Links to a few files, since a disk takes long to make so many.
    let files = |count| {
        let link = format!("for i in range({count}): os.link(f'f{{i % 4}}', f'f{{i + 4}}')");
        format!("touch f0 f1 f2 f3; python3 -c \"import os\n{link}\"")
    };
    run(&files(20_000 - 4)).exits(0);
    assert_eq!(project.run_file("change.patch").matches("new file mode").count(), 20_000);
    run(&files(100_001 - 4)).exits(3).says("change.too-many-files");
    project.config("limits: { change: 4MiB }");
    run("truncate -s 1M f{1..4}").exits(0);
    run("truncate -s 1M f{1..2000}").exits(3).says("change.too-large");
}

#[test]
fn a_file_to_edit_is_bounded_before_and_after_the_edit() {
    let mut project = Project::new();
    let edit = |file: &str, old: &str, new: &str| {
        call("Edit", json!({ "file_path": file, "old_string": old, "new_string": new, "replace_all": true }))
    };
    let turns = [
        bash("cd /tmp; printf ab >full; truncate -s 16M full; truncate -s 1T huge; yes a | head -c 1M >many"),
        edit("/tmp/full", "a", "c"),
        edit("/tmp/full", "b", "bb"),
        edit("/tmp/huge", "a", "c"),
        edit("/tmp/many", "a", &"b".repeat(100_000)),
        bash("head -c 2 full; stat -c ' %s' full many"),
    ];
    let model = Model::script(&mut project, turns);
    ends(project.skill("job", "mode: write", "Go."), "run job").exits(0);
    let results = model.results();
    assert!(results[1].contains("Replaced 1 in"), "{results:?}");
    assert!(results[2..5].iter().all(|result| result.contains("limit of 16 MiB")), "{results:?}");
    assert!(results[5].contains("cb 16777216\n 1048576"), "{results:?}");
}

#[test]
fn a_notification_is_bounded_in_bytes_and_parts_however_its_markup_nests() {
    let mut project = with_job();
    project.set("TELEGRAM_BOT_TOKEN", "12:madeuptelegram").set("TELEGRAM_CHAT_ID", "-100777");
    let notify = |text: String| ends(project.write("message", text), "exec job -- notify -f message");
    for start in ["", ">", "[", "- ", "*a "] {
        let text = padded(&(start.repeat(10_000) + "end"), 32 << 10);
        notify(text).exits(0).says("a notification for telegram");
    }
    notify("a".repeat((32 << 10) + 1)).exits(2).says("over 32 KiB");
    ends(&project, "exec job -- notify -f /dev/zero").exits(2).says("over 32 KiB");
    notify("`a` ".repeat(3500)).exits(0).says("a notification for telegram");
    notify("`a` ".repeat(8000)).exits(126).says("over 40 parts");
}
