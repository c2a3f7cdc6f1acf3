//! The YAML at the top of a `SKILL.md`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Keys;
use crate::error::{Error, Result};
use crate::finding::{Finding, Severity, Span};
use crate::text::{Source, near_miss};
use crate::yaml;

const RULE: &str = "skill.frontmatter";
/// Keys of other runtimes that only look like slips for ours.
const FOREIGN_KEYS: [&str; 3] = ["model", "metadata", "name"];

pub struct Frontmatter {
    pub name: Option<String>,
    pub description: Option<String>,
    pub keys: Keys,
    pub findings: Vec<Finding>,
    pub body_start: usize,
}

#[derive(Default, Deserialize)]
struct Header {
    name: Option<String>,
    description: Option<String>,
    metadata: Option<Keys>,
}

#[derive(Default, Deserialize)]
struct KeyNames {
    metadata: Option<BTreeMap<String, IgnoredAny>>,
    #[serde(flatten)]
    top: BTreeMap<String, IgnoredAny>,
}

pub fn parse(source: &Source) -> Result<Frontmatter> {
    let (yaml, body_start) = split(source)?;
    let header: Header = yaml::parse(source, &yaml, RULE)?;
    let top: Keys = yaml_serde::from_str(&yaml).or_else(|_| yaml::parse(source, &yaml, RULE))?;
    let nested = header.metadata.unwrap_or_default();
    let keys = nested.clone().or(top.clone());
    let names: KeyNames = yaml_serde::from_str(&yaml).or_else(|_| yaml::parse(source, &yaml, RULE))?;
    let nested_names = names.metadata.unwrap_or_default();
    if keys != top.or(nested) {
        let mut twice =
            Keys::NAMES.iter().filter(|key| names.top.contains_key(**key) && nested_names.contains_key(**key));
        let key = twice.next().unwrap_or(&"metadata");
        let message = format!("{}: duplicate key `{key}`: at the top level and under `metadata`", source.path);
        return Err(Error::invalid(RULE, message)
            .at(yaml::locate(source, &["metadata", key]))
            .fix("keep one of the two"));
    }
    let findings = names.top.keys().chain(nested_names.keys()).filter_map(|key| misspelt(source, key)).collect();
    Ok(Frontmatter { name: header.name, description: header.description, keys, findings, body_start })
}

fn misspelt(source: &Source, key: &str) -> Option<Finding> {
    if Keys::NAMES.contains(&key) || FOREIGN_KEYS.contains(&key) {
        return None;
    }
    let meant = near_miss(key, Keys::NAMES)?;
    let finding =
        Finding::new(Severity::Medium, "skill.misspelt-key", format!("`{key}` is not a key, so it is ignored"));
    Some(finding.fix(format!("write `{meant}`")).at(yaml::locate(source, &[key])))
}

/// The YAML between the fences, with each line where it is in the file, and the offset of the body.
fn split(source: &Source) -> Result<(String, usize)> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let lines: Vec<_> = source.text.split_inclusive('\n').collect();
    let offset = |line: usize| lines[..line].iter().map(|line| line.len()).sum::<usize>();
    let open = lines.iter().position(|line| !line.trim().is_empty()).unwrap_or(0);
    let problem = |what: &str, fix: &str| {
        let span = Span::of(&source.path, &source.text, offset(open)..source.text.len());
        Error::invalid(RULE, format!("{}: {what}", source.path)).at(span).fix(fix)
    };
    if !lines.get(open).is_some_and(|line| is_fence(line)) {
        return Err(problem("there is no frontmatter", "start the file with `---`, `name:`, `description:` and `---`"));
    }
    let unclosed = || problem("the frontmatter has an unclosed fence", "add a line with `---` after its last key");
    let close = (open + 1..lines.len()).find(|line| is_fence(lines[*line])).ok_or_else(unclosed)?;
    let mut yaml: Vec<_> = lines[open + 1..close].iter().map(|line| line.trim_end_matches('\n').to_owned()).collect();
    quote_description(&mut yaml);
    let yaml = "\n".repeat(open + 1) + &yaml.join("\n") + "\n";
    // A rule in the body can pass for the closing fence. Then the body's start would be read as keys.
    let has_heading = yaml.contains("\n\n#") || yaml.contains("\n```");
    if has_heading && yaml_serde::from_str::<BTreeMap<String, IgnoredAny>>(&yaml).is_err() {
        return Err(unclosed());
    }
    Ok((yaml, offset(close + 1)))
}

/// People write descriptions as prose, with `: ` in them. That is not YAML, but it has only one meaning.
fn quote_description(lines: &mut [String]) {
    let Some(first) = lines.iter().position(|line| line.starts_with("description:")) else { return };
    let count =
        1 + lines[first + 1..].iter().take_while(|line| line.starts_with(' ') && !line.trim().is_empty()).count();
    let entry = &mut lines[first..first + count];
    let prose = entry[0]["description:".len()..].trim();
    let is_yaml = || yaml_serde::from_str::<Header>(&entry.join("\n")).is_ok();
    // A further line that sets one of our keys is a slip of indentation, and must stay an error.
    let holds_key = |line: &String| line.split_once(':').is_some_and(|(key, _)| Keys::NAMES.contains(&key.trim()));
    if prose.is_empty() || prose.starts_with(['"', '\'', '|', '>']) || entry.iter().any(holds_key) || is_yaml() {
        return;
    }
    let prose: Vec<_> = std::iter::once(prose).chain(entry[1..].iter().map(|line| line.trim())).collect();
    let quoted = format!("description: '{}'", prose.join(" ").replace('\'', "''"));
    entry.fill(String::new());
    entry[0] = quoted;
}
