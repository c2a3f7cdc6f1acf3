//! Which of GitHub's services a URL is on, and which repository it is about. Pure.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::config::Repo;
use crate::permit::Site;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Rest,
    GraphQl,
    /// Pages, and git.
    Web,
    /// One file, by its path.
    Raw,
    /// Archives, patches and large files.
    Bulk,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    Named(Repo),
    /// As in the links to a list's next page.
    Numbered(String),
    /// The path has a repository's place, and no name that we can read there.
    Unclear,
}

#[derive(Debug)]
pub struct Place {
    pub service: Service,
    /// On the run's own GitHub. For a run on another server, github.com is not.
    pub is_home: bool,
    pub owner: Option<Owner>,
    /// After the repository, or else the whole path, as the most lenient server would read it. For rules that forbid.
    loose: Vec<String>,
    /// After a repository's name, where that is plainly spelt. For rules that allow.
    exact: Vec<String>,
}

impl Place {
    pub fn of(url: &Url, site: &Site) -> Option<Self> {
        let host = url.host_str()?;
        let is_on = |base: &Url| base.host_str() == Some(host);
        let loose = loose(url.path());
        let starts = |words: &[&str]| loose.len() >= words.len() && loose.iter().zip(words).all(|(a, b)| a == b);
        let api_prefix = [&["api", "v3"][..], &["api", "uploads"], &["api"]].into_iter().find(|words| starts(words));
        let is_api = matches!(host, "api.github.com" | "uploads.github.com")
            || is_on(&site.api) && !is_on(&site.server)
            || is_on(&site.server) && api_prefix.is_some() && !site.is_github_com();
        let below_server = host.strip_suffix(site.server.host_str()?).and_then(|rest| rest.strip_suffix('.'));
        let (service, skip) = match (host, below_server) {
            _ if is_api => (Service::Rest, api_prefix.map_or(0, <[_]>::len)),
            ("raw.githubusercontent.com" | "raw.github.com", _) | (_, Some("raw")) => (Service::Raw, 0),
            ("codeload.github.com", _) | (_, Some("codeload")) => (Service::Bulk, 0),
            ("patch-diff.githubusercontent.com" | "media.githubusercontent.com", _) => (Service::Bulk, 1),
            _ if is_on(&site.server) && !site.is_github_com() && (starts(&["raw"]) || starts(&["codeload"])) => {
                (Service::Bulk, 1)
            }
            ("github.com" | "www.github.com", _) => (Service::Web, 0),
            _ if is_on(&site.server) => (Service::Web, 0),
            _ => return None,
        };
        let is_github_com =
            host == "github.com" || [".github.com", ".githubusercontent.com"].iter().any(|end| host.ends_with(end));
        let is_home = site.is_github_com() || !is_github_com;

        let words: Vec<_> = loose.iter().skip(skip).map(String::as_str).collect();
        let named = |owner: &str, name: &str| {
            let repo = format!("{owner}/{name}").parse::<Repo>().ok().filter(|repo| repo.name != "*");
            Some(repo.map_or(Owner::Unclear, Owner::Named))
        };
        let (service, owner, taken) = match (service, &words[..]) {
            (Service::Rest, ["repos", owner, name, ..]) => (service, named(owner, name), 3),
            (Service::Rest, ["repositories", id, ..]) => (service, Some(Owner::Numbered((*id).to_owned())), 2),
            (Service::Rest, [first, ..]) if first.starts_with("graphql") => (Service::GraphQl, None, 0),
            (Service::Rest, _) | (Service::Web, ["login" | "settings" | "search", ..]) => (service, None, 0),
            (_, [owner, name, ..]) => (service, named(owner, name), 2),
            _ => (service, None, 0),
        };
        let spelt: Vec<_> = url.path().split('/').skip(1).collect();
        let before = skip + taken;
        let is_plain =
            spelt.len() >= before && spelt.iter().zip(&loose).take(before).all(|(a, b)| a.eq_ignore_ascii_case(b));
        let exact =
            if is_plain { spelt[before..].iter().map(|&word| word.to_owned()).collect() } else { vec![String::new()] };
        Some(Self { service, is_home, owner, loose: loose.into_iter().skip(before).collect(), exact })
    }

    pub fn repo(&self) -> Option<&Repo> {
        if let Some(Owner::Named(repo)) = &self.owner { Some(repo) } else { None }
    }

    pub fn loose(&self) -> Vec<&str> {
        self.loose.iter().map(String::as_str).collect()
    }

    pub fn exact(&self) -> Vec<&str> {
        self.exact.iter().map(String::as_str).collect()
    }
}

fn loose(path: &str) -> Vec<String> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = decode(&decode(path)).to_lowercase();
    path.split(['/', '\\']).map(str::trim).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}
