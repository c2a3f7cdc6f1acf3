//! One run. Its record is read as plain JSON, so that fields may come and go.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State as With};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use maud::{Markup, PreEscaped, html};
use serde::Deserialize;
use serde_json::Value;

use super::parts::{self, figure, number, prose};
use super::{Tab, answer, attestation, live, not_found, timeline};
use crate::dashboard::{App, markdown};
use crate::deliver::PATCH_FILE;
use crate::finding::Finding;
use crate::history::{Entry, Origin, RunFolder, State, cost, duration};
use crate::permit::Permit;
use crate::record::{AUDIT_FILE, OUTPUT_FILE, Record};

const MAX_SHOWN_BYTES: u64 = 256 << 10;

pub async fn page(With(app): With<Arc<App>>, Path(id): Path<String>) -> Response {
    answer(app, move |app| {
        let Some(folder) = RunFolder::find(&app.repository, &id) else {
            let entry = app.past().runs.into_iter().find(|entry| entry.id == id);
            let entry = entry.ok_or_else(|| not_found("there is no run with this id"))?;
            return Ok(super::page(app, Some(Tab::Runs), title(&entry), &summary_only(&entry)));
        };
        let entry = folder.entry();
        // The last steps, such as signing, come after the record's end.
        if folder.is_running() {
            let entry = Entry { status: State::Running, ..entry };
            let content = html! { (top(&entry)) section.card { h2 { "Timeline" } ol.timeline.following role="log" { (PreEscaped(live::ROWS)) } } };
            return Ok(live::follow(app.clone(), folder, &super::document(app, Some(Tab::Runs), title(&entry), &content)));
        }
        let entry = if entry.status == State::Running { folder.entry() } else { entry };
        Ok(super::page(app, Some(Tab::Runs), title(&entry), &whole(app, &folder, &entry)))
    })
    .await
}

/// One of the run's files, as plain text whatever it holds.
pub async fn file(With(app): With<Arc<App>>, Path((id, name)): Path<(String, String)>) -> Response {
    answer(app, move |app| {
        let file = RunFolder::find(&app.repository, &id).and_then(|folder| folder.open(&name).ok());
        let file = tokio::fs::File::from_std(file.ok_or_else(|| not_found("the run has no such file"))?);
        let body = Body::from_stream(tokio_util::io::ReaderStream::new(file));
        Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], body).into_response())
    })
    .await
}

fn title(entry: &Entry) -> &str {
    if entry.skill.is_empty() { "Run" } else { &entry.skill }
}

fn top(entry: &Entry) -> Markup {
    html! {
        header.top {
            h1 { (title(entry)) " " (parts::status(entry.status)) @if entry.dry_run { " " span.tag { "dry run" } } }
            p {
                @if let Some(time) = entry.started_at { (parts::utc(time)) " · " }
                code { (entry.id) }
                @if !entry.skill.is_empty() { " · " a href={ "/runs?skill=" (parts::encoded(&entry.skill)) } { "All its runs" } }
            }
        }
    }
}

fn figures(entry: &Entry) -> Markup {
    html! {
        dl.card.figures.large {
            (figure("Took", entry.millis.map_or("–".to_owned(), duration)))
            (figure("Cost", entry.cost_usd.map_or("–".to_owned(), cost)))
            (figure("Tokens", number(entry.tokens)))
            (figure("Refusals", entry.refusals)) (figure("Effects", entry.effects)) (figure("Changes", entry.changes))
        }
    }
}

fn summary_only(entry: &Entry) -> Markup {
    let advice = match (&entry.workflow_run, entry.origin) {
        (Some(run), Origin::Branch) => format!(
            "The state branch is as public as the repository, so it holds no timeline, output or attestation. \
             `gh run view {run}` leads to the workflow run."
        ),
        _ => "The run's folder is not on this machine, so there is no timeline, output or attestation.".to_owned(),
    };
    html! {
        (top(entry))
        @if let Some(rule) = &entry.reason { p.note.warn { "Reason: " code { (rule) } } }
        (figures(entry))
        (parts::empty("Only a summary is kept", &advice))
    }
}

fn whole(app: &App, folder: &RunFolder, entry: &Entry) -> Markup {
    let record = folder.record();
    let findings = Vec::<Finding>::deserialize(&record["findings"]).unwrap_or_default();
    let shown = app.dry_runs.shown(&entry.id);
    let patch = text(folder, PATCH_FILE);
    // The diff has a section of its own.
    let previews = shown.previews.iter().filter(|(_, body)| patch.is_none() || !body.starts_with("diff --git "));
    html! {
        (top(entry))
        @match entry.status {
            State::Unreadable => p.note.warn { (entry.reason.as_deref().unwrap_or_default()) },
            State::Killed => p.note.warn { "It was killed before it could close its record. The timeline shows how far it got." },
            _ => { (parts::findings(&findings)) (figures(entry)) }
        }
        div.split {
            div {
                (output(folder, &record))
                @for (title, body) in previews { section.card { h2 { "Only shown: " (prose(title)) } pre { (body) } } }
                @if !shown.stderr.is_empty() { section.card { h2 { "Standard error" } pre { (shown.stderr) } } }
                @if shown.is_cut { p.note { "The dry run showed more than the dashboard keeps." } }
                section.card #timeline { h2 { "Timeline" } (events(folder)) }
                @if let Some(advice) = Record::deserialize(&record).ok().and_then(|record| record.advice()) {
                    section.card { h2 { "To allow what was refused" } pre { (advice) } }
                }
                @if let Some((patch, more)) = &patch { (diff(patch, *more)) }
            }
            aside {
                section.card #attestation { h2 { "Attestation" } (attestation::status(folder, &record)) }
                (facts(&record))
                section.card { h2 { "Files" } ul.files {
                    @for (name, bytes) in folder.files() {
                        li { a href={ (parts::run_address(&entry.id)) "/" (name) } { (name) } span.muted { (parts::size(bytes)) } }
                    }
                } }
            }
        }
    }
}

