//! Which requests a rule speaks of.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::HostPattern;

pub const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// `POST /v1/items/*/search`, then optionally a GraphQL root field or a JSON-RPC method. In the path `*` stays inside
/// one segment, and a final `**` takes all the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub method: String,
    pub path: String,
    pub operation: Option<String>,
}

impl Route {
    /// For rules that allow: no server could take `path` for one outside the route. It has no query. The operation is
    /// the caller's to compare.
    pub fn matches(&self, method: &str, path: &str) -> bool {
        self.method == method
            && walk(
                self.path.split('/'),
                path.split('/'),
                |wanted, segment| fits(wanted, segment) && (!wanted.contains('*') || is_one_segment(segment)),
                |segment| !parts(segment).iter().any(|part| part == ".."),
            )
    }

    /// For rules that forbid: some server could take `path` for one on the route.
    pub fn may_match(&self, method: &str, path: &str) -> bool {
        // Servers answer HEAD with their code for GET.
        if self.method != method && (self.method != "GET" || method != "HEAD") {
            return false;
        }
        let (route, lower) = (self.path.to_lowercase(), path.to_lowercase());
        let segments = |path: &str| path.split('/').filter(|part| !part.is_empty()).map(str::to_owned).collect();
        let on = |route: Vec<String>, path: Vec<String>| {
            // Many frameworks route `/items.json` as `/items`.
            let same = |wanted: &str, segment: &str| {
                fits(wanted, segment) || segment.rsplit_once('.').is_some_and(|(stem, _)| fits(wanted, stem))
            };
            walk(route.iter().map(String::as_str), path.iter().map(String::as_str), same, |_| true)
        };
        self.matches(method, path) || on(segments(&route), segments(&lower)) || on(resolved(&route), resolved(path))
    }
}

fn walk<'a>(
    route: impl Iterator<Item = &'a str>,
    mut path: impl Iterator<Item = &'a str>,
    same: impl Fn(&str, &str) -> bool,
    in_rest: impl Fn(&str) -> bool,
) -> bool {
    for wanted in route {
        if wanted == "**" {
            return path.all(in_rest);
        }
        if !path.next().is_some_and(|segment| same(wanted, segment)) {
            return false;
        }
    }
    path.next().is_none()
}

/// A `*` stands for one character or more.
fn fits(wanted: &str, segment: &str) -> bool {
    let bytes = |text| percent_decode_str(text).collect::<Vec<_>>();
    let segment = bytes(segment);
    match wanted.split_once('*').map(|(start, end)| (bytes(start), bytes(end))) {
        Some((start, end)) => {
            segment.len() > start.len() + end.len() && segment.starts_with(&start) && segment.ends_with(&end)
        }
        None => bytes(wanted) == segment,
    }
}

fn is_one_segment(segment: &str) -> bool {
    let ends_early = decoded(segment).contains(|c: char| c.is_control() || matches!(c, '?' | '#' | '\u{fffd}'));
    !ends_early && matches!(&parts(segment)[..], [part] if !matches!(part.as_str(), "" | "." | ".."))
}

/// As it is after a chain of proxies that each decode it. What is nested deeper still is taken for the worst.
fn decoded(text: &str) -> String {
    let mut text = text.to_owned();
    for _ in 0..4 {
        match percent_decode_str(&text).decode_utf8_lossy() {
            once if once == text => return text,
            once => text = once.into_owned(),
        }
    }
    "..".to_owned()
}

/// The segments that the most lenient server would see: it decodes, takes `\` for `/`, and drops `;parameters`.
fn parts(text: &str) -> Vec<String> {
    decoded(text).split(['/', '\\']).map(|part| part.split(';').next().unwrap_or(part).trim().to_lowercase()).collect()
}

fn resolved(path: &str) -> Vec<String> {
    let mut kept = Vec::new();
    for part in path.split('/').flat_map(parts) {
        match part.as_str() {
            "" | "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(part),
        }
    }
    kept
}

impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (method, path, operation) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [method, path] => (method.to_uppercase(), path, None),
            [method, path, operation] => (method.to_uppercase(), path, Some(operation.to_owned())),
            _ => return Err(format!("`{text}` is not a method and a path: write it like \"POST /v1/search\"")),
        };
        if !METHODS.contains(&method.as_str()) {
            return Err(format!("`{method}` is not a method: write one of {}", METHODS.join(", ")));
        }
        if !path.starts_with('/') || path.contains(['?', '#']) {
            return Err(format!("`{path}` is not a path: start it with / and leave out the query"));
        }
        if path.strip_suffix("/**").unwrap_or(path).split('/').any(|segment| segment.matches('*').count() > 1) {
            return Err(format!("`{path}` has too many stars: write one * in a segment, and ** only at the end"));
        }
        Ok(Self { method, path: path.to_owned(), operation })
    }
}

