//! The slips of someone who is new to skillgate.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::{Ended, Project};

fn from(project: &Project, folder: impl AsRef<Path>, arguments: &[&str]) -> Ended {
    let mut run = project.command(arguments);
    std::fs::create_dir_all(project.path(&folder)).unwrap();
    run.command.current_dir(project.path(folder));
    run.finish()
}

#[test]
fn a_run_from_a_subfolder_is_under_the_repositorys_policy() {
    for project in [Project::new(), Project::without_git()] {
        project.config("paths: { confidential: [customers] }").write("customers/list.txt", "names");
        project.script("look", "", "find . -name '*.txt'").write("open.txt", "");
        for (folder, skill) in [("customers", "look"), ("customers", "../skills/look"), ("skills/look", ".")] {
            from(&project, folder, &["run", skill]).exits(0).prints("./open.txt\n").says("The repository is");
        }
        assert_eq!(project.run_dirs().len(), 3);
        from(&project, "customers", &["run", "../skills/look", "-C", "."]).exits(0).prints("./list.txt\n");
        project.run("look").exits(0).never_says("The repository is");
    }
}

#[test]
fn paths_on_the_command_line_start_where_it_is_typed() {
    let project = Project::new();
    project.script("hello", "", "echo hello");
    from(&project, "notes", &["run", "hello", "--recording", "one.json"]).exits(0);
    assert!(project.path("notes/one.json").is_file());
    from(&project, "notes", &["replay", "one.json"]).exits(0).prints("hello\n");
    let verify = ["attestation", "verify", "one.json", "--repo", "octo/demo", "--bundle", "one.json"];
    from(&project, "notes", &verify).exits(1).says("attest.bad-bundle");
    from(&project, "notes", &["security", "scan"]).exits(0).says("1 skill scanned");
    from(&project, "notes", &["security", "scan", "--path", "."]).exits(0).says("0 skills scanned");
}

#[test]
fn a_subfolder_with_skills_of_its_own_is_a_repository_but_a_runtimes_folder_is_not() {
    let project = Project::new();
    let skill = |says: &str| format!("---\nengine: script\n---\n```bash\necho {says}; ls *.txt\n```\n");
    project.write("part/skills/s/SKILL.md", skill("inner")).write("part/part.txt", "");
    project.write(".claude/skills/s/SKILL.md", skill("outer")).write("top.txt", "");
    from(&project, "part/deeper", &["run", "s"]).exits(0).prints("inner\npart.txt\n");
    from(&project, ".claude", &["run", "s"]).exits(0).prints("outer\ntop.txt\n");
}

#[test]
fn what_a_run_has_written_in_a_subfolder_does_not_replace_the_policy_above_it() {
    let copy = "mkdir -p src/skills; cp -r skills/look src/skills";
    for script in ["mkdir src; echo 'version: 1' > src/skillgate.yml", copy] {
        let project = Project::new();
        project.config("version: 1").script("look", "", "echo seen").script("plant", "mode: write", script).commit();
        project.run("plant").exits(0);
        for folder in ["src", "src/deeper"] {
            from(&project, folder, &["run", "look"]).exits(2).says("usage.which-repository").prints("");
        }
        from(&project, "src", &["run", "look", "-C", ".."]).exits(0).prints("seen\n");
        from(&project, "src", &["run", "../skills/look", "-C", "."]).exits(0).prints("seen\n");
    }
}

#[test]
fn the_search_ends_at_another_work_tree_at_the_home_and_at_a_folder_that_anyone_can_write() {
    let mut project = Project::new();
    project.config("version: 1").script("hello", "", "true");
    let finds = |project: &Project, folder| from(project, folder, &["check"]).exits(0).stdout.contains("hello");
    project.git(&["init", "-q", "nested"]);
    assert!(finds(&project, "plain") && !finds(&project, "nested/plain"));
    for (mode, is_found) in [(0o1777, false), (0o755, true)] {
        std::fs::set_permissions(project.root(), Permissions::from_mode(mode)).unwrap();
        assert_eq!(finds(&project, "plain"), is_found);
    }
    project.set("HOME", project.root().display());
    assert!(!finds(&project, "plain"));
}

#[test]
fn a_recording_replaces_a_recording_and_no_other_file() {
    let project = Project::new();
    project.script("hello", "", "echo hello").write("package.json", "{}").write("empty.json", "");
    for file in ["skills/hello/SKILL.md", "package.json"] {
        let before = project.read(file);
        project.skillgate(&["run", "hello", "--recording", file]).exits(2).says("other than a recording").prints("");
        assert_eq!(project.read(file), before);
    }
    for _ in 0..2 {
        project.skillgate(&["run", "hello", "--recording", "empty.json"]).exits(0);
    }
}

