//! `deliver: commit` and `pull-request`, against a bare repository and a stand-in for GitHub's API.

use serde_json::json;

use crate::changes::{Gate, edits};
use crate::support::{Ended, Project, Reply, Server};

const COMMIT: &str = "deliver: commit";

/// A project whose `main` is pushed to `../origin`.
fn published(entry: &str, more: &str, bash: &str) -> Project {
    let project = Project::new();
    project.config(&format!("skills: {{ edit: {{ {entry} }} }}\n{more}"));
    project.write("page", "1\n2\n3\n4\n5\n6\n7\n").write("memory/log.md", "start\n");
    edits(&project, Gate::KEYS, bash).commit();
    project.git(&["init", "-q", "--bare", "-b", "main", "../origin"]);
    project.git(&["remote", "add", "origin", &project.beside("origin").display().to_string()]);
    project.git(&["push", "-q", "origin", "main"]);
    project
}

fn origin(project: &Project, arguments: &[&str]) -> String {
    project.git(&[&["-C", "../origin"], arguments].concat())
}

/// Someone else pushes what `bash` does.
fn another_pushes(project: &Project, bash: &str) {
    let script = format!(
        "rm -rf ../other; git clone -q ../origin ../other; cd ../other; {bash}; git add -A
        git -c user.name=other -c user.email=other@example.invalid commit -qm Other; git push -q"
    );
    Ended::from(project.program("bash").args(["-ec", &script]).output().unwrap()).exits(0);
}

#[test]
fn a_commit_holds_the_change_and_none_of_the_users_own_work() {
    let project = published(COMMIT, "", "sed -i s/7/run/ page; echo new > added");
    project.write("unpushed", "").commit().write("staged", "").git(&["add", "staged"]);
    project.write("untracked", "").write("page", "own\n2\n3\n4\n5\n6\n7\n");
    let status = project.git(&["status", "-s"]);
    project.run("edit").exits(0).says("deliver.checkout-behind");
    assert_eq!(origin(&project, &["diff", "--name-only", "main~", "main"]), "added\npage\n");
    assert_eq!(origin(&project, &["show", "main:page"]), "1\n2\n3\n4\n5\n6\nrun\n");
    assert_eq!(origin(&project, &["rev-list", "--count", "main"]), "2\n");
    assert_eq!(project.record()["delivered"]["target"], origin(&project, &["rev-parse", "main"]).trim());
    assert_eq!(project.git(&["status", "-s"]), status);
}

#[test]
fn the_checkout_follows_the_commit_with_or_without_an_origin() {
    let project = published(COMMIT, "", "echo run >> page");
    project.write("staged", "").git(&["add", "staged"]);
    project.run("edit").exits(0).never_says("warning");
    assert_eq!(project.git(&["rev-parse", "HEAD"]), origin(&project, &["rev-parse", "main"]));
    project.git(&["remote", "remove", "origin"]);
    project.run("edit").exits(0);
    assert!(project.git(&["show", "HEAD:page"]).ends_with("7\nrun\nrun\n"));
    assert_eq!(project.git(&["status", "-s"]), "A  staged\n");

    let own = project.read("page").replace('1', "own");
    project.write("page", &own).run("edit").exits(3).says("deliver.host-edit");
    assert_eq!(project.read("page"), own);
}

#[test]
fn twenty_runs_that_deliver_at_once_all_land() {
    let gate = Gate::new();
    let bash = "mkdir -p memory/logs; echo $var | tee -a memory/log.md memory/logs/today.md > file-$var";
    let project = published(COMMIT, &gate.config(), &format!("{}; {bash}", Gate::WAIT));
    // Half have a shallow clone each, as in Actions. The others share one checkout.
    let folders = Vec::from_iter((0..20).map(|number| if number < 10 { format!("../{number}") } else { ".".into() }));
    let address = format!("file://{}", project.beside("origin").display());
    folders[..10].iter().for_each(|folder| drop(project.git(&["clone", "-q", "--depth=1", &address, folder])));
    let start = |(number, folder): (usize, &String)| {
        project.command(&["-C", folder, "run", "edit", "--var", &number.to_string()]).spawn()
    };
    for ended in gate.hold(|| folders.iter().enumerate().map(start).collect(), || ()) {
        ended.exits(0);
    }
    for log in ["main:memory/log.md", "main:memory/logs/today.md"] {
        let mut lines: Vec<usize> = origin(&project, &["show", log]).lines().filter_map(|it| it.parse().ok()).collect();
        lines.sort();
        assert_eq!(lines, Vec::from_iter(0..20));
    }
    assert_eq!(origin(&project, &["ls-tree", "--name-only", "main"]).matches("file-").count(), 20);
    assert_eq!(origin(&project, &["rev-list", "--count", "main"]), "21\n");
}

