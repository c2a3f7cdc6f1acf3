//! The patterns that policy is written in.

use std::fmt::{Debug, Display};
use std::path::Path;
use std::str::FromStr;

use super::lines;
use crate::pattern::{HostPattern, HostRoute, PathPattern, PathSet, Route};

/// A permit is stored as text, so each pattern must mean the same when it is read again.
fn read<T: FromStr + Display + PartialEq + Debug>(text: &str) -> Option<T> {
    let pattern: T = text.trim().parse().ok()?;
    assert_eq!(pattern.to_string().trim().parse().ok().as_ref(), Some(&pattern));
    Some(pattern)
}

/// Two patterns and a URL. A grant narrows a permit by `and`, which must match what both do and no more.
pub fn host(input: &[u8]) {
    let Some([one, other, url]) = lines(input) else { return };
    let (Some(one), Some(other)) = (read::<HostPattern>(one), read::<HostPattern>(other)) else { return };
    let both = one.and(&other);
    assert_eq!(both, other.and(&one));
    let Ok(url) = url.parse() else { return };
    assert_eq!(both.is_some_and(|both| both.matches(&url)), one.matches(&url) && other.matches(&url));
}

/// A route and a path. What a rule would allow, the same rule would forbid, in any spelling.
pub fn route(input: &[u8]) {
    let Some([route, path]) = lines(input) else { return };
    let Some(route) = read::<Route>(route).or_else(|| Some(read::<HostRoute>(route)?.route)) else { return };
    let may_match = route.may_match(&route.method, path);
    if route.matches(&route.method, path) {
        assert!(may_match && !route.matches("TRACE", path));
        assert!(route.path.contains("..") || !path.split('/').any(|segment| segment == ".."));
        if !path.contains('%') && !route.path.contains('%') {
            assert!(route.may_match(&route.method, &path.to_ascii_uppercase().replace('/', "//")));
        }
    }
}

/// A pattern and a path.
pub fn path(input: &[u8]) {
    let Some([pattern, path]) = lines(input) else { return };
    let is_plain = path.split('/').all(|part| !matches!(part, "" | "." | ".."));
    let Some(pattern) = read::<PathPattern>(pattern).filter(|_| is_plain) else { return };
    let [set, literal] = [pattern, PathPattern::literal(path)].map(|pattern| PathSet::from_iter([pattern]));
    let (beside, path) = (format!("{path}x"), Path::new(path));
    assert!(literal.covers(path) && literal.covers_in_any_case(path) && !literal.covers(Path::new(&beside)));
    if set.covers(path) {
        assert!(set.covers(&path.join("inside")), "a folder's match covers what is in it");
        assert!(set.covers_in_any_case(path), "a rule that forbids covers no less than one that allows");
    }
}
