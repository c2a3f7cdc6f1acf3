//! The real package managers in the sandbox, against loopback registries under their real names.

use serde_json::json;

use crate::support::{Project, Reply, Server, tool};

#[test]
#[ignore = "needs npm"]
fn npm_outdated_and_npm_audit_work_with_the_npm_preset_and_not_without() {
    let registry = Server::start(|request| match request.path() {
        "/tea" => {
            let version = |version| json!({ "name": "tea", "version": version });
            let versions = json!({ "1.0.0": version("1.0.0"), "1.2.0": version("1.2.0") });
            Reply::json(200, &json!({ "name": "tea", "dist-tags": { "latest": "1.2.0" }, "versions": versions }))
        }
        "/-/npm/v1/security/advisories/bulk" if request.json()["tea"] == json!(["1.0.0"]) => {
            let advisory = json!({ "id": 1, "title": "Too hot", "severity": "high", "vulnerable_versions": "<1.1.0" });
            Reply::json(200, &json!({ "tea": [advisory] }))
        }
        _ => Reply::new(404, "{}"),
    });
    let (mut project, own) = (Project::new(), json!({ "name": "app", "dependencies": { "tea": "^1.0.0" } }));
    project.set("PATH", format!("{}:/usr/bin:/bin", tool("node/bin").display()));
    let lock = json!({ "lockfileVersion": 3, "packages": { "": own, "node_modules/tea": { "version": "1.0.0" } } });
    project.write("package.json", own.to_string()).write("package-lock.json", lock.to_string());
    project.config(&format!("hosts:\n{}", registry.hosts(&["registry.npmjs.org"]))).script(
        "job",
        "egress: npm",
        "true",
    );
    project.exec("job", "npm outdated; npm audit").exits(1).says("1.2.0").says("Too hot");
    assert_eq!(project.refusals(), [""; 0]);
    project.script("job", "", "true").exec("job", "npm audit").never_says("Too hot").says("broker.host-not-allowed");
}

#[test]
#[ignore = "needs pip"]
fn pip_download_works_with_the_pypi_preset() {
    const WHEEL: &str = "tea-1.0-py3-none-any.whl";
    let mut project = Project::new();
    project.write("tea-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tea\nVersion: 1.0\n");
    project.write("tea-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    let mut zip = project.program(tool("mcp/bin/python"));
    assert!(zip.args(["-m", "zipfile", "-c", "../wheel", "tea-1.0.dist-info"]).status().unwrap().success());
    let wheel = std::fs::read(project.beside("wheel")).unwrap();
    let registry = Server::start(move |request| match (request.header("host").unwrap(), request.path()) {
        ("pypi.org", "/simple/tea/") => {
            let link = format!("<a href=\"https://files.pythonhosted.org/packages/{WHEEL}\">{WHEEL}</a>");
            Reply::ok(link).header("content-type", "text/html")
        }
        ("files.pythonhosted.org", _) => Reply::ok(&wheel),
        _ => Reply::new(404, ""),
    });
    project.set("PATH", format!("{}:/usr/bin:/bin", tool("mcp/bin").display()));
    project.config(&format!("hosts:\n{}", registry.hosts(&["pypi.org", "files.pythonhosted.org"])));
    project.script("job", "egress: pypi", "true");
    project.exec("job", "pip download -q -d /tmp/got tea && ls /tmp/got").exits(0).prints(&format!("{WHEEL}\n"));
    assert_eq!(project.refusals(), [""; 0]);
}

#[test]
#[ignore = "needs cargo"]
fn cargo_fetch_works_with_the_crates_preset() {
    let mut project = Project::new();
    let manifest = |name| format!("[package]\nname = \"{name}\"\nversion = \"1.0.0\"\nedition = \"2021\"\n");
    project.write("tea-1.0.0/Cargo.toml", manifest("tea")).write("tea-1.0.0/src/lib.rs", "");
    assert!(project.program("tar").args(["czf", "../crate", "tea-1.0.0"]).status().unwrap().success());
    let archive = std::fs::read(project.beside("crate")).unwrap();
    let sum = hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &archive));
    let registry = Server::start(move |request| match (request.header("host").unwrap(), request.path()) {
        ("index.crates.io", "/config.json") => Reply::json(200, &json!({ "dl": "https://static.crates.io/crates" })),
        ("index.crates.io", "/3/t/tea") => {
            Reply::json(200, &json!({ "name": "tea", "vers": "1.0.0", "deps": [], "cksum": sum, "features": {} }))
        }
        ("static.crates.io", "/crates/tea/1.0.0/download") => Reply::ok(&archive),
        _ => Reply::new(404, ""),
    });
    project.write("Cargo.toml", manifest("app") + "[dependencies]\ntea = \"1\"\n").write("src/lib.rs", "").commit();
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
    project.set("PATH", format!("{}:/usr/bin:/bin", toolchain.display()));
    project.config(&format!("hosts:\n{}", registry.hosts(&["index.crates.io", "static.crates.io"])));
    project.script("job", "egress: crates\nmode: write", "true");
    project.exec("job", "cargo fetch && ls ~/.cargo/registry/cache/*").exits(0).says("tea-1.0.0.crate");
    assert_eq!(project.refusals(), [""; 0]);
}
