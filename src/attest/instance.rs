//! Which Sigstore signs. Pure.

use sigstore_sign::{SigningServices, SigstoreInstance};
use url::Url;

use crate::config::DataClass;
use crate::env::Env;
use crate::error::{Context, Error, Result};

const FULCIO: &str = "SKILLGATE_FULCIO_URL";
const REKOR: &str = "SKILLGATE_REKOR_URL";
const TSA: &str = "SKILLGATE_TSA_URL";
const TSA_PATH: &str = "/api/v1/timestamp";
const PUBLIC_DOMAINS: [&str; 2] = [".sigstore.dev", ".sigstage.dev"];

/// A log is used only where the repository is known to be public and the data is not confidential.
pub fn choose(env: &Env, visibility: Option<&str>, class: DataClass) -> Result<SigningServices> {
    let logged = visibility == Some("public") && class != DataClass::Confidential;
    let fulcio = endpoint(env, FULCIO, logged)?;
    let rekor = if logged { endpoint(env, REKOR, logged)? } else { None };
    let tsa = endpoint(env, TSA, logged)?;
    let text = |url: &Url| url.as_str().trim_end_matches('/').to_owned();
    let tsa = tsa.map(|url| text(&url) + if url.path() == "/" { TSA_PATH } else { "" });
    let server = crate::github::server(env).host_str().unwrap_or_default().to_owned();
    match (fulcio.as_ref().map(text), rekor.as_ref().map(text), tsa) {
        // No other server's token goes to github.com's instances. A tenant of ghe.com has one of its own.
        (None, None, None) if server != "github.com" => Ok(SigningServices::without_transparency_log(
            format!("https://fulcio.{server}"),
            format!("https://timestamp.{server}{TSA_PATH}"),
        )),
        (None, None, None) => {
            let instance = if logged { SigstoreInstance::PublicGood } else { SigstoreInstance::GitHub };
            SigningServices::from_embedded(instance).context("cannot read Sigstore's addresses")
        }
        (Some(fulcio), Some(rekor), tsa) => {
            Ok(tsa.into_iter().fold(SigningServices::new(fulcio, rekor), SigningServices::with_tsa_url))
        }
        (Some(fulcio), None, Some(tsa)) => Ok(SigningServices::without_transparency_log(fulcio, tsa)),
        // No verifier trusts a mixture of two instances.
        _ => Err(Error::blocked("attest.instance", "only part of another Sigstore instance is named")
            .fix(format!("set {FULCIO} and {TSA}, and {REKOR} for a public repository; or set none of them"))),
    }
}

fn endpoint(env: &Env, name: &str, may_be_public: bool) -> Result<Option<Url>> {
    let Some(text) = env.get(name) else { return Ok(None) };
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::blocked("attest.instance", format!("{name} is not a URL")).fix("write it like https://HOST")
    })?;
    // The public Fulcio puts each certificate, and so the repository's name, in a log of its own.
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    if !may_be_public && PUBLIC_DOMAINS.iter().any(|domain| host.ends_with(domain)) {
        let message = format!("{name} names the public Sigstore, and this run's repository or data is not public");
        return Err(Error::blocked("attest.public-log", message).fix("unset the SKILLGATE_*_URL variables"));
    }
    Ok(Some(url))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(variables: &[(&str, &str)], visibility: Option<&str>, class: DataClass) -> Result<String> {
        let services = choose(&variables.iter().copied().collect(), visibility, class)?;
        Ok(format!("{} {}", services.fulcio_url(), services.rekor_url().unwrap_or("no log")))
    }

    #[test]
    fn only_a_public_repository_without_confidential_data_reaches_the_public_log() {
        let public = hosts(&[], Some("public"), DataClass::Private).unwrap();
        assert_eq!(public, "https://fulcio.sigstore.dev https://rekor.sigstore.dev");
        let closed = [Some("private"), Some("internal"), None].map(|visibility| (visibility, DataClass::Public));
        for (visibility, class) in closed.into_iter().chain([(Some("public"), DataClass::Confidential)]) {
            assert_eq!(hosts(&[], visibility, class).unwrap(), "https://fulcio.githubapp.com no log");
            let rekor = [(REKOR, "https://rekor.sigstore.dev")];
            assert_eq!(hosts(&rekor, visibility, class).unwrap(), "https://fulcio.githubapp.com no log");
            let fulcio = [(FULCIO, "https://Fulcio.sigstore.dev./"), (TSA, "https://tsa.test")];
            assert_eq!(hosts(&fulcio, visibility, class).unwrap_err().findings[0].rule, "attest.public-log");
        }
    }

    #[test]
    fn a_job_on_another_server_signs_with_that_servers_instance() {
        for visibility in [Some("internal"), Some("public")] {
            let chosen = hosts(&[("GITHUB_SERVER_URL", "https://octo.ghe.com")], visibility, DataClass::Public);
            assert_eq!(chosen.unwrap(), "https://fulcio.octo.ghe.com no log");
        }
    }

    #[test]
    fn another_instance_is_never_mixed_with_a_default_one() {
        let own = [(FULCIO, "https://f.test/"), (REKOR, "https://r.test")];
        assert_eq!(hosts(&own, Some("public"), DataClass::Public).unwrap(), "https://f.test https://r.test");
        assert!(hosts(&own[..1], Some("public"), DataClass::Public).is_err());
        assert!(hosts(&own, Some("private"), DataClass::Public).is_err());
    }
}
