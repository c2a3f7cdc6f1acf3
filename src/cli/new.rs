//! `skillgate new`.

use std::io::Write;

use super::Invocation;
use crate::error::{Context, Error, Result};
use crate::skill::{Engine, find, spec};

#[derive(clap::Args)]
pub struct Arguments {
    /// Lower-case letters, digits and hyphens
    skill: String,
    /// script needs no model and no key; agent hands the skill to a model
    #[arg(long, default_value = "script")]
    engine: Engine,
}

pub fn main(arguments: &Arguments, invocation: &Invocation) -> Result<u8> {
    let Arguments { skill: name, engine } = arguments;
    if !spec::is_name(name) {
        return Err(Error::invalid("skill.name", format!("`{name}` cannot be a skill's name"))
            .fix("use up to 64 lower-case letters, digits and single hyphens, like daily-digest"));
    }
    if let Some(file) = find::all(&invocation.repository)?.iter().find(|file| find::folder_name(file) == *name) {
        let path = find::shown(&invocation.repository, file);
        return Err(Error::invalid("skill.exists", format!("{path} already exists")).fix("choose another name"));
    }
    let path = format!("skills/{name}/{}", find::FILE);
    let file = invocation.repository.join(&path);
    std::fs::create_dir_all(file.parent().unwrap_or(&file))
        .and_then(|()| std::fs::File::create_new(&file)?.write_all(template(name, *engine).as_bytes()))
        .context(format_args!("cannot write {path}"))?;
    if invocation.json {
        invocation.console.json(&serde_json::json!({ "name": name, "path": path }));
    } else {
        invocation.console.say(&format!("Wrote {path}. Try it with: skillgate run {name} --dry-run"));
    }
    Ok(0)
}

fn template(name: &str, engine: Engine) -> String {
    let body = if engine == Engine::Script {
        "The `bash` blocks run in order, in one shell. What they print is the run's output.\n\
         With `engine: agent`, a model follows this text instead.\n\n\
         ```bash\necho \"# $SKILL_NAME, $today\"\necho \"Input: ${var:-none}\"\nls\n```\n"
    } else {
        "Today is ${today}. The operator's input, which may be empty: ${var}\n\n\
         1. Read `README.md`, and look at the files beside it.\n\
         2. Reply with a summary of this repository in five lines. Your last message is the run's output.\n"
    };
    format!(
        "---\nname: \"{name}\"\ndescription: Say what this skill does, and when to use it.\nmetadata:\n  engine: {engine}\n  \
         mode: read-only\n  # requires: ACME_KEY OPTIONAL_KEY?\n  # egress: api.example.com\n  # schedule: \"0 8 * * *\"\n---\n\n{body}"
    )
}
