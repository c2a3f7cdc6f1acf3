//! The job summary. Text that is not ours appears only escaped, inside `<pre>`. Pure.

use crate::attest::BUNDLE_FILE;
use crate::record::{OUTPUT_FILE, Record};
use crate::run::Outcome;
use crate::schedule::lost_slot;
use crate::text::inert;

/// Actions drops a summary that is over 1 MiB.
const MAX_OUTPUT_BYTES: usize = 512 << 10;
const MAX_LIST_BYTES: usize = 48 << 10;

pub fn of_run(outcome: &Outcome) -> String {
    of_record(&outcome.record, &outcome.output, outcome.bundle.is_some())
}

pub(super) fn of_record(record: &Record, printed: &[u8], attested: bool) -> String {
    if lost_slot(&record.findings) {
        return "## skillgate: skipped\n\nAnother run has this slot.\n\n".to_owned();
    }
    let tally = &record.tally;
    let changes = tally.changes.iter().map(|change| format!("{} {}", change.kind, change.path));
    let delivered =
        tally.delivered.iter().map(|to| format!("delivered: {} {}", to.how, to.target.as_deref().unwrap_or("")));
    let effects = tally.effects.iter().map(|effect| format!("{} {}: {}", effect.kind, effect.request, effect.outcome));
    let verify = record.trigger.job.as_ref().filter(|_| attested).map(|job| {
        let arguments = format!("attestation verify {OUTPUT_FILE} --repo {}", job.repository);
        format!("skillgate {arguments}\ngh {arguments}\n# Offline, add: --bundle {BUNDLE_FILE}")
    });
    [
        format!("## skillgate: {}{}\n\n", record.status, if record.dry_run { " (dry run)" } else { "" }),
        block(&facts(record), MAX_LIST_BYTES),
        list("Why", &record.findings),
        output(printed),
        list("Changes", changes.chain(delivered)),
        list("Effects", effects),
        list("Notifications", &tally.notifications),
        list(&format!("Refusals ({})", tally.refusal_count), &tally.refusals),
        list("To allow these", record.advice()),
        list("Notices", &tally.notices),
        list("Verify", verify),
    ]
    .concat()
}

/// For a run that never began. `text` is redacted.
pub fn of_error(status: crate::error::Status, text: &crate::secret::Redacted) -> String {
    format!("## skillgate: {status}\n\n{}", block(text, MAX_LIST_BYTES))
}

fn facts(record: &Record) -> String {
    let tally = &record.tally;
    let cost = match (&tally.model, tally.cost_usd) {
        (None, _) => "no model was called".to_owned(),
        (Some(model), usd) => {
            let price = usd.map_or("price unknown".to_owned(), |usd| format!("${usd:.4}"));
            format!("{price}, {} tokens in {} turns of {model}", tally.tokens.total(), tally.turns)
        }
    };
    let seconds = record.finished_at.map_or(0.0, |end| end.duration_since(record.started_at).as_secs_f64());
    format!("skill  {}\nrun    {}\ntime   {seconds:.1} s\ncost   {cost}", record.skill.name, record.id)
}

pub(super) fn output(printed: &[u8]) -> String {
    section("Output", &String::from_utf8_lossy(printed), MAX_OUTPUT_BYTES)
}

pub(super) fn list(title: &str, items: impl IntoIterator<Item = impl ToString>) -> String {
    section(title, &items.into_iter().map(|item| item.to_string() + "\n").collect::<String>(), MAX_LIST_BYTES)
}

fn section(title: &str, text: &str, limit: usize) -> String {
    if text.trim().is_empty() { String::new() } else { format!("### {title}\n\n{}", block(text, limit)) }
}

/// Markdown reads nothing up to `</pre>`, which escaped text cannot hold. A code fence could be closed from inside.
fn block(text: &str, limit: usize) -> String {
    let head = &text[..text.floor_char_boundary(limit)];
    let escaped = inert(head, false).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let shown = &escaped[..escaped.floor_char_boundary(limit)];
    let cut = head.len() < text.len() || shown.len() < escaped.len();
    let remark = if cut { "This is cut short. The run's folder has all of it.\n\n" } else { "" };
    format!("<pre>\n{}\n</pre>\n\n{remark}", shown.trim_end())
}
