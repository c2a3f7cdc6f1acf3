//! Whether a request reads or changes the outside world. Pure.

mod graphql;
mod operation;
mod rpc;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use hyper::{HeaderMap, Method};
use url::Url;

use crate::config::EffectKind;
use crate::finding::{Finding, Lack};
use crate::pattern::Route;
use crate::permit::Permit;
use operation::{Nature, Operation};
pub use rpc::is_standard_read;

/// A request in its one canonical form. Each secret still stands as `{NAME}`, so it is the same in every run.
pub struct Outgoing<'a> {
    pub method: &'a Method,
    pub url: &'a Url,
    pub headers: &'a HeaderMap,
    /// Whole, and with any content encoding removed.
    pub body: &'a [u8],
}

#[derive(Debug, PartialEq)]
pub enum Class {
    Read,
    /// For each change that it makes, an index into the permit's `effects`.
    Effect(Vec<usize>),
}

impl Outgoing<'_> {
    /// Method, host and path, as an entry of `effects` that matches this request and no other path.
    pub fn route(&self) -> String {
        let port = self.url.port().map_or(String::new(), |port| format!(":{port}"));
        let path = self.url.path().replace('*', "%2A").replace("%7B", "{").replace("%7D", "}");
        format!("{} {}{port}{path}", self.method, self.url.host_str().unwrap_or_default())
    }

    /// For rules that allow.
    fn is_on(&self, route: &Route) -> bool {
        route.matches(self.method.as_str(), self.url.path())
    }

    /// For rules that forbid.
    fn may_be_on(&self, route: &Route) -> bool {
        route.may_match(self.method.as_str(), self.url.path())
    }
}

/// Refuses a read of a host that the permit only lets effects reach, and an effect that is not listed.
pub fn classify(request: &Outgoing<'_>, permit: &Permit) -> Result<Class, Finding> {
    if let Some(server) = permit.mcp_server_at(request.url).filter(|_| !request.method.is_safe()) {
        return Err(Finding::high("mcp.direct", format!("only the runner may call the MCP server `{server}`"))
            .fix(format!("use its tools, whose names start mcp__{server}__")));
    }
    let host = request.url.host_str().unwrap_or_default();
    let facts = permit.facts_about(host);
    let listed: Vec<_> = (permit.effects.iter().enumerate())
        .filter_map(|(index, rule)| Some((index, rule.kind, rule.request()?)))
        .filter(|(.., rule)| rule.host.matches(request.url) && request.may_be_on(&rule.route))
        .collect();
    let lists_operations = listed.iter().any(|(.., rule)| rule.route.operation.is_some());
    // A route with a third word is the operator's statement that the endpoint goes by its bodies.
    let declared = (facts.read_routes.iter().chain(listed.iter().map(|(.., rule)| &rule.route)))
        .any(|route| route.operation.is_some() && request.is_on(route));

    let (mut rules, mut unlisted) = (Vec::new(), Vec::new());
    for operation in operation::of(request, declared) {
        if lists_operations && operation.name.is_none() && operation.nature != Nature::Reads {
            return Err(unreadable(request));
        }
        let names = |route: &Route| route.operation.is_none() || route.operation == operation.name;
        let vouches = |route: &Route| {
            request.is_on(route) && names(route) && (route.operation.is_some() || operation.nature != Nature::Changes)
        };
        let forbids = |route: &Route| request.may_be_on(route) && names(route);
        let naming = listed.iter().filter(|(.., rule)| names(&rule.route));
        match naming.max_by_key(|(index, kind, rule)| (precedence(request, *kind, &rule.route), Reverse(*index))) {
            Some((index, _, rule)) if request.is_on(&rule.route) => rules.push(*index),
            None if facts.read_routes.iter().any(vouches) => {}
            None if operation.nature == Nature::Reads && !facts.effect_routes.iter().any(forbids) => {}
            _ => unlisted.push(operation),
        }
    }
    if !unlisted.is_empty() {
        return Err(not_listed(request, &permit.skill, &unlisted));
    }
    if !rules.is_empty() {
        return Ok(Class::Effect(rules));
    }
    if permit.may_read(host, request.url.port_or_known_default().unwrap_or_default()) {
        return Ok(Class::Read);
    }
    Err(Finding::high("effect.host-only", format!("only the listed effects may go to {host}, and this is a read"))
        .fix(format!("add {host} to the skill's `egress`"))
        .lacking(Lack::Egress { host: crate::http::authority(request.url).to_owned() }))
}

/// Whether `body` is JSON with GraphQL in it that no server could read in another way than we do.
pub fn is_readable_graphql(body: &[u8]) -> bool {
    graphql::in_json(body).is_some()
}

/// An irreversible entry wins, so that no wider one lets its request out more freely; then the narrowest.
fn precedence(request: &Outgoing<'_>, kind: EffectKind, route: &Route) -> impl Ord + use<> {
    let stars = route.path.matches('*').count();
    (kind.is_irreversible(), request.is_on(route), route.operation.is_some(), Reverse(stars))
}

fn unreadable(request: &Outgoing<'_>) -> Finding {
    let message =
        format!("effects at {} are listed by operation, and this body does not show its own", request.route());
    Finding::high("effect.unreadable", message).fix(
        "send whole GraphQL or JSON-RPC 2.0 as application/json, with no persisted query, no repeated or extra key, \
         and no parameters in the URL",
    )
}

fn not_listed(request: &Outgoing<'_>, skill: &str, unlisted: &[Operation]) -> Finding {
    let kind = match *request.method {
        Method::PUT | Method::PATCH => EffectKind::Update,
        Method::DELETE => EffectKind::Delete,
        _ => EffectKind::Send,
    };
    let route = request.route();
    let mut wanted: Vec<_> = (unlisted.iter())
        .map(|operation| operation.name.as_ref().map_or(route.clone(), |name| format!("{route} {name}")))
        .collect();
    wanted.sort();
    let entries = wanted.chunk_by(String::eq).map(|same| {
        format!("{{ request: {}, kind: {kind}, max-per-run: {} }}", serde_json::Value::from(&*same[0]), same.len())
    });
    let mut fix = format!(
        "if it is meant, the operator adds under `skills.{skill}` in skillgate.yml: `effects: [{}]`, with the true \
         kind (update, send, publish, delete, pay or deploy)",
        crate::text::commas(entries)
    );
    if unlisted.iter().all(|operation| operation.nature == Nature::Unknown) && request.method == Method::POST {
        fix.push_str("; if it changes nothing, its route goes in the host's `read-routes`");
    }
    let message = format!("{} may change the outside world, and is not a listed effect", wanted[0]);
    let entries = wanted.iter().map(|request| serde_json::json!({ "request": request, "kind": kind }));
    let lacks = entries.map(|entry| Lack::Effect { entry });
    lacks.fold(Finding::high("effect.not-listed", message).fix(fix), Finding::lacking)
}