#[test]
fn a_change_merges_with_newer_work_and_a_true_conflict_loses_neither_side() {
    let project = published(COMMIT, "", "sed -i s/7/run/ page");
    another_pushes(&project, "sed -i s/1/other/ page");
    project.run("edit").exits(0);
    assert_eq!(origin(&project, &["show", "main:page"]), "other\n2\n3\n4\n5\n6\nrun\n");

    for (theirs, ours) in [("echo other > page", "echo run > page"), ("echo other > x", "mkdir x; echo run > x/y")] {
        let project = published(COMMIT, "", ours);
        another_pushes(&project, theirs);
        let tip = origin(&project, &["rev-parse", "main"]);
        let aside = project.run("edit").exits(3).says("deliver.conflict");
        let branch = format!("skillgate/edit-{}", project.record()["id"].as_str().unwrap());
        aside.says(&branch);
        assert_eq!(origin(&project, &["rev-parse", "main"]), tip);
        assert!(
            origin(&project, &["show", &branch]).contains("+run") && project.run_file("change.patch").contains("+run")
        );
    }
}

#[test]
fn a_rebased_change_is_checked_again() {
    for (theirs, code) in [("ln -s /etc later", 3), ("mkdir later; touch later/passwd", 0)] {
        let project = published(COMMIT, "", "ln -s later/passwd link");
        another_pushes(&project, theirs);
        let ended = project.run("edit").exits(code);
        assert_eq!(ended.stderr.contains("change.link-escapes"), code == 3);
        assert_eq!(origin(&project, &["ls-tree", "main", "link"]).is_empty(), code == 3);
    }
}

#[test]
fn a_commit_from_a_subfolder_converts_line_endings_as_git_would() {
    let project = published(COMMIT, "", "true");
    project.write("sub/skillgate.yml", project.read("skillgate.yml")).write(".gitattributes", "*.bat text eol=crlf\n");
    let skill = "---\nname: edit\ndescription: A test.\nengine: script\nmode: write\n---\n```bash\nprintf 'b\\r\\n' >> a.bat\n```";
    project
        .write("sub/skills/edit/SKILL.md", skill)
        .write("sub/a.bat", "a\r\n")
        .commit()
        .git(&["push", "-q", "origin", "main"]);
    project.skillgate(&["-C", "sub", "run", "edit"]).exits(0);
    assert_eq!([origin(&project, &["show", "main:sub/a.bat"]), project.read("sub/a.bat")], ["a\nb\n", "a\r\nb\r\n"]);
}

