//! `skillgate mcp serve`.

use std::path::PathBuf;

use super::{Console, Invocation};
use crate::error::Result;
use crate::mcp::{self, Setup};

#[derive(clap::Args)]
pub struct Arguments {
    /// The grant that run_skill runs under, or a folder with a SKILL.grant for each skill
    #[arg(long, value_name = "PATH")]
    grant: Option<PathBuf>,
}

pub fn main(arguments: Arguments, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, env, console, .. } = invocation;
    let grant = arguments.grant.map(|path| invocation.path(path));
    let (secrets, folder) = (env.clone(), repository.clone());
    let redactor = Box::new(move || Console::new(&secrets, Some(&folder)).redactor().clone());
    let setup = Setup { repository: repository.clone(), env: env.clone(), grant, redactor };
    // Even with --json, an error stays off standard output, which is the protocol's.
    Ok(super::block_on(mcp::serve(setup)).map_or_else(
        |error| {
            console.error(&error, false);
            error.status.exit_code()
        },
        |()| 0,
    ))
}
