use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use fastrand::Rng;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::*;

const KEY: &str = "k3y/with+odd &\"<chars>'\\%41?~ü😀z";

fn requiring(secrets: &[(&str, &str)]) -> Redactor {
    let names = secrets.iter().map(|(name, _)| *name);
    Redactor::new(&Vault::collect(&secrets.iter().copied().collect(), names.clone()).required(names))
}

fn holding(variables: &[(&str, &str)]) -> Redactor {
    Redactor::new(&Vault::collect(&variables.iter().copied().collect(), []))
}

fn percent(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn in_json(text: &str) -> String {
    let quoted = json!(text).to_string();
    quoted[1..quoted.len() - 1].replace('/', "\\/")
}

fn html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#039;")
}

fn wrapped(text: &str, width: usize, with: &str) -> String {
    text.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap()).collect::<Vec<_>>().join(with)
}

/// Each character in a spelling of its own.
fn respelled(text: &str, rng: &mut Rng) -> String {
    let spell = |c: char| match rng.u8(..8) {
        0 => c.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect(),
        1 => c.to_string().bytes().map(|byte| format!("%25{byte:02X}")).collect(),
        2 => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        3 => format!("&#{};", u32::from(c)),
        4 => format!("&#x{:X};", u32::from(c)),
        _ => c.to_string(),
    };
    text.chars().map(spell).collect()
}

#[test]
fn a_secret_is_found_however_it_is_escaped() {
    let redactor = requiring(&[("KEY", KEY)]);
    let form: String = url::form_urlencoded::byte_serialize(KEY.as_bytes()).collect();
    let fixed = [
        KEY.to_owned(),
        percent(KEY),
        percent(&percent(KEY)),
        percent(&form),
        form,
        in_json(KEY),
        in_json(&in_json(KEY)),
        percent(&in_json(KEY)),
        html(KEY),
        html(&html(KEY)),
        html(&in_json(KEY)),
        in_json(&html(KEY)).replace('&', "\\u0026"),
        hex::encode(KEY),
        wrapped(&hex::encode_upper(KEY), 60, "\n"),
        wrapped(&hex::encode(KEY), 2, " "),
    ];
    let mut rng = Rng::with_seed(1);
    for spelling in fixed.into_iter().chain((0..200).map(|_| respelled(KEY, &mut rng))) {
        assert_eq!(&*redactor.text(&format!("a={spelling}, b")), "a=[redacted:KEY], b", "{spelling}");
    }
    let near = format!("100% a\\b &amp; {}", KEY.replace('3', "4"));
    assert_eq!(*redactor.text(&near), near);
}

#[test]
fn base64_is_found_at_every_alignment_and_across_lines() {
    let redactor = requiring(&[("KEY", KEY)]);
    for before in 0..60 {
        let plain = format!("{}:{KEY}!", "u".repeat(before));
        let standard = STANDARD.encode(&plain);
        let mime = wrapped(&standard, 76, "\r\n");
        let pem = wrapped(&standard, 64, "\n    ");
        for text in [URL_SAFE_NO_PAD.encode(&plain), percent(&standard), in_json(&mime), mime, pem, standard] {
            let redacted = redactor.text(&text);
            let (start, end) = redacted.split_once("[redacted:KEY]").expect(&text);
            let kept = start.rsplit(['\n', ' ']).next().unwrap().len();
            assert!(kept <= (before + 1) * 4 / 3 + 5 && end.len() <= 16, "{redacted}");
        }
    }
}

#[test]
fn the_secret_part_of_a_url_is_found_alone() {
    let redactor = requiring(&[("HOOK", "https://hooks.example/services/T1/q8Zr41mmPx?sig=a%2Fb77c0ffee&wait=true")]);
    let text =
        "POST /services/T1/q8Zr41mmPx?sig=a%2Fb77c0ffee&wait=true; q8Zr41mmPx; a/b77c0ffee; hooks.example services";
    assert_eq!(&*redactor.text(text), "POST [redacted:HOOK]; [redacted:HOOK]; [redacted:HOOK]; hooks.example services");
}

#[test]
fn a_token_inside_a_longer_value_is_found_alone() {
    let redactor = requiring(&[("HEADERS", "Authorization=Bearer t0k3n-in-the-middle,x-team=an0ther-one-at-the-end")]);
    let text = "Authorization=Bearer, t0k3n-in-the-middle, an0ther-one-at-the-end";
    assert_eq!(&*redactor.text(text), "Authorization=Bearer, [redacted:HEADERS], [redacted:HEADERS]");
}

#[test]
fn a_proxy_keeps_its_address_and_loses_its_password() {
    for scheme in ["http://", ""] {
        let redactor = holding(&[("HTTPS_PROXY", &format!("{scheme}me:open%40sesame@proxy.example:3128"))]);
        assert_eq!(&*redactor.text("open@sesame at proxy.example"), "[redacted:HTTPS_PROXY] at proxy.example");
        assert_eq!(redactor.find(STANDARD.encode("me:open@sesame").as_bytes()), Some("HTTPS_PROXY"));
    }
    assert!(holding(&[("HTTPS_PROXY", "http://proxy.example:3128")]).0.is_none());
}

