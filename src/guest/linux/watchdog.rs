//! Counts the sandbox's processes and memory. Resource limits cannot: they bound one process, and spare root.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use crate::guest::protocol::Report;

pub const PERIOD: Duration = Duration::from_millis(50);

/// The limit that the sandbox is over, if any.
pub fn look(memory: u64, processes: u32) -> io::Result<Option<Report>> {
    let mut threads = 0;
    let mut resident: Vec<(PathBuf, u64)> = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let entry = entry?;
        if entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok()).is_none_or(|pid| pid == 1) {
            continue;
        }
        let status = match fs::read(entry.path().join("status")) {
            Ok(status) => status,
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => continue,
            Err(error) => return Err(error),
        };
        threads += sum(&status, &["Threads"]);
        // One more, for the shell that is started ahead.
        if threads > u64::from(processes) + 1 {
            return Ok(Some(Report::OverProcesses));
        }
        resident.push((entry.path(), sum(&status, &["RssAnon", "RssShmem", "VmSwap"])));
    }
    // Forked processes share pages. Counting each page once is slow, so it only confirms an excess.
    let share = |(folder, whole): &(PathBuf, u64)| match fs::read(folder.join("smaps_rollup")) {
        Ok(rollup) => sum(&rollup, &["Pss_Anon", "Pss_Shmem", "SwapPss"]),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => *whole,
        Err(_) => 0,
    };
    let kilobytes = memory / 1024;
    let over = resident.iter().map(|(_, whole)| whole).sum::<u64>() > kilobytes
        && resident.iter().map(share).sum::<u64>() > kilobytes;
    Ok(over.then_some(Report::OverMemory))
}

/// Adds up the numbers on the lines `Field: 12 kB` of a file in /proc.
fn sum(file: &[u8], fields: &[&str]) -> u64 {
    let text = String::from_utf8_lossy(file);
    let values = text.lines().filter_map(|line| line.split_once(':')).filter(|(field, _)| fields.contains(field));
    values.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok()).sum()
}
