//! The Bash analyzer.

mod wild;

use std::process::Stdio;

use serde_json::Value;

use crate::support::model::{Model, bash};
use crate::support::{Ended, Project, Received, Reply, Server};

fn analyze(project: &Project, options: &[&str], script: impl AsRef<[u8]>) -> Ended {
    project.command(&[&["analyze", "--json", "--secret", "KEY"], options].concat()).input(script)
}

fn reports(ended: &Ended) -> Vec<Value> {
    ended.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each line of `cases` is a script, with `⏎` for its line breaks. `rule` is the first finding's, or "allow".
#[track_caller]
fn assert_all(options: &[&str], rule: &str, cases: &str) {
    let project = Project::without_git();
    let mut wrong = Vec::new();
    for case in cases.lines().map(str::trim).filter(|case| !case.is_empty()) {
        let ended = analyze(&project, options, case.replace('⏎', "\n"));
        let report = ended.json();
        let found = report["findings"][0]["rule"].as_str().or(report["verdict"].as_str());
        if (found, ended.code) != (Some(rule), Some(i32::from(rule != "allow"))) {
            wrong.push(format!("{case}\n    {report}"));
        }
    }
    assert!(wrong.is_empty(), "expected {rule}:\n{}", wrong.join("\n"));
}

fn is_valid_bash(project: &Project, script: &str) -> bool {
    project.program("bash").args(["-n", "-c", "--", script]).stderr(Stdio::null()).status().unwrap().success()
}

#[test]
fn a_secret_is_denied_in_every_form_and_position() {
    let cases = r#"
        echo $KEY
        echo "a${KEY}b" $GITHUB_TOKEN
        echo $GITHUB_TOKEN
        echo ${KEY:-x}
        echo ${KEY:=x}
        echo ${KEY:?}
        echo ${KEY:0:4}
        echo ${KEY%x}
        echo ${KEY//a/b}
        echo ${KEY^^}
        echo ${KEY@Q}
        echo ${KEY[0]}
        echo ${#KEY}
        echo ${KEY:+$KEY}
        echo ${A#$KEY}
        : ${A:=$KEY}
        [ -n "${A:?$KEY}" ]
        echo "${A:-'$KEY'}"
        echo "${A:-`echo $KEY`}"
        echo `echo \`echo $KEY\``
        echo $KE\⏎Y
        echo "'$KEY'"
        echo a#$KEY
        a=$KEY
        a=(x "$KEY")
        export A="$KEY"
        A=$KEY true
        $KEY
        cat > "$KEY"
        { true; } > "$KEY"
        cat <(echo $KEY)
        cat <<< $KEY
        for a in $KEY; do :; done
        case $KEY in a) ;; esac
        case a in $KEY) ;; esac
        echo "$(case a in a) echo $KEY;; esac)"
        f() { echo $KEY; }
        [[ $KEY == a* ]]
        [[ a =~ ^$KEY ]]
        [ -n "$(echo $KEY)" ]
        [ -n "$KEY" ] && echo "$KEY"
        echo $((KEY + 1))
        echo $[KEY]
        ((KEY))
        let a=KEY
        declare -i a=KEY
        [[ KEY -eq 1 ]]
        echo ${a[KEY]}
        a[KEY]=1
        echo ${a:KEY}
        for ((i = KEY; ; )); do :; done
        a=KEY; echo $((a))
        a=KEY; echo ${!a}
        a=K; b=${a}EY; echo ${!b}
        for a in HOME KEY; do echo "${!a}"; done
        declare -n a=KEY; echo $a
        printenv HOME KEY
        printenv K"E"$'\x59'
        a=KEY; printenv "$a"
        declare -p KEY
        cat <<EOF⏎  $KEY⏎EOF
        cat <<EOF⏎'`printenv KEY`'⏎EOF
        cat <<-EOF⏎	x⏎	EOF⏎echo $KEY
        cat <<'EOF'; echo $KEY⏎text⏎EOF
        cat <<'A' <<B⏎x⏎A⏎$KEY⏎B
        cat <<'EOF' | grep $KEY⏎x⏎EOF
    "#;
    assert_all(&[], "shell.secret-expansion", cases);
}

#[test]
fn a_secret_is_denied_in_text_that_a_shell_will_read() {
    let cases = r#"
        bash -c 'echo $KEY'
        /bin/sh -ec "echo \$KEY"
        bash -o pipefail -c 'sh -c "echo \$KEY"'
        eval 'echo $KEY'
        eval echo \$KEY
        a=KEY; eval "echo \$$a"
        a='echo $KEY'; eval "$a"
        trap 'echo $KEY' EXIT
        env -u A B=1 bash -c 'echo $KEY'
        env -S 'printenv KEY'
        timeout -s KILL 5 nice -n 1 printenv KEY
        sudo -u me sh -c 'echo $KEY'
        echo a | xargs -I {} sh -c 'echo {} $KEY'
        find . -exec true \; -exec sh -c 'echo $KEY' \;
        flock /tmp/lock -c 'echo $KEY'
        time command printenv KEY
        bash <<'EOF'⏎echo $KEY⏎EOF
        bash -s a <<EOF⏎echo \$KEY⏎EOF
        cat <<'EOF' 2>&1 | tee log | sh⏎echo `echo $KEY`⏎EOF
        bash <<< 'echo $KEY'
        echo 'echo $KEY' | bash
        printf '%s\n' true 'echo $KEY' | sh
        source /dev/stdin <<< 'echo $KEY'
        . <(echo 'echo $KEY')
        bash -c "$(cat <<'EOF'⏎echo $KEY⏎EOF⏎)"
    "#;
    assert_all(&[], "shell.secret-expansion", cases);
}

#[test]
fn presence_tests_and_text_that_only_looks_like_an_expansion_are_allowed() {
    let cases = r#"
        echo ${KEY:+set} "${KEY+set}" ${!KEY*}
        [ -n "$KEY" ] && [ ! -z "${KEY:-}" ] && test -n "$KEY" && [ "$KEY" ]
        [[ -z $KEY || $KEY == "" || -v KEY ]]
        [ "$KEY" != '' -a ${#KEY} -gt 0 ]
        : "${KEY:?is not set}"; [ -n "${GITHUB_TOKEN:-$KEY}" ]
        read a; [ -n "${!a}" ]
        for a in HOME PATH; do echo "${!a}"; printenv $a; done
        echo '$KEY' \$KEY "\$KEY" $'$KEY' KEY $KEYS $MY_KEY "$"KEY $$KEY # $KEY
        echo ${A:-'$KEY'} "${!list[@]}"
        secretcurl -H "Authorization: Bearer {KEY}" https://example.com
        cat <<'EOF'⏎$KEY `env` it's⏎EOF
        cat <<\EOF | grep x⏎$(env)⏎EOF
        cat <<EOF⏎\$KEY "it's⏎EOF
        python3 - <<'EOF'⏎print("$KEY")⏎EOF
        bash script.sh <<< '$KEY'
        bash -c 'echo "$1"' _ '$KEY'
        echo '$KEY' | cat; sh
        eval "$(ssh-agent)"
        export KEY; unset KEY
    "#;
    assert_all(&[], "allow", cases);
}

#[test]
fn a_variable_whose_name_is_not_in_the_script_is_not_read() {
    let cases = r#"
        echo ${!1}
        a=HOME; read a; echo ${!a}
        for a in $(compgen -e); do printenv "$a"; done
        f() { local -n a=$1; }
        eval "echo \$$a"
        printenv {K,L}EY
    "#;
    assert_all(&[], "shell.indirect-expansion", cases);
}

#[test]
fn a_dump_of_the_environment_is_denied_and_other_uses_of_those_programs_are_not() {
    let dumps = r#"
        env
        /usr/bin/env -0 | sort
        env A=1
        echo a⏎\env
        e\⏎nv
        a=env; $a
        echo "$(printenv)"
        ! set
        export
        export -p
        declare -p
        typeset -x
        sudo env
        ps eww
        cat /proc/self/environ
        tr '\0' '\n' < /proc/$$/environ
        strings /proc/*/env*
        dd if=/proc/1/task/1/environ
    "#;
    assert_all(&[], "shell.environment-dump", dumps);
    let others = r#"
        env A=1 ls; env -i; printenv HOME; compgen -e
        set -euo pipefail; set -- a; export A=1; declare -p a; declare -F
        echo env set /proc/self/environ; command -v env; ls env; ps aux; ps -e; cat /proc/cpuinfo
        case a in env | set) ;; esac
        env() { true; }
    "#;
    assert_all(&[], "allow", others);
}

#[test]
fn git_and_gh_are_denied_in_read_only_mode_alone() {
    let uses = "git log\n/usr/bin/gh pr list\na=$(timeout 5 git status)\nsh -c 'g\"it\" log'\nls | xargs git add";
    assert_all(&["--mode", "read-only"], "shell.read-only", uses);
    assert_all(&["--mode", "write"], "allow", uses);
    assert_all(&["--mode", "read-only"], "allow", "echo git; command -v gh; grep git .gitignore");
}

#[test]
fn what_parses_is_what_bash_takes() {
    let valid = r#"
        # a comment
        cat <<'EOF'; echo done⏎text⏎EOF
        cat <<'EOF' 2>&1 | tail⏎text⏎EOF
        cat <<A && cat <<B &⏎a⏎A⏎b⏎B
        if cat <<EOF; then⏎a⏎EOF⏎true; fi
        a=$(cat <<'EOF'⏎it's ) "⏎EOF⏎)
        if [[ a =~ ^(b|c)$ ]] then :; elif ((1 << 2)); then :; else :; fi
        for a do :; done; for ((;;)) do break; done > log 2>&1
        while read -r a⏎do⏎{ echo }; } done < <(ls) | sort
        case $a in⏎(done | if) echo esac ;;⏎*) ;&⏎b)⏎ls⏎esac
        case a in esac
        f()⏎{⏎:⏎}⏎function g {⏎:⏎}⏎function h() ( : )
        ! { a; } && time ( b ) ||⏎c |⏎d
        echo $((1 + (2))) $((cd a); ls) $(<file) $() ${#} ${a:-{}} $ a$ {a,b} [ ]
        a=(⏎1 # it's⏎[2]=b⏎); exec 3<>file 4>&-; > file
    "#;
    let invalid = r#"
        echo "a
        echo 'a
        echo `a
        echo $(a
        echo ${a
        echo a)
        echo (a)
        if a; then b
        if a; then fi
        a; fi
        { a }
        a |
        a && && b
        a ;; b
        ; a
        cat <
        curl <url>
        (a) b
        [[ a
        case a in b) c
    "#;
    let project = Project::without_git();
    for (cases, rule) in [(valid, "allow"), (invalid, "shell.syntax")] {
        for case in cases.trim().lines() {
            assert_eq!(is_valid_bash(&project, &case.replace('⏎', "\n")), rule == "allow", "{case}");
        }
        assert_all(&[], rule, cases);
    }
    assert_all(&[], "shell.syntax", "bash -c 'echo \"a'");
}

#[test]
fn size_and_nesting_are_bounded() {
    let nested = |depth: usize| format!("echo {}a{}", "$(echo ".repeat(depth), ")".repeat(depth));
    let doubling = format!("a=xx; {} echo $a", "a=$a$a$a$a; ".repeat(200));
    let long_list = "true && ".repeat(9_000) + "true";
    assert_all(&[], "allow", &[nested(20), doubling, long_list].join("\n"));
    let deep =
        [nested(5_000), "eval ".repeat(5_000), "env ".repeat(5_000), "\"${a:-".repeat(9_000), "a;".repeat(20_000)];
    assert_all(&[], "shell.too-complex", &deep.join("\n"));
    assert_all(&[], "shell.too-complex", &format!("{}a{}", "(".repeat(5_000), ") ".repeat(5_000)));
    assert_all(&[], "shell.too-large", &"a".repeat(300_000));
}

#[test]
fn any_jumble_of_tokens_gets_a_verdict() {
    let tokens: Vec<_> =
        r#"$ ( ) (( )) { } [ ] [[ ]] ' " ` \ ${ $( $' ! # < << > | & ; ;; = a= : é case in esac for do done
        if then fi function eval sh -c env printenv declare -n printf %s echo find -exec curl $KEY"#
            .split_whitespace()
            .collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut token = || [*random.choice(&tokens).unwrap(), if random.bool() { " " } else { "" }].concat();
    let lines: String = (0..8_000).map(|line| (0..=line % 9).map(|_| token()).collect::<String>() + "\n").collect();
    assert_eq!(reports(&analyze(&Project::without_git(), &["--lines"], lines).exits(1)).len(), 8_000);
}

#[test]
fn each_line_gets_one_result_however_the_text_was_saved() {
    let project = Project::without_git();
    let text = "ls\n\n  echo é $KEY\nenv\n";
    let clean = analyze(&project, &["--lines"], text).exits(1);
    let results = reports(&clean);
    assert_eq!(results.iter().map(|report| &report["verdict"]).collect::<Vec<_>>(), ["allow", "allow", "deny", "deny"]);
    assert_eq!(
        results[2]["findings"][0]["span"],
        serde_json::json!({ "path": "stdin", "line": 3, "column": 10, "length": 4 })
    );
    analyze(&project, &["--lines"], format!("\u{feff}{}", text.replace('\n', "\r\n"))).prints(&clean.stdout);
    analyze(&project, &[], "\u{feff}if a; then\r\ncat <<'E'\r\n$KEY\r\nE\r\nfi\r\n").exits(0);
    analyze(&project, &[], "\u{feff}env\r\n").exits(1);
    let plain = project.command(&["analyze", "--lines"]).input("ls\nenv");
    plain.prints("allow\ndeny shell.environment-dump\n").says("compgen -e");
}

/// The pieces of code in the fix for `script`.
fn rewrites(project: &Project, script: &str) -> Vec<String> {
    let report = analyze(project, &["--mode", "read-only"], script).exits(1).json();
    report["findings"][0]["fix"].as_str().unwrap().split('`').skip(1).step_by(2).map(Into::into).collect()
}

#[test]
fn every_rewrite_is_allowed_and_runs() {
    let mut project = Project::without_git();
    project.set("KEY", "made-up-value").set("name", "KEY");
    let (deep, large) = ("eval ".repeat(99), "a".repeat(300_000));
    for script in ["echo $KEY", "echo ${!1}", "env", "git log", "gh pr list", "echo 'it's'", &deep, &large] {
        let rewrites = rewrites(&project, script);
        assert!(!rewrites.is_empty(), "{script}");
        for rewrite in rewrites {
            analyze(&project, &["--mode", "read-only"], &rewrite).exits(0);
            // secretcurl exists only in the sandbox, where the next test runs it.
            if !rewrite.starts_with("secretcurl") {
                let local = rewrite.replace("/tmp/", "./");
                Ended::from(project.program("bash").args(["-c", &local]).output().unwrap())
                    .exits(0)
                    .never_says("made-up");
            }
        }
    }
}

#[test]
fn a_denied_request_is_not_sent_and_its_rewrite_is() {
    let (mut project, server) = (Project::new(), Server::start(|_| Reply::ok("answer")));
    let secrets = "secrets:\n  KEY: { hosts: [api.test], inject: ['header:authorization'] }";
    project.config(&format!("version: 1\n{secrets}\nhosts:\n{}", server.hosts(&["api.test", "api.github.com"])));
    project.set("KEY", "made-up-value-1").set("GITHUB_TOKEN", "made-up-value-2");
    project.skill("ask", "requires: KEY GITHUB_TOKEN", "Ask.");
    let denied = "curl -sS -H \"Authorization: Bearer ${KEY}\" \\\n  https://api.test/a";
    let commands = [denied, "echo $KEY", "gh pr list"].map(|script| rewrites(&project, script).remove(0));
    let rewritten = commands.iter().map(|command| bash(&command.replace("URL", "https://api.test/b")));
    let model = Model::script(&mut project, std::iter::once(bash(denied)).chain(rewritten));
    project.run("ask").exits(0);
    let results = model.results();
    assert!(
        results[0].contains(&commands[0]) && results[1..].iter().all(|text| text.contains("answer")),
        "{results:?}"
    );
    assert_eq!(project.refusals(), ["shell.secret-expansion"]);
    let sent = |request: &Received| format!("{} {}", request.path(), request.header("authorization").unwrap());
    assert_eq!(
        server.received().iter().map(sent).collect::<Vec<_>>(),
        ["/a Bearer made-up-value-1", "/b Bearer made-up-value-1", "/repos/OWNER/REPO Bearer made-up-value-2"]
    );
}
