//! The skills, and the two things that can be done to one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use axum::extract::{Form, Query, State as With};
use axum::response::{IntoResponse, Redirect, Response};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{self, badge, figure, when};
use super::{Tab, answer, not_found};
use crate::config::Config;
use crate::dashboard::{App, switch};
use crate::error::Result;
use crate::finding::Finding;
use crate::history::{Entry, Health, State};
use crate::mutex::locked;
use crate::permit::{self, Choices, Permit};
use crate::schedule::{self, Schedule};
use crate::skill::{Instructions, Skill, find};

const RECENT: usize = 20;

#[derive(Deserialize)]
pub struct Changed {
    changed: Option<String>,
}

#[derive(Deserialize)]
pub struct Switch {
    skill: String,
    enabled: bool,
}

#[derive(Deserialize)]
pub struct Start {
    skill: String,
    #[serde(default)]
    var: String,
}

pub async fn set_enabled(With(app): With<Arc<App>>, Form(Switch { skill, enabled }): Form<Switch>) -> Response {
    answer(app, move |app| {
        require_listed(app, &skill)?;
        let _alone = locked(&app.editing);
        switch::set_enabled(&app.repository, &skill, enabled)?;
        let name = parts::encoded(&skill);
        Ok(Redirect::to(&format!("/?changed={name}#skill-{name}")).into_response())
    })
    .await
}

pub async fn dry_run(With(app): With<Arc<App>>, Form(Start { skill, var }): Form<Start>) -> Response {
    answer(app, move |app| {
        require_listed(app, &skill)?;
        let id = app.dry_runs.start(app, skill, Some(var).filter(|var| !var.is_empty()))?;
        Ok(Redirect::to(&parts::run_address(&id)).into_response())
    })
    .await
}

/// A run would take any path for a skill. The dashboard takes only the names that it shows.
fn require_listed(app: &App, skill: &str) -> Result<()> {
    let is_listed = find::all(&app.repository)?.iter().any(|file| find::folder_name(file) == skill);
    if is_listed { Ok(()) } else { Err(not_found("this repository has no skill of that name")) }
}

pub async fn page(With(app): With<Arc<App>>, Query(Changed { changed }): Query<Changed>) -> Response {
    answer(app, move |app| {
        let policy =
            Config::load(&app.repository).and_then(|config| Ok((config, Instructions::load(&app.repository)?)));
        let content = match policy {
            Ok((config, instructions)) => list(app, &config, &instructions, changed.as_deref())?,
            Err(error) => {
                html! { p { "No skill can run until this is put right." } (parts::findings(&error.findings)) }
            }
        };
        let top =
            html! { header.top { h1 { "Skills" } p { "What each may do, when it runs next, and how it has fared." } } };
        Ok(super::page(app, Some(Tab::Skills), "Skills", &html! { (top) (content) }))
    })
    .await
}

fn list(app: &App, config: &Config, instructions: &Instructions, changed: Option<&str>) -> Result<Markup> {
    let files = find::all(&app.repository)?;
    let past = app.past();
    let mut recent = HashMap::<&str, Vec<&Entry>>::new();
    for entry in past.runs.iter().filter(|entry| !entry.dry_run) {
        let runs = recent.entry(&entry.skill).or_default();
        runs.extend((runs.len() < RECENT).then_some(&**entry));
    }
    let local = Health::local(&app.env, &app.repository);
    let stores: Vec<_> = [&local].into_iter().chain(past.branch.value.as_ref().map(|branch| &branch.health)).collect();
    let card = |file: &Path| {
        let name = find::folder_name(file);
        Card {
            loaded: Loaded::read(app, file, config, instructions),
            enabled: config.entry(&name).enabled.is_none_or(|flag| flag.0),
            runs: recent.get(name.as_str()).map_or(&[], Vec::as_slice),
            is_changed: changed == Some(&name),
            stores: &stores,
            name,
        }
        .render(app)
    };
    Ok(html! {
        (super::runs::branch_note(&past))
        (parts::findings(past.problems.iter().chain(stores.iter().flat_map(|store| &store.problems))))
        @if files.is_empty() {
            (parts::empty("No skills yet", "`skillgate new NAME` makes one. Skills in `skills/`, `.claude/skills/` and `.agents/skills/` show here."))
        }
        @for file in &files { (card(file)) }
    })
}

struct Loaded {
    description: String,
    permit: Permit,
    var: Option<String>,
    /// As it is written, and its next slot.
    schedule: Option<(String, Timestamp)>,
    findings: Vec<Finding>,
}

impl Loaded {
    fn read(app: &App, file: &Path, config: &Config, instructions: &Instructions) -> Result<Self> {
        let skill = Skill::load(&app.repository, file)?;
        let decision = permit::decide(&skill, config, instructions, &Choices::default())?;
        let keys = config.keys_for(&skill);
        let mut findings = [skill.findings.clone(), decision.findings].concat();
        let schedule = Schedule::of(&skill, config).map_err(|error| findings.extend(error.findings)).ok().flatten();
        let schedule = keys.schedule.zip(schedule.and_then(|schedule| schedule.next(Timestamp::now())));
        Ok(Self { description: skill.description, permit: decision.permit, var: keys.var, schedule, findings })
    }
}

