//! Which changes pass, and how `deliver: apply` lands them.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Child;

use crate::stage::{SECRET, SECRET_CONFIG};
use crate::support::{Ended, Project, Reply, Server, wait_until};

/// Writes the skill `edit`, which runs `bash` from a file that the analyzer does not read.
pub fn edits<'a>(project: &'a Project, keys: &str, bash: &str) -> &'a Project {
    let keys = format!("mode: write\n{keys}");
    project.script("edit", &keys, "bash -eu skills/edit/edit.sh").write("skills/edit/edit.sh", bash)
}

fn edit(project: &Project, bash: &str) -> Ended {
    edits(project, "", bash).run("edit")
}

type Tree = BTreeMap<PathBuf, (&'static str, Vec<u8>)>;

fn tree(root: &Path) -> Tree {
    let (mut tree, mut folders) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let (name, metadata) = (path.strip_prefix(root).unwrap().to_owned(), path.symlink_metadata().unwrap());
            if metadata.is_symlink() {
                tree.insert(name, ("link", path.read_link().unwrap().into_os_string().into_encoded_bytes()));
            } else if metadata.is_file() {
                let kind = if metadata.permissions().mode() & 0o100 == 0 { "file" } else { "executable" };
                tree.insert(name, (kind, std::fs::read(path).unwrap()));
            } else if ![".git", ".skillgate", "skills/edit"].map(Path::new).contains(&&*name) {
                folders.push(path);
            }
        }
    }
    tree
}

/// The run is blocked for `rule` at `path`, and an innocent file of the same change does not land either.
#[track_caller]
fn assert_blocked(project: &Project, bash: &str, rule: &str, path: &str) {
    let before = tree(&project.root());
    let ended = edit(project, &format!("echo fine > innocent\n{bash}")).exits(3);
    let findings = project.record()["findings"].as_array().unwrap().clone();
    let names = |it: &serde_json::Value| it["rule"] == rule && it["message"].as_str().unwrap().contains(path);
    assert!(findings.iter().any(names), "{bash}\n{ended}");
    assert_eq!(tree(&project.root()), before, "{bash}");
    assert!(project.run_file("change.patch").contains("+fine"));
}

#[test]
fn protected_paths_cannot_be_added_changed_deleted_or_renamed() {
    let project = Project::new();
    project.config("paths: { protected: [docs/legal/**], confidential: [customers] }").write("CLAUDE.md", "@rules.md");
    project.write("rules.md", "r").write("docs/legal/terms", "t").write("docs/guide", "g").commit();
    for (bash, path) in [
        ("mkdir -p .GitHub/workflows; echo x > .GitHub/workflows/a.yml", ".GitHub/workflows/a.yml"),
        ("echo x >> rules.md", "rules.md"),
        ("rm CLAUDE.md", "CLAUDE.md"),
        ("mv docs/legal/terms docs/terms", "docs/legal/terms"),
        ("chmod +x skillgate.yml", "skillgate.yml"),
        ("echo x > docs/agents.md", "docs/agents.md"),
        ("git init -q docs/inner", "docs/inner/.git"),
        ("mkdir 'git~1'; echo x > 'git~1/config'", "git~1/config"),
        ("echo .mcp.json > .gitignore; echo x > .mcp.json", ".mcp.json"),
        ("mkdir .claude; echo '*' > .claude/.gitignore; echo x > .claude/settings.json", ".claude/settings.json"),
    ] {
        assert_blocked(&project, bash, "change.protected-path", path);
    }
    assert_blocked(&project, "echo x > .env", "change.hidden-path", ".env");
    assert_blocked(&project, "mkdir customers; echo x > customers/new", "change.hidden-path", "customers/new");
    edit(&project, "mv docs/guide docs/manual; echo x > .env.example").exits(0).says("delivered apply");
    assert_eq!(project.read("docs/manual"), "g");
    assert_eq!(project.record()["changes"][1]["from"], "docs/guide");
}

#[test]
fn write_paths_bound_the_change_and_each_failure_is_named() {
    let project = Project::new();
    edits(&project, "write-paths: out/**", "mkdir out; echo x | tee out/a b c").run("edit").exits(3);
    let findings = project.record()["findings"].to_string();
    assert!(findings.contains("b is outside") && findings.contains("c is outside") && !project.path("out").exists());
    edits(&project, "write-paths: out/**", "mkdir out; echo x > out/a").run("edit").exits(0);
    assert_eq!(project.read("out/a"), "x\n");
}

