//! The one outgoing client.

pub mod call;
pub mod notify;
mod retry;
pub mod sse;

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Method, RequestBuilder};
use rustls::{ClientConfig, RootCertStore};
use url::{Host, Position, Url};

use crate::env::Env;
use crate::error::{Context, Error, Result};
use crate::mutex::locked;
use crate::pattern::{HostFacts, HostPattern};

pub use retry::{Fault, asked_wait, read, retry};

const USER_AGENT: &str = concat!("skillgate/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CLIENTS: usize = 128;

/// Cheap to make and to clone: nothing is loaded until a request needs it.
#[derive(Clone)]
pub struct Http(Arc<Shared>);

struct Shared {
    network: Arc<Network>,
    offline: bool,
    trusting: OnceLock<Result<ClientConfig>>,
    clients: Mutex<HashMap<Way, Client>>,
}

/// What the operator says of the way to each host.
struct Network {
    env: Env,
    hosts: BTreeMap<HostPattern, HostFacts>,
}

/// How long an idle connection is kept for the next request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reuse {
    /// A failure then says for certain whether the request left.
    Never,
    /// For less time than servers keep one open, for a caller that does not retry.
    Briefly,
    Long,
}

/// All that tells one client from another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Way {
    needs_roots: bool,
    /// A host, and the addresses that stand in for its lookup.
    pinned: Option<(String, Vec<SocketAddr>)>,
    reuse: Reuse,
}

impl Http {
    pub fn new(env: &Env, hosts: &BTreeMap<HostPattern, HostFacts>) -> Self {
        Self::over(Network { env: env.clone(), hosts: hosts.clone() }, false)
    }

    /// One that refuses every request.
    pub fn offline() -> Self {
        Self::over(Network { env: Env::default(), hosts: BTreeMap::new() }, true)
    }

    fn over(network: Network, offline: bool) -> Self {
        Self(Arc::new(Shared {
            network: network.into(),
            offline,
            trusting: OnceLock::new(),
            clients: Mutex::default(),
        }))
    }

    /// A request to a service that the operator chose. It honours `connect-to`, `SSL_CERT_FILE` and `HTTPS_PROXY`,
    /// and neither follows redirects, retries nor decompresses.
    pub fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder> {
        self.request_at(method, url, &[], Reuse::Long)
    }

    /// For a library that makes its own requests. A port that a URL names wins over that of `connect-to`.
    pub fn client(&self) -> Result<Client> {
        self.client_for(Way { needs_roots: true, pinned: None, reuse: Reuse::Long })
    }

    /// Like `request`, but with no lookup where `checked` has addresses.
    pub fn request_at(&self, method: Method, url: &Url, checked: &[IpAddr], reuse: Reuse) -> Result<RequestBuilder> {
        let host = url.host_str().unwrap_or_default();
        let addresses = checked.iter().map(|address| SocketAddr::new(*address, 0));
        let pinned = (!checked.is_empty()).then(|| (host.to_owned(), addresses.collect()));
        let client =
            self.client_for(Way { needs_roots: self.is_proxied(url)? || url.scheme() == "https", pinned, reuse })?;
        let Some(address) = self.0.network.connect_to(host) else { return Ok(client.request(method, url.clone())) };
        // The connector obeys a port or an address in the URL over the resolver. Neither setter fails on HTTP URLs.
        let mut moved = url.clone();
        let _ = moved.set_port(Some(address.port()));
        if url.domain().is_none() {
            let _ = moved.set_ip_host(address.ip());
        }
        Ok(client.request(method, moved).header(reqwest::header::HOST, authority(url)))
    }

    pub fn is_proxied(&self, url: &Url) -> Result<bool> {
        Ok(self.0.network.proxy_for(url)?.is_some())
    }

    fn client_for(&self, way: Way) -> Result<Client> {
        if self.0.offline {
            return Err(Error::failed("replay.offline", "a replay sends no request"));
        }
        let network = self.0.network.clone();
        let mut clients = locked(&self.0.clients);
        if let Some(client) = clients.get(&way) {
            return Ok(client.clone());
        }
        let tls = match way.needs_roots {
            true => self.0.trusting.get_or_init(|| tls_config(roots(&network.env)?)).clone()?,
            false => tls_config(RootCertStore::empty())?,
        };
        let mut builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(USER_AGENT)
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .no_decompression()
            .dns_resolver(network.clone() as Arc<dyn Resolve>)
            .proxy(reqwest::Proxy::custom(move |url| network.proxy_for(url).ok().flatten()));
        builder = match way.reuse {
            Reuse::Never => builder.pool_max_idle_per_host(0),
            Reuse::Briefly => builder.pool_idle_timeout(Duration::from_secs(4)),
            Reuse::Long => builder.pool_idle_timeout(Duration::from_secs(50)),
        };
        if let Some((host, addresses)) = &way.pinned {
            builder = builder.resolve_to_addrs(host, addresses);
        }
        let client = builder.build().context("cannot make an HTTP client")?;
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(way, client.clone());
        Ok(client)
    }
}

