//! What the sandbox is shown of the repository.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Project, wait_until};

pub const SECRET: &str = "made-up-acme-key-5b1e77c2";
pub const SECRET_CONFIG: &str = "secrets:\n  ACME_KEY: { hosts: [api.acme.test], inject: [\"header:x-api-key\"] }\n";

fn with_skills(project: Project) -> Project {
    project.script("look", "", "true").script("edit", "mode: write", "true");
    project
}

/// The staged files and links, less the skills and the helpers.
fn listing(project: &Project) -> String {
    let find = "find . -path ./skills -prune -o ! -type d ! -name secretcurl ! -name notify -printf '%P\\n' | LC_ALL=C sort | xargs";
    project.exec("look", find).exits(0).stdout.trim().to_owned()
}

fn stages(project: &Project) -> usize {
    let names = project.beside("tmp").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with("skillgate-stage-")).count()
}

#[test]
fn the_stage_has_what_git_lists_less_what_is_hidden() {
    let project = with_skills(Project::new());
    project.config("paths: { confidential: [customers] }").write(".gitignore", "*.log\n");
    for name in ["tracked", "deleted", ".env", "app/.env.prod", ".env.example", "customers/list", "forced.log"] {
        project.write(name, "x");
    }
    project.write(".skillgate/note", "x").git(&["add", "-f", "forced.log"]);
    project.commit().write("untracked", "x").write("ignored.log", "x");
    std::fs::remove_file(project.path("deleted")).unwrap();
    assert_eq!(listing(&project), ".env.example .gitignore forced.log skillgate.yml tracked untracked");
    assert_eq!(project.record()["commit"], project.git(&["rev-parse", "HEAD"]).trim());

    project.config("data-class: confidential\npaths: { confidential: [customers] }");
    assert!(listing(&project).contains("customers/list"));
}

#[test]
fn a_file_that_holds_a_secret_is_left_out_with_a_notice() {
    let mut project = with_skills(Project::new());
    project.set("ACME_KEY", SECRET).config(SECRET_CONFIG);
    let padding = |bytes: usize| "x ".repeat(bytes / 2);
    project.write("small", format!("key={SECRET}")).write("clean", "key=").write(format!("name-{SECRET}"), "");
    project.write("across-chunks", padding((1 << 20) - 10) + SECRET + &padding(100));
    project.write("at-the-end", padding(1 << 20) + SECRET).write("large-clean", padding(2 << 20));
    symlink(SECRET, project.path("link")).unwrap();
    assert_eq!(listing(&project), "clean large-clean skillgate.yml");
    assert_eq!(project.audit("notice").iter().filter(|it| it["rule"] == "stage.holds-secret").count(), 5);
    project.assert_never_stored(SECRET);
    let objects = project.exec("edit", "git cat-file --batch-all-objects --batch | grep -c 'key=[m]ade'");
    objects.prints("0\n");
}

#[test]
fn links_are_copied_and_never_followed() {
    let project = with_skills(Project::new());
    project.write("docs/page", "ours").write("file", "ours").commit();
    project.write("../outside/page", "private");
    std::fs::remove_dir_all(project.path("docs")).unwrap();
    symlink(project.beside("outside"), project.path("docs")).unwrap();
    symlink(project.beside("outside/page"), project.path("out")).unwrap();
    symlink("file", project.path("in")).unwrap();
    assert_eq!(listing(&project), "docs file in out");
    project.exec("look", "cat docs/page out in").never_says("private").prints("ours");
}

#[test]
fn submodules_and_nested_repositories_are_staged_by_their_own_lists() {
    let (project, library) = (with_skills(Project::new()), Project::new());
    library.write("lib.c", "").write(".gitignore", "*.o\n").commit();
    let source = library.root().display().to_string();
    for name in ["module", "unused"] {
        project.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", &source, name]);
    }
    project.commit().git(&["submodule", "deinit", "-q", "unused"]);
    project.git(&["clone", "-q", &source, "nested"]);
    project.write("module/lib.o", "").write("module/.env", "").write("nested/new.c", "");
    assert_eq!(
        listing(&project),
        ".gitmodules module/.gitignore module/lib.c nested/.gitignore nested/lib.c nested/new.c"
    );
    project.exec("edit", "git status --porcelain").exits(0).prints("");
}

#[test]
fn a_worktree_and_a_subfolder_are_staged_alone() {
    let project = with_skills(Project::new());
    project.write(".gitignore", "*.log\n").write("top", "").write("sub/inner", "");
    project.write("sub/skills/look/SKILL.md", project.read("skills/look/SKILL.md")).commit().write("sub/a.log", "");
    project.git(&["worktree", "add", "-q", "-b", "side", "../side"]);
    let list =
        |folder, skill, bash| project.skillgate(&["-C", folder, "exec", skill, "--", "bash", "-c", bash]).exits(0);
    list("sub", "look", "ls -A").prints("inner\nnotify\nsecretcurl\nskills\n");
    list("../side", "edit", "git branch --show-current; git status -s; cat top").prints("side\n");
}

