//! Judges Bash before it runs. A layer on top: no promise depends on it.
//!
//! `outline` and `word` read the text, `tree` parses its statements, `walk` lists what they run and expand, and
//! `rules` judges that list.

mod launch;
mod outline;
mod reader;
mod rules;
mod syntax;
mod tree;
mod values;
mod walk;
mod word;

use std::collections::HashSet;

use crate::finding::{Finding, Span};
use crate::skill::Mode;
use rules::Rules;
use tree::Grammar;
pub use values::UNKNOWN;

const MAX_SCRIPT_BYTES: usize = 256 << 10;

pub struct Analyzer {
    grammar: Grammar,
    rules: Rules,
}

pub struct Analysis {
    /// Empty where the script is allowed. Each has a span in the script, and a rewrite that works.
    pub findings: Vec<Finding>,
    /// The names of the programs that it runs, in order, each once.
    pub programs: Vec<String>,
}

impl Analyzer {
    /// `secrets` are names beyond the catalog's: those that are declared, or held by the runner.
    pub fn new<'a>(mode: Mode, secrets: impl IntoIterator<Item = &'a str>) -> Self {
        Self { grammar: Grammar::new(), rules: Rules { mode, secrets: secrets.into_iter().map(Into::into).collect() } }
    }

    /// `path` names the script in spans, and `first_line` is the line of that file on which it begins.
    pub fn analyze(&mut self, script: &str, path: &str, first_line: usize) -> Analysis {
        let (denials, programs) =
            match (script.len() <= MAX_SCRIPT_BYTES).then(|| walk::walk(&mut self.grammar, script)) {
                None => (vec![rules::too_large(MAX_SCRIPT_BYTES)], Vec::new()),
                Some(Err(fault)) => (vec![rules::unreadable(fault)], Vec::new()),
                Some(Ok(walk)) => (self.rules.judge(script, &walk), programs(&walk.calls)),
            };
        let findings = denials.into_iter().map(|(finding, bytes)| {
            let span = Span::of(path, script, bytes);
            finding.at(Span { line: span.line - 1 + first_line, ..span })
        });
        Analysis { findings: findings.collect(), programs }
    }

    /// The words of each command that it runs. Absent where it does not parse.
    pub fn calls(&mut self, script: &str) -> Option<Vec<Vec<String>>> {
        let walk = (script.len() <= MAX_SCRIPT_BYTES).then(|| walk::walk(&mut self.grammar, script))?.ok()?;
        Some(walk.calls.iter().map(|call| call.arguments.iter().map(|word| word.text().to_owned()).collect()).collect())
    }
}

fn programs(calls: &[walk::Call]) -> Vec<String> {
    let is_plain = |name: &&str| {
        (1..=64).contains(&name.len())
            && !name.contains(values::UNKNOWN)
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-+.".contains(c))
    };
    let mut seen = HashSet::new();
    let names = calls.iter().map(|call| launch::program(&call.arguments)).filter(is_plain);
    names.filter(|name| seen.insert(*name)).map(Into::into).collect()
}
