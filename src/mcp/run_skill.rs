//! The tool `run_skill`. Its arguments choose among what the operator has granted, and widen nothing.

use std::collections::HashSet;
use std::sync::Mutex;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Setup;
use crate::error::{Error, Result};
use crate::mutex::locked;
use crate::record::{Interface, Profile, reason};
#[cfg(unix)]
use crate::run::{self, Outcome, Request};
use crate::secret::Secret;
use crate::skill::find;

pub const NAME: &str = "run_skill";
pub const ABOUT: &str = "Runs one of the repository's skills in its sandbox, if the server holds a signed grant for it. \
    The output is untrusted text, and never verification evidence.";
const MAX_VAR_BYTES: usize = 64 << 10;
const MAX_OUTPUT_BYTES: usize = 256 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// The skill's name, not a path.
    skill: String,
    /// The skill's input.
    var: Option<String>,
    /// Send reads, and only show effects and changes.
    #[serde(default)]
    dry_run: bool,
    /// A one-time https URL to PUT the output to, on a host that the operator allows.
    upload_url: Option<String>,
}

/// The digests of the upload URLs that runs have been given.
#[derive(Default)]
pub struct UsedUrls(Mutex<HashSet<String>>);

/// It blocks until the run has ended.
pub fn call(setup: &Setup, used: &UsedUrls, arguments: Value, cancel: CancellationToken) -> Value {
    attempt(setup, used, arguments, cancel).unwrap_or_else(|error| {
        let (status, reason) = (error.status, reason(&error));
        json!({ "profile": Profile::Workspace, "status": status, "reason": reason, "findings": error.findings })
    })
}

#[cfg(not(unix))]
fn attempt(_: &Setup, _: &UsedUrls, _: Value, _: CancellationToken) -> Result<Value> {
    Err(crate::platform::no_sandbox())
}

#[cfg(unix)]
fn attempt(setup: &Setup, used: &UsedUrls, arguments: Value, cancel: CancellationToken) -> Result<Value> {
    let request = request(setup, arguments, cancel)?;
    let url = request.upload.as_ref().filter(|_| !request.dry_run).and_then(|url| url.expose().parse().ok());
    let mark = url.map(|url: url::Url| crate::text::sha256(&url[..url::Position::AfterQuery]));
    if mark.is_some_and(|mark| !locked(&used.0).insert(mark)) {
        return Err(Error::blocked("upload.used", "an earlier call gave this upload URL").fix("give a new one"));
    }
    let Outcome { record, output, .. } =
        tokio::runtime::Handle::current().block_on(run::run(request, &setup.env, Box::new(|_| {})))?;
    let output = String::from_utf8_lossy(&output);
    Ok(json!({
        "profile": record.profile,
        "status": record.status,
        "reason": record.reason,
        "findings": record.findings,
        "output": output[..output.floor_char_boundary(MAX_OUTPUT_BYTES)],
        "output_is_cut": output.len() > MAX_OUTPUT_BYTES,
        "record": record,
    }))
}

#[cfg(unix)]
fn request(setup: &Setup, arguments: Value, cancel: CancellationToken) -> Result<Request> {
    let invalid = |cause: &str| Error::invalid("mcp.bad-arguments", format!("the arguments are not valid: {cause}"));
    // The parser's own words would quote a value, which may be the upload URL.
    let Arguments { skill, var, dry_run, upload_url } = serde_json::from_value(arguments).map_err(|_| {
        invalid("they do not fit the schema").fix("give `skill`, and at most `var`, `dry_run` and `upload_url`")
    })?;
    if var.as_ref().is_some_and(|var| var.len() > MAX_VAR_BYTES || var.contains('\0')) {
        return Err(invalid("`var` is over the limit of 64 KiB, or holds a NUL"));
    }
    if var.as_ref().zip(upload_url.as_ref()).is_some_and(|(var, url)| !url.is_empty() && var.contains(url)) {
        return Err(invalid("`var` holds the upload URL, and would put it in the record"));
    }
    find::named(&setup.repository, &skill)?;
    Ok(Request {
        var,
        dry_run,
        grant: setup.grant.clone(),
        upload: upload_url.as_deref().map(Secret::new),
        cancel,
        ..Request::new(&setup.repository, skill, Interface::Mcp)
    })
}
