//! The one form of a request that is matched, and then sent. What a server could read in two ways is refused.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hyper::header::{self, HeaderMap};
use hyper::{Method, Request};
use percent_encoding::percent_decode_str;
use url::{Url, form_urlencoded};

use super::classify::Outgoing;
use super::coding;
use crate::finding::Finding;

pub const MAX_BODY: usize = 64 << 20;

const HOP_BY_HOP: [&str; 7] =
    ["connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "http2-settings"];
/// With these, a server may act on another host or path than the one that was matched.
const REROUTING: [&str; 6] = ["proxy", "forwarded", "xforwarded", "xoriginal", "xrewriteurl", "xhost"];
/// In the form that `letters` gives.
const OVERRIDES: [&str; 6] =
    ["httpmethod", "xhttpmethod", "httpmethodoverride", "xhttpmethodoverride", "methodoverride", "xmethodoverride"];

#[derive(Clone)]
pub struct Canonical {
    pub method: Method,
    pub url: Url,
    /// With no `host`, no length and no coding.
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Canonical {
    pub fn outgoing<'a>(&'a self, url: &'a Url) -> Outgoing<'a> {
        Outgoing { method: &self.method, url, headers: &self.headers, body: &self.body }
    }
}

pub async fn canonical(request: Request<Bytes>) -> Result<Canonical, Finding> {
    let (hyper::http::request::Parts { method, uri, mut headers, .. }, body) = request.into_parts();
    let url = url(&uri.to_string())?;
    if method == Method::CONNECT || method.as_str().contains(|c: char| !c.is_ascii_uppercase()) {
        return Err(malformed("its method is not one that the broker forwards"));
    }
    let same_host =
        |host: &str| self::url(&format!("{}://{host}", url.scheme())).is_ok_and(|named| named.origin() == url.origin());
    if !headers.get_all(header::HOST).iter().all(|host| host.to_str().is_ok_and(same_host)) {
        return Err(host_mismatch());
    }
    // A client that offers h2c carries on without it.
    if headers.get_all(header::UPGRADE).iter().any(|protocol| protocol != "h2c") {
        return Err(Finding::high("broker.upgrade", "the broker does not forward WebSockets or other upgrades")
            .fix("use the service's plain HTTP interface"));
    }
    if headers.get_all(header::CONTENT_TYPE).iter().count() > 1 {
        return Err(malformed("it has more than one content-type"));
    }
    let decoded = coding::decode(&mut headers, stream::iter([Ok(body)]).boxed()).await?;
    let body = coding::collect(decoded, MAX_BODY).await.map_err(|_| malformed("its body cannot be decoded"))?;
    let body = body.ok_or_else(too_large)?;
    drop_hop_by_hop(&mut headers);
    drop_where(&mut headers, |name| {
        ["host", "content-length", "expect"].contains(&name)
            || REROUTING.iter().any(|start| letters(name).starts_with(start))
    });
    let request = Canonical { method, url, headers, body };
    if overrides_method(&request) {
        return Err(Finding::high(
            "broker.method-override",
            "the request asks its server to take it as another method",
        )
        .fix("send the real method, with no override header, query or field"));
    }
    Ok(request)
}

/// With the host in lower case, no default port, no dot segment, no needless escape and no fragment.
pub fn url(text: &str) -> Result<Url, Finding> {
    let mut url = Url::parse(text).map_err(|error| malformed(&format!("its URL is not valid ({error})")))?;
    if !matches!(url.scheme(), "http" | "https") || !url.username().is_empty() || url.password().is_some() {
        return Err(malformed("its URL must be http or https, with no user name"));
    }
    if let Some(name) = url.domain().and_then(|name| name.strip_suffix('.')).map(str::to_owned) {
        url.set_host(Some(&name)).map_err(|_| malformed("its host is not valid"))?;
    }
    if url.domain().is_some_and(|name| name.split('.').any(str::is_empty) || name.contains(['{', '}'])) {
        return Err(malformed("its host is not valid"));
    }
    url.set_path(&with_plain_escapes(url.path()));
    url.set_fragment(None);
    let decoded = percent_decode_str(url.path()).decode_utf8_lossy();
    if decoded.split(['/', '\\']).any(|segment| matches!(segment.split([';', '\0']).next(), Some("." | ".."))) {
        return Err(malformed("its path hides a dot segment"));
    }
    Ok(url)
}

fn with_plain_escapes(path: &str) -> String {
    let mut pieces = path.split('%');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.get(..2).and_then(|digits| hex::decode(digits).ok()).as_deref() {
            Some(&[byte]) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
                plain += &format!("{}{}", byte as char, &piece[2..]);
            }
            Some(&[byte]) => plain += &format!("%{byte:02X}{}", &piece[2..]),
            _ => plain += &format!("%25{piece}"),
        }
    }
    plain
}

