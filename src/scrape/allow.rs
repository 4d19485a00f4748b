//! `allow`: which hosts a request may name besides the job's own targets.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;
use url::Host;

use crate::config::address::{HostPort, split_port};
use crate::promql::regex::Glob;

/// A host pattern (`broker-*.pulsar.svc`) or a CIDR (`10.0.0.0/8`), with an optional `:port`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Allowed {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Hosts {
    Network(IpNet),
    /// Such as `10.0.*.*`. It matches addresses only, or `10.0.example.org` would pass.
    Addresses(Dotted),
    Names(Dotted),
    Name(String),
}

impl FromStr for Allowed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let network = |text: &str| {
            let text = text.replace(['[', ']'], "");
            text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
        };
        let text = text.trim().to_ascii_lowercase();
        if let Some(network) = network(&text)
            && !text.contains("]:")
        {
            return Ok(Allowed { hosts: Hosts::Network(network), port: None });
        }
        let expected = || "expected a host pattern such as broker-*.pulsar.svc:8080, or a CIDR".to_owned();
        let (host, port) = split_port(text.trim_end_matches(":*")).ok_or_else(expected)?;
        let all = |test: fn(char) -> bool| host.chars().all(|c| c == '.' || c == '*' || test(c));
        let hosts = match network(host) {
            Some(network) => Hosts::Network(network),
            None if host.is_empty() || !all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') => {
                return Err(expected());
            }
            None if !host.contains('*') => Hosts::Name(host.trim_end_matches('.').to_owned()),
            None if host.contains(|c: char| c.is_ascii_digit()) && all(|c| c.is_ascii_digit()) => {
                Hosts::Addresses(Dotted::new(host))
            }
            None => Hosts::Names(Dotted::new(host.trim_end_matches('.'))),
        };
        Ok(Allowed { hosts, port })
    }
}

impl TryFrom<String> for Allowed {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A pattern in which `*` stands for any text without a dot.
#[derive(Clone, Debug, PartialEq)]
struct Dotted(Vec<Glob>);

impl Dotted {
    fn new(pattern: &str) -> Dotted {
        Dotted(pattern.split('.').map(Glob::new).collect())
    }

