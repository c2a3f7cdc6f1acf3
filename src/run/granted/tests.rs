//! Judged by what a permit lets through, not by how it is written.

use std::path::Path;

use fastrand::Rng;
use hyper::{HeaderMap, Method};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::broker::classify::{Class, Outgoing, classify};
use crate::config::{Config, EffectRule, GrantId};
use crate::grant::{Grant, Holder, Signed, Stated};
use crate::pattern::{HostPattern, PathSet};
use crate::permit::{Choices, Permit, decide, under_grant};
use crate::skill::{Engine, Instructions, Mode, Skill};
use crate::text::Source;

const SIGNER: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEBALOVe12bfa2JNULDfpBwAUXUi9dd88S0CPtmK7qgj";
const HOSTS: &[&str] = &["*", "a.x.test", "*.x.test", "*.a.x.test", "a.x.test:443", "*.x.test:8443", "y.test", "*:22"];
const GLOBS: &[&str] = &["**", "docs", "docs/*.md", "src/**", "**/*.rs", "skills/**", "vault", "cache", "cache/a"];
const FILES: &[&str] = &["a.md", "docs/a.md", "docs/b/c.rs", "src/a.rs", "skills/s/x", "vault/k", ".env", "cache/b"];
const TOOLS: &[&str] = &["Bash", "Read", "Glob", "Grep", "WebFetch", "Write", "Edit"];
const ROUTES: &[&str] = &["POST a.x.test/pay", "POST a.x.test/*", "GET a.x.test/pay", "POST y.test/**"];
const KINDS: &[&str] = &["update", "pay", "send"];
const SECRETS: &[&str] = &["ONE_KEY", "TWO_KEY"];

