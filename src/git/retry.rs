//! Why an exchange with a remote failed, and when it is worth another try.

use std::time::{Duration, Instant};

use crate::error::Result;

/// Someone else moved the branch first.
pub const RACED: &str = "git.raced";
/// The credentials, if there are any, do not allow it.
pub const DENIED: &str = "git.denied";
/// The server took the credentials and turned the push down, as it does for a protected branch.
pub const REJECTED: &str = "git.rejected";
/// A branch `a` leaves no room for `a/b`, nor the other way round.
pub const NAME_TAKEN: &str = "git.name-taken";
/// No clear answer came.
pub const UNREACHABLE: &str = "git.unreachable";
/// Comes with `UNREACHABLE` where the run is overdue.
pub const GIVEN_UP: &str = "git.given-up";

/// Each lost race is another's progress, so races are bounded by time and not by count.
const RACING: Duration = Duration::from_mins(5);
const FAULTS: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(8);

/// Repeats `attempt`, which should fetch, build and push, while it loses a race or meets a passing fault. It blocks.
pub fn retry<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    let (mut tries, mut faults) = (0, 0);
    loop {
        let started = Instant::now();
        let error = match attempt() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        tries += 1;
        faults += u32::from(error.has_rule(UNREACHABLE));
        let passing = error.has_rule(RACED) || error.has_rule(UNREACHABLE) && !error.has_rule(GIVEN_UP);
        if !passing || faults >= FAULTS || began.elapsed() > RACING {
            return Err(error);
        }
        // Rivals collide for as long as an attempt takes, so that sets the scale. Chance breaks their lockstep.
        let ceiling = started.elapsed().max(Duration::from_millis(100)) * (1 << tries.min(4));
        std::thread::sleep(ceiling.min(LONGEST_WAIT).mul_f64(fastrand::f64()));
    }
}

/// The rule for a failed fetch or push, from all that git printed.
pub(super) fn rule_for(words: &str) -> &'static str {
    const LOST: &[&str] = &[
        "(fetch first)",
        "(non-fast-forward)",
        "cannot lock ref",
        "failed to lock",
        "failed to update ref",
        "incorrect old value",
        "reference already exists",
    ];
    const FORBIDDEN: &[&str] = &[
        "returned error: 401",
        "returned error: 403",
        "authentication failed",
        "could not read username",
        "could not read password",
        "permission denied",
        "permission to ",
        "access to repository not granted",
        "repository not found",
        "' not found",
        "does not appear to be a git repository",
    ];
    let words = words.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    if says(FORBIDDEN) {
        DENIED
    } else if says(&["exists; cannot create", "directory file conflict", "refname conflict"]) {
        NAME_TAKEN
    } else if says(LOST) {
        RACED
    } else if says(&["rejected]"]) && !says(&["internal server error"]) {
        REJECTED
    } else {
        UNREACHABLE
    }
}
