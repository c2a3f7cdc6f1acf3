//! Signing against a loopback Sigstore, and verifying with gh, cosign and our own command.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::sigstore::{Stack, forward};
use crate::support::{self, Ended, Project, Received, Reply, Server};

const REQUEST_TOKEN: &str = "made-up-oidc-request-token-71c2";
const JOB_TOKEN: &str = "made-up-job-token-90ab3f";
const WORKFLOW: &str = "https://github.com/octo/demo/.github/workflows/run.yml@refs/heads/main";
const PUBLIC_HOSTS: [&str; 3] = ["fulcio.sigstore.dev", "rekor.sigstore.dev", "timestamp.sigstore.dev"];
const GITHUB_HOSTS: [&str; 4] = ["fulcio.githubapp.com", "timestamp.githubapp.com", "api.github.com", "oidc.test"];

fn attested() -> Project {
    let project = Project::new();
    project.script("digest", "attest: true\negress: api.example.com", "echo the digest").commit();
    project
}

/// A job in which every service's name leads to one loopback server, which passes Sigstore's part on to the stack.
struct Job {
    project: Project,
    server: Server,
    stack: Stack,
}

impl Job {
    fn new(visibility: &str, config: &str) -> Self {
        Self::with_faults(visibility, config, |_| None)
    }

    fn with_faults(
        visibility: &str,
        config: &str,
        fault: impl Fn(&Received) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        let mut project = attested();
        let stack = Stack::start(&project, visibility);
        let port = stack.port;
        let server = Server::start(move |request| {
            fault(request).unwrap_or_else(|| match request.header("host") {
                _ if is_probe(request) => Reply::json(422, &json!({ "message": "Invalid request" })),
                Some(host) if host.starts_with("api.github.com") => Reply::json(201, &json!({ "id": 1 })),
                _ => forward(port, request),
            })
        });
        project.config(&format!("{config}\nhosts:\n{}{}", server.hosts(&PUBLIC_HOSTS), server.hosts(&GITHUB_HOSTS)));
        project.set("GITHUB_TOKEN", JOB_TOKEN).set("ACTIONS_ID_TOKEN_REQUEST_TOKEN", REQUEST_TOKEN);
        project.set("ACTIONS_ID_TOKEN_REQUEST_URL", "https://oidc.test/token?api-version=2.0").commit();
        Self { project, server, stack }
    }

    fn root(&self) -> String {
        self.stack.root.display().to_string()
    }

    fn file(&self, name: &str) -> String {
        self.project.run_dirs().last().unwrap().join(name).display().to_string()
    }

    fn bundle(&self) -> String {
        self.file("attestation.sigstore.json")
    }

    fn hosts_posted_to(&self) -> Vec<String> {
        let posts = self.server.received().into_iter().filter(|request| request.method == "POST" && !is_probe(request));
        posts.map(|request| request.header("host").unwrap().to_owned()).collect()
    }

    fn verify(&self, file: &str, more: &[&str]) -> Ended {
        let repository: &[&str] = if more.contains(&"--repo") { &[] } else { &["--repo", "octo/demo"] };
        let fixed = ["attestation", "verify", file, "--bundle", &self.bundle(), "--trusted-root", &self.root()];
        self.project.skillgate(&[&fixed, repository, more].concat())
    }

    fn gh(&self, file: &str, repository: &str) -> Ended {
        let mut gh = super::action::offline(&self.project, "gh");
        gh.args(["attestation", "verify", file, "--repo", repository, "--bundle", &self.bundle()]);
        gh.args(["--custom-trusted-root", &self.root()]).env_remove("GITHUB_TOKEN").output().unwrap().into()
    }

    fn cosign(&self, file: &str, more: &[&str]) -> Ended {
        let mut cosign = super::action::offline(&self.project, "cosign");
        cosign.args(["verify-blob-attestation", "--bundle", &self.bundle(), "--trusted-root", &self.root()]);
        cosign.args(["--type", "slsaprovenance1", "--certificate-identity", WORKFLOW]).args(more);
        cosign.args(["--certificate-oidc-issuer", "https://token.actions.githubusercontent.com", file]);
        cosign.output().unwrap().into()
    }
}

