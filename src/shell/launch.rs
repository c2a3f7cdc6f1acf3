//! What a command runs in its turn.

use super::syntax::is_name;
use super::values::{Argument, INPUT_FILE};

pub enum Launch<'a> {
    Command(&'a [Argument]),
    /// Arguments that are joined and read as a script.
    Script(&'a [Argument]),
    /// It reads a script from its input.
    Input,
}

const SHELLS: &[&str] = &["bash", "sh", "dash", "ash", "ksh", "mksh", "zsh", "rbash"];

/// Programs that run their operands: the name, the options that take a value, and the operands before the command.
const WRAPPERS: &[(&str, &str, usize)] = &[
    ("builtin", "", 0),
    ("busybox", "", 0),
    ("chroot", "--userspec --groups", 1),
    ("chrt", "", 1),
    ("command", "", 0),
    ("doas", "-u -C", 0),
    ("env", "-u -C --unset --chdir", 0),
    ("exec", "-a", 0),
    ("flock", "-w -E --timeout --wait --conflict-exit-code", 1),
    ("ionice", "-c -n --class --classdata", 0),
    ("nice", "-n --adjustment", 0),
    ("nohup", "", 0),
    ("parallel", "-j -n -N -I -a -S --jobs --colsep", 0),
    ("setsid", "", 0),
    ("stdbuf", "-i -o -e --input --output --error", 0),
    ("strace", "-e -o -p -s -u -E", 0),
    ("sudo", "-u -g -h -p -r -t -C -D -R -T -U --user --group --host --prompt --chdir", 0),
    ("taskset", "", 1),
    ("time", "-f -o --format --output", 0),
    ("timeout", "-k -s --kill-after --signal", 1),
    ("unshare", "", 0),
    ("watch", "-n --interval", 0),
    ("xargs", "-a -d -n -s -E -I -L -P --arg-file --delimiter --max-args --max-chars --max-procs", 0),
];

/// The program's name, without its folder.
pub fn program(arguments: &[Argument]) -> &str {
    arguments.first().and_then(|first| first.text().rsplit('/').next()).unwrap_or("")
}

/// Splits the leading options from the operands. `valued` lists the options that take a value.
pub fn options<'a>(arguments: &'a [Argument], valued: &str) -> (&'a [Argument], &'a [Argument]) {
    let mut count = 0;
    while let Some(text) = arguments.get(count).map(Argument::text).filter(|text| text.starts_with(['-', '+'])) {
        count += 1;
        if text == "--" {
            break;
        }
        let is_valued = |letter: char| valued.split(' ').any(|option| option.len() == 2 && option.ends_with(letter));
        let takes_next = match text.starts_with("--") {
            true => valued.split(' ').any(|option| option == text),
            false => text.find(is_valued) == Some(text.len() - 1),
        };
        count += usize::from(takes_next);
    }
    arguments.split_at(count.min(arguments.len()))
}

/// Whether one of the short options is among `letters`.
pub fn has_flag(options: &[Argument], letters: &str) -> bool {
    let mut groups = options.iter().filter_map(|option| option.text().strip_prefix('-'));
    groups.any(|group| !group.starts_with('-') && group.contains(|letter| letters.contains(letter)))
}

pub fn launches(arguments: &[Argument]) -> Vec<Launch<'_>> {
    let (name, rest) = (program(arguments), arguments.get(1..).unwrap_or_default());
    let first = |arguments: &'_ [Argument]| arguments.len().min(1);
    let launch = match name {
        "find" => {
            let commands = rest.split(|argument| matches!(argument.text(), ";" | "+")).filter_map(|action| {
                let runs = |argument: &Argument| matches!(argument.text(), "-exec" | "-execdir" | "-ok" | "-okdir");
                Some(Launch::Command(&action[action.iter().position(runs)? + 1..]))
            });
            return commands.collect();
        }
        "eval" => Some(Launch::Script(options(rest, "").1)),
        "trap" => Some(options(rest, "").1).filter(|rest| rest.len() > 1).map(|rest| Launch::Script(&rest[..1])),
        "source" | "." => rest.first().filter(|file| is_input(file)).map(|_| Launch::Input),
        "su" | "runuser" | "script" => {
            let flag =
                rest.iter().position(|flag| flag.text() == "--command" || has_flag(std::slice::from_ref(flag), "c"));
            flag.and_then(|flag| rest.get(flag + 1..flag + 2)).map(Launch::Script)
        }
        _ if SHELLS.contains(&name) => match options(rest, "-o -O --rcfile --init-file") {
            (flags, operands) if has_flag(flags, "c") => Some(Launch::Script(&operands[..first(operands)])),
            (flags, operands) => {
                (has_flag(flags, "s") || operands.first().is_none_or(is_input)).then_some(Launch::Input)
            }
        },
        _ => wrapped(name, rest),
    };
    launch.into_iter().collect()
}

fn wrapped<'a>(name: &str, arguments: &'a [Argument]) -> Option<Launch<'a>> {
    let (_, valued, skipped) = WRAPPERS.iter().find(|(wrapper, ..)| *wrapper == name)?;
    let (flags, operands) = options(arguments, valued);
    let sets = |argument: &&Argument| argument.text().split_once('=').is_some_and(|(name, _)| is_name(name));
    let command = operands.get(skipped + operands.iter().take_while(sets).count()..)?;
    Some(match (name, command.first()?.text()) {
        ("command", _) if has_flag(flags, "vV") => return None,
        ("env", _) if has_flag(flags, "S") => Launch::Script(command),
        ("flock", "-c" | "--command") => Launch::Script(&command[1..]),
        ("watch", _) if !has_flag(flags, "x") => Launch::Script(command),
        ("parallel", _) if !has_flag(flags, "q") => {
            Launch::Script(command.split(|argument| argument.text().starts_with(":::")).next()?)
        }
        _ => Launch::Command(command),
    })
}

fn is_input(file: &Argument) -> bool {
    matches!(file.text(), INPUT_FILE | "/dev/fd/0" | "/proc/self/fd/0")
}
