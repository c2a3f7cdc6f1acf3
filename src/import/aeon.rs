//! What carries over from `aeon.yml`. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use yaml_serde::Value;

use super::text::pattern;
use crate::config::{Config, ModelName};
use crate::error::Result;
use crate::finding::{Finding, MAX_ALIKE, Severity};
use crate::schedule::Schedule;
use crate::skill::{Flag, List};
use crate::text::Source;
use crate::yaml::{self, flow};

pub const FILE: &str = "aeon.yml";

pub struct Aeon {
    pub model: Option<ModelName>,
    pub skills: BTreeMap<String, Carried>,
    pub chains: BTreeMap<String, Chain>,
    pub left: Vec<Finding>,
}

/// The default is a skill that `aeon.yml` does not list, which Aeon never schedules.
#[derive(Default)]
pub struct Carried {
    pub enabled: bool,
    pub schedule: Option<String>,
    pub var: Option<String>,
    pub model: Option<ModelName>,
    pub attest: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    model: Option<String>,
    harness: Option<String>,
    skills: Option<BTreeMap<String, Option<Entry>>>,
    chains: Option<BTreeMap<String, Chain>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    enabled: Option<Flag>,
    schedule: Option<String>,
    var: Option<String>,
    model: Option<String>,
    harness: Option<String>,
    attest: Option<Flag>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Chain {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<Flag>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_error: Option<String>,
    pub steps: Vec<Step>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    #[serde(skip_serializing_if = "Option::is_none")]
    skill: Option<String>,
    #[serde(deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    parallel: Vec<String>,
    #[serde(deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    consume: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    var: Option<String>,
    #[serde(skip_serializing)]
    when: Option<String>,
}

fn names<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    List::deserialize(from).map(|list| list.0)
}

struct Notes<'a> {
    source: &'a Source,
    left: Vec<Finding>,
}

impl Aeon {
    /// `skills` are those that the repository has.
    pub fn parse(source: &Source, skills: &BTreeSet<String>) -> Result<Self> {
        // Aeon reads lines, so it takes `- skill: a, consume: [b]`, which is not YAML without braces.
        let bare_step = pattern!(
            r"(?m)^( *- +)((?:skill|parallel):[^#\n]*, *(?:consume|var|when): *(?:\x22[^\x22\n]*\x22|[^#\n])*)"
        );
        let text = yaml::with_plain_spaces(&source.text);
        let text = bare_step.replace_all(&text, "$1{ $2 }");
        let written: Written = yaml::parse(source, &text, "import.invalid")?;
        let mut notes = Notes { source, left: Vec::new() };
        notes.other_keys(&yaml::parse(source, &text, "import.invalid")?);

        if written.skills.as_ref().is_none_or(BTreeMap::is_empty) {
            notes.leave(&["skills"], "it lists none, so no skill is scheduled");
        }
        let model = notes.model(&[], written.model, written.harness);
        let mut carried = BTreeMap::new();
        for (name, entry) in written.skills.unwrap_or_default() {
            if skills.contains(&name) {
                carried.insert(name.clone(), notes.entry(&name, entry.unwrap_or_default()));
            } else {
                notes.leave(&["skills", &name], "the repository has no such skill");
            }
        }
        let mut chains = written.chains.unwrap_or_default();
        chains.retain(|name, chain| {
            check(name, chain, skills).map_err(|why| notes.leave(&["chains", name], &why)).is_ok()
        });
        Ok(Self { model, skills: carried, chains, left: notes.left })
    }
}

/// A chain is carried whole or not at all: without a step or a condition it would do something else.
fn check(name: &str, chain: &Chain, skills: &BTreeSet<String>) -> Result<(), String> {
    if chain.steps.iter().any(|step| step.when.is_some()) {
        return Err("a step has `when`, and skillgate's chains have no conditions".to_owned());
    }
    let mut named = chain.steps.iter().flat_map(|step| step.skill.iter().chain(&step.parallel));
    if let Some(missing) = named.find(|skill| !skills.contains(*skill)) {
        return Err(format!("the repository has no skill `{missing}`"));
    }
    chain.schedule.as_deref().map(Schedule::parse).transpose()?;
    let alone = format!("chains: {}", flow(&BTreeMap::from([(name, chain)])));
    let loaded = Source::decode(alone.as_bytes(), FILE).and_then(Config::parse);
    loaded.map(drop).map_err(|error| crate::record::reason(&error))
}

impl Notes<'_> {
    fn leave(&mut self, path: &[&str], why: &str) {
        let message = format!("`{}` is not carried over: {why}", path.join("."));
        let place = (self.left.len() < MAX_ALIKE).then(|| yaml::locate(self.source, path)).flatten();
        self.left.push(Finding::new(Severity::Low, "import.not-carried", message).at(place));
    }

    fn entry(&mut self, name: &str, entry: Entry) -> Carried {
        let mut carried = Carried {
            enabled: entry.enabled.is_some_and(|flag| flag.0),
            schedule: None,
            var: entry.var.filter(|var| !var.is_empty()),
            model: self.model(&["skills", name], entry.model, entry.harness),
            attest: entry.attest.map(|flag| flag.0),
        };
        let (schedule, path) = (entry.schedule.unwrap_or_default(), ["skills", name, "schedule"]);
        match Schedule::parse(&schedule) {
            Ok(Some(_)) => carried.schedule = Some(schedule),
            Ok(None) if schedule == "reactive" => {
                self.leave(&path, "no run starts on another's status; run it by name")
            }
            Ok(None) => {}
            Err(problem) => self.leave(&path, &problem),
        }
        carried
    }

    fn model(&mut self, at: &[&str], model: Option<String>, harness: Option<String>) -> Option<ModelName> {
        if let Some(other) = harness.filter(|harness| !matches!(&**harness, "" | "claude")) {
            self.leave(&[at, &["harness"]].concat(), &format!("skillgate does not run `{other}`; choose a `model`"));
        }
        let name = model.filter(|name| !name.is_empty())?;
        if name.starts_with("claude-") {
            return Some(ModelName { provider: "anthropic".to_owned(), name });
        }
        self.leave(&[at, &["model"]].concat(), &format!("write `{name}` as provider/name, with its provider"));
        None
    }

    fn other_keys(&mut self, all: &Value) {
        fn pairs(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
            let all = value.as_mapping().into_iter().flatten();
            all.filter_map(|(key, value)| Some((key.as_str()?, value))).filter(|(_, value)| !value.is_null())
        }
        let unknown = "skillgate has no such key";
        for (key, value) in pairs(all) {
            let known: &[&str] = match key {
                "skills" => &["enabled", "schedule", "var", "model", "harness", "attest"],
                "chains" => &["enabled", "schedule", "on_error", "steps"],
                "model" | "harness" => continue,
                "gateway" if matches!(value["provider"].as_str(), Some("auto" | "direct")) => continue,
                _ => {
                    let why = match key {
                        "reactive" => "no run starts on another's status; use a chain or a schedule",
                        "gateway" => "describe the provider under `providers`, and name it in `model`",
                        "telegram" => "skillgate sends messages, and reads none",
                        "channels" => "`notify` goes to each channel whose variables are set, and feeds no dashboard",
                        _ => unknown,
                    };
                    self.leave(&[key], why);
                    continue;
                }
            };
            for (name, entry) in pairs(value) {
                let others = pairs(entry).filter(|(inner, _)| !known.contains(inner));
                others.for_each(|(inner, _)| self.leave(&[key, name, inner], unknown));
            }
        }
    }
}
