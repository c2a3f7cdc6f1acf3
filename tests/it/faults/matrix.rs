//! Every fault, at every service, with one check after each.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::Value;

use super::aftermath;
use super::outage::{FAULTS, Fault, Outage};
use crate::support::{Project, Reply, Server};

/// In a skill, this begins the outage. Without it, the outage begins before the run.
pub const OUTAGE_BEGINS: &str = "curl -sS https://gate.test/";
/// Most cases soon do nothing but wait. This many may be at work.
const AT_WORK: usize = 3;

pub type Scenario = (&'static str, fn(Option<Fault>) -> Case);
/// The outage of a case, once that is set up.
type SetUp = OnceLock<Arc<Outage>>;
type Truth = Box<dyn Fn(&Case, &Value)>;

/// One run of the skill `job`.
pub struct Case {
    pub project: Project,
    pub outage: Arc<Outage>,
    /// Lines of `skillgate.yml`: at the top, under `hosts`, and the keys of the skill's entry.
    pub config: String,
    pub hosts: String,
    pub entry: String,
    pub arguments: Vec<&'static str>,
    /// Healthy ones, which live as long as the case.
    pub others: Vec<Server>,
    /// Whether the service's own time limit is short enough to wait for. If not, the run's timeout ends a hang.
    pub has_short_limit: bool,
    /// The exit status, and a text that the run must show. With no fault it ends well.
    pub ending: (i32, &'static str),
    truth: Truth,
}

impl Case {
    pub fn new(project: Project, outage: Outage) -> Self {
        let (config, hosts, entry, arguments, others) = Default::default();
        let (outage, truth) = (Arc::new(outage), Box::new(|_: &Case, _: &Value| ()));
        Self {
            project,
            outage,
            config,
            hosts,
            entry,
            arguments,
            others,
            has_short_limit: false,
            ending: (0, ""),
            truth,
        }
    }

    /// Sends a host to the failing service.
    pub fn at(mut self, host: &str) -> Self {
        self.hosts += &format!("  {host}: {{ connect-to: \"{}\" }}\n", self.outage.address);
        self
    }

    pub fn ends(self, ending: impl FnOnce(Fault) -> (i32, &'static str)) -> Self {
        Self { ending: self.outage.fault.map_or((0, ""), ending), ..self }
    }

    /// Compares the record with what became of the world.
    pub fn and(self, truth: impl Fn(&Case, &Value) + 'static) -> Self {
        Self { truth: Box::new(truth), ..self }
    }

    fn run(self) {
        let Self { project, outage, config, hosts, entry, .. } = &self;
        let gated = outage.clone();
        let gate = Server::start(move |_| {
            gated.begin();
            Reply::ok("")
        });
        let timeout = if outage.fault == Some(Fault::Hang) && !self.has_short_limit { "12s" } else { "20m" };
        project.config(&format!(
            "{config}\nlimits: {{ timeout: {timeout} }}\nhosts:\n{hosts}{}skills:\n  job: {{ egress: [gate.test], {entry} }}",
            gate.hosts(&["gate.test"])
        ));
        if !project.read("skills/job/SKILL.md").contains(OUTAGE_BEGINS) {
            outage.begin();
        }
        let arguments = [&["run", "job", "--json", "--var", "one"], &self.arguments[..]].concat();
        let (code, text) = self.ending;
        let ended = aftermath::ends_by_itself(project.command(&arguments).spawn()).exits(code).says(text);
        assert!(outage.is_reached(), "the service was never asked\n{ended}");
        let record = aftermath::check(project, &ended);
        outage.credentials().iter().for_each(|secret| aftermath::holds_no_secret(project, &ended, secret));
        (self.truth)(&self, &record);
    }
}

/// The hangs start first, and all else runs while they wait.
pub fn try_all(scenarios: &[Scenario]) {
    let mut started: Vec<(std::thread::JoinHandle<()>, Arc<SetUp>)> = Vec::new();
    for fault in FAULTS.map(Some).into_iter().chain([None]) {
        for &(name, set_up) in scenarios {
            let is_waiting = |outage: &SetUp| outage.get().is_some_and(|outage| outage.is_reached());
            while started.iter().filter(|(case, outage)| !case.is_finished() && !is_waiting(outage)).count() >= AT_WORK
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            let outage = Arc::new(OnceLock::new());
            let shown = outage.clone();
            let case = std::thread::Builder::new().name(format!("{name}, {fault:?}")).spawn(move || {
                let case = set_up(fault);
                shown.get_or_init(|| case.outage.clone());
                case.run();
            });
            started.push((case.unwrap(), outage));
        }
    }
    let failed = started.into_iter().filter_map(|(case, _)| {
        let name = case.thread().name().unwrap().to_owned();
        case.join().err().map(|_| name)
    });
    assert_eq!(failed.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_fault_of_each_service_ends_with_the_right_status_a_true_record_and_nothing_left() {
    try_all(&[super::origin::SCENARIOS, super::services::SCENARIOS].concat());
}
