//! Refuses YAML that is short to write and costly to read.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::error::{Error, Result};

/// The parser's time grows with the square of this.
const MAX_OPEN_BRACKETS: usize = 128;
const MAX_VALUES: usize = 200_000;
pub const TOO_COMPLEX: &str = "file.too-complex";

pub fn require_bounded(path: &str, yaml: &str) -> Result<()> {
    let may_be_deep = memchr::memchr2_iter(b'[', b'{', yaml.as_bytes()).nth(MAX_OPEN_BRACKETS).is_some();
    if may_be_deep && super::brackets::most_open(yaml) > MAX_OPEN_BRACKETS {
        return Err(Error::invalid(TOO_COMPLEX, format!("{path} has over {MAX_OPEN_BRACKETS} brackets open at once"))
            .fix("close each [ and {"));
    }
    let values = Cell::new(0);
    if yaml.contains('&') && yaml.contains('*') {
        // Any other fault is for the real reading to explain.
        let _ = Count(&values).deserialize(yaml_serde::Deserializer::from_str(yaml));
    }
    if values.get() > MAX_VALUES {
        return Err(Error::invalid(TOO_COMPLEX, format!("{path} has aliases that make over {MAX_VALUES} values"))
            .fix("use fewer aliases"));
    }
    Ok(())
}

/// Counts values as aliases repeat them, and keeps none. A long string counts as several.
#[derive(Clone, Copy)]
struct Count<'a>(&'a Cell<usize>);

impl Count<'_> {
    fn add<E: de::Error>(self, values: usize) -> Result<(), E> {
        self.0.set(self.0.get() + values);
        if self.0.get() > MAX_VALUES { Err(E::custom("too many values")) } else { Ok(()) }
    }
}

impl<'de> DeserializeSeed<'de> for Count<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.add(1)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! pass_over {
    ($($visit:ident($type:ty)),+) => {
        $(fn $visit<E: de::Error>(self, _: $type) -> Result<(), E> { Ok(()) })+
    };
}

impl<'de> Visitor<'de> for Count<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    pass_over!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128), visit_f64(f64));

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.add(text.len() / 64)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }

    /// A value with a `!tag`.
    fn visit_enum<A: de::EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        de::VariantAccess::newtype_variant_seed(tagged.variant_seed(self)?.1, self)
    }
}
