//! `grants`: whose signatures count, and which grants have ended.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use ssh_key::PublicKey;
use ssh_key::encoding::Encode;
use ssh_key::public::KeyData;

use crate::error::Error;

/// What a grant is revoked by: 32 hex digits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GrantId(String);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trust {
    /// SSH public keys, each as the line of its `.pub` file.
    pub signers: Vec<SignerKey>,
    /// The ids of grants that no longer count.
    pub revoked: Vec<GrantId>,
}

impl GrantId {
    pub fn fresh() -> Self {
        Self(crate::text::random_hex(16))
    }

    pub fn revoked(&self) -> Error {
        Error::blocked("grant.revoked", format!("the grant {self} is revoked")).fix("ask for a new one")
    }
}

impl FromStr for GrantId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(text.to_ascii_lowercase()));
        }
        Err("this is not a grant's id: write the 32 hex digits that `skillgate grant show` prints".to_owned())
    }
}

impl fmt::Display for GrantId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::serde_as_text!(GrantId, "a grant's id");

/// A public key, in SSH's wire form.
#[derive(Clone, Debug)]
pub struct SignerKey(Vec<u8>);

impl SignerKey {
    pub fn of(key: &KeyData) -> Result<Self, String> {
        if !(key.is_ed25519() || key.is_ecdsa() || key.is_rsa() || key.is_sk_ed25519() || key.is_sk_ecdsa_p256()) {
            return Err("only plain Ed25519, ECDSA and RSA keys and security keys can sign a grant".to_owned());
        }
        if key.rsa().is_some_and(|rsa| !(2048..=8192).contains(&rsa.key_size())) {
            return Err("an RSA key must have 2048 to 8192 bits".to_owned());
        }
        key.encode_vec().map(Self).map_err(|error| error.to_string())
    }

    pub fn fingerprint(&self) -> String {
        format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(digest(&SHA256, &self.0)))
    }
}

impl FromStr for SignerKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The text is left out of the message: a private key is the likeliest mistake here.
        let wrong = "this is not an SSH public key: write the line of a .pub file, like \"ssh-ed25519 AAAA… name\"";
        let bytes = text.split_whitespace().nth(1).and_then(|word| BASE64_STANDARD.decode(word).ok()).ok_or(wrong)?;
        Self::of(PublicKey::from_bytes(&bytes).map_err(|_| wrong)?.key_data())
    }
}

impl<'de> Deserialize<'de> for SignerKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
