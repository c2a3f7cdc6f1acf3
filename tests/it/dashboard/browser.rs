//! The dashboard in headless Chromium, driven over WebDriver.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};

use super::{Dashboard, Gate, exchange, hostile_output, latest_id};
use crate::support::{self, Project, Reply, Server};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1200,900";

struct Browser {
    driver: Child,
    address: String,
    session: String,
}

impl Browser {
    fn start(project: &Project) -> Self {
        let mut driver = project.program(support::tool("chromium/chromedriver"));
        let mut driver =
            driver.arg("--port=0").process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut said = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = said.find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', ""))).unwrap();
        let mut browser = Self { driver, address: format!("127.0.0.1:{port}"), session: String::new() };
        let mut flags: Vec<_> = FLAGS.split_whitespace().collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        flags.extend(geteuid().is_root().then_some("--no-sandbox"));
        // A page that follows a run does not finish loading.
        let wanted = json!({
            "pageLoadStrategy": "none", "goog:loggingPrefs": { "browser": "ALL" },
            "goog:chromeOptions": { "binary": support::tool("chromium/chromium"), "args": flags },
        });
        let session = browser.call("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap_or_else(|| panic!("{session}")));
        browser
    }

    fn call(&self, path: &str, body: Value) -> Value {
        let (line, host) = (format!("POST /session{}{path}", self.session), format!("Host: {}", self.address));
        let answer = exchange(&self.address, &line, &[&host], &body.to_string());
        serde_json::from_str::<Value>(&answer.body).unwrap()["value"].take()
    }

    fn open(&self, url: &str) -> &Self {
        self.call("/url", json!({ "url": url }));
        self
    }

    fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    #[track_caller]
    fn sees(&self, text: &str) -> &Self {
        support::wait_until(text, || {
            self.evaluate("document.body.innerText").as_str().is_some_and(|all| all.contains(text))
        });
        self
    }

    #[track_caller]
    fn loaded(&self) -> &Self {
        support::wait_until("the page loads", || self.evaluate("document.readyState") == "complete");
        self
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) -> &Self {
        let found = self.loaded().call("/element", json!({ "using": "css selector", "value": selector }));
        let id = found["element-6066-11e4-a52e-4f735466cecf"].as_str().unwrap_or_else(|| panic!("{selector}: {found}"));
        assert_eq!(self.call(&format!("/element/{id}/{action}"), body), Value::Null, "{selector}");
        self
    }

    #[track_caller]
    fn click(&self, selector: &str) -> &Self {
        self.act(selector, "click", json!({}))
    }

    /// What the console has said since the last look, breaches of the policy included.
    fn complaints(&self) -> Value {
        self.call("/se/log", json!({ "type": "browser" }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.driver), Signal::KILL);
        let _ = self.driver.wait();
    }
}

const ENTER: &str = "\u{e007}";

#[test]
#[ignore = "needs Chromium"]
fn each_page_is_a_click_away_and_fits_a_narrow_screen() {
    let project = Project::new();
    project.script("a", "", "echo '# Hello there'").script("b", "requires: GITHUB_TOKEN", "echo $GITHUB_TOKEN");
    project.config("# Kept\nversion: 1\n").run("a").exits(0);
    let run = format!("/runs/{}", latest_id(&project));
    project.run("b").exits(3);
    let (dashboard, browser) = (Dashboard::start(&project), Browser::start(&project));

    browser.open(&dashboard.url()).sees("healthy").click("#skill-a .switch").sees("Disabled");
    assert_eq!(project.read("skillgate.yml"), "# Kept\nversion: 1\nskills:\n  a:\n    enabled: false\n");
    browser.act("#skill-a .switch", "value", json!({ "text": ENTER }));
    support::wait_until("the keyboard enables it", || {
        browser.evaluate("document.querySelector('.switch').value") == "false"
    });

    browser
        .click("nav a[href='/runs']")
        .sees("Cost by day")
        .click("option[value=a]")
        .click(".filter button")
        .sees("100%");
    browser
        .click(".runs a")
        .sees("Hello there")
        .sees("not attested")
        .click(".files a[href$='run.json']")
        .sees("skillgate.run/1");
    browser.open(&dashboard.url()).sees("Dry run");
    browser.complaints();
    browser.click("nav a[href='/scan']").sees("skills/b/SKILL.md");

    let phone = json!({ "width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false });
    browser.call("/goog/cdp/execute", json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": phone }));
    for (path, text) in [("/", "Dry run"), ("/runs", "Cost by day"), (&run, "Timeline"), ("/scan", "skills/b/SKILL.md")]
    {
        browser.open(&(dashboard.url() + path)).sees(text).loaded();
        assert_eq!(
            browser.evaluate("[innerWidth, document.documentElement.scrollWidth <= innerWidth]"),
            json!([360, true]),
            "{path}"
        );
    }
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_dry_run_is_followed_live_to_its_output() {
    let project = Project::new();
    let gate = Gate::new(&project);
    let (dashboard, browser) = (Dashboard::start(&project), Browser::start(&project));
    browser.open(&dashboard.url()).sees("Dry run").act("input[name=var]", "value", json!({ "text": "pears" }));
    browser.click(".start button").sees("running").sees("gate.test/first");
    assert_eq!(project.record()["finished_at"], Value::Null);
    gate.open.send(()).unwrap();
    browser.sees("Done with pears").sees("gate.test/wait");
    assert_eq!(project.record()["interface"], "dashboard");
}

#[test]
#[ignore = "needs Chromium"]
fn hostile_output_does_nothing() {
    let (project, listener) = (Project::new(), Server::start(|_| Reply::ok("heard")));
    project.write("hostile.md", hostile_output(&listener.url())).script("s", "", "cat hostile.md").run("s").exits(0);
    let (dashboard, browser) = (Dashboard::start(&project), Browser::start(&project));
    let run = format!("{}/runs/{}", dashboard.url(), latest_id(&project));
    browser.open(&run).sees("<script>document.title").loaded();
    assert_eq!(
        browser.evaluate("document.querySelectorAll('main :is(script, img, iframe, form, link, meta)').length"),
        0
    );
    assert_eq!(
        browser.evaluate("[...document.querySelectorAll('.output a')].map(link => link.host)"),
        json!(["docs.test"])
    );
    assert_eq!(browser.evaluate("document.title"), "s · repo · skillgate");
    assert_eq!(browser.complaints(), json!([]));
    browser.open(&format!("{run}/output.md")).sees("# Report").loaded();
    assert!(listener.received().is_empty());
    // The listener would have heard.
    browser.open(&listener.url()).sees("heard");
}

#[test]
#[ignore = "needs Chromium"]
fn another_origin_can_neither_send_a_form_nor_frame_a_page() {
    let project = Project::new();
    project.script("s", "", "true");
    let (dashboard, browser) = (Dashboard::start(&project), Browser::start(&project));
    let url = dashboard.url();
    let other = Server::start(move |request| {
        let form = |path| {
            format!(
                "<form method=post action={url}/{path}><input name=skill value=s><button id={path} name=enabled value=false>Win</button></form>"
            )
        };
        let page = format!("{}{}<iframe src={url}></iframe>", form("enabled"), form("dry-run"));
        // With this policy the browser sends `Origin: null`.
        let policy = if request.path() == "/null" { "no-referrer" } else { "origin" };
        Reply::ok(page).header("content-type", "text/html").header("referrer-policy", policy)
    });
    for (path, button) in [("/", "#enabled"), ("/", "#dry-run"), ("/null", "#enabled"), ("/null", "#dry-run")] {
        browser.open(&(other.url() + path)).sees("Win").click(button).sees("needs the dashboard's own Origin");
    }
    assert!(!project.path("skillgate.yml").exists() && project.run_dirs().is_empty());
    assert!(browser.complaints().to_string().contains("frame-ancestors"));
    browser.open(&dashboard.url()).sees("Enabled").click(".switch").sees("Disabled");
}
