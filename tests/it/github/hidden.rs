use super::*;

const KEYS: &str = "mode: write\nrequires: [GITHUB_TOKEN]\negress: [github]";

#[test]
fn a_read_that_could_show_a_hidden_file_is_refused_only_where_some_are_hidden() {
    let (hiding, open) = (World { keys: KEYS, ..World::hiding() }, World { keys: KEYS, ..World::new() });
    for bash in [
        "git fetch origin",
        "git clone https://github.com/acme/app /tmp/app",
        "api GET repos/acme/app/contents/customers/list.txt",
        "api GET repos/fork/app/git/trees/main",
        "api GET repositories/1/tarball",
        "secretcurl -sS -H 'Authorization: token %7BGITHUB_TOKEN%7D' https://api.github.com/repos/fork/copy/readme",
        "secretcurl -sS https://codeload.github.com/someone/app/zip/main",
        "api GET repos/acme/app/pulls/100/files",
        "api GET repos/acme/app/commits/main",
        "api GET 'search/code?q=name'",
        "secretcurl -sS -H 'Authorization: token {GITHUB_TOKEN}' -H 'Accept: application/vnd.github.diff' https://api.github.com/repos/acme/app/pulls/100",
        "secretcurl -sS https://raw.githubusercontent.com/Acme/app/refs/heads/main/Customers%2Flist.txt",
        "secretcurl -sS https://codeload.github.com/acme/app/tar.gz/main",
        "gql '{ node(id: \"x\") { ... on Blob { text } } }'",
    ] {
        hiding.refuses("", bash, "github.hidden-path");
        open.allows("", bash, &[]);
    }
}

#[test]
fn issues_other_repositories_and_visible_files_can_still_be_read() {
    let bash = "api GET repos/acme/app/issues; api GET 'repositories/1/pulls?page=2'; api GET repos/acme/app/pulls/100
        secretcurl -sS https://raw.githubusercontent.com/acme/app/main/a.txt; git clone -q https://github.com/acme/other /tmp/o";
    World { keys: KEYS, ..World::hiding() }.allows("", bash, &[]).says("a file's content");
}

#[test]
fn a_repository_that_cannot_be_told_from_this_one_is_not_read() {
    let world = World::hiding();
    world.refuses("", "api GET repos/acme/missing/contents/x", "github.unknown-target");
    world.project.git(&["remote", "remove", "origin"]);
    world.refuses("", "api GET repos/acme/other/contents/x", "github.hidden-path");
}

#[test]
fn a_committed_env_file_is_not_read_by_its_name() {
    let world = World::new();
    world.refuses("", "api GET repos/acme/app/contents/deploy/.env", "github.hidden-path");
    world.allows("", "api GET repos/acme/app/contents/deploy/.env.example", &[]);
}

#[test]
fn a_committed_env_file_is_not_reached_by_a_clone_or_a_diff_unless_the_operator_vouches_for_it() {
    let reads = ["git clone -q https://github.com/acme/app $(mktemp -d)", "api GET repos/acme/app/pulls/100/files"];
    let mut world = World::new();
    world.project.write("deploy/.env", "KEY=made-up\n");
    world.allows("", reads[0], &[]);
    world.project.commit();
    world.github.publish(&world.project, HERE, "main");
    for bash in reads {
        world.refuses("", bash, "github.hidden-path").says("deploy/.env").says("paths.share");
    }
    let push = "echo 1 >>a.txt; git commit -qam 'A change'; git push origin HEAD:refs/heads/x";
    world.allows("{ github: push }", push, &["POST /acme/app.git/git-receive-pack"]);
    world.settings = "paths: { share: [deploy] }";
    world.refuses("", reads[0], "github.hidden-path");
    world.settings = "paths: { share: [deploy/.env] }";
    world.allows("", &reads.join("\n"), &[]);
}

#[test]
fn an_env_file_that_is_only_in_the_history_or_on_another_branch_is_not_reached() {
    let clone = "git clone -q https://github.com/acme/app $(mktemp -d)";
    let mut world = World::new();
    let project = &world.project;
    project.git(&["checkout", "-qb", "side"]);
    project.write("deploy/.ENV.local", "KEY=made-up\n").commit().git(&["checkout", "-q", "main"]);
    world.allows("", clone, &[]);
    project.git(&["update-ref", "refs/remotes/origin/side", "side"]);
    world.refuses("", clone, "github.hidden-path").says("deploy/.ENV.local");

    project.git(&["update-ref", "-d", "refs/remotes/origin/side"]);
    project.write(".env", "KEY=made-up\n").commit().git(&["rm", "-q", ".env"]);
    project.commit();
    for bash in [clone, "api GET repos/acme/app/commits/main"] {
        world.refuses("", bash, "github.hidden-path").says("is or was committed");
    }
    world.allows("", "api GET repos/acme/app/issues", &[]);
    world.settings = "paths: { share: [.env] }";
    world.allows("", clone, &[]);
}

#[test]
fn a_clone_does_not_reach_past_a_grants_file_range() {
    let world = World::new();
    world.prepare("", "git clone -q https://github.com/acme/app /tmp/app; cat /tmp/app/customers/list.txt");
    let project = &world.project;
    project.config(&(project.read("skillgate.yml") + &crate::grants::signer(project, "key", &["-t", "ed25519"])));
    let run = |read| {
        crate::grants::issue(project, "s", &["--read", read]);
        project.skillgate(&["run", "s", "--grant", "../s.grant"])
    };
    run("**").exits(0).says("a customer's name");
    run("a.txt").exits(1).says("github.hidden-path").says("grant's range").never_says("a customer's name");
}
