//! `skillgate grant`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Invocation;
use crate::config::{Config, Duration, EffectKind, GrantId};
use crate::error::{Context, Error, Result, Status};
use crate::grant::{self, Grant, Holder, Signed};
use crate::pattern::{HostPattern, PathPattern};
use crate::permit::{self, Choices, Tool};
use crate::private::write_private;
use crate::secret::VariableName;
use crate::skill::{Instructions, Mode, Skill, find};
use crate::state::{Place, Store};
use crate::text::{Source, commas};
use crate::validity;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sign a grant for a skill's present permit, less its irreversible effects
    Issue(Box<Issue>),
    /// Print what a grant allows, and whether it stands
    Show {
        file: PathBuf,
        /// Look for its revocation on origin's branch skillgate-state, as runs in Actions do
        #[arg(long)]
        branch: bool,
    },
    /// End a grant, also for runs that are under way
    Revoke {
        /// Its id, or its file
        grant: String,
        /// Revoke it on origin's branch skillgate-state, for runs in Actions
        #[arg(long)]
        branch: bool,
    },
}

#[derive(clap::Args)]
pub struct Issue {
    /// A skill's name, or the path of its folder or file
    skill: String,
    /// Your SSH private key, or the .pub file of one that your agent holds
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// A file to write it to, or a folder: one that exists, or ends in / [default: stdout]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// How long it lasts
    #[arg(long, value_name = "TIME", default_value = "1h")]
    expires_in: Duration,
    /// Who may use it: user:NAME, github:LOGIN or * [default: you]
    #[arg(long)]
    actor: Option<String>,
    /// Where: path:FOLDER, github:OWNER/REPO or * [default: this repository]
    #[arg(long)]
    project: Option<String>,
    /// On what: github-hosted, runner:NAME, what a refusal names, or * [default: this machine]
    #[arg(long)]
    machine: Option<String>,
    /// The irreversible kinds to allow: send, publish, delete, pay, deploy
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    allow: Vec<EffectKind>,
    /// read-only, to keep a skill from writing
    #[arg(long)]
    mode: Option<Mode>,
    /// Only these tools
    #[arg(long, num_args = 0.., value_delimiter = ',')]
    tools: Option<Vec<Tool>>,
    /// Only these secrets
    #[arg(long, num_args = 0.., value_delimiter = ',')]
    secrets: Option<Vec<VariableName>>,
    /// Only these hosts may be read
    #[arg(long, num_args = 0.., value_delimiter = ',')]
    hosts: Option<Vec<HostPattern>>,
    /// No effect, notification or upload
    #[arg(long, conflicts_with = "allow")]
    no_effects: bool,
    /// Only these files are staged
    #[arg(long, num_args = 0.., value_name = "GLOB")]
    read: Option<Vec<PathPattern>>,
    /// Only these files may change
    #[arg(long, num_args = 0.., value_name = "GLOB")]
    write: Option<Vec<PathPattern>>,
}

pub fn main(command: Command, invocation: &Invocation) -> Result<u8> {
    match command {
        Command::Issue(arguments) => issue(*arguments, invocation),
        Command::Show { file, branch } => show(&file, branch, invocation),
        Command::Revoke { grant, branch } => revoke(&grant, branch, invocation),
    }
}

fn issue(arguments: Issue, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, env, json, console, .. } = invocation;
    let config = Config::load(repository)?;
    let (key, output) = (invocation.path(&arguments.key), arguments.output.clone());
    let text = draft(arguments, &config, invocation)?.text()?;
    let text = format!("{text}{}", grant::sign(env, &key, &text)?);
    let Signed { grant, stated } = Signed::parse(&Source::decode(text.as_bytes(), "the new grant")?)?;
    let file = output.map(|path| save(&invocation.path(path), &grant.skill, &text)).transpose()?;
    if *json {
        console.json(
            &json!({ "status": Status::Ok, "grant": grant, "signer": stated.signer, "file": file, "text": text }),
        );
    } else if file.is_none() {
        console.output(text.as_bytes());
    }
    console.note(&format!("Issued the grant {} for {}, until {}.", grant.id, grant.skill, grant.expires));
    if let Err(error) = stated.require_current(&config, jiff::Timestamp::now()) {
        console.note(&format!("No run accepts it yet: {error}"));
    }
    Ok(0)
}

/// It replaces an earlier grant, and no other file: the path beside it on the command line is a private key's.
fn save(given: &Path, skill: &str, text: &str) -> Result<PathBuf> {
    let folder = if given.as_os_str().as_encoded_bytes().ends_with(b"/") { Some(given) } else { given.parent() };
    folder
        .map_or(Ok(()), std::fs::create_dir_all)
        .context(format_args!("cannot make the folder of {}", given.display()))?;
    let file = grant::path_for(given, skill);
    let is_earlier = || {
        file.extension().is_some_and(|it| it == "grant") || Signed::read(&file).is_ok_and(|it| it.grant.skill == skill)
    };
    if file.metadata().is_ok_and(|it| !it.is_file() || it.len() > 0 && !is_earlier()) {
        return Err(Error::invalid("grant.would-replace", format!("{} is not a grant for {skill}", file.display()))
            .fix("give --output another file, or a folder with a / at its end"));
    }
    write_private(&file, text.as_bytes()).map(|()| file)
}

