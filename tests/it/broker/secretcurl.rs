//! `secretcurl` beside plain curl.

use std::collections::BTreeSet;

use super::*;

/// Each is run with `c` as plain curl outside the sandbox, and as secretcurl inside.
const CALLS: &[&str] = &[
    "c -s $U/",
    "c -sS -H 'Accept: application/json' -H 'X-Empty;' -A agent/1 \"$U/?a=b%20c&d=e+f\"",
    "c -s -X POST -H 'Content-Type: application/json' -d '{\"a\": [1, \"é\"]}' $U/read/",
    "c -s -X POST $U/read/ -d ''",
    "printf 'a=1\\nb=2' >in; c -s --data @in $U/read/; c -s --data-binary @- $U/read/ <in",
    "c -s -o out -w '%{http_code} %{size_download} %{content_type} %{url_effective}\\n' $U/",
    "c -s -o out -w '\\n%{http_code}' $U/404",
    "c -fsS -o out $U/404",
    "c -sf $U/503",
    "c -sS --fail-with-body $U/503",
    "c -s -w '%{http_code} %{redirect_url}' $U/moved",
    "c -fsSL -w '%{num_redirects} %{url_effective}' $U/moved",
    "c -sL --max-redirs 2 $U/loop",
    "c -s --max-time 0.5 -o out -w '%{http_code}' $U/hang",
    "c -s -m 60 --connect-timeout 30 $U/",
    "c -s -o out -w '%{http_code}' $U/hang-up",
    "c -s -w '%{http_code}' https://down.test/",
    "c -si $U/404; c -sI $U/; c -s -D head -o out $U/204",
    "c -sG --data-urlencode 'q=a b&c' -u me:pw -e from -b a=1 $U/",
    "c -s --compressed $U/gzip",
    "echo hi >in; c -s -T in $U/read/; c -sO $U/name.txt",
    "c -s $U/ --next -si $U/404",
    "c -s --no-such-option $U/",
];

fn answer(request: &Received) -> Reply {
    match request.path() {
        "/moved" => redirect("/"),
        "/loop" => redirect("/loop"),
        "/hang" => Reply::Hang,
        "/hang-up" => Reply::hang_up(),
        "/gzip" => Reply::ok(gzip(b"unpacked")).header("content-encoding", "gzip"),
        "/204" => Reply::raw(|wire| wire.write_all(b"HTTP/1.1 204 No Content\r\nx-a: 1\r\n\r\n")),
        path => {
            let mut headers = request.headers.clone();
            headers.retain(|(name, _)| name != "expect");
            headers.sort();
            let seen = format!("{} {} {headers:?} {}", request.method, request.target, request.text());
            Reply::new(path[1..].parse().unwrap_or(200), seen).header("content-type", "text/plain")
        }
    }
}

#[test]
fn it_matches_curl_in_output_files_and_status() {
    let world = World::new(answer);
    // Bound and not listening, so that connections are refused and no other test can take the port.
    let down = tokio::net::TcpSocket::new_v4().unwrap();
    down.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (down_address, address) = (down.local_addr().unwrap(), world.server.address);
    world.configure(&format!("  down.test: {{ connect-to: \"{down_address}\" }}"), "egress: [down.test]");
    let routes = format!("--connect-to down.test::{down_address} --connect-to ::{address}");
    for call in CALLS {
        let script = |curl: &str, call: &str| {
            format!(
                "cd $(mktemp -d); U=https://api.test; c() {{ {curl} \"$@\"; echo \" status $?\"; }}; {call}; grep -r '' . | sort"
            )
        };
        let plain = script(&format!("curl {routes}"), &call.replace("--next", &format!("--next {routes}")));
        let plain = Ended::from(world.project.program("bash").args(["-c", &plain]).output().unwrap());
        let ours = world.exec(&script("secretcurl", call));
        assert_eq!((&ours.stdout, &ours.stderr), (&plain.stdout, &plain.stderr), "{call}");
    }
}

/// The options that follow `curl` or `c` in `text`, one by one.
fn options(text: &str) -> BTreeSet<String> {
    let quoted = regex::Regex::new(r#""(\\.|[^"\n])*"|'[^'\n]*'"#).unwrap();
    let call = regex::Regex::new(r#"(?:curl|\bc) +((?:-|"|http).*)"#).unwrap();
    let option = regex::Regex::new(r"^--?[A-Za-z][A-Za-z0-9.-]*$").unwrap();
    let mut found = BTreeSet::new();
    for call in call.captures_iter(&text.replace("\\\n", " ")) {
        let bare = quoted.replace_all(&call[1], "Q");
        for word in bare
            .split(['|', ';', '`', ')', '&'])
            .next()
            .unwrap()
            .split_whitespace()
            .filter(|word| option.is_match(word))
        {
            match word.strip_prefix("--") {
                Some(_) => found.extend([word.to_owned()]),
                None => found.extend(word[1..].chars().map(|letter| format!("-{letter}"))),
            }
        }
    }
    found
}

#[test]
#[ignore = "needs the Aeon corpus"]
fn the_comparison_covers_every_option_in_the_aeon_corpus() {
    let files = ignore::WalkBuilder::new(crate::support::corpus("aeon")).standard_filters(false).build().flatten();
    let texts = files.filter_map(|file| std::fs::read_to_string(file.path()).ok());
    let used = options(
        &texts
            .flat_map(|text| {
                text.replace("\\\n", " ")
                    .lines()
                    .filter(|line| line.contains("curl "))
                    .map(|line| format!("{line}\n"))
                    .collect::<Vec<_>>()
            })
            .collect::<String>(),
    );
    assert!(used.len() >= 12, "{used:?}");
    assert_eq!(&used - &options(&CALLS.join("\n")), BTreeSet::new());
}

#[test]
fn a_refusal_fails_the_call_whatever_curl_makes_of_it() {
    let world = World::ok();
    let ended = world
        .exec("cd /workspace; ./secretcurl -s -o /dev/null -w '%{http_code} ' https://closed.test/ https://api.test/");
    assert!(ended.stderr.contains("secretcurl: closed.test is not a host that this skill may reach"), "{ended}");
    ended.exits(REFUSED).prints("403 ok200 ");
}

#[test]
fn options_that_would_pass_the_broker_by_are_refused() {
    let world = World::ok();
    for option in ["-K file", "-sx http://a.test", "--noproxy '*'"] {
        world.exec(&format!("secretcurl {option} https://api.test/")).exits(REFUSED).says("secretcurl.option");
    }
    assert!(world.server.received().is_empty());
}

#[test]
fn calls_side_by_side_keep_their_own_verdicts() {
    let world = World::ok();
    let ended = world.exec("for n in $(seq 8); do for h in api closed; do (secretcurl -so /dev/null https://$h.test/; echo $h $?) & done; done | sort | uniq -c | tr -s ' '");
    ended.prints(" 8 api 0\n 8 closed 126\n");
}
