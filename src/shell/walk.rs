//! Lists all that a script runs and expands, in the scripts inside it too. It judges nothing.

use super::launch::{Launch, has_flag, launches, options, program};
use super::reader::{Read, Reader};
use super::syntax::{Bytes, Fault, Form, MAX_DEPTH, Outline, Part, Redirect, Unit, Word, is_name, is_name_character};
use super::tree::{Grammar, Role};
use super::values::{Argument, MAX_DERIVED_BYTES, UNKNOWN, Variables, joined, printed};

pub const DECLARERS: &[&str] = &["declare", "typeset", "local", "export", "readonly"];

#[derive(Default)]
pub struct Walk {
    /// In order. A wrapper comes before the command that it runs.
    pub calls: Vec<Call>,
    pub expansions: Vec<Expansion>,
    /// The targets of redirections.
    pub files: Vec<Argument>,
    pub variables: Variables,
}

pub struct Call {
    /// The program, then its arguments.
    pub arguments: Vec<Argument>,
    pub span: Bytes,
}

pub struct Expansion {
    pub name: String,
    pub form: Form,
    pub span: Bytes,
    /// All that is done with it is to test whether it is empty.
    pub only_tested: bool,
}

struct Walker<'a> {
    grammar: &'a mut Grammar,
    walk: Walk,
    depth: usize,
    derived_bytes: usize,
}

pub fn walk(grammar: &mut Grammar, script: &str) -> Read<Walk> {
    if let Some(at) = script.find('\0') {
        return Err(Fault::Syntax("it holds a NUL character".to_owned(), at..at + 1));
    }
    let mut walker = Walker { grammar, walk: Walk::default(), depth: 0, derived_bytes: 0 };
    walker.outline(&Reader::new(script, 0, None).outline(None)?)?;
    Ok(walker.walk)
}

