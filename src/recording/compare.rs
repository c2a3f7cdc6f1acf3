//! Where a replay left its recording. Pure.

use std::collections::HashMap;

use serde::Serialize;

use super::likeness::{Clocks, Swap};
use super::player::{self, Played, Player, UNRECORDED};
use super::{Call, Recording};
use crate::event::Sent;
use crate::finding::Finding;
use crate::text::shortened;

const MAX_DIFF: usize = 4000;
const MAX_LINE: usize = 400;

#[derive(Clone, Debug, Serialize)]
pub struct Divergence {
    /// `refusal`, `request`, `result`, `effect`, `change`, `status` or `output`.
    pub kind: &'static str,
    /// Absent for a script, and after the last turn.
    pub turn: Option<usize>,
    pub message: String,
    /// `-` is what was recorded, and `+` what happens now.
    pub diff: Option<String>,
    /// What refuses or ends the run now.
    pub cause: Option<Finding>,
    /// Where there are any, nothing else differs, and they may be random.
    #[serde(skip)]
    pub swaps: Vec<Swap>,
}

/// All that differs, in the order of the run.
pub fn compare(player: &Player, new: &Recording) -> Vec<Divergence> {
    let (old, played) = (&*player.recording, player.played());
    let mut all = Comparison { old, played: &played, clocks: player.clocks(), turn: 0, found: Vec::new() };
    let ending = |run: &Recording| (run.status, run.findings.first().map(|finding| finding.rule.clone()));
    let ends_otherwise = ending(old) != ending(new);
    for (index, turn) in old.course.turns.iter().enumerate() {
        all.turn = index + 1;
        let calls = new.course.turns.get(index).map_or(&[][..], |turn| &turn.calls);
        let calls: Vec<_> = turn.calls.iter().zip(calls).filter(|(_, is)| is.result.is_some()).collect();
        if ends_otherwise && calls.is_empty() && new.course.turns.len() <= all.turn {
            break;
        }
        calls.iter().for_each(|(was, is)| all.refusals(&title(was), &was.refusals, &is.refusals));
        all.requests();
        for (was, is) in calls {
            let (message, result) = (format!("{} has another result", title(was)), was.result.as_deref());
            all.texts("result", message, result.unwrap_or("(not run)"), is.result.as_deref().unwrap_or(""));
        }
    }
    all.turn = 0;
    all.refusals("something that the run asks for", &old.course.refusals, &new.course.refusals);
    // A run that is stopped makes no further request, and the reason says more than their absence.
    let is_stopped = ends_otherwise && new.findings.first().is_some_and(|finding| finding.rule != "script.failed");
    if !is_stopped || !played.strays.is_empty() {
        all.requests();
    }
    if ends_otherwise {
        let words = |run| match ending(run) {
            (status, Some(rule)) => format!("{status} ({rule})"),
            (status, None) => status.to_string(),
        };
        let message = format!("the run ends as {}, and was recorded as {}", words(new), words(old));
        all.push("status", message).cause = new.findings.first().cloned();
    }
    let [was, is] = [old, new].map(|run| run.course.effects.join("\n"));
    all.texts("effect", "the run has other effects".to_owned(), &was, &is);
    let [was, is] = [old, new].map(|run| {
        let binaries = run.course.binaries.iter().map(|(path, digest)| format!("{path} has the digest {digest}\n"));
        binaries.fold(run.course.patch.to_string(), |all, line| all + &line)
    });
    all.texts("change", "the run makes another change".to_owned(), &was, &is);
    all.texts("output", "the run has another output".to_owned(), &old.output, &new.output);
    all.found
}

struct Comparison<'a> {
    old: &'a Recording,
    played: &'a Played,
    clocks: Clocks,
    turn: usize,
    found: Vec<Divergence>,
}

