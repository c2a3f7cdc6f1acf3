//! The security scan: from a folder to its findings, with no process, network, clock or environment.

mod commands;
pub mod lint;
mod needs;
mod rules;
pub mod sarif;
mod servers;
mod skills;
pub mod stored;
mod workflows;

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use crate::config::{self, Config};
use crate::error::{Error, Result};
use crate::finding::{Finding, MAX_ALIKE, Severity, Span};
use crate::init::WORKFLOW_FILE;
use crate::integrations;
use crate::lock::files::{self, Entry};
use crate::lock::{self, Lock};
use crate::skill::{Instructions, find};
use crate::text::{Source, near_miss};
use stored::Kind;

pub const SCHEMA: &str = "skillgate.scan/1";

#[derive(Serialize)]
pub struct Report {
    pub schema: &'static str,
    /// How many were read.
    pub skills: usize,
    /// By file and place. Each has a span.
    pub findings: Vec<Finding>,
    pub waived: Vec<Waived>,
}

#[derive(Serialize)]
pub struct Waived {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: String,
}

impl Report {
    pub fn fails_at(&self, threshold: Severity) -> bool {
        self.findings.iter().any(|finding| finding.severity >= threshold)
    }
}

/// The findings so far, and the secrets that none of them may show.
#[derive(Default)]
struct Found {
    findings: Vec<Finding>,
    values: BTreeSet<String>,
    /// The lines that hold one, by path and number.
    lines: BTreeSet<(String, usize)>,
}

/// `folder` is canonical. What cannot be read is a finding, so that one broken file hides nothing in the others.
pub fn scan(folder: &Path) -> Report {
    let mut found = Found::default();
    found.file(folder, config::FILE, Kind::Settings);
    let config = found.readable(config::FILE, Config::load(folder));
    let instructions = found.readable("CLAUDE.md", Instructions::load(folder)).unwrap_or_default();
    for source in &instructions.files {
        found.secrets(source, Kind::Prose);
        found.findings.extend(skills::hidden_orders(source));
    }
    let mut defined = Vec::new();
    for path in integrations::files(folder) {
        found.file(folder, &path, Kind::Servers);
        defined.extend(found.readable(&path, integrations::read(folder, &path)).into_iter().flatten());
    }
    found.findings.extend(defined.iter().filter_map(servers::unpinned));
    found.workflows(folder);
    found.runs(folder);

    let approved = found.readable(lock::FILE, Lock::load(folder)).flatten();
    let locked = approved.as_ref().map_or(Vec::new(), |lock| lock.skill_files(folder));
    let files = found.readable(".", skills::files(folder, locked.clone())).unwrap_or_default();
    let context = skills::Context { folder, config: config.as_ref(), instructions: &instructions, servers: &defined };
    let drift = || approved.map(|approved| Ok(approved.changes(&Lock::of(folder, locked)?.0))).transpose();
    let changes = std::thread::scope(|threads| {
        let changes = threads.spawn(drift);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let shares = files.chunks(files.len().div_ceil(cores).max(16));
        let workers: Vec<_> = shares.map(|files| threads.spawn(|| context.judge(files))).collect();
        workers.into_iter().for_each(|worker| found.add(worker.join().expect("judging does not panic")));
        changes.join().expect("comparing does not panic")
    });
    let unchecked = |error: Error| {
        let causes = crate::text::commas(error.findings.iter().map(|finding| &finding.message));
        Error::invalid(rules::UNREADABLE.id, format!("drift cannot be checked: {causes}"))
    };
    let changes = found.readable(lock::FILE, changes.map_err(unchecked)).flatten();
    found.findings.extend(changes.iter().flatten().map(lock::Change::finding));
    found.report(&config.unwrap_or_default(), files.len())
}

impl Found {
    fn add(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.values.extend(other.values);
        self.lines.extend(other.lines);
    }

    fn readable<T>(&mut self, path: &str, read: Result<T>) -> Option<T> {
        let unreadable = |Error { findings, .. }| {
            self.findings.extend(findings.into_iter().map(|Finding { message, span, fix, .. }| {
                // A line that does not parse may hold a secret in a form that nothing knows.
                let span = Span { excerpt: None, ..span.unwrap_or_else(|| top_of(path)) };
                Finding { fix, ..rules::UNREADABLE.finding(message).at(span) }
            }));
        };
        read.map_err(unreadable).ok()
    }

    fn secrets(&mut self, source: &Source, kind: Kind) {
        let (mut line, mut counted) = (1, 0);
        let secrets = stored::find(&source.text, kind);
        for secret in &secrets {
            line += source.text[counted..secret.range.start].matches('\n').count();
            counted = secret.range.start;
            let value = &source.text[secret.range.clone()];
            self.lines.extend((line..line + value.lines().count()).map(|line| (source.path.clone(), line)));
            self.values.insert(value.to_owned());
        }
        self.findings.extend(secrets.iter().take(MAX_ALIKE).map(|secret| secret.finding(source)));
    }

