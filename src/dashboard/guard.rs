//! Who may ask, and what a browser may do with the answer. Every request passes here, whatever its route.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::App;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::finding::{Finding, Severity};

const ALLOWED: &str = "AEON_DASHBOARD_ALLOWED_HOSTS";
const ANY: &str = "AEON_DASHBOARD_ALLOW_ANY_HOST";

const HEADERS: [(&str, &str); 8] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer` a browser sends our own forms with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    // Else a link in an output would be looked up without a click, and its name could carry data out.
    ("x-dns-prefetch-control", "off"),
    ("cache-control", "no-store"),
];

/// The names that the dashboard answers to, besides loopback's.
pub struct Hosts {
    any: bool,
    /// One with no port stands for every port.
    allowed: Vec<Endpoint>,
}

#[derive(PartialEq)]
struct Endpoint {
    name: String,
    port: Option<u16>,
}

impl Endpoint {
    /// `name`, `name:port` or `[address]:port`, and nothing more.
    fn parse(text: &str) -> Option<Self> {
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => (name, Some(port.parse().ok()?)),
            Some(_) => return None,
            None => (text, None),
        };
        let name = match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
            Some(address) => address.parse::<std::net::Ipv6Addr>().ok()?.to_string(),
            None if name.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b)) => name.to_ascii_lowercase(),
            None => return None,
        };
        (!name.is_empty()).then_some(Self { name, port })
    }

    fn is_loopback(&self) -> bool {
        self.name == "localhost" || self.name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }
}

impl Hosts {
    /// With the warnings that the operator must see.
    pub fn from_env(env: &Env) -> Result<(Self, Vec<Finding>)> {
        let entries = env.get(ALLOWED).unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let allowed = entries.map(|entry| {
            Endpoint::parse(entry).ok_or_else(|| {
                Error::invalid("dashboard.bad-host", format!("`{entry}` in {ALLOWED} is not a host"))
                    .fix("write names with commas between them, like box.example,box.example:8443")
            })
        });
        let hosts = Self { any: env.get(ANY) == Some("1"), allowed: allowed.collect::<Result<_>>()? };
        let message = format!("{ANY}=1 turns off the Host check, so a web page can use the dashboard by DNS rebinding");
        let warning = Finding::new(Severity::Medium, "dashboard.any-host", message);
        let warnings = Vec::from_iter(hosts.any.then(|| warning.fix(format!("unset it, and list names in {ALLOWED}"))));
        Ok((hosts, warnings))
    }

    fn admits(&self, host: Option<&str>) -> bool {
        let is_listed = |host: &Endpoint| {
            self.allowed
                .iter()
                .any(|entry| entry.name == host.name && (entry.port.is_none() || entry.port == host.port))
        };
        self.any || host.and_then(Endpoint::parse).is_some_and(|host| host.is_loopback() || is_listed(&host))
    }

    fn refusal(&self, request: &Request) -> Option<String> {
        let (headers, target) = (request.headers(), request.uri().authority());
        if !self.admits(only(headers, "host")) || target.is_some_and(|target| !self.admits(Some(target.as_str()))) {
            return Some(format!("This Host is not allowed. Use localhost, or list the name in {ALLOWED}.\n"));
        }
        let changes_nothing = matches!(*request.method(), Method::GET | Method::HEAD);
        (!changes_nothing && is_own_origin(headers) != Some(true))
            .then(|| "A request that changes something needs the dashboard's own Origin.\n".to_owned())
    }
}

fn is_own_origin(headers: &HeaderMap) -> Option<bool> {
    // A proxy that ends TLS says so. A page of another origin cannot set that header.
    let behind_tls = only(headers, "x-forwarded-proto") == Some("https");
    let (scheme, usual_port) = if behind_tls { ("https://", 443) } else { ("http://", 80) };
    let origin = Endpoint::parse(only(headers, "origin")?.strip_prefix(scheme)?)?;
    let host = Endpoint::parse(only(headers, "host")?)?;
    Some(origin.name == host.name && origin.port.unwrap_or(usual_port) == host.port.unwrap_or(usual_port))
}

/// A header that is there once.
fn only<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

pub async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match app.hosts.refusal(&request) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
