//! Puts each secret in its bound place, or refuses the request. Pure.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::Caller;
use super::canonical::{Canonical, malformed, media_type};
use super::placeholder::{self, MAX_PLACEHOLDERS, Placeholder};
use crate::finding::Finding;
use crate::http::{self, call::WHOLE_URL_HOST};
use crate::permit::Permit;
use crate::secret::{Binding, Place, Secret, Vault, catalog};
use crate::text::commas;

const IN_FORM: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Telegram's tokens hold a colon.
const IN_PATH: &AsciiSet = &IN_FORM.remove(b':');

pub struct Injector<'a> {
    pub permit: &'a Permit,
    pub vault: &'a Vault,
    pub caller: Caller,
}

/// A request with real secrets in it. It has no `Debug`.
pub struct Filled {
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Their names.
    pub secrets: Vec<String>,
}

/// One request that is being filled.
struct Filling<'a> {
    injector: &'a Injector<'a>,
    url: &'a Url,
    used: BTreeSet<String>,
}

impl Injector<'_> {
    /// Where `request` goes. If a secret is its whole URL, `request` is left with the real host and the placeholder.
    pub fn whole_url(&self, request: &mut Canonical) -> Result<Url, Finding> {
        if request.url.host_str() != Some(WHOLE_URL_HOST) {
            return Ok(request.url.clone());
        }
        let path = request.url.path();
        let found = self.find(path.as_bytes()).into_iter().next();
        let Placeholder { name, at } =
            found.filter(|found| placeholder::fits_path(path.as_bytes(), &found.at, "/{}")).ok_or_else(|| {
                malformed("its URL starts with braces that name no secret, or goes on with neither / nor ?")
            })?;
        let (secret, binding) = self.usable(name)?;
        if !binding.inject.contains(&Place::Url) {
            return Err(wrong_place(name, "the URL's place", binding));
        }
        let url = Url::parse(secret.expose()).ok().filter(Url::has_host);
        let mut url = url.ok_or_else(|| bad_value(name, "is not a URL"))?;
        may_go_to(name, binding, &url)?;
        if at.end < path.len() {
            url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), &path[at.end..]));
        }
        let queries: Vec<_> = url.query().into_iter().chain(request.url.query()).collect();
        url.set_query(Some(queries.join("&")).filter(|query| !query.is_empty()).as_deref());
        let shown = format!("https://{}{}", http::authority(&url), &request.url[url::Position::BeforePath..]);
        request.url = shown.parse().map_err(|_| bad_value(name, "is not a URL"))?;
        Ok(url)
    }

    /// `url` is what `whole_url` gave.
    pub fn fill(&self, request: &Canonical, url: Url) -> Result<Filled, Finding> {
        let mut filling = Filling { injector: self, url: &url, used: BTreeSet::new() };
        if url != request.url {
            filling.used.extend(self.find(request.url.path().as_bytes()).first().map(|found| found.name.to_owned()));
        }
        let mut filled = url.clone();
        if let Some(path) = filling.path(url.path().as_bytes())? {
            filled.set_path(&String::from_utf8_lossy(&path));
        }
        if let Some(query) = filling.query(url.query().unwrap_or_default().as_bytes())? {
            filled.set_query(Some(&String::from_utf8_lossy(&query)));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &request.headers {
            let alone = request.headers.get_all(name).iter().count() == 1;
            headers.append(name, filling.header(name, value, alone)?);
        }
        let body = filling.body(request)?.map_or_else(|| request.body.clone(), Bytes::from);
        Ok(Filled { url: filled, headers, body, secrets: filling.used.into_iter().collect() })
    }

    pub fn holds_placeholder(&self, value: &HeaderValue) -> bool {
        !self.find(&basic(value).unwrap_or_else(|| value.as_bytes().to_vec())).is_empty()
    }

    pub fn find<'t>(&self, text: &'t [u8]) -> Vec<Placeholder<'t>> {
        placeholder::find(text, |name| {
            self.permit.secrets.contains_key(name)
                || self.vault.get(name).is_some()
                || catalog::names().any(|known| known == name)
        })
    }

    /// A secret that is declared, bound and set, for a caller that may use it.
    fn usable(&self, name: &str) -> Result<(&Secret, &Binding), Finding> {
        let refusal = |rule, why: &str, fix: String| Finding::high(rule, format!("{{{name}}} {why}")).fix(fix);
        let Some(declared) = self.permit.secrets.get(name) else {
            let fix = format!("add {name} to the skill's `requires`; if this is only text, leave out the braces");
            return Err(refusal("secret.undeclared", "names a secret that this skill does not require", fix));
        };
        if self.caller != Caller::Trusted {
            let why = "is filled in only for secretcurl, and never after a redirect to another host";
            return Err(refusal(
                "secret.plain-client",
                why,
                "call its host with secretcurl, which takes curl's arguments".into(),
            ));
        }
        let Some(binding) = &declared.binding else {
            let fix = format!("in skillgate.yml, give {name} `hosts` and `inject` under `secrets`");
            return Err(refusal("secret.unbound", "names a secret that is bound to no host", fix));
        };
        let secret = self.vault.get(name).ok_or_else(|| {
            let fix = format!("set {name} for the runner, or test for it first with `[ -n \"${name}\" ]`");
            refusal("secret.unset", "names a secret that is not set", fix)
        })?;
        Ok((secret, binding))
    }
}

