//! A report as SARIF 2.1.0. Pure.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Report;
use super::rules::{RULES, Rule};
use crate::finding::{Finding, Severity};

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn of(report: &Report) -> Value {
    let results: Vec<_> = report.findings.iter().map(|finding| result(finding, None)).collect();
    // GitHub's code scanning ignores `suppressions`, and would open an alert for each of these among the results.
    let waived: Vec<_> = report.waived.iter().map(|waived| result(&waived.finding, Some(&waived.reason))).collect();
    let rules: Vec<_> = RULES.iter().map(rule).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "skillgate", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "columnKind": "unicodeCodePoints",
            "results": results,
            "properties": { "waived": waived },
        }],
    })
}

/// The level, and the score from which GitHub takes its own word for it.
fn rank(severity: Severity) -> (&'static str, &'static str) {
    match severity {
        Severity::High => ("error", "8.0"),
        Severity::Medium => ("warning", "5.0"),
        Severity::Low | Severity::Info => ("note", "2.0"),
    }
}

fn rule(rule: &Rule) -> Value {
    let (level, score) = rank(rule.severity);
    json!({
        "id": rule.id,
        "shortDescription": { "text": rule.summary },
        "fullDescription": { "text": format!("{}.", rule.summary) },
        "help": { "text": format!("Each result gives its fix. skillgate's docs/scan.md has an example of {}.", rule.id) },
        "defaultConfiguration": { "level": level },
        "properties": { "tags": ["security"], "security-severity": score },
    })
}

fn result(finding: &Finding, waived_for: Option<&str>) -> Value {
    let location = finding.span.iter().map(|span| {
        json!({ "physicalLocation": {
            "artifactLocation": { "uri": utf8_percent_encode(&span.path, NOT_IN_A_PATH).to_string() },
            "region": { "startLine": span.line, "startColumn": span.column, "endColumn": span.column + span.length },
        }})
    });
    let text = finding.fix.iter().fold(finding.message.clone(), |message, fix| format!("{message}. Fix: {fix}"));
    // Brackets would let a skill's own words become a link.
    let text = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    // A lone brace would start a placeholder.
    let text = text.replace('{', "{{").replace('}', "}}");
    let suppressions = waived_for.map(|reason| json!({ "kind": "external", "justification": reason }));
    json!({
        "ruleId": finding.rule,
        "level": rank(finding.severity).0,
        "message": { "text": text },
        "locations": location.collect::<Vec<_>>(),
        "suppressions": suppressions.as_slice(),
    })
}
