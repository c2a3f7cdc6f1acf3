//! `skillgate mcp`.

use super::{Invocation, inventory, serve};
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the MCP servers that the repository's files define, without their values
    Inventory,
    /// Serve the verification tools and run_skill on standard input and output
    Serve(serve::Arguments),
}

pub fn main(command: Command, invocation: &Invocation) -> Result<u8> {
    match command {
        Command::Inventory => inventory::main(invocation),
        Command::Serve(arguments) => serve::main(arguments, invocation),
    }
}
