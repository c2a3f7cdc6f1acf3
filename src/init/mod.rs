//! Sets a repository up: its config, and the workflow that runs its skills.

#[cfg_attr(not(unix), path = "undrafted.rs")]
mod drafted;
mod needs;
mod pin;
mod ticks;
mod workflow;

use std::path::Path;

use serde::Serialize;

use crate::config::{self, Config};
use crate::error::{Context, Error, Result};
use crate::finding::{Finding, Severity};
use crate::permit::{self, Choices};
use crate::schedule::{DEFAULT_CATCH_UP, Schedule};
use crate::skill::{Engine, Instructions, Skill, find};
use crate::text::Source;
pub use drafted::Drafted;
use needs::Needs;
pub use pin::Pin;

pub const WORKFLOW_FILE: &str = ".github/workflows/skillgate.yml";

const CONFIG: &str = r#"# A skill proposes; this file decides. `skillgate check` shows what each skill may do.
version: 1

# public, private or confidential: which models and hosts may see this repository's files.
data-class: private

# model: anthropic/claude-sonnet-5
# limits: { timeout: 20m, turns: 60, usd: 5 }

# Run `skillgate init` again after a change to a skill or to this list.
# skills:
#   digest: { schedule: "0 8 * * *", attest: true }
#   triage: { on: [issues.opened] }
"#;

crate::words! {
    Outcome, "outcome" { Written = "written", Unchanged = "unchanged", Skipped = "skipped" }
}

#[derive(Serialize)]
pub struct Report {
    pub config: Outcome,
    pub workflow: Outcome,
    pub action: Option<Pin>,
    /// The workflow's cron lines.
    pub ticks: Vec<String>,
    /// The repository's secrets that the workflow names.
    pub secrets: Vec<String>,
    pub findings: Vec<Finding>,
    /// Absent where the repository has no `aeon.yml`.
    pub import: Option<Drafted>,
}

/// The action is `pin`, or else the one that the workflow already uses, or else the one that this binary came from.
pub fn init(repository: &Path, pin: Option<Pin>, force: bool, engine: Option<Engine>) -> Result<Report> {
    let import = Drafted::write(repository, engine)?;
    let config = Config::load(repository)?;
    let (skills, mut findings) = needs_of_skills(repository, &config)?;
    let file = repository.join(WORKFLOW_FILE);
    let old = file.exists().then(|| Source::read(&file, WORKFLOW_FILE)).transpose()?.map(|source| source.text);
    let action = pin.or_else(|| workflow::pin_in(old.as_ref()?)).or_else(Pin::of_this_build);
    let catch_up = config.catch_up.map_or(DEFAULT_CATCH_UP, |window| window.0);
    let ticks = ticks::ticks(skills.iter().flat_map(|skill| &skill.schedule), catch_up);

    let workflow = match action.as_ref().map(|action| workflow::generate(action, &skills, &ticks)) {
        None => {
            let message = "no workflow is written: this build does not know where skillgate's action lives";
            let finding = Finding::new(Severity::Low, "init.no-action", message);
            findings.push(finding.fix("run `skillgate init --action OWNER/REPO@COMMIT`"));
            Outcome::Skipped
        }
        Some(new) if old.as_ref() == Some(&new) => Outcome::Unchanged,
        Some(_) if !force && old.is_some_and(|old| !workflow::is_untouched(&old)) => {
            return Err(Error::blocked("init.edited", format!("{WORKFLOW_FILE} has edits that would be lost"))
                .fix("pass --force to replace it, or keep it up by hand"));
        }
        Some(new) => write(repository, WORKFLOW_FILE, &new)?,
    };
    Ok(Report {
        config: match &config.source {
            Some(_) if import.as_ref().is_some_and(Drafted::is_the_config) => Outcome::Written,
            Some(_) => Outcome::Unchanged,
            None => write(repository, config::FILE, CONFIG)?,
        },
        workflow,
        action,
        ticks,
        secrets: workflow::secret_names(&skills),
        findings,
        import,
    })
}

/// A skill that does not load is left out and reported, so that it does not hold up the rest.
fn needs_of_skills(repository: &Path, config: &Config) -> Result<(Vec<Needs>, Vec<Finding>)> {
    let instructions = Instructions::load(repository)?;
    let needs = |name: &str| {
        if name.contains("${{") {
            return Err(Error::invalid("skill.name", format!("Actions would read `{name}` as an expression"))
                .fix("name its folder with lower-case letters, digits and hyphens"));
        }
        let skill = Skill::load(repository, &find::one(repository, name)?)?;
        let permit = permit::decide(&skill, config, &instructions, &Choices::default())?.permit;
        Ok(Needs::of(&permit, config, Schedule::of(&skill, config)?))
    };
    let names: std::collections::BTreeSet<_> =
        find::all(repository)?.iter().map(|file| find::folder_name(file)).collect();
    let (mut skills, mut findings) = (Vec::new(), Vec::new());
    for name in names {
        match needs(&name) {
            Ok(needs) => skills.push(needs),
            Err(error) => {
                findings.extend(error.findings);
                let finding =
                    Finding::new(Severity::Medium, "init.left-out", format!("`{name}` is not in the workflow"));
                findings.push(finding.fix("put the skill right, and run `skillgate init` again"));
            }
        }
    }
    for (name, chain) in &config.chains {
        let schedule = Schedule::of_chain(name, config).map_err(|error| findings.extend(error.findings)).ok();
        let label = config::Chain::label(repository, name);
        match schedule.and_then(|schedule| Needs::of_chain(label, chain, schedule, &skills)) {
            Some(needs) => skills.push(needs),
            None => {
                let message = format!("the chain `{name}` is not in the workflow");
                let fix = "put right what `skillgate check` finds, and run `skillgate init` again";
                findings.push(Finding::new(Severity::Medium, "init.left-out", message).fix(fix));
            }
        }
    }
    Ok((skills, findings))
}

fn write(repository: &Path, path: &str, text: &str) -> Result<Outcome> {
    let file = repository.join(path);
    std::fs::create_dir_all(file.parent().unwrap_or(repository))
        .and_then(|()| std::fs::write(&file, text))
        .context(format_args!("cannot write {path}"))?;
    Ok(Outcome::Written)
}
