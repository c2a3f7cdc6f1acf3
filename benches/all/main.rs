//! Times each feature through each interface that offers it, on a small and a ten times larger input, beside a peer or
//! a floor. Markdown tables go to stdout and progress to stderr: `cargo bench -- --help`.
//!
//! Every program gets an empty environment, a fresh home, made-up keys, and a network with nothing but loopback.

#![allow(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr)]

mod areas;
mod floor;
mod interface;
mod measure;
mod memory;
mod model;
mod report;
mod seed;
mod series;
mod site;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::LazyLock;

use clap::Parser;

/// Times skillgate beside its peers and floors. It fails if some work was not really done, but not for a missed target.
#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
pub struct Options {
    /// Only the rows whose `area: work (interface)` holds one of these
    filter: Vec<String>,
    /// Another build of skillgate to measure
    #[arg(long, value_name = "PATH", value_parser = existing)]
    binary: Option<PathBuf>,
    /// One round on inputs of a tenth the size, which shows that each row works and judges no target
    #[arg(long)]
    quick: bool,
    /// This many rounds of each row [default: 3 to 101, by how long it takes]
    #[arg(long, value_name = "N")]
    rounds: Option<std::num::NonZeroUsize>,
    /// Where `npm install @anthropic-ai/claude-code @openai/codex @anthropic-ai/sandbox-runtime` was run
    #[arg(long, value_name = "FOLDER", value_parser = existing)]
    peers: Option<PathBuf>,
    /// Node 22.12 or newer, for srt
    #[arg(long, value_name = "PATH", default_value = "/usr/bin/node")]
    node: PathBuf,
    /// A checkout of aeonfun/aeon
    #[arg(long, value_name = "FOLDER", value_parser = existing)]
    aeon: Option<PathBuf>,
    /// The public test data's corpus, with aeon/ and bash/
    #[arg(long, value_name = "FOLDER", value_parser = existing)]
    corpus: Option<PathBuf>,
    /// The public test data's sigstore_stack.py
    #[arg(long, value_name = "FILE", value_parser = existing)]
    sigstore: Option<PathBuf>,
    /// Where the scripts of .ci/tools have installed gh and Python's cryptography
    #[arg(long, value_name = "FOLDER", value_parser = existing)]
    tools: Option<PathBuf>,
    /// `cargo bench` passes it, and `cargo test` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

pub static OPTIONS: LazyLock<Options> = LazyLock::new(Options::parse);

impl Options {
    fn binary(&self) -> PathBuf {
        self.binary.clone().unwrap_or_else(|| env!("CARGO_BIN_EXE_skillgate").into())
    }

    fn scaled(&self, size: usize) -> usize {
        if self.quick { size.div_ceil(10) } else { size }
    }
}

fn existing(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

fn main() -> ExitCode {
    if !std::env::args().any(|argument| argument == "--bench" || argument.starts_with("--binary")) {
        eprintln!("This is a benchmark. Run it with `cargo bench`, or give it --binary.");
        return ExitCode::SUCCESS;
    }
    LazyLock::force(&OPTIONS);
    leave_the_network();
    for (name, measure) in areas::ALL {
        report::begin(name);
        measure();
    }
    report::print()
}

/// Several peers call home by default.
fn leave_the_network() {
    const MARK: &str = "SKILLGATE_BENCH_OFFLINE";
    if std::env::var_os(MARK).is_none() {
        let script = "PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec \"$@\"";
        let mut again = Command::new("unshare");
        again.args(["--map-root-user", "--net", "sh", "-c", script, "sh"]).args(std::env::args_os());
        panic!("cannot run unshare: {}", again.env(MARK, "1").exec());
    }
}