fn overrides_method(request: &Canonical) -> bool {
    let is_override = |name: &str| {
        let plain = letters(name);
        // PHP reads `.method` and ` method` as `_method`.
        OVERRIDES.contains(&plain.as_str()) || (plain == "method" && !name.starts_with(['m', 'M']))
    };
    // Many services have a plain `method` parameter, and some obey a verb in it.
    let is_verb = |(name, value): (&str, &str)| {
        letters(name) == "method" && ["post", "put", "patch", "delete"].contains(&letters(value).as_str())
    };
    let query = request.url.query().unwrap_or_default().replace(';', "&");
    let body = &request.body[..];
    let in_body = match media_type(&request.headers).as_str() {
        "" | "application/x-www-form-urlencoded" => form_urlencoded::parse(body).any(|(name, _)| is_override(&name)),
        kind if kind.starts_with("multipart/") => memchr::memmem::find_iter(body, b"_method").any(|at| {
            let before = body[at.saturating_sub(8)..at].to_ascii_lowercase();
            before.ends_with(b"name=\"") || before.ends_with(b"name=")
        }),
        _ => serde_json::from_slice::<BTreeMap<String, serde::de::IgnoredAny>>(body)
            .is_ok_and(|fields| fields.contains_key("_method")),
    };
    in_body
        || request.headers.keys().any(|name| is_override(name.as_str()))
        || form_urlencoded::parse(query.as_bytes()).any(|(name, value)| is_override(&name) || is_verb((&name, &value)))
}

/// Servers differ in how they read case and punctuation in a name.
fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// In lower case, without its parameters. Empty where there is none.
pub fn media_type(headers: &HeaderMap) -> String {
    let value = headers.get(header::CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
    value.unwrap_or_default().split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// The comma-separated items of every header called `name`, in lower case.
pub fn items(headers: &HeaderMap, name: header::HeaderName) -> Vec<String> {
    let values: Vec<_> = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    values.join(",").split(',').map(|item| item.trim().to_ascii_lowercase()).filter(|item| !item.is_empty()).collect()
}

pub fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let listed = items(headers, header::CONNECTION);
    drop_where(headers, |name| HOP_BY_HOP.contains(&name) || listed.iter().any(|item| item == name));
}

pub fn drop_where(headers: &mut HeaderMap, unwanted: impl Fn(&str) -> bool) {
    let kept = headers.iter().filter(|(name, _)| !unwanted(name.as_str()));
    *headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
}

pub fn malformed(why: &str) -> Finding {
    Finding::high("broker.malformed", format!("the request is not sent: {why}"))
}

pub fn host_mismatch() -> Finding {
    Finding::high("broker.host-mismatch", "the request names one host in its URL and another in its Host header or TLS")
        .fix("name the host in the URL alone")
}

pub fn too_large() -> Finding {
    Finding::high(
        "broker.body-too-large",
        "a request's body is over the limit of 64 MiB, or of 256 MiB for all at once",
    )
    .fix("send it in parts, one after another")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_url_has_one_form() {
        for (typed, form) in [
            ("HTTPS://API.Test.:443/a/./b/../%63%2d#x", "https://api.test/a/c-"),
            ("https://api.test/a/%2e%2E/b%2fc?q=%2e", "https://api.test/b%2Fc?q=%2e"),
            ("https://api.test/a/%%32e%%32e/b", "https://api.test/a/%252e%252e/b"),
            ("http://0x7f.1/{KEY}", "http://127.0.0.1/%7BKEY%7D"),
        ] {
            assert_eq!(url(typed).unwrap().as_str(), form);
        }
        for typed in [
            "https://a.test/x/..%2fy",
            "https://a.test/x/..;/y",
            "https://a.test/%5c..%5cy",
            "https://u@a.test/",
            "ftp://a.test/",
            "https://a.test../",
        ] {
            assert!(url(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn the_canonical_form_is_its_own_canonical_form() {
        let mut random = fastrand::Rng::with_seed(2);
        let pieces = ["/", ".", "..", "%", "2e", "%2E", "%2f", "%25", "%32", "e", "\\", ";", "{", "é"];
        for _ in 0..5000 {
            let path: String = (0..random.usize(..10)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            if let Ok(once) = url(&format!("https://a.test/{path}")) {
                assert_eq!(url(once.as_str()).unwrap(), once, "{path}");
            }
        }
    }
}
