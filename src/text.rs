//! Values that are written as text, and text that people save.

use std::path::Path;

use aws_lc_rs::digest;

use crate::error::{Error, Result};

/// Reads and writes a `FromStr + Display` type as a string. It parses inside the visitor, so that a YAML error points
/// at the value and not at the list or map around it.
#[macro_export]
macro_rules! serde_as_text {
    ($type:ty, $expecting:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                struct Text;
                impl serde::de::Visitor<'_> for Text {
                    type Value = $type;
                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str($expecting)
                    }
                    fn visit_str<E: serde::de::Error>(self, text: &str) -> std::result::Result<$type, E> {
                        text.trim().parse().map_err(E::custom)
                    }
                }
                deserializer.deserialize_str(Text)
            }
        }
    };
}

/// Shows a plain enum under the name that it has in JSON.
#[macro_export]
macro_rules! display_as_serialized {
    ($type:ty) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    };
}

/// Defines an enum of words that users type. Letter case and `_` for `-` do not matter.
#[macro_export]
macro_rules! words {
    ($(#[$meta:meta])* $type:ident, $what:literal { $($(#[$variant_meta:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $(#[$meta])*
        pub enum $type { $($(#[$variant_meta])* $variant),+ }

        impl $type {
            pub const WORDS: &[&str] = &[$($word),+];
        }

        impl std::str::FromStr for $type {
            type Err = String;
            fn from_str(text: &str) -> std::result::Result<Self, String> {
                let typed = text.replace('_', "-");
                $(if typed.eq_ignore_ascii_case($word) { return Ok(Self::$variant); })+
                Err(format!("unknown {} `{text}`: write one of {}", $what, Self::WORDS.join(", ")))
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $word),+ })
            }
        }

        $crate::serde_as_text!($type, $what);
    };
}

/// A file that a person typed.
#[derive(Clone, Debug)]
pub struct Source {
    /// As shown in messages.
    pub path: String,
    /// Without a byte order mark, and with `\n` line endings.
    pub text: String,
    /// Of the bytes on disk.
    pub sha256: String,
}

impl Source {
    pub const MAX_BYTES: u64 = 1 << 20;

    pub fn read(file: &Path, shown_as: &str) -> Result<Self> {
        Self::decode(&crate::input::read(file, shown_as, Self::MAX_BYTES)?, shown_as)
    }

    pub fn decode(bytes: &[u8], path: &str) -> Result<Self> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed || text.contains('\0') {
            return Err(Error::invalid("file.encoding", format!("{path} is not UTF-8 text")).fix("save it as UTF-8"));
        }
        Ok(Self { path: path.to_owned(), text: text.replace("\r\n", "\n").replace('\r', "\n"), sha256: sha256(bytes) })
    }
}

/// The SHA-256 digest, in lower-case hex.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes.as_ref()))
}

/// `count` bytes from the kernel's generator, in lower-case hex.
pub fn random_hex(count: usize) -> String {
    let mut bytes = vec![0; count];
    getrandom::fill(&mut bytes).expect("the kernel provides random bytes");
    hex::encode(bytes)
}

/// The known word that `typed` is most likely a slip for.
pub fn near_miss<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let length = typed.chars().count();
    let known = known.into_iter().filter(|word| word.chars().count().abs_diff(length) <= 2);
    let distances = known.map(|word| (strsim::osa_distance(&typed, &word.to_lowercase()), word));
    distances.filter(|(distance, word)| *distance <= if word.len() > 6 { 2 } else { 1 }).min().map(|(_, word)| word)
}

/// The items, with commas between them.
pub fn commas(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The first `bytes` of `text`, with a mark if there are more.
pub fn shortened(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}

/// `text` with nothing in it that a terminal would obey, nor, with `in_actions`, the Actions runner.
pub fn inert(text: &str, in_actions: bool) -> String {
    let plain = text.replace("\r\n", "\n").replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}");
    if !in_actions {
        return plain;
    }
    // The runner's comparison skips invisible characters, so the break must be a visible one.
    let defuse = |line: &str| match line.trim_start_matches(|c: char| !c.is_ascii_graphic()) {
        rest if rest.starts_with(':') => format!("| {line}"),
        _ => line.to_owned(),
    };
    plain.split_inclusive('\n').map(defuse).collect::<String>().replace("##[", "## [")
}
