//! Where a secret goes, and where it does not.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;

fn field(form: &[u8]) -> Vec<(String, String)> {
    url::form_urlencoded::parse(form).into_owned().collect()
}

#[test]
fn a_secret_arrives_intact_in_each_of_its_places() {
    let world = World::ok();
    let send = |arguments: &str| {
        world.exec(&format!("secretcurl -sS {arguments}")).exits(0).prints("ok");
        world.last()
    };
    let pairs = vec![("a".to_owned(), "1".to_owned()), ("key".to_owned(), KEY.to_owned())];
    assert_eq!(send("-H 'X-Key: {KEY}' https://api.test/").header("x-key"), Some(KEY));
    assert_eq!(
        send("-H \"Authorization: Bearer $KEY\" https://api.test/").header("authorization").unwrap(),
        format!("Bearer {KEY}")
    );
    for (login, pair) in [("me:{KEY}", format!("me:{KEY}")), ("{KEY}:", format!("{KEY}:"))] {
        let sent = send(&format!("-u {login} https://api.test/"));
        assert_eq!(sent.header("authorization").unwrap(), format!("Basic {}", BASE64_STANDARD.encode(pair)));
    }
    for query in ["'https://api.test/?a=1&key={KEY}'", "-G -d a=1 --data-urlencode key={KEY} https://api.test/"] {
        assert_eq!(field(&send(query).target.as_bytes()[2..]), pairs);
    }
    let path = send("https://api.test/v2/{KEY}/x").target;
    let segments: Vec<_> =
        path.split('/').map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy()).collect();
    assert_eq!(segments, ["", "v2", KEY, "x"]);
    for form in ["-d 'a=1&key={KEY}'", "-d a=1 --data-urlencode key={KEY}"] {
        assert_eq!(field(&send(&format!("{form} https://api.test/read/")).body), pairs);
    }
    let json = send(r#"--json '{"n": 1.10, "key": "{KEY}"}' https://api.test/read/"#);
    assert_eq!(json.json()["key"], KEY);
    assert!(json.text().starts_with(r#"{"n": 1.10, "#));
}

#[test]
fn a_secret_can_be_the_whole_url() {
    let mut world = World::ok();
    world.exec("secretcurl -sS \"$HOOK\" --url '{HOOK}/more?wait=1'").prints("okok");
    let targets: Vec<_> = world.server.received().into_iter().map(|request| request.target).collect();
    assert_eq!(
        targets,
        ["/services/T01/h00kpath5ecret?sig=51gnatur3", "/services/T01/h00kpath5ecret/more?sig=51gnatur3&wait=1"]
    );
    world.refuses("secretcurl -d x {HOOK}", "effect.not-listed").never_says("h00kpath").never_says("T01");
    world.refuses("secretcurl {KEY}", "secret.wrong-place");
    world.refuses("secretcurl https://hooks.test/?u={HOOK}", "secret.wrong-place");
    world.project.set("HOOK", "https://a.open.test/h00kpath5ecret");
    world.refuses("secretcurl {HOOK}", "secret.wrong-host");
}

#[test]
fn placeholders_in_files_and_stdin_are_filled_or_refused_alike() {
    let world = World::ok();
    world
        .exec("echo 'x-key: {KEY}' >h; echo key={KEY} >b; secretcurl -sS -H @h -d @b https://api.test/read/")
        .prints("ok");
    assert_eq!((world.last().header("x-key"), &*field(&world.last().body)[0].1), (Some(KEY), KEY));
    world.exec(r#"echo '{"key":"{KEY}"}' | secretcurl -sS --json @- https://api.test/read/"#).prints("ok");
    assert_eq!(world.last().json()["key"], KEY);
    world.refuses("echo text={KEY} | secretcurl -d @- https://api.test/read/", "secret.wrong-place");
}

#[test]
fn a_placeholder_out_of_place_sends_nothing() {
    let world = World::ok();
    for arguments in [
        "-H 'x-title: {KEY}' https://api.test/",
        "-A {KEY} https://api.test/",
        "-H 'x-key: mine, {KEY}' https://api.test/",
        "-H 'x-key: mine' -H 'x-key: {KEY}' https://api.test/",
        "-u 'name{KEY}:mine' https://api.test/",
        "'https://api.test/?q={KEY}'",
        "'https://api.test/?q=key={KEY}'",
        "'https://api.test/?key=x{KEY}'",
        "https://api.test/files/{KEY}",
        "--path-as-is https://api.test/v2/../files/{KEY}",
        "--data-urlencode text={KEY} https://api.test/read/",
        "-F key={KEY} https://api.test/read/",
        r#"--json '{"text": "{KEY}"}' https://api.test/read/"#,
        r#"--json '{"post": {"key": "{KEY}"}}' https://api.test/read/"#,
        r#"--json '{"key": "{KEY}", "text": "{KEY}"}' https://api.test/read/"#,
        r#"-d '{"text": "&key={KEY}&"}' https://api.test/read/"#,
        r#"-d '{"&text=": "", "key": "{KEY}"}' https://api.test/read/"#,
    ] {
        let ended = world.refuses(&format!("secretcurl -s {arguments}"), "secret.wrong-place");
        ended.exits(REFUSED).prints("").says("-H 'x-key: {KEY}'");
    }
}

#[test]
fn a_secret_must_be_declared_bound_set_and_sent_to_its_host_over_https_by_secretcurl() {
    let world = World::ok();
    for (name, url, rule) in [
        ("KEY", "https://a.open.test/", "secret.wrong-host"),
        ("KEY", "http://api.test/", "secret.not-https"),
        ("KEY", "http://api.test:443/", "secret.not-https"),
        ("OTHER", "https://api.test/", "secret.undeclared"),
        ("GITHUB_TOKEN", "https://api.test/", "secret.undeclared"),
        ("UNBOUND", "https://api.test/", "secret.unbound"),
        ("UNSET", "https://api.test/", "secret.unset"),
    ] {
        world.refuses(&format!("secretcurl -s -H 'x-key: {{{name}}}' {url}"), rule).exits(REFUSED);
    }
    world.refuses("curl -s -H 'x-key: {KEY}' https://api.test/", "secret.plain-client").says("secretcurl");
    world.exec("secretcurl -s -H 'x-key: {KEY}' https://twin.test/").exits(0).prints("ok");
}

#[test]
fn braces_that_name_no_secret_stay_text() {
    let world = World::ok();
    world
        .exec("secretcurl -sS -H 'x-a: {NAME}' -d '{NAME} {a,b} {}' 'https://api.test/read/?q={NAME}&f[a]={1,2}'")
        .prints("ok");
    let sent = world.last();
    assert_eq!((sent.header("x-a"), &*sent.text()), (Some("{NAME}"), "{NAME} {a,b} {}"));
    assert_eq!(sent.target, "/read/?q={NAME}&f[a]={1,2}");
}

#[test]
fn a_pasted_newline_is_trimmed_and_an_empty_value_is_unset() {
    let mut world = World::ok();
    world.project.set("KEY", format!("{KEY}\r\n")).set("UNSET", "");
    world
        .exec("echo \"$KEY ${UNSET-none}\"; secretcurl -sS -H 'x-key: {KEY}' https://api.test/")
        .prints("{KEY} none\nok");
    assert_eq!(world.last().header("x-key"), Some(KEY));
    world.refuses("secretcurl -H 'x-key: {UNSET}' https://api.test/", "secret.unset");
    world.project.set("KEY", "first-line-of-it\r\nx-evil: second-line");
    world.refuses("secretcurl -H 'x-key: {KEY}' https://api.test/", "secret.bad-value");
}

#[test]
fn a_secret_follows_a_redirect_within_its_host_and_no_further() {
    let world = World::new(|request| match request.path() {
        "/here" => redirect(&request.target.replace("/here", "/end")),
        "/twin" => redirect("https://twin.test/end"),
        "/open" => redirect("https://a.open.test/end"),
        "/lure" => redirect("https://twin.test/end?key={KEY}"),
        "/plain" => redirect("http://api.test/end"),
        _ => Reply::ok("ok"),
    });
    let follow = |path: &str| {
        world.exec(&format!(
            "secretcurl -sS --location-trusted -u me:{{KEY}} -H 'x-key: {{KEY}}' https://api.test{path}"
        ))
    };
    follow("/here?key={KEY}").exits(0).prints("ok");
    assert_eq!((world.last().header("x-key"), &*field(&world.last().target.as_bytes()[5..])[0].1), (Some(KEY), KEY));
    for path in ["/twin", "/open", "/plain"] {
        follow(path).exits(0).prints("ok");
        let sent = world.last();
        assert_eq!((sent.path(), sent.header("x-key"), sent.header("authorization")), ("/end", None, None));
    }
    follow("/lure").exits(REFUSED);
    assert_eq!(world.last().path(), "/lure");
}

#[test]
fn no_process_file_or_trace_in_the_sandbox_holds_the_secret() {
    let world = World::new(|request| if request.path() == "/hang" { Reply::Hang } else { Reply::ok("ok") });
    let ended = world.exec(
        "secretcurl -v --trace-ascii trace --libcurl code -w '%{url_effective}' -H 'x-key: {KEY}' 'https://api.test/?key={KEY}'
        secretcurl -sv -H 'x-key: {KEY}' https://api.test/hang 2>log & until grep -qs x-key log; do sleep 0.02; done
        env; cat trace code log /proc/[0-9]*/cmdline /proc/[0-9]*/environ | tr '\\0' ' '
        grep -rhaI '' /tmp/trace ~ /workspace /skillgate/clients /skillgate/ca.pem",
    );
    ended
        .says("secretcurl -sv -H x-key: {KEY}")
        .says("KEY={KEY}")
        .never_says("h00kpath")
        .never_says("other-value")
        .never_says("PRIVATE KEY");
    assert_eq!(world.server.received()[0].header("x-key"), Some(KEY));
}
