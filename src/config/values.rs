//! The small values that `skillgate.yml` is made of.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::secret::VariableName;

crate::words! {
    /// In rising order of secrecy.
    #[derive(Default)]
    DataClass, "data class" { Public = "public", #[default] Private = "private", Confidential = "confidential" }
}

crate::words! {
    #[derive(Default)]
    Delivery, "delivery" { #[default] Apply = "apply", Commit = "commit", PullRequest = "pull-request" }
}

crate::words! {
    Api, "API" { Anthropic = "anthropic", OpenAi = "openai" }
}

/// A provider, or changes to a built-in one.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ProviderEntry {
    /// The protocol that it speaks.
    pub api: Option<Api>,
    /// Its base address.
    #[schemars(with = "Option<String>", pattern(super::schema::URL))]
    pub url: Option<url::Url>,
    /// The variable that holds its key.
    pub key: Option<VariableName>,
    /// The data classes that it may see.
    pub accepts: Option<Vec<DataClass>>,
    /// How long it may send nothing before the call is tried again.
    pub idle_timeout: Option<Duration>,
}

/// What a model costs, in US dollars for a million tokens, and how many tokens its context holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Price {
    /// For a million tokens that it reads.
    #[schemars(range(min = 0))]
    pub input: f64,
    /// For a million tokens that it writes.
    #[schemars(range(min = 0))]
    pub output: f64,
    /// For a million that it reads from its cache. The default is `input`.
    #[schemars(range(min = 0))]
    pub cache_read: Option<f64>,
    /// For a million that it writes to its cache. The default is `input`.
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
    /// The tokens that its context holds.
    pub context: Option<u64>,
}

/// `provider/name`. The name may hold further slashes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModelName {
    pub provider: String,
    pub name: String,
}

impl FromStr for ModelName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/') {
            Some((provider, name)) if !provider.is_empty() && !name.is_empty() => {
                Ok(Self { provider: provider.to_owned(), name: name.to_owned() })
            }
            _ => Err(format!("`{text}` is not provider/name: write it like anthropic/claude-sonnet-5")),
        }
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}

crate::serde_as_text!(ModelName, "provider/name");

/// `90s`, `20m` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(pub std::time::Duration);

impl Duration {
    const LONGEST: jiff::SignedDuration = jiff::SignedDuration::from_hours(366 * 24);
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.to_lowercase().parse::<jiff::Span>().ok();
        span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok())
            .filter(|length| length.is_positive() && *length <= Self::LONGEST)
            .map(|length| Self(length.unsigned_abs()))
            .ok_or_else(|| format!("`{text}` is not a time of up to a year: write it with a unit, like 90s, 20m or 2h"))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", jiff::SignedDuration::try_from(self.0).map_err(|_| fmt::Error)?)
    }
}

crate::serde_as_text!(Duration, "a time such as 20m");

/// A number of bytes: `512MiB` or `2GB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size =
            text.parse::<bytesize::ByteSize>().ok().filter(|size| size.0 > 0 && text.ends_with(char::is_alphabetic));
        size.map(|size| Self(size.0))
            .ok_or_else(|| format!("`{text}` is not a size: write it with a unit, like 512MiB"))
    }
}

impl fmt::Display for Size {
    /// Exact, so that it reads back as the same number.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1 << 30, "GiB"), (1_000_000_000, "GB"), (1 << 20, "MiB"), (1_000_000, "MB"), (1 << 10, "KiB")];
        let (bytes, unit) = units.into_iter().find(|(bytes, _)| self.0.is_multiple_of(*bytes)).unwrap_or((1, "B"));
        write!(f, "{}{unit}", self.0 / bytes)
    }
}

crate::serde_as_text!(Size, "a size such as 512MiB");
