//! Where a secret may be sent.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::pattern::HostPattern;

/// The name of an environment variable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VariableName(String);

impl FromStr for VariableName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let starts_well = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
        if starts_well && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Ok(Self(text.to_owned()));
        }
        // The text is left out: a pasted key is the likeliest mistake here.
        Err("this is not a variable's name: write the name alone, in letters, digits and _, like ACME_KEY".to_owned())
    }
}

impl std::ops::Deref for VariableName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for VariableName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for VariableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

crate::serde_as_text!(VariableName, "a variable's name");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    /// The hosts that it may be sent to, like api.example.com or *.example.com.
    #[schemars(length(min = 1))]
    pub hosts: Vec<HostPattern>,
    /// Where in a request it may stand: header:NAME, query:NAME, path:/v2/{}, body:FIELD or url.
    #[schemars(length(min = 1))]
    pub inject: Vec<Place>,
}

/// The part of a request that carries a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A header, by its lower-case name.
    Header(String),
    Query(String),
    /// The start of a path, with `{}` where the secret stands.
    Path(String),
    /// A top-level field of a JSON or form body.
    Body(String),
    /// The secret is the whole URL.
    Url,
}

impl FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once(':').unwrap_or((text, ""));
        match (kind.trim().to_lowercase().as_str(), name.trim()) {
            ("url", "") => Ok(Self::Url),
            ("header", name) if name.parse::<hyper::header::HeaderName>().is_ok() => {
                Ok(Self::Header(name.to_lowercase()))
            }
            ("query", name) if !name.is_empty() => Ok(Self::Query(name.to_owned())),
            ("body", name) if !name.is_empty() => Ok(Self::Body(name.to_owned())),
            ("path", path) if path.starts_with('/') && path.matches("{}").count() == 1 => {
                Ok(Self::Path(path.to_owned()))
            }
            _ => {
                Err(format!("`{text}` is not a place: write header:NAME, query:NAME, path:/v2/{{}}, body:FIELD or url"))
            }
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Query(name) => write!(f, "query:{name}"),
            Self::Path(path) => write!(f, "path:{path}"),
            Self::Body(field) => write!(f, "body:{field}"),
            Self::Url => f.write_str("url"),
        }
    }
}

crate::serde_as_text!(Place, "a place in a request");