struct Card<'a> {
    name: String,
    loaded: Result<Loaded>,
    enabled: bool,
    /// Newest first, with no dry runs.
    runs: &'a [&'a Entry],
    is_changed: bool,
    stores: &'a [&'a Health],
}

impl Card<'_> {
    fn render(&self, app: &App) -> Markup {
        let Self { name, enabled, .. } = self;
        let (health, advice) = self.health();
        html! {
            article.card.skill.off[!enabled] id={ "skill-" (name) } aria-label=(name) {
                header {
                    h2 { (name) } (health)
                    form method="post" action="/enabled" {
                        input type="hidden" name="skill" value=(name);
                        button.switch name="enabled" value=(!enabled) role="switch" aria-checked=(enabled)
                            aria-label={ (name) " enabled" } autofocus[self.is_changed] {
                            @if *enabled { "Enabled" } @else { "Disabled" }
                        }
                    }
                }
                @if self.is_changed {
                    p.note role="status" { (parts::prose("Saved in `skillgate.yml`. For Actions, run `skillgate init` and commit.")) }
                }
                @if let Some(advice) = advice { p.note.warn { (parts::prose(&advice)) } }
                @match &self.loaded {
                    Ok(loaded) => (self.body(app, loaded)),
                    Err(error) => (parts::findings(&error.findings)),
                }
            }
        }
    }

    fn body(&self, app: &App, loaded: &Loaded) -> Markup {
        let next = html! {
            @match &loaded.schedule {
                None => span.muted { "not scheduled" },
                Some((text, _)) if !self.enabled => { span.muted { "none while disabled" } small { code { (text) } } }
                Some((text, slot)) => { (when(*slot)) small { code { (text) } } }
            }
        };
        let last = html! {
            @if let Some(run) = self.runs.first() {
                a href=(parts::run_address(&run.id)) { (run.status) @if let Some(time) = run.started_at { ", " (when(time)) } }
                a.strip href={ "/runs?skill=" (parts::encoded(&self.name)) } aria-label={ "All runs of " (self.name) } {
                    @for run in self.runs.iter().rev() { i.(parts::tone(run.status)) title=(run.status) {} }
                }
            } @else { span.muted { "never" } }
        };
        html! {
            div.columns {
                div {
                    p.description { (loaded.description) }
                    dl.figures { (figure("Next slot", next)) (figure("Last run", last)) }
                    @if !loaded.permit.secrets.is_empty() {
                        ul.secrets aria-label="Secrets" {
                            @for (name, secret) in &loaded.permit.secrets {
                                li { code { (name) } " " @match (app.env.get(name), secret.optional) {
                                    (Some(_), _) => (badge("good", "set")),
                                    (None, true) => (badge("plain", "unset")),
                                    (None, false) => (badge("warn", "unset")),
                                } }
                            }
                        }
                    }
                    form.start method="post" action="/dry-run" {
                        input type="hidden" name="skill" value=(self.name);
                        input name="var" aria-label={ "var for " (self.name) } autocomplete="off"
                            placeholder={ "var" @if let Some(var) = loaded.var.as_ref().filter(|var| !var.is_empty()) { ": " (var) } };
                        button.primary title="Sends reads and pays for the model. Only shows effects and changes." { "Dry run" }
                    }
                }
                div.permit { h3 { "Permit" } (parts::permit(&loaded.permit.in_words())) }
            }
            (parts::findings(&loaded.findings))
        }
    }

    /// A word, and what to do about it.
    fn health(&self) -> (Markup, Option<String>) {
        if self.loaded.is_err() {
            return (badge("bad", "does not load"), None);
        }
        if let Some(store) = self.stores.iter().position(|store| store.unsettled.contains(&self.name)) {
            let branch = if store == 0 { "" } else { " --branch" };
            let advice = format!("An effect's outcome is unknown. Settle it with `skillgate effects{branch}`.");
            return (badge("warn", "unsettled"), Some(advice));
        }
        let standings = self.stores.iter().filter_map(|store| store.standings.get(&self.name));
        if let Some(until) = standings.filter_map(schedule::rests_until).max().filter(|until| *until > Timestamp::now())
        {
            let advice = format!("It keeps failing, so the schedule passes it over until {}.", parts::utc(until));
            return (badge("bad", "backing off"), Some(advice));
        }
        let mut ended =
            self.runs.iter().filter(|run| !matches!(run.status, State::Running | State::Unreadable)).peekable();
        let has_run = ended.peek().is_some();
        let word = match ended.take_while(|run| run.status != State::Ok).count() {
            0 if has_run => badge("good", "healthy"),
            0 => badge("plain", "no runs yet"),
            _ => badge("bad", "failing"),
        };
        (word, None)
    }
}