#[test]
fn a_secret_or_a_new_token_blocks_the_change_and_stays_out_of_the_patch() {
    let mut project = Project::new();
    project.set("ACME_KEY", SECRET).config(SECRET_CONFIG);
    let (old, new) = ("R8kq2Zp7Lm4Xw9Tb3Vn6Yc5Hd1Gf0JsAeKuQ", "Q7mw3Np8Lk5Xz9Tb2Vr6Yc4Hd1Gf0JsBeKuR");
    project.write("fixture", format!("ghp_{old}\n"));
    let secret = format!("a={}; b={}", &SECRET[..9], &SECRET[9..]);
    assert_blocked(&project, &format!("{secret}; echo $a$b > note"), "change.secret", "note");
    assert_blocked(&project, &format!("{secret}; printf '\\0%s' $a$b > binary"), "change.secret", "binary");
    assert_blocked(&project, &format!("{secret}; echo $a$b | base64 > coded"), "change.secret", "coded");
    assert_blocked(&project, &format!("{secret}; touch $a$b"), "change.secret", "the name of");
    assert_blocked(&project, &format!("echo gh''p_{new} >> fixture"), "change.token", "fixture");
    assert_blocked(&project, &format!("touch gh''p_{new}"), "change.token", "the name of");
    project.assert_never_stored(SECRET);
    project.assert_never_stored(new);
    edit(&project, "echo ACME_KEY >> fixture; mv fixture moved").exits(0);
    assert_eq!(project.read("moved"), format!("ghp_{old}\nACME_KEY\n"));
}

#[test]
fn links_may_lead_only_to_what_the_run_may_see_and_is_not_protected() {
    let project = Project::new();
    project.config("paths: { protected: [legal/terms/**] }").write(".gitignore", "key.pem\nbuilt\n");
    project.write("key.pem", "k").write("app/.env", "e").write("a/b/page", "p").write("guide/rules", "r");
    for (link, target) in [("built", "/usr"), ("up", "a/b"), ("old", "up/../../a"), ("CLAUDE.md", "guide/rules")] {
        symlink(target, project.path(link)).unwrap();
    }
    for target in ["/etc/passwd", "../repo/a", "a/../..", "built/bin", "up/../../..", "link"] {
        assert_blocked(&project, &format!("ln -s {target} link"), "change.link-escapes", "link");
    }
    for target in [".", ".git/config", "skills", "skillgate.yml", "app/.env", "app", "key.pem", ".skillgate/runs"] {
        assert_blocked(&project, &format!("ln -s {target} link"), "change.link-target", "link");
    }
    assert_blocked(&project, "ln -sfn a up", "change.link-escapes", "old");
    assert_blocked(&project, "ln -s a legal", "change.protected-path", "legal");
    assert_blocked(&project, "echo x > guide/rules", "change.protected-path", "guide/rules");
    edit(&project, "ln -s ../up/page a/link; ln -s a/b folder; ln -s missing dangling").exits(0);
    assert_eq!((project.read("a/link"), project.read("folder/page")), ("p".into(), "p".into()));
}

#[test]
fn special_files_and_too_many_bytes_block_the_change() {
    let project = Project::new();
    project.config("limits: { change: 1kB }").write("big", "x".repeat(5000)).write("other", "y".repeat(5000));
    assert_blocked(&project, "mkfifo pipe", "change.special-file", "pipe");
    assert_blocked(&project, "mkfifo .gitignore", "change.special-file", ".gitignore");
    assert_blocked(&project, "mkdir -p $(printf 'd/%.0s' {1..150})", "change.too-deep", "d/d");
    assert_blocked(&project, "truncate -s 1G sparse", "change.too-large", "sparse");
    assert_blocked(&project, "cp big copy", "change.too-large", "copy");
    edit(&project, "head -c 600 big | tee a > b").exits(3).says("change.too-large");
    edit(&project, "head -c 600 big > a; mv big moved; chmod +x other; mkfifo /tmp/pipe").exits(0);
    assert_eq!(project.read("moved").len(), 5000);
}