/// Whether it only asks if the job may store attestations.
fn is_probe(request: &Received) -> bool {
    request.path().ends_with("/attestations") && request.body == b"{}"
}

#[test]
fn without_an_oidc_token_an_attested_skill_is_blocked_before_it_starts() {
    let project = attested();
    project.run("digest").exits(3).says("attest.no-identity").says("--dry-run").never_says("the digest");
    project.skillgate(&["run", "digest", "--dry-run"]).exits(0).prints("the digest\n");
    project.config("skills: { digest: { attest: false } }").run("digest").exits(0).prints("the digest\n");
}

#[test]
fn a_refused_oidc_request_blocks_the_run_and_shows_no_token() {
    let server = Server::start(|request| Reply::json(403, &json!({ "message": request.header("authorization") })));
    let mut project = attested();
    project.set("ACTIONS_ID_TOKEN_REQUEST_URL", server.url()).set("ACTIONS_ID_TOKEN_REQUEST_TOKEN", REQUEST_TOKEN);
    project.skillgate(&["run", "digest", "--dry-run"]).exits(0);
    assert!(server.received().is_empty());
    project.run("digest").exits(3).says("403 Forbidden").never_says(REQUEST_TOKEN).never_says("the digest");
    project.assert_never_stored(REQUEST_TOKEN);
    assert_eq!(server.received().iter().map(|request| &*request.target).collect::<Vec<_>>(), ["/?audience=sigstore"]);
}

#[test]
fn verify_says_what_is_wrong_with_its_inputs() {
    let project = Project::new();
    project.write("out.md", "text").write("bad.json", "<html>").write("empty.json", "{}");
    let verify = |more: &[&str]| project.skillgate(&[&["attestation", "verify", "out.md", "--repo"], more].concat());
    verify(&["octo", "--bundle", "bad.json"]).exits(2).says("is not OWNER/REPO");
    verify(&["octo/demo", "--bundle", "none.json"]).exits(2).says("cannot read");
    verify(&["octo/demo", "--bundle", "bad.json"]).exits(1).says("attest.bad-bundle");
    verify(&["octo/demo", "--bundle", "empty.json"]).exits(1).says("attest.bad-bundle");
    verify(&["octo/demo", "--bundle", "empty.json", "--trusted-root", "bad.json"]).exits(2).says("attest.bad-root");
}

#[test]
#[ignore = "needs gh, cosign and the loopback Sigstore"]
fn gh_and_cosign_accept_a_runs_bundle_and_reject_a_changed_byte() {
    let public = [&PUBLIC_HOSTS[..], &["api.github.com"]].concat();
    let unlogged = ["--insecure-ignore-tlog", "--insecure-ignore-sct", "--use-signed-timestamps"];
    for (visibility, hosts, flags) in [("public", &public[..], &[][..]), ("private", &GITHUB_HOSTS[..3], &unlogged)] {
        let job = Job::new(visibility, "");
        job.project.run("digest").exits(0).prints("the digest\n");
        assert_eq!(job.hosts_posted_to(), hosts);
        let stored = job.server.received().pop().unwrap();
        assert_eq!(stored.target, "/repos/octo/demo/attestations");
        assert_eq!(stored.header("authorization").unwrap(), format!("Bearer {JOB_TOKEN}"));
        assert_eq!(stored.json()["bundle"], serde_json::from_str::<Value>(&job.project.read(job.bundle())).unwrap());
        assert_eq!(stored.json()["bundle"]["mediaType"], "application/vnd.dev.sigstore.bundle.v0.3+json");

        for file in [job.file("output.md"), job.file("run.json")] {
            job.gh(&file, "octo/demo").exits(0);
            job.cosign(&file, flags).exits(0);
            assert_eq!(job.verify(&file, &["--json"]).exits(0).json()["logged"], visibility == "public");
        }
        job.project.write("changed.md", "the digesT\n");
        job.gh("changed.md", "octo/demo").exits(1);
        job.cosign("changed.md", flags).exits(1);
        job.verify("changed.md", &[]).exits(1).says("attest.not-verified");
        job.gh(&job.file("output.md"), "octo/other").exits(1);
        job.verify(&job.file("output.md"), &["--repo", "octo/other"]).exits(1).says("attest.wrong-repository");
    }
}

