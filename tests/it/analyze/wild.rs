//! Commands that other people wrote.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::*;
use crate::support::corpus;

#[test]
#[ignore = "needs the public test data"]
fn at_most_one_in_a_hundred_valid_commands_that_people_wrote_is_denied() {
    let project = Project::without_git();
    let text = std::fs::read_to_string(corpus("bash/nl2bash.txt")).unwrap();
    let reports = reports(&analyze(&project, &["--lines"], &text));
    assert_eq!(reports.len(), text.lines().count());
    let valid: Vec<_> = text.lines().zip(reports).filter(|(line, _)| is_valid_bash(&project, line)).collect();
    let denied: Vec<_> = valid.iter().filter(|(_, report)| report["verdict"] == "deny").collect();
    let listed: Vec<_> =
        denied.iter().map(|(line, report)| format!("{} {line}", report["findings"][0]["rule"])).collect();
    println!("{} of {} denied:\n{}", denied.len(), valid.len(), listed.join("\n"));
    assert!(valid.len() > 6_000 && denied.len() * 100 <= valid.len());
}

#[test]
#[ignore = "needs the public test data"]
fn no_valid_aeon_block_is_denied_unless_it_expands_a_secret() {
    let project = Project::without_git();
    let (mut allowed, mut wrong) = (0, Vec::new());
    for folder in corpus("aeon/skills").read_dir().unwrap() {
        let Ok(text) = std::fs::read_to_string(folder.unwrap().path().join("SKILL.md")) else { continue };
        for block in bash_blocks(&text).iter().filter(|block| is_valid_bash(&project, block)) {
            let report = analyze(&project, &[], block).json();
            allowed += usize::from(report["verdict"] == "allow");
            for finding in report["findings"].as_array().unwrap() {
                let line = block.lines().nth(finding["span"]["line"].as_u64().unwrap() as usize - 1).unwrap();
                let name = finding["message"].as_str().unwrap().rsplit(' ').next().unwrap();
                let expands = line.contains(&format!("${name}")) || line.contains(&format!("${{{name}"));
                println!("{} {line}", finding["rule"]);
                if finding["rule"] != "shell.secret-expansion" || !expands {
                    wrong.push(format!("{line}\n    {finding}"));
                }
            }
        }
    }
    println!("{allowed} allowed");
    assert!(allowed > 250 && wrong.is_empty(), "{}", wrong.join("\n"));
}

fn bash_blocks(markdown: &str) -> Vec<String> {
    let (mut blocks, mut inside) = (Vec::<String>::new(), false);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) if matches!(&*language, "bash" | "sh") => {
                blocks.push(String::new());
                inside = true;
            }
            Event::Text(text) if inside => blocks.last_mut().unwrap().push_str(&text),
            _ => inside = false,
        }
    }
    blocks
}
