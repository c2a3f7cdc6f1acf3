//! The dashboard: pages of HTML with no script, over the skills, the history and the scan.

mod background;
mod dry_runs;
mod guard;
mod markdown;
mod pages;
mod switch;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::TcpListener;

use crate::env::Env;
use crate::error::{Context, Error, Result};
use crate::finding::{Finding, Severity};
use crate::history::{Entry, History, Stored};
use crate::mutex::locked;
use crate::run::Signals;
use crate::scan;
use crate::secret::Redactor;
use crate::state::Place;
use background::{Background, Latest};
use dry_runs::DryRuns;
use guard::Hosts;

const STORE_KEPT_FOR: Duration = Duration::from_mins(1);

/// What every page is made from.
struct App {
    repository: PathBuf,
    env: Env,
    redactor: Redactor,
    hosts: Hosts,
    history: Mutex<History>,
    folder: Background<Stored>,
    branch: Background<Stored>,
    scan: Background<scan::Report>,
    dry_runs: DryRuns,
    /// For the dry runs: a grant, or a folder of them.
    grant: Option<PathBuf>,
    /// Held while the config is edited.
    editing: Mutex<()>,
}

/// The history at one moment.
struct Past {
    runs: Vec<Arc<Entry>>,
    branch: Latest<Stored>,
    problems: Vec<Finding>,
}

impl App {
    fn past(&self) -> Past {
        let [folder, branch] = [&self.folder, &self.branch].map(|store| store.latest(STORE_KEPT_FOR, Duration::ZERO));
        let stores: Vec<_> = [&folder, &branch].into_iter().filter_map(|store| store.value.as_deref()).collect();
        let mut problems: Vec<_> = stores.iter().flat_map(|store| store.problems.clone()).collect();
        let runs = locked(&self.history).runs(&stores).map(Iterator::collect);
        let runs = runs.map_err(|error| problems.extend(error.findings)).unwrap_or_default();
        Past { runs, branch, problems }
    }
}

pub struct Server {
    pub url: String,
    pub warnings: Vec<Finding>,
    app: Arc<App>,
    listener: TcpListener,
    signals: Signals,
}

impl Server {
    /// It reads the local history before it returns, so that the first page is as quick as the rest.
    pub async fn bind(
        address: SocketAddr,
        repository: &Path,
        env: &Env,
        redactor: Redactor,
        grant: Option<PathBuf>,
    ) -> Result<Self> {
        let (hosts, mut warnings) = Hosts::from_env(env)?;
        let listener = TcpListener::bind(address).await.map_err(|error| {
            Error::failed("dashboard.cannot-listen", format!("cannot listen on {address}: {error}"))
                .fix("choose another --port or --bind; `--port 0` takes any free port")
        })?;
        let mut address = listener.local_addr().context("cannot tell the port")?;
        if !address.ip().is_loopback() {
            let message = format!("the dashboard has no login, and whoever can reach {address} can use all of it");
            let fix = "leave out --bind, and come in through a tunnel or a proxy that asks who is there";
            warnings.push(Finding::new(Severity::Medium, "dashboard.not-loopback", message).fix(fix));
        }
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let store = |place| {
            let (env, repository) = (env.clone(), repository.to_owned());
            Background::start(move || Stored::read(place, &env, &repository))
        };
        let scanned = repository.to_owned();
        let app = Arc::new(App {
            repository: repository.to_owned(),
            env: env.clone(),
            redactor,
            hosts,
            history: Mutex::new(History::of(repository)),
            folder: store(Place::Folder),
            branch: store(Place::Branch),
            scan: Background::new(move || scan::scan(&scanned)),
            dry_runs: DryRuns::default(),
            grant,
            editing: Mutex::default(),
        });
        app.past();
        app.folder.latest(STORE_KEPT_FOR, STORE_KEPT_FOR);
        Ok(Self { url: format!("http://{address}"), warnings, app, listener, signals: Signals::listen()? })
    }

    /// Until a signal comes. The dry runs hear the same signal, and get a moment to close their records.
    pub async fn serve(self) -> Result<()> {
        let Self { app, listener, mut signals, .. } = self;
        let routes = pages::routes().layer(axum::middleware::from_fn_with_state(app.clone(), guard::guard));
        let ended = tokio::select! {
            ended = axum::serve(listener, routes.with_state(app.clone())) => ended.context("the server stopped"),
            _ = signals.next() => Ok(()),
        };
        app.dry_runs.close().await;
        ended
    }
}
