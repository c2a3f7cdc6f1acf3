//! `skillgate analyze`.

use std::io::Read;

use serde::Serialize;

use super::Invocation;
use crate::config::Config;
use crate::error::{Context, Error, Result, Status};
use crate::finding::Finding;
use crate::secret::VariableName;
use crate::shell::Analyzer;
use crate::skill::Mode;
use crate::text::commas;

const MAX_INPUT_BYTES: u64 = 64 << 20;
const BATCH_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// A secret's name, besides those of the catalog and of skillgate.yml
    #[arg(long = "secret", value_name = "NAME")]
    secrets: Vec<VariableName>,
    /// read-only also denies git and gh
    #[arg(long, default_value = "write")]
    mode: Mode,
    /// Judge each line alone
    #[arg(long)]
    lines: bool,
}

#[derive(Serialize)]
struct Report {
    verdict: &'static str,
    findings: Vec<Finding>,
}

pub fn main(arguments: &Arguments, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, console, json, .. } = invocation;
    let config = Config::load(repository)?;
    let named = arguments.secrets.iter().map(|name| &**name);
    let mut analyzer = Analyzer::new(arguments.mode, named.chain(config.secret_names()));
    let input = read_input()?;
    let scripts: Box<dyn Iterator<Item = &str>> =
        if arguments.lines { Box::new(input.lines()) } else { Box::new(std::iter::once(&*input)) };
    let (mut status, mut batch) = (Status::Ok, String::new());
    for (index, script) in scripts.enumerate() {
        let findings = analyzer.analyze(script, "stdin", index + 1).findings;
        let report = Report { verdict: if findings.is_empty() { "allow" } else { "deny" }, findings };
        if !report.findings.is_empty() {
            status = Status::Failed;
        }
        if *json {
            batch += &console.json_line(&report);
        } else {
            report.findings.iter().for_each(|finding| console.finding(finding));
            let rules = commas(report.findings.iter().map(|finding| &finding.rule));
            batch += format!("{} {rules}", report.verdict).trim_end();
        }
        batch.push('\n');
        if batch.len() > BATCH_BYTES {
            console.output(std::mem::take(&mut batch).as_bytes());
        }
    }
    console.output(batch.as_bytes());
    Ok(status.exit_code())
}

/// Without a byte order mark, and with `\n` line endings. As to Bash, a byte that is not UTF-8 is part of a word.
fn read_input() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        return Err(Error::invalid("usage.too-large", "stdin is over the limit of 64 MiB").fix("judge it in parts"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}
