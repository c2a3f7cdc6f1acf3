//! Reads words: quotes, escapes and expansions.
//!
//! The grammar is not asked to, since it misses expansions without marking an error: in patterns, in backticks inside
//! heredocs and `${A:-…}`, and across a line continuation.

use super::reader::{Read, Reader};
use super::syntax::{Form, Parameter, Part, Word, is_name_character};

/// What the text stands in, which decides what ends it and which quotes count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Within {
    Nothing,
    DoubleQuotes,
    Heredoc,
    /// Up to the bracket that closes it. Where it `expands`, single quotes protect nothing.
    Brackets {
        close: char,
        expands: bool,
    },
}

pub fn ends_word(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')
}

impl Reader<'_> {
    pub fn word(&mut self, within: Within) -> Read<Word> {
        let (start, mut word) = (self.at, Word::default());
        self.parts(within, &mut word)?;
        word.span = self.since(start);
        Ok(word)
    }

    pub fn at_word(&mut self) -> bool {
        self.peek().is_some_and(|c| !ends_word(c)) || self.rest().starts_with("<(") || self.rest().starts_with(">(")
    }

    /// Reads `((…))`, unless the two brackets close apart, as nested subshells do.
    pub fn arithmetic(&mut self) -> Read<Option<Part>> {
        let Some(inside) = self.rest().strip_prefix("((") else { return Ok(None) };
        let mut open = 1;
        let close = inside.bytes().position(|byte| {
            open += i32::from(byte == b'(') - i32::from(byte == b')');
            open == 0
        });
        if close.is_some_and(|close| !inside[close..].starts_with("))")) {
            return Ok(None);
        }
        let start = self.at;
        self.at += 2;
        let expression = self.bracketed(')', true)?;
        if self.eat(")") { Ok(Some(Part::Arithmetic(expression))) } else { Err(self.unclosed("`((`", start)) }
    }

    fn bracketed(&mut self, close: char, expands: bool) -> Read<Word> {
        self.nested(|reader| reader.word(Within::Brackets { close, expands }))
    }

    fn parts(&mut self, within: Within, word: &mut Word) -> Read<()> {
        let opened = self.at.saturating_sub(1);
        let in_text = matches!(within, Within::DoubleQuotes | Within::Heredoc);
        let expands = in_text || matches!(within, Within::Brackets { expands: true, .. });
        let mut open = 0;
        while let Some(c) = self.peek() {
            let start = self.at;
            match (c, within) {
                ('\\', _) => self.escape(within, word),
                ('$', _) => self.dollar(in_text, expands, word)?,
                ('`', _) => word.parts.push(self.backticks(within)?),
                ('"', Within::DoubleQuotes) => {
                    self.at += 1;
                    return Ok(());
                }
                ('"', _) if !in_text => {
                    self.at += 1;
                    word.quoted = true;
                    self.parts(Within::DoubleQuotes, word)?;
                }
                ('\'', _) if !in_text => self.single_quotes(expands, word)?,
                ('<' | '>', _) if !expands && self.eat_any(&["<(", ">("]).is_some() => {
                    word.parts.push(Part::Process(self.outline(Some(start))?));
                }
                ('(', Within::Nothing) if word.is_assignment() && self.text[..start].ends_with('=') => {
                    word.parts.push(self.nested(Self::array)?);
                }
                ('(', Within::Nothing)
                    if word.bare().is_some() && self.text[..start].ends_with(['?', '*', '+', '@', '!']) =>
                {
                    self.at += 1;
                    word.parts.extend(self.bracketed(')', false)?.parts);
                }
                (_, Within::Nothing) if ends_word(c) => return Ok(()),
                (_, Within::Brackets { close, .. }) => {
                    let text = self.take_character();
                    open += i32::from(matches!((c, close), ('(', ')') | ('[', ']'))) - i32::from(c == close);
                    if open < 0 {
                        return Ok(());
                    }
                    word.push_text(text);
                }
                _ => {
                    self.take_character();
                    self.take_while(|c| !ends_word(c) && !matches!(c, '\\' | '$' | '`' | '"' | '\''));
                    word.push_text(&self.text[start..self.at]);
                }
            }
        }
        match within {
            Within::Nothing | Within::Heredoc => Ok(()),
            Within::DoubleQuotes => Err(self.unclosed("a double quote", opened)),
            Within::Brackets { close, .. } => Err(self.fault(format!("a closing `{close}` is missing"), opened)),
        }
    }

    fn escape(&mut self, within: Within, word: &mut Word) {
        self.at += 1;
        let escaped = self.take_character();
        let special = match within {
            Within::DoubleQuotes => matches!(escaped, "$" | "`" | "\\" | "\""),
            Within::Heredoc => matches!(escaped, "$" | "`" | "\\"),
            _ => !escaped.is_empty(),
        };
        word.quoted = true;
        word.push_text(if special { "" } else { "\\" });
        word.push_text(escaped);
    }

    fn single_quotes(&mut self, expands: bool, word: &mut Word) -> Read<()> {
        let start = self.at;
        self.at += 1;
        let text = self.take_while(|c| c != '\'');
        if !self.eat("'") {
            return Err(self.unclosed("a single quote", start));
        }
        word.quoted = true;
        if expands {
            return self.within(start + 1..self.at - 1).parts(Within::Heredoc, word);
        }
        word.push_text(text);
        Ok(())
    }

    /// The text up to the first `close` that has no backslash before it.
    fn escaped_until(&mut self, close: &str, opener: &str, start: usize) -> Read<&str> {
        let from = self.at;
        loop {
            match self.take_character() {
                "" => return Err(self.unclosed(opener, start)),
                "\\" => _ = self.take_character(),
                found if found == close => return Ok(&self.text[from..self.at - 1]),
                _ => {}
            }
        }
    }

    fn backticks(&mut self, within: Within) -> Read<Part> {
        let start = self.at;
        self.at += 1;
        let mut characters = self.escaped_until("`", "a backtick", start)?.chars().peekable();
        let special = |c: &char| matches!(c, '$' | '`' | '\\') || *c == '"' && within == Within::DoubleQuotes;
        let mut script = String::new();
        while let Some(c) = characters.next() {
            script.push(characters.next_if(|next| c == '\\' && special(next)).unwrap_or(c));
        }
        self.derived(&script, start).outline(None).map(Part::Output)
    }

    fn array(&mut self) -> Read<Part> {
        let (start, mut elements) = (self.at, Vec::new());
        self.at += 1;
        self.skip_space(true);
        while self.at_word() {
            elements.push(self.word(Within::Nothing)?);
            self.skip_space(true);
        }
        if self.eat(")") { Ok(Part::Array(elements)) } else { Err(self.unclosed("an array", start)) }
    }

    fn dollar(&mut self, in_text: bool, expands: bool, word: &mut Word) -> Read<()> {
        let start = self.at;
        self.at += 1;
        match self.peek() {
            Some('(') => word.parts.push(match self.arithmetic()? {
                Some(arithmetic) => arithmetic,
                None => {
                    self.at += 1;
                    Part::Output(self.outline(Some(start))?)
                }
            }),
            Some('[') => {
                self.at += 1;
                word.parts.push(Part::Arithmetic(self.bracketed(']', true)?));
            }
            Some('{') => word.parts.push(Part::Parameter(self.braces(expands, start)?)),
            Some('\'') if !in_text => {
                self.at += 1;
                word.quoted = true;
                word.push_text(&unescape(self.escaped_until("'", "a single quote", start)?));
            }
            Some('"') if !in_text => {}
            _ => match self.name(false) {
                name if name.is_empty() => word.push_text("$"),
                name => {
                    let (span, operands) = (self.since(start), Vec::new());
                    word.parts.push(Part::Parameter(Parameter {
                        name,
                        form: Form::Whole,
                        span,
                        operands,
                        acts: false,
                    }));
                }
            },
        }
        Ok(())
    }

    fn name(&mut self, braced: bool) -> String {
        if self.peek().is_some_and(|c| "@*#?-$!".contains(c) || c.is_ascii_digit() && !braced) {
            return self.take_character().to_owned();
        }
        let mut name = String::new();
        while self.peek().is_some_and(is_name_character) {
            name.push_str(self.take_while(is_name_character));
        }
        name
    }

    fn braces(&mut self, expands: bool, start: usize) -> Read<Parameter> {
        self.at += 1;
        let prefix =
            if self.peek().is_some() && self.rest().starts_with("!}") { None } else { self.eat_any(&["#", "!"]) };
        let name = self.name(true);
        if prefix.is_none() && self.peek().is_some_and(|c| name.is_empty() && (c.is_whitespace() || c == '|')) {
            return Err(self.fault("`${` has no name after it", start));
        }
        let mut operands = Vec::new();
        let elements = self.eat_any(&["[@]", "[*]"]).is_some();
        if self.eat("[") {
            operands.push(Part::Arithmetic(self.bracketed(']', true)?));
        }
        let ends = self.peek() == Some('}');
        let lists_names = elements && ends || self.rest().starts_with("*}") || self.rest().starts_with("@}");
        let operator = self.eat_any(&[":+", ":-", ":=", ":?", "+", "-", "=", "?", ":"]);
        let form = match (prefix, operator) {
            (_, Some(":+" | "+")) => Form::Presence,
            (Some("!"), _) if lists_names => Form::Presence,
            (Some("!"), _) => Form::Indirect,
            (Some(_), _) => Form::Length,
            _ if ends && elements => Form::Elements,
            _ if ends && operands.is_empty() => Form::Whole,
            _ => Form::Derived,
        };
        match operator {
            Some(":") => operands.push(Part::Arithmetic(self.bracketed('}', true)?)),
            _ => operands.extend(self.bracketed('}', expands && operator.is_some())?.parts),
        }
        let acts = operator.is_some_and(|operator| operator.ends_with(['=', '?']));
        Ok(Parameter { name, form, span: self.since(start), operands, acts })
    }
}

/// Decodes the escapes of `$'…'` and of `printf`.
pub fn unescape(text: &str) -> String {
    let mut pieces = Reader::new(text, 0, None);
    let mut plain = pieces.take_while(|c| c != '\\').to_owned();
    while pieces.eat("\\") {
        let (radix, most) = match pieces.eat_any(&["x", "u", "U"]) {
            Some("x") => (16, 2),
            Some("u") => (16, 4),
            Some(_) => (16, 8),
            None => (8, 3),
        };
        let digits = pieces.rest().chars().take(most).take_while(|c| c.is_digit(radix)).count();
        if let Ok(code) = u32::from_str_radix(&pieces.rest()[..digits], radix) {
            pieces.at += digits;
            plain.extend(char::from_u32(code));
        } else {
            match pieces.take_character() {
                "n" => plain.push('\n'),
                "t" => plain.push('\t'),
                kept @ ("\\" | "'" | "\"" | "?") => plain.push_str(kept),
                other => plain.extend(["\\", other]),
            }
        }
        plain.push_str(pieces.take_while(|c| c != '\\'));
    }
    plain
}
