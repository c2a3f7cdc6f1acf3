//! Looks at the host for what a sandbox might show. `mounts` decides what it does show.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::env::{Env, is_program};
use crate::error::{Context, Result};
use crate::guest::layout;

const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
const ETC_FOLDERS: &[&str] = &["alternatives", "fonts"];
/// These are copied, which costs less than a mount.
const ETC_FILES: &[&str] = &["ld.so.cache", "ssl/openssl.cnf", "protocols", "services"];
const PRIVATE_IN_HOME: &[&str] = &[".local/share", ".config", ".ssh", ".gnupg", ".aws"];
/// One of these beside a `bin` folder shows that the two are part of an installed toolchain.
const PREFIX_MARKS: &[&str] = &[
    "pyvenv.cfg",
    "conda-meta",
    "lib/node_modules",
    "bin/python3",
    "lib/ruby",
    "lib/modules",
    "lib/rustlib",
    "Cellar",
];
const PREFIX_PARTS: &[&str] =
    &["lib", "lib64", "libexec", "include", "share", "conf", "ssl", "pyvenv.cfg", "Cellar", "opt"];
/// Of pyenv, rbenv, asdf and their kin.
const MANAGER_PARTS: &[&str] = &["bin", "libexec", "lib", "plugins", "versions", "version", "installs", "pyenv.d"];

/// All its paths exist and, but for `system` and those in /etc, hold no link.
#[derive(Default)]
pub struct Machine {
    pub binary: PathBuf,
    /// `/usr` and the folders beside it, each with its target where it is a link.
    pub system: Vec<(PathBuf, Option<PathBuf>)>,
    pub etc: Vec<PathBuf>,
    pub etc_files: Vec<(String, Vec<u8>)>,
    pub toolchains: Vec<Toolchain>,
    /// Never shown whole, though a toolchain in it is.
    pub home: Option<PathBuf>,
    /// Nothing in these is ever shown.
    pub private: Vec<PathBuf>,
    /// Files in which package managers keep tokens.
    pub credentials: Vec<PathBuf>,
    /// The programs of `layout::WRITE_MODE_ONLY`.
    pub write_mode_only: Vec<PathBuf>,
    /// What toolchains need in order to find their parts under another home.
    pub variables: BTreeMap<String, String>,
}

/// A folder on `PATH`, and what its programs need.
pub struct Toolchain {
    pub bin: PathBuf,
    pub parts: Vec<PathBuf>,
}

impl Machine {
    pub fn survey(env: &Env, repository: &Path) -> Result<Self> {
        let named = |name: &str| Path::new(env.get(name)?).canonicalize().ok();
        let home = named("HOME");
        let in_home = |name: &str| home.as_ref()?.join(name).canonicalize().ok();
        let mut private = vec![repository.to_owned(), named("TMPDIR").unwrap_or_else(|| "/tmp".into())];
        private.extend(["RUNNER_TEMP", "GITHUB_WORKSPACE", "XDG_RUNTIME_DIR"].into_iter().filter_map(named));
        private.extend(PRIVATE_IN_HOME.iter().filter_map(|name| in_home(name)));
        let mut credentials = existing(Path::new("/usr"), &["etc/npmrc", "local/etc/npmrc"]);
        if let Some(cargo) = named("CARGO_HOME").or_else(|| in_home(".cargo")) {
            credentials.extend(existing(&cargo, &["credentials", "credentials.toml"]));
        }

        let system = SYSTEM.iter().map(PathBuf::from).filter(|path| path.exists());
        let etc_files = ETC_FILES.iter().map(|name| format!("/etc/{name}"));
        let mut machine = Self {
            binary: std::env::current_exe().context("cannot find skillgate's own binary")?,
            system: system.map(|path| (path.clone(), path.read_link().ok())).collect(),
            etc: ETC_FOLDERS.iter().map(|name| Path::new("/etc").join(name)).filter(|path| path.exists()).collect(),
            etc_files: etc_files.filter_map(|path| Some((path.clone(), std::fs::read(path).ok()?))).collect(),
            home: home.clone(),
            private,
            credentials,
            ..Self::default()
        };
        let rustup = named("RUSTUP_HOME").or_else(|| in_home(".rustup"));
        for bin in env.path().chain(["/usr/bin".into(), "/bin".into()]) {
            let Some(bin) = bin.canonicalize().ok().filter(|bin| bin.is_dir()) else { continue };
            if machine.toolchains.iter().all(|known| known.bin != bin) {
                machine.add_toolchain(bin, rustup.as_deref());
            }
        }
        Ok(machine)
    }

    fn add_toolchain(&mut self, bin: PathBuf, rustup: Option<&Path>) {
        let mut parts = self.parts_for(&bin);
        if let Some(rustup) = rustup.filter(|_| bin.join("rustup").exists()) {
            parts.extend(existing(rustup, &["toolchains", "settings.toml"]));
            self.variables.insert("RUSTUP_HOME".into(), rustup.display().to_string());
        }
        // A link may lead to a program that has other names too, and those must go on working.
        let named_so = |file: &PathBuf| layout::WRITE_MODE_ONLY.iter().any(|name| file.ends_with(name));
        let programs = existing(&bin, layout::WRITE_MODE_ONLY).into_iter();
        self.write_mode_only.extend(programs.filter(|file| named_so(file) && is_program(file)));
        self.toolchains.push(Toolchain { bin, parts });
    }

    fn parts_for(&self, bin: &Path) -> Vec<PathBuf> {
        let is_shared = |prefix: &Path| {
            ["/", "/usr", "/usr/local"].iter().any(|system| prefix == Path::new(system))
                || self.home.as_ref().is_some_and(|home| prefix == home || prefix == home.join(".local"))
        };
        let Some(prefix) = bin.parent().filter(|prefix| !is_shared(prefix)) else { return Vec::new() };
        let has = |name: &&str| prefix.join(name).exists();
        if bin.ends_with("shims") && ["versions", "installs"].iter().any(has) {
            return existing(prefix, MANAGER_PARTS);
        }
        if !bin.ends_with("bin") {
            return Vec::new();
        }
        let is_go = ["pkg/tool", "bin/go"].iter().all(has);
        if is_go || prefix.iter().any(|part| part == "hostedtoolcache") {
            return vec![prefix.to_owned()];
        }
        let mut parts = if PREFIX_MARKS.iter().any(has) { existing(prefix, PREFIX_PARTS) } else { Vec::new() };
        // A virtual environment's interpreter is a link to one that is installed elsewhere.
        let interpreter = has(&"pyvenv.cfg").then(|| bin.join("python3").canonicalize().ok()).flatten();
        if let Some(base) = interpreter.as_deref().and_then(Path::parent).filter(|base| *base != bin) {
            parts.push(base.to_owned());
            let prefix = base.parent().filter(|prefix| !is_shared(prefix));
            parts.extend(prefix.map_or(Vec::new(), |prefix| existing(prefix, PREFIX_PARTS)));
        }
        parts
    }
}

/// Those of `names` that are in `folder`, each as the path that it really has.
fn existing(folder: &Path, names: &[&str]) -> Vec<PathBuf> {
    let paths = names.iter().map(|name| folder.join(name));
    paths.filter(|path| path.exists()).filter_map(|path| path.canonicalize().ok()).collect()
}
