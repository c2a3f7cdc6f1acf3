//! A script as it is read.

use std::ops::Range;

/// A place in the outermost script. What is found in derived text, such as `eval`'s, gets the place of its source.
pub type Bytes = Range<usize>;

pub const MAX_DEPTH: usize = 32;

/// Why a script cannot be judged.
pub enum Fault {
    Syntax(String, Bytes),
    TooComplex(Bytes),
}

/// A list of statements, with each run of words set aside.
#[derive(Default)]
pub struct Outline {
    /// The keywords and operators, with `w` for each unit.
    pub skeleton: String,
    /// Where each token starts in the skeleton, and its place in the script.
    pub tokens: Vec<(usize, Bytes)>,
    pub units: Vec<Unit>,
}

/// A run of words: a simple command, a test, a loop's head, a pattern or a function's name.
pub struct Unit {
    /// Where its `w` is in the skeleton.
    pub at: usize,
    pub span: Bytes,
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
}

pub enum Redirect {
    File(Word),
    /// A heredoc's body, or a here-string.
    Text(Word),
}

#[derive(Default)]
pub struct Word {
    pub span: Bytes,
    pub parts: Vec<Part>,
    pub quoted: bool,
}

pub enum Part {
    /// With its quotes and escapes removed.
    Text(String),
    Parameter(Parameter),
    Arithmetic(Word),
    /// `$(…)` or backticks.
    Output(Outline),
    /// `<(…)` or `>(…)`.
    Process(Outline),
    Array(Vec<Word>),
}

pub struct Parameter {
    pub name: String,
    pub form: Form,
    pub span: Bytes,
    /// Its subscript, and what follows its operator.
    pub operands: Vec<Part>,
    /// Whether they are stored or printed too, as by `${A:=x}` and `${A:?x}`.
    pub acts: bool,
}

/// What an expansion yields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// `$A`, `${A}`
    Whole,
    /// `${A[@]}`
    Elements,
    /// `${A:-x}`, `${A%x}`, `${A:0:4}`, `${A@Q}` and the like.
    Derived,
    /// `${#A}`
    Length,
    /// `${A:+x}`, `${!A*}`: nothing of the value.
    Presence,
    /// `${!A}`: the value of the variable that it names.
    Indirect,
    /// A name in arithmetic. Its value is evaluated in turn.
    Number,
}

impl Word {
    /// Its text, where it has no quotes and no expansions.
    pub fn bare(&self) -> Option<&str> {
        match &self.parts[..] {
            [Part::Text(text)] if !self.quoted => Some(text),
            _ => None,
        }
    }

    pub fn push_text(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ => self.parts.push(Part::Text(text.to_owned())),
        }
    }

    /// Whether it has the shape `A=…`, `A+=…` or `A[…]=…`.
    pub fn is_assignment(&self) -> bool {
        let Some(Part::Text(first)) = self.parts.first() else { return false };
        let rest = first.trim_start_matches(is_name_character);
        let closes = |part: &Part| matches!(part, Part::Text(text) if text.contains("]=") || text.contains("]+="));
        is_name(&first[..first.len() - rest.len()])
            && (rest.starts_with('=')
                || rest.starts_with("+=")
                || rest.starts_with('[') && self.parts.iter().any(closes))
    }
}

pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_character)
}
