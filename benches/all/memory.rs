//! The memory of the programs that this process has started, in MiB.

use std::path::Path;

/// Of all of them and their descendants now, with each shared page counted once.
pub fn of_all() -> f64 {
    descendants(std::process::id()).iter().map(|pid| mib(*pid, "smaps_rollup", "Pss:")).sum()
}

/// The peak resident size of the largest one so far, without its descendants.
pub fn peak_of_child() -> f64 {
    children(std::process::id()).iter().map(|pid| mib(*pid, "status", "VmHWM:")).fold(0.0, f64::max)
}

fn children(pid: u32) -> Vec<u32> {
    let threads = Path::new(&format!("/proc/{pid}/task")).read_dir().into_iter().flatten().flatten();
    let children: String = threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok()).collect();
    children.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

fn descendants(pid: u32) -> Vec<u32> {
    children(pid).into_iter().flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

/// A process that has just ended has no size.
fn mib(pid: u32, file: &str, field: &str) -> f64 {
    let text = match std::fs::read_to_string(format!("/proc/{pid}/{file}")) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => panic!("cannot weigh process {pid}"),
        text => text.unwrap_or_default(),
    };
    let kib = text.lines().find_map(|line| line.strip_prefix(field)?.trim_end_matches("kB").trim().parse().ok());
    kib.unwrap_or(0.0) / 1024.0
}