#[test]
fn a_folder_without_a_repository_is_staged_but_a_repository_that_git_refuses_is_not() {
    let project = with_skills(Project::without_git());
    project.write("file", "").write(".env", "").write(".gitignore", "key.pem\n").write("key.pem", "");
    assert_eq!(listing(&project), ".gitignore file");
    project.exec("edit", "git status -s; git branch --show-current").exits(0).prints("main\n");

    project.git(&["init", "-q"]);
    assert_eq!(listing(&project), ".gitignore file");
    project.write(".git/index", "damaged");
    project.run("look").exits(1).says("git.failed");
}

#[test]
fn a_home_folder_is_not_staged() {
    let project = with_skills(Project::without_git());
    project.command(&["run", "look"]).env("HOME", project.root()).finish().exits(3).says("stage.home-folder");
    project.run("look").exits(0);
}

#[test]
fn shared_paths_are_read_only_and_show_nothing_hidden() {
    let mut project = with_skills(Project::new());
    project.set("ACME_KEY", SECRET).config(&format!("{SECRET_CONFIG}paths: {{ share: ['**/modules', cache.db] }}"));
    project.write(".gitignore", "modules\n*.db\n").write("cache.db", "db").write("other.db", "");
    project.write("web/modules/a/index.js", "js").write("web/modules/a/.env", "").write("web/modules/key", SECRET);
    project.write("web/modules/a/.git/config", "");
    assert_eq!(listing(&project), ".gitignore cache.db skillgate.yml web/modules/a/index.js");
    let edit = "cat cache.db web/modules/a/index.js; ! touch web/modules/new && ! touch cache.db && git status -s";
    project.exec("edit", edit).exits(0).prints("dbjs");
    assert!(project.audit("change").is_empty());
}

#[test]
fn a_skill_outside_the_stage_brings_its_folder_under_the_same_rules() {
    let mut project = with_skills(Project::new());
    project.set("ACME_KEY", SECRET).config(SECRET_CONFIG).write(".gitignore", ".claude\n");
    for (folder, name) in [("../away", "../away"), (".claude/skills/local", "local")] {
        let skill = "---\nname: any\ndescription: A test.\nengine: script\n---\n```bash\ntrue\n```\n";
        project.write(format!("{folder}/SKILL.md"), skill).write(format!("{folder}/data"), "");
        project.write(format!("{folder}/.env"), "").write(format!("{folder}/key"), SECRET);
        project.exec(name, "echo $SKILL_DIR; LC_ALL=C ls -A $SKILL_DIR").prints("/skillgate/skill\nSKILL.md\ndata\n");
    }
    project.exec("look", "echo $SKILL_DIR").prints("/workspace/skills/look\n");
}

#[test]
fn write_mode_has_a_sound_repository_whose_history_hides_nothing() {
    let project = with_skills(Project::new());
    project.write("gone", "old-password").write(".env", "env-password").commit();
    project.git(&["rm", "-q", "gone"]);
    project.git(&["switch", "-q", "-c", "topic/one"]);
    project.write(".gitattributes", "* text=auto\n").write("dos.txt", "a\r\n").write("empty", "");
    project.write("large", "0123456789\n".repeat(200_000)).write("a.b", "").write("a/b", "1").write("a0", "1");
    for number in 0..600 {
        project.write(format!("many/{}/{number}", number % 7), (number % 500).to_string());
    }
    symlink("a/b", project.path("link")).unwrap();
    std::fs::set_permissions(project.path("a0"), PermissionsExt::from_mode(0o755)).unwrap();
    let bash = "set -e; git status -s; git fsck --strict --full 2>&1; touch dos.txt large; git status -s
        git branch --show-current; git rev-list --count HEAD; git show HEAD:large | cmp - large
        echo 2 > a/b; git commit -qam Edit; git mv a c; git commit -qm Move; git gc -q; git status -s; git log --format=%s -2
        ! git cat-file --batch-all-objects --batch | grep -a -e -password";
    project.exec("edit", bash).exits(0).prints("topic/one\n1\nMove\nEdit\n");
    project.exec("look", "test ! -e .git && test -x secretcurl && ! touch new").exits(0);
}

#[test]
fn the_stage_is_private_and_goes_whatever_the_skill_left() {
    let project = with_skills(Project::new());
    project.write(".gitignore", "scratch\n");
    let bash = "mkdir scratch; cd scratch; for i in $(seq 200); do mkdir d; cd d; done; touch f; chmod 0 ../../.. .";
    project.exec("edit", bash).exits(0);
    assert_eq!(stages(&project), 0);

    project.script("wait", "", "echo waiting >&2; sleep 80");
    let mut waiting = project.command(&["run", "wait"]).spawn();
    let stage =
        || project.beside("tmp").read_dir().unwrap().flatten().map(|it| it.path()).find(|it| it.join("work").exists());
    wait_until("the run has a stage", || stage().is_some());
    assert_eq!(stage().unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    project.run("look").exits(0);
    assert_eq!(stages(&project), 1, "a live run keeps its stage");
    waiting.kill().unwrap();
    waiting.wait().unwrap();
    wait_until("a later run sweeps it", || project.run("look").code == Some(0) && stages(&project) == 0);
}
