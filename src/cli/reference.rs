//! `skillgate completions`, `man` and `schema`: what shells, `man` and editors read, made from the definitions.

use std::io;

use clap::{Arg, Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Inline, Roff, bold, roman};

use super::{Cli, Invocation};
use crate::error::{Context, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that will read them
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn completions(arguments: &Arguments, invocation: &Invocation) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut visible(), env!("CARGO_PKG_NAME"), &mut script);
    invocation.console.output(&script);
    Ok(0)
}

pub fn man(invocation: &Invocation) -> Result<u8> {
    invocation.console.output(&page().context("cannot write the man page")?);
    Ok(0)
}

pub fn schema(invocation: &Invocation) -> Result<u8> {
    invocation.console.output(format!("{:#}\n", crate::config::schema().as_value()).as_bytes());
    Ok(0)
}

/// The command line without its hidden commands, which the generators would offer.
fn visible() -> Command {
    let whole = Cli::command();
    Command::new(env!("CARGO_PKG_NAME"))
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .subcommand_value_name("COMMAND")
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .args(whole.get_arguments().cloned())
        .subcommands(whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}

/// One page, with a part for each command.
fn page() -> io::Result<Vec<u8>> {
    let (mut page, mut top) = (Vec::new(), visible());
    top.build();
    // An empty date would shift the fields after it.
    let man = Man::new(top.clone()).title("SKILLGATE").date("\"\"").manual("User Commands");
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    Roff::new().control("SH", ["SYNOPSIS"]).text([usage(&top)]).to_writer(&mut page)?;
    man.render_options_section(&mut page)?;
    Roff::new().control("SH", ["COMMANDS"]).to_writer(&mut page)?;
    top.get_subcommands().try_for_each(|command| describe(command, &top, &mut page))?;
    Roff::new().control("SH", ["EXIT STATUS"]).text([roman(super::EXIT_STATUS)]).to_writer(&mut page)?;
    Ok(page)
}

fn describe(command: &Command, top: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    if !command.is_subcommand_required_set() {
        let about = roman(command.get_about().unwrap_or_default().to_string());
        let name = command.get_bin_name().unwrap_or_default();
        Roff::new().control("SS", [name]).text([about]).control("PP", []).text([usage(command)]).to_writer(page)?;
        // The options that every command has are described once, above.
        let is_common = |option: &Arg| top.get_arguments().any(|common| common.get_id() == option.get_id());
        let own = command.clone().mut_args(|option| if is_common(&option) { option.hide(true) } else { option });
        let mut options = Vec::new();
        Man::new(own).render_options_section(&mut options)?;
        page.extend(options.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.starts_with(b".SH ")).flatten());
    }
    command.get_subcommands().try_for_each(|inner| describe(inner, top, page))
}

/// As help has it. The generator's own leaves out the `--` of `exec`.
fn usage(command: &Command) -> Inline {
    bold(command.clone().render_usage().to_string().trim_start_matches("Usage: "))
}