#[test]
#[ignore = "needs the loopback Sigstore"]
fn verify_prints_only_what_was_signed() {
    let job = Job::new("public", "");
    let (project, started_by) = (&job.project, "a".repeat(40));
    project.run("digest").exits(0);
    let record = project.record();
    project.write("copy.md", "the digest\n");
    let run = &job.verify("copy.md", &["--json"]).exits(0).json()["run"];
    assert_eq!(
        [&run["skill"], &run["commit"], &run["permit"]],
        [&record["skill"], &record["commit"], &record["permit"]]
    );
    job.verify("copy.md", &[]).says("skills/digest/SKILL.md").says(&started_by).says("api.example.com");

    for workflow in ["run.yml", ".github/workflows/run.yml@refs/heads/main", "octo/demo/.github/workflows/run.yml"] {
        job.verify("copy.md", &["--workflow", workflow, "--commit", &started_by]).exits(0);
    }
    for workflow in ["run", "other.yml", "run.yml@refs/heads/mai", "octo/other/.github/workflows/run.yml"] {
        job.verify("copy.md", &["--workflow", workflow]).exits(1).says("attest.wrong-workflow");
    }
    job.verify("copy.md", &["--commit", &"b".repeat(40)]).exits(1).says("attest.wrong-commit");

    assert_eq!(job.verify(&job.file("output.md"), &["--json"]).json()["record_checked"], true);
    project.write(job.file("run.json"), project.run_file("run.json").replace("read-only", "write"));
    job.verify(&job.file("output.md"), &[]).exits(1).says("attest.record-changed");

    let mut bundle: Value = serde_json::from_str(&project.read(job.bundle())).unwrap();
    bundle["verificationMaterial"]["tlogEntries"] = json!([]);
    project.write(job.bundle(), bundle.to_string());
    job.verify("copy.md", &[]).exits(1).says("attest.not-verified");
}

#[test]
#[ignore = "needs the loopback Sigstore"]
fn verify_fetches_bundles_from_github_and_keeps_the_token_from_their_storage() {
    let mut job = Job::new("private", "");
    job.project.run("digest").exits(0);
    let packed = snap::raw::Encoder::new().compress_vec(job.project.read(job.bundle()).as_bytes()).unwrap();
    let storage = Server::start(move |_| Reply::ok(&packed));
    let listed = json!({ "attestations": [{ "bundle": {} }, { "bundle": null, "bundle_url": storage.url() }] });
    let path =
        format!("/repos/octo/demo/attestations/sha256:{}", job.project.record()["output"]["sha256"].as_str().unwrap());
    let api = Server::start(move |request| Reply::json(if request.path() == path { 200 } else { 404 }, &listed));
    job.project.set("GITHUB_API_URL", api.url()).write("copy.md", "the digest\n").write("other.md", "other");
    let verify = |file| {
        job.project.skillgate(&["attestation", "verify", file, "--repo", "octo/demo", "--trusted-root", &job.root()])
    };
    verify("copy.md").exits(0).says("a timestamp authority").says("skills/digest/SKILL.md");
    assert_eq!(storage.received()[0].header("authorization"), None);
    verify("other.md").exits(1).says("attest.not-found");
}

#[test]
#[ignore = "needs the loopback Sigstore"]
fn verify_finds_a_run_among_many_that_printed_the_same_bytes() {
    let mut job = Job::new("private", "");
    let [(early, output), (late, _)] = [(); 2].map(|()| {
        job.project.run("digest").exits(0);
        (serde_json::from_str::<Value>(&job.project.read(job.bundle())).unwrap(), job.file("output.md"))
    });
    let shared = job.project.record()["output"]["sha256"].as_str().unwrap().to_owned();
    let api = Server::start(move |request| {
        let page = |bundle: &Value| Reply::json(200, &json!({ "attestations": [{ "bundle": bundle }] }));
        match request.path().ends_with(&shared) {
            true if request.target.ends_with("after=x") => page(&late),
            true => page(&json!({})).header("link", "<https://elsewhere.test/?after=x>; rel=\"next\""),
            false => page(&early),
        }
    });
    job.project.set("GITHUB_API_URL", api.url()).write("copy.md", "the digest\n");
    let verify = |file, commit: &str| {
        let (root, commit) = (job.root(), commit.repeat(40));
        let options = ["--repo", "octo/demo", "--trusted-root", &root, "--commit", &commit, "--json"];
        job.project.skillgate(&[&["attestation", "verify", file], &options[..]].concat())
    };
    assert_eq!(verify(&output, "a").exits(0).json()["record_checked"], true);
    assert_eq!(api.received().len(), 1);
    assert_eq!(verify("copy.md", "a").exits(0).json()["run"]["id"], job.project.record()["id"]);
    verify("copy.md", "b").exits(1);
}

