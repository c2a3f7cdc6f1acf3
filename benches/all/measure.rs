//! Timing one piece of work, and racing several.

use std::process::Command;
use std::time::Instant;

use crate::OPTIONS;
use crate::support::Ended;

const MAX_ROUNDS: usize = 101;
const MIN_ROUNDS: usize = 3;
/// A contender that has taken this many seconds has averaged out its noise, however few its rounds.
const AMPLE: f64 = 6.0;

/// In milliseconds.
#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: f64,
    /// Of the programs that were started. It suffers less than `wall` from a busy machine.
    pub cpu: f64,
    /// The CPU time of this process, in which the stand-ins for remote services run.
    pub mocks: f64,
}

pub type Trial<'a> = &'a dyn Fn() -> Cost;

pub fn timed<T>(work: impl FnOnce() -> T) -> (Cost, T) {
    let (cpu, mocks, began) = (cpu_time(libc::RUSAGE_CHILDREN), cpu_time(libc::RUSAGE_SELF), Instant::now());
    let result = work();
    let wall = began.elapsed().as_secs_f64() * 1000.0;
    (Cost { wall, cpu: cpu_time(libc::RUSAGE_CHILDREN) - cpu, mocks: cpu_time(libc::RUSAGE_SELF) - mocks }, result)
}

pub fn ran(command: &mut Command) -> (Cost, Ended) {
    let (cost, output) = timed(|| command.output().unwrap());
    (cost, output.into())
}

#[track_caller]
pub fn succeeded(command: &mut Command) -> Cost {
    let (cost, ended) = ran(command);
    ended.exits(0);
    cost
}

#[allow(unsafe_code)]
fn cpu_time(who: libc::c_int) -> f64 {
    // SAFETY: all zeroes are a valid `rusage`, and the call writes to nothing else.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(who, &raw mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3).sum()
}

/// Each contender's medians, from about `seconds` of rounds. They take turns, and each is first in its turn, so that
/// drift and order weigh on all alike.
pub fn race(seconds: f64, contenders: &[Trial]) -> Vec<Cost> {
    let fixed = OPTIONS.rounds.map(usize::from).or(OPTIONS.quick.then_some(1));
    let mut entries: Vec<(Vec<Cost>, f64)> = vec![(Vec::new(), 0.0); contenders.len()];
    for round in 0..fixed.unwrap_or(MAX_ROUNDS) {
        for index in (0..contenders.len()).map(|step| (round + step) % contenders.len()) {
            let (costs, spent) = &mut entries[index];
            if fixed.is_some() || *spent < if round < MIN_ROUNDS { AMPLE } else { seconds } {
                let began = Instant::now();
                costs.push(contenders[index]());
                *spent += began.elapsed().as_secs_f64();
            }
        }
    }
    let medians = entries.iter().map(|(costs, _)| {
        let of = |part: fn(&Cost) -> f64| median(costs.iter().map(part));
        Cost { wall: of(|cost| cost.wall), cpu: of(|cost| cost.cpu), mocks: of(|cost| cost.mocks) }
    });
    medians.collect()
}

/// Of two in the middle, the lower.
pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2]
}
