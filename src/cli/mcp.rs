//! `skillgate mcp`.

use super::{Invocation, inventory};
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the MCP servers that the repository's files define, without their values
    Inventory,
}

pub fn main(command: Command, invocation: &Invocation) -> Result<u8> {
    match command {
        Command::Inventory => inventory::main(invocation),
    }
}
