//! Each command, option, config key and rule id that the product has is in the manual.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use super::{Page, SOURCE, assert_none, pages};
use crate::support::Project;

/// Strings of a rule id's shape that are files' names, by their ending.
const ENDINGS: &str = "bash cfg cjs com css d exe json jsonl log md rs svg toml txt yaml yml";
/// The others: git's settings, attributes of traces, fields of other formats, and reserved hosts.
const NO_RULES: &str = "core.* credential.* reasoning.* service.* paths.* github.event langfuse.release matrix.skill \
    notes.invalid notify.invalid secret.invalid";

/// The words of all the code in `pages`, in sentences and in blocks.
fn code_words(pages: &[Page]) -> BTreeSet<String> {
    let code =
        pages.iter().flat_map(|page| page.inline_code().chain(page.blocks().into_iter().map(|block| block.code)));
    let word = Regex::new(r"[\w.-]*\w").unwrap();
    code.flat_map(|code| word.find_iter(&code).map(|word| word.as_str().to_owned()).collect::<Vec<_>>()).collect()
}

/// The words of `command` and of each command below it, with that one's help.
fn commands(project: &Project, command: &[&str]) -> Vec<(String, String)> {
    let help = project.skillgate(&[command, &["--help"]].concat()).exits(0).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let below: Vec<_> = names.flat_map(|name| commands(project, &[command, &[name]].concat())).collect();
    [vec![(command.join(" "), help)], below].concat()
}

#[test]
fn every_command_is_in_the_list_of_commands_and_every_option_in_the_manual() {
    let (commands, words) = (commands(&Project::without_git(), &[]), code_words(&pages()));
    let list = Page::read("docs/commands.md".into()).text;
    assert!(commands.iter().any(|(command, help)| command == "grant issue" && help.contains("--expires-in")));
    let option = Regex::new(r"(?m)^ +(?:-\w, )?(--[\w-]+)").unwrap();
    assert_none(commands.iter().flat_map(|(command, help)| {
        let options = option.captures_iter(help).map(|found| found[1].to_owned());
        let unlisted = (!list.contains(&format!("`skillgate {command}"))).then(|| command.clone());
        options
            .filter(|option| !words.contains(option))
            .map(move |option| format!("{command} {option}"))
            .chain(unlisted)
    }));
}

fn keys(schema: &Value, found: &mut BTreeSet<String>) {
    match schema {
        Value::Object(fields) => {
            found.extend(
                fields.get("properties").and_then(Value::as_object).into_iter().flat_map(|it| it.keys().cloned()),
            );
            fields.values().for_each(|inner| keys(inner, found));
        }
        Value::Array(items) => items.iter().for_each(|inner| keys(inner, found)),
        _ => {}
    }
}

#[test]
fn every_key_of_the_config_is_on_the_configuration_page() {
    let mut found = BTreeSet::new();
    keys(&Project::without_git().skillgate(&["schema"]).exits(0).json(), &mut found);
    assert!(found.contains("idle-timeout") && found.contains("only-trigger"));
    let words = code_words(&[Page::read("docs/configuration.md".into())]);
    assert_none(found.into_iter().filter(|key| !words.iter().any(|word| word.split('.').any(|part| part == key))));
}

/// Each string of the form `area.what-is-wrong` in the product, less those that are known to be something else.
fn rule_ids() -> BTreeSet<String> {
    let id = Regex::new(r#""([a-z]+\.[a-z]+(?:-[a-z]+)*)"|\[([a-z]+\.[a-z-]+)\] (?:Fix|\\)"#).unwrap();
    let files = ignore::Walk::new(Path::new(SOURCE).join("src")).map(|file| file.unwrap().into_path());
    let mut ids = BTreeSet::new();
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "rs") && !file.ends_with("tests.rs")) {
        let text = std::fs::read_to_string(file).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        for found in lines.filter(|line| !line.contains("fault::point(")).flat_map(|line| id.captures_iter(line)) {
            ids.insert(found.get(1).or(found.get(2)).unwrap().as_str().to_owned());
        }
    }
    ids.retain(|id| {
        let (area, what) = id.split_once('.').unwrap();
        !ENDINGS.split(' ').any(|ending| ending == what)
            && !NO_RULES.split(' ').any(|other| other == id || other.strip_suffix(".*") == Some(area))
    });
    ids
}

#[test]
fn every_rule_id_is_in_the_manual() {
    let (ids, words) = (rule_ids(), code_words(&pages()));
    assert!(ids.contains("broker.host-not-allowed") && ids.contains("sandbox.read-only"));
    assert_none(ids.into_iter().filter(|id| !words.contains(id)));
}
