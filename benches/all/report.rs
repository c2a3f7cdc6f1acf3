//! Which rows run, and the tables that they fill.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use crate::OPTIONS;
use crate::series::Measured;

/// How many times as long ten times the input may take.
const GROWTH: f64 = 12.0;

struct Report {
    goals: Vec<String>,
    /// Each area's name, and the rows of its table.
    areas: Vec<(&'static str, Vec<String>)>,
    failed: Vec<String>,
    left_out: Vec<String>,
}

fn report() -> MutexGuard<'static, Report> {
    static REPORT: Mutex<Report> =
        Mutex::new(Report { goals: Vec::new(), areas: Vec::new(), failed: Vec::new(), left_out: Vec::new() });
    REPORT.lock().unwrap()
}

pub fn begin(area: &'static str) {
    report().areas.push((area, Vec::new()));
}

/// The row's whole name, if the filter lets it through.
fn chosen(work: &str) -> Option<String> {
    let name = format!("{}: {work}", report().areas.last().unwrap().0);
    let matches = |filter: &String| name.to_lowercase().contains(&filter.to_lowercase());
    (OPTIONS.filter.is_empty() || OPTIONS.filter.iter().any(matches)).then_some(name)
}

/// Measures a row, unless it is filtered out. A check that fails costs this row alone.
pub fn attempt<T>(work: &str, measure: impl FnOnce() -> T) -> Option<T> {
    let (name, began) = (chosen(work)?, Instant::now());
    let result = catch_unwind(AssertUnwindSafe(measure)).ok();
    eprintln!("{:5.1} s  {name}", began.elapsed().as_secs_f64());
    if result.is_none() {
        report().failed.push(name);
    }
    result
}

pub fn lacks(work: &str, options: &str) {
    if let Some(name) = chosen(work) {
        report().left_out.push(format!("{name}: needs {options}"));
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    /// Their figure is at least this many times ours.
    Lead(f64),
    /// Ours is at most this many times theirs.
    Within(f64),
    /// Ours exceeds theirs by at most this.
    Adds(f64),
    AtMost(f64),
    AtLeast(f64),
    None,
}

/// What skillgate stands beside: a name, and its figure, or else the option that would have given it.
pub type Beside<'a> = (&'a str, Result<f64, &'a str>);

pub fn goal(work: &str, ours: f64, unit: &str, (name, theirs): Beside, target: Target) {
    let (wanted, is_met) = match target {
        Target::Lead(times) => (format!("at most 1/{times}"), theirs.map(|theirs| theirs >= times * ours)),
        Target::Within(times) => (format!("at most {times}×"), theirs.map(|theirs| ours <= times * theirs)),
        Target::Adds(most) => (format!("adds at most {} {unit}", number(most)), theirs.map(|it| ours - it <= most)),
        Target::AtMost(most) => (format!("at most {} {unit}", number(most)), Ok(ours <= most)),
        Target::AtLeast(least) => (format!("at least {} {unit}", number(least)), Ok(ours >= least)),
        Target::None => (String::new(), Err("")),
    };
    let beside = match theirs {
        Ok(theirs) => format!("{} {unit} | {}", number(theirs), ratio(ours, theirs)),
        Err(option) => format!("not given: `{option}` |"),
    };
    let (ours, verdict) = (number(ours), is_met.map_or("", verdict));
    report().goals.push(format!("| {work} | {ours} {unit} | {name} | {beside} | {wanted} | {verdict} |"));
}

pub fn growth(work: &str, interface: &str, sizes: &str, floor_name: &str, Measured { small, large, floor }: &Measured) {
    let (growth, cpu_growth, mocks) =
        (large.wall / small.wall, large.cpu / small.cpu, 100.0 * large.mocks / large.wall);
    let times = format!("{} | {} | {growth:.1} | {cpu_growth:.1}", number(small.wall), number(large.wall));
    let beside = format!("{floor_name} | {} | {}", number(floor.wall), ratio(large.wall, floor.wall));
    let row = format!(
        "| {work} | {interface} | {sizes} | {times} | {} | {beside} | {mocks:.0}% |",
        verdict(growth <= GROWTH)
    );
    report().areas.last_mut().unwrap().1.push(row);
}

fn verdict(is_met: bool) -> &'static str {
    match is_met {
        _ if OPTIONS.quick => "",
        true => "met",
        false => "**missed**",
    }
}

fn ratio(ours: f64, theirs: f64) -> String {
    match ours / theirs {
        ratio if ratio < 0.25 => format!("1/{}", number(1.0 / ratio)),
        ratio if ratio < 10.0 => format!("{ratio:.2}×"),
        ratio => format!("{}×", number(ratio)),
    }
}

pub fn number(value: f64) -> String {
    if value < 100.0 && value.fract() != 0.0 { format!("{value:.1}") } else { count(value.round() as usize) }
}

pub fn count(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", self::count(count / 1000), count % 1000) }
}

pub fn print() -> ExitCode {
    let Report { goals, areas, failed, left_out } = &*report();
    if goals.is_empty() && failed.is_empty() && left_out.is_empty() && areas.iter().all(|(_, rows)| rows.is_empty()) {
        eprintln!("No row's name holds the filter. Run with --quick and no filter to see the names.");
        return ExitCode::FAILURE;
    }
    println!(
        "Times are medians, and a ratio is skillgate's figure over the other. Ten times the input may take {GROWTH} \
         times as long. A floor is timed on the large input. `mocks` is the CPU time of the benchmark and its stand-ins, \
         as a share of the large input's time."
    );
    let head =
        "| work | skillgate | beside | its figure | ratio | target | |\n| --- | ---: | --- | ---: | ---: | --- | --- |";
    section("Targets", head, goals);
    let head = "| work | through | sizes | small, ms | large, ms | growth | in CPU time | | floor or peer | ms | ratio | mocks |\n\
                | --- | --- | --- | ---: | ---: | ---: | ---: | --- | --- | ---: | ---: | ---: |";
    areas.iter().for_each(|(area, rows)| section(&format!("Growth: {area}"), head, rows));
    let items = |names: &[String]| names.iter().map(|name| format!("- {name}")).collect::<Vec<_>>();
    section("Not measured", "These rows lack an argument.\n", &items(left_out));
    section("Failed", "The work of these rows was not done. Standard error says why.\n", &items(failed));
    if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn section(title: &str, head: &str, rows: &[String]) {
    if !rows.is_empty() {
        println!("\n## {title}\n\n{head}\n{}", rows.join("\n"));
    }
}