impl Network {
    fn connect_to(&self, host: &str) -> Option<SocketAddr> {
        HostFacts::about(host, &self.hosts).connect_to
    }

    /// The operator's proxy, unless the host is this machine, has a `connect-to`, or is in `NO_PROXY`.
    fn proxy_for(&self, url: &Url) -> Result<Option<Url>> {
        let variable = |name: &str| self.env.get(&name.to_lowercase()).or(self.env.get(name));
        let name = if url.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        let direct = is_loopback(url) || self.connect_to(url.host_str().unwrap_or_default()).is_some();
        let Some(proxy) = variable(name).filter(|_| !direct) else { return Ok(None) };
        let proxy = if proxy.contains("://") { proxy.parse() } else { format!("http://{proxy}").parse() };
        // The value is left out of the message: it may hold a password.
        let proxy = proxy.ok().filter(|proxy: &Url| matches!(proxy.scheme(), "http" | "https")).ok_or_else(|| {
            Error::invalid("http.bad-proxy", format!("{name} is not the URL of an HTTP proxy"))
                .fix("write it like http://proxy.example.com:3128")
        })?;
        let matcher = Matcher::builder().all(proxy.as_str()).no(variable("NO_PROXY").unwrap_or_default()).build_lossy();
        let origin = url.origin().ascii_serialization().parse().context("cannot read a URL")?;
        Ok(matcher.intercept(&origin).map(|_| proxy))
    }
}

impl Resolve for Network {
    fn resolve(&self, name: Name) -> Resolving {
        let fixed = self.connect_to(name.as_str());
        Box::pin(async move {
            let addresses = match fixed {
                Some(address) => vec![address],
                None => look_up(name.as_str()).await?,
            };
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

/// Not on the runtime's pool, where a lookup that hangs would hold up the exit.
pub async fn look_up(host: &str) -> std::io::Result<Vec<SocketAddr>> {
    let (host, (found, answer)) = (host.to_owned(), tokio::sync::oneshot::channel());
    std::thread::Builder::new().spawn(move || found.send((host, 0).to_socket_addrs()).is_ok())?;
    Ok(answer.await.map_err(std::io::Error::other)??.collect())
}

/// The host, and the port unless it is the scheme's own.
pub fn authority(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn roots(env: &Env) -> Result<RootCertStore> {
    let file = env.get("SSL_CERT_FILE");
    let found = match file {
        Some(file) => rustls_native_certs::load_certs_from_paths(Some(Path::new(file)), None),
        None => rustls_native_certs::load_native_certs(),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        let place = file.map_or("this system".to_owned(), |file| format!("SSL_CERT_FILE ({file})"));
        return Err(Error::failed("http.no-roots", format!("{place} gives no root certificate"))
            .fix("install ca-certificates, or point SSL_CERT_FILE at a PEM bundle"));
    }
    Ok(roots)
}

fn tls_config(roots: RootCertStore) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().context("cannot set up TLS")?;
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_hosts_off_the_operators_proxy() {
        for (listed, url, is_proxied) in [
            ("", "https://a.test/", true),
            ("", "http://a.test/", false),
            ("", "https://localhost/", false),
            ("b.test, a.test", "https://a.test:8443/", false),
            ("a.test", "https://api.a.test/", false),
            (".a.test", "https://api.a.test/", false),
            ("a.test", "https://aa.test/", true),
            ("192.0.2.0/24", "https://192.0.2.1/", false),
            ("192.0.2.0/24", "https://198.51.100.1/", true),
            ("*", "https://a.test/", false),
        ] {
            for name in ["NO_PROXY", "no_proxy"] {
                let variables = [("HTTPS_PROXY", "proxy.test:3128"), (name, listed)];
                let env = variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
                let found = Http::new(&env, &BTreeMap::new()).is_proxied(&url.parse().unwrap()).unwrap();
                assert_eq!(found, is_proxied, "{url} with {name}={listed}");
            }
        }
    }
}
