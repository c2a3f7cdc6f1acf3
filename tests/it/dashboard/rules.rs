//! Who the dashboard answers, and what it lets a browser do.

use super::{Dashboard, hostile_output, latest_id};
use crate::support::Project;

const DISABLE: &str = "skill=s&enabled=false";

fn project() -> Project {
    let project = Project::new();
    project.script("s", "", "echo hi");
    project
}

fn status(dashboard: &Dashboard, host: &str) -> u16 {
    dashboard.send("GET /", &[&format!("Host: {host}")], "").status
}

#[test]
fn it_listens_on_loopback_and_answers_only_to_its_names() {
    let project = project();
    let dashboard = Dashboard::start(&project);
    assert!(dashboard.host.starts_with("127.0.0.1:"));
    for host in ["localhost", "LocalHost:80", "127.0.0.1:1", "127.8.9.1", "[::1]", "[::1]:5555"] {
        assert_eq!(status(&dashboard, host), 200, "{host}");
    }
    let near =
        ["localhost.evil.test", "127.0.0.1.evil.test", "evil.test@localhost", "localhost:1@evil.test", "localhost:x"];
    for host in near.into_iter().chain(["evil.test", "0.0.0.0", "10.0.0.1", "[::2]", "", "localhost, evil.test"]) {
        assert_eq!(status(&dashboard, host), 403, "{host}");
    }
    dashboard.send("GET /", &[], "").is(403);
    dashboard.send("GET /", &["Host: localhost", "Host: evil.test"], "").is(403);
    dashboard.send("GET http://evil.test/", &["Host: localhost"], "").is(403);
    dashboard.send("GET /", &["Host: evil.test", "X-Forwarded-Host: localhost"], "").is(403);
}

#[test]
fn a_rebound_name_is_refused_on_every_route() {
    let project = project();
    project.run("s").exits(0);
    let (dashboard, run) = (Dashboard::start(&project), format!("/runs/{}", latest_id(&project)));
    for path in
        ["/", "/runs", &run, &format!("{run}/run.json"), "/scan", "/style.css", "/icon.svg", "/none", "/enabled"]
    {
        for method in ["GET", "POST", "OPTIONS"] {
            dashboard
                .send(&format!("{method} {path}"), &["Host: evil.test", "Origin: http://evil.test"], DISABLE)
                .is(403);
        }
    }
    assert!(!project.path("skillgate.yml").exists());
}

#[test]
fn listed_hosts_are_let_in() {
    let mut project = project();
    project.set("AEON_DASHBOARD_ALLOWED_HOSTS", " Box.test , other.test:8443,");
    let dashboard = Dashboard::start(&project);
    let hosts = ["box.test", "box.test:9", "other.test:8443", "other.test:1", "other.test", "sub.box.test"];
    assert_eq!(hosts.map(|host| status(&dashboard, host)), [200, 200, 200, 403, 403, 403]);
    let proxied = ["Host: box.test", "Origin: https://box.test", "X-Forwarded-Proto: https"];
    dashboard.send("POST /enabled", &proxied[..2], DISABLE).is(403);
    dashboard.send("POST /enabled", &proxied, DISABLE).is(303);

    project.set("AEON_DASHBOARD_ALLOWED_HOSTS", "https://box.test/");
    project.skillgate(&["dashboard", "--port", "0"]).exits(2).says("dashboard.bad-host");
}

#[test]
fn any_host_turns_off_the_host_check_alone_and_warns() {
    let mut project = project();
    assert_eq!(status(&Dashboard::start(project.set("AEON_DASHBOARD_ALLOW_ANY_HOST", "0")), "any.test"), 403);
    let dashboard = Dashboard::start(project.set("AEON_DASHBOARD_ALLOW_ANY_HOST", "1"));
    assert_eq!(status(&dashboard, "any.test"), 200);
    dashboard.send("POST /enabled", &["Host: any.test", "Origin: http://evil.test"], DISABLE).is(403);
    dashboard.send("POST /enabled", &["Host: any.test"], DISABLE).is(403);
    dashboard.send("POST /enabled", &["Host: any.test", "Origin: http://any.test"], DISABLE).is(303);
    dashboard.terminate().exits(0).says("dashboard.any-host");
}

#[test]
fn a_change_needs_this_very_origin() {
    let project = project();
    let dashboard = Dashboard::start(&project);
    let (own, host) = (dashboard.url(), format!("Host: {}", dashboard.host));
    let near = [
        own.replace("http", "https"),
        own.replace("127.0.0.1", "localhost"),
        format!("{own}.evil.test"),
        format!("{own}/"),
    ];
    let far = ["null", "", "http://127.0.0.1", "http://127.0.0.1:1", "http://evil.test"];
    for line in ["POST /enabled", "POST /dry-run", "PUT /enabled", "DELETE /runs"] {
        for origin in near.iter().map(String::as_str).chain(far) {
            dashboard.send(line, &[&host, &format!("Origin: {origin}")], DISABLE).is(403);
        }
        dashboard.send(line, &[&host, &format!("Referer: {own}/")], DISABLE).is(403);
        dashboard.send(line, &[&host, &format!("Origin: {own}"), "Origin: null"], DISABLE).is(403);
    }
    dashboard.get(&format!("/enabled?{DISABLE}")).is(405);
    dashboard.get("/dry-run?skill=s").is(405);
    assert!(!project.path("skillgate.yml").exists() && project.run_dirs().is_empty());
    dashboard.post("/enabled", DISABLE).is(303);
    assert!(project.read("skillgate.yml").contains("enabled: false"));
}