#[test]
fn what_git_ignores_is_scratch_and_what_was_not_shown_is_not_replaced() {
    let mut project = Project::new();
    project.set("ACME_KEY", SECRET).config(SECRET_CONFIG).write("leaky", SECRET).write("local.cfg", "mine");
    project
        .write(".gitignore", "build/\n*.cfg\n__pycache__\n.env\n")
        .write("build/kept", "1")
        .write(".git/info/exclude", "*.bak");
    project.write("data/.gitignore", "*").write("../home/.config/git/ignore", "*.swp").git(&[
        "add",
        "-f",
        "build/kept",
    ]);
    assert_blocked(&project, "echo x > leaky", "change.unseen-file", "leaky");
    assert_blocked(&project, "sed -i /cfg/d .gitignore; echo x > local.cfg", "change.unseen-file", "local.cfg");

    let mut expected = tree(&project.root());
    let scratch = "mkdir data venv skills/edit/__pycache__; echo '*' > venv/.gitignore; mkfifo build/pipe
        touch data/a venv/a skills/edit/__pycache__/a build/CLAUDE.md local.cfg .env a.bak a.swp; rm secretcurl";
    edit(&project, &format!("{scratch}; echo 2 > build/kept; echo '!new.cfg' >> .gitignore; touch new.cfg")).exits(0);
    expected.get_mut(Path::new(".gitignore")).unwrap().1.extend(b"!new.cfg\n");
    expected.extend([("build/kept".into(), ("file", b"2\n".into())), ("new.cfg".into(), ("file", Vec::new()))]);
    assert_eq!(tree(&project.root()), expected);
}

#[test]
fn a_change_is_found_by_content_whatever_the_times_and_the_stages_git_say() {
    let project = Project::new();
    project.write("same", "aaa").write("touched", "t").write("x/f", "1").write("y/f", "2");
    for number in 0..300 {
        project.write(format!("zz/{number}"), "");
    }
    let bash = "cp -p same /tmp; printf bbb > same; touch -r /tmp/same same; git update-index --assume-unchanged same
        touch touched; mv x t; mv y x; mv t y; rm -rf .git";
    edit(&project, bash).exits(0);
    let paths: Vec<_> = project.audit("change").iter().map(|change| change["path"].clone()).collect();
    assert_eq!(paths, ["same", "x/f", "y/f"]);
    assert_eq!([project.read("same"), project.read("x/f")], ["bbb", "2"]);
}

#[test]
fn a_dry_run_shows_the_diff_and_a_failed_run_keeps_it_and_neither_delivers() {
    let project = Project::new();
    project.write("page", "old\n");
    edits(&project, "", "echo new > page").skillgate(&["run", "edit", "--dry-run"]).exits(0).says("-old\n+new\n");
    edit(&project, "echo new > page; false").exits(1).says("change.patch");
    assert!(project.run_file("change.patch").contains("-old\n+new\n") && project.record()["delivered"].is_null());
    assert_eq!(project.read("page"), "old\n");
    edits(&project, "", "touch .mcp.json").skillgate(&["run", "edit", "--dry-run"]).exits(3);
}

#[test]
fn a_replaced_or_renamed_file_keeps_its_permissions() {
    let project = Project::new();
    for name in ["edited", "renamed", "script"] {
        project.write(name, name);
        std::fs::set_permissions(project.path(name), PermissionsExt::from_mode(0o640)).unwrap();
    }
    edit(&project, "echo x > edited; mv renamed new; chmod +x script").exits(0);
    let mode = |name| project.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["edited", "new", "script"].map(mode), [0o640, 0o640, 0o750]);
}

/// Holds runs after staging, until the test lets them go on.
pub struct Gate(Server, std::sync::Arc<std::sync::RwLock<()>>);

impl Gate {
    pub const KEYS: &str = "egress: gate.test";
    pub const WAIT: &str = "curl -fsS https://gate.test/";

