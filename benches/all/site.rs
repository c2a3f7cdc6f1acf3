//! A scratch repository of some size, with the stand-ins that its runs talk to.

use std::ops::{Deref, DerefMut};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use crate::OPTIONS;
use crate::measure::{Cost, ran, succeeded};
use crate::model::Scripted;
use crate::support::model::{KEY, Turn};
use crate::support::{Ended, Project, Received, Reply, Server};

pub struct Site {
    project: Project,
    /// How many calls, files or bytes its work has. Shell commands find it in `$N`.
    pub size: usize,
    model: Option<Scripted>,
    servers: Vec<Server>,
    served: Arc<AtomicUsize>,
}

impl Site {
    pub fn new(size: usize, build: impl Fn(&mut Self)) -> Self {
        let mut project = Project::new();
        // With a key set, as in any agent's run, all that passes is searched for it.
        project.set("ANTHROPIC_API_KEY", KEY).config("limits: { turns: 1000 }\n");
        let settings =
            "[gc]\nauto = 0\n[maintenance]\nauto = false\n[user]\nname = bench\nemail = bench@example.invalid\n";
        project.write(".git/config", project.read(".git/config") + settings);
        let mut site = Self { project, size, model: None, servers: Vec::new(), served: Arc::default() };
        build(&mut site);
        site
    }

    /// Adds top-level keys to the config.
    pub fn configure(&self, yaml: &str) -> &Self {
        self.config(&format!("{}{yaml}\n", self.read("skillgate.yml")));
        self
    }

    /// Writes the agent skill `job`, whose model gives `turns` in each run.
    pub fn agent(&mut self, keys: &str, turns: impl IntoIterator<Item = Turn>) {
        let model = Scripted::start(turns.into_iter().collect());
        self.set("ANTHROPIC_BASE_URL", model.url()).skill("job", keys, crate::model::TASK);
        self.model = Some(model);
    }

    pub fn model(&self) -> &Scripted {
        self.model.as_ref().expect("the skill is an agent's")
    }

    /// Starts a stand-in that lives as long as the site, and counts its requests.
    pub fn serve(&mut self, answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> &Server {
        let served = self.served.clone();
        self.servers.push(Server::start(move |request| {
            served.fetch_add(1, Ordering::SeqCst);
            answer(request)
        }));
        self.server()
    }

    /// Serves `hosts`, which may be done once. In a shell command, `curl $DIRECT` gets there.
    pub fn serve_as(&mut self, hosts: &[&str], answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) {
        let lines = self.serve(answer).hosts(hosts);
        self.configure(&format!("hosts:\n{lines}"));
    }

    pub fn server(&self) -> &Server {
        self.servers.last().expect("there is a stand-in")
    }

    /// How many requests the stand-ins have had since the last `rewind`.
    pub fn served(&self) -> usize {
        self.served.load(Ordering::SeqCst)
    }

    /// Before each run.
    pub fn rewind(&self) {
        self.served.store(0, Ordering::SeqCst);
        self.model.iter().for_each(Scripted::rewind);
    }

    /// Gives it an `origin` beside it, with all that is committed.
    pub fn publish(&self) {
        if !self.beside("origin").exists() {
            self.git(&["init", "-q", "--bare", "-b", "main", "../origin"]);
            self.git(&["-C", "../origin", "config", "receive.autogc", "false"]);
            self.git(&["remote", "add", "origin", self.beside("origin").to_str().unwrap()]);
        }
        self.shell("! git rev-parse -q --verify HEAD || git push -q origin main");
    }

    /// Makes `.skillgate/state` the branch `skillgate-state` of its `origin`.
    pub fn publish_state(&self) {
        self.publish();
        self.shell(
            "export GIT_DIR=$PWD/../origin GIT_INDEX_FILE=$PWD/../index; git --work-tree=.skillgate/state add -A
            commit=$(git -c user.name=bench -c user.email=bench@example.invalid commit-tree -m State $(git write-tree))
            git update-ref refs/heads/skillgate-state $commit; git repack -adq",
        );
    }

    /// Makes the key `../key`, whose grants then count.
    pub fn trust_a_key(&self) {
        self.shell("ssh-keygen -q -t ed25519 -N '' -f ../key");
        self.configure(&format!("grants: {{ signers: [\"{}\"] }}", self.read("../key.pub").trim()));
    }

    /// The build under measurement.
    pub fn ours(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(OPTIONS.binary());
        command.args(arguments);
        command
    }

    /// Runs it. Findings are no failure here, so `check` must prove that the work was done.
    #[track_caller]
    pub fn reports(&self, arguments: &[&str], check: impl Fn(&Value) -> bool) -> Cost {
        let (cost, ended) = ran(self.ours(arguments).arg("--json"));
        assert!(check(&ended.json()), "{arguments:?}: {}", excerpt(&ended));
        cost
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> Cost {
        let direct = self.servers.last().map(|server| ("DIRECT", format!("--connect-to ::{}", server.address)));
        succeeded(self.program("bash").args(["-ec", script]).env("N", self.size.to_string()).envs(direct))
    }

    /// Whether a JSON list has an item for each unit of its size.
    pub fn fills(&self, list: &Value) -> bool {
        list.as_array().is_some_and(|list| list.len() == self.size)
    }
}

pub fn excerpt(Ended { code, stdout, stderr }: &Ended) -> String {
    format!(
        "status {code:?}\n{stdout:.1500}\n{}",
        &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(1500))..]
    )
}

impl Deref for Site {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}
