//! SSHSIG, as `ssh-keygen -Y` writes it. `ssh-key` reads the formats, and aws-lc does the mathematics.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use aws_lc_rs::digest::{SHA256, SHA512, digest};
use aws_lc_rs::signature::{self as lc, RsaPublicKeyComponents, UnparsedPublicKey};
use ssh_key::public::KeyData;
use ssh_key::{Algorithm, EcdsaCurve, HashAlg, SshSig};

use crate::config::SignerKey;
use crate::env::Env;
use crate::error::{Context, Error, Result};

/// Keeps a signature that was made for anything else, such as a commit, from passing for a grant's.
const NAMESPACE: &str = "grant@skillgate";
/// What `ssh-keygen` needs to reach an agent, a security key or a prompt.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "TERM",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "SSH_AUTH_SOCK",
    "SSH_ASKPASS",
    "SSH_ASKPASS_REQUIRE",
    "SSH_SK_PROVIDER",
];

/// The armoured signature of `text`. `key` is a private key's file, or the public file of one that an agent holds.
pub fn sign(env: &Env, key: &Path, text: &str) -> Result<String> {
    let mut input = tempfile::tempfile().context("cannot make a file")?;
    input.write_all(text.as_bytes()).and_then(|()| input.rewind()).context("cannot write a file")?;
    let mut keygen = Command::new("ssh-keygen");
    keygen.env_clear().envs(env.pick(INHERITED)).args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"]).arg(key);
    // Its standard error is where it asks for a touch of a security key.
    let ended = keygen.stdin(input).stderr(Stdio::inherit()).output().map_err(|error| {
        Error::failed("grant.not-signed", format!("cannot run ssh-keygen: {error}")).fix("install OpenSSH 8.2 or newer")
    })?;
    if !ended.status.success() {
        return Err(Error::failed("grant.not-signed", format!("ssh-keygen could not sign with {}", key.display()))
            .fix("give --key a private key, with LF at the end of each line, or the .pub file of a key that your agent holds"));
    }
    Ok(String::from_utf8_lossy(&ended.stdout).into_owned())
}

/// The key that signed `text`, or why none did.
pub fn verify(text: &[u8], armoured: &str) -> Result<SignerKey, String> {
    let signature = SshSig::from_pem(armoured).map_err(|_| "the signature cannot be read")?;
    if signature.namespace() != NAMESPACE {
        return Err(format!("the signature's namespace is not {NAMESPACE}"));
    }
    let signer = SignerKey::of(signature.public_key())?;
    let hash = digest(if signature.hash_alg() == HashAlg::Sha256 { &SHA256 } else { &SHA512 }, text);
    let message = SshSig::signed_data_for_prehash(NAMESPACE, signature.hash_alg(), hash.as_ref());
    let checked = message.ok().and_then(|message| check(&signature, &message));
    checked.map(|()| signer).ok_or_else(|| "the signature does not match the text".to_owned())
}

fn check(signature: &SshSig, message: &[u8]) -> Option<()> {
    let bytes = signature.signature_bytes();
    match (signature.public_key(), signature.algorithm()) {
        (KeyData::Ed25519(key), Algorithm::Ed25519) => ed25519(&key.0, message, bytes),
        (KeyData::Ecdsa(key), Algorithm::Ecdsa { curve }) if key.curve() == curve => {
            ecdsa(curve, key.as_sec1_bytes(), message, bytes)
        }
        // With no hash named, it would be SHA-1.
        (KeyData::Rsa(key), Algorithm::Rsa { hash: Some(hash) }) => {
            let scheme =
                if hash == HashAlg::Sha256 { &lc::RSA_PKCS1_2048_8192_SHA256 } else { &lc::RSA_PKCS1_2048_8192_SHA512 };
            let key = RsaPublicKeyComponents { n: key.n().as_bytes(), e: key.e().as_bytes() };
            key.verify(scheme, message, &padded(bytes, key.n.len())?).ok()
        }
        (KeyData::SkEd25519(key), Algorithm::SkEd25519) => {
            let (message, bytes) = by_security_key(key.application(), message, bytes)?;
            ed25519(&key.public_key().0, &message, bytes)
        }
        (KeyData::SkEcdsaSha2NistP256(key), Algorithm::SkEcdsaSha2NistP256) => {
            let (message, bytes) = by_security_key(key.application(), message, bytes)?;
            ecdsa(EcdsaCurve::NistP256, key.ec_point().as_bytes(), &message, bytes)
        }
        _ => None,
    }
}

fn ed25519(key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
    UnparsedPublicKey::new(&lc::ED25519, key).verify(message, signature).ok()
}

/// SSH writes the two numbers each after its length; aws-lc wants them at the curve's width.
fn ecdsa(curve: EcdsaCurve, key: &[u8], message: &[u8], mut signature: &[u8]) -> Option<()> {
    let (scheme, width) = match curve {
        EcdsaCurve::NistP256 => (&lc::ECDSA_P256_SHA256_FIXED, 32),
        EcdsaCurve::NistP384 => (&lc::ECDSA_P384_SHA384_FIXED, 48),
        EcdsaCurve::NistP521 => (&lc::ECDSA_P521_SHA512_FIXED, 66),
    };
    let mut next = || {
        let (length, rest) = signature.split_first_chunk()?;
        let (number, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        signature = rest;
        padded(number.strip_prefix(&[0]).unwrap_or(number), width)
    };
    UnparsedPublicKey::new(scheme, key).verify(message, &[next()?, next()?].concat()).ok()
}

fn padded(number: &[u8], width: usize) -> Option<Vec<u8>> {
    Some([&vec![0; width.checked_sub(number.len())?], number].concat())
}

/// A security key signs its flags and its counter too, which follow the signature proper.
fn by_security_key<'a>(application: &str, message: &[u8], signature: &'a [u8]) -> Option<(Vec<u8>, &'a [u8])> {
    let (signature, trailer) = signature.split_last_chunk::<5>()?;
    let [application, message] = [application.as_bytes(), message].map(|bytes| digest(&SHA256, bytes));
    Some(([application.as_ref(), trailer, message.as_ref()].concat(), signature))
}
