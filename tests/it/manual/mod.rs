//! The manual is true: its examples work, its links lead somewhere, and it leaves out nothing that a user can meet.

mod coverage;
mod examples;
mod links;

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

const SOURCE: &str = env!("CARGO_MANIFEST_DIR");

struct Page {
    /// From the top of the repository.
    path: PathBuf,
    text: String,
}

struct Block {
    /// The page and the line, for a failure's message.
    place: String,
    fence: String,
    code: String,
}

fn pages() -> Vec<Page> {
    let docs = Path::new(SOURCE).join("docs").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut paths: Vec<_> = docs.map(|name| Path::new("docs").join(name)).chain(["README.md".into()]).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.sort();
    paths.into_iter().map(Page::read).collect()
}

impl Page {
    fn read(path: PathBuf) -> Self {
        Self { text: std::fs::read_to_string(Path::new(SOURCE).join(&path)).unwrap(), path }
    }

    fn events(&self) -> Parser<'_> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES)
    }

    fn blocks(&self) -> Vec<Block> {
        let (mut events, mut blocks) = (self.events().into_offset_iter(), Vec::new());
        while let Some((event, bytes)) = events.next() {
            let Event::Start(Tag::CodeBlock(kind)) = event else { continue };
            let text = |(event, _)| if let Event::Text(text) = event { Some(text.into_string()) } else { None };
            blocks.push(Block {
                place: format!("{}:{}", self.path.display(), self.text[..bytes.start].matches('\n').count() + 1),
                fence: if let CodeBlockKind::Fenced(fence) = kind { fence.into_string() } else { String::new() },
                code: events.by_ref().map_while(text).collect(),
            });
        }
        blocks
    }

    fn inline_code(&self) -> impl Iterator<Item = String> {
        self.events().filter_map(|event| if let Event::Code(code) = event { Some(code.into_string()) } else { None })
    }
}

/// Fails with all of them at once.
#[track_caller]
fn assert_none(problems: impl IntoIterator<Item = String>) {
    let problems: Vec<_> = problems.into_iter().collect();
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}