#[test]
fn every_answer_forbids_script_framing_and_outside_assets() {
    let project = project();
    let dashboard = Dashboard::start(&project);
    let answers = ["/", "/none", "/icon.svg", "/runs?page=x"].map(|path| dashboard.get(path));
    for answer in answers.into_iter().chain([dashboard.send("GET /", &["Host: evil.test"], "")]) {
        let policy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
        assert_eq!(answer.header("content-security-policy"), Some(policy));
        assert_eq!(answer.header("x-frame-options"), Some("DENY"));
        assert_eq!(answer.header("x-content-type-options"), Some("nosniff"));
    }
}

#[test]
fn output_keeps_its_structure_and_is_otherwise_text() {
    let project = project();
    project.write("hostile.md", hostile_output("http://far.test")).script("s", "", "cat hostile.md");
    project.skillgate(&["run", "s", "--var", "<i>var</i>"]).exits(0);
    let (dashboard, run) = (Dashboard::start(&project), format!("/runs/{}", latest_id(&project)));
    let page = dashboard.get(&run).shows("<h3>Report</h3>").shows("&lt;script&gt;").shows("&lt;i&gt;var");
    let output = page.body.split_once("<div class=\"output\">").unwrap().1.split_once("</div>").unwrap().0;
    let tags = output.split('<').skip(1).map(|tag| tag.split_once('>').unwrap().0.trim_start_matches('/'));
    let plain = ["h3", "p", "pre", "code", "a", "small", "table", "thead", "tbody", "tr", "th", "td", "strong"];
    assert_eq!(
        tags.filter(|tag| !plain.contains(tag)).collect::<Vec<_>>(),
        ["a rel=\"noreferrer nofollow\" href=\"https://docs.test/a?b=%22onmouseover=%22x\"", "small class=\"host\""]
    );
    assert!(output.contains("<strong>strong</strong>"));
    let raw = dashboard.get(&format!("{run}/output.md")).shows("<script>");
    assert_eq!(raw.header("content-type"), Some("text/plain; charset=utf-8"));
}

#[test]
fn no_address_leads_out_of_a_runs_folder() {
    let project = project();
    project.write("private/output.md", "not for the dashboard").run("s").exits(0);
    let (id, folder) = (latest_id(&project), project.run_dirs().pop().unwrap());
    std::fs::remove_file(folder.join("output.md")).unwrap();
    std::os::unix::fs::symlink(project.path("private/output.md"), folder.join("output.md")).unwrap();
    std::os::unix::fs::symlink(project.path("private"), project.path(".skillgate/runs/linked")).unwrap();
    let dashboard = Dashboard::start(&project);
    let absolute = project.path("private").display().to_string().replace('/', "%2F");
    let beside = [
        format!("{id}/output.md"),
        format!("{id}/..%2F..%2F..%2Fprivate%2Foutput.md"),
        format!("{absolute}/output.md"),
    ];
    let above = [
        "..",
        "../.gitignore",
        "..%2F..%2Fprivate",
        "%2e%2e%2f%2e%2e%2fprivate/output.md",
        "linked",
        "linked/output.md",
        "%00",
    ];
    for path in beside.iter().map(String::as_str).chain(above) {
        dashboard.get(&format!("/runs/{path}")).is(404);
    }
    dashboard.get(&format!("/runs/{id}")).is(200).lacks("not for the dashboard");
    dashboard.get(&format!("/runs/{id}/run.json")).is(200).shows("skillgate.run/1");
}

#[test]
fn only_a_listed_skill_can_be_run_or_switched() {
    let project = project();
    project.write("elsewhere/SKILL.md", project.read("skills/s/SKILL.md"));
    let dashboard = Dashboard::start(&project);
    dashboard.post("/dry-run", "skill=elsewhere").is(404);
    dashboard.post("/enabled", "skill=elsewhere&enabled=false").is(404);
    assert!(project.run_dirs().is_empty());
    dashboard.post("/dry-run", "skill=s").is(303);
}

#[test]
fn a_secret_shows_only_as_set_or_unset() {
    let mut project = project();
    project.set("ACME_KEY", "made<up>&value-81f2");
    project.config("secrets:\n  ACME_KEY: { hosts: [acme.test], inject: [\"header:x-key\"] }\n");
    project.script("s", "requires: ACME_KEY OTHER_KEY\nvar: pasted made<up>&value-81f2", "true");
    let page = Dashboard::start(&project).get("/").shows("pasted").lacks("value-81f2");
    page.shows("<code>ACME_KEY</code> <span class=\"badge good\">set")
        .shows("<code>OTHER_KEY</code> <span class=\"badge warn\">unset");
}

#[test]
fn a_port_that_is_taken_says_what_to_change() {
    let project = project();
    let first = Dashboard::start(&project);
    project.skillgate(&["dashboard", "--port", first.host.split_once(':').unwrap().1]).exits(1).says("another --port");
}