impl Filling<'_> {
    fn path(&mut self, path: &[u8]) -> Result<Option<Vec<u8>>, Finding> {
        let fits = |place: &Place, at: &Range<usize>| matches!(place, Place::Path(template) if placeholder::fits_path(path, at, template));
        self.splice(path, "this part of the path", fits, |secret| utf8_percent_encode(secret, IN_PATH).to_string())
    }

    fn query(&mut self, query: &[u8]) -> Result<Option<Vec<u8>>, Finding> {
        let fits = |place: &Place, at: &Range<usize>| {
            placeholder::form_field(query, at).map(Place::Query).as_ref() == Some(place)
        };
        self.splice(query, "this part of the query", fits, for_form)
    }

    fn header(&mut self, name: &HeaderName, value: &HeaderValue, alone: bool) -> Result<HeaderValue, Finding> {
        self.splice(name.as_str().as_bytes(), "a header's name", |_, _| false, str::to_owned)?;
        let is_bound = |place: &Place| alone && matches!(place, Place::Header(bound) if bound == name.as_str());
        let part = format!("this part of the {name} header");
        let filled = match basic(value).filter(|_| name == header::AUTHORIZATION) {
            Some(pair) => {
                let colon = memchr::memchr(b':', &pair).unwrap_or(pair.len());
                let fits = |place: &Place, at: &Range<usize>| {
                    is_bound(place) && [0..colon, colon + 1..pair.len()].contains(at)
                };
                let pair = self.splice(&pair, &part, fits, str::to_owned)?;
                pair.map(|pair| format!("Basic {}", BASE64_STANDARD.encode(pair)).into_bytes())
            }
            None => {
                let is_credential = placeholder::is_credential(value.as_bytes(), &self.injector.find(value.as_bytes()));
                self.splice(value.as_bytes(), &part, |place, _| is_bound(place) && is_credential, str::to_owned)?
            }
        };
        let Some(filled) = filled else { return Ok(value.clone()) };
        HeaderValue::from_bytes(&filled)
            .map_err(|_| bad_value(&commas(&self.used), "has a line break or a control character"))
    }

    fn body(&mut self, request: &Canonical) -> Result<Option<Vec<u8>>, Finding> {
        let (body, kind) = (&request.body[..], media_type(&request.headers));
        let is_json = kind == "application/json" || kind.ends_with("+json");
        let field = |at: &Range<usize>| match kind.as_str() {
            _ if is_json => placeholder::json_field(body, at),
            "application/x-www-form-urlencoded" if placeholder::is_form(body) => placeholder::form_field(body, at),
            _ => None,
        };
        let fits = |place: &Place, at: &Range<usize>| field(at).map(Place::Body).as_ref() == Some(place);
        let part = format!("this part of a body of type `{kind}`");
        self.splice(body, &part, fits, if is_json { for_json } else { for_form })
    }

    /// `text` with its secrets, if it has placeholders. Each must stand where `fits` finds one of its places.
    fn splice(
        &mut self,
        text: &[u8],
        part: &str,
        fits: impl Fn(&Place, &Range<usize>) -> bool,
        encode: fn(&str) -> String,
    ) -> Result<Option<Vec<u8>>, Finding> {
        let (found, mut filled, mut done) = (self.injector.find(text), Vec::new(), 0);
        for (index, Placeholder { name, at }) in found.iter().enumerate() {
            let (secret, binding) = self.injector.usable(name)?;
            may_go_to(name, binding, self.url)?;
            if index >= MAX_PLACEHOLDERS || !binding.inject.iter().any(|place| fits(place, at)) {
                return Err(wrong_place(name, part, binding));
            }
            filled.extend_from_slice(&text[done..at.start]);
            filled.extend_from_slice(encode(secret.expose()).as_bytes());
            done = at.end;
            self.used.insert((*name).to_owned());
        }
        Ok((done > 0).then(|| [&filled, &text[done..]].concat()))
    }
}

