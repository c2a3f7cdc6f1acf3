//! Findings as the only workflow commands that skillgate prints.

use std::io::Write;

use super::Invocation;
use crate::finding::{Finding, Severity};
use crate::secret::Redactor;
use crate::text::inert;

/// Actions shows no more of each level for a step.
const MAX_OF_A_LEVEL: usize = 10;

/// These alone bypass the console, which would defuse them. The output before them may not have ended its line.
pub fn annotate(errors: &[Finding], others: &[&Finding], Invocation { console, .. }: &Invocation) {
    let _ = writeln!(std::io::stdout(), "\n{}", annotations(errors, others, console.redactor()).join("\n"));
}

/// `errors` are what failed the step. The rest are warnings, or notices where they matter less.
fn annotations(errors: &[Finding], others: &[&Finding], redactor: &Redactor) -> Vec<String> {
    let (warnings, notices) = others.iter().copied().partition(|finding| finding.severity >= Severity::Medium);
    let levels: [(_, Vec<_>); 3] = [("error", errors.iter().collect()), ("warning", warnings), ("notice", notices)];
    let mut lines = Vec::new();
    for (level, mut findings) in levels {
        findings.dedup();
        lines.extend(findings.into_iter().take(MAX_OF_A_LEVEL).map(|finding| command(level, finding, redactor)));
    }
    lines
}

fn command(level: &str, finding: &Finding, redactor: &Redactor) -> String {
    let data = |text: &str| inert(&redactor.text(text), true).replace('%', "%25").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let place = finding.span.as_ref().map(|span| format!(",file={},line={}", property(&span.path), span.line));
    let fix = finding.fix.as_ref().map(|fix| format!("\nFix: {fix}")).unwrap_or_default();
    let message = data(&format!("{}{fix}", finding.message));
    format!("::{level} title={}{}::{message}", property(&finding.rule), place.unwrap_or_default())
}
