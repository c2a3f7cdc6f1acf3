//! The YAML at the top of a `SKILL.md`.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use yaml_serde::Value;

use super::Keys;
use crate::error::{Error, Result};
use crate::finding::{Finding, MAX_ALIKE, Severity, Span};
use crate::text::{Source, near_miss};
use crate::yaml;

const RULE: &str = "skill.frontmatter";
/// Keys of other runtimes that only look like slips for ours.
const FOREIGN_KEYS: [&str; 3] = ["model", "metadata", "name"];
const PROSE_KEYS: [&str; 3] = ["description:", "when_to_use:", "argument-hint:"];
/// Whoever writes one of these in a skill counts on it, and must learn that it does not hold.
const OPERATORS_KEYS: [&str; 5] = ["data-class", "limits", "effects", "deliver", "proposes"];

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

pub fn parse(source: &Source) -> Result<Frontmatter> {
    let (yaml, body_start) = split(source)?;
    let document = yaml::Document::read(source, &yaml, RULE)?;
    let (header, top): (Header, Keys) = (document.typed()?, document.typed()?);
    let nested = header.metadata.unwrap_or_default();
    let keys = nested.clone().or(top.clone());
    let maps = [&document.value, &document.value["metadata"]];
    if keys != top.or(nested) {
        let mut twice = Keys::NAMES.iter().filter(|key| maps.iter().all(|map| map.get(**key).is_some()));
        let key = twice.next().unwrap_or(&"metadata");
        let message = format!("{}: duplicate key `{key}`: at the top level and under `metadata`", source.path);
        return Err(Error::invalid(RULE, message)
            .at(yaml::locate(source, &["metadata", key]))
            .fix("keep one of the two"));
    }
    let names = maps.into_iter().filter_map(Value::as_mapping).flat_map(|map| map.keys().filter_map(Value::as_str));
    let findings = names.filter_map(|key| for_the_operator(source, key).or_else(|| misspelt(source, key)));
    let findings = findings.take(MAX_ALIKE).collect();
    Ok(Frontmatter { name: header.name, description: header.description, keys, findings, body_start })
}

fn for_the_operator(source: &Source, key: &str) -> Option<Finding> {
    OPERATORS_KEYS.contains(&key).then(|| {
        Finding::new(Severity::Medium, "skill.operators-key", format!("a skill cannot set `{key}`, so it is ignored"))
            .fix("move it to the skill's entry in skillgate.yml")
            .at(yaml::locate(source, &[key]))
    })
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
    yaml::require_bounded(&source.path, &source.text[offset(open + 1)..offset(close)])?;
    let mut yaml: Vec<_> =
        lines[open + 1..close].iter().map(|line| yaml::with_plain_spaces(line.trim_end_matches('\n'))).collect();
    PROSE_KEYS.iter().for_each(|key| quote_prose(key, &mut yaml));
    let yaml = "\n".repeat(open + 1) + &yaml.join("\n") + "\n";
    // A rule in the body can pass for the closing fence. Then the body's start would be read as keys.
    let has_heading = yaml.contains("\n\n#") || yaml.contains("\n```");
    if has_heading && yaml_serde::Deserializer::from_str(&yaml).deserialize_map(IgnoredAny).is_err() {
        return Err(unclosed());
    }
    Ok((yaml, offset(close + 1)))
}

/// People write these keys as prose, with `: ` or `[a] [b]` in them. That is not YAML, but it has only one meaning.
fn quote_prose(key: &str, lines: &mut [String]) {
    let Some(first) = lines.iter().position(|line| line.starts_with(key)) else { return };
    let count =
        1 + lines[first + 1..].iter().take_while(|line| line.starts_with(' ') && !line.trim().is_empty()).count();
    let entry = &mut lines[first..first + count];
    let prose = entry[0][key.len()..].trim();
    let is_yaml = || yaml_serde::from_str::<Header>(&entry.join("\n")).is_ok();
    // A further line that sets one of our keys is a slip of indentation, and must stay an error.
    let holds_key = |line: &String| line.split_once(':').is_some_and(|(key, _)| Keys::NAMES.contains(&key.trim()));
    if prose.is_empty() || prose.starts_with(['"', '\'', '|', '>']) || entry.iter().any(holds_key) || is_yaml() {
        return;
    }
    let prose: Vec<_> = std::iter::once(prose).chain(entry[1..].iter().map(|line| line.trim())).collect();
    let quoted = format!("{key} '{}'", prose.join(" ").replace('\'', "''"));
    entry.fill(String::new());
    entry[0] = quoted;
}
