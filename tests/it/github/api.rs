use super::*;
use crate::support::github::{CLONE_TOKEN, LOCKED};

macro_rules! cases {
    ($($name:ident: $action:literal, $route:literal, $body:literal;)+) => {$(
        #[test]
        fn $name() {
            World::new().holds($action, &format!("api {} '{}'", $route.replacen(" /", " ", 1), $body), $route);
        }
    )+};
}

cases! {
    a_comment_is_held_to_its_entry: "comment", "POST /repos/$R/issues/$N/comments", r#"{"body":"hi"}"#;
    a_label_is_held_to_its_entry: "label", "POST /repos/$R/issues/$N/labels", r#"{"labels":["bug"]}"#;
    a_new_issue_is_held_to_its_entry: "open-issue", "POST /repos/$R/issues", r#"{"title":"t","labels":[]}"#;
    closing_is_held_to_its_entry: "close", "PATCH /repos/$R/issues/$N", r#"{"state":"closed","state_reason":"completed"}"#;
    a_review_is_held_to_its_entry: "review", "POST /repos/$R/pulls/$N/reviews", r#"{"event":"COMMENT","body":"b"}"#;
    an_approval_is_held_to_its_entry: "approve", "POST /repos/$R/pulls/$N/reviews/5/events", r#"{"event":"APPROVE"}"#;
    a_new_pull_request_is_held_to_its_entry: "open-pr", "POST /repos/$R/pulls", r#"{"title":"t","head":"x","base":"main"}"#;
    a_merge_is_held_to_its_entry: "merge", "PUT /repos/$R/pulls/$N/merge", r#"{"merge_method":"squash"}"#;
    a_dispatch_is_held_to_its_entry: "dispatch", "POST /repos/$R/actions/workflows/ci.yml/dispatches", r#"{"ref":"main"}"#;
}

const ALL: &str =
    "{ github: comment }, { github: close }, { github: review }, { github: open-issue }, { github: merge }";
const ANYTHING: &str = r#"{ request: "POST api.github.com/**", kind: update }, { request: "PUT api.github.com/**", kind: update },
      { request: "PATCH api.github.com/**", kind: update }, { request: "DELETE api.github.com/**", kind: update }"#;

fn mutation(call: &str) -> String {
    format!("gql 'mutation {{ {call} {{ clientMutationId }} }}'")
}

