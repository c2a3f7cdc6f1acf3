//! Sets a script's words and heredocs aside, which leaves the keywords and operators for the grammar.
//!
//! So the valid forms that the grammar takes for errors, such as `cat <<'EOF'; echo done`, never reach it.

use super::reader::{Read, Reader};
use super::syntax::{Fault, MAX_DEPTH, Outline, Part, Redirect, Unit, Word};
use super::word::{Within, ends_word};

const MAX_TOKENS: usize = 20_000;
const OPERATORS: &[&str] = &[";;&", ";;", ";&", ";", "&&", "&", "||", "|&", "|", "(", ")"];
const REDIRECTS: &[&str] = &["<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">", "&>>", "&>"];
const KEYWORDS: &[&str] = &[
    "if", "then", "elif", "else", "fi", "while", "until", "for", "select", "do", "done", "case", "esac", "function",
    "{", "}", "[[", "time", "coproc",
];

/// What the last token leaves room for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum After {
    /// An operator or a keyword: a command may start.
    #[default]
    Opener,
    Word,
    LoopHead,
    /// The end of a compound command.
    Compound,
    CompoundRedirect,
}

struct Heredoc {
    unit: usize,
    delimiter: String,
    quoted: bool,
    strips_tabs: bool,
}

struct Outliner<'r, 'a> {
    reader: &'r mut Reader<'a>,
    outline: Outline,
    /// Of the token that is being read.
    start: usize,
    last: &'static str,
    after: After,
    in_pattern: bool,
    subshells: usize,
    cases: usize,
    /// Those whose bodies begin on the next line.
    heredocs: Vec<Heredoc>,
}

impl Reader<'_> {
    /// Reads statements: to the end, or to the `)` of a substitution that was `opened` at that offset.
    pub fn outline(&mut self, opened: Option<usize>) -> Read<Outline> {
        self.nested(|reader| {
            let (outline, after, heredocs) = Default::default();
            Outliner { reader, outline, start: 0, last: "", after, in_pattern: false, subshells: 0, cases: 0, heredocs }
                .read(opened)
        })
    }
}

impl Outliner<'_, '_> {
    fn read(mut self, opened: Option<usize>) -> Read<Outline> {
        loop {
            self.reader.skip_space(false);
            self.start = self.reader.at;
            if self.outline.tokens.len() > MAX_TOKENS || self.subshells > MAX_DEPTH {
                return Err(Fault::TooComplex(self.reader.since(self.start)));
            }
            match (self.reader.peek(), opened) {
                (None, None) => return Ok(self.outline),
                (None, Some(opened)) => return Err(self.reader.unclosed("a substitution", opened)),
                (Some(')'), Some(_)) if self.subshells == 0 && !self.in_pattern => {
                    self.reader.at += 1;
                    return match self.heredocs.is_empty() {
                        true => Ok(self.outline),
                        false => Err(self.reader.fault("a substitution ends before its heredoc's body", self.start)),
                    };
                }
                (Some('\n'), _) => self.line_end()?,
                _ => self.token()?,
            }
        }
    }

    fn token(&mut self) -> Read<()> {
        let at_command = self.after == After::Opener && !self.in_pattern;
        if at_command && self.reader.rest().strip_prefix('!').is_some_and(|rest| rest.starts_with(ends_word)) {
            self.reader.at += 1;
        } else if let Some(operator) = self.redirect_operator() {
            self.redirect(operator)?;
        } else if (at_command || self.after == After::LoopHead)
            && let Some(arithmetic) = self.reader.arithmetic()?
        {
            let word = Word { span: self.reader.since(self.start), parts: vec![arithmetic], quoted: false };
            if at_command { self.test(vec![word]) } else { self.unit().words.push(word) }
        } else if let Some(operator) = self.reader.eat_any(OPERATORS) {
            self.operator(operator)?;
        } else {
            let word = self.reader.word(Within::Nothing)?;
            let allowed = |keyword: &&str| match self.after {
                _ if self.in_pattern => *keyword == "esac" && self.last != "|",
                After::LoopHead => {
                    *keyword == "do" && self.outline.units.last().is_some_and(|head| head.words.len() == 1)
                }
                after => after != After::Word,
            };
            match KEYWORDS.iter().copied().find(|keyword| word.bare() == Some(keyword)).filter(allowed) {
                Some(keyword) => self.keyword(keyword, word)?,
                None if matches!(self.after, After::Compound | After::CompoundRedirect) => {
                    return Err(self.reader.fault("a `;` is missing before this word", self.start));
                }
                None => self.unit().words.push(word),
            }
        }
        Ok(())
    }