impl Route {
    fn write(&self, f: &mut fmt::Formatter<'_>, host: impl fmt::Display) -> fmt::Result {
        write!(f, "{} {host}{}", self.method, self.path)?;
        self.operation.as_ref().map_or(Ok(()), |operation| write!(f, " {operation}"))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, "")
    }
}

crate::serde_as_text!(Route, "a method and a path");

/// `POST api.acme.com/v1/payments`: a route on a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRoute {
    pub host: HostPattern,
    pub route: Route,
}

impl FromStr for HostRoute {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not a request: write it like \"POST api.example.com/v1/items\"");
        let (method, target) = text.split_once(char::is_whitespace).ok_or_else(wrong)?;
        let target = target.trim_start();
        let (host, path) = target.strip_prefix("https://").unwrap_or(target).split_once('/').ok_or_else(wrong)?;
        let host: HostPattern = host.parse().map_err(|_| wrong())?;
        if host.is_any() {
            return Err(format!("`{text}` names no host: an effect needs one"));
        }
        Ok(Self { host, route: format!("{method} /{path}").parse()? })
    }
}

impl fmt::Display for HostRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.route.write(f, &self.host)
    }
}

crate::serde_as_text!(HostRoute, "a method, a host and a path");

#[cfg(test)]
mod tests {
    use super::*;

    fn route(path: &str) -> Route {
        format!("POST {path}").parse().unwrap()
    }

    fn word(random: &mut fastrand::Rng) -> String {
        (0..random.usize(1..6)).map(|_| random.lowercase()).collect()
    }

    #[test]
    fn a_star_takes_one_segment_and_no_encoding_stretches_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let words: Vec<_> = (0..random.usize(1..5)).map(|_| word(&mut random)).collect();
            let at = random.usize(..words.len());
            let with = |segment: &str| {
                format!("/{}", [&words[..at], &[segment.to_owned()], &words[at + 1..]].concat().join("/"))
            };
            let (starred, name) = (route(&with("*")), word(&mut random));
            assert!(starred.matches("POST", &with(&name)) && starred.matches("POST", &with(&format!("{name}%20.x"))));
            assert!(!starred.matches("PUT", &with(&name)));
            for joint in ["/", "%2F", "%2f", "%5C", "%252F", "%25252525252F", "%3F", "%23", "%00", "%C0%AF"] {
                assert!(!starred.matches("POST", &with(&format!("{name}{joint}{name}"))), "{starred} {joint}");
            }
            for dots in ["", ".", "..", "%2e%2E", "..;x", "%252e%252e", ";x"] {
                assert!(!starred.matches("POST", &with(dots)), "{starred} {dots}");
            }
        }
    }

    #[test]
    fn two_stars_take_the_rest_but_never_climb_out() {
        assert!(route("/refs/**").matches("POST", "/refs/heads/a%2Fb"));
        for path in ["/refs/..%2Fkeys", "/refs/a/%2e%2e/%2e%2e/keys", "/refs/..;/keys", "/refsx/a"] {
            assert!(!route("/refs/**").matches("POST", path), "{path}");
        }
    }

    #[test]
    fn a_rule_that_forbids_knows_its_path_in_any_spelling_and_no_other() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let words: Vec<_> = (0..random.usize(1..5)).map(|_| word(&mut random)).collect();
            let forbidden = route(&format!("/{}", words.join("/")));
            let mut spelt = String::new();
            for word in &words {
                spelt.push_str(random.choice(["/", "//", "/./", "/x/..%2F", "/%5C"]).unwrap());
                spelt.extend(word.chars().map(|letter| match random.u8(..3) {
                    0 => format!("%{:02X}", letter as u8),
                    1 => letter.to_uppercase().to_string(),
                    _ => letter.to_string(),
                }));
                spelt.push_str(random.choice(["", ";v=1"]).unwrap());
            }
            assert!(forbidden.may_match("POST", &spelt), "{forbidden} {spelt}");
            assert!(!forbidden.may_match("POST", &format!("{spelt}/more")), "{forbidden} {spelt}");
        }
    }
}
