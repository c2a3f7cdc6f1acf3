//! The code blocks. Each one's fence says how it is tested, and a fence that says nothing fails.

use std::path::Path;

use regex::Regex;
use serde_json::Value;

use super::{Block, Page, SOURCE, assert_none, pages};
use crate::support::model::Model;
use crate::support::{Ended, Project, tool};

const FENCES: [&str; 8] = ["bash", "console", "json", "markdown", "sh", "text", "yaml", "yaml steps"];
/// What a reader puts in place of `OWNER/REPO@COMMIT`.
const ACTION: &str = "octo/skillgate@0123456789abcdef0123456789abcdef01234567";

fn blocks(fences: &[&str]) -> Vec<Block> {
    let mut blocks: Vec<_> = pages().iter().flat_map(Page::blocks).collect();
    blocks.retain(|block| fences.contains(&&*block.fence));
    assert!(!blocks.is_empty());
    blocks
}

fn filled_in(code: &str) -> String {
    code.replace("OWNER/REPO@COMMIT", ACTION)
}

fn unless_ok(block: &Block, ended: Ended) -> Option<String> {
    (ended.code != Some(0)).then(|| format!("{}: {ended}", block.place))
}

#[test]
fn every_block_says_how_it_is_tested() {
    let blocks = pages().into_iter().flat_map(|page| page.blocks());
    let unknown = blocks.filter(|block| !FENCES.contains(&&*block.fence));
    assert_none(unknown.map(|block| format!("{}: mark it as one of {FENCES:?}", block.place)));
}

/// The arguments of each call of skillgate in a script, by its own name or through `cargo run`.
fn calls(script: &str) -> Vec<Vec<String>> {
    const WORD: &str = r#"'[^']*'|"[^"]*"|[^\s|&;<>#()]+"#;
    let program = r"(?:^|[|&;(] *|\$ |=\S+ )(?:\S*/)?skillgate|cargo run [^\n]* --";
    let call = Regex::new(&format!(r"(?m)(?:{program})((?: +(?:{WORD}))+)")).unwrap();
    let word = Regex::new(WORD).unwrap();
    let words = |text: &str| word.find_iter(text).map(|word| word.as_str().trim_matches(['\'', '"']).into()).collect();
    call.captures_iter(&filled_in(script).replace("\\\n", " ")).map(|found| words(&found[1])).collect()
}

/// What the real parser says against a command line. The repository is no folder, so nothing is carried out.
fn objection(project: &Project, arguments: &[String]) -> Option<String> {
    let ended = Ended::from(project.command(&["-C", "no-such-folder"]).command.args(arguments).output().unwrap());
    (ended.code != Some(0) && !ended.stderr.contains("usage.no-folder")).then_some(ended.stderr)
}

#[test]
fn every_command_line_parses() {
    let project = Project::without_git();
    let objections = |script: &str| calls(script).iter().filter_map(|call| objection(&project, call)).count();
    assert_eq!(objections("skillgate run a --dry-run && KEY=1 skillgate runs --limit 1 # one"), 0);
    assert_eq!(objections("skillgate run a --dryrun && KEY=1 skillgate runs --limit x | skillgate run"), 3);
    assert_none(blocks(&["sh", "bash"]).iter().flat_map(|block| {
        let syntax = project.program("bash").args(["-n", "-c", &block.code]).output().unwrap();
        let objections = calls(&block.code).into_iter().filter_map(|call| objection(&project, &call));
        objections.map(|objection| format!("{}: {objection}", block.place)).chain(unless_ok(block, syntax.into()))
    }));
}

#[test]
fn a_command_in_a_sentence_has_no_unknown_word() {
    let project = Project::without_git();
    let is_unknown = |said: &String| said.contains("unrecognized subcommand") || said.contains("unexpected argument");
    let mut mentions: Vec<_> = pages().iter().flat_map(Page::inline_code).flat_map(|code| calls(&code)).collect();
    mentions.retain(|call| call[0] != "COMMAND");
    mentions.sort();
    mentions.dedup();
    assert!(mentions.contains(&vec!["doctor".to_owned()]));
    assert_none(mentions.iter().filter_map(|call| objection(&project, call)).filter(is_unknown));
}

/// Saves the example where it belongs. A config gets a skill for each that it names and the repository lacks.
fn save(project: &Project, block: &Block) {
    if block.fence == "markdown" {
        let name = block.code.lines().find_map(|line| line.strip_prefix("name: ")).expect(&block.place);
        project.write(format!("skills/{name}/SKILL.md"), &block.code);
    } else if block.fence == "yaml" {
        let config: Value = yaml_serde::from_str(&block.code).expect(&block.place);
        let entries = |key: &str| config[key].as_object().into_iter().flatten();
        let steps = entries("chains").flat_map(|(_, chain)| chain["steps"].as_array().unwrap());
        let chained = steps.flat_map(|step| step["parallel"].as_array().into_iter().flatten().chain([&step["skill"]]));
        for name in entries("skills").map(|(name, _)| name.as_str()).chain(chained.filter_map(Value::as_str)) {
            if !project.path(format!("skills/{name}")).exists() {
                project.script(name, "", "echo done");
            }
        }
        project.config(&block.code);
    } else if block.fence == "json" {
        let value: Value = serde_json::from_str(&block.code).expect(&block.place);
        value.get("mcpServers").map(|_| project.write(".mcp.json", &block.code));
    }
}

