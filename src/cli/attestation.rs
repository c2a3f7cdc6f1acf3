//! `skillgate attestation`.

use std::path::PathBuf;

use serde::Deserialize;

use super::Invocation;
use crate::attest::{self, Expected, Repository, Stored, Subject, Verified};
use crate::config::Config;
use crate::error::{Result, Status};
use crate::http::Http;
use crate::permit::Permit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check that a repository's workflow signed a file, and print the skill, commit and permit that made it
    Verify(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's output.md or run.json, or a copy
    file: PathBuf,
    /// The repository whose workflow must have signed it
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Repository,
    /// Verify offline against this bundle [default: fetch it from GitHub]
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// Trust these Sigstore instances [default: the public one and GitHub's]
    #[arg(long, value_name = "FILE")]
    trusted_root: Option<PathBuf>,
    /// The workflow that must have signed it, like skillgate.yml or skillgate.yml@refs/heads/main
    #[arg(long)]
    workflow: Option<String>,
    /// The commit that must have started the workflow, in full
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
}

pub fn main(Command::Verify(arguments): Command, invocation: &Invocation) -> Result<u8> {
    let Arguments { file, repo, bundle, trusted_root, workflow, commit } = arguments;
    let Invocation { repository, env, json, console, .. } = invocation;
    let subject = Subject::read(&invocation.path(&file))?;
    let mut roots = attest::trusted_roots(trusted_root.as_ref().map(|file| invocation.path(file)).as_deref())?;
    let expected = Expected { repository: repo, workflow, commit };
    let verified = match bundle {
        Some(file) => attest::verify(&subject, &attest::read_bundles(&invocation.path(file))?, &roots, &expected)?,
        None => {
            let http = Http::new(env, &Config::load(repository)?.hosts);
            let mut stored = Stored::new(env, &http, &expected.repository, &subject)?;
            super::block_on(async {
                let bundles = stored.first().await?;
                if trusted_root.is_none() {
                    let (current, warnings) = attest::current_roots(&http).await?;
                    warnings.iter().for_each(|warning| console.finding(warning));
                    roots = current;
                }
                let mut verdict = attest::verify(&subject, &bundles, &roots, &expected);
                while verdict.is_err()
                    && let Some(bundles) = stored.next().await?
                {
                    verdict = attest::verify(&subject, &bundles, &roots, &expected).or(verdict);
                }
                verdict
            })?
        }
    };
    if *json {
        let mut report = serde_json::json!(verified);
        report["status"] = Status::Ok.to_string().into();
        console.json(&report);
    } else {
        console.say(&format!("Verified {}", file.display()));
        // One line each, so that no fact can pose as another.
        for (label, text) in lines(&verified) {
            console.say(&format!("  {label:<10} {}", text.replace('\n', " ")));
        }
    }
    Ok(0)
}

fn lines(verified: &Verified) -> Vec<(&'static str, String)> {
    let witness = if verified.logged { "a transparency log" } else { "a timestamp authority" };
    let time = verified.signed_at.map(|time| format!("{time}, ")).unwrap_or_default();
    let mut lines = vec![
        ("sha256", verified.sha256.clone()),
        ("repository", verified.repository.clone()),
        ("workflow", verified.workflow.clone()),
        ("signed", format!("{time}witnessed by {witness}")),
    ];
    lines.extend(verified.commit.clone().map(|commit| ("commit", commit)));
    let Some(run) = &verified.run else {
        lines.push(("skill", "none: the workflow signed this file, but not as a skillgate run".to_owned()));
        return lines;
    };
    lines.extend(run.commit.clone().filter(|_| run.commit != verified.commit).map(|commit| ("checkout", commit)));
    let record = if verified.record_checked { "the one beside the file matches" } else { "not beside the file" };
    lines.extend([
        ("run", format!("{}, by skillgate {}", run.id, run.version)),
        ("record", format!("sha256 {} ({record})", run.record_sha256)),
        ("skill", format!("{} ({}, sha256 {})", run.skill.name, run.skill.file.path, run.skill.file.sha256)),
    ]);
    lines.extend(run.config.as_ref().map(|config| ("config", format!("{}, sha256 {}", config.path, config.sha256))));
    // Another release's permit may have parts that this one has no words for.
    match Permit::deserialize(&run.permit).ok().filter(|permit| serde_json::json!(permit) == run.permit) {
        Some(permit) => {
            lines.push(("permit", format!("of {}:", permit.skill)));
            lines.extend(permit.in_words().into_iter().map(|(label, text)| ("", format!("{label:<8} {text}"))));
        }
        None => lines.push(("permit", run.permit.to_string())),
    }
    lines
}
