//! A disk that fills at each write in turn: a small tmpfs, which only the run can see.

use serde_json::Value;

use super::{PAY, PAY_ENTRY, aftermath, payments};
use crate::support::{Ended, Project, Reply, Server};

const PAGE: usize = 4096;
const DISK: usize = 4 << 20;
const FILES: usize = 3;
/// Copies a folder onto the disk, fills all but some room, runs a command, and copies the folder back.
const ON_DISK: &str = r#"disk=$1 copy=$2 filler=$1/$3 room=$4 size=$5; shift 5
    cp -a "$copy/." "$disk" || exit 99
    head -c "$size" /dev/zero > "$filler" 2> /dev/null
    truncate -s "-$room" "$filler"
    "$@"; status=$?
    rm "$filler"; find "$copy" -mindepth 1 -delete; cp -a "$disk/." "$copy"; exit $status"#;

struct Site {
    project: Project,
    bank: Server,
}

impl Site {
    /// Its skill pays, and then rewrites some files of a few pages each.
    fn new(delivery: &str) -> Self {
        let (project, bank) = (Project::new(), Server::start(|_| Reply::ok("")));
        let hosts = bank.hosts(&["bank.test"]);
        project.config(&format!("hosts:\n{hosts}skills: {{ job: {{ deliver: {delivery}, {PAY_ENTRY} }} }}"));
        let script = format!("{PAY}; for file in pages/*; do printf 'new%9000s' > $file; done; seq 2000");
        project.script("job", "mode: write", &script).script("look", "", "true");
        (0..FILES).for_each(|number| _ = project.write(format!("pages/{number}"), "old"));
        project.commit();
        Self { project, bank }
    }

    /// `folder` is the disk, and `filler` a place in it that the run does not look at.
    fn run_with_room(&self, folder: &str, filler: &str, room: usize) -> Ended {
        let (disk, copy) = (self.project.beside(folder), self.project.beside("copy"));
        [&disk, &copy].into_iter().try_for_each(std::fs::create_dir_all).unwrap();
        let mut bwrap = self.project.program("bwrap");
        bwrap.args(["--unshare-user", "--die-with-parent", "--dev-bind", "/", "/", "--bind"]).args([&disk, &copy]);
        bwrap.args(["--perms", "0700", "--size", &DISK.to_string(), "--tmpfs"]).arg(&disk);
        bwrap.args(["bash", "-c", ON_DISK, "on-disk"]).args([&disk, &copy]);
        bwrap.args([filler, &room.to_string(), &DISK.to_string(), env!("CARGO_BIN_EXE_skillgate")]);
        bwrap.args(["run", "job", "--json", "--var", "bill"]).output().unwrap().into()
    }

    /// Whether all files are new. If not, all are old.
    #[track_caller]
    fn is_changed(&self) -> bool {
        let pages: Vec<_> = (0..FILES).map(|number| self.project.read(format!("pages/{number}"))).collect();
        let is_changed = pages.iter().all(|page| page.len() == 9003);
        assert!(
            is_changed || pages == ["old"; FILES],
            "a part is delivered: {:?}",
            pages.iter().map(String::len).collect::<Vec<_>>()
        );
        is_changed
    }

    /// The record, unless there was no room to begin.
    fn check(&self, ended: &Ended) -> Option<Value> {
        let Self { project, bank } = self;
        if ended.json()["run_dir"].is_null() {
            assert!(ended.code == Some(1) && ended.to_string().contains("No space left"), "{ended}");
            assert!(project.run_dirs().is_empty() && payments(bank).is_empty() && !self.is_changed(), "{ended}");
            return None;
        }
        let record = aftermath::check(project, ended);
        assert_eq!(record["delivered"].is_object(), self.is_changed(), "{ended}");
        assert!(record["status"] != "ok" || self.is_changed(), "{ended}");
        assert_eq!(record["effects"].as_array().unwrap().len(), payments(bank).len(), "{ended}");
        Some(record)
    }

    /// With room again, a second try finishes the work or asks the operator, and never pays again.
    fn recovers(&self) {
        let again = self.project.skillgate(&["run", "job", "--json", "--var", "bill"]);
        aftermath::check(&self.project, &again);
        assert_eq!(payments(&self.bank), ["bill"], "{again}");
        assert!(self.is_changed() || again.stderr.contains("effect.unsettled"), "{again}");
    }
}

/// Gives the run more and more room until it ends well with nothing to remark. Returns why the others did not.
fn sweep(delivery: &str, folder: &str, filler: &str, step: usize) -> String {
    let mut troubles = String::new();
    for room in (0..DISK / 2).step_by(step) {
        let site = Site::new(delivery);
        let ended = site.run_with_room(folder, filler, room);
        match site.check(&ended) {
            Some(record) if record["status"] == "ok" && !ended.stderr.contains("No space") => return troubles,
            Some(record) if record["status"] != "ok" => site.recovers(),
            _ => {}
        }
        troubles += &ended.to_string();
    }
    panic!("no run ended well:\n{troubles}");
}

#[track_caller]
fn assert_met(troubles: &str, expected: &[&str]) {
    expected.iter().for_each(|text| assert!(troubles.contains(text), "expected {text:?} in\n{troubles}"));
}

#[test]
fn a_disk_that_fills_under_the_record_or_the_delivery_leaves_a_true_record_and_a_whole_change_or_none() {
    let troubles = sweep("apply", "repo", ".git/filler", PAGE);
    assert_met(
        &troubles,
        &["cannot keep a record", "intent cannot be kept", "change.patch", "cannot write the new pages/"],
    );
}

#[test]
fn a_disk_that_fills_under_a_commit_leaves_a_whole_checkout() {
    assert_met(&sweep("commit", "repo", ".git/filler", 4 * PAGE), &["git failed", "no room"]);
}

#[test]
fn a_disk_that_fills_under_the_stage_fails_the_run() {
    assert_met(&sweep("apply", "tmp", "filler", 2 * PAGE), &["printf: write error", "stage.disk-full"]);
}

#[test]
fn a_disk_that_fills_under_the_state_stops_a_payment_or_loses_only_the_summary() {
    let troubles = sweep("apply", "repo/.skillgate/state", "filler", PAGE);
    assert_met(&troubles, &["intent cannot be kept", "receipt is not kept", "summary is not kept"]);
}
