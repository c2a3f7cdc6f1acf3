//! Where skillgate's action lives.

use std::fmt;
use std::str::FromStr;

/// `OWNER/REPO@COMMIT`, or a folder of the repository itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin(String);

impl Pin {
    /// Absent where the build was not made from a clone of a repository on GitHub.
    pub fn of_this_build() -> Option<Self> {
        option_env!("SKILLGATE_ACTION")?.parse().ok()
    }
}

impl FromStr for Pin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_start_matches("https://github.com/");
        let is_path = |path: &str| path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte));
        let is_repository =
            |path: &str| is_path(path) && path.contains('/') && path.split('/').all(|part| !part.is_empty());
        match text.split_once('@') {
            None if text.starts_with("./") && is_path(text) => Ok(Self(text.to_owned())),
            Some((path, commit)) if is_repository(path) && commit.len() == 40 && hex::decode(commit).is_ok() => {
                Ok(Self(format!("{path}@{}", commit.to_lowercase())))
            }
            _ => Err("write OWNER/REPO@COMMIT with all 40 digits, since a tag can move; `git ls-remote URL TAG` \
                      prints them. For a copy in this repository write ./FOLDER"
                .to_owned()),
        }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

crate::serde_as_text!(Pin, "OWNER/REPO@COMMIT");