impl Walker<'_> {
    fn outline(&mut self, outline: &Outline) -> Read<()> {
        let mut pipe = None;
        self.depth += 1;
        for (unit, role) in outline.units.iter().zip(self.grammar.roles(outline)?) {
            for (index, word) in unit.words.iter().enumerate() {
                self.parts(&word.parts, role != Role::Operands && is_only_tested(&unit.words, index))?;
            }
            for redirect in &unit.redirects {
                let (Redirect::File(word) | Redirect::Text(word)) = redirect;
                self.parts(&word.parts, false)?;
                if let Redirect::File(file) = redirect {
                    self.walk.files.extend(self.walk.variables.arguments(std::slice::from_ref(file)));
                }
            }
            match role {
                Role::Command { piped } => pipe = self.command(unit, pipe.filter(|_| piped))?,
                Role::LoopHead => self.loop_head(&unit.words),
                Role::Operands => {}
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn parts(&mut self, parts: &[Part], only_tested: bool) -> Read<()> {
        for part in parts {
            match part {
                Part::Text(_) => {}
                Part::Parameter(parameter) => {
                    let (name, span) = (parameter.name.clone(), parameter.span.clone());
                    self.walk.expansions.push(Expansion { name, form: parameter.form, span, only_tested });
                    self.parts(&parameter.operands, only_tested && !parameter.acts)?;
                }
                Part::Arithmetic(expression) => {
                    self.parts(&expression.parts, false)?;
                    self.numbers(&self.walk.variables.values(expression), &expression.span);
                }
                Part::Output(outline) | Part::Process(outline) => self.outline(outline)?,
                Part::Array(elements) => elements.iter().try_for_each(|element| self.parts(&element.parts, false))?,
            }
        }
        Ok(())
    }

    /// Arithmetic expands a name that has no `$`.
    fn numbers(&mut self, expressions: &[impl AsRef<str>], span: &Bytes) {
        let words = expressions.iter().flat_map(|expression| expression.as_ref().split(|c| !is_name_character(c)));
        for name in words.filter(|word| is_name(word) && !word.contains(UNKNOWN)) {
            let (name, span) = (name.to_owned(), span.clone());
            self.walk.expansions.push(Expansion { name, form: Form::Number, span, only_tested: false });
        }
    }

    fn loop_head(&mut self, words: &[Word]) {
        let Some(name) = words.first().and_then(Word::bare) else { return };
        let Some(items) = words.get(2..) else { return self.walk.variables.add(name, UNKNOWN) };
        for value in self.walk.variables.arguments(items).iter().flat_map(|item| &item.values) {
            self.walk.variables.add(name, value);
        }
    }

    /// Gives what the command prints, where that is known.
    fn command(&mut self, unit: &Unit, pipe: Option<Argument>) -> Read<Option<Argument>> {
        let (assignments, words) =
            unit.words.split_at(unit.words.iter().take_while(|word| word.is_assignment()).count());
        let arguments = self.walk.variables.arguments(words);
        for assignment in assignments {
            let (values, span) = (self.walk.variables.values(assignment), assignment.span.clone());
            self.assign(&Argument { values, span });
        }
        let input = self.walk.variables.input(unit).or(pipe);
        let index = self.walk.calls.len();
        self.call(arguments, &unit.span, input.as_ref())?;
        Ok(self.walk.calls.get(index).and_then(|call| printed(&call.arguments, input)))
    }

    fn assign(&mut self, assignment: &Argument) {
        for text in &assignment.values {
            if let Some((_, subscript)) = text.split('=').next().and_then(|target| target.split_once('[')) {
                self.numbers(&[subscript], &assignment.span);
            }
            self.walk.variables.assign(text);
        }
    }

    fn call(&mut self, arguments: Vec<Argument>, span: &Bytes, input: Option<&Argument>) -> Read<()> {
        if arguments.is_empty() {
            return Ok(());
        }
        if self.depth >= MAX_DEPTH {
            return Err(Fault::TooComplex(span.clone()));
        }
        self.builtin(program(&arguments), &arguments[1..]);
        let index = self.walk.calls.len();
        self.walk.calls.push(Call { arguments: Vec::new(), span: span.clone() });
        for launch in launches(&arguments) {
            match (launch, input) {
                (Launch::Command(inner), _) => {
                    self.depth += 1;
                    self.call(inner.to_vec(), span, input)?;
                    self.depth -= 1;
                }
                (Launch::Script(pieces @ [first, ..]), _) => self.scripts(&joined(pieces), &first.span)?,
                (Launch::Input, Some(input)) => self.scripts(&input.values, &input.span)?,
                _ => {}
            }
        }
        self.walk.calls[index].arguments = arguments;
        Ok(())
    }

    fn scripts(&mut self, scripts: &[String], source: &Bytes) -> Read<()> {
        for script in scripts {
            self.derived_bytes += script.len() + 1;
            if self.derived_bytes > MAX_DERIVED_BYTES {
                return Err(Fault::TooComplex(source.clone()));
            }
            self.outline(&Reader::new(script, self.depth, Some(source.clone())).outline(None)?)?;
        }
        Ok(())
    }

    /// Follows the builtins that set variables or do arithmetic.
    fn builtin(&mut self, name: &str, arguments: &[Argument]) {
        match name {
            "let" => arguments.iter().for_each(|argument| self.numbers(&argument.values, &argument.span)),
            "[[" => {
                let compares = |text| matches!(text, "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge");
                for three in arguments.windows(3).filter(|three| compares(three[1].text())) {
                    [&three[0], &three[2]].iter().for_each(|side| self.numbers(&side.values, &side.span));
                }
            }
            "read" | "mapfile" | "readarray" | "getopts" => {
                let names = arguments.iter().map(Argument::text).filter(|text| is_name(text));
                names.for_each(|name| self.walk.variables.add(name, UNKNOWN));
            }
            "printf" if arguments.len() > 1 && arguments[0].text() == "-v" => {
                self.walk.variables.add(arguments[1].text(), UNKNOWN);
            }
            _ if DECLARERS.contains(&name) => {
                let (flags, operands) = options(arguments, "");
                for operand in operands {
                    self.assign(operand);
                    let (variable, value) = operand.text().split_once('=').unwrap_or((operand.text(), ""));
                    if has_flag(flags, "i") {
                        self.numbers(&[value], &operand.span);
                    }
                    // A nameref gives the value of the variable that it names, wherever it is used.
                    if has_flag(flags, "n") && name != "export" {
                        let (name, span) = (variable.to_owned(), operand.span.clone());
                        self.walk.expansions.push(Expansion { name, form: Form::Indirect, span, only_tested: false });
                    }
                }
            }
            _ => {}
        }
    }
}

/// Whether the word at `index` is only tested for being empty.
fn is_only_tested(words: &[Word], index: usize) -> bool {
    let word = |offset: isize| index.checked_add_signed(offset).and_then(|index| words.get(index));
    let bare = |offset| word(offset).and_then(Word::bare);
    let compares = |offset| matches!(bare(offset), Some("=" | "==" | "!="));
    let empty = |offset| {
        let is_empty = |part: &Part| matches!(part, Part::Text(text) if text.is_empty());
        word(offset).is_some_and(|word| word.parts.iter().all(is_empty))
    };
    let is_length = matches!(&words[index].parts[..], [Part::Parameter(parameter)] if parameter.form == Form::Length);
    let alone = matches!(bare(-1), Some("[" | "[[" | "test" | "!" | "-a" | "-o" | "&" | "|" | "("))
        && (word(1).is_none() || matches!(bare(1), Some("]" | "]]" | "-a" | "-o" | "&" | "|" | ")")));
    match words[0].bare() {
        Some(":") => true,
        Some("[" | "[[" | "test") => {
            matches!(bare(-1), Some("-n" | "-z"))
                || alone
                || compares(1) && empty(2)
                || compares(-1) && empty(-2)
                || is_length && bare(2) == Some("0")
        }
        _ => false,
    }
}
