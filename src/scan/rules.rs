//! Every rule of the scan. `docs/scan.md` has an example of each.

use crate::finding::Severity::{High, Low, Medium};
use crate::finding::{Finding, Severity};
use crate::lock;

pub struct Rule {
    pub id: &'static str,
    pub severity: Severity,
    pub summary: &'static str,
}

impl Rule {
    pub fn finding(&self, message: impl Into<String>) -> Finding {
        Finding::new(self.severity, self.id, message)
    }
}

macro_rules! rules {
    ($($name:ident = $id:expr, $severity:ident, $summary:literal;)+) => {
        $(pub const $name: Rule = Rule { id: $id, severity: $severity, summary: $summary };)+
        pub const RULES: &[Rule] = &[$($name),+];
    };
}

rules! {
    STORED_SECRET = "secret.stored", High, "A secret's value is written in a file";
    UNDECLARED_SECRET = "secret.undeclared", Medium, "A skill uses a secret that it does not require";
    UNUSED_SECRET = "secret.unused", Low, "A skill requires a secret that it never uses";
    UNBOUND_SECRET = "secret.unbound", Medium, "Nothing says where a required secret may be sent";
    SECRET_EXPANSION = "shell.secret-expansion", High, "A command expands a secret";
    ENVIRONMENT_DUMP = "shell.environment-dump", High, "A command prints the whole environment";
    PIPED_DOWNLOAD = "shell.piped-download", High, "A download is run as a program";
    INJECTION = "injection.text", High, "Text tries to override a model's instructions";
    INVISIBLE = "injection.invisible", High, "Text holds characters that a reviewer cannot see";
    ANY_HOST = "permit.any-host", Medium, "A skill may read every host";
    UNUSED_HOST = "permit.unused-host", Low, "A skill may read a host that it never mentions";
    UNUSED_WRITE = "permit.unused-write", Low, "A skill may change files that it never speaks of changing";
    UNUSED_EFFECT = "permit.unused-effect", Medium, "A skill may have an effect that it never mentions";
    UNPINNED_SERVER = "mcp.unpinned", Medium, "An MCP server runs whatever its registry serves that day";
    UNKNOWN_SERVER = "mcp.unknown", Medium, "A skill names an MCP server that no file defines";
    UNTRUSTED_INPUT = "workflow.untrusted-input", High, "A job that can write makes a stranger's text a skill's input";
    UNTRUSTED_EVENT = "workflow.untrusted-event", Medium, "A stranger's event starts a skill that can write";
    DRIFT = lock::DRIFT, High, "Something differs from skillgate.lock";
    UNAPPROVED_INTEGRATION = lock::INTEGRATION, High, "An MCP server is unknown to skillgate.lock, or broader than approved";
    STALE_WAIVER = "waiver.stale", Medium, "A waiver matches no finding";
    UNREADABLE = "scan.unreadable", High, "A file cannot be read, so it was not judged";
}
