//! The history: a filter, two charts and a page of runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{Query, State as With};
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{self, figure, number};
use super::{Tab, answer, charts};
use crate::dashboard::{App, Past};
use crate::error::{Error, Result};
use crate::history::{Entry, Filter, Origin, State, cost, duration};

const PAGE: usize = 50;
const STATES: [State; 8] = {
    use State::{Blocked, Failed, Invalid, Killed, Running, Undecidable, Unreadable};
    [State::Ok, Failed, Blocked, Undecidable, Invalid, Running, Killed, Unreadable]
};

/// As the form sends it: empty means any.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Asked {
    skill: String,
    status: String,
    from: String,
    page: usize,
}

impl Asked {
    fn filter(&self) -> Result<Filter> {
        fn chosen<T: std::str::FromStr<Err = String>>(text: &str) -> Result<Option<T>> {
            let parsed = (!text.is_empty()).then(|| text.parse()).transpose();
            parsed.map_err(|problem| Error::invalid("dashboard.bad-filter", problem))
        }
        let skill = Some(self.skill.clone()).filter(|skill| !skill.is_empty());
        Ok(Filter { skill, status: chosen(&self.status)?, origin: chosen(&self.from)? })
    }

    fn address(&self, page: usize) -> String {
        let [skill, status, from] = [&self.skill, &self.status, &self.from].map(|text| parts::encoded(text));
        format!("/runs?skill={skill}&status={status}&from={from}&page={page}#list")
    }
}

pub async fn page(With(app): With<Arc<App>>, Query(asked): Query<Asked>) -> Response {
    answer(app, move |app| {
        let (filter, past) = (asked.filter()?, app.past());
        let runs: Vec<_> = past.runs.iter().map(|entry| &**entry).filter(|entry| filter.admits(entry)).collect();
        let unreadable = past.runs.iter().filter(|entry| entry.status == State::Unreadable).count();
        let content = html! {
            header.top {
                h1 { "Runs" } p { "From this machine, and from Actions by way of the state branch." }
                @if !past.runs.is_empty() { (form(&past, &filter)) }
            }
            (branch_note(&past))
            (parts::findings(&past.problems))
            @if unreadable > 0 && filter.status != Some(State::Unreadable) {
                p.note.warn { "Records that cannot be read: " (unreadable) ". " a href="/runs?status=unreadable" { "See which" } }
            }
            @if past.runs.is_empty() {
                (parts::empty("No runs yet", "Start a dry run from the Skills page, or type `skillgate run SKILL`."))
            } @else if runs.is_empty() {
                (parts::empty("No run matches", "Widen the filter to see more."))
            } @else {
                (totals(&runs))
                div.pair { (charts::cost_by_day(&runs)) (charts::durations(&runs)) }
                (table(&runs, &asked))
            }
        };
        Ok(super::page(app, Some(Tab::Runs), "Runs", &content))
    })
    .await
}

pub fn branch_note(past: &Past) -> Markup {
    html! {
        @if past.branch.busy {
            p.note role="status" { "Asking origin for the latest runs on the state branch. " a href="" { "Reload" } " to see them." }
        }
    }
}

fn form(past: &Past, filter: &Filter) -> Markup {
    let mut skills = BTreeSet::from_iter(filter.skill.as_deref());
    skills.extend(past.runs.iter().map(|entry| entry.skill.as_str()).filter(|skill| !skill.is_empty()));
    html! {
        form.filter action="/runs" {
            select name="skill" aria-label="Skill" {
                option value="" { "Every skill" }
                @for skill in skills { option value=(skill) selected[filter.skill.as_deref() == Some(skill)] { (skill) } }
            }
            select name="status" aria-label="Status" {
                option value="" { "Any status" }
                @for status in STATES { option selected[filter.status == Some(status)] { (status) } }
            }
            select name="from" aria-label="From" {
                option value="" { "From anywhere" }
                @for origin in [Origin::Local, Origin::Branch] { option selected[filter.origin == Some(origin)] { (origin) } }
            }
            button { "Filter" }
        }
    }
}

fn totals(runs: &[&Entry]) -> Markup {
    let mut times: Vec<_> = runs.iter().filter_map(|run| run.millis).collect();
    let ended = times.len();
    let median = (ended > 0).then(|| duration(*times.select_nth_unstable(ended / 2).1));
    let ok = runs.iter().filter(|run| run.status == State::Ok).count();
    html! {
        dl.card.figures.large {
            (figure("Runs", number(runs.len() as u64)))
            (figure("Ended ok", format!("{}%", ok * 100 / runs.len())))
            (figure("Known cost", cost(runs.iter().filter_map(|run| run.cost_usd).sum())))
            (figure("Median duration", median.as_deref().unwrap_or("–")))
        }
    }
}

fn table(runs: &[&Entry], asked: &Asked) -> Markup {
    let pages = runs.len().div_ceil(PAGE);
    let page = asked.page.clamp(1, pages);
    html! {
        section.card.flush #list aria-label="Runs" {
            table.runs {
                thead { tr {
                    th { "Skill" } th { "Status" } th { "Started" } th.number { "Took" } th.number { "Cost" }
                    th { "From" } th { "Notes" }
                } }
                tbody { @for run in runs.iter().skip((page - 1) * PAGE).take(PAGE) { (row(run)) } }
            }
            @if pages > 1 {
                nav.pager aria-label="More runs" {
                    span.muted { "Page " (page) " of " (pages) }
                    @if page > 1 { a.button rel="prev" href=(asked.address(page - 1)) { "Newer" } }
                    @if page < pages { a.button rel="next" href=(asked.address(page + 1)) { "Older" } }
                }
            }
        }
    }
}

fn row(run: &Entry) -> Markup {
    html! {
        tr {
            td {
                a href=(parts::run_address(&run.id)) { @if run.skill.is_empty() { (run.id) } @else { (run.skill) } }
                @if run.dry_run { " " span.tag { "dry run" } }
            }
            td { (parts::status(run.status)) }
            td { @if let Some(time) = run.started_at { (parts::when(time)) } }
            td.number { @if let Some(millis) = run.millis { (duration(millis)) } }
            td.number { @if let Some(usd) = run.cost_usd { (cost(usd)) } }
            td.muted { (run.origin) }
            td.muted { (run.notes().join(" · ")) }
        }
    }
}
