//! Which hosts a rule speaks of, and what is known about them.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::Route;

/// `api.x.com`, `*.x.com` (every name below it, not `x.com` itself) or `*`. Without `:port` it means 80 and 443.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPattern {
    name: Name,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Exact(String),
    /// Holds the suffix with its leading dot.
    Below(String),
    Any,
}

impl HostPattern {
    pub fn is_any(&self) -> bool {
        self.name == Name::Any
    }

    /// The pattern for what both match, if there is any.
    pub fn and(&self, other: &Self) -> Option<Self> {
        let covers = |wide: &Self, narrow: &Self| match &narrow.name {
            _ if wide.name == narrow.name || wide.is_any() => true,
            Name::Exact(name) | Name::Below(name) => wide.matches_name(name),
            Name::Any => false,
        };
        let narrower = if covers(self, other) { other } else { Some(self).filter(|_| covers(other, self))? };
        let port = match (self.port, other.port) {
            (one, other) if one == other => one,
            (None, Some(port @ (80 | 443))) | (Some(port @ (80 | 443)), None) => Some(port),
            _ => return None,
        };
        Some(Self { name: narrower.name.clone(), port })
    }

    pub fn matches(&self, url: &Url) -> bool {
        url.host_str().zip(url.port_or_known_default()).is_some_and(|(host, port)| self.matches_endpoint(host, port))
    }

    /// `host` is in the form that `Url` gives it: lower case and ASCII.
    pub fn matches_endpoint(&self, host: &str, port: u16) -> bool {
        self.matches_name(host) && self.port.map_or(matches!(port, 80 | 443), |only| only == port)
    }

    pub fn matches_name(&self, host: &str) -> bool {
        let host = host.strip_suffix('.').unwrap_or(host);
        match &self.name {
            Name::Exact(name) => host == name,
            Name::Below(suffix) => host.len() > suffix.len() && host.ends_with(suffix),
            Name::Any => true,
        }
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not a host: write it like api.example.com, with no scheme or path");
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| wrong())?)),
            None => (text, None),
        };
        let canonical = |name: &str| {
            let name = Host::parse(name.strip_suffix('.').unwrap_or(name)).map_err(|_| wrong())?.to_string();
            let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._[]:".contains(&byte));
            if plain && !name.split('.').any(str::is_empty) { Ok(name) } else { Err(wrong()) }
        };
        let name = match host.strip_prefix("*.") {
            None if host == "*" => Name::Any,
            None => Name::Exact(canonical(host)?),
            Some(domain) => match canonical(domain)? {
                domain if domain.contains('.') => Name::Below(format!(".{domain}")),
                _ => return Err(format!("`{text}` covers a whole top-level domain: name a domain, or write \"*\"")),
            },
        };
        Ok(Self { name, port })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Name::Exact(name) => f.write_str(name)?,
            Name::Below(suffix) => write!(f, "*{suffix}")?,
            Name::Any => f.write_str("*")?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

crate::serde_as_text!(HostPattern, "a host name");

/// Facts about a host. They admit nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct HostFacts {
    /// Requests that change nothing, whatever their method, like "POST /v1/search".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read_routes: Vec<Route>,
    /// GET and HEAD requests that do change something, unless they are also in `read-routes`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effect_routes: Vec<Route>,
    /// Whether its name may resolve to an address that is not public.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_private_address: bool,
    /// An `address:port` to connect to, in place of a lookup.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^(?:[0-9.]+|\[.+\]):[0-9]+$"))]
    pub connect_to: Option<SocketAddr>,
}

impl HostFacts {
    /// All that `known` says about `host`, on any port. The first `connect-to` wins.
    pub fn about<'a>(host: &str, known: impl IntoIterator<Item = (&'a HostPattern, &'a HostFacts)>) -> Self {
        let mut all = Self::default();
        known.into_iter().filter(|(pattern, _)| pattern.matches_name(host)).for_each(|(_, facts)| all.add(facts));
        all
    }

    pub fn add(&mut self, more: &Self) {
        self.read_routes.extend_from_slice(&more.read_routes);
        self.effect_routes.extend_from_slice(&more.effect_routes);
        self.allow_private_address |= more.allow_private_address;
        self.connect_to = self.connect_to.or(more.connect_to);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, url: &str) -> bool {
        pattern.parse::<HostPattern>().unwrap().matches(&url.parse().unwrap())
    }

    #[test]
    fn a_name_matches_itself_however_it_is_spelled() {
        assert!(matches("API.Example.com", "https://api.example.com./x"));
        assert!(matches("bücher.example", "http://xn--bcher-kva.example/"));
        assert!(!matches("api.example.com", "https://api.example.com.evil.test/"));
        assert!(!matches("api.example.com", "https://api.example.com@evil.test/"));
    }

    #[test]
    fn a_wildcard_matches_whole_labels_below_its_domain() {
        assert!(matches("*.example.com", "https://a.b.example.com/"));
        assert!(!matches("*.example.com", "https://example.com/"));
        assert!(!matches("*.example.com", "https://badexample.com/"));
    }

    #[test]
    fn another_port_must_be_named() {
        assert!(matches("example.com:8443", "https://example.com:8443/"));
        assert!(!matches("example.com", "https://example.com:8443/"));
        assert!(!matches("*", "https://example.com:22/"));
    }

    #[test]
    fn what_is_not_a_host_is_an_error() {
        for text in ["", "https://x.com", "x.com/path", "*.com", "*.com.", "a*.x.com", "x..com", "x.com:port", "a,b"] {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
    }
}