fn some(random: &mut Rng, all: &[&'static str]) -> Vec<&'static str> {
    all.iter().copied().filter(|_| random.bool()).collect()
}

fn one(random: &mut Rng, all: &[&'static str]) -> &'static str {
    all[random.usize(..all.len())]
}

fn effects(random: &mut Rng, count: usize) -> Vec<Value> {
    let mut rule =
        |_| json!({ "request": one(random, ROUTES), "kind": one(random, KINDS), "max-per-run": random.u32(1..4) });
    (0..count).map(&mut rule).collect()
}

fn config(random: &mut Rng) -> Config {
    let binding = json!({ "hosts": ["y.test"], "inject": ["header:x-key"] });
    let config = json!({
        "grants": { "signers": [SIGNER] },
        "paths": { "confidential": ["vault"], "share": some(random, &["cache", "**/lib"]) },
        "secrets": { "ONE_KEY": binding, "TWO_KEY": binding },
        "skills": { "s": {
            "mode": one(random, &["read-only", "write"]),
            "allowed-tools": some(random, TOOLS),
            "requires": some(random, &["ONE_KEY?", "TWO_KEY?"]),
            "egress": some(random, HOSTS),
            "upload": some(random, &HOSTS[1..7]),
            "write-paths": some(random, GLOBS),
            "deliver": "pull-request",
            "proposes": some(random, &["skills/s"]),
            "effects": effects(random, 3),
            "notify": { "channels": some(random, &["slack", "discord"]) },
        } },
    });
    Config::parse(Source::decode(config.to_string().as_bytes(), "skillgate.yml").unwrap()).unwrap()
}

fn grant(random: &mut Rng) -> Grant {
    let grant = json!({
        "version": 1, "id": GrantId::fresh(), "expires": Timestamp::MAX,
        "actor": "*", "project": "*", "machine": "*", "skill": "s",
        "tools": some(random, TOOLS),
        "scope": {
            "mode": one(random, &["read-only", "write"]),
            "secrets": some(random, SECRETS),
            "hosts": some(random, HOSTS),
            "effects": effects(random, 8),
            "irreversible": some(random, KINDS),
            "mcp": [],
            "notify": some(random, &["slack", "discord", "telegram"]),
            "upload": some(random, HOSTS),
        },
        "files": { "read": some(random, GLOBS), "write": some(random, GLOBS) },
    });
    serde_json::from_value(grant).unwrap()
}

/// As it is once its signature is checked.
fn signed(grant: &Grant, config: &Config) -> Signed {
    let Grant { id, expires, actor, project, machine, .. } = grant.clone();
    let signer = config.grants.signers[0].fingerprint();
    Signed {
        grant: grant.clone(),
        stated: Stated { id, sha256: String::new(), signer, expires, actor, project, machine },
    }
}

/// `None` where it is refused, and else the entries that it counts against.
fn fate(permit: &Permit, method: &Method, url: &str) -> Option<Vec<usize>> {
    let request = Outgoing { method, url: &url.parse().unwrap(), headers: &HeaderMap::new(), body: b"" };
    match classify(&request, permit).ok()? {
        Class::Read => Some(Vec::new()),
        Class::Effect(rules) => rules.iter().all(|rule| permit.effects[*rule].max_per_run > 0).then_some(rules),
    }
}

#[test]
fn a_permit_under_any_grant_and_flags_is_what_both_the_config_and_the_grant_allow() {
    let source = Source::decode(b"---\nname: s\ndescription: d\n---\n", "skills/s/SKILL.md").unwrap();
    let skill = Skill::parse(source, Path::new("/repository/skills/s/SKILL.md")).unwrap();
    let (mut random, mut effects_let_through) = (Rng::with_seed(6), 0);
    let holder = Holder { actor: "a".into(), project: "p".into(), machine: "m".into() };
    for _ in 0..250 {
        let (config, grant) = (config(&mut random), grant(&mut random));
        let flags = Choices {
            engine: random.choice([None, Some(Engine::Script), Some(Engine::Agent)]).flatten(),
            model: random.bool().then(|| "openai/any".parse().unwrap()),
        };
        let permit = |choices: &Choices| decide(&skill, &config, &Instructions::default(), choices).unwrap().permit;
        let (wide, signed) = (permit(&Choices::default()), signed(&grant, &config));
        let narrowed = under_grant(&permit(&flags), &skill, &config, &signed, &holder, Timestamp::UNIX_EPOCH);
        let has_tool = |tool: &str| grant.tools.iter().any(|name| name == tool);
        assert_eq!(narrowed.is_err(), flags.engine == Some(Engine::Script) && !has_tool("Bash"), "{narrowed:?}");
        let Ok(got) = narrowed.map(|decision| decision.permit) else { continue };
        let (scope, seen) = (&grant.scope, format!("{wide:#?}\n{grant:#?}\n{got:#?}"));

        assert!(got.mode <= wide.mode && got.mode <= scope.mode, "{seen}");
        assert!(got.tools.iter().all(|tool| wide.tools.contains(tool) && has_tool(&tool.to_string())), "{seen}");
        for (name, secret) in &wide.secrets {
            assert_eq!(got.secrets.get(name), scope.secrets.contains(name).then_some(secret), "{seen}");
        }
        assert!(got.secrets.keys().all(|name| wide.secrets.contains_key(name)), "{seen}");
        assert!(got.notify.channels.iter().all(|it| wide.notify.channels.contains(it) && scope.notify.contains(it)));
        let rest = |it: &Permit| json!([it.data_class, it.env, it.hosts, it.deliver, it.attest, it.limits]);
        assert_eq!(rest(&got), rest(&wide));

        for host in ["a.x.test", "b.x.test", "c.a.x.test", "x.test", "y.test", "z.test"] {
            for port in [22, 80, 443, 8443] {
                let has = |hosts: &[HostPattern]| hosts.iter().any(|pattern| pattern.matches_endpoint(host, port));
                assert_eq!(got.may_read(host, port), wide.may_read(host, port) && has(&scope.hosts), "{host} {seen}");
                assert_eq!(has(&got.upload), has(&wide.upload) && has(&scope.upload), "{host} {seen}");
            }
        }
        for url in ["https://a.x.test/pay", "https://a.x.test/other", "https://y.test/a/b"] {
            for method in [Method::GET, Method::POST] {
                let Some(rules) = fate(&got, &method, url) else { continue };
                assert_eq!(fate(&wide, &method, url).as_ref(), Some(&rules), "{method} {url} {seen}");
                for (rule, most) in rules.iter().map(|index| (&got.effects[*index], &wide.effects[*index])) {
                    let covers = |it: &EffectRule| it.target == rule.target && it.max_per_run >= rule.max_per_run;
                    assert!(covers(most) && most.kind == rule.kind && scope.effects.iter().any(covers), "{seen}");
                    assert!(!rule.kind.is_irreversible() || scope.irreversible.contains(&rule.kind), "{seen}");
                    effects_let_through += 1;
                }
            }
        }
        let [read, write] = [&grant.files.read, &grant.files.write].map(|it| it.iter().cloned().collect::<PathSet>());
        for file in FILES.iter().map(Path::new) {
            let is_shown = read.covers(file) || file.starts_with("skills/s");
            assert_eq!(!got.paths.hides(file), !wide.paths.hides(file) && is_shown, "{file:?} {seen}");
            let is_granted = is_shown && write.covers(file) && scope.mode == Mode::Write;
            let may_write = |permit: &Permit| permit.paths.check_write(file).is_ok();
            assert_eq!(may_write(&got), may_write(&wide) && is_granted, "{file:?} {seen}");
            assert!(!got.paths.share.covers(file) || wide.paths.share.covers(file) && is_shown, "{file:?} {seen}");
        }
    }
    assert!(effects_let_through > 20, "{effects_let_through}");
}
