//! The commands in a skill's text and in its scripts. Pure.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use regex::bytes::{Regex, RegexBuilder};

use super::{MAX_ALIKE, rules};
use crate::finding::{Finding, Span};
use crate::shell::Analyzer;
use crate::skill::Mode;
use crate::skill::usage::words;
use crate::text::Source;

const SHELLS: &[&str] = &["bash", "sh", "shell", "zsh", "console"];
/// Without one of these or a secret's name, a script has nothing to find.
const DUMPERS: &[&str] = &["env", "printenv", "environ", "set", "export", "declare", "typeset", "ps"];

/// A pattern, not the parser: it must also see commands in prose, and in languages other than Bash.
static PIPED_DOWNLOAD: LazyLock<Regex> = LazyLock::new(|| {
    let fetch = r"\b(?:secretcurl|curl|wget|iwr|irm|Invoke-WebRequest|Invoke-RestMethod)[ \t]";
    let inside = r"(?:[^\n|`]|\\\n)*";
    let from = format!(r"{fetch}{inside}(?:://|\$|\w\.\w){inside}");
    let wrappers = r"(?:(?:sudo|env|exec|-\w+|\w+=\S*)[ \t]+)*(?:/[\w/]*/)?";
    // A shell or an interpreter reads its program from the pipe unless it is given one.
    let end = r#"[ \t]*(?:$|[\n;&|)`"'#]|\d?>|-[ \t]|-$|-[\n`])"#;
    let shell = format!(r"(?:ba|z|da|k)?sh(?:[ \t]+-[abd-z]+)*(?:[ \t]+-[a-z]*s\b|{end})");
    let runner = format!(r"(?:{shell}|(?:python3?|node|perl|ruby|php|pwsh|iex|Invoke-Expression){end})");
    let filters = r"(?:(?:tee|cat|tr|sed|gunzip|zcat|base64)\b[^\n|`]*\|\s*)*";
    let piped = format!(r"{from}\|(?:\s|\\\n)*{filters}{wrappers}{runner}");
    let given = r#"(?:\b(?:(?:ba|z|da|k)?sh|source|python3?)|(?:^|\s)\.)[ \t]+(?:-\w+[ \t]+)*(?:<[ \t]+)?<\(|(?:\beval|\b(?:(?:ba|z|da|k)?sh|python3?)[ \t]+-\w*c)[ \t]+["']?(?:\$\(|`)"#;
    let pattern = format!(r"{piped}|(?:{given})[ \t]*(?:\./)?{from}");
    RegexBuilder::new(&pattern).unicode(false).build().expect("it is tested")
});

pub fn is_script(source: &Source) -> bool {
    let first = source.text.lines().next().unwrap_or_default();
    [".sh", ".bash", ".zsh"].iter().any(|end| source.path.ends_with(end))
        || first.starts_with("#!") && words(first).any(|(_, word)| SHELLS.contains(&word))
}

pub fn judge(source: &Source, secrets: &BTreeSet<&str>) -> Vec<Finding> {
    let mut judge = Judge { reached: (0, 1), source, secrets, analyzer: None, findings: Vec::new() };
    if is_script(source) {
        judge.script(&source.text, 0);
    } else if source.path.to_lowercase().ends_with(".md") {
        judge.markdown();
    }
    [judge.findings, downloads(source)].concat()
}

fn downloads(source: &Source) -> Vec<Finding> {
    let text = source.text.as_str();
    if !["curl", "wget", "iwr ", "irm ", "Invoke-"].iter().any(|program| text.contains(program)) {
        return Vec::new();
    }
    let found = PIPED_DOWNLOAD.find_iter(text.as_bytes());
    let found =
        found.filter(|found| !text[..text.floor_char_boundary(found.start())].strip_suffix('`').is_some_and(forbids));
    let finding = rules::PIPED_DOWNLOAD
        .finding("this runs whatever the server sends, unread")
        .fix("keep the script in the skill's folder, or save the download and check its digest before it runs");
    found.take(MAX_ALIKE).map(|found| finding.clone().at(Span::of(&source.path, text, found.range()))).collect()
}

/// Whether the words `before` some inline code forbid it, as in "never run".
fn forbids(before: &str) -> bool {
    let end = before[before.floor_char_boundary(before.len().saturating_sub(24))..].to_lowercase();
    let last: Vec<_> = words(end.rsplit('\n').next().unwrap_or_default()).map(|(_, word)| word).collect();
    matches!(last[..], [.., "never" | "avoid"] | [.., "never" | "not" | "t", "run" | "use" | "execute" | "a" | "write"])
}

