//! Lets help, the man page and completions list the words that an option takes.

use std::ffi::OsStr;
use std::str::FromStr;

use clap::builder::{PossibleValue, TypedValueParser, ValueParserFactory};

use crate::config::EffectKind;
use crate::skill::{Engine, Mode};

#[derive(Clone)]
pub struct Choices<T> {
    words: &'static [&'static str],
    parse: fn(&str) -> Result<T, String>,
}

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Choices<T> {
    type Value = T;

    fn parse_ref(&self, command: &clap::Command, option: Option<&clap::Arg>, value: &OsStr) -> Result<T, clap::Error> {
        self.parse.parse_ref(command, option, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.words.iter().map(PossibleValue::new)))
    }
}

macro_rules! with_choices {
    ($($type:ty),+) => {$(
        impl ValueParserFactory for $type {
            type Parser = Choices<Self>;

            fn value_parser() -> Choices<Self> {
                Choices { words: Self::WORDS, parse: Self::from_str }
            }
        }
    )+};
}

with_choices!(EffectKind, Engine, Mode);
#[cfg(unix)]
with_choices!(crate::history::State);
