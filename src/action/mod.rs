//! The composite action's side of a job: inputs from the environment, and outputs and a summary for Actions.

pub mod chain;
pub mod confidential;
mod matrix;
mod summary;

use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use crate::env::Env;
use crate::error::{Context, Error, Result};
use crate::permit::Choices;
use crate::record::Interface;
use crate::run::{Outcome, Request};
use crate::schedule::lost_slot;
use crate::skill::Flag;

pub use matrix::Matrix;
pub use summary::{of_error, of_run};

crate::words! {
    #[derive(Default)]
    Command, "command" { #[default] Run = "run", Due = "due" }
}

/// One of `action.yml`'s inputs. Empty counts as absent.
pub fn input<T: FromStr<Err: std::fmt::Display>>(env: &Env, name: &str) -> Result<Option<T>> {
    let text = env.get(&format!("SKILLGATE_INPUT_{}", name.to_uppercase().replace('-', "_")));
    let parsed = text.map(str::parse).transpose();
    parsed.map_err(|error| Error::invalid("action.input", format!("the input `{name}` is wrong: {error}")))
}

pub fn request(env: &Env, repository: &Path) -> Result<Request> {
    let missing = || Error::invalid("action.input", "the input `skill` is missing").fix("add `with: { skill: NAME }`");
    let skill = input(env, "skill")?.ok_or_else(missing)?;
    Ok(Request {
        var: input(env, "var")?,
        dry_run: input::<Flag>(env, "dry-run")?.is_some_and(|flag| flag.0),
        choices: Choices { engine: None, model: input(env, "model")? },
        slot: input(env, "slot")?,
        grant: input(env, "grant")?,
        ..Request::new(repository, skill, Interface::Action)
    })
}

/// None of them holds anything that a skill printed.
pub fn outputs(outcome: &Outcome, repository: &Path) -> Vec<(&'static str, String)> {
    let record = &outcome.record;
    if lost_slot(&record.findings) {
        return vec![("status", "skipped".to_owned())];
    }
    let absolute = |path: &Path| repository.join(path).display().to_string();
    let mut outputs = vec![
        ("status", record.status.to_string()),
        ("output-file", absolute(record.output.path.as_ref())),
        ("run-dir", absolute(record.run_dir.as_ref())),
    ];
    outputs.extend(outcome.bundle.as_deref().map(|bundle| ("bundle", absolute(bundle))));
    outputs
}

pub fn set_outputs(env: &Env, outputs: &[(&str, String)]) -> Result<()> {
    let line = |(name, value): &(&str, String)| {
        if !value.contains(['\n', '\r']) {
            return format!("{name}={value}\n");
        }
        let end = crate::text::random_hex(16);
        format!("{name}<<{end}\n{value}\n{end}\n")
    };
    append(env, "GITHUB_OUTPUT", &outputs.iter().map(line).collect::<String>())
}

pub fn add_summary(env: &Env, summary: &str) -> Result<()> {
    append(env, "GITHUB_STEP_SUMMARY", summary)
}

fn append(env: &Env, variable: &str, text: &str) -> Result<()> {
    let path = env.get(variable).ok_or_else(|| {
        Error::invalid("action.no-job", format!("{variable} is not set")).fix("outside Actions, use `skillgate run`")
    })?;
    let file = std::fs::File::options().append(true).create(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).context(format_args!("cannot write to {variable}"))
}