#[test]
fn output_that_a_full_disk_does_not_take_is_a_failure_and_a_closed_pipe_is_none() {
    let project = Project::new();
    project.script("hello", "", "echo hello");
    let (scan, exec) = (["security", "scan", "--format", "sarif"], ["exec", "hello", "--", "echo"]);
    for (arguments, status) in [(&["run", "hello"][..], 1), (&["check"], 1), (&scan, 1), (&exec, 125)] {
        let mut full = project.command(arguments);
        full.command.stdout(File::options().write(true).open("/dev/full").unwrap());
        full.finish().exits(status).says("No space left on device");
        let mut closed = project.command(arguments);
        closed.command.stdout(std::io::pipe().unwrap().1);
        closed.finish().exits(0);
    }
}

#[test]
fn an_import_with_marks_of_a_glob_in_its_name_stops_no_run_and_is_protected() {
    let project = Project::new();
    project.write("CLAUDE.md", format!("See @docs\\notes.md, @!first and @{}", "{".repeat(40))).script(
        "write",
        "mode: write",
        "touch \"$var\"",
    );
    project.skillgate(&["run", "write", "--var", "first"]).exits(0);
    for path in ["docs\\notes.md", "!first"] {
        project.skillgate(&["run", "write", "--var", path]).exits(3).says("change.protected-path");
    }
}

#[test]
fn a_skill_in_a_file_of_another_name_is_pointed_out() {
    let project = Project::new();
    project.write("skills/low/skill.md", "").write("skills/flat.md", "").write("skills/README.md", "");
    project.run("low").exits(2).says("rename skills/low/skill.md so that it ends in low/SKILL.md");
    project.run("flat").exits(2).says("rename skills/flat.md");
    project.skillgate(&["check"]).exits(0).says("skills/low/skill.md is not read").never_says("README");
}

#[test]
fn a_slip_in_a_name_gets_the_name_that_was_meant() {
    let project = Project::new();
    project.script("digest", "", "true").script("digest2", "", "true");
    project.config("skills: { digets: { egress: [] } }").run("digest").exits(0).says("config.unknown-skill");
    project.config("skills: { digest2: { egress: [] } }").run("digest").exits(0).never_says("config.unknown-skill");
    project.skillgate(&["runs", "digets", "--local"]).exits(0).says("Did you mean `digest`?");
    project.skillgate(&["due", "--now", "tomorrow"]).exits(2).says("like 2027-01-04T08:05:00Z");
    project.config("chains: { morning: { steps: [{ skill: digest }] } }").run("mornin").exits(2).says("`morning`");
    project.config("mode: write").run("digest").exits(2).says("set it for one skill").never_says("write `model`");
    project.config("modl: a/b").run("digest").exits(2).says("write `model`");
}

#[test]
fn a_config_with_a_dot_before_its_name_is_not_passed_over() {
    let project = Project::new();
    project.script("hello", "", "true").write(".skillgate.yml", "version: 1");
    project.run("hello").exits(2).says("rename it to skillgate.yml");
    project.config("version: 1").run("hello").exits(0);
}

#[test]
fn check_finds_a_script_with_no_block_and_what_the_specification_misses() {
    let project = Project::new();
    project.skill("empty", "engine: script", "Words.").skillgate(&["check"]).exits(1).says("script.no-blocks");
    project.write("skills/bare/SKILL.md", "---\nmode: write\n---\nWords.").skill("Not_Plain", "", "Words.");
    project.skillgate(&["check", "bare"]).exits(0).says("wants a `name`").says("wants a `description`");
    project.skillgate(&["check", "Not_Plain"]).exits(0).says("lower-case letters").never_says("wants a `");
    project.skill("plain", "", "Words.").skillgate(&["check", "plain"]).exits(0).never_says("skill.off-spec");
}

#[test]
fn without_git_a_run_in_a_repository_is_blocked_with_the_remedy() {
    let mut project = Project::new();
    project.script("hello", "", "true").run("hello").exits(0);
    project.set("PATH", project.beside("home").display());
    project.run("hello").exits(3).says("git.missing").says("apt-get install git");
}

#[test]
fn a_chain_ends_with_the_config_that_would_allow_what_a_step_was_refused() {
    let project = Project::new();
    project.script("fetch", "", "secretcurl -s https://api.test/ || true");
    project.config("chains: { all: { steps: [{ skill: fetch }] } }").run("all").exits(0).says("egress: [api.test]");
}

#[test]
fn a_script_that_writes_in_read_only_mode_is_told_how_to() {
    let project = Project::new();
    project.script("save", "", "touch out.txt").run("save").exits(1).says("or set `mode: write`");
    project.script("save", "", "false").run("save").exits(1).never_says("`mode: write`");
    project.script("save", "mode: write", "touch /usr/out.txt").run("save").exits(1).never_says("`mode: write`");
}

#[test]
fn replay_takes_a_skills_name() {
    let project = Project::new();
    project.script("none", "", "true");
    for skill in ["one", "two"] {
        let file = format!("skills/{skill}/recordings/a.json");
        project.script(skill, "", "echo $SKILL_NAME").skillgate(&["run", skill, "--recording", &file]).exits(0);
    }
    project.skillgate(&["replay", "two"]).exits(0).prints("two\n");
    project.skillgate(&["replay", "none"]).exits(2).says("recording.not-found");
}
