//! The named GitHub effects, with the real git and gh against a GitHub on loopback.

mod api;
mod gh;
mod hidden;
mod push;

use crate::support::github::{GitHub, HERE, TOKEN};
use crate::support::{Ended, Project};

const OTHER: &str = "acme/other";
/// `api METHOD PATH [BODY]` and `gql DOCUMENT [VARIABLES]`.
const HELPERS: &str = r#"
api() { secretcurl -sS -X "$1" -H 'Authorization: Bearer {GITHUB_TOKEN}' "https://api.github.com/$2" ${3:+--json "$3"}; }
gql() { api POST graphql "{\"query\": \"${1//\"/\\\"}\", \"variables\": ${2:-null}}"; }
"#;

/// A skill `s` in write mode, in a checkout of `HERE`.
struct World {
    project: Project,
    github: GitHub,
    /// More top-level lines of the config.
    settings: &'static str,
    keys: &'static str,
}

impl World {
    fn new() -> Self {
        let mut project = Project::new();
        let github = GitHub::start(&mut project);
        project.write("a.txt", "a\n").write("b.txt", "b\n").commit();
        project.write("customers/list.txt", "a customer's name\n").write(".gitignore", "/skills\n/skillgate.yml\n");
        project.commit();
        [HERE, OTHER].iter().for_each(|name| github.publish(&project, name, "main"));
        Self { project, github, settings: "", keys: "mode: write\nrequires: [GITHUB_TOKEN]" }
    }

    fn hiding() -> Self {
        Self { settings: "paths: { confidential: [\"customers/**\"] }", ..Self::new() }
    }

    /// A real run of `bash`, which stops at its first failure.
    fn run(&self, effects: &str, bash: &str) -> Ended {
        self.prepare(effects, bash);
        let ended = self.project.run("s").never_says(TOKEN);
        self.project.assert_never_stored(TOKEN);
        ended
    }

    fn prepare(&self, effects: &str, bash: &str) {
        let Self { project, github, settings, keys } = self;
        project.config(&format!("{settings}\nhosts:\n{}skills:\n  s:\n    effects: [{effects}]\n", github.hosts()));
        project.script("s", keys, &format!("set -e\nexec 2>&1\n{HELPERS}\n{bash}"));
    }

    /// `changes` are all that must reach GitHub.
    #[track_caller]
    fn allows(&self, effects: &str, bash: &str, changes: &[&str]) -> Ended {
        let before = self.github.changes().len();
        let ended = self.run(effects, bash).exits(0);
        assert_eq!(self.github.changes()[before..], *changes, "{bash}\n{ended}");
        assert_eq!(self.project.refusals(), [""; 0], "{bash}\n{ended}");
        ended
    }

    /// The caller must be told of `rule`, and nothing may change.
    #[track_caller]
    fn refuses(&self, effects: &str, bash: &str, rule: &str) -> Ended {
        self.refuses_after(0, effects, bash, rule)
    }

    #[track_caller]
    fn refuses_after(&self, sent: usize, effects: &str, bash: &str, rule: &str) -> Ended {
        let before = self.github.changes().len();
        let ended = self.run(effects, bash).exits(1);
        assert_eq!(self.project.refusals(), [rule], "{bash}\n{ended}");
        assert_eq!(self.github.changes().len(), before + sent, "{bash}\n{ended}");
        assert!(ended.stdout.contains(&format!("[{rule}]")), "{bash}\n{ended}");
        ended
    }

    /// The four cases of one named effect. In `bash`, `$R` is the repository, and `$N` differs between calls.
    #[track_caller]
    fn holds(&self, action: &str, bash: &str, change: &str) {
        let (rule, call) = (format!("{{ github: {action} }}"), |repo, n| format!("R={repo} N={n}\n{bash}\n"));
        self.refuses("", &call(HERE, 1), "effect.not-listed").says(&format!("`effects: [{rule}]`"));
        let twice = call(HERE, 1) + &call(HERE, 2);
        self.refuses_after(1, &rule, &twice, "effect.max-per-run")
            .says(&format!("`effects: [{{ github: {action}, max-per-run: 2 }}]`"));
        let elsewhere = format!("{{ github: {action}, repos: [{OTHER}] }}");
        self.refuses(&rule, &call(OTHER, 3), "github.other-repository").says(&format!("`effects: [{elsewhere}]`"));
        // The run that went over its limit has merged, so another by hand would count as its second try.
        std::fs::remove_dir_all(self.project.path(".skillgate/state")).unwrap();
        for (rule, repo) in [(&rule, HERE), (&elsewhere, OTHER)] {
            self.allows(rule, &call(repo, 3), &[&change.replace("$R", repo).replace("$N", "3")]);
            let effect = &self.project.record()["effects"][0];
            assert!(effect["request"].as_str().unwrap().starts_with(&format!("github: {action} {repo}")), "{effect}");
            assert_eq!(effect["outcome"], "sent");
        }
    }
}
