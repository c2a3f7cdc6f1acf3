//! Where links lead once a change has landed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::check::shown;
use super::{Change, Ground};
use crate::error::Result;
use crate::finding::Finding;
use crate::permit::PathRules;

/// As in Linux.
const MAX_HOPS: usize = 40;

/// Judges the links that the change makes, and the older ones that it would send somewhere else.
pub fn check(change: &Change, rules: &PathRules, ground: &impl Ground) -> Result<Vec<Finding>> {
    let mut changed = BTreeMap::<&Path, Option<PathBuf>>::new();
    for entry in &change.entries {
        let target = entry.after.as_ref().filter(|after| after.is_link()).map(|link| link.bytes()).transpose()?;
        changed.insert(&entry.path, target.map(|target| OsStr::from_bytes(&target).into()));
    }
    let before = |path: &Path| ground.link(path);
    let after = |path: &Path| changed.get(path).cloned().unwrap_or_else(|| ground.link(path));

    let mut findings = Vec::new();
    for link in changed.iter().filter(|(_, target)| target.is_some()).map(|(path, _)| path) {
        findings.extend(judge(link, follow(link, &after).end, rules, ground).or_else(|| stands_in(link, rules)));
    }
    for link in ground.links().iter().filter(|link| !changed.contains_key(link.as_path())) {
        let way = follow(link, &after);
        if rules.protected.covers_in_any_case(link) && !rules.proposes.covers(link) {
            let end = way.end.as_ref().filter(|end| !end.as_os_str().is_empty());
            let is_reached =
                |path: &Path| way.steps.iter().any(|step| step == path) || end.is_some_and(|end| path.starts_with(end));
            findings.extend(changed.keys().filter(|path| is_reached(path) && !rules.proposes.covers(path)).map(
                |path| {
                    let message =
                        format!("{} is protected: the protected link {} leads to it", shown(path), shown(link));
                    Finding::high("change.protected-path", message).fix("leave it as it is")
                },
            ));
        } else if way.steps.iter().any(|step| changed.contains_key(&**step)) && way.end != follow(link, &before).end {
            findings.extend(judge(link, way.end, rules, ground));
        }
    }
    Ok(findings)
}

fn judge(link: &Path, end: Option<PathBuf>, rules: &PathRules, ground: &impl Ground) -> Option<Finding> {
    let Some(end) = end else {
        let message = format!("the link {} leaves the repository, or goes round in a circle", shown(link));
        return Some(Finding::high("change.link-escapes", message).fix("use a relative link to a file inside it"));
    };
    let is_closed = end.as_os_str().is_empty()
        || end.iter().any(|part| part.eq_ignore_ascii_case(".git"))
        || rules.hides(&end)
        || rules.protected.covers_in_any_case(&end) && !rules.proposes.covers(&end)
        || ground.keeps_unseen(&end);
    is_closed.then(|| {
        let message = format!(
            "the link {} leads to ./{}, which is or holds something protected or hidden",
            shown(link),
            shown(&end)
        );
        Finding::high("change.link-target", message).fix("link to another file, or copy what you need")
    })
}

/// A link in place of a folder would decide what the protected paths below that folder hold.
fn stands_in(link: &Path, rules: &PathRules) -> Option<Finding> {
    let folder = format!("{}/", link.to_string_lossy().to_lowercase());
    let pattern = rules.protected.patterns().iter().find(|it| it.as_str().to_lowercase().starts_with(&folder))?;
    let message = format!("the link {} would stand in for the folder of {pattern}, which is protected", shown(link));
    Some(Finding::high("change.protected-path", message).fix("make a real folder"))
}

struct Way {
    /// Each path that is looked at on the way.
    steps: Vec<PathBuf>,
    /// Absent where it leaves the repository, if only to come back, or never ends.
    end: Option<PathBuf>,
}

fn follow(path: &Path, link: &impl Fn(&Path) -> Option<PathBuf>) -> Way {
    let (mut reached, mut rest, mut steps, mut hops) = (PathBuf::new(), path.to_owned(), Vec::new(), 0);
    let end = loop {
        let mut parts = rest.components();
        let (part, mut remainder) = (parts.next(), parts.as_path().to_owned());
        match part {
            None => break Some(reached),
            Some(Component::CurDir) => {}
            Some(Component::ParentDir) if reached.pop() => {}
            Some(Component::Normal(name)) if hops <= MAX_HOPS => {
                reached.push(name);
                steps.push(reached.clone());
                if let Some(target) = link(&reached) {
                    reached.pop();
                    (remainder, hops) = (target.join(remainder), hops + 1);
                }
            }
            Some(_) => break None,
        }
        rest = remainder;
    };
    Way { steps, end }
}
