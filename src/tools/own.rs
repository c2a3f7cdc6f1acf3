//! Tells the skill's own words from all other text, since a skill may quote the injections that it warns of.

use std::path::Path;

use ignore::WalkBuilder;

use crate::guest::files::MORE;
use crate::skill::Skill;
use crate::text::Source;

const MAX_FILES: usize = 500;

/// Whether all of `result` is one passage of one file in the skill's folder on the host, which no run can change.
pub fn is_own(result: &str, skill: &Skill, repository: &Path) -> bool {
    let passage = plain(result);
    if skill.source.text.contains(&passage) {
        return true;
    }
    // A skill at the top of a repository does not make every file its own.
    let Some(folder) = skill.folder().canonicalize().ok().filter(|folder| !repository.starts_with(folder)) else {
        return false;
    };
    let entries = WalkBuilder::new(folder).standard_filters(false).build().flatten().take(MAX_FILES);
    let mut files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files.any(|file| Source::read(file.path(), "").is_ok_and(|source| source.text.contains(&passage)))
}

/// Without what `Read` adds, and as `Source` holds text.
fn plain(result: &str) -> String {
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    let is_footer =
        |line: &&str| line.strip_prefix(MORE).and_then(|rest| rest.strip_suffix(".]")).is_some_and(is_number);
    let lines: Vec<_> = result.trim_start_matches('\u{feff}').lines().filter(|line| !is_footer(line)).collect();
    let unnumbered = lines.iter().map(|line| line.split_once('\t').filter(|(number, _)| is_number(number)));
    let unnumbered: Option<Vec<_>> = unnumbered.map(|parts| parts.map(|(_, text)| text)).collect();
    unnumbered.unwrap_or(lines).join("\n")
}