#[test]
fn verify_asks_the_servers_own_api_and_stops_at_the_tenth_page() {
    let link = "<https://git.test/?after=x>; rel=\"next\"";
    let server = Server::start(move |_| Reply::json(200, &json!({ "attestations": [] })).header("link", link));
    let mut project = Project::new();
    project.config(&format!("hosts:\n{}", server.hosts(&["git.test", "api.github.com"]))).write("out.md", "text");
    project.set("GITHUB_SERVER_URL", "https://git.test").set("GITHUB_TOKEN", JOB_TOKEN);
    project.skillgate(&["attestation", "verify", "out.md", "--repo", "o/r"]).exits(1).says("attest.not-found");
    let is_own = |it: &Received| it.header("host") == Some("git.test") && it.path().starts_with("/api/v3/repos/o/r/");
    assert_eq!(Vec::from_iter(server.received().iter().map(is_own)), [true; 10]);
}

#[test]
#[ignore = "needs the loopback Sigstore"]
fn confidential_data_in_a_public_repository_stays_out_of_the_public_log() {
    let mut job = Job::new("public", "data-class: confidential");
    job.project.run("digest").exits(0);
    assert_eq!(job.hosts_posted_to(), GITHUB_HOSTS[..3]);

    let own = job.server.url();
    job.project.set("SKILLGATE_FULCIO_URL", &own).set("SKILLGATE_REKOR_URL", &own).set("SKILLGATE_TSA_URL", &own);
    job.project.run("digest").exits(0);
    assert_eq!(job.hosts_posted_to()[3..5], [job.server.address.to_string(), job.server.address.to_string()]);
    assert!(job.server.received().iter().all(|request| !request.path().contains("/log/")));
}

#[test]
#[ignore = "needs the loopback Sigstore"]
fn a_passing_fault_of_each_service_is_retried() {
    let paths = ["/token", "/signingCert", "/entries", "/attestations"];
    let calls = paths.map(|_| AtomicUsize::new(0));
    let job = Job::with_faults("public", "", move |request| {
        let index = paths.iter().position(|path| request.path().ends_with(path) && !is_probe(request))?;
        (calls[index].fetch_add(1, Ordering::SeqCst) == 0).then(|| Reply::new(503, "busy"))
    });
    job.project.run("digest").exits(0);
    job.verify(&job.file("output.md"), &[]).exits(0);
}

#[test]
#[ignore = "needs the loopback Sigstore"]
fn when_signing_or_storing_fails_the_run_fails_and_keeps_its_output() {
    for (path, rule) in [("/signingCert", "attest.sign-failed"), ("/attestations", "attest.store-failed")] {
        let job = Job::with_faults("public", "", move |request| {
            let sent = serde_json::from_slice::<Value>(&request.body).unwrap_or_default();
            let echo = format!("{} {:?}", sent["credentials"], request.header("authorization"));
            (request.path().ends_with(path) && !is_probe(request)).then(|| Reply::new(403, echo))
        });
        // The stack's tokens end in this signature.
        job.project
            .run("digest")
            .exits(1)
            .says(rule)
            .says("[redacted:")
            .never_says("dW5zaWduZWQ")
            .never_says(JOB_TOKEN);
        assert_eq!(
            (job.project.run_file("output.md"), &job.project.record()["status"]),
            ("the digest\n".into(), &json!("failed"))
        );
        assert!(!job.project.path(job.bundle()).exists());
        let is_try = |request: &Received| request.path().ends_with(path) && !is_probe(request);
        assert_eq!(job.server.received().into_iter().filter(is_try).count(), 1);
    }
}

