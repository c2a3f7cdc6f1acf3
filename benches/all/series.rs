//! A small and a ten times larger repository, and the rows that are timed on both.

use std::cell::OnceCell;

use crate::OPTIONS;
use crate::floor::Floor;
use crate::interface::Via;
use crate::measure::{Cost, race};
use crate::report::{self, Target, count};
use crate::site::Site;

const SECONDS: f64 = 0.15;

/// The small input's size, and what it counts.
pub type Size = (usize, &'static str);

pub struct Series<'a> {
    size: Size,
    build: Box<dyn Fn(&mut Site) + 'a>,
    /// Made when a row first needs them.
    sites: OnceCell<[Site; 2]>,
}

pub struct Measured {
    pub small: Cost,
    pub large: Cost,
    pub floor: Cost,
}

/// A row that has been measured, unless it was filtered out or failed.
pub struct Row {
    /// With the large input's size.
    pub title: String,
    pub floor: &'static str,
    pub measured: Option<Measured>,
}

impl<'a> Series<'a> {
    pub fn new((small, unit): Size, build: impl Fn(&mut Site) + 'a) -> Self {
        Self { size: (OPTIONS.scaled(small), unit), build: Box::new(build), sites: OnceCell::new() }
    }

    pub fn sites(&self) -> &[Site; 2] {
        self.sites.get_or_init(|| [1, 10].map(|times| Site::new(times * self.size.0, &self.build)))
    }

    pub fn row(&self, work: &str, via: Via, Floor(name, floor): Floor, ours: impl Fn(&Site) -> Cost) -> Row {
        let ((small, unit), interface) = (self.size, via.name());
        let measured = report::attempt(&format!("{work} ({interface})"), || {
            let [few, many] = self.sites();
            let costs = race(SECONDS, &[&|| ours(few), &|| ours(many), &|| floor(many)]);
            let measured = Measured { small: costs[0], large: costs[1], floor: costs[2] };
            let sizes = format!("{} and {} {unit}", count(small), count(10 * small));
            report::growth(work, interface, &sizes, name, &measured);
            measured
        });
        Row { title: format!("{work} ({interface}), {} {unit}", count(10 * small)), floor: name, measured }
    }
}

impl Row {
    /// Holds the time on the large input to a target.
    pub fn goal(&self, target: Target) {
        if let Some(Measured { large, floor, .. }) = &self.measured {
            report::goal(&self.title, large.wall, "ms", (self.floor, Ok(floor.wall)), target);
        }
    }
}

/// A row for each interface, which runs the skill `job` that `build` writes. `check` proves that it did its work.
pub fn runs(work: &str, vias: &[Via], size: Size, floor: Floor, build: impl Fn(&mut Site), check: impl Fn(&Site)) {
    for &via in vias {
        let series = Series::new(size, |site| {
            build(site);
            via.prepare(site);
        });
        series.row(work, via, floor, |site| {
            let cost = via.run(site);
            check(site);
            cost
        });
    }
}