    pub fn new() -> Self {
        let lock = std::sync::Arc::new(std::sync::RwLock::new(()));
        let held = lock.clone();
        Self(Server::start(move |_| held.read().map(|_| Reply::ok(r#"{"allow":true}"#)).unwrap()), lock)
    }

    pub fn config(&self) -> String {
        format!("hosts:\n{}", self.0.hosts(&["gate.test"]))
    }

    /// Starts runs, and calls `meanwhile` once all of them wait.
    pub fn hold(&self, start: impl FnOnce() -> Vec<Child>, meanwhile: impl FnOnce()) -> Vec<Ended> {
        let (closed, earlier) = (self.1.write().unwrap(), self.0.received().len());
        let runs = start();
        wait_until("the runs are at the gate", || self.0.received().len() == earlier + runs.len());
        meanwhile();
        drop(closed);
        runs.into_iter().map(Ended::from).collect()
    }
}

#[test]
fn an_edit_made_on_the_host_meanwhile_is_never_overwritten() {
    let (project, gate) = (Project::new(), Gate::new());
    project.config(&gate.config());
    edits(&project, Gate::KEYS, &format!("{}; echo run | tee edited added dir/new; rm deleted", Gate::WAIT));
    let run = |meanwhile: &dyn Fn()| {
        project.write("edited", "old").write("deleted", "old").write("dir/kept", "");
        gate.hold(|| vec![project.command(&["run", "edit"]).spawn()], meanwhile).remove(0)
    };
    for path in ["edited", "deleted", "added"] {
        run(&|| _ = project.write(path, "own")).exits(3).says("deliver.host-edit").says(path);
        assert!(project.read(path) == "own" && !project.path("dir/new").exists());
    }
    std::fs::remove_file(project.path("added")).unwrap();
    let swap = || {
        std::fs::rename(project.path("dir"), project.beside("outside")).unwrap();
        symlink("../outside", project.path("dir")).unwrap();
    };
    run(&swap).exits(3);
    assert!(!project.beside("outside/new").exists() && !project.path("added").exists());
    assert_eq!([project.read("edited"), project.read("deleted")], ["old", "old"]);
    std::fs::remove_file(project.path("dir")).unwrap();
    run(&|| _ = project.write("unrelated", "own")).exits(0);
    assert_eq!([project.read("edited"), project.read("unrelated")], ["run\n", "own"]);
}

#[test]
fn of_runs_that_apply_to_the_same_files_at_once_one_lands_whole() {
    let (project, gate) = (Project::new(), Gate::new());
    project.config(&gate.config());
    edits(&project, Gate::KEYS, &format!("{}; echo $var | tee file{{1..20}} > /dev/null", Gate::WAIT));
    let start = || ["a", "b", "c", "d"].map(|var| project.command(&["run", "edit", "--var", var]).spawn()).into();
    let mut codes: Vec<_> = gate.hold(start, || ()).iter().map(|ended| ended.code.unwrap()).collect();
    codes.sort();
    assert_eq!(codes, [0, 3, 3, 3]);
    assert!((2..=20).all(|number| project.read(format!("file{number}")) == project.read("file1")));
}

#[cfg(debug_assertions)]
mod killed {
    use super::*;

    const EDIT: &str = "echo new > a; rm -r b; echo new > b; rm c; mkdir c; echo new | tee c/d z";

    fn killed_at(point: &str) -> Option<(Project, Tree)> {
        let project = Project::new();
        project
            .write("a", "old")
            .write("b/inner", "old")
            .write("c", "old")
            .write("z", "old")
            .script("look", "", "true");
        let before = tree(&edits(&project, "", EDIT).root());
        let ended = project.command(&["run", "edit"]).env("SKILLGATE_FAULT", point).finish();
        ended.code.is_none().then_some((project, before))
    }

    #[test]
    fn a_runner_killed_at_any_step_leaves_all_or_nothing_once_it_runs_again() {
        let unsent = ["deliver.checked", "apply.drafted"].map(|point| (point, false));
        let sent = ["apply.committed", "apply.taken", "apply.placed", "apply.finished", "apply.closed", "deliver.done"];
        for (point, lands) in unsent.into_iter().chain(sent.map(|point| (point, true))) {
            let mut times = 0;
            while let Some((project, mut expected)) = killed_at(&format!("{point}:{}", times + 1)) {
                times += 1;
                project.run("look").exits(0);
                if lands {
                    expected.retain(|_, (_, content)| content != b"old");
                    expected.extend(["a", "b", "c/d", "z"].map(|path| (path.into(), ("file", b"new\n".into()))));
                }
                assert_eq!(tree(&project.root()), expected, "{point}:{times}");
                assert!(!project.path(".skillgate/delivery").exists());
            }
            assert!(times > 0, "{point} is never reached");
        }
    }

    #[test]
    fn an_edit_after_the_kill_undoes_the_delivery_even_if_that_is_killed_too() {
        for time in 1..=7 {
            let (project, mut expected) = killed_at("apply.placed:4").unwrap();
            project.write("z", "own");
            project.command(&["run", "look"]).env("SKILLGATE_FAULT", format!("apply.undoing:{time}")).finish();
            project.run("look").exits(0);
            expected.insert("z".into(), ("file", b"own".into()));
            assert_eq!(tree(&project.root()), expected, "{time}");
        }
    }

    #[test]
    fn a_dry_run_an_exec_and_a_blocked_run_each_finish_the_delivery_and_see_no_part_of_one() {
        let look = ["exec", "look", "--", "cat", "a", "z"];
        for (arguments, code) in [(&look[..], 0), (&["run", "look", "--dry-run"], 0), (&["run", "locked"], 3)] {
            let (project, _) = killed_at("apply.placed:4").unwrap();
            assert_eq!(project.read("z"), "old");
            project.script("look", "", "cat a z").script("locked", "requires: ACME_KEY", "true");
            project.skillgate(arguments).exits(code).prints(if code == 0 { "new\nnew\n" } else { "" });
            assert_eq!(project.read("z"), "new\n");
        }
    }

    #[test]
    fn a_run_that_had_begun_when_another_was_killed_stages_no_part_of_its_change() {
        let (project, fleet) = (Project::new(), Gate::new());
        edits(project.script("look", "", "cat a z"), "", "echo new | tee a z");
        let look = project.command(&["run", "look"]).env("FLEET_ENDPOINT", fleet.0.url());
        let kill = || _ = project.command(&["run", "edit"]).env("SKILLGATE_FAULT", "apply.placed").finish();
        let look = fleet.hold(|| vec![look.env("FLEET_TOKEN", "made-up-fleet-token").spawn()], kill).remove(0);
        look.exits(0).prints("new\nnew\n").says("deliver.recovered");
    }

    #[test]
    fn a_journal_that_came_with_a_checkout_is_not_carried_out() {
        let (project, before) = killed_at("apply.committed").unwrap();
        let copy = project.beside("copy");
        assert!(project.program("cp").args(["-a", "."]).arg(&copy).status().unwrap().success());
        project.skillgate(&["-C", "../copy", "run", "look"]).exits(3).says("deliver.foreign-journal");
        assert_eq!(tree(&copy), before);
        project.run("look").exits(0).says("now complete");
    }
}

/// Bash that makes `count` random edits. One that does not fit the tree fails, and is passed over.
fn random_edits(random: &mut fastrand::Rng, count: usize) -> String {
    const NAMES: &[&[u8]] = &[b"a", b"b", b"c d", b"-e", "é☃".as_bytes(), b"\xff\n\"", b":*[\\", b"#!"];
    let quoted = |bytes: &[u8]| format!("$'{}'", bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>());
    let path = |random: &mut fastrand::Rng| {
        let parts: Vec<_> = (0..random.usize(1..3)).map(|_| NAMES[random.usize(..NAMES.len())]).collect();
        format!("./{}", quoted(&parts.join(&b'/')))
    };
    let edit = |_| {
        let (a, b, number) = (path(random), path(random), random.u32(..30_000));
        let room = format!("mkdir -p \"$(dirname {a})\";");
        match random.u8(..10) {
            0 | 1 => format!("{room} seq {} > {a}", number % 50),
            2 => format!("{room} printf '\\0\\377%s' $(seq {number}) > {a}"),
            3 => format!("printf 'x\\r\\ny\\rz{number}' >> {a}"),
            4 => format!("rm -rf {a}"),
            5 => format!("rm -rf {a}; {room} : > {a}"),
            6 => format!("{room} mv -T {b} {a}"),
            7 => format!("test -f {a} && chmod u{}x {a}", if number % 3 == 0 { '-' } else { '+' }),
            8 => format!("rm -rf {a}; {room} ln -s nowhere/{number} {a}"),
            _ => format!("sed -i 3s/.*/{number}/ {a}"),
        }
    };
    format!("set +e\n{}\ntrue", (0..count).map(edit).collect::<Vec<_>>().join("\n"))
}

#[test]
fn after_random_edits_the_trees_are_equal_by_apply_by_commit_and_by_the_patch() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let [project, direct, patched] = [(); 3].map(|()| Project::new());
        let (setup, change) = (random_edits(&mut random, 40), random_edits(&mut random, 25));
        let bash = |project: &Project, script: &str| project.program("bash").args(["-c", script]).output().unwrap();
        for each in [&project, &direct, &patched] {
            each.config(&format!("skills: {{ edit: {{ deliver: {} }} }}", ["apply", "commit"][seed as usize % 2]));
            bash(each, &setup);
            edits(each, "", &change).commit();
        }
        project.run("edit").exits(0);
        bash(&direct, &change);
        assert!(tree(&project.root()) == tree(&direct.root()), "seed {seed}");
        patched.git(&["apply", &project.run_dirs()[0].join("change.patch").display().to_string()]);
        assert!(tree(&patched.root()) == tree(&direct.root()), "the patch of seed {seed}");
    }
}
