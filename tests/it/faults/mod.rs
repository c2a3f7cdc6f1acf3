//! Services that fail, a machine that runs out, and a runner that dies. `docs/faults.md` says what each leads to.

mod aftermath;
mod disk;
mod guest;
mod kills;
mod matrix;
mod origin;
mod outage;
mod services;
mod sigstore;
mod soak;

use crate::support::{Project, Server};

/// Every secret of these tests has this in it.
const SECRET_MARK: &str = "madeup";
/// An entry of `effects`, and a command that uses it. Like a model, it words each request anew.
const PAY_ENTRY: &str = r#"effects: [{ request: "POST bank.test/pay", kind: pay }]"#;
const PAY: &str = r#"secretcurl -fsS -o /dev/null -d "$var $RANDOM$RANDOM" https://bank.test/pay"#;

/// The var of each payment that has arrived.
fn payments(bank: &Server) -> Vec<String> {
    bank.received().iter().map(|request| request.text().split(' ').next().unwrap().to_owned()).collect()
}

/// Makes every later command part of a job in Actions.
fn enter_job(project: &mut Project) {
    project.set("GITHUB_ACTIONS", "true").set("GITHUB_REPOSITORY", "o/r").set("GITHUB_RUN_ID", "7");
}
