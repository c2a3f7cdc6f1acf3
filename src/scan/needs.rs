//! What a skill may do, against what its text needs. Pure.

use std::collections::BTreeSet;

use super::{MAX_ALIKE, rules, top_of};
use crate::config::{Config, EffectTarget, GitHubAction};
use crate::finding::{Finding, Span};
use crate::github::JOB_TOKENS;
use crate::integrations::Server;
use crate::pattern::HostPattern;
use crate::permit::Permit;
use crate::secret::catalog;
use crate::skill::usage::{Usage, words};
use crate::skill::{Mode, Skill};
use crate::text::Source;

const SECRET_ENDINGS: &[&str] = &["_API_KEY", "_API_TOKEN", "_ACCESS_TOKEN", "_SECRET", "_SECRET_KEY", "_PASSWORD"];
/// The egress presets, and the programs that read their hosts.
const PRESETS: &[(&str, &[&str])] = &[
    ("npm", &["npm", "npx", "pnpm", "yarn"]),
    ("pypi", &["pip", "pip3", "uv", "uvx"]),
    ("crates", &["cargo"]),
    ("go", &["go"]),
];
/// How the words and commands begin that change a file.
const CHANGING: &[&str] = &[
    "writ",
    "edit",
    "sav",
    "creat",
    "updat",
    "append",
    "add",
    "commit",
    "delet",
    "remov",
    "renam",
    "mov",
    "fix",
    "chang",
    "modif",
    "generat",
    "replac",
    "format",
    "bump",
    "log",
    "record",
    "stor",
    "implement",
    "refactor",
    "git",
    "tee",
    "sed",
    "cp",
    "mv",
    "rm",
    "mkdir",
    "touch",
    "patch",
];
/// Events whose text anyone with an account can write.
pub const STRANGERS_EVENTS: &[&str] = &[
    "issues",
    "issue_comment",
    "pull_request_target",
    "pull_request_review",
    "pull_request_review_comment",
    "discussion",
    "discussion_comment",
    "workflow_run",
];

struct Needs<'a> {
    skill: &'a Skill,
    permit: &'a Permit,
    config: &'a Config,
    /// Each file's, the skill's own first.
    usages: Vec<(&'a Source, Usage)>,
    /// The same without the frontmatter, which would mention all that it declares.
    texts: Vec<&'a str>,
}

/// `sources` begins with the skill's own. `secrets` are all the names that are known to be one.
pub fn judge(
    skill: &Skill,
    permit: &Permit,
    config: &Config,
    sources: &[&Source],
    secrets: &BTreeSet<&str>,
    servers: &[Server],
) -> Vec<Finding> {
    let usages = sources.iter().map(|source| (*source, Usage::of(&source.text))).collect();
    let texts = [skill.body()].into_iter().chain(sources.iter().skip(1).map(|source| source.text.as_str())).collect();
    let needs = Needs { skill, permit, config, usages, texts };
    [needs.secrets(), needs.undeclared(secrets), needs.hosts(), needs.changes(), needs.servers(servers)].concat()
}

