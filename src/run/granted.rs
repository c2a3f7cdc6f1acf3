//! Reads the grant that a run is given, and narrows the run's permit by it.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Request;
use crate::broker::Courier;
use crate::config::Config;
use crate::env::Env;
use crate::error::Result;
use crate::event::Event;
use crate::finding::Finding;
use crate::grant::{self, Holder, Signed, Stated};
use crate::http::call::REFUSED;
use crate::http::notify::Answer;
use crate::permit::{self, Permit};
use crate::record::Interface;
use crate::scope::Scope;
use crate::skill::{Instructions, Skill};

/// What a run's authority is read from.
pub struct Policy<'a> {
    pub folder: &'a Path,
    pub config: &'a Config,
    pub skill: &'a Skill,
    pub instructions: &'a Instructions,
}

/// Where no grant is given and none is needed, the permit stays as it is.
pub fn apply(
    request: &Request,
    env: &Env,
    policy: &Policy<'_>,
    permit: &mut Permit,
    findings: &mut Vec<Finding>,
) -> Result<Option<Stated>> {
    let Policy { folder, config, skill, instructions } = *policy;
    let names = [crate::config::FILE, crate::lock::FILE, crate::config::MCP_FILE];
    let mut files: Vec<_> = names.iter().map(|name| folder.join(name)).filter(|file| file.exists()).collect();
    let file = request.grant.as_ref().map(|given| grant::path_for(&request.repository.join(given), &skill.name));
    let file = match file {
        Some(file) if file.exists() => file,
        Some(file) => return Err(grant::missing(config, &skill.name, &format!("there is no {}", file.display()))),
        None if request.interface == Interface::Mcp => {
            return Err(grant::missing(config, &skill.name, "it is asked for over MCP"));
        }
        // Whoever can write the config may have taken the signers out of it.
        None if config.grants.signers.is_empty() => {
            return grant::require_own(&request.repository, &files).map(|()| None);
        }
        None => return Err(grant::missing(config, &skill.name, "skillgate.yml lists signers")),
    };
    files.extend(instructions.files.iter().map(|source| folder.join(&source.path)));
    files.extend([skill.file.clone(), file.clone()]);
    grant::require_guarded(&request.repository, &files)?;

    let (signed, holder) = (Signed::read(&file)?, Holder::here(env, &request.repository));
    let narrowed = permit::under_grant(permit, skill, config, &signed, &holder, jiff::Timestamp::now())?;
    if request.command.is_some() {
        permit::require_shell(&signed.grant)?;
    }
    *permit = narrowed.permit;
    findings.extend(narrowed.findings);
    Ok(Some(signed.stated))
}

/// Carries a notification only while the run's grant stands.
pub struct WhileGranted<C>(pub Arc<Scope>, pub C);

impl<C: Courier> Courier for WhileGranted<C> {
    fn carry<'a>(&'a self, request: &'a [u8]) -> BoxFuture<'a, Answer> {
        Box::pin(async move {
            let Self(scope, courier) = self;
            let Err(error) = crate::validity::require(scope).await else { return courier.carry(request).await };
            error.findings.iter().for_each(|finding| scope.events.emit(Event::Refusal(finding.clone())));
            Answer { status: REFUSED, lines: vec![scope.redactor.text(&error.to_string()).to_string()] }
        })
    }
}

#[cfg(test)]
mod tests;
