//! What is denied, and what to write instead.

use std::collections::BTreeSet;

use super::launch::{has_flag, launches, options, program};
use super::syntax::{Bytes, Fault, Form, MAX_DEPTH, is_name, is_name_character};
use super::values::{Argument, UNKNOWN};
use super::walk::{Call, DECLARERS, Expansion, Walk};
use crate::finding::{Finding, Lack};
use crate::secret::catalog;
use crate::skill::Mode;

const MAX_DENIALS: usize = 20;
const MAX_REWRITTEN_BYTES: usize = 600;

pub type Denial = (Finding, Bytes);

pub struct Rules {
    pub mode: Mode,
    pub secrets: BTreeSet<String>,
}

impl Rules {
    pub fn judge(&self, script: &str, walk: &Walk) -> Vec<Denial> {
        let expansions = walk.expansions.iter().filter_map(|expansion| self.expansion(script, walk, expansion));
        let calls = walk.calls.iter().filter_map(|call| self.call(call));
        let files = walk.files.iter().filter_map(environ_file);
        let mut denials: Vec<_> = expansions.chain(calls).chain(files).take(MAX_DENIALS).collect();
        denials.sort_by_key(|(_, span)| span.start);
        denials.dedup();
        denials
    }

    fn is_secret(&self, name: &str) -> bool {
        self.secrets.contains(name) || catalog::names().any(|known| known == name)
    }

    fn expansion(&self, script: &str, walk: &Walk, expansion: &Expansion) -> Option<Denial> {
        let Expansion { name, form, span, only_tested } = expansion;
        if *only_tested || *form == Form::Presence {
            return None;
        }
        let values = walk.variables.get(name);
        let finding = match form {
            _ if self.is_secret(name) => secret_expansion(name, self.as_secretcurl(script, walk, span)),
            _ if name.contains(UNKNOWN) => unknown_variable(),
            Form::Indirect => values.map_or(Some(unknown_variable()), |names| self.named(names))?,
            Form::Number => {
                let mut names = values?.iter().flat_map(|value| value.split(|c| !is_name_character(c)));
                secret_expansion(names.find(|name| is_name(name) && self.is_secret(name))?, None)
            }
            _ => return None,
        };
        Some((finding, span.clone()))
    }

    /// Judges the reading of a variable that has one of these names.
    fn named(&self, names: &[String]) -> Option<Finding> {
        names.iter().map(|name| name.split('[').next().unwrap_or(name)).find_map(|name| match name {
            _ if self.is_secret(name) => Some(secret_expansion(name, None)),
            _ if name.contains(UNKNOWN) || !name.chars().all(is_name_character) => Some(unknown_variable()),
            _ => None,
        })
    }

    /// The curl command around `place`, with secretcurl for curl and a placeholder for each secret.
    fn as_secretcurl(&self, script: &str, walk: &Walk, place: &Bytes) -> Option<String> {
        let is_curl = |call: &&Call| matches!(program(&call.arguments), "curl" | "secretcurl");
        let call = walk.calls.iter().filter(is_curl).find(|call| call.span.contains(&place.start))?;
        let curl = &call.arguments[0].span;
        if call.span.len() > MAX_REWRITTEN_BYTES || place.start < curl.end {
            return None;
        }
        let (mut rewritten, mut at) = ("secretcurl".to_owned(), curl.end);
        for Expansion { name, form, span, .. } in &walk.expansions {
            if (at..call.span.end).contains(&span.start) && *form != Form::Presence && self.is_secret(name) {
                let spelt =
                    script[span.clone()].strip_prefix('$')?.trim_matches(['{', '}']).strip_prefix(name.as_str());
                spelt.filter(|operator| matches!(*operator, "" | "-" | ":-"))?;
                rewritten.extend([&script[at..span.start], "{", name, "}"]);
                at = span.end;
            }
        }
        Some(rewritten + script.get(at..call.span.end)?)
    }

