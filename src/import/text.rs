//! The commands that a skill's Markdown tells a model to run. Pure.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use crate::shell::{Analyzer, UNKNOWN};

/// A regular expression that is compiled at its first use.
macro_rules! pattern {
    ($text:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("a valid pattern"));
        &*COMPILED
    }};
}
pub(super) use pattern;

/// How far back a sentence is read, in bytes.
const MAX_LEAD: usize = 200;

pub struct Command {
    /// The program, then its arguments. `UNKNOWN` stands for what the model or the shell fills in.
    pub words: Vec<String>,
    /// From a block of code, not from a sentence.
    pub in_block: bool,
}

impl Command {
    pub fn program(&self) -> &str {
        self.words.first().and_then(|word| word.rsplit('/').next()).unwrap_or("")
    }

    pub fn has(&self, flags: &[&str]) -> bool {
        self.words.iter().any(|word| flags.contains(&word.split('=').next().unwrap_or(word)))
    }

    /// What follows each use of one of `flags`.
    pub fn values<'a>(&'a self, flags: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.words.windows(2).filter(|pair| flags.contains(&&*pair[0])).map(|pair| &*pair[1])
    }

    /// Its words, less options and the values of those in `valued`.
    pub fn operands(&self, valued: &[&str]) -> Vec<&str> {
        let pairs = self.words.windows(2).filter(|pair| !pair[1].starts_with('-') && !valued.contains(&&*pair[0]));
        pairs.map(|pair| &*pair[1]).collect()
    }

    /// For a report.
    pub fn shown(&self, count: usize) -> String {
        self.words[..count.min(self.words.len())].join(" ").replace(UNKNOWN, "…")
    }
}

pub fn commands(body: &str, analyzer: &mut Analyzer) -> Vec<Command> {
    let (mut commands, mut block) = (Vec::new(), None::<String>);
    let mut add = |code: &str, in_block| {
        commands.extend(calls(code, analyzer).into_iter().map(|words| Command { words, in_block }));
    };
    for (event, range) in Parser::new(body).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                block = matches!(&*info, "" | "bash" | "sh" | "shell").then(String::new);
            }
            Event::Text(text) => block.iter_mut().for_each(|code| code.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => block.take().iter().for_each(|code| add(code, true)),
            Event::Code(code) if code.contains(' ') && !is_denied(lead(body, range.start)) => add(&code, false),
            _ => {}
        }
    }
    commands
}

/// Such code is a template, and often not quite Bash. What does not parse whole is read a line at a time.
fn calls(code: &str, analyzer: &mut Analyzer) -> Vec<Vec<String>> {
    let code = pattern!(r"<[A-Za-z][\w ,./|-]*\w>").replace_all(code, UNKNOWN);
    let code = pattern!(r"(?:\$\{\w+:-)+(https://[^}\s]+)\}+").replace_all(&code, "$1");
    analyzer.calls(&code).unwrap_or_else(|| {
        let by_spaces =
            |line: &str| vec![line.split_whitespace().map(|it| it.trim_matches(['"', '\'']).into()).collect()];
        code.replace("\\\n", " ")
            .lines()
            .flat_map(|line| analyzer.calls(line).unwrap_or_else(|| by_spaces(line)))
            .collect()
    })
}

/// The part of its sentence that comes before `at`.
pub fn lead(text: &str, at: usize) -> &str {
    let before = &text[text.ceil_char_boundary(at.saturating_sub(MAX_LEAD))..at];
    pattern!(r"\n|[.!?;]\** +[A-Z*]").find_iter(before).last().map_or(before, |end| &before[end.end() - 1..])
}

pub fn is_denied(lead: &str) -> bool {
    pattern!(r"(?i)\b(never|not|no|neither|without)\b[^,—:)]*$|n't\b[^,—:)]*$").is_match(lead)
}
