//! On Windows, the commands that need Unix. Each takes any arguments, and is blocked.

pub use {keeping as dashboard, keeping as due, keeping as effects, keeping as runs};
pub use {running as exec, running as replay, running as run, sandboxed as action, sandboxed as doctor};

use super::Invocation;
use crate::error::{Error, Result};
use crate::platform::{needs_unix, no_sandbox};

#[derive(clap::Args)]
pub struct Any {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    words: Vec<String>,
}

impl Any {
    /// The parser takes a late `--json` for one of the words.
    fn refuse(&self, error: Error, invocation: &Invocation) -> Result<u8> {
        if !self.words.iter().take_while(|word| *word != "--").any(|word| word == "--json") {
            return Err(error);
        }
        invocation.console.error(&error, true);
        Ok(error.status.exit_code())
    }
}

pub mod running {
    pub use super::Any as Arguments;
    use super::*;

    pub fn main(arguments: impl std::borrow::Borrow<Any>, invocation: &Invocation) -> Result<u8> {
        arguments.borrow().refuse(no_sandbox(), invocation)
    }
}

pub mod sandboxed {
    use super::*;

    pub fn main(_: &Invocation) -> Result<u8> {
        Err(no_sandbox())
    }
}

pub mod keeping {
    pub use super::Any as Arguments;
    use super::*;

    pub fn main(arguments: impl std::borrow::Borrow<Any>, invocation: &Invocation) -> Result<u8> {
        arguments.borrow().refuse(needs_unix("this command"), invocation)
    }
}

pub mod grant {
    use super::*;

    #[derive(clap::Subcommand)]
    pub enum Command {
        #[command(external_subcommand)]
        Any(Vec<String>),
    }

    pub fn main(Command::Any(words): Command, invocation: &Invocation) -> Result<u8> {
        keeping::main(Any { words }, invocation)
    }
}
