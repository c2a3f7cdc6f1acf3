//! `skillgate exec`.

use std::ffi::OsString;

use super::Invocation;
use super::progress::Progress;
use crate::error::{Error, Result};
use crate::record::Interface;
use crate::run::{self, Outcome, Request};

#[derive(clap::Args)]
pub struct Arguments {
    /// A skill's name, or the path of its folder or file
    skill: String,
    /// The value of ${var}
    #[arg(long, allow_hyphen_values = true)]
    var: Option<String>,
    /// A signed grant, or a folder with a SKILL.grant for each skill
    #[arg(long, value_name = "PATH")]
    grant: Option<std::path::PathBuf>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn main(arguments: Arguments, invocation: &Invocation) -> Result<u8> {
    let request = Request {
        var: arguments.var,
        dry_run: true,
        command: Some(arguments.command),
        grant: arguments.grant.map(|path| invocation.path(path)),
        ..Request::new(&invocation.repository, invocation.skill(&arguments.skill), Interface::Exec)
    };
    let progress = Progress::new(&invocation.console).only_exceptions().into_sink();
    let Outcome { record, exit_code, .. } = super::block_on(run::run(request, &invocation.env, progress))?;
    record.advice().inspect(|advice| invocation.console.note(advice.trim_end()));
    let own_failure = record.findings.iter().any(|finding| finding.rule != "exec.failed");
    exit_code.filter(|_| !own_failure).ok_or(Error { status: record.status, findings: record.findings })
}
