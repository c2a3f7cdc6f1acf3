//! All that the permit lacks for a refused request, beyond the first check that stopped it. Pure, and it allows nothing.

use url::Url;

use super::Caller;
use super::canonical::Canonical;
use super::classify::classify;
use super::inject::{self, Injector};
use super::placeholder;
use crate::finding::{Finding, Lack};
use crate::secret::{Place, catalog};

/// `url` is where the request would go.
pub fn explain(finding: Finding, request: &Canonical, url: &Url, injector: &Injector<'_>) -> Finding {
    let lacks = || {
        let mut lacks = match classify(&request.outgoing(url), injector.permit) {
            Ok(_) => Vec::new(),
            Err(finding) if finding.lacks.is_empty() => return None,
            Err(finding) if *url == request.url => finding.lacks,
            // The path is part of the secret.
            Err(_) => {
                let all = format!("{} {}/**", request.method, crate::http::authority(url));
                vec![Lack::Effect { entry: serde_json::json!({ "request": all, "kind": "send" }) }]
            }
        };
        lacks.extend(of_secrets(request, url, injector)?);
        Some(lacks)
    };
    Finding { lacks: lacks().unwrap_or_default(), ..finding }
}

/// Absent where a secret would go to a host that is not its own. That is what a theft looks like, so it is never advised.
fn of_secrets(request: &Canonical, url: &Url, injector: &Injector<'_>) -> Option<Vec<Lack>> {
    let mut found = Vec::new();
    for (header, value) in &request.headers {
        let value = inject::basic(value).unwrap_or_else(|| value.as_bytes().to_vec());
        let place = || Some(Place::Header(header.to_string()));
        found.extend(injector.find(&value).iter().map(|it| (it.name.to_owned(), place())));
    }
    let (query, body) = (request.url.query().unwrap_or_default().as_bytes(), &request.body[..]);
    let in_query = |at| placeholder::form_field(query, &at).map(Place::Query);
    found.extend(injector.find(query).iter().map(|it| (it.name.to_owned(), in_query(it.at.clone()))));
    let elsewhere = [request.url.path().as_bytes(), body].into_iter().flat_map(|text| injector.find(text));
    found.extend(elsewhere.map(|it| (it.name.to_owned(), None)));

    let mut lacks = Vec::new();
    for (name, place) in found {
        if injector.caller != Caller::Trusted || catalog::is_runners_own(&name) {
            return None;
        }
        let declared = injector.permit.secrets.get(&*name);
        match declared.map_or(catalog::binding(&name), |secret| secret.binding.as_ref()) {
            Some(binding) if !binding.hosts.iter().any(|host| host.matches(url)) => return None,
            None if declared.is_some() => {
                lacks.push(Lack::Binding {
                    name,
                    host: crate::http::authority(url).to_owned(),
                    place: place?.to_string(),
                });
            }
            _ if declared.is_none() => lacks.push(Lack::Secret { name }),
            _ => {}
        }
    }
    Some(lacks)
}