#[test]
fn every_config_skill_and_mcp_file_loads_with_no_finding() {
    assert_none(blocks(&["yaml", "markdown", "json"]).iter().flat_map(|block| {
        let project = Project::without_git();
        save(&project, block);
        let command: &[_] = if block.fence == "json" { &["mcp", "inventory"] } else { &["check"] };
        unless_ok(block, project.skillgate(command))
    }));
}

#[test]
#[ignore = "needs the Agent Skills validator"]
fn every_skill_passes_the_specifications_validator() {
    assert_none(blocks(&["markdown"]).iter().flat_map(|block| {
        let project = Project::without_git();
        save(&project, block);
        let folder = project.path("skills").read_dir().unwrap().next().unwrap().unwrap().path();
        let mut validator = project.program(tool("agentskills/bin/agentskills"));
        unless_ok(block, validator.arg("validate").arg(folder).output().unwrap().into())
    }));
}

#[test]
#[ignore = "needs actionlint"]
fn every_workflow_step_passes_actionlint_against_the_real_action() {
    assert_none(blocks(&["yaml steps"]).iter().flat_map(|block| {
        let steps = block.code.replace("OWNER/REPO@COMMIT", "./").replace('\n', "\n      ");
        let workflow = format!("on: push\njobs:\n  one:\n    runs-on: ubuntu-latest\n    steps:\n      {steps}");
        let project = Project::new();
        project.write(".github/workflows/one.yml", workflow);
        project.write("action.yml", std::fs::read(Path::new(SOURCE).join("action.yml")).unwrap());
        let mut actionlint = project.program(tool("actionlint/bin/actionlint"));
        unless_ok(block, actionlint.arg("-shellcheck").arg(tool("linters/bin/shellcheck")).output().unwrap().into())
    }));
}

/// Whether `printed` is `shown`, in which `…` stands for any text, and on a line of its own for any lines.
fn reads_as(shown: &str, printed: &str) -> bool {
    let pattern = regex::escape(&format!("\n{shown}")).replace("\n…\n", "\n(.*\n)?").replace('…', ".*");
    Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(&format!("\n{printed}"))
}

/// Types each command of a `console` block. One whose output is not shown must succeed.
fn type_in(project: &mut Project, block: &Block) -> Result<(), String> {
    for exchange in format!("\n{}", block.code.trim_end()).split("\n$ ").skip(1) {
        let (command, shown) = exchange.split_once('\n').map_or((exchange, None), |(line, rest)| (line, Some(rest)));
        if let Some((name, value)) = command.strip_prefix("export ").and_then(|setting| setting.split_once('=')) {
            project.set(name, value);
            continue;
        }
        let script = format!("exec 2>&1; skillgate() {{ \"$0\" \"$@\"; }}; {}", filled_in(command));
        let typed = project.program("bash").args(["-c", &script, env!("CARGO_BIN_EXE_skillgate")]).output();
        let ended = Ended::from(typed.unwrap());
        if !shown.map_or(ended.code == Some(0), |shown| reads_as(&format!("{shown}\n"), &ended.stdout)) {
            return Err(format!("{}: {command}\n{ended}", block.place));
        }
    }
    Ok(())
}

/// A page is followed from its top in an empty folder, and the README in a copy of the shipped skills.
fn follow(page: &Page) -> Result<(), String> {
    let mut project = Project::without_git();
    let _model = Model::script(&mut project, []);
    if page.path == Path::new("README.md") {
        let shipped = ["skills", "skillgate.yml", "CLAUDE.md"].map(|path| Path::new(SOURCE).join(path));
        assert!(project.program("cp").arg("-r").args(shipped).arg(".").status().unwrap().success());
    }
    page.blocks().iter().try_for_each(|block| {
        save(&project, block);
        if block.fence == "console" { type_in(&mut project, block) } else { Ok(()) }
    })
}

#[test]
fn every_walk_through_prints_what_its_page_shows() {
    assert!(reads_as("…\nb …\n…\nd\n", "b c\nx\ny\nd\n") && !reads_as("…\nb\n", "ab\n") && !reads_as("a\n", "a\nb\n"));
    let mut walks = pages();
    walks.retain(|page| page.blocks().iter().any(|block| block.fence == "console"));
    assert!(walks.iter().any(|page| page.path.ends_with("start.md")));
    assert_none(walks.iter().filter_map(|page| follow(page).err()));
}
