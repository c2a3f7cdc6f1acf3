//! A scratch repository, and the binary run in it with an environment of the test's making.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub struct Project {
    scratch: tempfile::TempDir,
    env: BTreeMap<String, String>,
}

impl Project {
    /// An empty git repository on `main`.
    pub fn new() -> Self {
        let project = Self::without_git();
        project.git(&["init", "-q", "-b", "main"]);
        project
    }

    pub fn without_git() -> Self {
        let mut project = Self { scratch: tempfile::tempdir().unwrap(), env: BTreeMap::new() };
        for folder in ["repo", "home", "tmp"] {
            std::fs::create_dir(project.beside(folder)).unwrap();
        }
        std::fs::write(project.beside("ca.pem"), super::server::authority_pem()).unwrap();
        project.set("PATH", PATH);
        for (name, path) in [("HOME", "home"), ("TMPDIR", "tmp"), ("SSL_CERT_FILE", "ca.pem")] {
            project.set(name, project.beside(path).display());
        }
        project
    }

    pub fn root(&self) -> PathBuf {
        self.beside("repo")
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root().join(path)
    }

    /// A path outside the repository. `home` and `tmp` there are the runner's.
    pub fn beside(&self, path: &str) -> PathBuf {
        self.scratch.path().join(path)
    }

    /// Sets a variable for every later command.
    pub fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.env.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let file = self.path(path);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, content).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let file = self.path(path);
        std::fs::read_to_string(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
    }

    pub fn config(&self, yaml: &str) -> &Self {
        self.write("skillgate.yml", yaml)
    }

    /// `keys` are lines of frontmatter.
    pub fn skill(&self, name: &str, keys: &str, body: &str) -> &Self {
        let text = format!("---\nname: {name}\ndescription: A skill for a test.\n{keys}\n---\n{body}\n");
        self.write(format!("skills/{name}/SKILL.md"), text)
    }

    /// A script skill with one block.
    pub fn script(&self, name: &str, keys: &str, bash: &str) -> &Self {
        self.skill(name, &format!("engine: script\n{keys}"), &format!("````bash\n{bash}\n````"))
    }

    /// Copies in a skill of the Aeon corpus, unmodified.
    pub fn aeon_skill(&self, name: &str) -> &Self {
        std::fs::create_dir_all(self.path("skills")).unwrap();
        let mut copy = self.program("cp");
        copy.args(["-r", "--no-preserve=mode"]).arg(super::corpus("aeon/skills").join(name)).arg("skills");
        assert!(copy.status().unwrap().success());
        self
    }

    /// A program in the repository, with the project's environment and nothing of the machine's.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.root()).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
        Ended::from(self.program("git").args(identity).args(arguments).output().unwrap()).exits(0).stdout
    }

    pub fn commit(&self) -> &Self {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Add files"]);
        self
    }

    pub fn command(&self, arguments: &[&str]) -> Run {
        let mut command = self.program(env!("CARGO_BIN_EXE_skillgate"));
        command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped());
        Run { command }
    }

    pub fn skillgate(&self, arguments: &[&str]) -> Ended {
        self.command(arguments).finish()
    }

    pub fn run(&self, skill: &str) -> Ended {
        self.skillgate(&["run", skill])
    }

    /// Runs Bash in a skill's sandbox, where the analyzer does not see it.
    pub fn exec(&self, skill: &str, bash: &str) -> Ended {
        self.skillgate(&["exec", skill, "--", "bash", "-c", bash])
    }

    /// The runs' folders, oldest first.
    pub fn run_dirs(&self) -> Vec<PathBuf> {
        let entries = self.path(".skillgate/runs").read_dir().into_iter().flatten();
        let mut folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
        folders.sort();
        folders
    }

    /// A file of the latest run.
    #[track_caller]
    pub fn run_file(&self, name: &str) -> String {
        self.read(self.run_dirs().last().expect("there was a run").join(name))
    }

    #[track_caller]
    pub fn record(&self) -> Value {
        serde_json::from_str(&self.run_file("run.json")).unwrap()
    }

    /// The latest run's audit events of one kind.
    pub fn audit(&self, event: &str) -> Vec<Value> {
        let log = self.run_file("audit.jsonl");
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|line| line["event"] == event)
            .collect()
    }

    /// The rule ids of the latest run's refusals.
    pub fn refusals(&self) -> Vec<String> {
        self.audit("refusal").iter().map(|finding| finding["rule"].as_str().unwrap().to_owned()).collect()
    }

    /// Fails if any file under `.skillgate` holds `text`.
    #[track_caller]
    pub fn assert_never_stored(&self, text: &str) {
        let found = self.program("grep").args(["-rlF", "--", text, ".skillgate"]).output().unwrap();
        assert_eq!(found.status.code(), Some(1), "stored in {}", String::from_utf8_lossy(&found.stdout));
    }
}

/// A call of skillgate that has not started yet.
pub struct Run {
    pub command: Command,
}

impl Run {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn spawn(mut self) -> Child {
        self.command.spawn().unwrap()
    }

    pub fn finish(self) -> Ended {
        self.spawn().into()
    }

    pub fn input(mut self, input: impl AsRef<[u8]>) -> Ended {
        self.command.stdin(Stdio::piped());
        let mut child = self.spawn();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
        std::thread::spawn(move || stdin.write_all(&input));
        child.into()
    }
}

#[derive(Debug)]
pub struct Ended {
    /// Absent where a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ended {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl From<Child> for Ended {
    fn from(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "expected {text:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "did not expect {text:?}\n{self}");
        self
    }

    /// All of stdout.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert_eq!(self.stdout, text, "{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }
}

impl std::fmt::Display for Ended {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "status {:?}\n--- stdout\n{}\n--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
