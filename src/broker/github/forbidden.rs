//! What no entry of `effects` allows on GitHub. Pure.

use percent_encoding::percent_decode;
use serde_json::Value;

use super::graphql::Document;
use super::place::{Place, Service};
use crate::broker::classify::Outgoing;
use crate::finding::Finding;
use crate::secret::{Redactor, formats};

const MOVES_REFS: [&str; 9] = [
    "createCommitOnBranch",
    "createLinkedBranch",
    "createRef",
    "deleteRef",
    "mergeBranch",
    "revertPullRequest",
    "updatePullRequestBranch",
    "updateRef",
    "updateRefs",
];
/// The two archives' addresses carry a token.
const CREDENTIALS: [&str; 5] =
    ["tempCloneToken", "tarballUrl", "zipballUrl", "verificationToken", "regenerateVerifiableDomainToken"];

pub fn check(request: &Outgoing<'_>, place: &Place, document: &Document) -> Result<(), Finding> {
    let names = |list: &[&'static str]| list.iter().copied().find(|name| document.names.contains(*name));
    let loose = place.loose();
    // A route may end in a format, as `/keys.json` does.
    let path: Vec<_> = loose.iter().map(|word| word.split(['.', ';']).next().unwrap_or(word)).collect();
    let mints = mints(request, place, &path).then_some("this route");
    if let Some(what) = names(&CREDENTIALS).or(mints) {
        return Err(Finding::high("github.credential", format!("{what} makes or shows a credential"))
            .fix("do without it: no entry of `effects` allows this"));
    }
    let writes = place.service == Service::Rest && place.owner.is_some() && writes_files(request, &path);
    if let Some(what) = names(&MOVES_REFS).or(writes.then_some("this route")) {
        let message = format!("{what} changes files or branches without the checks of a push");
        return Err(Finding::high("github.unchecked-write", message)
            .fix("commit, and `git push` a new branch, under `effects: [{ github: push }]`"));
    }
    Ok(())
}

fn mints(request: &Outgoing<'_>, place: &Place, path: &[&str]) -> bool {
    let (reads, in_repository) = (request.method.is_safe(), place.owner.is_some());
    let shows_alerts =
        || !request.url.query_pairs().filter(|(name, _)| name == "hide_secret").map(|(_, it)| it).eq(["true"]);
    match (place.service, path) {
        (Service::Web, ["login" | "settings", ..]) => !in_repository,
        (Service::Web, ["info", "lfs", ..]) => true,
        (Service::Rest, ["contents" | "git" | "commits" | "branches" | "labels" | "issues", ..]) if in_repository => {
            false
        }
        (Service::Rest, ["applications" | "authorizations" | "app-manifests" | "copilot_internal", ..]) => true,
        (
            Service::Rest,
            [.., "runners", "registration-token" | "remove-token" | "generate-jitconfig" | "downloads"],
        ) => true,
        // An update answers with the alert, and has no `hide_secret`.
        (Service::Rest, [.., "secret-scanning", "alerts"] | [.., "secret-scanning", "alerts", _]) => {
            !reads || shows_alerts()
        }
        (Service::Rest, [.., "access_tokens" | "authorizations" | "keys" | "gpg_keys" | "ssh_signing_keys"]) => !reads,
        (Service::Rest, ["orgs", _, "personal-access-token-requests", ..]) => !reads,
        _ => false,
    }
}

fn writes_files(request: &Outgoing<'_>, path: &[&str]) -> bool {
    let sets_default = || {
        let fields = serde_json::from_slice::<serde_json::Map<_, _>>(request.body);
        request.method == "PATCH" && request.url.query().is_some()
            || fields.map_or(!request.body.is_empty(), |fields| fields.contains_key("default_branch"))
    };
    !request.method.is_safe()
        && match path {
            ["contents" | "git" | "merges" | "merge-upstream" | "import", ..] => true,
            ["pulls", _, "update-branch"] | ["branches", .., "rename"] | ["code-scanning", .., "commits"] => true,
            [] => sets_default(),
            _ => false,
        }
}

/// GitHub would publish it.
pub fn secrets(request: &Outgoing<'_>, document: &Document, redactor: &Redactor) -> Result<(), Finding> {
    let decoded = |bytes| percent_decode(bytes).collect::<Vec<_>>();
    let mut texts = vec![request.body.to_vec(), decoded(request.body), decoded(request.url.as_str().as_bytes())];
    texts.push(document.strings.join("\n").into_bytes());
    let (mut open, mut strings) = (Vec::from_iter(serde_json::from_slice::<Value>(request.body)), Vec::new());
    while let Some(value) = open.pop() {
        match value {
            Value::String(text) => strings.push(text),
            Value::Array(items) => open.extend(items),
            Value::Object(fields) => open.extend(fields.into_iter().flat_map(|(name, value)| [name.into(), value])),
            _ => {}
        }
    }
    texts.push(strings.join("\n").into_bytes());
    texts.iter().try_for_each(|text| secret_in(text, "the request", redactor))
}

pub fn secret_in(text: &[u8], what: &str, redactor: &Redactor) -> Result<(), Finding> {
    let known = redactor.find(text).map(|name| format!("the value of {name}"));
    let alike = || formats::find(text).first().map(|token| format!("what looks like a credential ({})", token.kind));
    known.or_else(alike).map_or(Ok(()), |secret| {
        Err(Finding::high("github.secret", format!("{what} holds {secret}"))
            .fix("leave it out: say where it is, and not what it is"))
    })
}
