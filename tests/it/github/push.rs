use super::*;

const PUSH: &str = "{ github: push, max-per-run: 3 }";
const SENT: &str = "POST /acme/app.git/git-receive-pack";
const CLONE: &str = "git clone -q https://github.com/acme/app.git /tmp/app; cd /tmp/app\n";

fn commit(bash: &str) -> String {
    format!("{bash}; git add -A; git commit -qm 'A change'\n")
}

fn push(branch: &str) -> String {
    format!("git push origin HEAD:refs/heads/{branch}\n")
}

#[test]
fn a_push_is_held_to_its_entry() {
    let bash = format!(
        "git clone -q --depth 1 https://github.com/$R /tmp/$N; cd /tmp/$N\n{}{}",
        commit("echo $N >n"),
        push("n$N")
    );
    World::new().holds("push", &bash, "POST /$R/git-receive-pack");
}

#[test]
fn commits_from_the_stage_get_real_ancestry_and_carry_only_the_runs_change() {
    let world = World::hiding();
    let started_at = world.project.git(&["rev-parse", "HEAD"]);
    world.project.write("later.txt", "someone else's\n").commit();
    world.github.publish(&world.project, HERE, "main");
    world.project.git(&["reset", "-q", "--hard", "HEAD~"]);
    world.project.write("notes.txt", "the user's, and not committed\n");
    let first = format!("git checkout -qb x\n{}git push -u origin x\n", commit("echo 1 >>a.txt; git mv b.txt c.txt"));
    world.allows(PUSH, &format!("{first}{}git push", commit("echo 2 >>a.txt")), &[SENT, SENT]);
    let git = |arguments: &[&str]| world.github.git(HERE, arguments);
    assert_eq!(git(&["rev-parse", "x~2"]), started_at.trim());
    assert_eq!(git(&["diff", "--name-status", "main...x"]), "M\ta.txt\nR100\tb.txt\tc.txt");
    assert_eq!(git(&["show", "x:customers/list.txt", "x:a.txt"]), "a customer's name\na\n1\n2");
    assert_eq!(git(&["log", "-1", "--format=%an: %s", "x"]), "skillgate: A change");
    git(&["fsck", "--strict"]);
}

#[test]
fn the_users_unpushed_work_never_goes_along() {
    let world = World::new();
    world.project.write("b.txt", "unpushed\n").commit();
    world.refuses(PUSH, &(commit("echo 1 >>b.txt") + &push("x")), "github.push-conflict").says("b.txt");
    world.allows(PUSH, &(commit("echo 1 >>a.txt") + &push("x")), &[SENT]);
    assert_eq!(world.github.git(HERE, &["diff", "--name-status", "main", "x"]), "M\ta.txt");
    world
        .project
        .audit("notice")
        .iter()
        .find(|it| it["rule"] == "github.fetch")
        .expect("the runner's fetch is audited");
}

#[test]
fn only_new_branches_and_the_skills_own_are_pushed_to() {
    let world = World::new();
    ["theirs", "skillgate/s/kept"].iter().for_each(|branch| world.github.publish(&world.project, HERE, branch));
    let change = format!("{CLONE}{}", commit("echo 1 >>a.txt"));
    let anything = format!("{PUSH}, {{ request: \"POST github.com/*/*/git-receive-pack\", kind: update }}");
    for refspec in [
        "HEAD:main",
        "HEAD:theirs",
        ":skillgate/s/kept",
        "HEAD:refs/tags/v1",
        "HEAD:refs/heads/skillgate-state",
        "HEAD:refs/heads/skillgate/other/x",
        "HEAD:refs/heads/one HEAD:refs/heads/two",
    ] {
        world.refuses(&anything, &format!("{change}git push origin {refspec}"), "github.push-ref");
    }
    world.allows(PUSH, &format!("{change}{}", push("skillgate/s/kept")), &[SENT]);
    let rewrite = format!("{CLONE}{}git push -f origin HEAD:skillgate/s/kept", commit("echo 2 >>a.txt"));
    world.refuses(PUSH, &rewrite, "github.push-force");
    let amend = format!("{change}{}git commit -q --amend -m Better; git push -f origin HEAD:new", push("new"));
    world.allows(PUSH, &amend, &[SENT, SENT]);
    assert_eq!(world.github.git(HERE, &["log", "--format=%s", "main..new"]), "Better");
}

#[test]
fn every_commit_passes_the_checks_of_a_delivery_even_if_a_later_one_undoes_it() {
    let world = World::new();
    for start in ["", CLONE] {
        for (change, rule) in [
            ("mkdir .github; echo x >.github/ci.yml", "change.protected-path"),
            ("echo x >prod.env", "change.hidden-path"),
            ("ln -s /etc/passwd link", "change.link-escapes"),
            ("echo made-up-'github'-token-7c41e9 >key", "change.secret"),
        ] {
            let bash = format!("{start}{}git revert --no-edit HEAD >/dev/null\n{}", commit(change), push("x"));
            world.refuses(PUSH, &bash, rule);
        }
    }
    let message = format!("git commit -q --allow-empty -m made-up-'github'-token-7c41e9\n{}", push("x"));
    world.refuses(PUSH, &message, "github.secret");
}

#[test]
fn a_merge_a_submodule_and_a_history_of_its_own_are_refused() {
    let world = World::new();
    for bash in [
        "git reset -q --hard $(git commit-tree -m Undo -p HEAD~ -p HEAD 'HEAD~^{tree}')",
        "git reset -q --hard $(git commit-tree -m New 'HEAD^{tree}')",
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit -qm Sub",
    ] {
        world.refuses(PUSH, &format!("{CLONE}{bash}\n{}", push("x")), "github.push-history");
    }
    let stage = format!("{}git push https://github.com/acme/other HEAD:refs/heads/x", commit("echo 1 >>a.txt"));
    world.refuses("{ github: push, repos: [acme/other] }", &stage, "github.push-history");
}

