//! Which hosts a skill fetches from, and which it only speaks of. Pure.

use std::collections::BTreeSet;

use super::text::{self, Command, pattern};
use crate::pattern::HostPattern;
use crate::shell::UNKNOWN;
use crate::skill::usage::Usage;

#[derive(Default)]
pub struct Hosts {
    pub fetched: BTreeSet<HostPattern>,
    /// In examples, and in links for a reader.
    pub cited: BTreeSet<HostPattern>,
    /// It also fetches addresses that only a run knows: search results, feeds, the operator's input.
    pub open: bool,
}

impl Hosts {
    pub fn of(body: &str, commands: &[Command]) -> Self {
        let (mut hosts, mut heading) = (Self::default(), "");
        for command in commands.iter().filter(|command| is_client(command)) {
            let urls = command.words.iter().filter(|word| word.starts_with("http"));
            let named = urls.flat_map(|url| first_host(&url.replace(UNKNOWN, "$X")));
            hosts.fetched.extend(named);
        }
        for line in body.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with("```")) {
            // An address on a line of its own is what the line above the list says it is.
            let is_item = pattern!(r"^[\s*`\d.-]*https?://").is_match(line);
            for (host, at) in Usage::of(line).hosts {
                let lead = if is_item { text::lead(heading, heading.len()) } else { text::lead(line, at) };
                let list = if is_fetched(&host, lead) { &mut hosts.fetched } else { &mut hosts.cited };
                list.extend(host.parse());
            }
            if !is_item {
                heading = line;
            }
            hosts.open |= line.contains("WebFetch")
                && !pattern!(r"(?i)https://|fall[s ]*back|fail|flaky|retry|same URL").is_match(line);
        }
        hosts.open |= commands.iter().any(|command| {
            command.program() == "curl" && command.words.len() > 2 && !command.words.iter().any(|it| it.contains("://"))
        });
        hosts.fetched.retain(|host| !is_made_up(&host.to_string()));
        hosts.cited.retain(|host| !hosts.fetched.contains(host) && !is_made_up(&host.to_string()));
        hosts
    }
}

pub fn is_client(command: &Command) -> bool {
    matches!(command.program(), "curl" | "secretcurl" | "wget")
}

pub fn first_host(url: &str) -> Option<HostPattern> {
    Usage::of(url).hosts.into_iter().find(|(_, at)| *at == 0)?.0.parse().ok()
}

fn is_fetched(host: &str, lead: &str) -> bool {
    let cites = pattern!(r"(?i)\be\.g\.|example|such as|\blike\b|link|\bdocs\b|\bcite|\]\($");
    let fetches = pattern!(r"(?i)fetch|\bcurl\b|\bendpoint|\b(?-i:GET|API|RPC)\b");
    !cites.is_match(lead) && !text::is_denied(lead) && (fetches.is_match(lead) || host.starts_with("api."))
}

/// The names that are reserved for examples, and those that are no public host.
fn is_made_up(host: &str) -> bool {
    pattern!(r"(^|\.)(example(\.(com|org|net))?|invalid|localhost|internal|local)$|^[\d.]+$").is_match(host)
}
