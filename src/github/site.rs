//! Finds out which GitHub, which repository and which issue a run belongs to.

use std::path::Path;

use url::Url;

use super::Job;
#[cfg(unix)]
use super::fork;
use crate::env::Env;
use crate::git;
use crate::permit::{Site, Visibility};

/// `needs_origin`: whether it is worth asking git, where GITHUB_REPOSITORY is not set.
#[cfg(unix)]
pub fn site(env: &Env, repository: &Path, needs_origin: bool) -> Site {
    // No token is put into plain HTTP, so such an address is for the runner's own calls alone.
    let is_secure = |url: &Url| url.scheme() == "https";
    let server = Some(server(env)).filter(is_secure).unwrap_or(Site::default().server);
    let api = Url::parse(&api_url(env)).ok().filter(is_secure).unwrap_or_else(|| api_of(&server));
    let origin = || origin_name(env, repository, server.host_str().as_slice());
    let name = env.get("GITHUB_REPOSITORY").map(str::to_owned).or_else(|| needs_origin.then(origin)?);
    let event = fork::event(env).unwrap_or_default();
    let trigger = ["issue", "pull_request"].iter().find_map(|key| event[key]["number"].as_u64());
    let visibility = if event["repository"]["private"] == true { Visibility::Private } else { Visibility::Public };
    let state_branch = Job::of(env).map(|_| visibility);
    Site { repository: name.and_then(|name| name.parse().ok()), trigger, state_branch, server, api }
}

/// `GITHUB_SERVER_URL`, or else github.com.
pub fn server(env: &Env) -> Url {
    let named = env.get("GITHUB_SERVER_URL").and_then(|url| Url::parse(url).ok());
    named.filter(|url| matches!(url.scheme(), "http" | "https")).unwrap_or_else(|| Site::default().server)
}

/// `GITHUB_API_URL` as it is written, or else the server's own API.
pub(super) fn api_url(env: &Env) -> String {
    env.get("GITHUB_API_URL").map_or_else(|| api_of(&server(env)).into(), str::to_owned)
}

/// GitHub's own clouds have it on a host of its own, and Enterprise Server under a path.
fn api_of(server: &Url) -> Url {
    match server.host_str().filter(|host| *host == "github.com" || host.ends_with(".ghe.com")) {
        Some(host) => server.join(&format!("//api.{host}/")),
        None => server.join("/api/v3"),
    }
    .expect("it is an HTTP URL")
}

/// The `OWNER/REPO` that `origin` names, if that is on one of `hosts`.
pub fn origin_name(env: &Env, repository: &Path, hosts: &[&str]) -> Option<String> {
    let origin = git::line(&mut git::command(env, repository, ["config", "remote.origin.url"])).ok()?;
    // An alias in SSH's config, such as github.com-work, starts with the host's name by custom.
    name_in(&origin, |host| {
        let host = host.to_lowercase();
        let host = ["ssh.", "www."].iter().find_map(|start| host.strip_prefix(start)).unwrap_or(&host);
        hosts.iter().filter_map(|known| host.strip_prefix(known)).any(|rest| rest.is_empty() || rest.starts_with('-'))
    })
}

/// `OWNER/REPO`, from a URL or from `git@HOST:OWNER/REPO.git`.
fn name_in(origin: &str, is_github: impl Fn(&str) -> bool) -> Option<String> {
    let url =
        if origin.contains("://") { origin.to_owned() } else { format!("ssh://{}", origin.replacen(':', "/", 1)) };
    let url = Url::parse(&url).ok().filter(|url| url.host_str().is_some_and(is_github))?;
    let name = url.path().trim_matches('/');
    Some(name.strip_suffix(".git").unwrap_or(name).to_owned()).filter(|name| name.split('/').count() == 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_is_the_servers_own_unless_another_is_named() {
        let api = |variables: &[(&str, &str)]| api_url(&variables.iter().copied().collect());
        assert_eq!(api(&[]), "https://api.github.com/");
        assert_eq!(api(&[("GITHUB_SERVER_URL", "https://octo.ghe.com")]), "https://api.octo.ghe.com/");
        let own = ("GITHUB_SERVER_URL", "https://git.test:8443/");
        assert_eq!(api(&[own]), "https://git.test:8443/api/v3");
        assert_eq!(api(&[own, ("GITHUB_API_URL", "https://a.test")]), "https://a.test");
    }

    #[test]
    fn the_repository_is_read_from_each_form_of_a_github_address_and_from_no_other() {
        let name = |origin| name_in(origin, |host| host == "github.com");
        for origin in [
            "https://github.com/o/r",
            "https://u:p@github.com/o/r.git/",
            "git@github.com:o/r.git",
            "ssh://git@github.com:22/o/r",
        ] {
            assert_eq!(name(origin).as_deref(), Some("o/r"), "{origin}");
        }
        for origin in ["https://gitlab.com/o/r", "/srv/o/r.git", "../o/r", "https://github.com/o"] {
            assert_eq!(name(origin), None, "{origin}");
        }
    }
}