#[test]
fn a_secret_of_many_lines_is_found_whole_and_by_the_line() {
    let block = "-----BEGIN THING-----\nthe first long line of it\nthe second long line of it\n-----END THING-----";
    let redactor = requiring(&[("PEM", block)]);
    for text in [block, &block.replace('\n', "\r\n"), &in_json(block), "the second long line of it"] {
        assert_eq!(&*redactor.text(text), "[redacted:PEM]");
    }
    assert_eq!(redactor.find(b"-----BEGIN THING-----"), None);
}

#[test]
fn secrets_that_overlap_leave_no_remainder() {
    let redactor = requiring(&[("A", "abcd1234"), ("B", "abcd1234wxyz"), ("C", "wxyz9876"), ("D", "nananana")]);
    assert_eq!(&*redactor.text("abcd1234 abcd1234wxyz"), "[redacted:A] [redacted:B]");
    assert_eq!(&*redactor.text("abcd1234wxyz9876."), "[redacted:B][redacted:C].");
    assert_eq!(&*redactor.text("nanananana!"), "[redacted:D]!");
}

#[test]
fn a_stand_in_is_left_alone_unless_the_skill_requires_it() {
    let variables = [("OPENAI_API_KEY", "ollama"), ("XAI_API_KEY", "x"), ("OPENROUTER_API_KEY", "sk-1234")];
    assert_eq!(&*holding(&variables).text("ollama x sk-1234"), "ollama x [redacted:OPENROUTER_API_KEY]");
    assert_eq!(&*requiring(&variables).text("ollama x"), "[redacted:OPENAI_API_KEY] x");
}

#[test]
fn json_is_redacted_in_keys_strings_and_long_numbers() {
    let mut value = json!({ KEY: [{ "a": KEY }], "pin": 4_815_162_342_u64, "count": 3 });
    requiring(&[("KEY", KEY), ("PIN", "4815162342")]).json(&mut value);
    assert_eq!(value, json!({ "[redacted:KEY]": [{ "a": "[redacted:KEY]" }], "pin": "[redacted:PIN]", "count": 3 }));
}

#[test]
fn a_secret_that_is_part_of_its_mark_gets_a_plainer_mark() {
    assert_eq!(&*requiring(&[("ACME_KEY", "ACME_KEY")]).text("ACME_KEY"), "[redacted]");
    assert_eq!(&*requiring(&[("ACME_KEY", "redacted")]).text("redacted"), "[*]");
}

#[test]
fn a_stream_is_held_back_only_where_a_secret_could_be_starting() {
    let mut scrubber = requiring(&[("KEY", KEY)]).scrubber();
    for last in ' '..='~' {
        let event = format!("data: {last}\n\n");
        assert_eq!(scrubber.push(event.as_bytes()), event.as_bytes());
    }
    assert_eq!(scrubber.push(b"see: k3y/"), b"see: ");
    assert_eq!((scrubber.push(b"not!"), scrubber.found()), (b"k3y/not!".to_vec(), None));
    assert_eq!((scrubber.push(KEY.as_bytes()), scrubber.found()), (b"[redacted:KEY]".to_vec(), Some("KEY")));
}

#[test]
fn any_chunking_gives_the_same_bytes_and_a_second_pass_changes_nothing() {
    let mut rng = Rng::with_seed(2);
    let noise = |rng: &mut Rng, length| -> String {
        (0..length).map(|_| char::from(*rng.choice(b"aab25%\\&#;+ u\n").unwrap())).collect()
    };
    for _ in 0..300 {
        let values = [4, 7, 20].map(|length| format!("{}a", noise(&mut rng, length).replace([' ', '\n'], "b")));
        let redactor = requiring(&[("A", &values[0]), ("B", &values[1]), ("C", &values[2])]);
        let mut text = String::new();
        for _ in 0..12 {
            let value = rng.choice(&values).unwrap();
            text += &match rng.u8(..5) {
                0 => value.clone(),
                1 => respelled(value, &mut rng),
                2 => wrapped(&STANDARD.encode(value), 7, "\r\n"),
                3 => value[..rng.usize(..value.len())].to_owned(),
                _ => noise(&mut rng, 9),
            };
        }
        let whole = redactor.text(&text);
        assert!(values.iter().all(|value| !whole.contains(value)), "{whole}");
        assert_eq!(redactor.text(&whole), whole);
        for most in [1, 5, 60] {
            let (mut scrubber, mut rest, mut streamed) = (redactor.scrubber(), text.as_bytes(), Vec::new());
            while !rest.is_empty() {
                streamed.extend(scrubber.push(rest.split_off(..rng.usize(..=most.min(rest.len()))).unwrap()));
            }
            assert_eq!(scrubber.found(), redactor.find(text.as_bytes()));
            streamed.extend(scrubber.finish());
            assert_eq!(str::from_utf8(&streamed).unwrap(), &*whole, "{text:?}");
        }
    }
}