    fn emit(&mut self, token: &'static str, after: After) {
        self.outline.tokens.push((self.outline.skeleton.len(), self.reader.since(self.start)));
        self.outline.skeleton.extend([token, " "]);
        (self.last, self.after) = (token, after);
    }

    /// The unit that is open, or a new one.
    fn unit(&mut self) -> &mut Unit {
        let span = self.reader.since(self.start);
        if self.last != "w" {
            let (at, span) = (self.outline.skeleton.len(), span.clone());
            self.outline.units.push(Unit { at, span, words: Vec::new(), redirects: Vec::new() });
            self.emit("w", if self.after == After::Opener { After::Word } else { self.after });
        }
        let unit = self.outline.units.last_mut().expect("each `w` has a unit");
        unit.span.end = span.end;
        unit
    }

    /// `[[ … ]]` and `(( … ))` stand wherever a subshell may.
    fn test(&mut self, words: Vec<Word>) {
        self.emit("(", After::Opener);
        self.unit().words = words;
        self.emit(")", After::Compound);
    }

    fn unexpected(&self, token: &str) -> Fault {
        self.reader.fault(format!("`{token}` is unexpected here"), self.start)
    }

    fn operator(&mut self, operator: &'static str) -> Read<()> {
        match operator {
            "(" if self.in_pattern => {}
            ")" if self.in_pattern => {
                self.in_pattern = false;
                self.emit(")", After::Opener);
            }
            "(" => {
                self.subshells += 1;
                self.emit("(", After::Opener);
            }
            ")" => {
                self.subshells = self.subshells.checked_sub(1).ok_or_else(|| self.unexpected(")"))?;
                self.emit(")", if self.last == "(" { After::Opener } else { After::Compound });
            }
            ";;" | ";&" | ";;&" if self.cases == 0 => return Err(self.unexpected(operator)),
            ";;" | ";&" | ";;&" => {
                self.in_pattern = true;
                self.emit(";;", After::Opener);
            }
            _ => self.emit(operator, After::Opener),
        }
        Ok(())
    }

    fn keyword(&mut self, keyword: &'static str, word: Word) -> Read<()> {
        match keyword {
            "time" | "coproc" => {
                self.reader.skip_space(false);
                self.reader.eat("-p ");
            }
            "if" | "while" | "until" | "{" => self.emit(keyword, After::Opener),
            "for" | "select" => self.emit("for", After::LoopHead),
            "[[" => self.condition(word)?,
            "function" | "case" => {
                self.emit(keyword, After::Opener);
                let operand = self.operand(keyword)?;
                self.unit().words.push(operand);
                self.after = After::Opener;
                if keyword == "case" {
                    self.reader.skip_space(true);
                    if self.operand("case")?.bare() != Some("in") {
                        return Err(self.reader.fault("`case` has no `in`", self.start));
                    }
                    self.emit("in", After::Opener);
                    (self.cases, self.in_pattern) = (self.cases + 1, true);
                }
            }
            // The grammar takes an empty body, which Bash does not.
            _ if matches!(self.last, "then" | "else" | "do" | "{") => return Err(self.unexpected(keyword)),
            _ => {
                if self.after != After::Opener {
                    self.emit(";", After::Opener);
                }
                if keyword == "esac" {
                    (self.cases, self.in_pattern) = (self.cases.saturating_sub(1), false);
                }
                let closes = matches!(keyword, "fi" | "done" | "esac" | "}");
                self.emit(keyword, if closes { After::Compound } else { After::Opener });
            }
        }
        Ok(())
    }

