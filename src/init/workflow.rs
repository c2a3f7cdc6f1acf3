//! The text of the generated workflow. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::Pin;
use super::needs::Needs;
use crate::text::{commas, sha256};

const CHECKOUT: &str = "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1";
const UPLOAD: &str = "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0";
const CLAUDE_CODE: &str = "@anthropic-ai/claude-code@2.1.358";
const NOT_IN_AN_ARTIFACTS_NAME: [char; 10] = ['"', ':', '<', '>', '|', '*', '?', '\\', '\r', '\n'];
/// The first line. The digest of all below it follows, and tells whether someone has edited the file.
const STAMP: &str = "# Written by `skillgate init` (format 1), which will not replace your edits. sha256:";
/// Time for the action to build its binary, where there is no release to download.
const SETUP_MINUTES: u64 = 30;

pub fn generate(action: &Pin, skills: &[Needs], ticks: &[String]) -> String {
    let mut groups: Vec<Vec<&Needs>> = Vec::new();
    for skill in skills {
        match groups.iter_mut().find(|group| group[0].means == skill.means) {
            Some(group) => group.push(skill),
            None => groups.push(vec![skill]),
        }
    }
    let jobs: Vec<_> = groups.into_iter().zip(1..).map(|(group, number)| (format!("run-{number}"), group)).collect();
    let runs: String = jobs.iter().map(|(id, group)| run_job(action, id, group)).collect();
    let (events, due) = (events(skills, ticks), due_job(action, &jobs));
    let body = format!("name: skillgate\n\non:\n{events}\npermissions: {{}}\n\njobs:\n{due}{runs}");
    format!("{STAMP}{}\n{body}", sha256(&body))
}

pub fn is_untouched(text: &str) -> bool {
    text.split_once('\n').is_some_and(|(first, body)| first.strip_prefix(STAMP) == Some(&sha256(body)))
}

/// The action that a generated workflow uses.
pub fn pin_in(text: &str) -> Option<Pin> {
    let (_, step) = text.split_once("- id: skillgate\n")?;
    step.trim_start().strip_prefix("uses: ")?.split_whitespace().next()?.parse().ok()
}

pub fn secret_names(skills: &[Needs]) -> Vec<String> {
    skills.iter().flat_map(|skill| skill.means.secrets.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn events(skills: &[Needs], ticks: &[String]) -> String {
    let mut text = String::new();
    if !ticks.is_empty() {
        text += "  # In UTC. GitHub drops many ticks, so a slot has up to three; it still runs once.\n  schedule:\n";
        text.extend(ticks.iter().map(|line| format!("    - cron: \"{line}\"\n")));
    }
    let kind = match skills {
        [] => "string".to_owned(),
        _ => format!("choice\n        options: {}", names(skills)),
    };
    text += &format!(
        "  workflow_dispatch:
    inputs:
      skill:
        description: The skill to run
        required: true
        type: {kind}
      var:
        description: Its input
        type: string
      dry-run:
        description: Only show effects and changes
        type: boolean
"
    );
    let mut wanted = BTreeMap::<_, Vec<_>>::new();
    for trigger in skills.iter().flat_map(|skill| &skill.triggers) {
        wanted.entry(trigger.event).or_default().push(&trigger.types);
    }
    for (event, types) in wanted {
        let remark = match event {
            "pull_request_target" => " # zizmor: ignore[dangerous-triggers] No fork's commit is checked out.",
            _ => "",
        };
        text += &format!("  {event}:{remark}\n");
        if types.iter().all(|types| !types.is_empty()) {
            let types: BTreeSet<_> = types.into_iter().flatten().collect();
            text += &format!("    types: [{}]\n", commas(types.iter().map(|name| json!(name))));
        }
    }
    text
}

fn due_job(action: &Pin, jobs: &[(String, Vec<&Needs>)]) -> String {
    let lines = jobs.iter().map(|(id, group)| format!("\n            {id}: {}", names(group.iter().copied())));
    let jobs = if jobs.is_empty() { "\"{}\"".to_owned() } else { format!("|{}", lines.collect::<String>()) };
    format!(
        "  due:
    runs-on: ubuntu-latest
    timeout-minutes: {SETUP_MINUTES}
    permissions:
      contents: read
    outputs:
      jobs: ${{{{ steps.skillgate.outputs.jobs }}}}
{steps}          command: due
          skill: ${{{{ inputs.skill }}}}
          jobs: {jobs}
",
        steps = steps(action, false)
    )
}

fn run_job(action: &Pin, id: &str, group: &[&Needs]) -> String {
    let means = &group[0].means;
    let longest = group.iter().map(|skill| skill.timeout.as_secs().div_ceil(60)).max().unwrap_or_default();
    let permissions: String =
        means.permissions.iter().map(|(name, access)| format!("      {name}: {access}\n")).collect();
    let fallback = |name: &str| if name == "GH_TOKEN" { " || github.token" } else { "" };
    let secrets = means.secrets.iter().map(|name| (name, format!("secrets.{name}{}", fallback(name))));
    let variables = secrets.chain(means.settings.iter().map(|name| (name, format!("vars.{name}"))));
    let variables: String = variables.map(|(name, value)| format!("          {name}: ${{{{ {value} }}}}\n")).collect();
    let mut text = format!(
        "
  {id}:
    name: ${{{{ matrix.skill }}}}
    needs: due
    if: fromJSON(needs.due.outputs.jobs).{id}.include[0].skill
    strategy:
      fail-fast: false
      matrix: ${{{{ fromJSON(needs.due.outputs.jobs).{id} }}}}
    runs-on: ubuntu-latest
    timeout-minutes: {minutes}
    environment: skillgate
    permissions:
{permissions}{steps}          skill: ${{{{ matrix.skill }}}}
          slot: ${{{{ matrix.slot }}}}
          var: ${{{{ inputs.var }}}}
          dry-run: ${{{{ inputs.dry-run }}}}
{grant}        env:
{variables}",
        grant = if means.needs_grant { "          grant: .github/grants\n" } else { "" },
        minutes = longest + SETUP_MINUTES,
        steps = steps(action, means.secrets.contains(crate::model::SUBSCRIPTION)),
    );
    if means.uploads {
        let is_refused = |skill: &&Needs| skill.skill.contains(NOT_IN_AN_ARTIFACTS_NAME);
        let name = match group.iter().any(is_refused) {
            true => format!("{id}-${{{{ strategy.job-index }}}}"),
            false => "${{ matrix.skill }}".to_owned(),
        };
        text += &format!(
            "      - if: always() && steps.skillgate.outputs.shown-dir
        uses: {UPLOAD}
        with:
          name: {name}-${{{{ github.run_attempt }}}}
          path: ${{{{ steps.skillgate.outputs.shown-dir }}}}
          include-hidden-files: true
"
        );
    }
    text
}

/// Up to the action's inputs.
fn steps(action: &Pin, needs_claude: bool) -> String {
    // Before the checkout, so that no file of it, which may be a fork's, has a say.
    let install =
        if needs_claude { format!("      - run: npm install --global {CLAUDE_CODE}\n") } else { String::new() };
    format!(
        "    steps:
{install}      - uses: {CHECKOUT}
        with:
          persist-credentials: false
      - id: skillgate
        uses: {action}
        with:
"
    )
}

fn names<'a>(skills: impl IntoIterator<Item = &'a Needs>) -> String {
    format!("[{}]", commas(skills.into_iter().map(|skill| json!(skill.skill))))
}
