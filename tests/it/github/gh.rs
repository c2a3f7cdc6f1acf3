use super::*;

fn world() -> World {
    let mut world = World::new();
    GitHub::install_gh(&mut world.project);
    world
}

macro_rules! cases {
    ($($name:ident: $action:literal, $bash:literal => $change:literal;)+) => {$(
        #[test]
        #[ignore = "needs gh"]
        fn $name() {
            world().holds($action, $bash, $change);
        }
    )+};
}

cases! {
    a_comment_is_held_to_its_entry: "comment", "gh issue comment $N -R $R -b hello" => "addComment";
    a_label_is_held_to_its_entry: "label", "gh issue edit $N -R $R --add-label bug" => "addLabelsToLabelable";
    a_new_label_is_held_to_its_entry: "label", "gh label create n$N -R $R" => "POST /repos/$R/labels";
    a_pull_requests_label_is_held_to_its_entry: "label", "gh pr edit 10$N -R $R --add-label bug" => "addLabelsToLabelable";
    a_new_issue_is_held_to_its_entry: "open-issue", "gh issue create -R $R -t title -b body" => "createIssue";
    closing_an_issue_is_held_to_its_entry: "close", "gh issue close $N -R $R" => "closeIssue";
    closing_a_pull_request_is_held_to_its_entry: "close", "gh pr close 10$N -R $R" => "closePullRequest";
    a_review_is_held_to_its_entry: "review", "gh pr review 10$N -R $R --comment -b fine" => "addPullRequestReview";
    an_approval_is_held_to_its_entry: "approve", "gh pr review 10$N -R $R --approve" => "addPullRequestReview";
    a_new_pull_request_is_held_to_its_entry: "open-pr", "gh pr create -R $R -H topic -t title -b body" => "createPullRequest";
    a_merge_is_held_to_its_entry: "merge", "gh pr merge 10$N -R $R --squash" => "mergePullRequest";
    a_dispatch_is_held_to_its_entry: "dispatch", "gh workflow run ci.yml -R $R -f n=$N" => "POST /repos/$R/actions/workflows/7/dispatches";
    gh_api_is_held_to_the_same_entries: "comment", "gh api repos/$R/issues/$N/comments -f body=hi" => "POST /repos/$R/issues/$N/comments";
}

#[test]
#[ignore = "needs gh"]
fn reads_need_no_entry_and_no_set_up() {
    let bash =
        "gh auth status; gh pr list; gh issue list; gh pr diff 100; gh api 'repos/{owner}/{repo}' --jq .full_name";
    world().allows("", bash, &[]).says("100\tA title").says("1\tOPEN\tA title").says("+b").says("acme/app\n");
}

#[test]
#[ignore = "needs gh"]
fn a_review_cannot_approve_nor_closing_change_a_title() {
    let world = world();
    world.refuses("{ github: review }", "gh pr review 100 --approve", "effect.not-listed").says("{ github: approve }");
    world.refuses(
        "{ github: close }",
        "gh api -X PATCH repos/acme/app/issues/1 -f state=closed -f title=x",
        "github.more-than-named",
    );
}

#[test]
#[ignore = "needs gh"]
fn a_branch_made_in_the_stage_becomes_a_pull_request() {
    let world = world();
    let bash = "git checkout -qb topic; echo new >>a.txt; git commit -qam 'Add a line'; git push -u origin topic; gh pr create --fill";
    let changes = ["POST /acme/app.git/git-receive-pack", "createPullRequest"];
    world.allows("{ github: push }, { github: open-pr }", bash, &changes).says("/pull/101");
    let input = world.github.server.received().pop().unwrap().json()["variables"]["input"].clone();
    assert_eq!([&input["title"], &input["headRefName"], &input["baseRefName"]], ["Add a line", "topic", "main"]);
    assert_eq!(world.github.git(HERE, &["diff", "--name-status", "main...topic"]), "M\ta.txt");
}

#[test]
#[ignore = "needs gh"]
fn another_repository_is_cloned_changed_and_proposed_with_aeons_token() {
    let mut world = World { keys: "mode: write\nrequires: [GH_GLOBAL]", ..world() };
    world.project.set("GH_GLOBAL", TOKEN).set("GITHUB_TOKEN", "the-jobs-own-token-19");
    let bash = "gh repo clone acme/other /tmp/w; cd /tmp/w; git checkout -b feat/x; echo x >x.txt; git add -A
        git commit -m 'feat: x'; git push -u origin feat/x; gh pr create -R acme/other --title x --body y";
    let effects = "{ github: push, repos: [acme/*] }, { github: open-pr, repos: [acme/*] }";
    world.allows(effects, bash, &["POST /acme/other.git/git-receive-pack", "createPullRequest"]);
    assert_eq!(world.github.git(OTHER, &["diff", "--name-status", "main...feat/x"]), "A\tx.txt");
}

#[test]
#[ignore = "needs gh"]
fn a_command_that_makes_several_changes_needs_an_entry_for_each() {
    let world = world();
    for (first, second, bash, changes) in [
        ("comment", "close", "gh issue close 1 -c bye", ["addComment", "closeIssue"]),
        ("open-pr", "label", "gh pr create -H topic -t t -b b -l bug", ["createPullRequest", "updatePullRequest"]),
    ] {
        let wanted = format!("{{ github: {second} }}");
        world.refuses_after(1, &format!("{{ github: {first} }}"), bash, "effect.not-listed").says(&wanted);
        world.allows(&format!("{{ github: {first} }}, {wanted}"), bash, &changes);
    }
    world.allows("{ github: open-issue }, { github: label }", "gh issue create -t t -b b -l bug", &["createIssue"]);
}

#[test]
#[ignore = "needs gh"]
fn gh_holds_only_a_placeholder() {
    let world = world();
    world.prepare("", "true");
    // Reversed, since the runner would redact the token on its way out.
    world.project.exec("s", "gh auth token | rev").exits(0).prints("}NEKOT_BUHTIG{\n");
}

#[test]
#[ignore = "needs gh"]
fn a_server_of_ones_own_gets_the_token_in_place_of_github_com() {
    let mut world = world();
    world.project.set("GITHUB_SERVER_URL", "https://git.corp.test").set("GITHUB_REPOSITORY", HERE);
    let run = |bash| {
        world.prepare("{ github: comment }", bash);
        let hosts = format!("hosts:\n{}", world.github.server.hosts(&["git.corp.test"]));
        world.project.config(&world.project.read("skillgate.yml").replace("hosts:\n", &hosts)).run("s")
    };
    run("git fetch; gh issue comment 1 -b hi").exits(0);
    run("gh issue close 1").exits(1).says("{ github: close }");
    run("api GET user").exits(1).says("[broker.host-not-allowed]");
    assert_eq!(world.github.changes(), ["addComment"]);
}