#[test]
fn no_hook_runs_and_no_config_of_the_stage_is_read() {
    for delivery in ["deliver: apply", COMMIT] {
        let project = published(delivery, "", "true");
        let mark = project.beside("ran").display().to_string();
        let hooks = "pre-commit post-commit pre-push post-merge post-index-change reference-transaction";
        let plant = format!(
            "mkdir -p .git/hooks; for hook in {hooks}; do printf '#!/bin/sh\\ntouch {mark}' > .git/hooks/$hook; done
            chmod +x .git/hooks/*"
        );
        let configure = format!(
            "git config core.fsmonitor 'touch {mark}'; git config filter.own.clean 'touch {mark}'
            git config user.name Planted; echo '* filter=own' > .gitattributes; echo run > page"
        );
        edits(&project, "", &format!("{plant}; {configure}"));
        assert!(project.program("bash").args(["-c", &plant]).status().unwrap().success());
        project.run("edit").exits(0);
        assert!(project.read("page") == "run\n" && !project.beside("ran").exists());
        assert!(!project.git(&["log"]).contains("Planted") && !project.read(".git/config").contains("own"));
        project.commit();
        assert!(project.beside("ran").exists(), "the user's own git runs the user's hooks");
    }
}

#[test]
fn a_delivery_that_cannot_work_stops_the_run_before_the_skill() {
    let project = published(COMMIT, "", "echo started; touch new");
    let refused = |rule| drop(project.run("edit").exits(3).says(rule).never_says("started"));
    project.git(&["switch", "-q", "--detach"]);
    refused("deliver.no-branch");
    project.git(&["switch", "-q", "-c", "unpushed"]);
    refused("deliver.unpublished-branch");
    project.git(&["switch", "-q", "main"]);
    project.config("skills: { edit: { deliver: pull-request } }");
    refused("deliver.no-token");
    project.skillgate(&["run", "edit", "--dry-run"]).exits(0).says("started");
    assert_eq!(origin(&project, &["rev-list", "--all", "--count"]), "1\n");
}

#[test]
fn what_a_commit_cannot_hold_is_refused() {
    let project = published(COMMIT, "", "touch $var");
    project.write(".gitattributes", "*.psd filter=lfs\n").write("nested/file", "").git(&["init", "-q", "nested"]);
    for (path, code) in [("art.psd", 3), ("nested/new", 3), ("plain", 0)] {
        let ended = project.skillgate(&["run", "edit", "--var", path]).exits(code);
        assert_eq!(ended.stderr.contains("deliver.cannot-commit"), code == 3);
    }
}

fn with_github(entry: &str, bash: &str, status: u16) -> (Project, Server) {
    let github = Server::start(move |request| match &*request.method {
        "POST" => {
            Reply::json(status, &json!({ "html_url": "https://github.test/o/r/pull/7", "message": "Not permitted" }))
        }
        _ => Reply::json(200, &json!([])),
    });
    let mut project = published(entry, "", bash);
    project
        .set("GITHUB_API_URL", github.url())
        .set("GITHUB_REPOSITORY", "o/r")
        .set("GITHUB_TOKEN", "made-up-token-91c4e7");
    (project, github)
}

#[test]
fn a_proposed_protected_path_goes_by_pull_request_alone() {
    let entry = "deliver: pull-request, proposes: [skills/edit/notes.md]";
    let (project, github) = with_github(entry, "echo new > skills/edit/$var", 201);
    project.skillgate(&["run", "edit", "--var", "SKILL.md"]).exits(3).says("change.protected-path");
    assert!(github.received().is_empty() && origin(&project, &["branch"]) == "* main\n");

    project.skillgate(&["run", "edit", "--var", "notes.md"]).exits(0).says("https://github.test/o/r/pull/7");
    let [request] = &github.received()[..] else { panic!("one request") };
    assert_eq!(request.path(), "/repos/o/r/pulls");
    assert_eq!(request.header("authorization"), Some("Bearer made-up-token-91c4e7"));
    assert_eq!(request.json()["base"], "main");
    let head = request.json()["head"].as_str().unwrap().to_owned();
    assert_eq!(origin(&project, &["diff", "--name-only", "main", &head]), "skills/edit/notes.md\n");
    assert_eq!(project.git(&["status", "-s"]), "");

    project.config("skills: { edit: { deliver: commit, proposes: [skills/edit/notes.md] } }");
    project.run("edit").exits(2).says("by pull request only");
}

#[test]
fn a_pull_request_that_github_refuses_fails_the_run_and_names_the_branch() {
    let (project, _github) = with_github("deliver: pull-request", "touch new", 403);
    project.run("edit").exits(1).says("Not permitted").says("skillgate/edit-");
    assert!(origin(&project, &["branch"]).contains("skillgate/edit-") && project.record()["delivered"].is_null());
}

#[test]
fn a_pull_request_is_opened_once_githubs_rate_limit_has_passed() {
    let (mut project, _) = with_github("deliver: pull-request", "touch new", 201);
    let has_passed = std::sync::atomic::AtomicBool::new(false);
    let github = Server::start(move |_| match has_passed.swap(true, std::sync::atomic::Ordering::SeqCst) {
        false => Reply::new(403, "").header("x-ratelimit-remaining", 0).header("x-ratelimit-reset", 1),
        true => Reply::json(201, &json!({ "html_url": "https://github.test/o/r/pull/8" })),
    });
    project.set("GITHUB_API_URL", github.url()).run("edit").exits(0).says("pull/8");
    assert_eq!(project.audit("retry")[0]["service"], "GitHub");
}

#[test]
fn a_branch_named_skillgate_does_not_stop_a_pull_request() {
    let (project, github) = with_github("deliver: pull-request", "touch new", 201);
    origin(&project, &["branch", "skillgate"]);
    project.run("edit").exits(0);
    let head = format!("skillgate-edit-{}", project.record()["id"].as_str().unwrap());
    assert_eq!(github.received()[0].json()["head"], head);
    assert_eq!(origin(&project, &["diff", "--name-only", "main", &head]), "new\n");
}

#[test]
fn in_actions_a_change_that_would_vanish_brings_a_warning() {
    for (delivery, bash, warns) in
        [("deliver: apply", "touch new", true), ("deliver: apply", "true", false), (COMMIT, "touch new", false)]
    {
        let project = published(delivery, "", bash);
        let ended = project.command(&["run", "edit"]).env("GITHUB_ACTIONS", "true").finish().exits(0);
        assert_eq!(ended.stderr.contains("deliver.will-vanish"), warns, "{ended}");
    }
}

#[cfg(debug_assertions)]
#[test]
fn a_runner_killed_around_the_push_leaves_a_whole_commit_or_none() {
    for (point, lands) in
        [("deliver.checked", false), ("commit.built", false), ("commit.pushed", true), ("deliver.done", true)]
    {
        let project = published(COMMIT, "", "echo $var | tee -a memory/log.md > file-$var");
        let killed = project.command(&["run", "edit", "--var", "first"]).env("SKILLGATE_FAULT", point).finish();
        assert_eq!(killed.code, None);
        project.skillgate(&["run", "edit", "--var", "second"]).exits(0);
        assert_eq!(project.read("memory/log.md"), if lands { "start\nfirst\nsecond\n" } else { "start\nsecond\n" });
        assert_eq!((project.path("file-first").exists(), project.git(&["status", "-s"])), (lands, String::new()));
    }
}
