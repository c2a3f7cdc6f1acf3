//! What a word may stand for, as far as the script's own text tells.

use std::cell::Cell;
use std::collections::HashMap;

use super::syntax::{Bytes, Form, Outline, Part, Redirect, Unit, Word, is_name_character};
use super::word::unescape;

/// Stands for text that is known only at run time. It is a valid name, so text around it still parses.
pub const UNKNOWN: &str = "__unknown__";
/// Stands for a process substitution's file.
pub const INPUT_FILE: &str = "/dev/stdin";

/// For all the text that `eval`, `bash -c` and the like are given, in one script.
pub const MAX_DERIVED_BYTES: usize = 1 << 20;
const MAX_VALUES: usize = 64;
/// For all copies of variables' values in one script. Past it, every variable is unknown.
const MAX_COPIED_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Argument {
    /// Each text that it may be: one at least.
    pub values: Vec<String>,
    pub span: Bytes,
}

impl Argument {
    pub fn text(&self) -> &str {
        &self.values[0]
    }
}

/// Every value that a script gives each variable, on any branch.
#[derive(Default)]
pub struct Variables {
    values: HashMap<String, Vec<String>>,
    copied: Cell<usize>,
}

impl Variables {
    pub fn get(&self, name: &str) -> Option<&[String]> {
        self.values.get(name).map(Vec::as_slice)
    }

    pub fn add(&mut self, name: &str, value: &str) {
        let values = self.values.entry(name.to_owned()).or_default();
        let value = if values.len() < MAX_VALUES { value } else { UNKNOWN };
        if !values.iter().any(|known| known == value) {
            values.push(value.to_owned());
        }
    }

    /// Takes in `A=x`, `A+=x` or `A[i]=x`.
    pub fn assign(&mut self, assignment: &str) {
        let Some((target, value)) = assignment.split_once('=') else { return };
        let name = target.split(|c| !is_name_character(c)).next().unwrap_or(target);
        self.add(name, &if target.ends_with('+') { format!("{UNKNOWN} {value}") } else { value.to_owned() });
    }

    pub fn values(&self, word: &Word) -> Vec<String> {
        let mut values = vec![String::new()];
        for part in &word.parts {
            let endings = match part {
                Part::Text(text) => {
                    self.spend(text.len() * (values.len() - 1));
                    values.iter_mut().for_each(|value| value.push_str(text));
                    continue;
                }
                Part::Parameter(parameter) if matches!(parameter.form, Form::Whole | Form::Elements) => {
                    self.get(&parameter.name).filter(|known| self.spend(size(known))).map(<[_]>::to_vec)
                }
                Part::Output(outline) => self.output(outline).map(|text| vec![text.trim_end_matches('\n').to_owned()]),
                Part::Process(_) => Some(vec![INPUT_FILE.to_owned()]),
                Part::Array(elements) => Some(vec![join(&self.arguments(elements))]),
                _ => None,
            };
            let fits = |endings: &Vec<String>| {
                values.len() * endings.len() <= MAX_VALUES
                    && self.spend(size(&values) * (endings.len() - 1) + size(endings) * (values.len() - 1))
            };
            match endings.filter(fits).as_deref() {
                None => values.iter_mut().for_each(|value| value.push_str(UNKNOWN)),
                Some([ending]) => values.iter_mut().for_each(|value| value.push_str(ending)),
                Some(endings) => {
                    values = values.iter().flat_map(|value| endings.iter().map(|end| value.clone() + end)).collect();
                }
            }
        }
        values
    }

    fn spend(&self, bytes: usize) -> bool {
        self.copied.set(self.copied.get().saturating_add(bytes));
        bytes == 0 || self.copied.get() <= MAX_COPIED_BYTES
    }

    /// The words, after field splitting.
    pub fn arguments(&self, words: &[Word]) -> Vec<Argument> {
        let mut arguments = Vec::with_capacity(words.len());
        for word in words {
            let values = self.values(word);
            let argument = |values| Argument { values, span: word.span.clone() };
            let splits = |part: &Part| match part {
                Part::Parameter(parameter) => !word.quoted || parameter.form == Form::Elements,
                part => !word.quoted && matches!(part, Part::Output(_)),
            };
            if word.is_assignment() || !word.parts.iter().any(splits) {
                arguments.push(argument(values));
                continue;
            }
            let fields: Vec<_> = values.iter().flat_map(|value| value.split_whitespace()).map(str::to_owned).collect();
            match values.len() {
                2.. if !fields.is_empty() => arguments.push(argument(fields)),
                _ => arguments.extend(fields.into_iter().map(|field| argument(vec![field]))),
            }
        }
        arguments
    }

    /// The text that a unit is given to read, by a heredoc, a here-string or a process substitution.
    pub fn input(&self, unit: &Unit) -> Option<Argument> {
        let substituted = |word: &Word| match &word.parts[..] {
            [Part::Process(outline)] => Some(Argument { values: vec![self.output(outline)?], span: word.span.clone() }),
            _ => None,
        };
        let redirected = unit.redirects.iter().rev().find_map(|redirect| match redirect {
            Redirect::Text(word) => Some(Argument { values: self.values(word), span: word.span.clone() }),
            Redirect::File(word) => substituted(word),
        });
        redirected.or_else(|| unit.words.iter().find_map(substituted))
    }

    fn output(&self, outline: &Outline) -> Option<String> {
        let [unit] = &outline.units[..] else { return None };
        let mut printed = printed(&self.arguments(&unit.words), self.input(unit))?;
        printed.values.pop().filter(|_| printed.values.is_empty())
    }
}

/// What a command prints, where that is plain from its text.
pub fn printed(arguments: &[Argument], input: Option<Argument>) -> Option<Argument> {
    let (program, rest) = arguments.split_first()?;
    let operands = &rest[rest.iter().take_while(|argument| argument.text().starts_with('-')).count()..];
    let values = match (program.text(), operands) {
        ("cat", []) | ("tee", _) => return input,
        ("echo", _) if operands.len() < rest.len() => joined(operands).iter().map(|text| unescape(text)).collect(),
        ("echo", _) => joined(operands),
        ("printf", [format]) => format.values.iter().map(|text| unescape(text)).collect(),
        ("printf", [format, lines @ ..]) if matches!(format.text(), "%s\\n" | "%s") => {
            vec![lines.iter().map(Argument::text).collect::<Vec<_>>().join(&unescape(&format.text()[2..]))]
        }
        _ => return None,
    };
    Some(Argument { values, span: operands.first()?.span.clone() })
}

/// The arguments as one text, once for each value of the one that has the most.
pub fn joined(arguments: &[Argument]) -> Vec<String> {
    let count = arguments.iter().map(|argument| argument.values.len().min(MAX_VALUES + 1)).max().unwrap_or(1);
    let line = |index: usize| {
        let texts = arguments.iter().map(|argument| argument.values.get(index).unwrap_or(&argument.values[0]).as_str());
        texts.collect::<Vec<_>>().join(" ")
    };
    // Once past the limit, the texts cannot be read as a script anyway.
    let mut bytes = 0;
    let fits = |text: &String| {
        bytes += text.len();
        bytes - text.len() <= MAX_DERIVED_BYTES
    };
    (0..count).map(line).take_while(fits).collect()
}

fn join(arguments: &[Argument]) -> String {
    arguments.iter().flat_map(|argument| &argument.values).map(String::as_str).collect::<Vec<_>>().join(" ")
}

fn size(values: &[String]) -> usize {
    values.iter().map(|value| value.len() + size_of::<String>()).sum()
}
