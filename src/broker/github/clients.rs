//! What makes `gh` and `git` in the sandbox work with no set-up by the skill.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{HeaderMap, USER_AGENT};

use crate::broker::Caller;
use crate::http;
use crate::scope::Scope;
use crate::skill::Mode;

const GIT_CONFIG: &str = "/skillgate/clients/gitconfig";
const QUIET: [(&str, &str); 4] = [
    ("GH_TELEMETRY", "false"),
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GH_PROMPT_DISABLED", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// The name of the secret that they sign in with.
pub fn token(scope: &Scope) -> Option<&str> {
    let tokens = scope.permit.github_tokens().into_iter().filter(|_| scope.permit.mode == Mode::Write);
    tokens.into_iter().find(|name| scope.vault.get(name).is_some())
}

pub fn variables(scope: &Scope) -> Vec<(&'static str, String)> {
    let site = &scope.permit.github;
    let mut variables = Vec::new();
    if !scope.permit.github_tokens().is_empty() {
        variables.push(("GITHUB_API_URL", site.api.as_str().trim_end_matches('/').to_owned()));
        variables.push(("GITHUB_SERVER_URL", site.server.origin().ascii_serialization()));
        let unnamed = site.repository.as_ref().filter(|_| scope.env.get("GITHUB_REPOSITORY").is_none());
        variables.extend(unnamed.map(|repo| ("GITHUB_REPOSITORY", repo.to_string())));
    }
    if let Some(name) = token(scope) {
        variables.push(("GH_TOKEN", format!("{{{name}}}")));
        variables.extend(QUIET.map(|(name, value)| (name, value.to_owned())));
        variables.push(("GIT_CONFIG_SYSTEM", GIT_CONFIG.to_owned()));
        if !site.is_github_com() {
            variables.push(("GH_HOST", http::authority(&site.server).to_owned()));
            variables.push(("GH_ENTERPRISE_TOKEN", format!("{{{name}}}")));
        }
    }
    variables
}

/// Defaults, which a skill's own `git config` overrides.
pub fn git_config(scope: &Scope) -> Option<(String, Vec<u8>)> {
    let (name, server) = (token(scope)?, &scope.permit.github.server);
    let host = http::authority(server);
    let mut config = format!(
        "[user]\n\tname = skillgate\n\temail = skillgate@localhost\n\
         [url \"https://{host}/\"]\n\tinsteadOf = git@{host}:\n\tinsteadOf = ssh://git@{host}/\n"
    );
    if scope.permit.secrets[name].binding.iter().flat_map(|binding| &binding.hosts).any(|host| host.matches(server)) {
        let basic = BASE64_STANDARD.encode(format!("x-access-token:{{{name}}}"));
        config += &format!("[http \"https://{host}/\"]\n\textraHeader = Authorization: Basic {basic}\n");
    }
    Some((GIT_CONFIG.to_owned(), config.into_bytes()))
}

/// gh has no proxy setting apart from every other program's, so the two are known by name. Any process can pass for
/// them, as it can for `secretcurl`.
pub fn caller(scope: &Scope, headers: &HeaderMap, caller: Caller) -> Caller {
    let agent = headers.get(USER_AGENT).map_or(&[][..], |agent| agent.as_bytes());
    let is_ours = agent.starts_with(b"GitHub CLI") || agent.starts_with(b"git/");
    if is_ours && token(scope).is_some() { Caller::Trusted } else { caller }
}
