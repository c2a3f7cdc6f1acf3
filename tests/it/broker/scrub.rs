//! What a server that echoes a secret gives away.

use async_compression::tokio::bufread::{BrotliEncoder, DeflateEncoder, ZlibEncoder, ZstdEncoder};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::*;

const CLEAN: &str = "before [redacted:KEY] after";

fn page() -> Vec<u8> {
    format!("before {KEY} after").into_bytes()
}

fn all(mut encoder: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut bytes = Vec::new();
    futures_util::FutureExt::now_or_never(encoder.read_to_end(&mut bytes)).unwrap().unwrap();
    bytes
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    bytes
}

fn sha256(bytes: &[u8]) -> String {
    format!("{}  -\n", hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes)))
}

/// Serves `file` with byte ranges.
fn ranged(file: &[u8], range: Option<&str>) -> Reply {
    let Some((first, last)) = range.and_then(|range| range.strip_prefix("bytes=")?.split_once('-')) else {
        return Reply::ok(file);
    };
    let (start, end) = match (first.parse::<usize>(), last.parse::<usize>()) {
        (Ok(first), last) => (first, last.map_or(file.len(), |last| file.len().min(last + 1))),
        (_, count) => (file.len().saturating_sub(count.unwrap()), file.len()),
    };
    Reply::new(206, &file[start..end]).header("content-range", format!("bytes {start}-{}/{}", end - 1, file.len()))
}

#[test]
fn an_echo_is_scrubbed_from_the_body_the_headers_and_the_status_line() {
    let world = World::new(|request| match request.path() {
        "/status" => Reply::raw(|wire| {
            write!(wire, "HTTP/1.1 200 {KEY}\r\ntransfer-encoding: chunked\r\n\r\n0\r\nx-late: {KEY}\r\n\r\n")
        }),
        _ => Reply::ok(format!("{} {}", request.header("x-key").unwrap_or("-"), request.target)).header("x-echo", KEY),
    });
    let ended = world.exec("secretcurl -sSi -H 'x-key: {KEY}' https://api.test/?key={KEY} https://api.test/status");
    ended.exits(0).says("x-echo: [redacted:KEY]").says("\r\n\r\n[redacted:KEY] /?key=[redacted:KEY]HTTP/1.1 200 OK");
    world.exec("secretcurl -sS {HOOK}").never_says("h00kpath").never_says("51gnatur3").says("[redacted:HOOK]");
}

#[test]
fn a_secret_as_a_headers_name_is_dropped() {
    let mut world = World::new(|_| Reply::ok("").header("x-Mixed-Case-Value-77", 1).header("x-kept", 1));
    world.project.set("OTHER", "Mixed-Case-Value-77");
    world.exec("curl -sSi https://api.test/").says("x-kept").never_says("value-77");
}

#[test]
fn an_encoded_echo_is_scrubbed() {
    let world = World::new(|request| {
        let basic = request.header("authorization").unwrap();
        Reply::ok(
            [serde_json::json!(KEY).to_string(), BASE64_STANDARD.encode(KEY), hex::encode(KEY), basic.to_owned()]
                .join("\n"),
        )
    });
    let ended = world.exec("secretcurl -sS -u me:{KEY} https://api.test/");
    assert_eq!(ended.stdout.lines().filter(|line| line.contains("[redacted:KEY]")).count(), 4, "{ended}");
}

#[test]
fn an_echo_is_scrubbed_however_it_is_chunked_or_compressed() {
    let world = World::new(|request| {
        let (page, name) = (page(), &request.path()[1..]);
        let coded = match name {
            "gzip" => [gzip(&page[..20]), gzip(&page[20..])].concat(),
            "deflate" => all(ZlibEncoder::new(&page[..])),
            "DEFLATE" => all(DeflateEncoder::new(&page[..])),
            "br" => all(BrotliEncoder::new(&page[..])),
            "zstd" => all(ZstdEncoder::new(&page[..])),
            _ => page,
        };
        Reply::chunks(coded.chunks(1)).header("content-encoding", name)
    });
    for coding in ["identity", "gzip", "deflate", "DEFLATE", "br", "zstd"] {
        let url = format!("https://api.test/{coding}");
        world.exec(&format!("curl -sS {url} && curl -sS --compressed {url}")).exits(0).prints(&CLEAN.repeat(2));
    }
}

#[test]
fn a_coding_that_cannot_be_read_is_refused() {
    let world = World::new(|request| match request.path() {
        "/stacked" => Reply::ok(gzip(&gzip(&page()))).header("content-encoding", "gzip, gzip"),
        "/twice" => {
            Reply::ok(gzip(&gzip(&page()))).header("content-encoding", "gzip").header("content-encoding", "gzip")
        }
        "/transfer" => Reply::raw(|wire| {
            wire.write_all(&[b"HTTP/1.1 200 OK\r\ntransfer-encoding: gzip\r\n\r\n", &gzip(&page())[..]].concat())
        }),
        _ => Reply::ok(gzip(&page())).header("content-encoding", "compress"),
    });
    for path in ["stacked", "twice", "transfer", "unknown"] {
        world
            .exec(&format!("secretcurl -s https://api.test/{path}"))
            .exits(REFUSED)
            .prints("")
            .says("broker.unknown-coding");
    }
}

