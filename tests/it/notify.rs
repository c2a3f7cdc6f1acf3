//! `notify`, against loopback stand-ins for Slack, Discord, Telegram and Resend.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::schedule::{add_origin, in_job, on_origin};
use crate::support::model::{Model, bash};
use crate::support::{Project, Received, Reply, Server, wait_until};

const HOSTS: [&str; 4] = ["hooks.slack.com", "discord.com", "api.telegram.org", "api.resend.com"];
const SLACK: &[(&str, &str)] = &[("SLACK_WEBHOOK_URL", "https://hooks.slack.com/services/T1/B1/madeupslackhook")];
const DISCORD: &[(&str, &str)] = &[("DISCORD_WEBHOOK_URL", "https://discord.com/api/webhooks/1/madeupdiscordhook")];
const TELEGRAM: &[(&str, &str)] = &[("TELEGRAM_BOT_TOKEN", "12:madeuptelegram"), ("TELEGRAM_CHAT_ID", "-100777")];
const EMAIL: &[(&str, &str)] = &[("RESEND_API_KEY", "re_madeupresend"), ("NOTIFY_EMAIL_TO", "ops@example.com")];

fn project(server: &Server, channels: &[&[(&str, &str)]], config: &str, script: &str) -> Project {
    let mut project = Project::new();
    for (name, value) in channels.concat() {
        project.set(name, value);
    }
    project.config(&format!("hosts:\n{}{config}\n", server.hosts(&HOSTS))).script("tell", "", script);
    project
}

fn accepting() -> Server {
    Server::start(|_| Reply::ok("ok"))
}

fn sent_to(server: &Server, host: &str) -> Vec<Received> {
    server.received().into_iter().filter(|request| request.header("host") == Some(host)).collect()
}

fn outcomes(project: &Project) -> Vec<Value> {
    project.record()["notifications"].as_array().unwrap().iter().map(|it| it["outcome"].clone()).collect()
}

#[test]
fn one_message_reaches_each_channel_in_its_own_form() {
    let server = accepting();
    let script =
        "./notify --title Report --severity warn --link https://example.com/r '**up** [2](https://example.com/a)'";
    let project = project(&server, &[SLACK, DISCORD, TELEGRAM, EMAIL], "", script);
    project.run("tell").exits(0).never_says("madeup");
    let [slack, discord, telegram, email] = HOSTS.map(|host| sent_to(&server, host).remove(0));

    assert_eq!(slack.target, "/services/T1/B1/madeupslackhook");
    let elements = &slack.json()["blocks"][0]["elements"][0]["elements"];
    assert_eq!((&elements[3]["text"], &elements[3]["style"]["bold"]), (&json!("up"), &json!(true)));
    assert_eq!((&slack.json()["unfurl_links"], &slack.json()["unfurl_media"]), (&json!(false), &json!(false)));
    assert_eq!(discord.target, "/api/webhooks/1/madeupdiscordhook?wait=true");
    let content = "⚠️ **Report**\n\n**up** [2](<https://example.com/a>)\n\n<https://example.com/r>";
    assert_eq!(discord.json(), json!({ "content": content, "allowed_mentions": { "parse": [] }, "flags": 4 }));
    assert_eq!(telegram.target, "/bot12:madeuptelegram/sendMessage");
    let entities = json!([
        { "type": "bold", "offset": 3, "length": 6 },
        { "type": "bold", "offset": 11, "length": 2 },
        { "type": "text_link", "offset": 14, "length": 1, "url": "https://example.com/a" },
        { "type": "text_link", "offset": 17, "length": 21, "url": "https://example.com/r" },
    ]);
    let (text, previews) = ("⚠️ Report\n\nup 2\n\nhttps://example.com/r", json!({ "is_disabled": true }));
    assert_eq!(
        telegram.json(),
        json!({ "chat_id": "-100777", "text": text, "entities": entities, "link_preview_options": previews })
    );
    assert_eq!(email.header("authorization"), Some("Bearer re_madeupresend"));
    assert_eq!(
        (&email.json()["to"], &email.json()["subject"]),
        (&json!(["ops@example.com"]), &json!("[skillgate] Report"))
    );
    assert!(email.text().contains("<b>up</b>"));
    assert_eq!(outcomes(&project), ["sent"; 4]);
    project.assert_never_stored("madeup");
}