#[test]
fn a_mutation_is_judged_by_where_its_ids_really_lead() {
    let world = World::new();
    let comment = |id: &str| mutation(&format!(r#"x: addComment(input: {{ subjectId: "{id}", body: "hi" }})"#));
    world.allows(ALL, &comment("I:acme/app#1"), &["addComment"]);
    world.refuses(ALL, &comment("I:acme/other#1"), "github.other-repository");
    world.refuses(ALL, &comment("nothing"), "github.unknown-target");
    let submit = |review: &str, event: &str| {
        let input =
            format!(r#"pullRequestId: "P:acme/app#100", pullRequestReviewId: "Review:{review}", event: {event}"#);
        mutation(&format!("submitPullRequestReview(input: {{ {input} }})"))
    };
    world.allows(ALL, &submit("acme/app#100", "COMMENT"), &["submitPullRequestReview"]);
    world.refuses(ALL, &submit("acme/other#100", "COMMENT"), "github.unknown-target");
    world.refuses(ALL, &submit("acme/app#100", "APPROVE"), "effect.not-listed").says("{ github: approve }");
}

#[test]
fn each_mutation_of_a_document_counts_and_a_default_hides_nothing() {
    let world = World::new();
    let one = r#"addComment(input: { subjectId: "I:acme/app#1", body: "hi" })"#;
    let two = mutation(&format!("a: {one} {{ clientMutationId }} b: {one}"));
    world.refuses(ALL, &two, "effect.max-per-run").says("{ github: comment, max-per-run: 2 }");
    world.allows("{ github: comment, max-per-run: 2 }", &two, &["addComment"]);
    let with_another = mutation(&format!(r#"{one} {{ clientMutationId }} deleteIssue(input: {{ issueId: "x" }})"#));
    world.refuses(ALL, &with_another, "github.more-than-named");
    let review = r#"gql 'mutation($e: PullRequestReviewEvent = APPROVE) { addPullRequestReview(input: { pullRequestId: "P:acme/app#100", event: $e }) { clientMutationId } }'"#;
    world.refuses(ALL, &format!("{review} '{{}}'"), "effect.not-listed");
    world.allows(ALL, &format!(r#"{review} '{{"e":"COMMENT"}}'"#), &["addPullRequestReview"]);
}

#[test]
fn a_request_that_does_more_than_its_name_is_refused() {
    let world = World::new();
    for bash in [
        r#"api PATCH repos/acme/app/issues/1 '{"state":"closed","title":"x"}'"#.to_owned(),
        r#"api PATCH repos/acme/app/pulls/100 '{"state":"closed","base":"release"}'"#.to_owned(),
        r#"api POST 'repos/acme/app/pulls/100/reviews?event=APPROVE' '{"body":"x"}'"#.to_owned(),
        r#"api POST repos/acme/app/pulls/100/reviews '{"event":"approve"}'"#.to_owned(),
        r#"api POST repos/acme/app/issues '{"title":"x","assignees":["someone"]}'"#.to_owned(),
        mutation(r#"updateIssue(input: { id: "I:acme/app#1", state: CLOSED, assigneeIds: [] })"#),
        mutation(r#"enablePullRequestAutoMerge(input: { pullRequestId: "P:acme/app#100" })"#),
    ] {
        world.refuses(ALL, &bash, "github.more-than-named");
    }
    let labelled = r#"api POST repos/acme/app/issues '{"title":"x","labels":["deploy"]}'"#;
    world.refuses(ALL, labelled, "effect.not-listed").says("{ github: label }");
    world.allows("{ github: open-issue }, { github: label }", labelled, &["POST /repos/acme/app/issues"]);
}

#[test]
fn github_gets_the_body_as_it_was_judged() {
    let world = World::new();
    let bash = r#"api POST repos/acme/app/pulls/100/reviews '{"event":"APPROVE","event":"COMMENT"}'"#;
    world.allows(ALL, bash, &["POST /repos/acme/app/pulls/100/reviews"]);
    assert_eq!(world.github.server.received().pop().unwrap().text(), r#"{"event":"COMMENT"}"#);
}

#[test]
fn only_trigger_holds_an_effect_to_the_issue_that_started_the_run() {
    let mut world = World::new();
    let (rule, comment) =
        ("{ github: comment, only-trigger: true }", |n| format!("api POST repos/acme/app/issues/{n}/comments {{}}"));
    world.refuses(rule, &comment(7), "github.not-the-trigger");
    let event = world.project.beside("event.json");
    std::fs::write(&event, r#"{"issue":{"number":7}}"#).unwrap();
    world.project.set("GITHUB_EVENT_PATH", event.display());
    world.allows(rule, &comment(7), &["POST /repos/acme/app/issues/7/comments"]);
    world.refuses(rule, &comment(8), "github.not-the-trigger").says("which is #7");
    world.refuses(rule, &mutation(r#"addComment(input: { subjectId: "I:acme/app#8" })"#), "github.not-the-trigger");
}

#[test]
fn this_repository_is_the_jobs_before_origins_and_in_any_case() {
    let mut world = World::new();
    world.project.set("GITHUB_REPOSITORY", "Acme/Other");
    world.allows(ALL, "api POST repos/ACME/other/issues/1/comments {}", &["POST /repos/ACME/other/issues/1/comments"]);
    world.refuses(ALL, "api POST repos/acme/app/issues/1/comments {}", "github.other-repository");
    assert_eq!(world.project.record()["permit"]["github"]["repository"], OTHER);
}

#[test]
fn a_request_entry_allows_what_has_no_name_and_loosens_no_named_one() {
    let world = World::new();
    world.allows(ANYTHING, r#"api PATCH repos/acme/app/issues/1 '{"title":"x"}'"#, &["PATCH /repos/acme/app/issues/1"]);
    let elsewhere = "api POST repos/acme/other/issues/1/comments {}";
    world.allows(ANYTHING, elsewhere, &["POST /repos/acme/other/issues/1/comments"]);
    world.refuses(&format!("{ANYTHING}, {{ github: comment }}"), elsewhere, "github.other-repository");
    world.refuses(ANYTHING, "api PUT repos/acme/app/pulls/100/merge", "effect.not-listed").says("{ github: merge }");
    world.refuses(ANYTHING, "api PUT repositories/1/pulls/100/merge", "github.more-than-named");
}

#[test]
fn no_entry_allows_a_way_round_the_checks_of_a_push() {
    let world = World::new();
    for bash in [
        "api PUT repos/acme/app/contents/a.txt {}".to_owned(),
        "api PUT REPOS/acme/app//Contents/a.txt {}".to_owned(),
        "api PUT repositories/1/contents/a.txt {}".to_owned(),
        "api POST repos/acme/app/git/commits {}".to_owned(),
        "api DELETE repos/acme/app/git/refs/heads%2Fx".to_owned(),
        "api POST repos/acme/app/merges {}".to_owned(),
        "api POST repos/acme/app/branches/a/b/rename {}".to_owned(),
        r#"api PATCH repos/acme/app '{"default_branch":"mine"}'"#.to_owned(),
        mutation("createCommitOnBranch(input: {})"),
        "gql 'mutation { ...F } fragment F on Mutation { x: updateRef(input: {}) { clientMutationId } }'".to_owned(),
    ] {
        world.refuses(ANYTHING, &bash, "github.unchecked-write");
    }
    world.refuses(ANYTHING, "api POST graphql '[]'", "effect.unreadable");
    world.allows(ANYTHING, r#"api PATCH repos/acme/app '{"description":"x"}'"#, &["PATCH /repos/acme/app"]);
}

#[test]
fn no_entry_allows_a_credential_to_be_made_or_read() {
    let world = World::new();
    for bash in [
        "api POST repos/acme/app/actions/runners/registration-token",
        "api POST app/installations/1/access_tokens",
        "api POST repos/acme/app/keys {}",
        "api GET copilot_internal/v2/token",
        "api GET repos/acme/app/secret-scanning/alerts",
        "api PATCH 'repos/acme/app/secret-scanning/alerts/1?hide_secret=true' {}",
        r#"gql '{ repository(owner: "acme", name: "app") { t: tempCloneToken } }'"#,
    ] {
        world.refuses(ANYTHING, bash, "github.credential");
    }
    let reads = "api GET 'repos/acme/app/secret-scanning/alerts?hide_secret=true' >/dev/null; api GET repos/acme/app";
    let described = world.allows("", reads, &[]).never_says(CLONE_TOKEN).json();
    assert_eq!([&described["full_name"], &described["temp_clone_token"]], [HERE, ""]);
}

#[test]
fn a_body_that_holds_a_secret_is_refused_however_json_spells_it() {
    let mut world = World::new();
    world.project.set("ANTHROPIC_API_KEY", "made-up-model-key-55d1");
    let comment = |body: &str| format!(r#"api POST repos/acme/app/issues/1/comments '{{"body":"see {body}"}}'"#);
    let token = format!("{}'p_'{}", "gh", "Zk3jQ9xW2mPv8RtY5nBc7LdF4hGs6JaE1uKo");
    for body in ["made-up-'model'-key-55d1", &token, &token.replace('Q', r"\u0051")] {
        world.refuses(ALL, &comment(body), "github.secret");
    }
    world.refuses(ALL, &comment("{GITHUB_TOKEN}"), "secret.wrong-place");
    world.allows(ALL, &comment("GITHUB_TOKEN"), &["POST /repos/acme/app/issues/1/comments"]);
}

#[test]
fn a_merge_is_sent_once_and_one_that_graphql_turns_down_has_failed() {
    let world = World::new();
    let merge = |number| mutation(&format!(r#"mergePullRequest(input: {{ pullRequestId: "P:acme/app#{number}" }})"#));
    let twice = format!("{0}\n{0}", merge(100));
    world.allows("{ github: merge, max-per-run: 2 }", &twice, &["mergePullRequest"]).says("[effect.already-sent]");
    world.run("{ github: merge }", &merge(LOCKED)).exits(1);
    assert_eq!(world.project.record()["effects"][0]["outcome"], "failed");
}

#[test]
fn the_sandbox_holds_a_placeholder_for_a_token_that_the_operator_names() {
    let settings = "secrets: { BOT_PAT: { hosts: [api.github.com, github.com], inject: [\"header:authorization\"] } }";
    let mut world = World { settings, keys: "mode: write\nrequires: [BOT_PAT, GH_GLOBAL?]", ..World::new() };
    world.project.set("BOT_PAT", TOKEN);
    world.prepare("", "true");
    // Reversed, since the runner would redact the token on its way out.
    let bash = "git fetch -q && { env; git config -l; git remote -v; } | rev";
    let seen: String = world.project.exec("s", bash).exits(0).stdout.chars().rev().collect();
    let basic = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("x-access-token:{TOKEN}"));
    assert!(!seen.contains(TOKEN) && !seen.contains(&basic), "{seen}");
    for line in ["GH_TOKEN={BOT_PAT}", "GITHUB_API_URL=https://api.github.com", "GITHUB_REPOSITORY=acme/app"] {
        assert!(seen.lines().any(|it| it == line), "{line}\n{seen}");
    }
}

#[test]
fn a_wrong_mix_of_keys_is_an_error_at_its_line() {
    let project = Project::new();
    project.script("s", "", "true");
    let check = |entry: &str| {
        project.config(&format!("skills:\n  s:\n    effects:\n      - {{ github: label }}\n      - {{ {entry} }}\n"));
        project.run("s")
    };
    for (entry, words) in [
        ("github: comment, mcp: a/b", "exactly one of"),
        ("max-per-run: 2", "exactly one of"),
        ("github: merge, kind: update", "leave out `kind`"),
        ("github: push, only-trigger: true", "leave out `only-trigger`"),
        ("github: push, repos: []", "`repos` is empty"),
        ("github: push, repos: [acme]", "OWNER/NAME"),
        ("github: coment", "unknown GitHub effect"),
        ("mcp: a/b", "needs a `kind`"),
        ("mcp: a/b, kind: send, repos: [a/b]", "with `github` alone"),
    ] {
        check(entry).exits(2).says(words).says("skillgate.yml:5:");
    }
    check("github: comment, repos: Acme/App, max-per-run: 3").exits(0).says("github.no-token");
    let shown = serde_json::json!({ "github": "comment", "kind": "update", "max-per-run": 3, "repos": [HERE] });
    assert_eq!(project.record()["permit"]["effects"][1], shown);
}
