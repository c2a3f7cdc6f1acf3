//! The standing instructions: `CLAUDE.md` and what it imports with `@path`.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

use crate::error::{Error, Result};
use crate::platform::slashed;
use crate::text::Source;

const FILE: &str = "CLAUDE.md";
const MAX_FILES: usize = 64;
/// Each is looked for and protected, though most words with an @ are people's names.
const MAX_MENTIONS: usize = 10_000;
/// A longer word is not taken for a path.
const MAX_PATH_BYTES: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Instructions {
    /// `CLAUDE.md` first, then its imports as they are met. Each path is the file's real one in the repository.
    pub files: Vec<Source>,
    /// Every path that an import names, also where nothing is there yet: a file made there would instruct later runs.
    pub imports: Vec<String>,
    noted: HashSet<String>,
}

impl Instructions {
    /// `repository` is canonical.
    pub fn load(repository: &Path) -> Result<Self> {
        let mut instructions = Self::default();
        instructions.import(repository, Path::new(FILE))?;
        Ok(instructions)
    }

    fn import(&mut self, repository: &Path, path: &Path) -> Result<()> {
        if !self.note(path) {
            return Ok(());
        }
        if self.imports.len() > MAX_MENTIONS {
            let message = format!("{FILE} and its imports name over {MAX_MENTIONS} paths with @");
            return Err(
                Error::invalid("instructions.too-many", message).fix("put those that are no imports in backticks")
            );
        }
        let Some(file) = repository.join(path).canonicalize().ok().filter(|file| file.is_file()) else { return Ok(()) };
        let Some(real) = file.strip_prefix(repository).ok().filter(|real| !real.starts_with(".git")) else {
            return Err(Error::invalid(
                "instructions.outside",
                format!("{} is not a file of the repository", path.display()),
            )
            .fix("put the instructions in the repository, not behind a link that leaves it"));
        };
        if real != path && !self.note(real) {
            return Ok(());
        }
        if self.files.len() == MAX_FILES {
            return Err(Error::invalid("instructions.too-many", format!("{FILE} imports over {MAX_FILES} files"))
                .fix("name reference files without @, so that the model reads them only when it needs to"));
        }
        let source = Source::read(&file, &slashed(real))?;
        let named = mentions(&source.text);
        self.files.push(source);
        let folder = real.parent().unwrap_or(Path::new(""));
        named.iter().filter_map(|name| inside(&folder.join(name))).try_for_each(|path| self.import(repository, &path))
    }

    /// Whether `path` is new.
    fn note(&mut self, path: &Path) -> bool {
        let path = slashed(path);
        let is_new = self.noted.insert(path.clone());
        self.imports.extend(is_new.then_some(path));
        is_new
    }
}

/// The words that start with `@`, outside code.
fn mentions(markdown: &str) -> Vec<String> {
    let mut in_code = false;
    let mut found = Vec::new();
    for event in TextMergeStream::new(Parser::new(markdown)) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(text) if !in_code => {
                let words = text.split_whitespace().filter_map(|word| word.trim_start_matches('(').strip_prefix('@'));
                found.extend(words.map(|word| word.trim_end_matches(['.', ',', ';', ':', ')', '!', '?']).to_owned()));
            }
            _ => {}
        }
    }
    found
}

/// `path` without `.` and `..`, unless it leaves the repository.
fn inside(path: &Path) -> Option<PathBuf> {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) if name != "~" => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            _ => return None,
        }
    }
    (plain.file_name().is_some() && plain.as_os_str().len() <= MAX_PATH_BYTES).then_some(plain)
}