#[test]
fn a_model_is_told_of_notify_and_uses_it_in_write_mode_without_the_channels_secrets() {
    let server = accepting();
    let mut project = project(&server, &[DISCORD], "", "");
    project.skill("agent", "mode: write", "Tell.").commit();
    let command = "echo one | notify; echo two > /tmp/m; ./notify -f /tmp/m; notify '- three'; git status -s";
    let model = Model::script(&mut project, [bash(command)]);
    project.run("agent").exits(0);
    let contents: Vec<_> = server.received().iter().map(|request| request.json()["content"].clone()).collect();
    assert_eq!(contents, ["one", "two", "• three"]);
    assert!(model.context().contains("sends the operator Markdown") && model.results()[0].contains("discord: sent"));
    assert_eq!(project.record()["changes"], json!([]));
    project.exec("agent", "cat /proc/*/environ | tr '\\0' '\\n'").says("SKILL_NAME").never_says("DISCORD");
    // The file is read inside the sandbox, where the host's are absent.
    std::fs::write(project.beside("host.md"), "host").unwrap();
    project.exec("agent", &format!("notify -f {}", project.beside("host.md").display())).exits(2).says("cannot read");
}

#[test]
fn text_becomes_no_mention_markup_or_image_and_secrets_are_redacted() {
    let server = accepting();
    let text = "hi @everyone <!channel> <@1> <b>x</b> \\*y\\* [u](tg://user?id=1) ![i](https://example.com/i) a@b.c re_madeupresend";
    let project =
        project(&server, &[SLACK, DISCORD, TELEGRAM, EMAIL], "", "notify \"${var}\"; ! notify 're_madeup**re**send'");
    project.skillgate(&["run", "tell", "--var", text]).exits(0).says("notify.secret");
    let [slack, discord, telegram, email] = HOSTS.map(|host| sent_to(&server, host).remove(0).json());
    assert!(slack["text"].as_str().unwrap().contains("&lt;!channel&gt;"));
    assert!(
        slack["blocks"][0]["elements"][0]["elements"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["type"] == "text" || it["type"] == "link")
    );
    assert!(
        discord["content"]
            .as_str()
            .unwrap()
            .starts_with("hi @\u{2060}everyone \\<!channel\\> \\<@\u{2060}1\\> \\<b\\>x\\</b\\> \\*y\\* u ")
    );
    let shown = telegram["text"].as_str().unwrap();
    assert!(shown.contains("@\u{2060}everyone") && shown.contains("a@b.c") && !telegram.to_string().contains("tg:"));
    let html = email["html"].as_str().unwrap();
    assert!(
        html.contains("&lt;b&gt;x")
            && html.contains("<a href=\"https://example.com/i\">i</a>")
            && !html.contains("<img")
    );
    assert!(server.received().iter().all(|request| !request.text().contains("madeupresend")));
}

#[test]
fn a_long_code_block_is_split_at_lines_and_its_fence_reopened() {
    let server = accepting();
    let project = project(&server, &[DISCORD, TELEGRAM], "", "notify -f long.md");
    let lines: Vec<_> = (0..450).map(|number| format!("{number:04} 😀😀")).collect();
    project.write("long.md", format!("```\n{}\n```\n", lines.join("\n"))).run("tell").exits(0);
    for (host, field, limit, count, fence) in [(HOSTS[1], "content", 2000, 3, "```"), (HOSTS[2], "text", 4096, 2, "")] {
        let parts: Vec<_> =
            sent_to(&server, host).iter().map(|it| it.json()[field].as_str().unwrap().to_owned()).collect();
        assert_eq!(parts.len(), count);
        assert!(parts.iter().all(|part| part.encode_utf16().count() <= limit));
        let inner =
            parts.iter().flat_map(|part| part.strip_prefix(fence).unwrap().strip_suffix(fence).unwrap().trim().lines());
        assert_eq!(inner.collect::<Vec<_>>(), lines);
    }
}

