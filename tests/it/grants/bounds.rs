//! What a grant leaves of a run, and for how long.

use std::sync::Arc;

use super::*;

#[test]
fn a_run_has_only_the_hosts_secrets_tools_and_mode_that_its_grant_names() {
    const KEY: &str = "k3y-0f-the-acme-service";
    let server = Server::start(|_| Reply::ok(format!("page {KEY}")));
    let hosts = server.hosts(&["a.test", "b.test", "c.test"]);
    let mut project =
        trusting(&format!("secrets: {{ ACME: {{ hosts: [a.test], inject: [\"header:k\"] }} }}\nhosts:\n{hosts}"));
    project.set("ACME", KEY).script("job", "mode: write\negress: b.test\nrequires: ACME?", "true");
    let exec = |script| project.skillgate(&["exec", "job", "--grant", "..", "--", "bash", "-c", script]);
    let succeeds = |script| exec(script).never_says(KEY).code == Some(0);
    let attempts = [
        "secretcurl -f https://b.test/",
        "secretcurl -f -H 'k: {ACME}' https://a.test/",
        "touch file",
        "secretcurl -f https://c.test/",
    ];
    for (flags, allowed) in [
        (&[][..], [true, true, true, false]),
        (&["--hosts", "a.test,c.test"], [false, true, true, false]),
        (&["--secrets"], [true, false, true, false]),
        (&["--mode", "read-only"], [true, true, false, false]),
    ] {
        issue(&project, "job", flags);
        assert_eq!(attempts.map(succeeds), allowed, "{flags:?}");
    }
    issue(&project, "job", &["--tools", "Read"]);
    exec("true").exits(125).says("grant.exceeded");
    run(&project).exits(3).says("the tool Bash");
    project.script("job", "requires: ACME", "true");
    issue(&project, "job", &["--secrets"]);
    run(&project).exits(3).says("the secret ACME");
}

#[test]
fn the_file_range_bounds_what_is_staged_and_what_may_change() {
    let project = trusting("paths: { share: [cache, docs/built] }");
    project.script(
        "job",
        "mode: write",
        "cat docs/a docs/built/b; cat src/c cache/d || true; git log -p; echo new >\"$var\"",
    );
    project.write(".gitignore", "cache\nbuilt\n").write("docs/a", "one\n").write("docs/built/b", "two\n");
    project.write("src/c", "unseen").write("cache/d", "unseen").commit();
    issue(&project, "job", &["--read", "docs", "--write", "docs/*.md"]);
    let write = |path| project.skillgate(&["run", "job", "--grant", "..", "--var", path]).never_says("unseen");
    write("docs/new.md").exits(0).says("one\ntwo\n");
    assert_eq!(project.read("docs/new.md"), "new\n");
    for path in ["docs/a", "top.md"] {
        write(path).exits(3).says("change.outside-grant");
    }
    assert!(project.read("docs/a") == "one\n" && !project.path("top.md").exists());
}

const EFFECTS: &str = "skills:\n  job:\n    effects:
      - { request: POST a.test/*, kind: update, max-per-run: 5 }
      - { request: POST a.test/pay, kind: pay, max-per-run: 2 }\n";

fn posts(server: &Server) -> Vec<String> {
    server.received().iter().filter(|request| request.method == "POST").map(|request| request.target.clone()).collect()
}

#[test]
fn an_irreversible_effect_needs_its_kind_named_and_never_passes_under_a_wider_entry() {
    let server = Server::start(|_| Reply::ok(""));
    let project = trusting(&format!("{EFFECTS}hosts:\n{}", server.hosts(&["a.test"])));
    project.script("job", "", "for to in note pay?1 pay?2; do secretcurl -d x \"https://a.test/$to\" || true; done");
    let sent = || {
        let before = posts(&server).len();
        run(&project).exits(0);
        posts(&server).split_off(before)
    };
    issue(&project, "job", &["--no-effects"]);
    assert_eq!(sent(), [""; 0]);
    issue(&project, "job", &[]);
    assert_eq!(sent(), ["/note"]);
    issue(&project, "job", &["--allow", "pay"]);
    assert_eq!(sent(), ["/note", "/pay?1", "/pay?2"]);
    sign_again(&project, "grant@skillgate", |text| text.replace("max-per-run: 2", "max-per-run: 1"));
    assert_eq!(sent(), ["/note", "/pay?1"]);
    sign_again(&project, "grant@skillgate", |text| text.replace("- pay\n", "- send\n"));
    assert_eq!(sent(), ["/note"]);
    project.skillgate(&["grant", "issue", "job", "--key", "../key", "--allow", "deploy"]).exits(2);
}

#[test]
fn a_grant_that_ends_during_a_run_stops_its_effects_its_notifications_and_its_delivery() {
    type Ending = fn(&Project);
    let endings: [(&str, Ending); 5] = [
        ("", |_| {}),
        ("grant.revoked", |project| drop(project.skillgate(&["grant", "revoke", "../job.grant"]).exits(0))),
        ("grant.revoked", |project| {
            let id = &project.skillgate(&["grant", "show", "../job.grant", "--json"]).json()["grant"]["id"];
            project.config(&format!("{}  revoked: [{id}]\n", project.read("skillgate.yml")));
        }),
        ("grant.untrusted-signer", |project| _ = project.config("")),
        ("grant.unchecked", |project| _ = project.write(".skillgate/state/grants/all.json", "torn")),
    ];
    for ((rule, end), to) in endings.into_iter().zip(["note", "note", "pay", "note", "pay"]) {
        let shared = Arc::new(std::sync::OnceLock::<Project>::new());
        let held = Arc::downgrade(&shared);
        let server = Server::start(move |request| {
            if request.path() == "/now" {
                end(held.upgrade().unwrap().get().unwrap());
            }
            Reply::ok("ok")
        });
        let mut project = trusting(&format!("{EFFECTS}hosts:\n{}", server.hosts(&["a.test", "hooks.slack.com"])));
        project.set("SLACK_WEBHOOK_URL", "https://hooks.slack.com/services/T0/B0/made0up0for0a0test");
        let project = shared.get_or_init(|| project);
        let script = format!(
            "echo x >file; curl -s https://a.test/now; notify hello || true; secretcurl -d x https://a.test/{to} || true"
        );
        project.script("job", "mode: write\negress: a.test", &script);
        issue(project, "job", &["--allow", "pay"]);
        let stands = rule.is_empty();
        run(project).exits(if stands { 0 } else { 3 }).says(rule);
        assert_eq!(
            (posts(&server).len(), project.path("file").exists()),
            (if stands { 2 } else { 0 }, stands),
            "{rule}"
        );
    }
}

#[test]
fn a_grant_that_expires_during_a_run_stops_its_delivery() {
    let project = trusting("");
    project.script("job", "mode: write", "echo x >file; while (($(date +%s) <= var)); do sleep 0.2; done");
    // On a loaded machine a grant can expire before its run begins.
    for life in ["2s", "8s", "30s"] {
        issue(&project, "job", &["--expires-in", life]);
        let shown = project.skillgate(&["grant", "show", "../job.grant", "--json"]).json();
        let end = shown["grant"]["expires"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
        project.skillgate(&["run", "job", "--grant", "..", "--var", &end.to_string()]).exits(3).says("grant.expired");
        if !project.record()["grant"].is_null() {
            break;
        }
    }
    assert!(project.run_file("change.patch").contains("+x") && !project.path("file").exists());
}
