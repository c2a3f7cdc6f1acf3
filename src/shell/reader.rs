//! A position in Bash text.

use super::syntax::{Bytes, Fault, MAX_DEPTH};

pub type Read<T> = Result<T, Fault>;

#[derive(Clone)]
pub struct Reader<'a> {
    pub text: &'a str,
    pub at: usize,
    depth: usize,
    /// For derived text, the place of its source.
    source: Option<Bytes>,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, depth: usize, source: Option<Bytes>) -> Self {
        Self { text, at: 0, depth, source }
    }

    /// A reader of a part of the same text.
    pub fn within(&self, part: Bytes) -> Self {
        Self { text: &self.text[..part.end], at: part.start, ..self.clone() }
    }

    /// A reader of text that was made from all since `start`.
    pub fn derived<'b>(&self, text: &'b str, start: usize) -> Reader<'b> {
        Reader::new(text, self.depth, Some(self.since(start)))
    }

    pub fn since(&self, start: usize) -> Bytes {
        self.source.clone().unwrap_or(start..self.at)
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// The next character, past any line continuation.
    pub fn peek(&mut self) -> Option<char> {
        while self.eat("\\\n") {}
        self.rest().chars().next()
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    pub fn eat_any(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        tokens.iter().copied().find(|token| self.eat(token))
    }

    pub fn take_character(&mut self) -> &'a str {
        let start = self.at;
        self.at = self.text.ceil_char_boundary((start + 1).min(self.text.len()));
        &self.text[start..self.at]
    }

    pub fn take_while(&mut self, holds: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !holds(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    /// Skips blanks and a comment; with `lines`, line ends too.
    pub fn skip_space(&mut self, lines: bool) {
        loop {
            match self.peek() {
                Some(' ' | '\t') => self.at += 1,
                Some('\n') if lines => self.at += 1,
                Some('#') => _ = self.take_while(|c| c != '\n'),
                _ => return,
            }
        }
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        if self.depth >= MAX_DEPTH {
            return Err(Fault::TooComplex(self.since(self.at)));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    pub fn fault(&self, cause: impl Into<String>, start: usize) -> Fault {
        Fault::Syntax(cause.into(), self.since(start))
    }

    pub fn unclosed(&self, opener: &str, start: usize) -> Fault {
        self.fault(format!("{opener} is never closed"), start)
    }
}
