//! The import from Aeon.

use std::collections::BTreeSet;
use std::path::Path;

use super::aeon::Aeon;
use super::draft::{Draft, Surroundings};
use super::render;
use crate::config::Config;
use crate::fuzz::source;
use crate::skill::{Instructions, Skill};

/// `aeon.yml`, a NUL, and the skill `digest`. Both forms of the draft load, and no text in either file approves itself.
pub fn aeon(input: &[u8]) {
    let Some((settings, skill)) = str::from_utf8(input).ok().and_then(|text| text.split_once('\0')) else { return };
    let (Some(settings), Some(skill)) = (source(settings, "aeon.yml"), source(skill, "SKILL.md")) else { return };
    let Ok(mut aeon) = Aeon::parse(&settings, &BTreeSet::from(["digest".to_owned()])) else { return };
    let around = Surroundings { instructions: Instructions::default(), watched: vec![], servers: vec![], engine: None };
    let carried = aeon.skills.remove("digest").unwrap_or_default();
    let draft =
        Skill::parse(skill, Path::new("/skills/digest/SKILL.md")).and_then(|it| Draft::of(&it, carried, &around));
    let text = render::config(&aeon, draft.ok().as_slice());
    let load = |text: &str| {
        let loaded = Config::parse(source(text, "the draft").expect("plain text"));
        loaded.unwrap_or_else(|error| panic!("{error}\n{text}"))
    };
    let (config, _) = (load(&text), load(&render::approved(&text)));
    assert!(config.secrets.is_empty());
    assert!(config.skills.values().all(|entry| entry.effects.is_empty() && entry.proposes.0.is_empty()));
}
