//! `skillgate completions`, `man` and `schema`: what shells, `man` and editors read, made from the definitions.

use std::io;

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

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
    let man = Man::new(top.clone()).title("SKILLGATE").manual("User Commands");
    for render in
        [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_options_section]
    {
        render(&man, &mut page)?;
    }
    Roff::new().control("SH", ["COMMANDS"]).to_writer(&mut page)?;
    top.get_subcommands().try_for_each(|command| describe(command, &mut page))?;
    Roff::new().control("SH", ["EXIT STATUS"]).text([roman(super::EXIT_STATUS)]).to_writer(&mut page)?;
    Ok(page)
}

fn describe(command: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    if command.has_subcommands() {
        return command.get_subcommands().try_for_each(|inner| describe(inner, page));
    }
    Roff::new().control("SS", [command.get_bin_name().unwrap_or_default()]).to_writer(page)?;
    // The options that every command has are described once, above.
    let is_common = |argument: &clap::Arg| argument.is_global_set() || argument.get_id() == "help";
    let man = Man::new(command.clone().mut_args(|it| if is_common(&it) { it.hide(true) } else { it }));
    let mut sections = Vec::new();
    for render in [Man::render_description_section, Man::render_synopsis_section, Man::render_options_section] {
        render(&man, &mut sections)?;
    }
    // Here the sections of a page of its own are paragraphs.
    for line in sections.split_inclusive(|byte| *byte == b'\n') {
        page.extend(if line.starts_with(b".SH ") { b".PP\n" } else { line });
    }
    Ok(())
}
