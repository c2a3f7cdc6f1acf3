//! Which addresses a request may go to.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use url::{Host, Url};

use super::Broker;
use super::exchange::{Miss, own_fault};
use crate::finding::{Finding, Lack};
use crate::mutex::locked;

const KEPT_FOR: Duration = Duration::from_secs(60);

/// The addresses to connect to, all checked. Empty where the operator has said how to get there.
pub async fn checked(broker: &Broker, url: &Url) -> Result<Vec<IpAddr>, Miss> {
    let (scope, host) = (&broker.0.scope, url.host_str().unwrap_or_default());
    let facts = scope.permit.facts_about(host);
    let proxied = scope.http.is_proxied(url).map_err(own_fault)?;
    // A replay looks up no name.
    let is_replayed = scope.playback.is_some() && url.domain().is_some();
    if is_replayed || facts.connect_to.is_some() || (proxied && facts.allow_private_address) {
        return Ok(Vec::new());
    }
    let fix = format!("in skillgate.yml, write `\"{host}\": {{ allow-private-address: true }}` under `hosts`");
    let addresses = match url.host() {
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        _ => broker.0.lookups.find(host).await.map_err(|error| {
            let finding = Finding::high("broker.no-address", format!("cannot resolve {host}: {error}"));
            Miss::Failed(if proxied {
                finding.fix(format!("to leave the lookup to the proxy, {fix}"))
            } else {
                finding
            })
        })?,
    };
    if facts.allow_private_address || addresses.iter().copied().all(is_public) {
        return Ok(addresses);
    }
    Err(Finding::high("broker.private-address", format!("{host} has an address that is not public"))
        .fix(fix)
        .lacking(Lack::PrivateAddress { host: host.to_owned() })
        .into())
}

/// Recent lookups.
#[derive(Default)]
pub struct Lookups(Mutex<HashMap<String, (Instant, Vec<IpAddr>)>>);

impl Lookups {
    /// Never empty.
    async fn find(&self, host: &str) -> std::io::Result<Vec<IpAddr>> {
        let recent = || locked(&self.0);
        recent().retain(|_, (found, _)| found.elapsed() < KEPT_FOR);
        if let Some((_, addresses)) = recent().get(host) {
            return Ok(addresses.clone());
        }
        let addresses: Vec<_> = crate::http::look_up(host).await?.iter().map(|address| address.ip()).collect();
        if addresses.is_empty() {
            return Err(std::io::ErrorKind::NotFound.into());
        }
        recent().insert(host.to_owned(), (Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !matches!(
        address.octets(),
        [0 | 10 | 127 | 224..=255, ..]
            | [100, 64..=127, ..]
            | [169, 254, ..]
            | [172, 16..=31, ..]
            | [192, 168, ..]
            | [192, 0, 0 | 2, _]
            | [192, 88, 99, _]
            | [198, 18 | 19, ..]
            | [198, 51, 100, _]
            | [203, 0, 113, _]
            // Azure's host agent, which hosted Actions runners can reach.
            | [168, 63, 129, 16]
    )
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| is_public_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address in them.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            embedded(high, low)
        }
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_global_unicast_addresses_are_public() {
        let public = "1.1.1.1 100.63.255.255 100.128.0.0 172.15.0.1 172.32.0.1 192.0.1.1 198.20.0.1 223.255.255.255 \
            2606:4700::1111 2001:4860::1 ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101::1";
        let other = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.9.9.9 169.254.169.254 168.63.129.16 172.16.0.1 \
            172.31.255.255 192.0.0.8 192.0.2.1 192.168.1.1 198.18.0.1 203.0.113.1 224.0.0.1 255.255.255.255 :: ::1 \
            ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1 \
            2001:db8::1 3fff::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for (addresses, expected) in [(public, true), (other, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
