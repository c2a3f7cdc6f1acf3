//! Checks each commit that a push adds, and moves those that were made in the stage onto the real history.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::scratch::Scratch;
use crate::broker::github::forbidden::secret_in;
use crate::changes::{self, Change, Entry, Tree, Version};
use crate::error::{Error, Result, Status};
use crate::git::printed;
use crate::permit::PathRules;
use crate::scope::Scope;
use crate::stage::objects::Kind;

const MAX_COMMITS: usize = 100;
const MAX_PATHS: usize = 20_000;
const MAX_COMMIT_BYTES: usize = 1 << 20;

/// The stage's made-up commit, and the real one that stands for it.
pub struct Graft<'a> {
    pub root: &'a str,
    pub base: &'a str,
}

/// Gives each commit's id, oldest first, with the id that it has on GitHub.
pub fn check(scope: &Scope, scratch: &Scratch, tip: &str, graft: Option<Graft>) -> Result<Vec<(String, String)>> {
    if scratch.line(&["cat-file", "-t", tip], b"")? != "commit" {
        return Err(unfit("what is pushed is not a commit", "push a branch"));
    }
    let most = format!("--max-count={}", MAX_COMMITS + 1);
    let mut arguments = vec!["rev-list", "--parents", "--topo-order", &most, tip, "--not", "--branches"];
    arguments.extend(graft.as_ref().map(|graft| graft.root));
    let listed = scratch.line(&arguments, b"")?;
    if listed.lines().count() > MAX_COMMITS {
        return Err(unfit(&format!("the push adds over {MAX_COMMITS} commits"), "squash them"));
    }
    let mut moved: HashMap<_, _> = graft.iter().map(|graft| (graft.root, graft.base.to_owned())).collect();
    let (mut pairs, mut added) = (Vec::new(), 0);
    for line in listed.lines().rev() {
        // A merge can undo other people's work while it differs in nothing from one of its parents.
        let [commit, parent] = line.split(' ').collect::<Vec<_>>()[..] else {
            let fix = "rebase onto a branch of that repository";
            return Err(unfit("the push adds a merge, or a history of its own", fix));
        };
        let text = scratch.git(&["cat-file", "commit", commit], b"")?;
        if text.len() > MAX_COMMIT_BYTES {
            return Err(unfit("a commit's message is over 1 MiB", "shorten it"));
        }
        secret_in(&text, "a commit's message", &scope.redactor).map_err(|it| Error::new(Status::Blocked, it))?;
        let difference = Difference::of(scratch, parent, commit)?;
        let ground = moved.get(parent).map_or(parent, String::as_str).to_owned();
        let tree = tree_of(scratch, &ground, &scope.permit.paths)?;
        let checked = changes::check(difference.change(scratch)?, &scope.permit, &scope.redactor, &tree)?;
        let before: HashSet<_> = checked.entries.iter().flat_map(|entry| &entry.before).map(|was| was.id).collect();
        let after = checked.entries.iter().flat_map(|entry| &entry.after);
        added += after.filter(|it| !before.contains(&it.id)).map(Version::size).sum::<u64>();
        if added > scope.permit.limits.change.0 {
            let message = format!("the commits together add over {}", scope.permit.limits.change);
            return Err(Error::blocked("change.too-large", message).fix("push less, or raise `limits.change`"));
        }
        if ground != parent {
            moved.insert(commit, difference.replay(scratch, &ground, &text)?);
        }
        pairs.push((commit.to_owned(), moved.get(commit).map_or(commit, String::as_str).to_owned()));
    }
    pairs.extend(graft.as_ref().filter(|graft| graft.root == tip).map(|graft| (tip.to_owned(), graft.base.to_owned())));
    Ok(pairs)
}

fn unfit(message: &str, fix: &str) -> Error {
    Error::blocked("github.push-history", message).fix(fix)
}

#[derive(PartialEq)]
struct Difference(Vec<Line>);

/// Modes and ids, before and after.
#[derive(PartialEq, Eq, Hash)]
struct Line {
    path: PathBuf,
    sides: [(String, String); 2],
}

