//! A `SKILL.md`, read into typed values.

pub mod find;
mod frontmatter;
mod instructions;
mod keys;
pub mod spec;
pub mod usage;

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use crate::error::{Error, Result};
use crate::finding::{Finding, Severity, Span};
use crate::pattern::PathPattern;
use crate::text::Source;

pub use instructions::Instructions;
pub use keys::{Egress, Engine, Flag, Keys, List, Mode, Requirement, set_even_if_empty};

#[derive(Clone, Debug)]
pub struct Skill {
    /// Its folder's name. The config's entry goes by this, so a skill cannot claim another's by what it says.
    pub name: String,
    pub description: String,
    /// Where its `SKILL.md` is on the host, as an absolute path.
    pub file: PathBuf,
    pub source: Source,
    /// Where the body begins in `source.text`.
    body_start: usize,
    pub keys: Keys,
    /// What is odd about it, but does not stop it from loading.
    pub findings: Vec<Finding>,
}

/// A fenced block of a skill's body.
#[derive(Clone, Debug)]
pub struct Block {
    pub code: String,
    /// The line of `SKILL.md` on which the code begins.
    pub line: usize,
}

impl Skill {
    pub fn load(repository: &Path, file: &Path) -> Result<Self> {
        Self::parse(Source::read(file, &find::shown(repository, file))?, file)
    }

    pub fn parse(source: Source, file: &Path) -> Result<Self> {
        let frontmatter::Frontmatter { name, description, keys, findings, body_start } = frontmatter::parse(&source)?;
        let mut skill = Self {
            name: find::folder_name(file),
            description: description.unwrap_or_default().trim().to_owned(),
            file: file.to_owned(),
            source,
            body_start,
            keys,
            findings,
        };
        if skill.name.is_empty() || skill.name.contains(char::is_control) {
            return Err(Error::invalid("skill.name", format!("{:?} cannot be a skill's name", skill.name))
                .fix("name its folder with lower-case letters, digits and hyphens"));
        }
        if let Some(name) = name.filter(|name| name.trim() != skill.name) {
            let message = format!("`name` is `{name}`, but the skill goes by its folder's name, `{}`", skill.name);
            let finding = Finding::new(Severity::Low, "skill.name-differs", message).fix("make the two the same");
            skill.findings.push(finding.at(skill.locate("name")));
        }
        Ok(skill)
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// Its folder from the top of the repository, or its file where that is at the top. Absent for a skill outside.
    pub fn own_files(&self) -> Option<PathPattern> {
        let file = Some(Path::new(&self.source.path)).filter(|file| file.is_relative())?;
        let folder = file.parent().filter(|folder| folder.file_name().is_some()).unwrap_or(file);
        Some(PathPattern::literal(&folder.to_string_lossy()))
    }

    pub fn body(&self) -> &str {
        &self.source.text[self.body_start..]
    }

    /// A model's prompt has `var` in place of each `${var}`.
    pub fn require_room_for(&self, var: &str) -> Result<()> {
        const MAX_BYTES: usize = 16 << 20;
        let uses = self.source.text.matches("${var}").count();
        if uses.saturating_mul(var.len()) <= MAX_BYTES {
            return Ok(());
        }
        let message = format!("`${{var}}` stands {uses} times, which adds over {} MiB to the prompt", MAX_BYTES >> 20);
        Err(Error::invalid("skill.prompt-too-large", message).fix("write it less often, or pass a file's path"))
    }

    /// Where a key of the frontmatter is written.
    pub fn locate(&self, key: &str) -> Option<Span> {
        crate::yaml::locate(&self.source, &[key])
    }

    pub fn bash_blocks(&self) -> Vec<Block> {
        self.blocks_in(&["bash"])
    }

    /// What the script engine would run.
    pub fn script(&self) -> Result<Vec<Block>> {
        Some(self.bash_blocks()).filter(|blocks| !blocks.is_empty()).ok_or_else(|| {
            Error::invalid("script.no-blocks", format!("{} has no bash block for the script engine", self.source.path))
                .fix("put the commands in a fence that opens with ```bash, or use `engine: agent`")
        })
    }

    /// The fenced blocks that are marked as one of `languages`.
    pub fn blocks_in(&self, languages: &[&str]) -> Vec<Block> {
        let is_wanted = |info: &str| {
            info.split_whitespace().next().is_some_and(|word| languages.iter().any(|it| word.eq_ignore_ascii_case(it)))
        };
        let (mut blocks, mut open) = (Vec::new(), None);
        let (mut counted, mut line) = (0, 1);
        for (event, range) in Parser::new(self.body()).into_offset_iter() {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) if is_wanted(&info) => {
                    let fence = self.body_start + range.start;
                    line += self.source.text[counted..fence].matches('\n').count();
                    counted = fence;
                    open = Some(Block { code: String::new(), line: line + 1 });
                }
                Event::Text(text) => open.iter_mut().for_each(|block| block.code.push_str(&text)),
                Event::End(TagEnd::CodeBlock) => blocks.extend(open.take()),
                _ => {}
            }
        }
        blocks
    }
}