    fn matches(&self, host: &str) -> bool {
        let parts = host.split('.');
        parts.clone().count() == self.0.len()
            && self.0.iter().zip(parts).all(|(glob, part)| glob.matches(part))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct AllowList(Arc<[Allowed]>);

impl AllowList {
    pub fn new(entries: &[Allowed]) -> AllowList {
        AllowList(entries.into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn on_port(&self, port: u16) -> impl Iterator<Item = &Hosts> {
        self.0.iter().filter(move |entry| entry.port.is_none_or(|own| own == port)).map(|entry| &entry.hosts)
    }

    /// Whether the host is allowed as it is spelled, with no look-up.
    pub fn names(&self, target: &HostPort) -> bool {
        match (&target.host, target.ip()) {
            (Host::Domain(name), _) => self.on_port(target.port).any(|hosts| hosts.has_name(name)),
            (_, ip) => ip.is_some_and(|ip| self.on_port(target.port).any(|hosts| hosts.has_address(ip))),
        }
    }

    /// Whether a name that no pattern matches resolves into an allowed network.
    pub async fn resolves_inside(&self, target: &HostPort) -> bool {
        /// Clients choose these names, and a look-up holds a thread until it ends.
        static LOOKING: Semaphore = Semaphore::const_new(32);
        let Host::Domain(name) = &target.host else { return false };
        if !self.on_port(target.port).any(|hosts| matches!(hosts, Hosts::Network(_) | Hosts::Addresses(_))) {
            return false;
        }
        let allow = self.clone();
        let name = name.clone();
        let port = target.port;
        let place = LOOKING.acquire().await;
        let look_up = tokio::spawn(async move {
            let _place = place;
            allow.resolve(&name, port).await.is_ok()
        });
        look_up.await.unwrap_or(false)
    }

    /// Whether `name` may be dialled at `address`.
    fn permits(&self, name: &str, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        self.on_port(address.port()).any(|hosts| match hosts {
            // Whoever can add a name under a wildcard must not reach this machine or a metadata service.
            Hosts::Names(_) => hosts.has_name(name) && !is_local(ip),
            _ => hosts.has_name(name) || hosts.has_address(ip),
        })
    }

    async fn resolve(&self, name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        let found = tokio::net::lookup_host((name, port)).await?;
        let permitted: Vec<_> = found.filter(|address| self.permits(name, *address)).collect();
        if permitted.is_empty() {
            return Err(io::Error::other("the name resolves to no address that `allow` covers"));
        }
        Ok(permitted)
    }
}

impl Hosts {
    fn has_name(&self, name: &str) -> bool {
        let name = name.trim_end_matches('.');
        match self {
            Hosts::Name(own) => own == name,
            Hosts::Names(glob) => glob.matches(name),
            Hosts::Network(_) | Hosts::Addresses(_) => false,
        }
    }

    fn has_address(&self, ip: IpAddr) -> bool {
        match self {
            Hosts::Network(network) => network.contains(&ip),
            Hosts::Addresses(glob) => ip.is_ipv4() && glob.matches(&ip.to_string()),
            Hosts::Name(_) | Hosts::Names(_) => false,
        }
    }
}

fn is_local(ip: IpAddr) -> bool {
    let link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    link_local || ip.is_loopback() || ip.is_unspecified()
}

/// A resolver that hands the HTTP client only permitted addresses, so that a name cannot change its
/// answer between the check and the connection.
pub(super) struct Guard {
    pub allow: AllowList,
    pub port: u16,
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let allow = self.allow.clone();
        let port = self.port;
        Box::pin(async move { Ok(Box::new(allow.resolve(name.as_str(), port).await?.into_iter()) as Addrs) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(entry: &str) -> AllowList {
        AllowList::new(&[entry.parse().unwrap()])
    }

    #[test]
    fn hosts_match_as_spelled() {
        for (entry, host, allowed) in [
            ("broker-*.pulsar.svc:8080", "broker-12.pulsar.svc:8080", true),
            ("Broker-*.pulsar.svc:8080", "BROKER-1.pulsar.svc.:8080", true),
            ("broker-*.pulsar.svc:8080", "broker-1.pulsar.svc:8081", false),
            ("broker-*.pulsar.svc:8080", "broker-1.evil.pulsar.svc:8080", false),
            ("broker-*.pulsar.svc:8080", "broker-1.pulsar.svc.example.org:8080", false),
            ("broker-*.pulsar.svc", "broker-1-pulsar.svc:1", false),
            ("broker:*", "broker:1", true),
            ("*:8080", "[::1]:8080", false),
            ("*:8080", "2130706433:8080", false),
            ("10.0.*.*", "10.0.3.4:1", true),
            ("10.0.*.*", "10.0.example.org:1", false),
            ("10.0.0.0/8", "10.1.2.3:9", true),
            ("10.0.0.0/8", "[::ffff:10.1.2.3]:9", true),
            ("10.0.0.0/8", "11.1.2.3:9", false),
            ("10.0.0.0/8:8080", "10.1.2.3:9", false),
            ("10.1.2.3:9", "10.1.2.3:9", true),
            ("fd00::/8", "[fd00::1]:9", true),
            ("fd00::/8:8080", "[fd00::1]:9", false),
            ("[fd00::1]:9", "[fd00::1]:9", true),
            ("[fd00::1]:9", "[fd00::1:9]:80", false),
        ] {
            assert_eq!(list(entry).names(&HostPort::parse(host, 80).unwrap()), allowed, "{entry} {host}");
        }
    }

    #[test]
    fn a_name_is_dialled_only_at_a_permitted_address() {
        for (entry, address, permitted) in [
            ("10.0.0.0/8", "10.0.0.1:80", true),
            ("10.0.0.0/8", "192.0.2.1:80", false),
            ("*.svc", "192.0.2.1:80", true),
            ("*.svc", "127.0.0.1:80", false),
            ("*.svc", "169.254.1.1:80", false),
            ("*.svc", "[::ffff:127.0.0.1]:80", false),
            ("a.svc", "127.0.0.1:80", true),
        ] {
            assert_eq!(
                list(entry).permits("a.svc", address.parse().unwrap()),
                permitted,
                "{entry} {address}"
            );
        }
    }

    #[test]
    fn an_entry_that_could_never_match_is_refused() {
        for entry in ["", "http://broker:8080", "broker:8080/metrics", "10.0.0.0/33", "broker-[0-9]", "a:b"] {
            assert!(entry.parse::<Allowed>().is_err(), "{entry}");
        }
    }
}