    fn operand(&mut self, of: &str) -> Read<Word> {
        self.reader.skip_space(false);
        if !self.reader.at_word() {
            return Err(self.reader.fault(format!("a word is missing after `{of}`"), self.start));
        }
        self.reader.word(Within::Nothing)
    }

    fn condition(&mut self, opener: Word) -> Read<()> {
        let mut words = vec![opener];
        while words.last().and_then(Word::bare) != Some("]]") {
            let start = self.reader.at;
            words.push(match self.reader.peek() {
                None => return Err(self.reader.unclosed("`[[`", self.start)),
                Some(' ' | '\t' | '\n') => {
                    self.reader.at += 1;
                    continue;
                }
                _ if self.reader.at_word() => self.reader.word(Within::Nothing)?,
                _ => {
                    let parts = vec![Part::Text(self.reader.take_character().to_owned())];
                    Word { span: self.reader.since(start), parts, quoted: false }
                }
            });
        }
        self.test(words);
        Ok(())
    }

    fn redirect_operator(&mut self) -> Option<&'static str> {
        let mut ahead = self.reader.clone();
        let descriptor = ahead.take_while(|c| c.is_ascii_digit());
        let operator = (!ahead.at_word()).then(|| ahead.eat_any(REDIRECTS))??;
        (descriptor.is_empty() || !operator.starts_with('&')).then(|| {
            self.reader.at = ahead.at;
            operator
        })
    }

    fn redirect(&mut self, operator: &str) -> Read<()> {
        if self.after == After::Compound {
            self.emit(">", After::CompoundRedirect);
        }
        let word = self.operand(operator)?;
        match operator {
            "<<<" => self.unit().redirects.push(Redirect::Text(word)),
            "<<" | "<<-" => {
                let delimiter = match &word.parts[..] {
                    [] => String::new(),
                    [Part::Text(text)] => text.clone(),
                    _ => return Err(self.reader.fault("a heredoc's delimiter must be plain text", self.start)),
                };
                self.unit();
                let unit = self.outline.units.len() - 1;
                self.heredocs.push(Heredoc { unit, delimiter, quoted: word.quoted, strips_tabs: operator == "<<-" });
            }
            _ => self.unit().redirects.push(Redirect::File(word)),
        }
        Ok(())
    }

    fn line_end(&mut self) -> Read<()> {
        self.reader.at += 1;
        if self.after != After::Opener {
            self.emit(";", After::Opener);
        }
        for heredoc in std::mem::take(&mut self.heredocs) {
            let body = heredoc.body(self.reader)?;
            self.outline.units[heredoc.unit].redirects.push(Redirect::Text(body));
        }
        Ok(())
    }
}

impl Heredoc {
    /// As in Bash, the end of the text ends it too.
    fn body(&self, reader: &mut Reader) -> Read<Word> {
        let (start, mut end, mut text) = (reader.at, reader.at, String::new());
        while !reader.rest().is_empty() {
            let mut line = String::new();
            loop {
                let piece = reader.take_while(|c| c != '\n');
                let backslashes = piece.len() - piece.trim_end_matches('\\').len();
                let continues = reader.eat("\n") && !self.quoted && backslashes % 2 == 1;
                line.push_str(&piece[..piece.len() - usize::from(continues)]);
                if !continues {
                    break;
                }
            }
            let line = if self.strips_tabs { line.trim_start_matches('\t') } else { &line };
            if line == self.delimiter {
                break;
            }
            text.extend([line, "\n"]);
            end = reader.at;
        }
        match self.quoted {
            true => Ok(Word { span: reader.since(start), parts: vec![Part::Text(text)], quoted: true }),
            false => reader.within(start..end).word(Within::Heredoc),
        }
    }
}
