//! Where the action gets its binary.

use super::*;

/// A release whose binary only says that it ran, and a `cargo` that makes one which says where and how it was built.
fn with_release(digest_of: &'static str) -> (Project, Server) {
    const RELEASED: &str = "#!/bin/sh\necho released\n";
    let server = Server::start(move |request| {
        let asset = format!("skillgate-{}-linux", std::env::consts::ARCH);
        let digest = hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, digest_of.as_bytes()));
        match request.path().strip_prefix(concat!(
            "/octo/skillgate/releases/download/v",
            env!("CARGO_PKG_VERSION"),
            "/"
        )) {
            Some("COMMIT") => Reply::ok(format!("{COMMIT}\n")),
            Some("SHA256SUMS") => Reply::ok(format!("{}  other\n{digest}  {asset}\n", "0".repeat(64))),
            Some(name) if name == asset => Reply::ok(RELEASED),
            _ => Reply::new(404, ""),
        }
    });
    let mut project = job("push", &json!({}));
    let cargo = r#"#!/bin/bash
        mkdir -p "${!#}/release"
        printf '#!/bin/sh\necho built in %s with [%s]\n' "$PWD" "$ACME_KEY" >"${!#}/release/skillgate"
        chmod +x "${!#}/release/skillgate""#;
    project.write(project.beside("bin/text"), cargo);
    // Made by another process: a file that this one has had open for writing may be busy while other tests fork.
    project.program("install").current_dir(project.beside("bin")).args(["text", "cargo"]).status().unwrap();
    project
        .set("PATH", format!("{}:/usr/bin:/bin", project.beside("bin").display()))
        .set("ACME_KEY", "made-up-acme-key");
    project.set("SKILLGATE_INPUT_BINARY", "").set("GITHUB_SERVER_URL", server.url());
    project.set("SKILLGATE_ACTION_REPOSITORY", "octo/skillgate").set("SKILLGATE_ACTION_REF", COMMIT);
    (project, server)
}

#[test]
fn the_binary_is_the_release_of_the_pinned_commit_or_else_a_build_of_it() {
    let (mut project, _server) = with_release("#!/bin/sh\necho released\n");
    let built = format!("built in {SOURCE} with []");
    step(&project, &[]).exits(0).prints("released\n");
    step(&project, &[("VERSION", "source")]).exits(0).says(&built);
    step(&project, &[("VERSION", "99.0.0")]).exits(3).says("v99.0.0 could not be downloaded");
    step(&project, &[("VERSION", "../../other")]).exits(3).says("must be like 1.2.3");
    project.set("SKILLGATE_ACTION_REF", "f".repeat(40));
    step(&project, &[]).exits(0).says(&built);
    step(&project, &[("VERSION", env!("CARGO_PKG_VERSION"))]).exits(0).prints("released\n");
    project.set("SKILLGATE_ACTION_REPOSITORY", "octo/unreleased");
    step(&project, &[]).exits(0).says(&built);
}

#[test]
fn a_download_that_differs_from_its_digest_is_never_run() {
    let (project, _server) = with_release("other bytes");
    step(&project, &[]).exits(3).says("does not match its digest").never_says("released").never_says("built in");
}
