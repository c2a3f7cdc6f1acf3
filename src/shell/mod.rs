//! Judges Bash before it runs. A layer on top: no promise depends on it.

use crate::finding::Finding;
use crate::skill::Mode;

pub struct Analyzer {}

pub struct Analysis {
    /// Empty where the script is allowed. Each has a span in the script, and a rewrite that works.
    pub findings: Vec<Finding>,
    /// The names of the programs that it runs, in order, each once.
    pub programs: Vec<String>,
}

impl Analyzer {
    /// `secrets` are names beyond the catalog's: those that are declared, or held by the runner.
    pub fn new<'a>(mode: Mode, secrets: impl IntoIterator<Item = &'a str>) -> Self {
        Self {}
    }

    /// `path` names the script in spans, and `first_line` is the line of that file on which it begins.
    pub fn analyze(&mut self, script: &str, path: &str, first_line: usize) -> Analysis {
        Analysis { findings: Vec::new(), programs: Vec::new() }
    }
}
