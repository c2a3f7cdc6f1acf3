//! What the tests share: a scratch repository, loopback servers, and a scripted model.

pub mod github;
pub mod model;
mod project;
mod server;
pub mod sigstore;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use project::{Ended, Project, Run};
pub use server::{Received, Reply, Server};

/// A folder of the public test data.
pub fn corpus(name: &str) -> PathBuf {
    shared().join("corpus").join(name)
}

pub fn shared() -> PathBuf {
    std::env::var_os("SKILLGATE_TEST_DATA").expect("SKILLGATE_TEST_DATA names the test data; .ci/run sets it").into()
}

/// A path below the folder in which the scripts of `.ci/tools` install other people's programs.
pub fn tool(path: &str) -> PathBuf {
    let tools = std::env::var_os("SKILLGATE_TEST_TOOLS").expect("SKILLGATE_TEST_TOOLS names a folder; .ci/run sets it");
    let tool = PathBuf::from(tools).join(path);
    assert!(tool.exists(), "{} is not installed", tool.display());
    tool
}

/// Polls for something that must come to pass. The bound only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(90), "it never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
