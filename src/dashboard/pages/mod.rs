//! The routes, and the frame around each page.

mod attestation;
mod charts;
mod live;
mod parts;
mod run;
mod runs;
mod scan;
mod skills;
mod timeline;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use maud::{DOCTYPE, Markup, html};

use super::App;
use crate::error::{Context, Error, Result, Status};

const MAX_FORM_BYTES: usize = 64 << 10;
const NOT_FOUND: &str = "dashboard.not-found";

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(skills::page))
        .route("/enabled", post(skills::set_enabled))
        .route("/dry-run", post(skills::dry_run))
        .route("/runs", get(runs::page))
        .route("/runs/{id}", get(run::page))
        .route("/runs/{id}/{file}", get(run::file))
        .route("/scan", get(scan::page))
        .route("/style.css", get(async || ([(CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("style.css"))))
        .route("/icon.svg", get(async || ([(CONTENT_TYPE, "image/svg+xml")], include_str!("icon.svg"))))
        .fallback(async |State(app): State<Arc<App>>| failure(&app, &not_found("there is no page at this address")))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
}

#[derive(Clone, Copy, PartialEq)]
enum Tab {
    Skills,
    Runs,
    Scan,
}

/// Does `work` off the server's thread. An error becomes a page.
async fn answer(app: Arc<App>, work: impl FnOnce(&Arc<App>) -> Result<Response> + Send + 'static) -> Response {
    let shared = app.clone();
    let done = tokio::task::spawn_blocking(move || work(&shared)).await.context("the page could not be made");
    done.flatten().unwrap_or_else(|error| failure(&app, &error))
}

fn not_found(message: &str) -> Error {
    Error::invalid(NOT_FOUND, message)
}

fn failure(app: &App, error: &Error) -> Response {
    let (status, title) = match error.status {
        _ if error.has_rule(NOT_FOUND) => (StatusCode::NOT_FOUND, "Not found"),
        Status::Invalid => (StatusCode::UNPROCESSABLE_ENTITY, "That cannot be done"),
        Status::Blocked => (StatusCode::CONFLICT, "That was refused"),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong"),
    };
    let content = html! {
        header.top { h1 { (title) } }
        (parts::findings(&error.findings))
        p.links { a href="/" { "See the skills" } a href="/runs" { "See the runs" } }
    };
    (status, page(app, None, title, &content)).into_response()
}

fn page(app: &App, tab: Option<Tab>, title: &str, content: &Markup) -> Response {
    Html(document(app, tab, title, content)).into_response()
}

fn document(app: &App, tab: Option<Tab>, title: &str, content: &Markup) -> String {
    let repository = app.repository.file_name().unwrap_or_default().to_string_lossy();
    let tabs = [(Tab::Skills, "/", "Skills"), (Tab::Runs, "/runs", "Runs"), (Tab::Scan, "/scan", "Scan")];
    let whole = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · " (repository) " · skillgate" }
                link rel="stylesheet" href="/style.css";
                link rel="icon" href="/icon.svg";
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.bar { div {
                    span.brand { img src="/icon.svg" alt="" width="24" height="24"; "skillgate" }
                    span.repository { (repository) }
                    nav aria-label="Pages" {
                        @for (each, address, name) in tabs {
                            a href=(address) aria-current=[(tab == Some(each)).then_some("page")] { (name) }
                        }
                    }
                } }
                main #main tabindex="-1" { (content) }
            }
        }
    };
    redacted(app, &whole)
}

/// Records are redacted already, but a skill's description or a config's error is not.
fn redacted(app: &App, markup: &Markup) -> String {
    app.redactor.text(&markup.0).to_string()
}