#[test]
fn a_rate_limit_is_waited_out_and_what_may_have_arrived_is_not_sent_again() {
    let asked = AtomicUsize::new(0);
    let server = Server::start(move |request| match request.json()["content"].as_str().unwrap() {
        "limited" if asked.fetch_add(1, Ordering::SeqCst) == 0 => Reply::json(429, &json!({ "retry_after": 0.25 })),
        "lost" => Reply::hang_up(),
        "gateway" => Reply::new(502, ""),
        "bad" => Reply::new(404, format!("no such hook: {}", request.target)),
        _ => Reply::ok("{}"),
    });
    let script = "for m in limited limited lost lost gateway bad bad; do notify $m && echo 0 || echo $?; done";
    let project = project(&server, &[DISCORD], "", script);
    project.run("tell").exits(0).prints("0\n0\n1\n1\n1\n1\n1\n").says("status 404 no such hook").never_says("madeup");
    let contents: Vec<_> = server.received().iter().map(|request| request.json()["content"].clone()).collect();
    assert_eq!(contents, ["limited", "limited", "lost", "gateway", "bad", "bad"]);
    assert_eq!(project.audit("retry")[0]["wait_ms"], 250);
    assert_eq!(outcomes(&project), ["sent", "already-sent", "unknown", "unknown", "unknown", "failed", "failed"]);
    project.assert_never_stored("madeup");
}

#[test]
fn a_rerun_job_sends_only_what_its_earlier_attempts_have_not() {
    let server = accepting();
    let project = project(&server, &[DISCORD], "", "notify same; notify try$GITHUB_RUN_ATTEMPT; exit 1");
    add_origin(&project);
    for (id, attempt, first) in [(7, 1, "sent"), (7, 2, "already-sent"), (8, 2, "sent")] {
        in_job(&project, id, attempt, &["run", "tell"]).finish().exits(1);
        assert_eq!(outcomes(&project), [first, "sent"]);
    }
    let contents: Vec<_> = server.received().iter().map(|request| request.json()["content"].clone()).collect();
    assert_eq!(contents, ["same", "try1", "try2", "same", "try2"]);
    assert!(!on_origin(&project, &["log", "-p", "skillgate-state"]).contains("same"));
}

#[test]
fn a_message_that_the_end_of_the_run_cuts_short_is_recorded_as_unknown() {
    let server = Server::start(|request| {
        if request.path() == "/asked" {
            wait_until("the message is under way", || UNDER_WAY.load(Ordering::SeqCst) > 0);
            return Reply::ok("");
        }
        UNDER_WAY.fetch_add(1, Ordering::SeqCst);
        std::thread::sleep(std::time::Duration::from_secs(60));
        Reply::hang_up()
    });
    static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
    let config = "skills: { tell: { egress: discord.com } }";
    let project = project(&server, &[DISCORD], config, "notify m & curl -sf https://discord.com/asked");
    project.run("tell").exits(0);
    assert_eq!(outcomes(&project), ["unknown"]);
}

#[test]
fn the_operator_caps_narrows_or_ends_it_and_confidential_data_needs_their_word() {
    let cases = [
        ("", 4),
        ("notify: { channels: [discord] }", 2),
        ("notify: false", 0),
        ("skills: { tell: { notify: off } }", 0),
        ("notify: false\nskills: { tell: { notify: { channels: email } } }", 2),
        ("data-class: confidential", 0),
        ("data-class: confidential\nskills: { tell: { notify: { confidential: true } } }", 4),
    ];
    for (config, requests) in cases {
        let server = accepting();
        project(&server, &[DISCORD, EMAIL], config, "notify a; notify b").run("tell").exits(0);
        assert_eq!(server.received().len(), requests, "{config}");
    }
    let server = accepting();
    let project = project(&server, &[DISCORD], "notify: { max-per-run: 1 }", "notify a; notify b || echo $?");
    project.run("tell").exits(0).prints("126\n");
    assert_eq!((server.received().len(), project.refusals()), (1, vec!["notify.over-limit".to_owned()]));
}

