//! How two runs' additions to one log are joined. Pure.

use std::path::Path;

/// `theirs`, followed by what `ours` added to `base`. Absent unless `path` is a log that `ours` only added to.
pub fn append_log(path: &Path, base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let mut added = ours.strip_prefix(base).filter(|added| !added.is_empty() && !ours.contains(&0))?;
    if !path.starts_with("memory") || base.is_empty() && !is_named_like_a_log(path) {
        return None;
    }
    if !base.is_empty() && !base.ends_with(b"\n") {
        // Anything else goes on with the last line, which is an edit.
        added = added.strip_prefix(b"\n").or(added.strip_prefix(b"\r\n"))?;
    }
    let title = added.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    if base.is_empty() && title.starts_with(b"# ") && title.ends_with(b"\n") && theirs.starts_with(title) {
        added = &added[title.len()..];
    }
    let joint: &[u8] = if theirs.is_empty() || theirs.ends_with(b"\n") { b"" } else { b"\n" };
    Some([theirs, joint, added].concat())
}

/// When both sides make a file, only its name tells a log from a document that joining would spoil.
fn is_named_like_a_log(path: &Path) -> bool {
    let path = path.to_string_lossy().to_lowercase();
    match path.rsplit_once('.').map_or("", |(_, extension)| extension) {
        "md" | "log" | "jsonl" | "ndjson" => true,
        "json" | "yml" | "yaml" | "toml" | "xml" | "html" => false,
        _ => path.split(|c: char| !c.is_alphanumeric()).any(|word| matches!(word, "log" | "logs")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_additions_to_a_log_under_memory_are_joined() {
        let cases = [
            ("memory/a.txt", "1\n", "1\nb\n", "1\na\n", Some("1\na\nb\n")),
            ("memory/a.md", "1\n", "1\nsame\n", "1\nsame\n", Some("1\nsame\nsame\n")),
            ("memory/a.md", "1", "1\nb", "1\na", Some("1\na\nb")),
            ("memory/logs/day.md", "", "# Day\nb\n", "# Day\na\n", Some("# Day\na\nb\n")),
            ("memory/logs/day", "", "b\n", "a\n", Some("a\nb\n")),
            ("memory/count", "1", "10", "2", None),
            ("memory/last-id.txt", "", "6\n", "5\n", None),
            ("memory/logs/state.json", "", "{}\n", "[]\n", None),
            ("memory/a.md", "1\n", "2\nb\n", "1\na\n", None),
            ("notes/a.md", "1\n", "1\nb\n", "1\na\n", None),
        ];
        for (path, base, ours, theirs, joined) in cases {
            let got = append_log(Path::new(path), base.as_bytes(), ours.as_bytes(), theirs.as_bytes());
            assert_eq!(got.as_deref(), joined.map(str::as_bytes), "{path}: {ours:?}");
        }
    }
}
