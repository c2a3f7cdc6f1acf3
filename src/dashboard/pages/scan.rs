//! What `skillgate security scan` finds.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};

use super::parts::{self, figure};
use super::{Tab, answer};
use crate::dashboard::App;
use crate::finding::Severity;
use crate::scan::Report;

/// Longer than the page waits to reload, so that the reload finds the result and starts no new scan.
const KEPT_FOR: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_millis(60);
const MAX_SHOWN: usize = 500;

pub async fn page(State(app): State<Arc<App>>) -> Response {
    answer(app, |app| {
        let latest = app.scan.latest(KEPT_FOR, PATIENCE);
        let content = html! {
            header.top { h1 { "Scan" } p { "Static checks of the skills, the config, the workflows and the lock file." } }
            @if latest.busy {
                meta http-equiv="refresh" content="1";
                p.note role="status" { "Scanning…" @if latest.value.is_some() { " Below is the scan before this one." } }
            }
            @if let Some(report) = &latest.value { (found(report)) }
        };
        Ok(super::page(app, Some(Tab::Scan), "Scan", &content))
    })
    .await
}

fn found(report: &Report) -> Markup {
    let mut findings: Vec<_> = report.findings.iter().collect();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    let count =
        |severities: &[Severity]| findings.iter().filter(|finding| severities.contains(&finding.severity)).count();
    html! {
        dl.card.figures.large {
            (figure("High", count(&[Severity::High]))) (figure("Medium", count(&[Severity::Medium])))
            (figure("Low or info", count(&[Severity::Low, Severity::Info])))
            (figure("Waived", report.waived.len())) (figure("Skills read", report.skills))
        }
        @if findings.is_empty() {
            (parts::empty("No findings", "To keep it so, run `skillgate security scan --fail-on high` in CI."))
        }
        (parts::findings(findings.iter().copied().take(MAX_SHOWN)))
        @if findings.len() > MAX_SHOWN {
            p.note { "These are the gravest " (MAX_SHOWN) ". " code { "skillgate security scan" } " lists them all." }
        }
        @if !report.waived.is_empty() {
            h2 { "Waived" }
            ul.findings { @for waived in report.waived.iter().take(MAX_SHOWN) { (parts::finding(&waived.finding, Some(&waived.reason))) } }
        }
    }
}
