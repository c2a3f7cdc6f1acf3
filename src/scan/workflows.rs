//! Workflows that hand skillgate a stranger's text in a job that can write. Pure.

use yaml_serde::Value;

use super::needs::STRANGERS_EVENTS;
use super::{MAX_ALIKE, rules, top_of};
use crate::error::Result;
use crate::finding::{Finding, Span};
use crate::text::Source;
use crate::yaml;

/// The fields of an event that hold free text, as their paths end.
const FREE_TEXT: &[&str] = &[
    ".title",
    ".body",
    ".message",
    ".head.ref",
    ".head.label",
    ".head_branch",
    ".display_title",
    ".author.name",
    ".author.email",
    ".committer.name",
    ".committer.email",
    ".head.repo.default_branch",
    ".head_repository.default_branch",
    ".description",
    ".page_name",
];

pub fn judge(source: &Source) -> Result<Vec<Finding>> {
    if !source.text.contains("skill") {
        return Ok(Vec::new());
    }
    let workflow: Value = yaml::parse(source, &source.text, "scan.unreadable")?;
    let events = match &workflow["on"] {
        Value::Mapping(events) => events.keys().filter_map(Value::as_str).collect(),
        other => texts(other),
    };
    // A workflow that another calls has its caller's event.
    let event = events.iter().find(|event| STRANGERS_EVENTS.contains(event));
    if event.is_none() && !events.contains(&"workflow_call") {
        return Ok(Vec::new());
    }
    let mut findings = Vec::new();
    for (id, job) in workflow["jobs"].as_mapping().into_iter().flatten() {
        let (id, steps) = (id.as_str().unwrap_or_default(), job["steps"].as_sequence().into_iter().flatten());
        let Some(access) = write_access(job.get("permissions").or(workflow.get("permissions"))) else { continue };
        for step in steps.filter(|step| runs_skillgate(step) && !checks_the_author(job) && !checks_the_author(step)) {
            let given = [texts(&step["with"]), texts(&step["run"])].concat();
            let variables = [step, job, &workflow].into_iter().filter_map(|level| level["env"].as_mapping()).flatten();
            let is_read = |name: &str| given.iter().any(|text| text.contains(name));
            let variables = variables.filter(|(name, _)| name.as_str().is_some_and(is_read));
            let mut inputs = given.iter().copied().chain(variables.filter_map(|(_, value)| value.as_str()));
            let place = || yaml::locate(source, &["jobs", id]).unwrap_or_else(|| top_of(&source.path));
            if let Some(expression) = inputs.find_map(strangers_text) {
                let from = source.text.find(&format!("{id}:")).unwrap_or(0);
                let at = source.text[from..].find(expression).map(|at| from + at).or(source.text.find(expression));
                let message =
                    format!("the job `{id}` gives a skill `{expression}`, which anyone can write, and {access}");
                let fix = "let the skill read the event from its file, where it is marked as untrusted; and give the job \
                           read permissions only, or check `author_association`";
                let span = at.map_or_else(place, |at| Span::of(&source.path, &source.text, at..at + expression.len()));
                findings.push(rules::UNTRUSTED_INPUT.finding(message).fix(fix).at(span));
            } else if let Some(event) = event.filter(|_| !is_chosen_by_due(job, step)) {
                let message = format!("anyone can start the job `{id}` by `{event}`; it runs a skill, and {access}");
                let fix = "give the job read permissions only, or check `author_association`";
                findings.push(rules::UNTRUSTED_EVENT.finding(message).fix(fix).at(place()));
            }
        }
    }
    findings.truncate(MAX_ALIKE);
    Ok(findings)
}

/// A string, or those of a list or a map.
fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::Sequence(items) => items.iter().filter_map(Value::as_str).collect(),
        Value::Mapping(members) => members.values().filter_map(Value::as_str).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

/// The action goes by any name, in a fork or as `./`, so its input tells it.
fn runs_skillgate(step: &Value) -> bool {
    let calls = |line: &str| {
        let mut words =
            line.split_whitespace().skip_while(|word| !word.trim_matches(['"', '\'']).ends_with("skillgate"));
        words.any(|word| word == "run") && !line.contains("--dry-run")
    };
    let is_action = step["uses"].as_str().is_some_and(|uses| uses.contains("skillgate") || uses.starts_with("./"));
    is_action && step["with"].get("skill").is_some() && step["with"]["command"] != "due"
        || step["run"].as_str().is_some_and(|script| script.replace("\\\n", " ").lines().any(calls))
}

/// As in the generated workflow. Then the config says which skill an event starts, and that is judged with the skill.
fn is_chosen_by_due(job: &Value, step: &Value) -> bool {
    step["with"]["skill"].as_str().is_some_and(|skill| skill.contains("matrix.skill"))
        && job["strategy"]["matrix"].as_str().is_some_and(|matrix| matrix.contains("needs."))
}

fn checks_the_author(job_or_step: &Value) -> bool {
    let compares = |condition: &str| {
        condition.contains("author_association")
            && ["OWNER", "MEMBER", "COLLABORATOR"].iter().any(|who| condition.contains(who))
    };
    job_or_step["if"].as_str().is_some_and(compares)
}

/// In words. Signing is no write access to the repository.
fn write_access(permissions: Option<&Value>) -> Option<String> {
    let Some(permissions) = permissions else {
        return Some("sets no `permissions`, so its token may write".to_owned());
    };
    let writes = permissions.as_mapping().into_iter().flatten().filter(|(_, access)| **access == "write");
    let mut names =
        writes.filter_map(|(name, _)| name.as_str()).filter(|name| !["id-token", "attestations"].contains(name));
    let all = (*permissions == "write-all").then(|| "has `write-all`".to_owned());
    all.or_else(|| names.next().map(|name| format!("has `{name}: write`")))
}

/// The first path, inside a `${{ … }}` of `text`, to something that a stranger writes.
fn strangers_text(text: &str) -> Option<&str> {
    let expressions = text.split("${{").skip(1).filter_map(|rest| rest.split("}}").next());
    let mut paths = expressions.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && !"._-*[]'".contains(c)));
    let takes_json = text.to_lowercase().contains("tojson");
    paths.find(|written| {
        // Expressions ignore letter case, and `a['b']` is `a.b`.
        let path = written.to_lowercase().replace("['", ".").replace("']", "");
        let is_whole = |part: &str| path.strip_prefix("github.event") == Some(part);
        let parts = ["", ".issue", ".comment", ".pull_request", ".review", ".discussion", ".workflow_run"];
        path == "github.head_ref"
            || takes_json && (path == "github" || parts.into_iter().any(is_whole))
            || path.starts_with("github.event.")
                && !["github.event.inputs.", "github.event.repository."].iter().any(|own| path.starts_with(own))
                && FREE_TEXT.iter().any(|end| path.ends_with(end))
    })
}