fn draft(arguments: Issue, config: &Config, invocation: &Invocation) -> Result<Grant> {
    let Invocation { repository, env, .. } = invocation;
    let skill = Skill::load(repository, &find::one(repository, &invocation.skill(&arguments.skill))?)?;
    let permit = permit::decide_at(
        crate::github::site(env, repository, true),
        &skill,
        config,
        &Instructions::load(repository)?,
        &Choices::default(),
    )?
    .permit;
    let is_listed = |kind: EffectKind| kind.is_irreversible() && permit.effects.iter().any(|rule| rule.kind == kind);
    if let Some(kind) = arguments.allow.iter().find(|kind| !is_listed(**kind)) {
        let message = format!("{} has no irreversible effect of the kind `{kind}`", skill.name);
        return Err(Error::invalid("grant.no-such-kind", message).fix("leave it out of --allow"));
    }
    let here = Holder::here(env, repository);
    let holder = Holder {
        actor: arguments.actor.unwrap_or(here.actor),
        project: arguments.project.unwrap_or(here.project),
        machine: arguments.machine.unwrap_or(here.machine),
    };
    let end =
        (jiff::Timestamp::now() + arguments.expires_in.0).round(jiff::Unit::Second).context("cannot tell the time")?;
    let mut grant = permit.as_grant(holder, end, arguments.allow);
    grant.tools = arguments.tools.map_or(grant.tools, |tools| tools.iter().map(Tool::to_string).collect());
    grant.scope.mode = arguments.mode.unwrap_or(grant.scope.mode);
    grant.scope.secrets = arguments.secrets.unwrap_or(grant.scope.secrets);
    grant.scope.hosts = arguments.hosts.unwrap_or(grant.scope.hosts);
    if arguments.no_effects {
        (grant.scope.effects, grant.scope.notify, grant.scope.upload) = Default::default();
    }
    grant.files.read = arguments.read.unwrap_or(grant.files.read);
    grant.files.write = arguments.write.unwrap_or(grant.files.write);
    Ok(grant)
}

fn show(file: &Path, branch: bool, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, json, console, .. } = invocation;
    let Signed { grant, stated } = Signed::read(&invocation.path(file))?;
    let config = Config::load(repository)?;
    let refusal = validity::require_in(&mut store(branch, &config, invocation)?, &config, &stated).err();
    let (status, findings) = refusal.map_or((Status::Ok, Vec::new()), |error| (error.status, error.findings));
    if *json {
        console.json(&json!({ "status": status, "findings": findings, "grant": grant, "signer": stated.signer }));
    } else {
        // One line each, so that no field can pose as another.
        for (label, text) in lines(&grant).into_iter().chain([("signer", stated.signer)]) {
            console
                .say(&format!("{label:<12} {}", if text.is_empty() { "none".into() } else { text.replace('\n', " ") }));
        }
    }
    findings.iter().for_each(|finding| console.finding(finding));
    Ok(status.exit_code())
}

fn lines(grant: &Grant) -> Vec<(&'static str, String)> {
    let Grant { version: _, id, expires, actor, project, machine, skill, tools, scope, files } = grant.clone();
    let grant::Reach { mode, secrets, hosts, effects, irreversible, mcp, notify, upload } = scope;
    let effects = effects.iter().map(|rule| format!("{} ({}, {} a run)", rule.target, rule.kind, rule.max_per_run));
    vec![
        ("id", id.to_string()),
        ("expires", expires.to_string()),
        ("actor", actor),
        ("project", project),
        ("machine", machine),
        ("skill", skill),
        ("tools", commas(tools)),
        ("mode", mode.to_string()),
        ("secrets", commas(secrets)),
        ("hosts", commas(hosts)),
        ("effects", commas(effects)),
        ("irreversible", commas(irreversible)),
        ("mcp", commas(mcp)),
        ("notify", commas(notify)),
        ("upload", commas(upload)),
        ("sees", commas(files.read)),
        ("may change", commas(files.write)),
    ]
}

fn revoke(given: &str, branch: bool, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, env, json, console, .. } = invocation;
    let from_file = |problem: String| match invocation.path(given) {
        file if file.exists() => Signed::read(&file).map(|signed| signed.grant.id),
        _ => Err(Error::invalid("grant.no-such-grant", format!("there is no file {given}, and {problem}"))),
    };
    let id: GrantId = given.trim().parse().or_else(from_file)?;
    let at = validity::revoke(&mut store(branch, &Config::load(repository)?, invocation)?, &id)?;
    let on_branch = branch || Place::usual(env) == Place::Branch;
    if *json {
        console.json(&json!({ "status": Status::Ok, "id": id, "revoked_at": at, "branch": on_branch }));
    } else {
        console.say(&format!("Revoked {id} for runs in {}.", if on_branch { "Actions" } else { "this folder" }));
    }
    console.note("To revoke it in every copy of the repository, list it under `grants.revoked` in skillgate.yml.");
    Ok(0)
}

fn store(branch: bool, config: &Config, Invocation { repository, env, .. }: &Invocation) -> Result<Store> {
    Store::open(if branch { Place::Branch } else { Place::usual(env) }, env, repository, &config.hosts)
}
