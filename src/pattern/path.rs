//! Which files a rule speaks of.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

/// A bare one is refused, since it is most likely meant to separate folders.
const BACKSLASH: &str = "[\\]";
/// Within these, a pattern always compiles, and so does a set of patterns with that many bytes in all.
const MAX_BYTES: usize = 4096;
const MAX_BRACES: usize = 32;

/// A glob from the top of the repository. `*` stays inside a folder, `**` crosses folders, and a match on a folder
/// covers all that is in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathPattern(String);

impl PathPattern {
    /// The pattern that matches `path` and nothing beside it. It reads back as itself, since records hold it.
    pub fn literal(path: &str) -> Self {
        Self::guarded(&globset::escape(path).replace('\\', BACKSLASH))
    }

    /// With braces around a `!` or a space at its edge, which would be refused or trimmed when it is read again.
    fn guarded(glob: &str) -> Self {
        let guard = |(at, c): (usize, char)| {
            let (is_first, is_last) = (at == 0, at + c.len_utf8() == glob.len());
            if c == '!' && is_first || c.is_whitespace() && (is_first || is_last) {
                format!("{{{c}}}")
            } else {
                c.into()
            }
        };
        Self(glob.char_indices().map(guard).collect())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn glob(&self, any_case: bool) -> Result<Glob, globset::Error> {
        let text = if any_case { folded(&self.0) } else { self.0.clone() };
        GlobBuilder::new(&text).literal_separator(true).backslash_escape(false).build()
    }
}

/// One spelling for all that some system takes for the same name. macOS stores an accent apart from its letter.
fn folded(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase().replace('ς', "σ").nfc().collect() }
}

impl FromStr for PathPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES || text.replace("[{]", "").matches('{').count() > MAX_BRACES {
            return Err(format!("a path is over the limit of {MAX_BYTES} bytes or of {MAX_BRACES} braces"));
        }
        let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if text.is_empty()
            || parts.contains(&"..")
            || text.replace(BACKSLASH, "").contains('\\')
            || text.starts_with('!')
        {
            return Err(format!(
                "`{text}` is not a path in the repository: write it like docs/**, without .., \\ or !"
            ));
        }
        let pattern = Self::guarded(&if parts.is_empty() { "**".to_owned() } else { parts.join("/") });
        pattern.glob(false).and(pattern.glob(true)).map_err(|error| error.to_string())?;
        Ok(pattern)
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::serde_as_text!(PathPattern, "a path or glob");

/// Patterns that are matched together. They are compiled at first use, which many runs never reach.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PathSet {
    patterns: Vec<PathPattern>,
    #[serde(skip)]
    compiled: [OnceLock<Vec<GlobSet>>; 2],
}

impl PathSet {
    pub fn patterns(&self) -> &[PathPattern] {
        &self.patterns
    }

    /// For rules that allow: only the spelling that was written.
    pub fn covers(&self, path: &Path) -> bool {
        self.matches(path, false)
    }

    /// For rules that forbid: a checkout on another system would take any letter case for the same file.
    pub fn covers_in_any_case(&self, path: &Path) -> bool {
        let text = path.to_string_lossy();
        // Folding can undo a match: `[!a]` takes `A`, and a letter may fold to more bytes, or join its accent.
        let may_differ = || !text.is_ascii() || self.patterns.iter().any(|pattern| pattern.0.contains('['));
        !self.patterns.is_empty()
            && (self.matches(Path::new(&folded(&text)), true) || may_differ() && self.covers(path))
    }

    fn matches(&self, path: &Path, any_case: bool) -> bool {
        let sets = self.compiled[usize::from(any_case)].get_or_init(|| self.compile(any_case));
        let mut parts = path.ancestors().take_while(|part| !part.as_os_str().is_empty());
        parts.any(|part| sets.iter().any(|set| set.is_match(part)))
    }

    fn compile(&self, any_case: bool) -> Vec<GlobSet> {
        let longest = self.patterns.iter().map(|pattern| pattern.0.len()).max().unwrap_or(0);
        let set = |patterns: &[PathPattern]| {
            let globs = patterns.iter().map(|pattern| pattern.glob(any_case).expect("checked when parsed"));
            GlobSet::new(globs).expect("within the limits, valid globs make a valid set")
        };
        self.patterns.chunks((MAX_BYTES / longest.max(1)).max(1)).map(set).collect()
    }
}

impl FromIterator<PathPattern> for PathSet {
    fn from_iter<I: IntoIterator<Item = PathPattern>>(patterns: I) -> Self {
        Self { patterns: patterns.into_iter().collect(), compiled: Default::default() }
    }
}

impl PartialEq for PathSet {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_reads_back_as_itself_whatever_is_at_its_edges() {
        for (typed, path) in [("./!a", "!a"), ("/ a /", " a ")] {
            for pattern in [typed.parse().unwrap(), PathPattern::literal(path)] {
                let again: PathPattern = serde_json::from_value(serde_json::json!(pattern)).unwrap();
                assert!(again == pattern && PathSet::from_iter([again]).covers(Path::new(path)), "{pattern}");
            }
        }
    }

    #[test]
    fn a_rule_that_forbids_covers_what_one_that_allows_would_and_each_spelling_of_an_accent() {
        let set = |glob: &str| PathSet::from_iter([glob.parse().unwrap()]);
        for (glob, path) in [("[!a-c]x", "Bx"), ("[A-z]", "_"), ("ΑΣ*", "ΑΣΑ"), ("??", "İ"), ("e*", "e\u{301}")] {
            assert!(set(glob).covers(Path::new(path)) && set(glob).covers_in_any_case(Path::new(path)), "{glob}");
        }
        for (glob, path) in [("l\u{e9}gal/**", "LE\u{301}GAL/a"), ("le\u{301}gal", "l\u{e9}gal/a"), ("ΑΣ*", "ασα")]
        {
            assert!(
                set(glob).covers_in_any_case(Path::new(path)) && !set(glob).covers_in_any_case(Path::new("legal/a"))
            );
        }
    }

    #[test]
    fn a_pattern_covers_its_own_folder_and_nothing_beside_it() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut name = move || -> String {
            let odd = ['a', 'b', 'é', ' ', '*', '?', '[', ']', '{', '}', ',', '.', '-', '\\', '!'];
            random
                .choice(['n', '!'])
                .into_iter()
                .chain((0..random.usize(..5)).map(|_| random.choice(odd).unwrap()))
                .collect()
        };
        for _ in 0..100 {
            let (folder, file) = (format!("{}/{}n", name(), name()), name());
            let literal: PathSet = [PathPattern::literal(&folder).as_str().parse().unwrap()].into_iter().collect();
            let inside = format!("{folder}/{file}");
            assert!(literal.covers(Path::new(&folder)) && literal.covers(Path::new(&inside)), "{inside}");
            for beside in [format!("{folder}x/{file}"), format!("x/{inside}"), inside.to_uppercase()] {
                assert!(!literal.covers(Path::new(&beside)), "{folder} {beside}");
            }
            assert!(literal.covers_in_any_case(Path::new(&inside.to_uppercase())), "{inside}");

            let glob = |text: &str| [text.parse().unwrap()].into_iter().collect::<PathSet>();
            let deep = format!("docs/{inside}.md");
            assert!(glob("docs/*.md").covers(Path::new(&format!("docs/{file}.md"))), "{file}");
            assert!(glob("docs/**/*.md").covers(Path::new(&deep)) && !glob("docs/*.md").covers(Path::new(&deep)));
        }
    }
}
