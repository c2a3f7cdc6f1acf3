//! Finds out which GitHub, which repository and which issue a run belongs to.

use std::path::Path;

use url::Url;

use super::{Job, fork};
use crate::env::Env;
use crate::git;
use crate::permit::{Site, Visibility};

/// `needs_origin`: whether it is worth asking git, where GITHUB_REPOSITORY is not set.
pub fn site(env: &Env, repository: &Path, needs_origin: bool) -> Site {
    let usual = Site::default();
    // No token is put into plain HTTP, so such an address is for the runner's own calls alone.
    let url = |name| Url::parse(env.get(name)?).ok().filter(|url| url.scheme() == "https");
    let server = url("GITHUB_SERVER_URL").unwrap_or(usual.server.clone());
    let derived = if server == usual.server { None } else { server.join("/api/v3").ok() };
    let api = url("GITHUB_API_URL").or(derived).unwrap_or(usual.api);
    let origin = || {
        let origin = git::line(&mut git::command(env, repository, ["config", "remote.origin.url"])).ok()?;
        // An alias in SSH's config, such as github.com-work, starts with the host's name by custom.
        let is_server = |host: &str| {
            let host = host.to_lowercase();
            let host = ["ssh.", "www."].iter().find_map(|start| host.strip_prefix(start)).unwrap_or(&host);
            let rest = server.host_str().and_then(|server| host.strip_prefix(server));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        name_in(&origin, is_server)
    };
    let name = env.get("GITHUB_REPOSITORY").map(str::to_owned).or_else(|| needs_origin.then(origin)?);
    let event = fork::event(env).unwrap_or_default();
    let trigger = ["issue", "pull_request"].iter().find_map(|key| event[key]["number"].as_u64());
    let visibility = if event["repository"]["private"] == true { Visibility::Private } else { Visibility::Public };
    let state_branch = Job::of(env).map(|_| visibility);
    Site { repository: name.and_then(|name| name.parse().ok()), trigger, state_branch, server, api }
}

/// `OWNER/REPO`, from a URL or from `git@HOST:OWNER/REPO.git`.
pub fn name_in(origin: &str, is_github: impl Fn(&str) -> bool) -> Option<String> {
    let url =
        if origin.contains("://") { origin.to_owned() } else { format!("ssh://{}", origin.replacen(':', "/", 1)) };
    let url = Url::parse(&url).ok().filter(|url| url.host_str().is_some_and(is_github))?;
    let name = url.path().trim_matches('/');
    Some(name.strip_suffix(".git").unwrap_or(name).to_owned()).filter(|name| name.split('/').count() == 2)
}

#[cfg(test)]
mod tests {
    use super::name_in;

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