#[test]
fn with_no_channel_it_says_so_and_a_dry_run_only_shows_it() {
    let server = accepting();
    project(&server, &[], "", "notify hello; echo on").run("tell").exits(0).prints("on\n").says("no channel is set");
    let project = project(&server, &[SLACK], "", "notify '**hel**lo'");
    project.skillgate(&["run", "tell", "--dry-run"]).exits(0).says("a notification for slack").says("hello");
    assert!(server.received().is_empty());
}

#[test]
fn a_mute_list_holds_however_an_editor_saved_it() {
    let server = accepting();
    let project = project(&server, &[DISCORD], "", "for key in a:x a:y a:z; do notify --mute-key $key $key; done");
    project.write("memory/mutes.log", "\u{feff}a:x\r\n").write("memory/snoozes.log", "\u{feff}a:y:99999999999\r\n");
    project.run("tell").exits(0);
    let sent: Vec<_> = server.received().iter().map(|request| request.json()["content"].clone()).collect();
    assert!(sent.len() == 1 && sent[0].as_str().unwrap().ends_with('z'), "{sent:?}");
}

#[test]
fn each_of_aeons_flags_is_accepted_or_refused_by_name() {
    let server = accepting();
    let project = project(&server, &[DISCORD], "", "");
    project.write("memory/mutes.log", "a:x\n").write("memory/snoozes.log", "a:y:99999999999\na:z:1\n");
    for (arguments, status, said) in [
        ("--buttons '[[]]' m", 0, "--buttons is ignored"),
        ("m --force-reply --placeholder p --context a::b", 0, "dry run"),
        ("--mute-key a:x m", 0, "muted"),
        ("--mute-key a:y m", 0, "snoozed"),
        ("--mute-key a:z --severity=WARN m", 0, "dry run"),
        ("--photo p.png m", 0, "--photo is ignored"),
        ("--video v.mp4 m", 0, "--video is ignored"),
        ("--titel t m", 2, "--titel is unknown"),
        ("--severity loud m", 2, "unknown severity"),
        ("--link file:///x m", 2, "https URL"),
        ("--help", 0, "usage"),
        ("</dev/null", 2, "empty"),
        ("</dev/zero", 2, "over 32 KiB"),
    ] {
        project.exec("tell", &format!("notify {arguments}")).exits(status).says(said);
    }
}

#[test]
fn it_may_follow_an_irreversible_effect() {
    let server = accepting();
    let config = format!(
        "{}skills: {{ tell: {{ effects: [{{ request: POST pay.test/pay, kind: pay }}] }} }}",
        server.hosts(&["pay.test"])
    );
    project(&server, &[SLACK], &config, "curl -sf -d 1 https://pay.test/pay; notify paid").run("tell").exits(0);
    assert_eq!((sent_to(&server, "pay.test").len(), sent_to(&server, HOSTS[0]).len()), (1, 1));
}

#[test]
fn the_workflow_passes_a_channels_secrets_only_to_jobs_that_may_use_it() {
    let project = project(&accepting(), &[], "notify: false\nskills: { tell: { notify: { channels: telegram } } }", "");
    project.script("quiet", "", "true").skillgate(&["init", "--action", &format!("o/r@{}", "a".repeat(40))]).exits(0);
    let workflow = project.read(".github/workflows/skillgate.yml");
    assert_eq!(workflow.matches("secrets.TELEGRAM_CHAT_ID").count(), 1);
    assert!(workflow.contains("run-2") && !workflow.contains("SLACK"));
}

#[test]
fn telegram_gets_an_address_that_it_would_refuse_as_text() {
    let server = accepting();
    let script = "notify 'http://localhost:3000 [wiki](https://wiki/a) [ok](https://example.com/)'";
    project(&server, &[TELEGRAM], "", script).run("tell").exits(0);
    let body = server.received()[0].json();
    assert_eq!(body["text"], "http://localhost:3000 wiki (https://wiki/a) ok");
    assert_eq!(
        body["entities"],
        json!([{ "type": "text_link", "offset": 44, "length": 2, "url": "https://example.com/" }])
    );
}
