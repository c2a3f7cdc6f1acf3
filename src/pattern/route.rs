//! Which requests a rule speaks of.

use std::fmt;
use std::str::FromStr;

use super::HostPattern;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// `POST /v1/items/*/search`, then optionally a GraphQL root field or a JSON-RPC method. In the path `*` stays inside
/// one segment, and a final `**` takes all the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub method: String,
    pub path: String,
    pub operation: Option<String>,
}

impl Route {
    /// `path` is canonical: no query and no dot segments. The operation is the caller's to compare.
    pub fn matches(&self, method: &str, path: &str) -> bool {
        let mut segments = path.split('/');
        for wanted in self.path.split('/') {
            if wanted == "**" {
                return self.method == method;
            }
            if !segments.next().is_some_and(|segment| segment_matches(wanted, segment)) {
                return false;
            }
        }
        self.method == method && segments.next().is_none()
    }
}

fn segment_matches(wanted: &str, segment: &str) -> bool {
    match wanted.split_once('*') {
        Some((start, end)) => segment.len() >= wanted.len() && segment.starts_with(start) && segment.ends_with(end),
        None => wanted == segment,
    }
}

impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (method, path, operation) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [method, path] => (method.to_uppercase(), path, None),
            [method, path, operation] => (method.to_uppercase(), path, Some(operation.to_owned())),
            _ => return Err(format!("`{text}` is not a method and a path: write it like \"POST /v1/search\"")),
        };
        if !METHODS.contains(&method.as_str()) {
            return Err(format!("`{method}` is not a method: write one of {}", METHODS.join(", ")));
        }
        if !path.starts_with('/') || path.contains(['?', '#']) {
            return Err(format!("`{path}` is not a path: start it with / and leave out the query"));
        }
        if path.strip_suffix("/**").unwrap_or(path).split('/').any(|segment| segment.matches('*').count() > 1) {
            return Err(format!("`{path}` has too many stars: write one * in a segment, and ** only at the end"));
        }
        Ok(Self { method, path: path.to_owned(), operation })
    }
}

impl Route {
    fn write(&self, f: &mut fmt::Formatter<'_>, host: impl fmt::Display) -> fmt::Result {
        write!(f, "{} {host}{}", self.method, self.path)?;
        self.operation.as_ref().map_or(Ok(()), |operation| write!(f, " {operation}"))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, "")
    }
}

crate::serde_as_text!(Route, "a method and a path");

/// `POST api.acme.com/v1/payments`: a route on a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRoute {
    pub host: HostPattern,
    pub route: Route,
}

impl FromStr for HostRoute {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not a request: write it like \"POST api.example.com/v1/items\"");
        let (method, target) = text.split_once(char::is_whitespace).ok_or_else(wrong)?;
        let target = target.trim_start();
        let (host, path) = target.strip_prefix("https://").unwrap_or(target).split_once('/').ok_or_else(wrong)?;
        let host: HostPattern = host.parse().map_err(|_| wrong())?;
        if host.is_any() {
            return Err(format!("`{text}` names no host: an effect needs one"));
        }
        Ok(Self { host, route: format!("{method} /{path}").parse()? })
    }
}

impl fmt::Display for HostRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.route.write(f, &self.host)
    }
}

crate::serde_as_text!(HostRoute, "a method, a host and a path");
