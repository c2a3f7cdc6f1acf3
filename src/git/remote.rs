//! The repository's `origin`: fetches and pushes that are bounded in time. All of it blocks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;

use super::retry::{DENIED, GIVEN_UP, NAME_TAKEN, UNREACHABLE, rule_for};
use super::{bounded, line, output};
use crate::env::Env;
use crate::error::{Context, Error, Result};
use crate::finding::Finding;
use crate::overdue::Overdue;
use crate::pattern::{HostFacts, HostPattern};
use crate::secret::Secret;

/// `origin` under a name that only the environment defines: its URL stays out of argv, and no tracking ref moves.
const NAME: &str = "skillgate-origin";
const FETCH: &[&str] =
    &["fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];
const NETWORK: &[&str] = &[
    "HTTPS_PROXY",
    "https_proxy",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSH_AUTH_SOCK",
    "GIT_SSH_COMMAND",
    "GIT_SSL_CAINFO",
];

/// It holds the job's token, so it has no `Debug`. Its errors have the rules that `retry` goes by.
#[derive(Clone)]
pub struct Remote {
    env: Env,
    repository: PathBuf,
    /// Where objects go, if not into the repository.
    git_dir: Option<PathBuf>,
    /// Config that travels in the environment, so it is neither in argv nor on disk.
    settings: Vec<(String, String)>,
    /// What no message may hold.
    credentials: Vec<String>,
    overdue: Overdue,
}

impl Remote {
    pub fn origin(env: &Env, repository: &Path, hosts: &BTreeMap<HostPattern, HostFacts>) -> Result<Self> {
        let address = line(&mut super::command(env, repository, ["remote", "get-url", "origin"])).map_err(|error| {
            let cause = error.findings.first().map_or("", |finding| &finding.message);
            Error::blocked("git.no-origin", format!("cannot find the repository's `origin` ({cause})"))
                .fix("run in a clone, as actions/checkout makes, or `git remote add origin URL`")
        })?;
        let token = Url::parse(&address).ok().and_then(|url| job_token(env, &url));
        Ok(Self::new(env, repository, address, token, hosts))
    }

    /// Another remote, reached from the bare repository `git_dir`, with no credential but `token`.
    pub fn at(
        env: &Env,
        git_dir: &Path,
        url: Url,
        token: Option<&Secret>,
        hosts: &BTreeMap<HostPattern, HostFacts>,
    ) -> Self {
        let mut remote = Self::new(env, git_dir, url.into(), token.map(Secret::expose), hosts);
        remote.settings.push(("credential.helper".to_owned(), String::new()));
        Self { git_dir: Some(git_dir.to_owned()), ..remote }
    }

    fn new(
        env: &Env,
        repository: &Path,
        mut address: String,
        token: Option<&str>,
        hosts: &BTreeMap<HostPattern, HostFacts>,
    ) -> Self {
        let (mut settings, mut credentials) = (Vec::new(), Vec::new());
        if let Some(mut url) = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https")) {
            credentials.extend(url.password().map(str::to_owned));
            let host = url.host_str().unwrap_or_default().to_owned();
            if let Some(target) = HostFacts::about(&host, hosts).connect_to {
                // curl's override changes the address alone, so the port goes into the URL.
                let _ = url.set_port(Some(target.port()));
                let resolve = format!("{host}:{}:{}", target.port(), target.ip());
                settings.extend([("http.curloptResolve".into(), resolve), (format!("remote.{NAME}.proxy"), "".into())]);
                address = url.to_string();
            }
            if let Some(token) = token {
                let basic = BASE64_STANDARD.encode(format!("x-access-token:{token}"));
                let key = |name| format!("http.{}{}.{name}", url.origin().ascii_serialization(), url.path());
                settings.extend([
                    // The empty value drops a header that the checkout left: GitHub refuses two.
                    (key("extraHeader"), String::new()),
                    (key("extraHeader"), format!("Authorization: Basic {basic}")),
                    // git would take the header along to wherever it is sent.
                    (key("followRedirects"), "false".to_owned()),
                ]);
                credentials.extend([basic, token.to_owned()]);
            }
        }
        settings.push((format!("remote.{NAME}.url"), address));
        Self {
            env: env.clone(),
            repository: repository.to_owned(),
            git_dir: None,
            settings,
            credentials,
            overdue: Overdue::default(),
        }
    }

    /// For a run, which waits less and tries nothing again once it is overdue.
    pub fn until(self, overdue: &Overdue) -> Self {
        Self { overdue: overdue.clone(), ..self }
    }

    /// The same remote, reached from a new bare repository in `git_dir`, so that the checkout is left as it is.
    pub fn apart(mut self, git_dir: &Path) -> Result<Self> {
        let listed = output(&mut self.git(&["config", "--local", "--includes", "--null", "--list"]), b"")?;
        let listed = String::from_utf8_lossy(&listed);
        let entries = listed.split_terminator('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        let format = entries.clone().find(|(key, _)| *key == "extensions.objectformat").map_or("sha1", |(_, it)| it);
        let access = entries.filter(|(key, _)| {
            ["http.", "credential.", "core.sshcommand"].iter().any(|section| key.starts_with(section))
        });
        self.settings.splice(..0, access.map(|(key, value)| (key.to_owned(), value.to_owned())));
        self.git_dir = Some(git_dir.to_owned());
        output(&mut self.git(&["init", "--quiet", "--bare", "--template=", "--object-format", format]), b"")?;
        Ok(self)
    }

    /// A local command, in the repository that fetches go into.
    pub fn git(&self, arguments: &[&str]) -> Command {
        let mut git = super::command(&self.env, &self.repository, arguments);
        git.envs(self.git_dir.iter().map(|folder| ("GIT_DIR", folder)));
        git
    }

    /// Brings a branch, and gives the commit at its tip: none where there is no such branch. It leaves no ref behind.
    pub fn fetch(&self, branch: &str) -> Result<Option<String>> {
        self.fetch_with(branch, &[])
    }

    /// The same without the branch's history. It makes a repository shallow, so it is for one that is `apart`.
    pub fn fetch_tip(&self, branch: &str) -> Result<Option<String>> {
        self.fetch_with(branch, &["--depth=1"])
    }

    /// Brings one commit without its history, into a repository that is `apart`.
    pub fn fetch_commit(&self, commit: &str) -> Result<()> {
        self.exchange(&[FETCH, &["--depth=1", "--", NAME, commit]].concat())?
            .map_err(|words| self.failure(format!("cannot fetch {commit} from origin"), &words))
    }

    /// Makes the branches of a repository of our own the same as the remote's, each with its last `depth` commits.
    pub fn fetch_branches(&self, depth: u32) -> Result<()> {
        let (depth, refspec) = (format!("--depth={depth}"), "+refs/heads/*:refs/heads/*");
        self.exchange(&[FETCH, &["--prune", &depth, NAME, refspec]].concat())?
            .map_err(|words| self.failure("cannot fetch the branches".to_owned(), &words))
    }

    fn fetch_with(&self, branch: &str, options: &[&str]) -> Result<Option<String>> {
        // Runs may share a checkout, so each fetch has a ref of its own in place of FETCH_HEAD.
        let landing = format!("refs/skillgate/{}", crate::text::random_hex(8));
        let refspec = format!("refs/heads/{branch}:{landing}");
        match self.exchange(&[FETCH, options, &[NAME, &refspec]].concat())? {
            Err(words) if words.contains("couldn't find remote ref") => self.require_git_server().map(|()| None),
            Err(words) => Err(self.failure(format!("cannot fetch {branch} from origin"), &words)),
            Ok(()) => {
                let tip = line(&mut self.git(&["rev-parse", "--verify", &landing]))?;
                // In a repository of our own the ref stays, and keeps the next fetch small.
                if self.git_dir.is_none() {
                    output(&mut self.git(&["update-ref", "-d", &landing]), b"")?;
                }
                Ok(Some(tip))
            }
        }
    }

    /// Git takes almost any web page for a repository with no branches, and so a proxy's apology for an empty state.
    fn require_git_server(&self) -> Result<()> {
        if !self.settings.last().is_some_and(|(_, address)| address.starts_with("http")) {
            return Ok(());
        }
        self.exchange(&["ls-remote", "--exit-code", "--heads", NAME])?
            .map_err(|words| self.failure("origin is empty, or no git server has answered".to_owned(), &words))
    }

    /// Moves a branch forward to `commit`, or makes it. Where no clear answer comes, it looks whether the push landed.
    pub fn push(&self, commit: &str, branch: &str) -> Result<()> {
        let Err(error) = self.push_with(commit, branch, &[]) else { return Ok(()) };
        if !error.has_rule(UNREACHABLE) {
            return Err(error);
        }
        match self.fetch(branch) {
            Ok(Some(tip)) if self.holds(&tip, commit) => Ok(()),
            Ok(_) => Err(error),
            Err(also) => Err(Error { findings: [error.findings, also.findings].concat(), ..error }),
        }
    }

    pub(super) fn holds(&self, tip: &str, commit: &str) -> bool {
        output(&mut self.git(&["merge-base", "--is-ancestor", commit, tip]), b"").is_ok()
    }

    /// Asks whether the credentials may push at all, and changes nothing. A branch's own rules do not show here.
    pub fn may_push(&self, commit: &str) -> Result<()> {
        self.push_with(commit, &format!("skillgate-probe-{}", crate::text::random_hex(8)), &["--dry-run"])
    }

    fn push_with(&self, commit: &str, branch: &str, options: &[&str]) -> Result<()> {
        let refspec = format!("{commit}:refs/heads/{branch}");
        let plain = ["push", "--porcelain", "--no-follow-tags", "--no-signed", "--no-recurse-submodules"];
        self.exchange(&[&plain, options, &[NAME, &refspec]].concat())?
            .map_err(|words| self.failure(format!("cannot push {branch} to origin"), &words))
    }

    /// The inner error is what git said.
    fn exchange(&self, arguments: &[&str]) -> Result<Result<(), String>> {
        let mut git = self.git(arguments);
        git.envs(self.env.get("SSL_CERT_FILE").map(|file| ("GIT_SSL_CAINFO", file))).envs(self.env.pick(NETWORK));
        git.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (index, (key, value)) in self.settings.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        let ended = bounded::run(git, &self.overdue).context("cannot run git")?;
        let scrub = |words: String| self.credentials.iter().fold(words, |words, secret| words.replace(secret, "***"));
        Ok(ended.map_err(scrub))
    }

    fn failure(&self, doing: String, words: &str) -> Error {
        let is_telling = |line: &&str| !line.starts_with("hint:") && !matches!(*line, "" | "Done");
        let (lines, rule) = (words.lines().map(str::trim).filter(is_telling), rule_for(words));
        let mut error = Error::failed(rule, format!("{doing}: {}", lines.collect::<Vec<_>>().join("; ")));
        if rule == NAME_TAKEN {
            return error.fix("rename the branch of origin whose name starts the same");
        }
        if rule == DENIED {
            return error
                .fix("in Actions, pass GITHUB_TOKEN, and give a job that pushes `permissions: contents: write`");
        }
        if rule == UNREACHABLE && self.overdue.is_declared() {
            error
                .findings
                .push(Finding::high(GIVEN_UP, "it is not tried again: the run is past its timeout or cancelled"));
        }
        error
    }
}

/// The job's token, if `url` is on the job's own server and brings no credentials of its own.
fn job_token<'a>(env: &'a Env, url: &Url) -> Option<&'a str> {
    env.get("GITHUB_ACTIONS")?;
    let server = Url::parse(env.get("GITHUB_SERVER_URL").unwrap_or("https://github.com")).ok()?;
    env.get("GITHUB_TOKEN").filter(|_| server.origin() == url.origin() && url.password().is_none())
}