/// A file's beginning, and whether there is more.
fn text(folder: &RunFolder, name: &str) -> Option<(String, bool)> {
    let (bytes, more) = folder.read(name, MAX_SHOWN_BYTES).ok()?;
    Some((String::from_utf8_lossy(&bytes).into_owned(), more))
}

fn rest_is_in(name: &str) -> Markup {
    html! { p.note { "This is the first " (parts::size(MAX_SHOWN_BYTES)) ". " code { (name) } " has it all." } }
}

fn output(folder: &RunFolder, record: &Value) -> Markup {
    let read = folder.read(OUTPUT_FILE, MAX_SHOWN_BYTES).ok();
    let digest = record["output"]["sha256"].as_str().filter(|_| !record["finished_at"].is_null());
    let differs =
        |(bytes, more): &(Vec<u8>, bool)| !more && digest.is_some_and(|digest| digest != crate::text::sha256(bytes));
    html! {
        section.card #output {
            h2 { "Output" }
            @if read.as_ref().is_some_and(differs) { p.note.warn { "This file has changed since the run: its digest is not the record's." } }
            @match &read {
                Some((bytes, more)) if !bytes.trim_ascii().is_empty() => {
                    div.output { (markdown::render(&String::from_utf8_lossy(bytes))) }
                    @if *more { (rest_is_in(OUTPUT_FILE)) }
                }
                Some(_) => p.muted { "The run's output is empty." },
                None => p.muted { "The run's folder has no output." },
            }
        }
    }
}

fn events(folder: &RunFolder) -> Markup {
    let (log, more) = match folder.read(AUDIT_FILE, timeline::MAX_BYTES) {
        Ok(read) => read,
        Err(error) => return html! { p.muted { "The audit log cannot be read: " (error) } },
    };
    let mut lines = log.split_inclusive(|byte| *byte == b'\n').filter(|line| !more || line.ends_with(b"\n"));
    let shown: Vec<_> = lines.by_ref().take(timeline::MAX_ROWS).collect();
    html! { ol.timeline { (timeline::rows(&shown)) @if more || lines.next().is_some() { (timeline::cut()) } } }
}

fn diff(patch: &str, more: bool) -> Markup {
    let mut in_hunk = false;
    let lines = patch.lines().filter_map(|line| {
        in_hunk = line.starts_with("@@") || (in_hunk && !line.starts_with("diff "));
        let class = match line.bytes().next() {
            _ if line.starts_with("diff ") => "file",
            _ if !in_hunk && ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => return None,
            Some(b'+') if in_hunk => "added",
            Some(b'-') if in_hunk => "removed",
            Some(b' ') if in_hunk => "kept",
            _ => "muted",
        };
        Some((class, line))
    });
    html! {
        section.card #diff {
            h2 { "Diff" }
            pre.diff tabindex="0" { code { @for (class, line) in lines { span.(class) { (line) "\n" } } } }
            @if more { (rest_is_in(PATCH_FILE)) }
        }
    }
}

fn facts(record: &Value) -> Markup {
    let named = [
        ("interface", "/interface"),
        ("trigger", "/trigger/event"),
        ("slot", "/trigger/slot"),
        ("var", "/var"),
        ("model", "/model"),
        ("skill", "/skill/path"),
        ("commit", "/commit"),
        ("version", "/version"),
    ];
    let fact =
        |(label, path)| Some((label, record.pointer(path)?.as_str().filter(|text| !text.is_empty())?.to_owned()));
    let facts: Vec<_> = named.into_iter().filter_map(fact).collect();
    let stored = &record["permit"];
    // Words that left out a part of another release's permit would mislead.
    let has_words = |permit: &Permit| {
        let known = serde_json::json!(permit);
        stored.as_object().is_some_and(|fields| fields.keys().all(|name| known.get(name).is_some()))
    };
    html! {
        @if !facts.is_empty() { section.card { h2 { "Facts" } (parts::permit(&facts)) } }
        @if !stored.is_null() {
            section.card {
                h2 { "Permit" }
                @match Permit::deserialize(stored).ok().filter(has_words) {
                    Some(permit) => (parts::permit(&permit.in_words())),
                    None => pre { (format!("{stored:#}")) },
                }
            }
        }
    }
}
