//! The grant's file: YAML, and after it an armoured signature of that YAML.

use std::path::{Path, PathBuf};

use super::{Grant, Stated, VERSION, signature};
use crate::error::{Context, Error, Result, Status};
use crate::input::Versioned;
use crate::text::{Source, sha256};
use crate::{input, yaml};

const SIGNATURE_LINE: &str = "\n-----BEGIN SSH SIGNATURE-----";

/// A grant that the key in `stated` has signed. Whether that key is trusted is another question.
#[derive(Clone, Debug)]
pub struct Signed {
    pub grant: Grant,
    pub stated: Stated,
}

/// `given` itself, or the skill's file in it if it is a folder.
pub fn path_for(given: &Path, skill: &str) -> PathBuf {
    if given.is_dir() { given.join(format!("{skill}.grant")) } else { given.to_owned() }
}

impl Grant {
    /// The text to sign.
    pub fn text(&self) -> Result<String> {
        let yaml = yaml_serde::to_string(self).context("cannot encode the grant")?;
        Ok(format!("# A skillgate grant. Any change to this text voids the signature below it.\n{yaml}"))
    }
}

impl Signed {
    pub fn read(file: &Path) -> Result<Self> {
        Self::parse(&Source::decode(&input::read_named(file, Source::MAX_BYTES)?, &file.display().to_string())?)
    }

    /// The signature covers the text as `Source` holds it, so line endings and a byte order mark do not matter.
    /// Nothing of the text is parsed until the signature is known to be good.
    pub fn parse(source: &Source) -> Result<Self> {
        let refused = |rule: &str, problem: String| {
            Error::blocked(rule, format!("{} {problem}", source.path))
                .fix("use the file as `skillgate grant issue` wrote it, or ask for a new one")
        };
        let end =
            source.text.find(SIGNATURE_LINE).ok_or_else(|| refused("grant.unsigned", "has no signature".into()))?;
        let (text, armoured) = source.text.split_at(end + 1);
        let signer = signature::verify(text.as_bytes(), armoured.trim_end())
            .map_err(|cause| refused("grant.bad-signature", format!("is not what was signed: {cause}")))?;

        let invalid = |error| refused("grant.invalid", format!("is not a grant: {error}"));
        // Anyone can sign: whether the key is trusted is not known yet.
        let document = yaml::Document::read(source, text, "grant.invalid");
        let document = document.map_err(|error| error.with_status(Status::Blocked))?;
        let Versioned { version } = yaml_serde::from_value(document.value).map_err(invalid)?;
        if version != VERSION {
            let message = format!("{} has version {version}; this skillgate reads {VERSION}", source.path);
            return Err(Error::blocked("grant.version", message).fix("upgrade skillgate"));
        }
        let grant: Grant = yaml_serde::from_str(text).map_err(invalid)?;
        let Grant { id, expires, actor, project, machine, .. } = grant.clone();
        let stated =
            Stated { id, sha256: sha256(text), signer: signer.fingerprint(), expires, actor, project, machine };
        Ok(Self { grant, stated })
    }
}
