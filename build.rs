//! Notes where this build came from, so that `skillgate init` can pin the action. `SKILLGATE_ACTION` overrides it.
//! Also keeps AWS-LC from spending the start of each run on CPU jitter.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=SKILLGATE_ACTION");
    if env::var_os("SKILLGATE_ACTION").is_none()
        && let Some(action) = origin()
    {
        println!("cargo::rustc-env=SKILLGATE_ACTION={action}");
    }
    if let Some(argument) = seed_from_the_kernel() {
        println!("cargo::rustc-link-arg-bins={argument}");
        // The published crate has no tests, and Cargo would refuse this.
        if Path::new("tests/it").exists() {
            println!("cargo::rustc-link-arg-tests={argument}");
        }
    }
}

/// AWS-LC seeds its generator from CPU jitter, which takes tens of milliseconds. It has a second source, the kernel's
/// generator, for builds with `AWS_LC_SYS_NO_JITTER_ENTROPY` and for machines that can be cloned. No manifest can set that
/// variable, and `cargo install --git` reads no `.cargo/config.toml` of ours. So the linker answers the question about the
/// machine, which is asked for this choice alone, with `RAND_status`, which returns 1.
fn seed_from_the_kernel() -> Option<String> {
    env::var("CARGO_CFG_TARGET_OS").ok().filter(|system| system == "linux")?;
    let stated = |key: &str| {
        let is_wanted = |name: &str| name.starts_with("DEP_AWS_LC_RS_") && name.ends_with(key);
        env::vars_os().find(|(name, _)| name.to_str().is_some_and(is_wanted))?.1.into_string().ok()
    };
    let (folder, library) = (stated("_LIBDIR")?, stated("_LIBCRYPTO")?);
    // The linker cannot reach into a shared library.
    Path::new(&folder).join(format!("lib{library}.a")).exists().then_some(())?;
    let prefix = library.strip_suffix("crypto")?;
    let (question, yes) = (format!("{prefix}CRYPTO_get_vm_ube_supported"), format!("{prefix}RAND_status"));
    Some(format!("-Wl,--undefined={yes},--wrap={question},--defsym=__wrap_{question}={yes}"))
}

fn origin() -> Option<String> {
    // Without a `.git` of its own, git would answer for a repository around this folder.
    Path::new(".git").exists().then_some(())?;
    let is_cargos = Path::new(".cargo-ok").exists();
    let url = if is_cargos { fetched_by_cargo()? } else { git(&["config", "remote.origin.url"])? };
    let (_, path) = ["//github.com/", "@github.com/", "@github.com:"].iter().find_map(|host| url.split_once(host))?;
    println!("cargo::rerun-if-changed={}", git(&["rev-parse", "--git-path", "logs/HEAD"])?);
    // Actions can fetch only a commit that has been pushed.
    let pushed = git(&["merge-base", "HEAD", "@{upstream}"]).filter(|_| !is_cargos);
    let commit = pushed.or_else(|| git(&["rev-parse", "HEAD"]))?;
    Some(format!("{}@{commit}", path.trim_end_matches('/').trim_end_matches(".git")))
}

/// `cargo install --git` builds in `git/checkouts/NAME/COMMIT`, a clone of its own copy in `git/db/NAME`. Only that
/// copy's log of its last fetch has the URL.
fn fetched_by_cargo() -> Option<String> {
    let here = env::current_dir().ok()?;
    let copy = here.ancestors().nth(3)?.join("db").join(here.parent()?.file_name()?);
    let log = std::fs::read_to_string(copy.join("FETCH_HEAD")).ok()?;
    log.lines().next()?.split_whitespace().last().map(str::to_owned)
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
