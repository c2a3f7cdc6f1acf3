//! A grant: someone's signed word that one actor may run one skill, within bounds and for a time.

mod file;
mod holder;
mod signature;
#[cfg(unix)]
mod writers;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::{Channel, Config, EffectKind, EffectRule, GrantId, Trust};
use crate::error::{Error, Result, Status};
use crate::finding::Finding;
use crate::pattern::{HostPattern, PathPattern};
use crate::secret::VariableName;
use crate::skill::Mode;

pub use file::{Signed, path_for};
pub use holder::Holder;
pub use signature::sign;
#[cfg(unix)]
pub use writers::{require_guarded, require_own};

pub const VERSION: u32 = 1;
/// In place of an actor, a project or a machine.
const ANY: &str = "*";

/// Every field must be written, so that nothing is granted by default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub version: u32,
    pub id: GrantId,
    pub expires: Timestamp,
    pub actor: String,
    pub project: String,
    pub machine: String,
    pub skill: String,
    pub tools: Vec<String>,
    pub scope: Reach,
    pub files: Files,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reach {
    pub mode: Mode,
    pub secrets: Vec<VariableName>,
    pub hosts: Vec<HostPattern>,
    pub effects: Vec<EffectRule>,
    /// An irreversible entry of `effects` counts only if its kind is here too.
    pub irreversible: Vec<EffectKind>,
    /// The servers of `.mcp.json`, by name.
    pub mcp: Vec<String>,
    pub notify: Vec<Channel>,
    /// The hosts that the output may be uploaded to.
    pub upload: Vec<HostPattern>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Files {
    pub read: Vec<PathPattern>,
    pub write: Vec<PathPattern>,
}

/// A grant whose signature is good, as a record states it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stated {
    pub id: GrantId,
    /// Of the signed text.
    pub sha256: String,
    /// The key's fingerprint, as `ssh-keygen -l` prints it.
    pub signer: String,
    pub expires: Timestamp,
    pub actor: String,
    pub project: String,
    pub machine: String,
}

impl Grant {
    /// Refuses all who are not the one that the grant names.
    pub fn require_for(&self, holder: &Holder, skill: &str) -> Result<()> {
        let fits = |granted: &str, found: &str| {
            // GitHub ignores case in names.
            granted == ANY || granted == found || found.starts_with("github:") && granted.eq_ignore_ascii_case(found)
        };
        let Holder { actor, project, machine } = holder;
        let bound =
            [("actor", &self.actor, actor), ("project", &self.project, project), ("machine", &self.machine, machine)];
        let others = bound.into_iter().filter(|(_, granted, found)| !fits(granted, found));
        let findings: Vec<_> = others
            .map(|(what, granted, found)| (what, granted, found.as_str()))
            .chain((self.skill != skill).then_some(("skill", &self.skill, skill)))
            .map(|(what, granted, found)| {
                let message = format!("the grant is for the {what} `{granted}`, and this is `{found}`");
                Finding::high(&format!("grant.wrong-{what}"), message).fix(format!("ask for a grant for this {what}"))
            })
            .collect();
        if findings.is_empty() { Ok(()) } else { Err(Error { status: Status::Blocked, findings }) }
    }
}

impl Stated {
    /// Whether the config trusts the grant at `now`. The state store may hold further revocations.
    pub fn require_current(&self, config: &Config, now: Timestamp) -> Result<()> {
        let Trust { signers, revoked } = &config.grants;
        if !signers.iter().any(|signer| signer.fingerprint() == self.signer) {
            let message = format!("the grant is signed by {}, which skillgate.yml does not trust", self.signer);
            return Err(Error::blocked("grant.untrusted-signer", message).fix(TRUST_A_SIGNER));
        }
        if revoked.contains(&self.id) {
            return Err(self.id.revoked());
        }
        if now >= self.expires {
            return Err(Error::blocked("grant.expired", format!("the grant expired at {}", self.expires))
                .fix("ask for a new one"));
        }
        Ok(())
    }
}

const TRUST_A_SIGNER: &str = "list the issuer's public key under `grants.signers` in skillgate.yml";

/// The refusal of a run that needs a grant, for the reason `why`.
pub fn missing(config: &Config, skill: &str, why: &str) -> Error {
    let issue = format!("have a signer run `skillgate grant issue {skill} --key KEY`, and pass the file as --grant");
    let fix = if config.grants.signers.is_empty() { format!("{TRUST_A_SIGNER}; {issue}") } else { issue };
    Error::blocked("grant.missing", format!("this run needs a signed grant, since {why}")).fix(fix)
}