impl Needs<'_> {
    /// Where the skill sets `key`, even if the config has the last word: a waiver then names one skill by its path.
    fn place(&self, key: &str) -> Span {
        let in_frontmatter = self.skill.source.text.len() - self.skill.body().len();
        let lines = self.skill.source.text[..in_frontmatter].matches('\n').count();
        self.skill.locate(key).filter(|span| span.line <= lines).unwrap_or_else(|| top_of(&self.skill.source.path))
    }

    fn mentions(&self, word: &str) -> bool {
        self.texts.iter().any(|text| text.contains(word))
    }

    /// Whether a word begins with one of `starts`, in any letter case.
    fn speaks_of(&self, starts: &[&str]) -> bool {
        let begins = |word: &str, start: &str| word.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));
        self.texts.iter().flat_map(|text| words(text)).any(|(_, word)| starts.iter().any(|start| begins(word, start)))
    }

    fn asks_for(&self, target: &EffectTarget) -> bool {
        match target {
            EffectTarget::Request(request) => self.uses(&request.host),
            EffectTarget::Mcp(it) => {
                self.permit.mcp.contains_key(&it.server)
                    && (self.mentions(&it.tool) || self.mentions(&it.server) || self.speaks_of(&[&it.server]))
            }
            EffectTarget::GitHub(rule) => match rule.action {
                GitHubAction::Comment => self.speaks_of(&["comment", "reply", "respond", "answer", "addComment"]),
                GitHubAction::Label => self.speaks_of(&["label", "addLabels"]),
                GitHubAction::OpenIssue => self.speaks_of(&["issue", "createIssue"]),
                GitHubAction::Close => self.speaks_of(&["clos"]),
                GitHubAction::Review => self.speaks_of(&["review", "addPullRequestReview"]),
                GitHubAction::Approve => self.speaks_of(&["approv"]),
                GitHubAction::OpenPr | GitHubAction::Push => {
                    self.speaks_of(&["pull", "push", "createPullRequest"])
                        || self.mentions("PR")
                        || self.mentions("gh pr")
                }
                GitHubAction::Merge => self.speaks_of(&["merg"]),
                GitHubAction::Dispatch => self.speaks_of(&["dispatch", "workflow"]),
            },
        }
    }

    fn runs(&self, programs: &[&str]) -> bool {
        self.usages.iter().any(|(_, usage)| programs.iter().any(|program| usage.programs.contains_key(*program)))
    }

    fn uses(&self, host: &HostPattern) -> bool {
        let name = host.to_string();
        let name = name.trim_start_matches("*.").split(':').next().unwrap_or_default();
        let in_preset = |preset: &str| catalog::preset(preset).is_some_and(|hosts| hosts.contains(host));
        self.mentions(name)
            || self.usages.iter().any(|(_, usage)| usage.hosts.keys().any(|used| host.matches_name(used)))
            || name.contains("github") && self.runs(&["gh", "git"])
            || PRESETS.iter().any(|(preset, programs)| self.runs(programs) && in_preset(preset))
    }

    fn secrets(&self) -> Vec<Finding> {
        let (mut findings, skill) = (Vec::new(), &self.skill.name);
        for (name, secret) in &self.permit.secrets {
            if secret.binding.is_none() {
                let finding =
                    rules::UNBOUND_SECRET.finding(format!("{skill} requires {name}, and nothing says where it may go"));
                let fix = "give it `hosts` and `inject` under `secrets` in skillgate.yml, or list a setting under the skill's `env`";
                findings.push(finding.fix(fix).at(self.place("requires")));
            }
            let is_for_a_client = || JOB_TOKENS.contains(&&**name) && self.runs(&["gh", "git"]);
            let is_for_a_server = || self.config.keys_for(self.skill).mcp.is_some_and(|servers| !servers.0.is_empty());
            if !self.mentions(name) && !is_for_a_client() && !is_for_a_server() {
                let finding = rules::UNUSED_SECRET.finding(format!("{skill} requires {name}, and never uses it"));
                findings.push(finding.fix("remove it from `requires`").at(self.place("requires")));
            }
        }
        findings
    }

    fn undeclared(&self, known: &BTreeSet<&str>) -> Vec<Finding> {
        let is_secret = |name: &str| known.contains(name) || SECRET_ENDINGS.iter().any(|end| name.ends_with(end));
        let is_given =
            |name: &str| self.permit.secrets.contains_key(name) || self.permit.env.iter().any(|given| **given == *name);
        let mut seen = BTreeSet::new();
        let uses = self.usages.iter().flat_map(|(source, usage)| {
            usage.placeholders.iter().chain(&usage.variables).map(move |(name, at)| (source, name, *at))
        });
        let undeclared = uses.filter(|(_, name, _)| is_secret(name) && !is_given(name) && seen.insert(*name));
        let finding = |(source, name, at): (&&Source, &String, usize)| {
            rules::UNDECLARED_SECRET
                .finding(format!("{} uses {name}, and does not require it", self.skill.name))
                .fix(format!("add {name} to `requires`, or {name}? if the skill can do without"))
                .at(Span::of(&source.path, &source.text, at..at + name.len()))
        };
        undeclared.take(MAX_ALIKE).map(finding).collect()
    }

    fn hosts(&self) -> Vec<Finding> {
        let skill = &self.skill.name;
        let asked = self.config.keys_for(self.skill).egress.unwrap_or_default().0;
        let findings = asked.iter().filter(|item| item.0.iter().any(|host| self.permit.egress.contains(host)));
        let findings = findings.filter_map(|item| match &item.0[..] {
            [host] if host.is_any() => Some(
                rules::ANY_HOST
                    .finding(format!("{skill} may read every host, and so can tell any of them what it has seen"))
                    .fix("name the hosts that it needs"),
            ),
            hosts if hosts.iter().any(|host| self.uses(host)) => None,
            hosts => Some(
                rules::UNUSED_HOST
                    .finding(format!("{skill} may read {}, which its text never mentions", crate::text::commas(hosts)))
                    .fix("remove it from `egress`"),
            ),
        });
        findings.take(MAX_ALIKE).map(|finding| finding.at(self.place("egress"))).collect()
    }

    fn changes(&self) -> Vec<Finding> {
        let (mut findings, Permit { skill, mode, paths, effects, .. }) = (Vec::new(), self.permit);
        if *mode == Mode::Write && !self.mentions(">") && !self.speaks_of(CHANGING) {
            let finding = rules::UNUSED_WRITE.finding(format!("{skill} has write mode, and its text changes nothing"));
            findings.push(finding.fix("write `mode: read-only`").at(self.place("mode")));
        }
        for pattern in paths.write.patterns().iter().take(MAX_ALIKE) {
            let start = pattern.as_str().split(['/', '*', '?', '[', '{']).next().unwrap_or_default();
            if !self.mentions(start) {
                let finding =
                    rules::UNUSED_WRITE.finding(format!("{skill} owns {pattern}, which its text never mentions"));
                findings.push(finding.fix("remove it from `write-paths`").at(self.place("write-paths")));
            }
        }
        for target in
            effects.iter().map(|effect| &effect.target).filter(|target| !self.asks_for(target)).take(MAX_ALIKE)
        {
            let finding = rules::UNUSED_EFFECT
                .finding(format!("{skill} has the effect `{target}`, which its text never mentions"));
            findings.push(finding.fix("remove the effect from skillgate.yml").at(top_of(&self.skill.source.path)));
        }
        let triggers = self.config.skills.get(skill).into_iter().flat_map(|entry| &entry.on.0);
        let events = triggers.map(|trigger| trigger.event).filter(|event| STRANGERS_EVENTS.contains(event));
        findings.extend(events.filter(|_| *mode == Mode::Write || !effects.is_empty()).map(|event| {
            rules::UNTRUSTED_EVENT
                .finding(format!("anyone can start {skill} by `{event}`, and it may change files or hosts"))
                .fix("make it read-only, with no effects; or keep those few, and waive this")
                .at(top_of(&self.skill.source.path))
        }));
        findings
    }

    fn servers(&self, defined: &[Server]) -> Vec<Finding> {
        let named = self.config.keys_for(self.skill).mcp.unwrap_or_default().0;
        let named = named.iter().map(|item| item.split([':', '/', '(', '?']).next().unwrap_or_default());
        let unknown = named.filter(|id| !defined.iter().any(|server| server.id == *id));
        let finding = |id| {
            rules::UNKNOWN_SERVER
                .finding(format!("{} names the MCP server `{id}`, which no file defines", self.skill.name))
                .fix("define it in .mcp.json, or remove it from `mcp`")
                .at(self.place("mcp"))
        };
        unknown.take(MAX_ALIKE).map(finding).collect()
    }
}
