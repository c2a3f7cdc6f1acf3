//! What a skill's entry says about its job in the generated workflow.

use std::str::FromStr;

use crate::text::commas;

const ISSUE: &str = "opened edited closed reopened labeled unlabeled assigned unassigned milestoned demilestoned \
    locked unlocked pinned unpinned transferred deleted";
const PULL_REQUEST: &str = "opened edited closed reopened synchronize labeled unlabeled assigned unassigned \
    ready_for_review converted_to_draft review_requested review_request_removed locked unlocked";
const COMMENT: &str = "created edited deleted";

/// Each event, the activity types that it has, and those that count where none is named.
const EVENTS: &[(&str, &str, &str)] = &[
    ("push", "", ""),
    ("issues", ISSUE, "opened"),
    ("issue_comment", COMMENT, "created"),
    ("pull_request", PULL_REQUEST, "opened synchronize reopened"),
    ("pull_request_target", PULL_REQUEST, "opened synchronize reopened"),
    ("pull_request_review", "submitted edited dismissed", "submitted"),
    ("pull_request_review_comment", COMMENT, "created"),
    ("discussion", "created edited answered labeled unlabeled", "created"),
    ("discussion_comment", COMMENT, "created"),
    ("release", "published released prereleased created edited unpublished deleted", "published"),
    ("repository_dispatch", "", ""),
    ("watch", "started", "started"),
    ("fork", "", ""),
];

/// One item of `on`: `issues`, or `issues.labeled`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trigger {
    pub event: &'static str,
    /// Empty where any will do.
    pub types: Vec<String>,
}

impl Trigger {
    /// Each event, alone and with each of its types.
    pub fn all() -> Vec<String> {
        let forms = |&(event, known, _): &(&str, &str, &str)| {
            let typed = known.split_whitespace().map(|activity| format!("{event}.{activity}"));
            [event.to_owned()].into_iter().chain(typed).collect::<Vec<_>>()
        };
        EVENTS.iter().flat_map(forms).collect()
    }

    pub fn matches(&self, event: &str, activity: Option<&str>) -> bool {
        self.event == event && (self.types.is_empty() || self.types.iter().any(|known| Some(&**known) == activity))
    }
}

impl FromStr for Trigger {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, activity) = text.split_once('.').map_or((text, None), |(name, activity)| (name, Some(activity)));
        let Some(&(event, known, usual)) = EVENTS.iter().find(|(event, ..)| *event == name) else {
            return Err(format!("unknown event `{name}`: write one of {}", commas(EVENTS.iter().map(|row| row.0))));
        };
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
        let types = match activity {
            None => usual,
            Some(own) if event == "repository_dispatch" && is_word(own) => own,
            Some(activity) if known.split_whitespace().any(|known| known == activity) => activity,
            Some(activity) => {
                let others = known.split_whitespace().map(|known| format!("{event}.{known}"));
                let choices = commas([event.to_owned()].into_iter().chain(others));
                return Err(format!("`{event}` has no type `{activity}`: write one of {choices}"));
            }
        };
        Ok(Self { event, types: types.split_whitespace().map(str::to_owned).collect() })
    }
}

crate::words! {
    /// A part of what a job's `GITHUB_TOKEN` may do.
    Permission, "permission" {
        Actions = "actions", Attestations = "attestations", Checks = "checks", Contents = "contents",
        Deployments = "deployments", Discussions = "discussions", IdToken = "id-token", Issues = "issues",
        Packages = "packages", Pages = "pages", PullRequests = "pull-requests", SecurityEvents = "security-events",
        Statuses = "statuses",
    }
}

crate::words! {
    Access, "access" { Read = "read", Write = "write" }
}
