//! Notes where this build came from, so that `skillgate init` can pin the action. `SKILLGATE_ACTION` overrides it.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=SKILLGATE_ACTION");
    if std::env::var_os("SKILLGATE_ACTION").is_none()
        && let Some(action) = origin()
    {
        println!("cargo::rustc-env=SKILLGATE_ACTION={action}");
    }
}

fn origin() -> Option<String> {
    // Without a `.git` of its own, git would answer for a repository around this folder.
    Path::new(".git").exists().then_some(())?;
    let url = git(&["config", "remote.origin.url"])?;
    let (_, path) = ["//github.com/", "@github.com/", "@github.com:"].iter().find_map(|host| url.split_once(host))?;
    println!("cargo::rerun-if-changed={}", git(&["rev-parse", "--git-path", "logs/HEAD"])?);
    // Actions can fetch only a commit that has been pushed.
    let commit = git(&["merge-base", "HEAD", "@{upstream}"]).or_else(|| git(&["rev-parse", "HEAD"]))?;
    Some(format!("{}@{commit}", path.trim_end_matches('/').trim_end_matches(".git")))
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
