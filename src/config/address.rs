//! Addresses as people write them, and the URLs that they stand for. Contacts nothing.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    #[default]
    Http,
    Https,
}

impl Scheme {
    pub fn as_str(self) -> &'static str {
        match self {
            Scheme::Http => "http",
            Scheme::Https => "https",
        }
    }
}

/// A URL, or `host:port` with an optional path.
///
/// It may hold a password, so its errors quote nothing, and it displays without its user and query.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Address(String);

impl Address {
    /// For discovery, where one bad address must not cost the rest of its list. [`Address::url`] fails for it.
    pub fn unchecked(text: &str) -> Address {
        Address(text.trim().to_owned())
    }

    /// The address as it was written, with any password.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The URL, with `scheme` and `path` where the address has none of its own.
    pub fn url(&self, scheme: &str, path: &str) -> Result<Url, String> {
        // A query may hold a URL or a path of its own, as in `exporter:9115?target=http://broker/`.
        let own_scheme = self.0.split_once("://").filter(|(before, _)| !before.contains(['/', '?', '#']));
        let (scheme, rest) = own_scheme.unwrap_or((scheme, &self.0));
        let has_path = rest.split(['?', '#']).next().is_some_and(|before_query| before_query.contains('/'));
        if rest.is_empty() || rest.starts_with(['/', '.']) {
            return Err("it has no host".to_owned());
        }
        if rest.contains(char::is_whitespace) {
            return Err("it has a space in it".to_owned());
        }
        let mut url = Url::parse(&format!("{scheme}://{rest}")).map_err(|error| error.to_string())?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("the scheme must be http or https".to_owned());
        }
        if !has_path {
            let (path, query) = path.split_once('?').map_or((path, None), |(p, q)| (p, Some(q)));
            url.set_path(path);
            if url.query().is_none() {
                url.set_query(query);
            }
        }
        url.set_fragment(None);
        Ok(url)
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = Address::unchecked(text);
        address.url("http", "/").map_err(|cause| format!("expected a URL or host:port, but {cause}"))?;
        Ok(address)
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(
            &self.url("http", "/metrics").map_or_else(|_| "an invalid address".to_owned(), |url| shown(&url)),
        )
    }
}

/// A URL without the two parts that may hold a secret: the user and the query.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// A host and a port in their one normal spelling, so that no other spelling slips past `allow`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub host: Host,
    pub port: u16,
}

impl HostPort {
    /// Reads `host:port` and nothing more: no scheme, user, path or query.
    pub fn parse(text: &str, default_port: u16) -> Option<HostPort> {
        let (host, port) = split_port(text)?;
        let host = Host::parse(host).ok()?;
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let sound = !matches!(&host, Host::Domain(name) if name.len() > 254 || !name.chars().all(plain));
        sound.then_some(HostPort { host, port: port.unwrap_or(default_port) })
    }

    pub fn of(url: &Url) -> HostPort {
        // An http or https URL always has both.
        let host = url.host().map_or(Host::Domain(String::new()), |host| host.to_owned());
        HostPort { host, port: url.port_or_known_default().unwrap_or_default() }
    }

    pub fn ip(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(ip) => Some(ip.into()),
            Host::Ipv6(ip) => Some(ip.to_canonical()),
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_loopback()) || self.host == Host::Domain("localhost")
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

/// Splits off a final `:port`. `None` if there is one and it is not a port.
pub fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => Some((host, Some(port.parse().ok()?))),
        _ => Some((text, None)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_takes_what_it_lacks_from_the_job() {
        for (address, url) in [
            ("broker:8080", "https://broker:8080/stats?all=1"),
            (" Broker ", "https://broker/stats?all=1"),
            ("broker:80", "https://broker:80/stats?all=1"),
            ("[::1]:8080/own", "https://[::1]:8080/own"),
            ("http://broker:8080", "http://broker:8080/stats?all=1"),
            ("HTTP://broker:8080/", "http://broker:8080/"),
            ("http://broker:8080?topic=a/b", "http://broker:8080/stats?topic=a/b"),
            ("broker:8080/own?target=http://a", "https://broker:8080/own?target=http://a"),
        ] {
            let parsed: Address = address.parse().unwrap();
            assert_eq!(parsed.url("https", "/stats?all=1").unwrap().as_str(), url);
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_being_quoted() {
        for address in ["", "pulsar://u:hunter2@b:6650", "u:hunter2@b:port", "./hunter2", "a:1 hunter2:2"] {
            let error = address.parse::<Address>().unwrap_err();
            assert!(error.starts_with("expected a URL") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_named_host_has_one_spelling_and_no_other_parts() {
        let parse = |text| HostPort::parse(text, 80).map(|host| host.to_string());
        assert_eq!(parse("Broker").as_deref(), Some("broker:80"));
        assert_eq!(parse("0x7f.1:8080").as_deref(), Some("127.0.0.1:8080"));
        assert_eq!(parse("[0::1]").as_deref(), Some("[::1]:80"));
        for text in ["", "a:1/admin", "a/b:1", "a@b:1", "a:1?x", "a#b:1", "http://a:1", "a:99999", "a\"b:1"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
