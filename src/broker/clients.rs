//! What makes the programs in the sandbox find the broker and trust it. One that ignores this gets nowhere.

use std::collections::BTreeMap;

use crate::guest::layout::{PROXY_PORT, TRUST_FILE};
use crate::scope::Scope;

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
const TRUST_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
];
const FOLDER: &str = "/skillgate/clients";

/// Also each set secret's placeholder.
pub fn variables(scope: &Scope) -> BTreeMap<String, String> {
    let permit = &scope.permit;
    // A server that the skill starts is on the sandbox's own loopback, unless the permit means the runner's.
    let patterns =
        || permit.egress.iter().chain(permit.effects.iter().filter_map(|effect| Some(&effect.request()?.host)));
    let is_inside = |name: &&str| !patterns().any(|pattern| !pattern.is_any() && pattern.matches_name(name));
    let inside: Vec<_> = ["localhost", "127.0.0.1", "[::1]"].into_iter().filter(is_inside).collect();
    let inside = inside.join(",").replace(['[', ']'], "");

    let mut variables =
        vec![("CURL_HOME", FOLDER.to_owned()), ("NODE_OPTIONS", format!("--require {FOLDER}/node.cjs"))];
    variables.extend(PROXY_VARIABLES.map(|name| (name, format!("http://127.0.0.1:{PROXY_PORT}"))));
    variables.extend(TRUST_VARIABLES.map(|name| (name, TRUST_FILE.to_owned())));
    variables.extend(["no_proxy", "NO_PROXY"].map(|name| (name, inside.clone())));
    let set = permit.secrets.keys().filter(|name| scope.vault.get(name).is_some());
    variables.extend(set.map(|name| (&**name, format!("{{{name}}}"))));
    variables.extend(super::github::clients::variables(scope));
    variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The files that those variables name, by their path inside.
pub fn files(scope: &Scope) -> impl Iterator<Item = (String, Vec<u8>)> {
    // Otherwise `curl -i` starts with the tunnel's "200 OK", whatever the host answers.
    let curl = (".curlrc", "suppress-connect-headers\n".to_owned());
    let node = ("node.cjs", include_str!("node.cjs").replace("PROXY_PORT", &PROXY_PORT.to_string()));
    let own = [curl, node].into_iter().map(|(name, text)| (format!("{FOLDER}/{name}"), text.into_bytes()));
    own.chain(super::github::clients::git_config(scope))
}
