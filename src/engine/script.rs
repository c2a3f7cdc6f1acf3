//! Runs the body's `bash` blocks in order, in one shell, with no model.

use std::path::Path;

use super::Task;
use crate::error::{Error, Result, Status};
use crate::event::Event;
use crate::finding::Span;
use crate::guest::layout;
use crate::sandbox::{Exit, Lines, NOTES, Piece, Sandbox, Stream, Streams, ended};
use crate::skill::{Block, Mode};
use crate::tools::analyzer;

const MAX_OUTPUT: usize = 16 << 20;
const MAX_STDERR: usize = 16 << 20;
/// Each block is padded to its line, so this bounds the blocks times the lines.
const MAX_PADDING: usize = 8 << 20;

/// It may be dropped at any await, so `output` holds what was printed so far.
pub async fn run(task: &Task<'_>, sandbox: &Sandbox, output: &mut Vec<u8>) -> Result<()> {
    let (events, path) = (&task.scope.events, &task.skill.source.path);
    let blocks = checked_blocks(task)?;
    let mut job = sandbox.shell(path, &script(&blocks), Path::new(layout::WORKSPACE), Streams::Apart)?;
    let (mut stderr, mut shown) = (Lines::default(), 0);
    let mut wrote_in_vain = false;
    let mut show = |mut lines: String| {
        wrote_in_vain |= lines.contains("Read-only file system");
        if lines.is_empty() || shown > MAX_STDERR {
            return;
        }
        shown += lines.len();
        if shown > MAX_STDERR {
            lines.push_str("[The rest of stderr is left out: it is over the limit of 16 MiB.]\n");
        }
        events.emit(Event::Stderr { content: Some(lines) });
    };
    let exit = loop {
        match job.next().await? {
            Piece::Output(Stream::Out, bytes) if output.len() + bytes.len() > MAX_OUTPUT => {
                return Err(Error::failed("limit.output", "the script's output is over the limit of 16 MiB")
                    .fix("print less, or write a file in write mode"));
            }
            Piece::Output(Stream::Out, bytes) => output.extend(bytes),
            Piece::Output(Stream::Err, bytes) => show(stderr.push(&bytes)),
            Piece::Ended(exit) => break exit,
        }
    };
    show(stderr.finish());
    events.emit(ended("bash", exit));
    if exit == Exit::SUCCESS {
        return Ok(());
    }
    let reached = job.notes().and_then(|index| blocks.get(index.parse::<usize>().ok()?));
    let span = reached.map(|block| {
        let excerpt = block.code.lines().next().map(str::to_owned);
        let length = excerpt.as_ref().map_or(0, |line| line.chars().count());
        Span { path: path.clone(), line: block.line, column: 1, length, excerpt }
    });
    let what = reached.map_or("the script".to_owned(), |block| format!("the block at line {}", block.line));
    let error = Error::failed("script.failed", format!("{what} ended with {exit}")).at(span);
    Err(match wrote_in_vain && task.scope.permit.mode == Mode::ReadOnly {
        true => error.fix("the skill is read-only: keep scratch files in /tmp, or set `mode: write`"),
        false => error,
    })
}

/// The blocks, once the analyzer has allowed every one.
fn checked_blocks(task: &Task<'_>) -> Result<Vec<Block>> {
    let (blocks, path) = (task.skill.script()?, &task.skill.source.path);
    if blocks.iter().map(|block| block.line).sum::<usize>() > MAX_PADDING {
        return Err(Error::invalid("script.too-many-blocks", format!("{path} has too many bash blocks"))
            .fix("join them, or move the commands to a script beside the skill"));
    }
    let mut analyzer = analyzer(task.scope);
    let findings: Vec<_> =
        blocks.iter().flat_map(|block| analyzer.analyze(&block.code, path, block.line).findings).collect();
    findings.iter().for_each(|finding| task.scope.events.emit(Event::Refusal(finding.clone())));
    if findings.is_empty() { Ok(blocks) } else { Err(Error { status: Status::Blocked, findings }) }
}

/// One line of Bash. Each block is parsed alone, and is padded so that Bash's messages give the skill's line numbers.
fn script(blocks: &[Block]) -> String {
    let step = |(index, block): (usize, &Block)| {
        let code = "\n".repeat(block.line - 1) + &block.code;
        let quoted = code.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n");
        format!("builtin echo {index} >&{NOTES}; builtin eval $'{quoted}'; case $? in 0) ;; *) builtin exit; esac; ")
    };
    blocks.iter().enumerate().map(step).collect()
}