    /// Reads a file of any encoding, if it is there, and looks for secrets in it.
    fn file(&mut self, folder: &Path, path: &str, kind: Kind) -> Option<Source> {
        let file = Some(folder.join(path)).filter(|file| file.exists())?;
        let source = self.readable(path, stored::read(&file, path))?;
        self.secrets(&source, kind);
        Some(source)
    }

    fn paths_below(&mut self, folder: &Path, below: &str) -> Vec<String> {
        let top = Some(folder.join(below)).filter(|top| top.is_dir());
        let entries = top.and_then(|top| self.readable(below, files::below(folder, &top)));
        paths(folder, entries.unwrap_or_default())
    }

    fn workflows(&mut self, folder: &Path) {
        let all = self.paths_below(folder, WORKFLOW_FILE.rsplit_once('/').unwrap_or_default().0);
        for path in all.iter().filter(|path| path.ends_with(".yml") || path.ends_with(".yaml")) {
            let source = self.file(folder, path, Kind::Settings);
            let findings = source.and_then(|source| self.readable(path, workflows::judge(&source)));
            self.findings.extend(findings.into_iter().flatten());
        }
    }

    fn runs(&mut self, folder: &Path) {
        let runs = folder.join(".skillgate/runs").read_dir().into_iter().flatten().flatten();
        let runs: Vec<_> = runs.map(|run| find::shown(folder, &run.path())).collect();
        for below in runs.iter().map(String::as_str).chain([".skillgate/state"]) {
            for path in self.paths_below(folder, below) {
                self.file(folder, &path, Kind::Prose);
            }
        }
    }

    fn report(mut self, config: &Config, skills: usize) -> Report {
        let mut report = Report { schema: SCHEMA, skills, findings: Vec::new(), waived: Vec::new() };
        let mut used = vec![false; config.waivers.len()];
        for finding in std::mem::take(&mut self.findings) {
            let path = Path::new(finding.span.as_ref().map_or("", |span| &span.path));
            let matching =
                config.waivers.iter().zip(&mut used).filter(|(waiver, _)| waiver.covers(&finding.rule, path));
            let mut reason = None;
            for (waiver, used) in matching {
                *used = true;
                reason.get_or_insert(&waiver.reason);
            }
            match reason {
                Some(reason) => report.waived.push(Waived { finding, reason: reason.to_string() }),
                None => report.findings.push(finding),
            }
        }
        for (waiver, _) in config.waivers.iter().zip(used).filter(|(_, used)| !used) {
            let meant =
                near_miss(&waiver.rule, rules::RULES.iter().map(|rule| rule.id)).filter(|id| *id != waiver.rule);
            let message = format!("the waiver of {} in {} matches no finding", waiver.rule, waiver.path);
            let fix = meant.map_or("remove it, or it will hide a later one".to_owned(), |id| format!("write `{id}`"));
            let span = config.locate(&["waivers"]).unwrap_or_else(|| top_of(config::FILE));
            report.findings.push(rules::STALE_WAIVER.finding(message).fix(fix).at(span));
        }
        let mask = stored::Mask::new(self.values);
        let all = report.findings.iter_mut().chain(report.waived.iter_mut().map(|waived| &mut waived.finding));
        for Finding { message, span, fix, .. } in all {
            if let Some(span) = span {
                span.excerpt.take_if(|_| self.lines.contains(&(span.path.clone(), span.line)));
            }
            let excerpt = span.iter_mut().flat_map(|span| &mut span.excerpt);
            excerpt.chain(fix).chain([message]).for_each(|text| mask.apply(text));
        }
        report.waived.iter_mut().for_each(|waived| mask.apply(&mut waived.reason));
        report.findings.sort_by_cached_key(order);
        report.findings.dedup();
        report.waived.sort_by_cached_key(|waived| order(&waived.finding));
        report
    }
}

fn order(finding: &Finding) -> impl Ord + use<> {
    let place = finding.span.as_ref().map(|span| (span.path.clone(), span.line, span.column));
    (place, finding.rule.clone(), finding.message.clone())
}

/// For a finding about a file as a whole.
fn top_of(path: &str) -> Span {
    Span { path: path.to_owned(), line: 1, column: 1, length: 0, excerpt: None }
}

fn paths(folder: &Path, entries: Vec<Entry>) -> Vec<String> {
    let file = |entry| match entry {
        Entry::File(file) => Some(find::shown(folder, &file)),
        Entry::Link(..) => None,
    };
    entries.into_iter().filter_map(file).collect()
}
