//! What is fuzzed. Each subject takes any bytes, and panics where a property fails.
//!
//! These files are modules of the library, under `--cfg fuzzing`. Those that need a module's private parts are
//! declared in that module.

mod files;
mod patterns;
mod redactor;
mod shell;
mod text;

use crate::text::Source;
use crate::{broker, import, model, notify, yaml};

/// `fuzz/run` has the same names, each with its seeds.
pub fn subject(name: &str) -> fn(&[u8]) {
    match name {
        "aeon" => import::fuzz::aeon,
        "canonical" => broker::fuzz::request,
        "classify" => broker::fuzz::class,
        "config" => files::config,
        "cron" => text::cron,
        "grant" => files::grant,
        "host" => patterns::host,
        "mcp" => files::mcp,
        "notify" => notify::fuzz::message,
        "path" => patterns::path,
        "placeholder" => broker::fuzz::placeholders,
        "push" => broker::github::fuzz::push,
        "range" => broker::fuzz::ranges,
        "recording" => files::recording,
        "redactor" => redactor::secret,
        "route" => patterns::route,
        "screen" => text::screen,
        "shell" => shell::script,
        "skill" => files::skill,
        "stream" => model::fuzz::stream,
        "word" => shell::word,
        "yaml" => yaml::fuzz::document,
        _ => panic!("set FUZZ_SUBJECT to one of the names in fuzz/subjects/mod.rs"),
    }
}

/// The first lines, and in the last place all the rest.
pub(crate) fn lines<const COUNT: usize>(input: &[u8]) -> Option<[&str; COUNT]> {
    str::from_utf8(input).ok()?.splitn(COUNT, '\n').collect::<Vec<_>>().try_into().ok()
}

pub(crate) fn source(text: &str, path: &str) -> Option<Source> {
    Source::decode(text.as_bytes(), path).ok()
}

/// `bytes` in pieces of up to `most`, cut at places that depend on the bytes alone.
pub(crate) fn pieces(mut bytes: &[u8], most: usize) -> impl Iterator<Item = &[u8]> {
    let mut random = fastrand::Rng::with_seed(crc32fast::hash(bytes).into());
    std::iter::from_fn(move || {
        let length = random.usize(1..=most).min(bytes.len());
        bytes.split_off(..length).filter(|piece| !piece.is_empty())
    })
}
