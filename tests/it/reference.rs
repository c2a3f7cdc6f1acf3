//! Completions in real shells, and the man page in a real formatter.

use crate::support::{Ended, Project, tool};

/// With the script for `shell` in the file `script`.
fn with_completions(shell: &str) -> Project {
    let project = Project::without_git();
    project.write("script", project.skillgate(&["completions", shell]).exits(0).stdout);
    project
}

fn words(command: &mut std::process::Command) -> Vec<String> {
    let printed = Ended::from(command.output().unwrap()).exits(0).stdout;
    printed.lines().filter_map(|line| line.split_whitespace().next()).map(str::to_owned).collect()
}

/// `offers` gives what a shell offers at the end of a line.
fn assert_completes(offers: impl Fn(&str) -> Vec<String>) {
    assert_eq!(offers("skillgate sec"), ["security"]);
    assert_eq!(offers("skillgate a"), ["analyze", "attestation"]);
    assert_eq!(offers("skillgate mcp s"), ["serve"]);
    assert_eq!(offers("skillgate run digest --dry"), ["--dry-run"]);
    assert_eq!(offers("skillgate run digest --engine cl"), ["claude-code"]);
    assert_eq!(offers("skillgate security scan --fail-on h"), ["high"]);
}

#[test]
fn bash_completes_commands_options_and_their_words() {
    let project = with_completions("bash");
    let script = r#". ./script
        read -ra COMP_WORDS <<<"$1"
        read -ra spec < <(complete -p skillgate | sed 's/.*-F //')
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        "${spec[0]}" skillgate "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf '%s\n' "${COMPREPLY[@]}""#;
    assert_completes(|line| words(project.program("bash").args(["-c", script, "bash", line])));
}

#[test]
#[ignore = "needs fish"]
fn fish_completes_commands_options_and_their_words() {
    let (project, script) = (with_completions("fish"), "source script; complete --do-complete $argv[1]");
    assert_completes(|line| words(project.program(tool("shells/bin/fish")).args(["--no-config", "-c", script, line])));
}

#[test]
#[ignore = "needs zsh"]
fn zsh_loads_its_script_as_the_completion_of_skillgate() {
    let project = with_completions("zsh");
    let script = "autoload compinit; compinit -u -D; source ./script; print $_comps[skillgate]";
    assert_eq!(words(project.program(tool("shells/bin/zsh")).args(["-f", "-e", "-c", script])), ["_skillgate"]);
}

#[test]
fn a_word_is_still_taken_in_any_letter_case_and_help_lists_the_choices() {
    let project = Project::without_git();
    project.skillgate(&["new", "a", "--engine", "Claude_Code"]).exits(0);
    project.skillgate(&["new", "b", "--engine", "robot"]).exits(2).says("write one of agent, script, claude-code");
    project.skillgate(&["new", "--help"]).exits(0).says("[possible values: agent, script, claude-code]");
}

/// Each command that help lists below `path`, with the long options in its help.
fn commands(project: &Project, path: &[&str]) -> Vec<(String, Vec<String>)> {
    let help = project.skillgate(&[path, &["--help"]].concat()).exits(0).stdout;
    let Some((_, listed)) = help.split_once("Commands:\n") else {
        let options = help.lines().filter_map(|line| line.split_whitespace().next()).filter(|it| it.starts_with("--"));
        return vec![(path.join(" "), options.filter(|option| *option != "--json").map(str::to_owned).collect())];
    };
    let names = listed.lines().map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    names.flat_map(|name| commands(project, &[path, &[name]].concat())).collect()
}

#[test]
#[ignore = "needs mandoc"]
fn the_man_page_is_well_formed_and_has_each_command_with_its_options() {
    let project = Project::without_git();
    project.write("skillgate.1", project.skillgate(&["man"]).exits(0).stdout);
    let mut mandoc = project.program(tool("mandoc/usr/bin/mandoc"));
    mandoc.args(["-W", "error", "-T", "ascii", "-O", "width=200", "skillgate.1"]);
    let page = Ended::from(mandoc.output().unwrap()).exits(0).stdout;
    let page = regex::Regex::new(".\x08").unwrap().replace_all(&page, "");
    let commands = commands(&project, &[]);
    assert!(commands.len() > 20 && page.contains("3 blocked") && !page.contains("skillgate action"));
    for (name, options) in commands {
        let part = page.split("\n   skillgate ").find(|part| part.starts_with(&format!("{name}\n"))).expect(&name);
        options.iter().for_each(|option| assert!(part.contains(option), "{name} lacks {option}"));
    }
}

/// A release makes these in Actions, where skillgate changes lines that would be commands to the runner.
#[test]
fn each_generated_file_is_the_same_in_actions() {
    let project = Project::without_git();
    let shells = ["bash", "zsh", "fish", "powershell", "elvish"].map(|shell| vec!["completions", shell]);
    for command in shells.into_iter().chain([vec!["man"], vec!["schema"]]) {
        let in_actions = project.command(&command).env("GITHUB_ACTIONS", "true").finish().exits(0).stdout;
        assert!(in_actions.len() > 1000 && in_actions == project.skillgate(&command).stdout, "{command:?}");
    }
}