#[test]
fn a_commit_that_github_holds_for_a_strangers_pull_request_is_not_made_a_branch() {
    let world = World::new();
    world.project.write(".github/ci.yml", "a stranger's\n").commit();
    world.github.publish(&world.project, HERE, "temporary");
    world.github.git(HERE, &["update-ref", "refs/pull/1/head", "temporary"]);
    world.github.git(HERE, &["branch", "-D", "temporary"]);
    let bash = format!("{CLONE}git fetch -q origin pull/1/head; git checkout -q FETCH_HEAD\n{}", push("x"));
    world.refuses(PUSH, &bash, "github.push-unreadable");
}

#[test]
fn a_large_push_starts_with_a_probe_and_is_held_to_the_limit_of_a_change() {
    let big = |name: &str| commit(&format!("head -c 1500000 /dev/urandom >{name}"));
    let world = World { settings: "limits: { change: 2MB }", ..World::new() };
    world.refuses(PUSH, &format!("{CLONE}{}{}{}", big("one"), big("two"), push("x")), "change.too-large");
    world.allows(PUSH, &format!("{CLONE}{}{}", big("one"), push("x")), &[SENT]);
    assert!(world.github.server.received().iter().any(|request| request.body == b"0000"));
    assert_eq!(world.github.git(HERE, &["cat-file", "-s", "x:one"]), "1500000");
}

#[test]
fn a_push_is_bounded_in_commits_files_and_bytes_under_a_cap_on_memory_and_time() {
    let world = World::new();
    let pushes = |bash: &str, branch: &str| {
        world.prepare(PUSH, &format!("{CLONE}{bash}\n{}", push(branch)));
        crate::limits::ends(&world.project, "run s")
    };
    let commits = |count| format!("for i in $(seq {count}); do git commit -q --allow-empty -m $i; done");
    let files = |count| {
        let lines = format!("seq -f \"100644 $(git rev-parse HEAD:a.txt)\tf%g\" {count}");
        format!("{lines} | git update-index --index-info; git commit -qm Many")
    };
    pushes(&commits(101), "x").exits(1).says("over 100 commits");
    pushes(&files(20_001), "x").exits(1).says("over 20000 files");
    pushes(&commit("truncate -s 130M zeros"), "x").exits(1).says("over 128 MiB");
    assert_eq!(world.github.changes(), [""; 0]);
    pushes(&commits(100), "commits").exits(0);
    pushes(&files(20_000), "files").exits(0);
    assert_eq!(world.github.changes(), [SENT, SENT]);
}

#[test]
fn a_runs_pushes_are_bounded_together_even_if_each_is_refused() {
    let (world, none) = (World::new(), "0".repeat(40));
    let bash = format!(
        r#"printf '0071{none} %s refs/heads/x\0 report-status0000PACK' $(git rev-parse HEAD) >/tmp/push
        truncate -s 60M /tmp/push
        for i in {{1..9}}; do
            secretcurl -sS -u 'x:{{GITHUB_TOKEN}}' -H 'Content-Type: application/x-git-receive-pack-request' \
                --data-binary @/tmp/push -o /dev/null https://github.com/acme/app.git/git-receive-pack || true
        done"#
    );
    world.prepare(PUSH, &bash);
    crate::limits::ends(&world.project, "run s").exits(0).says("over 512 MiB");
    assert_eq!(world.project.refusals(), [&["github.push-unreadable"; 8][..], &["github.push-too-large"]].concat());
    assert_eq!(world.github.changes(), [""; 0]);
}

#[test]
fn a_dry_run_checks_a_push_and_sends_none() {
    let world = World::new();
    world.prepare(PUSH, &(commit("echo 1 >>a.txt") + &push("x")));
    world.project.skillgate(&["run", "s", "--dry-run"]).exits(0).says("[effect.dry-run]");
    assert_eq!(world.github.changes(), [""; 0]);
}

#[test]
fn a_push_that_github_turns_down_is_recorded_as_failed() {
    let world = World::new();
    world.github.publish(&world.project, HERE, "x/y");
    world.run(PUSH, &(commit("echo 1 >>a.txt") + &push("x"))).exits(1).says("remote rejected");
    assert_eq!(world.project.record()["effects"][0]["outcome"], "failed");
}

#[test]
fn a_commit_cannot_show_a_hidden_file_by_naming_its_id() {
    let by_hand = |world: &World| {
        let (id, none) = (world.github.git(HERE, &["rev-parse", "main:customers/list.txt"]), "0".repeat(40));
        format!(
            r#"tree=$({{ git ls-tree HEAD; printf '100644 blob {id}\tcopy.txt\n'; }} | git mktree --missing)
            commit=$(git commit-tree -p HEAD -m Copy $tree)
            printf '0071{none} %s refs/heads/x\0 report-status0000' $commit >/tmp/push
            printf '%s\n' $commit $tree | git pack-objects -q --stdout >>/tmp/push
            secretcurl -sS -u 'x:{{GITHUB_TOKEN}}' -H 'Content-Type: application/x-git-receive-pack-request' \
                --data-binary @/tmp/push -o /tmp/report https://github.com/acme/app.git/git-receive-pack
            cat /tmp/report; grep -q 'ok refs' /tmp/report"#
        )
    };
    let (hiding, open) = (World::hiding(), World::new());
    hiding.refuses(PUSH, &by_hand(&hiding), "github.push-unreadable");
    open.allows(PUSH, &by_hand(&open), &[SENT]);
}