impl Difference {
    fn of(scratch: &Scratch, from: &str, to: &str) -> Result<Self> {
        let raw = scratch.git(&["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to], b"")?;
        let (mut fields, mut lines) = (printed::fields(&raw), Vec::new());
        while let Some((head, path)) = fields.next().zip(fields.next()) {
            let head = String::from_utf8_lossy(head);
            let words: Vec<_> = head.trim_start_matches(':').split(' ').collect();
            let sides = [0, 1].map(|side| (words[side].to_owned(), words[side + 2].to_owned()));
            lines.push(Line { path: OsStr::from_bytes(path).into(), sides });
            if lines.len() > MAX_PATHS {
                let message = format!("a commit changes over {MAX_PATHS} files");
                return Err(Error::blocked("github.push-too-large", message).fix("push less"));
            }
        }
        Ok(Self(lines))
    }

    fn change(&self, scratch: &Scratch) -> Result<Change> {
        let kinds = |line: &Line| {
            let kind = |(mode, _): &(String, String)| match mode.as_str() {
                "000000" => Ok(None),
                "100644" => Ok(Some(Kind::File)),
                "100755" => Ok(Some(Kind::Executable)),
                "120000" => Ok(Some(Kind::Link)),
                _ => Err(unfit(&format!("{} is a submodule", line.path.display()), "leave submodules as they are")),
            };
            Ok([kind(&line.sides[0])?, kind(&line.sides[1])?])
        };
        let kinds = self.0.iter().map(kinds).collect::<Result<Vec<_>>>()?;
        let sides = self.0.iter().flat_map(|line| &line.sides).zip(kinds.iter().flatten());
        let mut blobs = blobs(scratch, sides.filter(|(_, kind)| kind.is_some()).map(|((_, id), _)| &**id))?.into_iter();
        let entries = self.0.iter().zip(&kinds).map(|(line, kinds)| {
            let [before, after] = kinds.map(|kind| Some(Version::new(kind?, blobs.next()?)));
            Entry { path: line.path.clone(), before, after }
        });
        Ok(Change { entries: entries.collect(), faults: Vec::new() })
    }

    /// Makes the same change on `parent`, with the author and the message of the commit `text`.
    fn replay(&self, scratch: &Scratch, parent: &str, text: &[u8]) -> Result<String> {
        let entries = self.0.iter().map(|Line { path, sides: [_, (mode, id)] }| {
            [format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat()
        });
        scratch.git(&["read-tree", parent], b"")?;
        scratch.git(&["update-index", "-z", "--index-info"], &entries.collect::<Vec<_>>().concat())?;
        let tree = scratch.line(&["write-tree"], b"")?;
        // Otherwise the commit would carry the user's unpushed work along, or undo what has landed since.
        let made = Self::of(scratch, parent, &tree)?;
        let [wanted, made] = [self, &made].map(|it| it.0.iter().collect::<HashSet<_>>());
        if let Some(line) = wanted.symmetric_difference(&made).min_by_key(|line| &line.path) {
            let message = format!("{} was not the same in this checkout as on GitHub", line.path.display());
            return Err(Error::blocked("github.push-conflict", message)
                .fix("make the change in a fresh clone, or run from a checkout with no unpushed edit to that file"));
        }
        let (head, message) = text.split_at(memchr::memmem::find(text, b"\n\n").map_or(text.len(), |at| at + 1));
        let is_kept =
            |line: &&[u8]| [&b"author "[..], b"committer ", b"encoding "].iter().any(|it| line.starts_with(it));
        let kept = head.split_inclusive(|byte| *byte == b'\n').filter(is_kept).collect::<Vec<_>>().concat();
        let commit = [format!("tree {tree}\nparent {parent}\n").as_bytes(), &kept, message].concat();
        scratch.line(&["hash-object", "-t", "commit", "-w", "--stdin"], &commit)
    }
}

fn blobs<'a>(scratch: &Scratch, ids: impl Iterator<Item = &'a str>) -> Result<Vec<Vec<u8>>> {
    printed::blobs(ids, |arguments, input| scratch.git(arguments, input)).map_err(|error| {
        match error.has_rule("git.failed") {
            true => unfit("a commit names a file that was not sent", "push with git"),
            false => error,
        }
    })
}

fn tree_of(scratch: &Scratch, commit: &str, rules: &PathRules) -> Result<Tree> {
    let listed = scratch.git(&["ls-tree", "-r", "-z", commit], b"")?;
    let lines = printed::tree(&listed)?;
    let path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
    let links = || lines.iter().filter(|line| line.mode == printed::LINK);
    let targets = blobs(scratch, links().map(|line| line.id))?;
    Ok(Tree {
        links: links().zip(targets).map(|(line, target)| (path(line.path), path(&target))).collect(),
        unseen: lines.iter().map(|line| path(line.path)).filter(|path| rules.hides(path)).collect(),
    })
}