impl Comparison<'_> {
    fn push(&mut self, kind: &'static str, message: String) -> &mut Divergence {
        let turn = Some(self.turn).filter(|turn| *turn > 0);
        self.found.push_mut(Divergence { kind, turn, message, diff: None, cause: None, swaps: Vec::new() })
    }

    /// By rule, in any order.
    fn refusals(&mut self, subject: &str, old: &[Finding], new: &[Finding]) {
        let mut left: Vec<_> = old.iter().collect();
        for finding in new.iter().filter(|finding| finding.rule != UNRECORDED) {
            match left.iter().position(|earlier| earlier.rule == finding.rule) {
                Some(index) => drop(left.remove(index)),
                None => self.push("refusal", format!("{subject} is now refused")).cause = Some(finding.clone()),
            }
        }
        if let Some(Finding { rule, message, .. }) = left.first() {
            self.push("refusal", format!("{subject} is no longer refused: {message} [{rule}]"));
        }
    }

    fn requests(&mut self) {
        let (turn, played) = (self.turn, self.played);
        let all = self.old.course.requests.iter().zip(&played.matched);
        let mut unmade = Vec::new();
        for (request, made) in all.filter(|(request, _)| request.turn == turn) {
            let Some(made) = made else {
                unmade.push(&request.sent);
                continue;
            };
            if let Some(swaps) = player::swaps(&self.clocks, &request.sent, made).filter(|swaps| !swaps.is_empty()) {
                self.other_request(Some(&request.sent), made).swaps = swaps;
            }
        }
        if let Some((_, stray)) = played.strays.iter().find(|(made_in, _)| *made_in == turn) {
            let closest = unmade
                .iter()
                .min_by_key(|sent| (strsim::levenshtein(&sent.url, &stray.url), sent.method != stray.method));
            self.other_request(closest.copied(), stray);
        } else if let Some(Sent { method, url, .. }) = unmade.first() {
            self.push("request", format!("the run no longer makes the request {method} {url}"));
        }
    }

    fn other_request(&mut self, old: Option<&Sent>, new: &Sent) -> &mut Divergence {
        let text = |Sent { method, url, secrets, body }: &Sent| {
            let secrets: String = secrets.iter().map(|name| format!("with the secret {name}\n")).collect();
            format!("{method} {url}\n{secrets}{}", &**body)
        };
        let found =
            self.push("request", format!("the run makes a request that was not recorded: {} {}", new.method, new.url));
        found.diff = old.map(|old| diff(&text(old), &text(new)));
        found
    }

    fn texts(&mut self, kind: &'static str, message: String, old: &str, new: &str) {
        if old == new {
            return;
        }
        let in_any_order = || {
            let (was, is) = (unshared(old, new), unshared(new, old));
            let mut swaps = self.clocks.swaps(&was, &is)?;
            // Parallel requests end in any order, and so does what is printed of them.
            if !self.old.course.requests.iter().any(|request| request.parallel && request.turn == self.turn) {
                swaps.push((unshared(old, &was), unshared(new, &is)));
            }
            Some(swaps)
        };
        let swaps = match [self.clocks.swaps(old, new), in_any_order()].into_iter().flatten().min_by_key(Vec::len) {
            Some(swaps) if swaps.is_empty() => return,
            swaps => swaps.unwrap_or_default(),
        };
        let found = self.push(kind, message);
        (found.diff, found.swaps) = (Some(diff(old, new)), swaps);
    }
}

/// The lines of `text`, less one for each that `other` has too.
fn unshared(text: &str, other: &str) -> String {
    let mut left = HashMap::<_, usize>::new();
    other.split_inclusive('\n').for_each(|line| *left.entry(line).or_default() += 1);
    let is_own = |line: &&str| left.get_mut(*line).filter(|count| **count > 0).map(|count| *count -= 1).is_none();
    text.split_inclusive('\n').filter(is_own).collect()
}

fn title(call: &Call) -> String {
    let input = &call.asked.input;
    let main = ["command", "url", "file_path", "pattern", "query"].iter().find_map(|field| input[field].as_str());
    let main = main.map_or_else(|| input.to_string(), |text| text.split_whitespace().collect::<Vec<_>>().join(" "));
    format!("the call {}({})", call.asked.tool, shortened(&main, 120))
}

fn diff(old: &str, new: &str) -> String {
    let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(old, new);
    let text = diff.unified_diff().context_radius(1).missing_newline_hint(false).to_string();
    // A body is often one long line, of which the part that differs is shown.
    let same = old.bytes().zip(new.bytes()).take_while(|(was, is)| was == is).count();
    let column = old.as_bytes()[..same].iter().rev().take_while(|byte| **byte != b'\n').count();
    let line = |line: &str| match line.floor_char_boundary(column.saturating_sub(MAX_LINE / 2)) {
        from if from > 1 && line.starts_with(['-', '+']) => {
            shortened(&format!("{}…{}", &line[..1], &line[from..]), MAX_LINE)
        }
        _ => shortened(line, MAX_LINE),
    };
    shortened(&text.lines().map(line).collect::<Vec<_>>().join("\n"), MAX_DIFF)
}