#[test]
fn ranges_and_resumed_downloads_give_the_files_own_bytes() {
    let file = noise(400_000);
    let served = file.clone();
    let world = World::new(move |request| ranged(&served, request.header("range")));
    for (range, part) in [
        ("0-0", 0..1),
        ("5-99", 5..100),
        ("70000-370000", 70_000..370_001),
        ("399990-", 399_990..400_000),
        ("-7", 399_993..400_000),
    ] {
        let ended = world.exec(&format!("curl -sS -D /dev/stderr -r {range} https://api.test/ | sha256sum"));
        assert_eq!(ended.stderr.matches("content-range").count(), 1);
        ended.prints(&sha256(&file[part.clone()])).says(&format!(
            "content-range: bytes {}-{}/400000",
            part.start,
            part.end - 1
        ));
    }
    let resume = "curl -sS -C - -o f https://api.test/";
    world
        .exec(&format!("curl -sS -r 0-99999 -o f https://api.test/ && {resume} && {resume} && sha256sum <f"))
        .prints(&sha256(&file));
}

#[test]
fn a_range_cannot_read_a_secret_in_pieces() {
    let file = [vec![b'.'; 9000], page(), vec![b'.'; 9000]].concat();
    let world = World::new(move |request| ranged(&file, request.header("range").or(request.header("x-range"))));
    world.exec("curl -sS -r 100-104 https://api.test/").exits(0).prints(".....");
    let ended = world
        .exec("for at in $(seq 9007 4 9040); do curl -sf -r $at-$((at+3)) https://api.test/ && exit; done; echo none");
    ended.prints("none\n");
    assert_eq!(world.project.refusals(), ["broker.range"; 9]);
    world.exec("curl -s -H 'x-range: bytes=9007-9010' https://api.test/").says("broker.range").never_says("k3y");
    world.exec("curl -s -r 9007-9010,9011-9014 https://api.test/").says(CLEAN);
}

#[test]
fn a_binary_download_stays_intact() {
    let file = [gzip(&noise(3 << 20)), KEY.as_bytes()[..12].to_vec()].concat();
    let digest = sha256(&file);
    let world = World::new(move |_| Reply::ok(&file));
    world.exec("curl -sS https://api.test/ | sha256sum").prints(&digest);
}

#[test]
fn a_reply_that_breaks_off_stays_an_error_and_keeps_back_half_a_secret() {
    let world = World::new(|request| {
        let start = format!("before {}", &KEY[..15]);
        let rest = match request.path() {
            "/small" => format!("content-length: 99\r\n\r\n{start}").into_bytes(),
            "/large" => format!("content-length: 999999\r\n\r\n{start}").into_bytes(),
            "/chunked" => format!("transfer-encoding: chunked\r\n\r\n{:x}\r\n{start}\r\n", start.len()).into_bytes(),
            _ => [b"content-encoding: gzip\r\ncontent-length: 12\r\n\r\n", &gzip(&page())[..12]].concat(),
        };
        Reply::raw(move |wire| wire.write_all(&[b"HTTP/1.1 200 OK\r\n", &rest[..]].concat()))
    });
    for path in ["small", "large", "chunked", "gzip"] {
        let ended = world.exec(&format!("curl -sS https://api.test/{path}")).never_says("k3y");
        assert!(matches!(ended.code, Some(18 | 56)), "{path}: {ended}");
    }
}

#[test]
fn what_gets_through_does_not_tell_a_right_guess_from_a_wrong_one() {
    let world = World::new(|request| {
        let guess = if request.path() == "/right" { &KEY[..9] } else { "_________" };
        let start = format!("HTTP/1.1 200 OK\r\ncontent-length: 999999\r\n\r\n{}{guess}", ".".repeat(250_000));
        Reply::raw(move |wire| wire.write_all(start.as_bytes()))
    });
    let passed = format!("{}\n", 250_009 - HOOK.len() * 4096);
    world.exec("for guess in right wrong; do curl -s https://api.test/$guess | wc -c; done").prints(&passed.repeat(2));
}

#[test]
fn a_stream_flows_before_it_ends() {
    let world = World::new(|_| {
        Reply::raw(|wire| {
            wire.write_all(b"HTTP/1.1 200 OK\r\n\r\ndata: first\n\n")?;
            loop {
                wire.flush()?;
                std::thread::sleep(std::time::Duration::from_millis(200));
                wire.write_all(b"\n")?;
            }
        })
    });
    world.exec("curl -sN https://api.test/ | head -1").prints("data: first\n");
}
