//! The file tools. Each call is a process of its own in the sandbox, so it can do no more than Bash could.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use super::search::{self, Glob, Grep};

/// How the line begins that `Read` adds to a page that is not the last.
pub const MORE: &str = "[There is more: read on with offset ";
/// `Read` ends at the first line break past this.
const PAGE_BYTES: u64 = 24_000;
const PAGE_LINES: u64 = 2000;
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_EDIT_BYTES: u64 = 16 << 20;
const TOO_LARGE_TO_EDIT: &str = "over the limit of 16 MiB for Edit: change it with Bash";
/// As many as the kernel follows.
const MAX_LINKS: u32 = 40;

/// It arrives as JSON on stdin.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Read(Page),
    Glob(Glob),
    Grep(Grep),
    /// Prints the file that a write to this path would change.
    Resolve(PathBuf),
    Write(Content),
    Edit(Edit),
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub file_path: PathBuf,
    /// The first line, counted from 1.
    offset: Option<u64>,
    limit: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Content {
    pub file_path: PathBuf,
    content: String,
}

#[derive(Serialize, Deserialize)]
pub struct Edit {
    pub file_path: PathBuf,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

pub fn main() -> ExitCode {
    let mut out = BufWriter::new(io::stdout().lock());
    let request = serde_json::from_reader(io::stdin().lock()).map_err(io::Error::from);
    let result = request.and_then(|request| carry_out(&request, &mut out));
    if let Err(error) = &result {
        let _ = write!(out, "{error}");
    }
    if out.flush().and(result).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn carry_out(request: &Request, out: &mut impl Write) -> io::Result<()> {
    match request {
        Request::Read(page) => read(page, out).map_err(about(&page.file_path)),
        Request::Glob(glob) => search::glob(glob, out),
        Request::Grep(grep) => search::grep(grep, out),
        Request::Resolve(path) => {
            let resolved = resolve(std::env::current_dir()?, path, &mut 0).map_err(about(path))?;
            Ok(serde_json::to_writer(out, &resolved)?)
        }
        Request::Write(content) => write(content, out).map_err(about(&content.file_path)),
        Request::Edit(change) => edit(change, out).map_err(about(&change.file_path)),
    }
}

pub(super) fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}

/// Opening a named pipe would wait, and a device may never end.
fn open(path: &Path) -> io::Result<File> {
    match fs::metadata(path)? {
        found if found.is_file() => File::open(path),
        found if found.is_dir() => Err(io::Error::other("it is a folder: list it with Glob")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// Numbered lines, and where to go on if there are more.
fn read(page: &Page, out: &mut impl Write) -> io::Result<()> {
    let mut file = BufReader::new(open(&page.file_path)?);
    if file.fill_buf()?.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text: look at it with Bash"));
    }
    let first = page.offset.unwrap_or(1).max(1);
    let end = first.saturating_add(page.limit.filter(|limit| *limit > 0).unwrap_or(PAGE_LINES));
    let (mut number, mut printed, mut line) = (1, 0, Vec::new());
    while !file.fill_buf()?.is_empty() {
        if number == end || printed > PAGE_BYTES {
            return writeln!(out, "{MORE}{number}.]");
        }
        if number < first {
            file.skip_until(b'\n')?;
        } else {
            line.clear();
            let length = (&mut file).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
            let is_cut = !line.ends_with(b"\n") && file.skip_until(b'\n')? > 1;
            let text = String::from_utf8_lossy(&line);
            let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\n', '\r']);
            writeln!(out, "{number}\t{text}{}", if is_cut { " [The line is cut at 1 MiB.]" } else { "" })?;
            printed += length as u64 + 6;
        }
        number += 1;
    }
    match number - 1 {
        0 => writeln!(out, "[The file is empty.]"),
        lines if lines < first => Err(io::Error::other(format!("offset {first} is past its last line, {lines}"))),
        _ => Ok(()),
    }
}

/// Follows every link, also one whose target does not exist yet.
fn resolve(mut reached: PathBuf, path: &Path, links: &mut u32) -> io::Result<PathBuf> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(reached.pop()),
            _ => reached.push(part),
        }
        if let Ok(target) = fs::read_link(&reached) {
            *links += 1;
            if *links > MAX_LINKS {
                return Err(io::Error::other("its links form a loop"));
            }
            reached.pop();
            reached = resolve(reached, &target, links)?;
        }
    }
    Ok(reached)
}

fn write(Content { file_path, content }: &Content, out: &mut impl Write) -> io::Result<()> {
    if file_path.exists() {
        open(file_path)?;
    }
    file_path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(file_path, content)?;
    write!(out, "Wrote {} bytes to {}.", content.len(), file_path.display())
}

fn edit(change: &Edit, out: &mut impl Write) -> io::Result<()> {
    let file = open(&change.file_path)?;
    if file.metadata()?.len() > MAX_EDIT_BYTES {
        return Err(io::Error::other(format!("it is {TOO_LARGE_TO_EDIT}")));
    }
    let (text, count) = replace(&io::read_to_string(file)?, change).map_err(io::Error::other)?;
    fs::write(&change.file_path, text)?;
    write!(out, "Replaced {count} in {}.", change.file_path.display())
}

fn replace(text: &str, change: &Edit) -> Result<(String, usize), String> {
    // `Read` shows no carriage returns, so a model types none.
    let is_crlf = text.contains("\r\n") && text.matches("\r\n").count() == text.matches('\n').count();
    let as_saved = |typed: &str| if is_crlf { typed.replace("\r\n", "\n").replace('\n', "\r\n") } else { typed.into() };
    let (old, new) = (as_saved(&change.old_string), as_saved(&change.new_string));
    if old.is_empty() || old == new {
        return Err("old_string must be neither empty nor the same as new_string".into());
    }
    match text.matches(&old).count() {
        0 => Err("old_string is not in it: copy the text exactly, without line numbers".into()),
        count if count > 1 && change.replace_all != Some(true) => {
            Err(format!("old_string is in it {count} times: add the text around it, or set replace_all"))
        }
        count if (text.len() - count * old.len() + count * new.len()) as u64 > MAX_EDIT_BYTES => {
            Err(format!("it would be {TOO_LARGE_TO_EDIT}"))
        }
        count => Ok((text.replace(&old, &new), count)),
    }
}