/// A lone `$KEY`, or an option without its command, is something that the text speaks of.
fn is_a_command_or_header(code: &str) -> bool {
    code.contains('$') && (code.contains(": ") || code.contains(' ') && !code.starts_with('-'))
}

struct Judge<'a> {
    /// An offset and its line, so that no line is counted twice.
    reached: (usize, usize),
    source: &'a Source,
    secrets: &'a BTreeSet<&'a str>,
    analyzer: Option<Analyzer>,
    findings: Vec<Finding>,
}

impl Judge<'_> {
    fn markdown(&mut self) {
        let text = self.source.text.as_str();
        let mut block = None;
        for (event, range) in Parser::new(text).into_offset_iter() {
            match event {
                Event::Start(Tag::CodeBlock(kind)) => {
                    let language = match &kind {
                        CodeBlockKind::Fenced(info) => info.split_whitespace().next().unwrap_or("").to_lowercase(),
                        CodeBlockKind::Indented => String::new(),
                    };
                    block = Some((language, None, String::new()));
                }
                Event::Text(code) => block.iter_mut().for_each(|(_, start, all)| {
                    start.get_or_insert(range.start);
                    all.push_str(&code);
                }),
                Event::End(TagEnd::CodeBlock) => match block.take() {
                    Some((language, Some(start), code)) if SHELLS.contains(&language.as_str()) => {
                        self.script(&code, start)
                    }
                    Some((language, Some(start), code)) if language.is_empty() => self.example(&code, start),
                    _ => {}
                },
                Event::Code(code) if is_a_command_or_header(&code) && !forbids(&text[..range.start]) => {
                    self.example(&code, range.start)
                }
                _ => {}
            }
        }
    }

    /// Code that need not be a command, so that a line with the word `env` in it means nothing.
    fn example(&mut self, code: &str, start: usize) {
        if code.contains('$') {
            let from = self.findings.len();
            self.script(code, start);
            let found = self.findings.split_off(from);
            self.findings.extend(found.into_iter().filter(|finding| finding.rule == rules::SECRET_EXPANSION.id));
        }
    }

    fn may_matter(&self, code: &str) -> bool {
        let is_placeholder = |at: usize| code[..at].ends_with('{') && !code[..at].ends_with("${");
        self.findings.len() < MAX_ALIKE
            && words(code)
                .any(|(at, word)| DUMPERS.contains(&word) || self.secrets.contains(word) && !is_placeholder(at))
    }

    /// `code` begins on the line of the offset `start`.
    fn script(&mut self, code: &str, start: usize) {
        if !self.may_matter(code) {
            return;
        }
        let first_line = self.reached.1 + self.source.text[self.reached.0..start].matches('\n').count();
        self.reached = (start, first_line);
        if self.parses(code, first_line) {
            return;
        }
        // Examples often have a `<gap>` in them, which must not hide the other lines.
        for (index, line) in code.lines().enumerate() {
            let line = line.trim_end_matches(['\\', '|', '&']).replace(['<', '>'], "_");
            if self.may_matter(&line) {
                self.parses(&line, first_line + index);
            }
        }
    }

    fn parses(&mut self, code: &str, first_line: usize) -> bool {
        let analyzer = self.analyzer.get_or_insert_with(|| Analyzer::new(Mode::Write, self.secrets.iter().copied()));
        let findings = analyzer.analyze(code, &self.source.path, first_line).findings;
        let is_unread = |finding: &Finding| finding.rule == "shell.syntax" || finding.rule.starts_with("shell.too-");
        let parses = !findings.iter().any(is_unread);
        for mut finding in findings {
            if [rules::SECRET_EXPANSION.id, rules::ENVIRONMENT_DUMP.id].contains(&finding.rule.as_str()) {
                finding.span.iter_mut().for_each(|span| place_in_its_line(span, &self.source.text));
                self.findings.push(finding);
            }
        }
        parses
    }
}

/// The analyzer's column is in the code, which a list item indents and a sentence surrounds.
fn place_in_its_line(span: &mut Span, text: &str) {
    let line = text.lines().nth(span.line - 1).unwrap_or_default();
    let before = span.excerpt.as_deref().and_then(|code| line.find(code)).map_or(0, |at| line[..at].chars().count());
    span.column += before;
    span.excerpt = Some(line.trim_end().to_owned());
}
