//! Grants, attestations, and the specifications that check what a run has left.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::floor::Floor;
use crate::interface::{Via, mcp};
use crate::measure::{Cost, succeeded};
use crate::report::lacks;
use crate::series::Series;
use crate::site::Site;
use crate::support::{Reply, wait_until};
use crate::{OPTIONS, seed};

const HASH: Floor = Floor("`sha256sum`", |site| site.shell("sha256sum large"));

pub fn measure() {
    grants();
    records();
    match OPTIONS.sigstore.as_ref().zip(OPTIONS.tools.as_ref()) {
        Some((stack, tools)) => attestations(stack, tools),
        None => lacks("an attested run, `attestation verify` and `attestation@1`", "--sigstore and --tools"),
    }
}

fn grants() {
    let issue = |site: &Site| succeeded(&mut site.ours(&["grant", "issue", "job", "--key", "../key", "-o", ".."]));
    let series = Series::new((20, "hosts"), |site| {
        let hosts: Vec<_> = (0..site.size).map(|n| format!("h{n}.test")).collect();
        site.script("job", &format!("egress: {}", hosts.join(" ")), "echo ran");
        site.trust_a_key();
        issue(site);
    });
    let sign = Floor("`ssh-keygen -Y sign`", |site| site.shell("ssh-keygen -Y sign -n bench -f ../key < ../job.grant"));
    series.row("`grant issue`", Via::Cli, sign, issue);
    series.row("`grant show`", Via::Cli, sign, |site| {
        site.reports(&["grant", "show", "../job.grant"], |it| {
            it.to_string().contains(&format!("h{}.test", site.size - 1))
        })
    });
    series.row("a run under a grant", Via::Cli, sign, |site| {
        site.reports(&["run", "job", "--grant", ".."], |record| record["status"] == "ok" && record["grant"].is_object())
    });
    series.row("`grant revoke`", Via::Cli, sign, |site| {
        issue(site);
        let cost = succeeded(&mut site.ours(&["grant", "revoke", "../job.grant"]));
        site.reports(&["run", "job", "--grant", ".."], |record| record.to_string().contains("grant.revoked"));
        cost
    });
}

fn prints_a_large_file(site: &Site, keys: &str) {
    site.write("large", seed::prose(1, site.size * 1000)).script("job", keys, "cat large").commit();
}

fn latest_run(site: &Site) -> String {
    site.run_dirs().last().unwrap().strip_prefix(site.root()).unwrap().display().to_string()
}

/// A row for the command and one for the server.
fn specification(series: &Series, name: &str, floor: Floor, input: impl Fn(&Site) -> Value) {
    let (spec, tool) = (format!("{name}@1"), format!("{}_v1", name.replace('-', "_")));
    series.row(&format!("`{spec}`"), Via::Cli, floor, |site| {
        site.reports(&["verify", &spec, "--input", &input(site).to_string()], |result| result["status"] == "ok")
    });
    series.row(&format!("`{spec}`"), Via::Mcp, floor, |site| {
        let (cost, result) = mcp(site, &tool, &input(site));
        assert_eq!(result["status"], "ok");
        cost
    });
}

fn records() {
    let input = |site: &Site| json!({ "run_dir": latest_run(site) });
    let series = Series::new((1000, "kB"), |site| {
        prints_a_large_file(site, "");
        Via::Cli.run(site);
        let mut verify = site.ours(&["verify", "run-record@1", "--json", "--input", &input(site).to_string()]);
        site.write("result.json", verify.output().unwrap().stdout);
    });
    specification(&series, "run-record", HASH, input);
    specification(&series, "evidence", HASH, |_| json!({ "file": "result.json", "spec": "run-record@1" }));
}

/// The loopback OIDC issuer, Fulcio and Rekor.
struct Stack(Child);

impl Drop for Stack {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn attestations(script: &Path, tools: &Path) {
    const ROOT: &str = "trusted/root.jsonl";
    let stacks = Mutex::new(Vec::new());
    let series = Series::new((1000, "kB"), |site| {
        site.write(".gitignore", "/trusted\n");
        prints_a_large_file(site, "attest: true");
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut stack = site.program(tools.join("cryptography/bin/python"));
        stack.arg(script).arg(site.path("trusted")).args([&port.to_string(), "public"]);
        stack.env("PATH", tools.join("cryptography/bin")).stderr(Stdio::null());
        stacks.lock().unwrap().push(Stack(stack.spawn().unwrap()));
        wait_until("Sigstore listens", || std::fs::read(site.path(ROOT)).is_ok_and(|root| root.ends_with(b"\n")));
        for name in ["SKILLGATE_FULCIO_URL", "SKILLGATE_REKOR_URL", "SKILLGATE_TSA_URL", "ACTIONS_ID_TOKEN_REQUEST_URL"]
        {
            site.set(name, format!("http://127.0.0.1:{port}"));
        }
        let github =
            site.serve(|request| Reply::json(if request.body == b"{}" { 422 } else { 201 }, &json!({ "id": 1 })));
        let url = github.url();
        site.set("GITHUB_API_URL", url).set("GITHUB_TOKEN", "made-up-job-token-90ab3f");
        site.set("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "made-up-oidc-request-token-71c2");
        Via::Cli.run(site);
    });
    series.row("an attested run", Via::Cli, HASH, |site| {
        let cost = Via::Cli.run(site);
        assert!(site.run_file("attestation.sigstore.json").contains("dsseEnvelope"));
        cost
    });

    fn files(site: &Site) -> [String; 2] {
        ["output.md", "attestation.sigstore.json"].map(|file| format!("{}/{file}", latest_run(site)))
    }
    fn verify(site: &Site, mut program: std::process::Command, root_option: &str) -> Cost {
        let [file, bundle] = files(site);
        program.args(["attestation", "verify", &file, "--repo", "octo/demo", "--bundle", &bundle, root_option, ROOT]);
        succeeded(program.env_remove("GITHUB_TOKEN"))
    }
    let gh = Floor("`gh attestation verify`", |site| {
        verify(site, site.program(OPTIONS.tools.as_ref().unwrap().join("gh/bin/gh")), "--custom-trusted-root")
    });
    series.row("`attestation verify`", Via::Cli, gh, |site| verify(site, site.ours(&[]), "--trusted-root"));
    specification(&series, "attestation", gh, |site| {
        let [file, bundle] = files(site);
        json!({ "file": file, "bundle": bundle, "repo": "octo/demo", "trusted_root": ROOT })
    });
}
