//! The keys that a skill proposes and that the operator may set in its place.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};

use crate::pattern::{HostPattern, PathPattern};
use crate::secret::{VariableName, catalog};

crate::words! {
    #[derive(Default)]
    Mode, "mode" { #[default] ReadOnly = "read-only", Write = "write" }
}

crate::words! {
    #[derive(Default)]
    Engine, "engine" { #[default] Agent = "agent", Script = "script", ClaudeCode = "claude-code" }
}

/// A secret that a skill asks for: `NAME`, or `NAME?` where it can do without.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub name: VariableName,
    pub optional: bool,
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self { name: text.strip_suffix('?').unwrap_or(text).parse()?, optional: text.ends_with('?') })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, if self.optional { "?" } else { "" })
    }
}

crate::serde_as_text!(Requirement, "a secret's name");

/// One item of `egress`: a host, or the hosts of a preset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Egress(pub Vec<HostPattern>);

impl FromStr for Egress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(match catalog::preset(&text.to_lowercase()) {
            Some(hosts) => hosts.to_vec(),
            None => vec![text.parse()?],
        }))
    }
}

const MAX_ITEMS: usize = 10_000;

/// A YAML list, or one string with commas or spaces between its items.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: FromStr<Err: fmt::Display>> List<T> {
    fn of<E: de::Error>(texts: impl Iterator<Item = Result<impl AsRef<str>, E>>) -> Result<Self, E> {
        let items = texts.enumerate().map(|(index, text)| match index {
            MAX_ITEMS => Err(E::custom(format!("the list is over the limit of {MAX_ITEMS} items"))),
            _ => text?.as_ref().trim().parse().map_err(E::custom),
        });
        items.collect::<Result<_, E>>().map(Self)
    }
}

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);

        impl<'de, T: FromStr<Err: fmt::Display>> Visitor<'de> for Items<T> {
            type Value = List<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list, or a string with spaces between its items")
            }

            fn visit_unit<E: de::Error>(self) -> Result<List<T>, E> {
                Ok(List::default())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<List<T>, E> {
                List::of(split_items(text).map(Ok))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<List<T>, A::Error> {
                List::of(std::iter::from_fn(|| sequence.next_element::<String>().transpose()))
            }
        }

        deserializer.deserialize_any(Items(PhantomData))
    }
}

/// Splits at commas and spaces, but not inside `Bash(git add:*)` or `*.{md,txt}`.
fn split_items(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let ends_item = move |character: char| {
        match character {
            '(' | '{' => depth += 1,
            ')' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (character == ',' || character.is_whitespace())
    };
    text.split(ends_item).filter(|item| !item.is_empty())
}

/// `true` or `false`, also in quotes, since the spec's `metadata` holds only strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flag(pub bool);

impl Flag {
    /// For false, and for true.
    pub const WORDS: [[&str; 3]; 2] = [["false", "no", "off"], ["true", "yes", "on"]];
}

impl FromStr for Flag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let row = Self::WORDS.iter().position(|words| words.contains(&text.to_lowercase().as_str()));
        row.map(|row| Self(row == 1)).ok_or_else(|| format!("`{text}` is neither true nor false"))
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

crate::serde_as_text!(Flag, "true or false");

/// Each is absent where nobody set it.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Keys {
    pub mode: Option<Mode>,
    pub requires: Option<List<Requirement>>,
    pub egress: Option<List<Egress>>,
    #[serde(deserialize_with = "set_even_if_empty")]
    pub write_paths: Option<List<PathPattern>>,
    pub engine: Option<Engine>,
    pub var: Option<String>,
    pub schedule: Option<String>,
    pub attest: Option<Flag>,
    pub mcp: Option<List<String>>,
    pub scorable: Option<Flag>,
    #[serde(deserialize_with = "set_even_if_empty")]
    pub allowed_tools: Option<List<String>>,
}

/// For lists whose absence is the wider choice: `write-paths:` with nothing after it owns nothing.
pub fn set_even_if_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl Keys {
    pub const NAMES: [&str; 11] = [
        "mode",
        "requires",
        "egress",
        "write-paths",
        "engine",
        "var",
        "schedule",
        "attest",
        "mcp",
        "scorable",
        "allowed-tools",
    ];

    /// These, and `other`'s where these are absent.
    pub fn or(self, other: Self) -> Self {
        Self {
            mode: self.mode.or(other.mode),
            requires: self.requires.or(other.requires),
            egress: self.egress.or(other.egress),
            write_paths: self.write_paths.or(other.write_paths),
            engine: self.engine.or(other.engine),
            var: self.var.or(other.var),
            schedule: self.schedule.or(other.schedule),
            attest: self.attest.or(other.attest),
            mcp: self.mcp.or(other.mcp),
            scorable: self.scorable.or(other.scorable),
            allowed_tools: self.allowed_tools.or(other.allowed_tools),
        }
    }
}
