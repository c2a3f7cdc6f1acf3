//! Whether an MCP server's code is fixed. Pure. No message names the package, since it is an argument.

use super::rules;
use crate::finding::Finding;
use crate::integrations::{Server, Transport};

#[derive(Clone, Copy)]
enum Registry {
    Npm,
    Python,
    Image,
    Go,
}

/// The words that fetch and run a package.
const RUNNERS: &[(&[&str], Registry)] = &[
    (&["npx"], Registry::Npm),
    (&["bunx"], Registry::Npm),
    (&["pnpx"], Registry::Npm),
    (&["bun", "x"], Registry::Npm),
    (&["npm", "exec"], Registry::Npm),
    (&["pnpm", "dlx"], Registry::Npm),
    (&["yarn", "dlx"], Registry::Npm),
    (&["uvx"], Registry::Python),
    (&["uv", "tool", "run"], Registry::Python),
    (&["pipx", "run"], Registry::Python),
    (&["docker", "run"], Registry::Image),
    (&["podman", "run"], Registry::Image),
    (&["go", "run"], Registry::Go),
];
const PACKAGE_OPTIONS: &[&str] = &["--package", "--from", "--spec"];
const VALUED_OPTIONS: &[&str] =
    &["--python", "--with", "--index", "--index-url", "--registry", "--directory", "--cache"];

pub fn unpinned(server: &Server) -> Option<Finding> {
    let Transport::Stdio { .. } = server.transport else { return None };
    // Split again, for `sh -c "npx …"` and `cmd /c npx …`.
    let words: Vec<_> = server.address().into_iter().flat_map(|part| part.as_written().split_whitespace()).collect();
    let program = |word: &str| word.rsplit(['/', '\\']).next().unwrap_or(word).split('.').next().map(str::to_owned);
    let (rest, registry) = (0..words.len()).find_map(|at| {
        let name = program(words[at])?;
        RUNNERS.iter().find_map(|(runner, registry)| {
            Some((words[at + 1..].strip_prefix(&runner[1..]).filter(|_| runner[0] == name)?, *registry))
        })
    })?;
    let (is_pinned, fix) = match registry {
        Registry::Image => (rest.iter().any(|word| word.contains("@sha256:")), "name the image as IMAGE@sha256:DIGEST"),
        _ if rest.iter().any(|word| ["--no-install", "--offline"].contains(word)) => return None,
        Registry::Python => (is_pinned(package(rest, registry)?, registry), "name one version, as in PACKAGE==1.2.3"),
        Registry::Npm | Registry::Go => {
            (is_pinned(package(rest, registry)?, registry), "name one version, as in PACKAGE@1.2.3")
        }
    };
    let message = format!("the MCP server `{}` runs whatever its registry serves that day", server.id);
    (!is_pinned).then(|| rules::UNPINNED_SERVER.finding(message).fix(fix).at(server.span.clone()))
}

fn package<'a>(words: &[&'a str], registry: Registry) -> Option<&'a str> {
    let mut words = words.iter().copied();
    while let Some(word) = words.next() {
        let (option, value) = word.split_once('=').map_or((word, None), |(option, value)| (option, Some(value)));
        if PACKAGE_OPTIONS.contains(&option) || option == "-p" && matches!(registry, Registry::Npm) {
            return value.or_else(|| words.next());
        } else if !word.starts_with('-') {
            return Some(word);
        } else if value.is_none() && (VALUED_OPTIONS.contains(&option) || option == "-p") {
            words.next();
        }
    }
    None
}

fn is_pinned(package: &str, registry: Registry) -> bool {
    let version = package.rsplit_once(['@', '#', '=']).map_or("", |(_, version)| version).trim_start_matches('v');
    let is_commit = version.len() == 40 && version.bytes().all(|byte| byte.is_ascii_hexdigit());
    let numbers =
        version.split(['.', '-', '+']).take_while(|part| part.starts_with(|c: char| c.is_ascii_digit())).count();
    // To npm, `1.2` is a range.
    let is_exact = numbers >= if matches!(registry, Registry::Python) { 1 } else { 3 };
    let is_local = package.starts_with(['.', '/']) || package.starts_with("${workspaceFolder}");
    is_local || is_commit || is_exact && !package.contains(['*', '>', '<', '~', '!', '^', '|'])
}
