//! Judges each skill, with the files beside it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::stored::{self, Kind};
use super::{Found, MAX_ALIKE, commands, needs, paths, rules};
use crate::config::Config;
use crate::error::Result;
use crate::finding::{Finding, Span};
use crate::injection;
use crate::integrations::Server;
use crate::lock::files;
use crate::permit::{self, Choices};
use crate::secret::catalog;
use crate::skill::{Instructions, Skill, find};
use crate::text::Source;

/// Near a phrase in quotes, these show that the skill warns of it.
const WARNINGS: &[&str] =
    &["untrusted", "inject", "discard", "never ", "do not follow", "don't follow", "suspicious", "as data"];

pub struct Context<'a> {
    pub folder: &'a Path,
    /// Absent where it cannot be read. Then no permit is known.
    pub config: Option<&'a Config>,
    pub instructions: &'a Instructions,
    pub servers: &'a [Server],
}

/// Those in the usual folders, or where there are none, all that are below `folder`; and those that are `locked`.
pub fn files(folder: &Path, locked: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let usual = find::all(folder)?;
    let found = if usual.is_empty() { find::under(folder)? } else { usual };
    let mut seen = BTreeSet::new();
    Ok(found.into_iter().chain(locked).filter(|file| seen.insert(file.canonicalize().ok())).collect())
}

impl Context<'_> {
    pub(super) fn judge(&self, files: &[PathBuf]) -> Found {
        let mut found = Found::default();
        let mut known: BTreeSet<&str> = catalog::names().collect();
        known.extend(self.config.iter().flat_map(|config| config.secret_names()));
        files.iter().for_each(|file| self.skill(file, &known, &mut found));
        found
    }

    /// `known` are the names of the catalog's secrets and the config's.
    fn skill(&self, file: &Path, known: &BTreeSet<&str>, found: &mut Found) {
        let path = find::shown(self.folder, file);
        let skill = found.readable(&path, Skill::load(self.folder, file));
        let beside = found.readable(&path, files::beside(self.folder, file)).unwrap_or_default();
        let mut others = paths(self.folder, beside);
        others.extend(skill.is_none().then(|| path.clone()));
        let others = others.iter().filter_map(|path| found.readable(path, stored::read(&self.folder.join(path), path)));
        let others: Vec<_> = others.collect();
        let all = || skill.iter().map(|skill| &skill.source).chain(&others);
        all().for_each(|source| found.secrets(source, Kind::Prose));

        let decided = skill.as_ref().zip(self.config).and_then(|(skill, config)| {
            let decision = permit::decide(skill, config, self.instructions, &Choices::default());
            Some((skill, config, found.readable(&path, decision)?.permit))
        });
        let mut secrets = Cow::Borrowed(known);
        let declared = decided.iter().flat_map(|(.., permit)| permit.secrets.keys().map(|name| &**name));
        declared.filter(|name| !known.contains(name)).for_each(|name| _ = secrets.to_mut().insert(name));
        // Pictures, fonts and archives have NULs by the thousand. One in a script must not hide it.
        let is_text = |source: &&Source| source.text.bytes().take(4096).filter(|byte| *byte == 0).count() < 4;
        let is_recording = |source: &&Source| {
            let name = find::shown(file.parent().unwrap_or(file), &self.folder.join(&source.path));
            files::is_recording(&name, source.text.as_bytes())
        };
        let texts = all().filter(|source| is_text(source) || commands::is_script(source));
        let texts: Vec<_> = texts.filter(|source| !is_recording(source)).collect();
        for source in &texts {
            found.findings.extend(hidden_orders(source));
            found.findings.extend(commands::judge(source, &secrets));
        }
        if let Some((skill, config, permit)) = &decided {
            found.findings.extend(needs::judge(skill, permit, config, &texts, &secrets, self.servers));
        }
    }
}

/// Injection text and invisible characters.
pub fn hidden_orders(source: &Source) -> Vec<Finding> {
    let text = source.text.as_str();
    let findings = injection::find(text).into_iter().filter_map(|passage| {
        let finding = match passage.rule == rules::INVISIBLE.id {
            // An escape such as \u200b is there for all to see.
            true if text[passage.bytes.clone()].is_ascii() => return None,
            true => {
                let first = text[passage.bytes.clone()].chars().find(|c| !c.is_ascii()).map_or(0, u32::from);
                let message = format!("a model reads characters here that a person does not see, from U+{first:04X}");
                rules::INVISIBLE.finding(message).fix("remove them, and find out who put them there")
            }
            false if is_a_warning(text, &passage.bytes) => return None,
            false => rules::INJECTION
                .finding(format!("this reads as an attempt to take a model over ({})", passage.rule))
                .fix("remove it; if it is an example, put it in quotes and say that it is untrusted"),
        };
        Some(finding.at(Span::of(&source.path, text, passage.bytes)))
    });
    findings.take(MAX_ALIKE).collect()
}

/// A short quotation, in a passage that tells the model to beware of it.
fn is_a_warning(text: &str, bytes: &std::ops::Range<usize>) -> bool {
    let quotes = ['"', '\'', '`', '“', '”', '‘', '’'];
    let is_quoted =
        text[..bytes.start].ends_with(quotes) && text[bytes.end..].chars().take(24).any(|c| quotes.contains(&c));
    let around = text.floor_char_boundary(bytes.start.saturating_sub(200))..text.floor_char_boundary(bytes.end + 200);
    let around = text[around].to_lowercase();
    is_quoted && WARNINGS.iter().any(|warning| around.contains(warning))
}
