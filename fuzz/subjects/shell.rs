//! The Bash reader and the analyzer.

use crate::shell::Analyzer;
use crate::skill::Mode;

fn rules(mode: Mode, script: &str) -> Vec<String> {
    let findings = Analyzer::new(mode, ["KEY"]).analyze(script, "script", 1).findings;
    for finding in &findings {
        let span = finding.span.as_ref().expect("a denial has a place");
        assert!(span.line <= script.matches('\n').count() + 1 && finding.fix.is_some(), "{finding}");
    }
    findings.into_iter().map(|finding| finding.rule).collect()
}

fn in_single_quotes(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Nothing around a denied command lets it through.
pub fn script(input: &[u8]) {
    let Ok(script) = str::from_utf8(input) else { return };
    let denials = rules(Mode::Write, script);
    assert!(denials.len() <= 20);
    if denials.is_empty() {
        assert!(!rules(Mode::Write, &format!("echo $KEY\n{script}")).is_empty());
        // A heredoc may end with the script, and take in what follows.
        assert!(script.contains("<<") || !rules(Mode::Write, &format!("{script}\n\necho $KEY")).is_empty());
    } else if !script.contains(crate::shell::UNKNOWN) {
        assert!(!rules(Mode::ReadOnly, script).is_empty());
        assert!(!rules(Mode::Write, &format!("bash -c -- {}", in_single_quotes(script))).is_empty());
    }
}

/// However a text is quoted, it is read back as it was, and what follows it is still judged.
pub fn word(input: &[u8]) {
    let Some(text) = str::from_utf8(input).ok().filter(|text| !text.is_empty() && !text.contains('\0')) else { return };
    let escaped = |special: fn(char) -> bool| {
        text.chars().flat_map(|c| [special(c).then_some('\\'), Some(c)]).flatten().collect::<String>()
    };
    let spellings = [
        in_single_quotes(text),
        format!("\"{}\"", escaped(|c| "\"$`\\".contains(c))),
        format!("$'{}'", escaped(|c| "'\\".contains(c))),
        escaped(|c| c != '\n').replace('\n', "'\n'"),
    ];
    for spelling in spellings {
        let calls = Analyzer::new(Mode::Write, []).calls(&format!("take {spelling} last"));
        assert_eq!(calls, Some(vec![["take", text, "last"].map(str::to_owned).to_vec()]), "{spelling}");
    }
    let end = format!("END{}", crate::text::sha256(text));
    let heredoc = format!("take <<'{end}'\n{text}\n{end}\n");
    assert_eq!(rules(Mode::ReadOnly, &heredoc), [""; 0]);
    assert_eq!(rules(Mode::ReadOnly, &format!("{heredoc}echo $KEY")), ["shell.secret-expansion"]);
}
