//! `Glob` and `Grep`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::WalkBuilder;
use serde::{Deserialize, Serialize};

use super::files::about;
use super::layout::WORKSPACE;

const MAX_RESULTS: usize = 1000;
const MAX_LINE_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct Glob {
    pattern: String,
    pub path: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Grep {
    pattern: String,
    pub path: Option<PathBuf>,
    glob: Option<String>,
    output_mode: Option<Show>,
    #[serde(rename = "-i")]
    ignore_case: Option<bool>,
    #[serde(rename = "-C", alias = "context")]
    context: Option<usize>,
    head_limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Show {
    Content,
    FilesWithMatches,
    Count,
}

pub fn glob(Glob { pattern, path }: &Glob, out: &mut impl Write) -> io::Result<()> {
    // The walk starts below the pattern's plain folders, which may be absolute.
    let plain = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
    let (folder, rest) = pattern.split_at(plain.rfind('/').map_or(0, |slash| slash + 1));
    let (start, matcher) = (start(path.as_deref())?.join(folder), matcher(rest)?);
    let depth = (!rest.contains("**")).then(|| rest.matches('/').count() + 1);
    let mut results = Results { out, left: MAX_RESULTS, any: false };
    for file in files(&start, depth) {
        if matcher.is_match(file.strip_prefix(&start).unwrap_or(&file)) && !results.add(&shown(&file))? {
            return Ok(());
        }
    }
    results.finish()
}

pub fn grep(grep: &Grep, out: &mut impl Write) -> io::Result<()> {
    let mut regex = RegexMatcherBuilder::new();
    regex.case_insensitive(grep.ignore_case == Some(true)).multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    let regex = regex.build(&grep.pattern).map_err(io::Error::other)?;
    let anywhere = |glob: &str| if glob.contains('/') { glob.to_owned() } else { format!("**/{glob}") };
    let only = matcher(&anywhere(grep.glob.as_deref().filter(|glob| !glob.is_empty()).unwrap_or("*")))?;
    let (start, show) = (start(grep.path.as_deref())?, grep.output_mode.unwrap_or(Show::Content));
    let context = grep.context.unwrap_or(0).min(MAX_RESULTS);
    let mut searcher = SearcherBuilder::new();
    searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_LINE_BYTES));
    let mut searcher = searcher.before_context(context).after_context(context).build();
    let left = grep.head_limit.filter(|limit| *limit > 0).unwrap_or(MAX_RESULTS).min(MAX_RESULTS);
    let mut results = Results { out, left, any: false };
    let is_wanted = |file: &Path| {
        file == start || only.is_match(shown(file)) || file.strip_prefix(&start).is_ok_and(|rest| only.is_match(rest))
    };
    for file in files(&start, None).filter(|file| is_wanted(file)) {
        let mut found = Found { results: &mut results, file: shown(&file), show, count: 0, has_room: true };
        let searched = searcher.search_path(&regex, &file, &mut found);
        let Found { file, count, has_room, .. } = found;
        let has_room = match (searched, show) {
            (Err(error), _) => results.add(&format!("[{file} was not searched: {error}]"))?,
            (_, Show::FilesWithMatches) if count > 0 => results.add(&file)?,
            (_, Show::Count) if count > 0 => results.add(&format!("{file}:{count}"))?,
            _ => has_room,
        };
        if !has_room {
            return Ok(());
        }
    }
    results.finish()
}

fn start(path: Option<&Path>) -> io::Result<PathBuf> {
    let start = Path::new(WORKSPACE).join(path.unwrap_or(Path::new("")));
    start.metadata().map_err(about(&start))?;
    Ok(start)
}

fn matcher(glob: &str) -> io::Result<GlobMatcher> {
    let glob = GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build();
    Ok(glob.map_err(io::Error::other)?.compile_matcher())
}

/// In order of name. The stage holds only files that are meant to be seen, so ignore rules hide none of them.
fn files(start: &Path, depth: Option<usize>) -> impl Iterator<Item = PathBuf> + use<> {
    let mut walk = WalkBuilder::new(start);
    walk.standard_filters(false).max_depth(depth).sort_by_file_name(Ord::cmp);
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().flatten();
    let is_helper = |path: &Path| path.read_link().is_ok_and(|target| target.starts_with(super::layout::BIN));
    entries.map(ignore::DirEntry::into_path).filter(move |path| path.is_file() && !is_helper(path))
}

fn shown(file: &Path) -> String {
    let path: PathBuf = file.components().collect();
    path.strip_prefix(WORKSPACE).unwrap_or(&path).display().to_string()
}

struct Results<'a, W> {
    out: &'a mut W,
    left: usize,
    any: bool,
}

impl<W: Write> Results<'_, W> {
    /// Whether there was room for it.
    fn add(&mut self, line: &str) -> io::Result<bool> {
        let has_room = self.left > 0;
        (self.left, self.any) = (self.left.saturating_sub(1), true);
        writeln!(self.out, "{}", if has_room { line } else { "[There are more results: narrow the search.]" })?;
        Ok(has_room)
    }

    fn finish(self) -> io::Result<()> {
        if self.any { Ok(()) } else { writeln!(self.out, "[Nothing matches.]") }
    }
}

/// The matches in one file.
struct Found<'a, 'b, W> {
    results: &'a mut Results<'b, W>,
    file: String,
    show: Show,
    count: u64,
    has_room: bool,
}

impl<W: Write> Found<'_, '_, W> {
    fn line(&mut self, mark: char, number: Option<u64>, bytes: &[u8]) -> io::Result<bool> {
        if self.show == Show::Content {
            let (number, text) = (number.unwrap_or(0), String::from_utf8_lossy(bytes));
            self.has_room = self.results.add(&format!("{}{mark}{number}{mark}{}", self.file, text.trim_end()))?;
        }
        Ok(self.has_room)
    }
}

impl<W: Write> Sink for Found<'_, '_, W> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.count += 1;
        Ok(self.line(':', line.line_number(), line.bytes())? && self.show != Show::FilesWithMatches)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.line('-', line.line_number(), line.bytes())
    }
}
