//! Enabling and disabling, which edits the config as a person would.

use std::os::unix::fs::PermissionsExt;

use super::Dashboard;
use crate::support::Project;

fn start() -> (Project, Dashboard) {
    let project = Project::new();
    project.script("s", "schedule: \"* * * * *\"", "true");
    let dashboard = Dashboard::start(&project);
    (project, dashboard)
}

#[test]
fn only_the_one_key_changes_however_the_file_is_written() {
    let (project, dashboard) = start();
    // What disabling adds is in «», and what it replaces is in ‹›.
    let cases = [
        "# Ours\nversion: 1 # one«\nskills:\n  s:\n    enabled: false»\n\n",
        "# Only a comment«\nskills:\n  s:\n    enabled: false»",
        "skills: # all«\n    s:\n        enabled: false»\n    # s: old\n    t:\n        var: x\n",
        "skills:«\n  s:\n    enabled: false»\nversion: 1\n",
        "skills:\n  s:   # daily«\n     enabled: false»\n\n     # why\n     var: x # note\n  t: { enabled: true }\n",
        "skills:\n  s:«\n    enabled: false»\n  t: {}\n",
        "skills:\n  t:\n    var: |\n      s:\n        enabled: true\n  \"s\":\n    enabled:  ‹true›«false»  # keep\n",
        "skills:\n  s: {« enabled: false,» var: \"a, b}\" } # flow\n",
        "skills:\n  s: {«enabled: false, »var: x}\n",
        "skills:\n  s: {« enabled: false »}\n",
        "skills:\n  s: { var: x, enabled: ‹'true'›«false»}\n",
        "skills: {« s: { enabled: false },» t: { var: x } }\n",
        "skills:\n  s:\n    {« enabled: false,» # why\n      var: x }\n",
        "{«skills: { s: { enabled: false } }, »\"version\": 1}\n",
        "---\nversion: 1«\nskills:\n  s:\n    enabled: false»\n...\n",
        "skills:\n  s: &own«\n    enabled: false»\n    var: é\n",
    ];
    let without = |text: &str, open: char, close: char| {
        let kept = text.split(open).map(|part| part.rsplit(close).next().unwrap()).collect::<String>();
        kept.replace(['«', '»', '‹', '›'], "")
    };
    for case in cases.into_iter().flat_map(|case| [case.to_owned(), format!("\u{feff}{}", case.replace('\n', "\r\n"))])
    {
        let (before, after) = (without(&case, '«', '»'), without(&case, '‹', '›'));
        let after = if before.contains('\r') { after } else { after.replace('\r', "") };
        project.config(&before);
        let answer = dashboard.post("/enabled", "skill=s&enabled=false");
        assert_eq!(project.read("skillgate.yml"), after, "{}", answer.body);
        dashboard.post("/enabled", "skill=s&enabled=true").is(303);
        assert_eq!(project.read("skillgate.yml"), after.replace("false", "true"));
    }
}

#[test]
fn a_missing_file_is_made_and_the_schedule_obeys_it() {
    let (project, dashboard) = start();
    dashboard.post("/enabled", "skill=s&enabled=true").is(303);
    assert!(!project.path("skillgate.yml").exists());
    project.skillgate(&["due"]).says("\"s\"");
    dashboard.post("/enabled", "skill=s&enabled=false").is(303);
    assert_eq!(project.read("skillgate.yml"), "version: 1\nskills:\n  s:\n    enabled: false\n");
    project.skillgate(&["due"]).prints("{\"include\":[]}\n");
    dashboard.get("/").shows("none while disabled");
}

#[test]
fn an_edit_that_would_change_more_is_refused() {
    let (project, dashboard) = start();
    for (config, status) in [("skills:\n  s: &both\n    var: x\n  t: *both\n", 409), ("skills: [\n", 422)] {
        project.config(config);
        dashboard.post("/enabled", "skill=s&enabled=false").is(status);
        assert_eq!(project.read("skillgate.yml"), config);
    }
}

#[test]
fn a_name_is_never_read_as_yaml() {
    let (project, dashboard) = start();
    project.script("12", "", "true").script("a: b #c", "", "true").config("skills:\n  12:\n    var: x\n");
    dashboard.post("/enabled", "skill=12&enabled=false").is(303);
    dashboard.post("/enabled", "skill=a%3A+b+%23c&enabled=false").is(303);
    let expected = "skills:\n  \"a: b #c\":\n    enabled: false\n  12:\n    enabled: false\n    var: x\n";
    assert_eq!(project.read("skillgate.yml"), expected);
}

#[test]
fn the_files_link_permissions_and_encoding_stay() {
    let (project, dashboard) = start();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let real = project.write("real.yml", utf16("\u{feff}skills:\r\n  s: { enabled: true }\r\n")).path("real.yml");
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("real.yml", project.path("skillgate.yml")).unwrap();
    dashboard.post("/enabled", "skill=s&enabled=false").is(303);
    assert_eq!(std::fs::read(&real).unwrap(), utf16("\u{feff}skills:\r\n  s: { enabled: false }\r\n"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(project.path("skillgate.yml").is_symlink());
}