    fn call(&self, Call { arguments, .. }: &Call) -> Option<Denial> {
        let (name, rest) = (program(arguments), &arguments[1..]);
        let (flags, operands) = options(rest, "");
        let prints_named = || operands.iter().find_map(|name| Some((self.named(&name.values)?, name.span.clone())));
        let finding = match name {
            "git" | "gh" if self.mode == Mode::ReadOnly => read_only(name),
            "echo" | "printf" => return None,
            "printenv" if operands.is_empty() => dump("`printenv`"),
            "printenv" => return prints_named(),
            "env" if launches(arguments).is_empty() && !rest.iter().any(prints_no_environment) => dump("`env`"),
            "set" if rest.is_empty() => dump("`set`"),
            "declare" | "typeset" | "export" if operands.is_empty() && !has_flag(flags, "fF") => {
                dump(&format!("`{name}`"))
            }
            _ if DECLARERS.contains(&name) && has_flag(flags, "p") => return prints_named(),
            "ps" if rest.first().is_some_and(|first| !first.text().starts_with('-') && first.text().contains('e')) => {
                dump("`ps` with the option `e`")
            }
            _ => return rest.iter().find_map(environ_file),
        };
        Some((finding, arguments[0].span.clone()))
    }
}

fn prints_no_environment(option: &Argument) -> bool {
    matches!(option.text(), "-" | "-i" | "--ignore-environment" | "--help" | "--version")
}

/// Denies a path to a process's `environ`, also as a glob, or after `if=`, `@` or `file://`.
fn environ_file(argument: &Argument) -> Option<Denial> {
    let is_environ = |text: &String| {
        let (folder, file) = text.rsplit_once('/').unwrap_or_default();
        let matches = || globset::Glob::new(file).is_ok_and(|glob| glob.compile_matcher().is_match("environ"));
        (folder.contains("/proc/") || folder.starts_with("proc/")) && !folder.contains(' ') && matches()
    };
    argument.values.iter().any(is_environ).then(|| (dump("a process's `environ` file"), argument.span.clone()))
}

fn secret_expansion(name: &str, rewritten: Option<String>) -> Finding {
    let fix = match rewritten {
        Some(command) => format!("let secretcurl fill in the placeholder: `{command}`"),
        None => format!(
            "to send it, put the placeholder {{{name}}} where the service expects the key, as in \
             `secretcurl -H 'Authorization: Bearer {{{name}}}' URL`; to see whether it is set, use `[ -n \"${name}\" ]`"
        ),
    };
    Finding::high("shell.secret-expansion", format!("this expands the secret {name}")).fix(fix)
}

fn unknown_variable() -> Finding {
    Finding::high(
        "shell.indirect-expansion",
        "this reads a variable whose name is not in the script, and may be a secret's",
    )
    .fix("name the variable, as in `echo \"$HOME\"`; to see whether one is set, use `[ -n \"${!name:+x}\" ]`")
}

fn dump(what: &str) -> Finding {
    Finding::high("shell.environment-dump", format!("{what} gives the whole environment"))
        .fix("list the names alone with `compgen -e`, or print one variable, as in `printenv HOME`")
}

fn read_only(program: &str) -> Finding {
    let instead = match program {
        "git" => "read the files themselves, as in `find . -type f`",
        _ => {
            "read GitHub's API, as in `secretcurl -H 'Authorization: Bearer {GITHUB_TOKEN}' https://api.github.com/repos/OWNER/REPO`"
        }
    };
    Finding::high("shell.read-only", format!("a read-only skill has no {program}"))
        .fix(format!("{instead}; the skill's owner can allow {program} with mode: write"))
        .lacking(Lack::WriteMode)
}

pub fn unreadable(fault: Fault) -> Denial {
    match fault {
        Fault::Syntax(cause, span) => {
            let fix = "correct it, and put text with quotes or brackets of its own in a quoted heredoc: \
                       `cat <<'EOF'\nit's (any) \"text\"\nEOF`";
            (Finding::high("shell.syntax", format!("this does not parse as Bash: {cause}")).fix(fix), span)
        }
        Fault::TooComplex(span) => {
            let message = format!("this nests more than {MAX_DEPTH} deep, or has too many statements to judge");
            let fix = "split it into several commands, and keep inner results in variables, as in `day=$(date +%F)`";
            (Finding::high("shell.too-complex", message).fix(fix), span)
        }
    }
}

pub fn too_large(limit: usize) -> Denial {
    let message = format!("this is over the limit of {} KiB for one script", limit >> 10);
    let fix = "split it into several commands; a long file can be built in pieces, as in `echo more >> /tmp/file`";
    (Finding::high("shell.too-large", message).fix(fix), 0..0)
}
