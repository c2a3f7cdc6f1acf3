//! The files that people write, and those that skillgate writes for them.

use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA512, digest};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use ssh_key::public::{Ed25519PublicKey, KeyData};
use ssh_key::{Algorithm, HashAlg, LineEnding, Signature, SshSig};

use super::source;
use crate::config::{Config, DataClass};
use crate::grant::Signed;
use crate::permit::{self, Permit};
use crate::recording::{self, Player, Recording};
use crate::skill::{Instructions, Skill};
use crate::text::Source;

/// A file as it is, and as a Windows editor would save it.
fn saved_twice(input: &[u8], path: &str) -> Option<[Source; 2]> {
    let plain = Source::decode(input, path).ok()?;
    let text = format!("\u{feff}{}", plain.text.replace('\n', "\r\n"));
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    Some([plain, Source::decode(&utf16, path).expect("it is the same text")])
}

fn load(source: Source, name: &str) -> crate::error::Result<Skill> {
    Skill::parse(source, &Path::new("/skills").join(name).join("SKILL.md"))
}

/// Whatever was written, the config stays protected, and the record's copy of the permit can be read again.
fn decide(skill: &Skill, config: &Config) -> Option<Permit> {
    let permit = permit::decide(skill, config, &Instructions::default(), &Default::default()).ok()?.permit;
    assert!(permit.paths.protected.covers_in_any_case(Path::new("skillgate.yml")));
    assert!(permit.data_class != DataClass::Confidential || !permit.egress.iter().any(|host| host.is_any()));
    let stored = serde_json::to_value(&permit).expect("a permit is JSON");
    let again: Permit = serde_json::from_value(stored.clone()).expect("a stored permit can be read");
    assert_eq!(serde_json::to_value(again).ok(), Some(stored));
    Some(permit)
}

/// A skill alone opens no effect, and not every host.
pub fn skill(input: &[u8]) {
    let Some(sources) = saved_twice(input, "skills/s/SKILL.md") else { return };
    let [plain, windows] = sources.map(|source| load(source, "s").map_err(|error| error.to_string()));
    let meaning = |skill: &Skill| (skill.keys.clone(), skill.description.clone(), skill.body().to_owned());
    assert_eq!(plain.as_ref().map(meaning), windows.as_ref().map(meaning));
    let Ok(skill) = plain else { return };
    assert!(skill.bash_blocks().iter().all(|block| block.line <= skill.source.text.lines().count() + 1));
    if let Some(permit) = decide(&skill, &Config::default()) {
        assert!(permit.effects.is_empty() && !permit.egress.iter().any(|host| host.is_any()));
    }
}

pub fn config(input: &[u8]) {
    let Some(sources) = saved_twice(input, "skillgate.yml") else { return };
    let [plain, windows] = sources.map(Config::parse);
    assert_eq!(plain.as_ref().err().map(ToString::to_string), windows.err().map(|error| error.to_string()));
    let Ok(config) = plain else { return };
    for name in config.skills.keys().map(String::as_str).take(3).chain(["s"]) {
        let text = source("---\negress: '*'\nrequires: GITHUB_TOKEN\n---\n", "skills/s/SKILL.md").expect("plain text");
        load(text, name).ok().and_then(|skill| decide(&skill, &config));
    }
}

/// No server is named twice, and none has a name that a terminal would obey.
pub fn mcp(input: &[u8]) {
    for path in [".mcp.json", ".codex/config.toml"] {
        let Ok(servers) = Source::decode(input, path).and_then(|it| crate::integrations::parse(&it)) else { continue };
        for (index, server) in servers.iter().enumerate() {
            assert!(servers[..index].iter().all(|earlier| earlier.id != server.id));
            assert!(!server.id.contains(char::is_control) && !server.target().contains(char::is_control));
            assert!(server.variables().iter().all(|name| !name.is_empty()));
        }
    }
}

fn signed(text: &str) -> String {
    let key = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).expect("any seed makes a key");
    let (namespace, hash) = ("grant@skillgate", digest(&SHA512, text.as_bytes()));
    let message = SshSig::signed_data_for_prehash(namespace, HashAlg::Sha512, hash.as_ref()).expect("a short message");
    let signature = Signature::new(Algorithm::Ed25519, key.sign(&message).as_ref()).expect("64 bytes");
    let public = KeyData::Ed25519(Ed25519PublicKey(key.public_key().as_ref().try_into().expect("32 bytes")));
    let armoured = SshSig::new(public, namespace, HashAlg::Sha512, signature).and_then(|it| it.to_pem(LineEnding::LF));
    format!("{text}{}", armoured.expect("a whole signature"))
}

/// The input is read as it is, and then signed. A good grant means the same when it is issued again, and is void once
/// a byte is added.
pub fn grant(input: &[u8]) {
    let read = |text: &str| Signed::parse(&source(text, "grant")?).ok().map(|signed| signed.grant);
    let Ok(Source { text, .. }) = Source::decode(input, "grant") else { return };
    assert_eq!(read(&text), None, "the fuzzer has no key");
    let file = signed(&text);
    let Some(grant) = read(&file) else { return };
    assert_eq!(read(&signed(&grant.text().expect("a grant is YAML"))), Some(grant));
    let (before, after) = file.split_at(text.floor_char_boundary(crc32fast::hash(input) as usize % text.len()));
    assert_eq!(read(&format!("{before} {after}")), None);
}

/// What loads can be saved and loaded again, and compared with a run.
pub fn recording(input: &[u8]) {
    let folder = tempfile::tempdir().expect("a scratch folder");
    let file = folder.path().join("recording.json");
    std::fs::write(&file, input).expect("room for it");
    let Ok(first) = Recording::load(&file) else { return };
    first.save(&file).expect("room for it");
    let second = Recording::load(&file).expect("what is saved loads");
    assert_eq!((&first.skill, &first.var, first.status), (&second.skill, &second.var, second.status));
    let Ok(player) = Player::new(Arc::new(first), &Default::default()) else { return };
    assert!(recording::compare(&player, &second).iter().all(|divergence| divergence.kind != "output"));
}