/// The `user:password` of a Basic credential.
pub fn basic(value: &HeaderValue) -> Option<Vec<u8>> {
    let (scheme, encoded) = value.to_str().ok()?.split_once(' ')?;
    BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))
}

fn for_form(secret: &str) -> String {
    utf8_percent_encode(secret, IN_FORM).to_string()
}

fn for_json(secret: &str) -> String {
    let quoted = serde_json::Value::from(secret).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn may_go_to(name: &str, binding: &Binding, url: &Url) -> Result<(), Finding> {
    if !binding.hosts.iter().any(|host| host.matches(url)) {
        let (hosts, host) = (commas(&binding.hosts), http::authority(url));
        return Err(Finding::high("secret.wrong-host", format!("{{{name}}} may go only to {hosts}, not to {host}"))
            .fix(format!("call one of those, or add the host to `secrets.{name}.hosts` in skillgate.yml")));
    }
    if url.scheme() != "https" {
        return Err(Finding::high("secret.not-https", format!("{{{name}}} is sent over HTTPS only"))
            .fix("start the URL with https://"));
    }
    Ok(())
}

fn wrong_place(name: &str, part: &str, binding: &Binding) -> Finding {
    let placeholder = format!("{{{name}}}");
    let example = |place: &Place| match place {
        Place::Header(header) if header == "authorization" => format!("-H 'Authorization: Bearer {placeholder}'"),
        Place::Header(header) => format!("-H '{header}: {placeholder}'"),
        Place::Query(field) => format!("?{field}={placeholder}"),
        Place::Path(path) => format!("a path that starts {}", path.replace("{}", &placeholder)),
        Place::Body(field) => format!("-d '{field}={placeholder}' or --json '{{\"{field}\": \"{placeholder}\"}}'"),
        Place::Url => format!("{placeholder} as the whole URL"),
    };
    Finding::high("secret.wrong-place", format!("{placeholder} may not stand in {part}")).fix(format!(
        "write {}, and nowhere else; its places are `secrets.{name}.inject` in skillgate.yml",
        binding.inject.iter().map(example).collect::<Vec<_>>().join(" or ")
    ))
}

fn bad_value(name: &str, why: &str) -> Finding {
    Finding::high("secret.bad-value", format!("the value of {name} {why}")).fix("set it again")
}