#[test]
#[ignore = "needs the loopback Sigstore"]
fn a_job_that_may_not_store_attestations_is_blocked_before_the_skill_starts() {
    let answering = |status| {
        let job = Job::with_faults("public", "", move |request| is_probe(request).then(|| Reply::new(status, "")));
        job.project.run("digest")
    };
    answering(403).exits(3).says("attest.may-not-store").says("attestations: write").never_says("the digest");
    answering(503).exits(0).prints("the digest\n");
}

#[test]
fn verify_asks_for_current_roots_unless_it_is_offline() {
    let server = Server::start(|request| match request.path().contains("/attestations/") {
        true => Reply::json(200, &json!({ "attestations": [{ "bundle": {} }] })),
        false => Reply::new(404, ""),
    });
    let (project, hosts) = (Project::new(), ["api.github.com", "tuf-repo-cdn.sigstore.dev", "tuf-repo.github.com"]);
    project.config(&format!("hosts:\n{}", server.hosts(&hosts))).write("out.md", "text").write("bundle.json", "{}");
    let verify = ["attestation", "verify", "out.md", "--repo", "octo/demo"];
    project.skillgate(&[&verify[..], &["--bundle", "bundle.json"]].concat()).exits(1).never_says("attest.old-root");
    assert!(server.received().is_empty());
    project.skillgate(&verify).exits(1).says("attest.old-root").says("attest.bad-bundle");
    let mut asked: Vec<_> = server.received().iter().map(|it| it.header("host").unwrap().to_owned()).collect();
    asked.dedup();
    assert_eq!(asked, hosts);
}

#[test]
#[ignore = "needs the loopback Sigstore"]
fn the_action_names_the_bundle_and_the_command_that_verifies_it() {
    let mut job = Job::new("public", "");
    let (outputs, summary) = (job.project.beside("outputs"), job.project.beside("summary"));
    job.project.set("GITHUB_OUTPUT", outputs.display()).set("GITHUB_STEP_SUMMARY", summary.display());
    job.project.set("GITHUB_ACTIONS", "true").set("GITHUB_REPOSITORY", "octo/demo");
    job.project.set("SKILLGATE_INPUT_SKILL", "digest").skillgate(&["action"]).exits(0);
    assert!(job.project.read(outputs).contains(&format!("bundle={}\n", job.bundle())));
    assert!(job.project.read(summary).contains("skillgate attestation verify output.md --repo octo/demo"));
}

#[test]
#[ignore = "needs the loopback Sigstore"]
fn a_failed_run_is_not_attested() {
    let job = Job::new("public", "");
    job.project.script("digest", "attest: true", "echo half; exit 1").run("digest").exits(1);
    assert_eq!(job.hosts_posted_to(), [""; 0]);
}

#[test]
#[ignore = "needs the Sigstore conformance cases"]
fn verify_agrees_with_every_keyless_conformance_case() {
    let (project, corpus) = (Project::without_git(), support::corpus("sigstore"));
    let cases = corpus.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let keyless = |case: &std::path::PathBuf| {
        case.is_dir() && !case.file_name().unwrap().to_string_lossy().starts_with("managed-key")
    };
    let cases: Vec<_> = cases.filter(keyless).collect();
    assert_eq!(cases.len(), 66);
    for case in cases {
        let own = |name| Some(case.join(name)).filter(|file| file.exists());
        let mut verify = project.command(&["attestation", "verify", "--repo"]);
        verify.command.arg("sigstore-conformance/extremely-dangerous-public-oidc-beacon");
        verify.command.arg(own("artifact").unwrap_or(corpus.join("a.txt")));
        verify.command.arg("--bundle").arg(case.join("bundle.sigstore.json"));
        if let Some(root) = own("trusted_root.json") {
            verify.command.arg("--trusted-root").arg(root);
        }
        let ended = verify.finish();
        let expected: &[i32] = if case.to_string_lossy().ends_with("_fail") { &[1, 2] } else { &[0] };
        assert!(expected.contains(&ended.code.unwrap()), "{}: {ended}", case.display());
    }
}
