//! SIGKILL at random moments of a run that pays and then changes many files.

use std::time::Instant;

use super::{PAY, PAY_ENTRY, aftermath, enter_job, payments};
use crate::schedule::{add_origin, on_origin};
use crate::support::{Project, Reply, Run, Server};

const FILES: usize = 20;

struct Site {
    project: Project,
    bank: Server,
    in_actions: bool,
}

impl Site {
    /// In Actions its state is on origin, and it delivers a commit there.
    fn new(in_actions: bool) -> Self {
        let (mut project, bank) = (Project::new(), Server::start(|_| Reply::ok("")));
        let (hosts, delivery) = (bank.hosts(&["bank.test"]), if in_actions { "commit" } else { "apply" });
        project.config(&format!("hosts:\n{hosts}skills: {{ job: {{ deliver: {delivery}, {PAY_ENTRY} }} }}"));
        let script = format!(
            "grep -qx $var memory/paid.md && exit\n{PAY}\necho $var >> memory/paid.md\n\
             for page in pages/*; do echo $var > $page; done"
        );
        project.script("job", "mode: write", &script).script("look", "", "true").write("memory/paid.md", "none\n");
        (0..FILES).for_each(|number| _ = project.write(format!("pages/{number}"), "none\n"));
        add_origin(&project);
        if in_actions {
            enter_job(&mut project);
        }
        Self { project, bank, in_actions }
    }

    fn job(&self, bill: usize, attempt: u32) -> Run {
        let job = self.project.command(&["run", "job", "--json", "--var", &bill.to_string()]);
        job.env("GITHUB_RUN_ID", bill.to_string()).env("GITHUB_RUN_ATTEMPT", attempt.to_string())
    }

    /// Every page names the last bill on the list, in the checkout and on origin.
    #[track_caller]
    fn assert_whole(&self) {
        let paid = self.project.read("memory/paid.md");
        let last = format!("{}\n", paid.lines().last().unwrap());
        (0..FILES).for_each(|number| assert_eq!(self.project.read(format!("pages/{number}")), last));
        if self.in_actions {
            let paid = on_origin(&self.project, &["show", "main:memory/paid.md"]);
            let pages = on_origin(&self.project, &["grep", "-h", "", "main", "--", "pages"]);
            assert_eq!(pages, format!("{}\n", paid.lines().last().unwrap()).repeat(FILES));
        }
    }

    /// Does what the operator and Actions do after a runner has died.
    fn finish(&self, bill: usize) {
        let Self { project, bank, .. } = self;
        if self.in_actions {
            project.git(&["pull", "-q", "--ff-only", "origin", "main"]);
        }
        let mut ended = self.job(bill, 2).finish();
        if ended.code == Some(4) {
            let unsettled = project.skillgate(&["effects", "--json"]).exits(0).json();
            let word = if payments(bank).contains(&bill.to_string()) { "--sent" } else { "--not-sent" };
            project.skillgate(&["effects", "settle", unsettled["effects"][0]["id"].as_str().unwrap(), word]).exits(0);
            ended = self.job(bill, 3).finish();
        } else if ended.stderr.contains("effect.payment-unlisted") {
            // The last bill's runner died between its delivery and its summary, which the state cannot show.
            let all = project.skillgate(&["effects", "--all", "--json"]).exits(0).json();
            let last = all["effects"].as_array().unwrap().last().unwrap();
            let folder = project.path(".skillgate/runs").join(last["run"].as_str().unwrap());
            assert_eq!(payments(bank).last(), Some(&(bill - 1).to_string()));
            assert_eq!(aftermath::stored(project, &folder)["var"], (bill - 1).to_string());
            project.skillgate(&["effects", "settle", last["id"].as_str().unwrap(), "--sent"]).exits(0);
            ended = self.job(bill, 3).finish();
        }
        aftermath::check(project, &ended.exits(0));
    }

    fn survives(&self, kills: usize, seed: u64) {
        let (Self { project, bank, .. }, mut random, began) = (self, fastrand::Rng::with_seed(seed), Instant::now());
        self.job(0, 1).finish().exits(0);
        let (mut span, mut killed) = (began.elapsed(), 0);
        for bill in 1..=kills {
            let (before, mut runner) = (project.run_dirs().len(), self.job(bill, 1).spawn());
            std::thread::sleep(span.mul_f64(random.f64()));
            runner.kill().unwrap();
            match runner.wait().unwrap().code() {
                None => killed += 1,
                // It came too late, so the machine has become faster.
                Some(_) => span = span.mul_f64(0.8),
            }
            aftermath::no_process_is_left(project);
            match project.run_dirs().get(before).filter(|folder| folder.join("run.json").exists()) {
                Some(folder) => assert_eq!(aftermath::stored(project, folder)["var"], bill.to_string()),
                None => assert_eq!(payments(bank).len(), bill, "a payment has no start record"),
            }
            aftermath::check(project, &project.skillgate(&["run", "look", "--json"]).exits(0));
            self.assert_whole();
            self.finish(bill);
            self.assert_whole();
        }
        let bills: Vec<_> = (0..=kills).map(|bill| bill.to_string()).collect();
        assert_eq!(payments(bank), bills);
        assert_eq!(project.read("memory/paid.md").lines().skip(1).collect::<Vec<_>>(), bills);
        assert!(killed > 0);
        project.skillgate(&["runs"]).exits(0);
    }
}

#[test]
fn a_runner_that_is_killed_at_any_moment_pays_once_and_applies_all_or_nothing() {
    Site::new(false).survives(20, 1);
}

#[test]
fn a_runner_that_is_killed_at_any_moment_in_actions_pays_once_and_commits_all_or_nothing() {
    Site::new(true).survives(8, 2);
}
