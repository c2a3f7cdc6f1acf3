//! What each fault of the services behind an attestation leads to.

use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use serde_json::json;

use super::matrix::{Case, OUTAGE_BEGINS, try_all};
use super::outage::{Fault, Outage};
use super::services::works_if_ok;
use crate::support::sigstore::{Stack, forward};
use crate::support::{Project, Received, Reply, Server};

const HOSTS: [&str; 5] =
    ["oidc.test", "fulcio.sigstore.dev", "rekor.sigstore.dev", "timestamp.sigstore.dev", "api.github.com"];
/// All cases share one stack.
static PORT: AtomicU16 = AtomicU16::new(0);

fn answer(request: &Received) -> Reply {
    match request.path().ends_with("/attestations") {
        true => Reply::json(201, &json!({ "id": 1 })),
        false => forward(PORT.load(SeqCst), request),
    }
}

fn attested(fault: Option<Fault>, failing: &str, script: &str) -> Case {
    let (mut case, healthy) = (Case::new(Project::new(), Outage::of(fault, answer)).at(failing), Server::start(answer));
    case.hosts += &healthy.hosts(&HOSTS.into_iter().filter(|host| *host != failing).collect::<Vec<_>>());
    case.others.push(healthy);
    case.project.set("GITHUB_TOKEN", "madeup-job-token-90").set("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "madeup-oidc-71");
    case.project.set("ACTIONS_ID_TOKEN_REQUEST_URL", "https://oidc.test/token");
    case.project.script("job", "attest: true", &format!("{script}\necho worked"));
    case
}

fn at_signing(fault: Option<Fault>, failing: &str, rule: &'static str) -> Case {
    let case = attested(fault, failing, OUTAGE_BEGINS);
    case.ends(|fault| (1, if fault == Fault::Hang { "attest.sign-failed" } else { rule })).and(move |case, _| {
        assert_eq!(case.project.run_file("output.md"), "worked\n");
        assert_eq!(case.project.run_dirs()[0].join("attestation.sigstore.json").exists(), fault.is_none());
    })
}

#[test]
#[ignore = "needs the loopback Sigstore"]
fn each_fault_of_each_service_of_an_attestation_leaves_a_true_record_and_no_bundle() {
    let project = Project::without_git();
    let stack = Stack::start(&project, "public");
    PORT.store(stack.port, SeqCst);
    try_all(&[
        ("OIDC before the run", |fault| {
            let ending = |fault| if fault == Fault::Hang { (1, "limit.timeout") } else { (3, "attest.no-identity") };
            attested(fault, HOSTS[0], "").ends(ending).and(works_if_ok)
        }),
        ("OIDC at signing", |fault| at_signing(fault, HOSTS[0], "attest.no-identity")),
        ("Fulcio", |fault| at_signing(fault, HOSTS[1], "attest.sign-failed")),
        ("Rekor", |fault| at_signing(fault, HOSTS[2], "attest.sign-failed")),
        ("the timestamp authority", |fault| at_signing(fault, HOSTS[3], "attest.sign-failed")),
        ("GitHub's store", |fault| at_signing(fault, HOSTS[4], "attest.store-failed")),
    ]);
}
